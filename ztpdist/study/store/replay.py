"""The study file that an output folder keeps of itself, with the user's modules beside it."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ztpdist.io.writing import replacing
from ztpdist.plugins.loader import Declaration
from ztpdist.plugins.read_only import ReadOnlyLoader
from ztpdist.study.config.cells import Study
from ztpdist.study.config.data import is_stored_tensor
from ztpdist.study.config.schema import Config, load_config
from ztpdist.study.config.study_file import write_study_file
from ztpdist.study.store.output import Output

_DECLARATIONS = "functions.json"
_HEADING = """\
# The study that made this folder, with every default written out. Each run writes this file anew.
# To fit it again: ztpdist run replay.yaml --output NEW_FOLDER
"""


def written_out(study: Study) -> dict[str, Any]:
    """The study with nothing left to defaults or to files outside its output folder."""
    config, experiments = study.config, {}
    for sweep in study.sweeps:
        given = config.completed(config.experiments[sweep.name])
        experiments[sweep.name] = keys = given.written_out()
        if given.data is not None:
            stored = Output(Path()).tensors / sweep.asked[0].setting.store
            keys["data"] = stored.as_posix()
    return {
        "output": config.output,
        "code": Output(Path()).code.name,
        "seed": config.seed,
        "factors": config.factors,
        "experiments": experiments,
    }


def write_replay(study: Study) -> None:
    modules = dict(study.loader.sources.files.values())
    save_replay(Output(study.output), written_out(study), modules, study.loader.declarations)


def save_replay(
    output: Output,
    config: Mapping[str, Any],
    modules: Mapping[str, bytes],
    declarations: Mapping[str, Any],
) -> None:
    if declarations or output.code.exists():
        with replacing(output.code) as draft:
            draft.mkdir()
            (draft / _DECLARATIONS).write_text(json.dumps(declarations), "utf-8")
            for name, source in modules.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                (draft / name).write_bytes(source)
    write_study_file(output.replay, config, _HEADING)


def stored_study(folder: str | Path) -> Study:
    """The study of an output folder. It needs no other file, and imports none of its functions."""
    output = Output(Path(os.path.expanduser(folder)))
    if not output.replay.is_file():
        advice = "Run `ztpdist report` on its study file once, which writes one."
        raise ValueError(
            f"{folder} has no {output.replay.name}. {advice}"
            if output.state.is_dir()
            else f"{folder} is not the output folder of a study."
        )
    output.check_format()
    config = load_config([output.replay], {"output": str(output.folder)})
    for experiment in config.experiments.values():
        data: Any = experiment.data
        if data and not is_stored_tensor(data.file):  # Any other file could be of any kind.
            raise ValueError(
                f"{output.replay} names {data.file}, which is no tensor that a run stored. "
                "`ztpdist run` on the original study file stores it again."
            )
    return Study(config, ReadOnlyLoader(config.code, _declarations(config), as_stored=True))


def described_study(file: str | Path, overrides: Mapping[str, object] | None = None) -> Study:
    """The study of a study file as it is now. It imports none of its functions either."""
    return Study.load(
        file,
        overrides=overrides,
        loader_for=lambda config: ReadOnlyLoader(config.code, _declarations(config)),
    )


def _declarations(config: Config) -> dict[str, Declaration]:
    """What the last run learned by importing the user's functions."""
    path = Output(Path(config.output).expanduser()).code / _DECLARATIONS
    try:
        return {use: Declaration(*known) for use, known in json.loads(path.read_bytes()).items()}
    except OSError, ValueError, TypeError, AttributeError:
        return {}
