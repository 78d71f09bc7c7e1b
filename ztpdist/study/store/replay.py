"""The study file that an output folder keeps of itself, with the user's modules beside it."""

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ztpdist.io.writing import replacing
from ztpdist.model.generators import DEFAULTS
from ztpdist.plugins.files import write_files
from ztpdist.plugins.loader import Declaration, PluginLoader, Reference
from ztpdist.plugins.read_only import ReadOnlyLoader, StoredLoader
from ztpdist.study.config.data import is_stored_tensor
from ztpdist.study.config.schema import Config, load_config
from ztpdist.study.config.study import Study
from ztpdist.study.config.study_file import Keys, write_study_file
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output

_DECLARATIONS = "functions.json"
_HEADING = """\
# The study that made this folder, with every default written out. Each run writes this file anew.
# To fit it again: ztpdist run replay.yaml --output NEW_FOLDER
"""


def written_out(study: Study) -> Keys:
    """The study with nothing left to our defaults or to files outside its output folder."""
    config, experiments = study.config, {}
    for sweep in study.sweeps:
        plugins = {plugin for group in filter(None, sweep.points) for plugin in group.plugins}
        unset = DEFAULTS.keys() - sweep.given.model_fields_set
        theirs = [name for name in unset if any(plugin.has_default(name) for plugin in plugins)]
        experiments[sweep.name] = keys = sweep.given.written_out(but=theirs)
        if sweep.given.data is not None:
            keys["data"] = (Output(Path()).tensors / sweep.asked[0].setting.store).as_posix()
    return {
        **({"title": config.title} if config.title else {}),
        "output": config.output,
        "code": Output(Path()).code.name,
        "seed": config.seed,
        "factors": config.factors,
        "experiments": experiments,
    }


def write_replay(study: Study) -> None:
    loader = study.loader
    save_replay(Output(study.output), written_out(study), loader.contents(), loader.declarations)


def save_replay(
    output: Output,
    config: Mapping[str, object],
    files: Mapping[str, bytes | Path],
    declarations: Mapping[Reference, Declaration],
) -> None:
    if _DECLARATIONS in files:
        raise ValueError(f"ztpdist needs the name {_DECLARATIONS}. Give your file another.")
    if declarations or output.code.exists():
        stored = json.dumps({str(reference): known for reference, known in declarations.items()})
        with replacing(output.code) as draft:
            write_files(draft, {**files, _DECLARATIONS: stored.encode()})
        Manifest.read(output).write(output, [output.code])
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
    # Whatever its study file says, a folder that was received names no files outside itself.
    config = load_config([output.replay], {"output": str(output.folder), "code": output.code.name})
    for experiment in config.experiments.values():
        data: Any = experiment.data
        if data and not is_stored_tensor(data.file):  # Any other file could be of any kind.
            raise ValueError(
                f"{output.replay} names {data.file}, which is no tensor that a run stored. "
                "`ztpdist run` on the original study file stores it again."
            )
    return Study.of(config, loader_for(config, StoredLoader), as_stored=True)


def described_study(file: str | Path, overrides: Mapping[str, object] | None = None) -> Study:
    """The study of a study file as it is now. It imports none of its functions either."""
    return Study.load(
        file, overrides=overrides, loader_for=partial(loader_for, kind=ReadOnlyLoader)
    )


def runnable_study(*files: str | Path, overrides: Mapping[str, object] | None = None) -> Study:
    """The same, with its functions imported."""
    return Study.load(*files, overrides=overrides, loader_for=loader_for)


def loader_for(config: Config, kind: type[PluginLoader] = PluginLoader) -> PluginLoader:
    """One that knows what the last run learned by importing the user's functions."""
    output = Output(Path(config.output).expanduser())
    try:
        listed = json.loads((output.code / _DECLARATIONS).read_bytes())
        stored = {use: Declaration(*known) for use, known in listed.items()}
    except OSError, ValueError, TypeError, AttributeError:
        stored = {}
    manifest = Manifest.read(output)
    intact = bool(manifest.files_in(output.code)) and manifest.finds_intact(output, output.code)
    return kind(config.code, output.code, stored, intact)
