"""Joining output folders, such as parts of one study that ran on different machines."""

import itertools
import json
import math
import os
import shutil
from collections import ChainMap
from collections.abc import Iterator, Sequence
from pathlib import Path

from ztpdist.io.writing import replacing
from ztpdist.plugins.loader import Declaration, PluginLoader, Reference
from ztpdist.schema import as_list
from ztpdist.study.config.cells import NUMERICS, Cell
from ztpdist.study.config.specs import FunctionSpec, labelled
from ztpdist.study.config.study import Study
from ztpdist.study.config.study_file import Keys
from ztpdist.study.store.database import FAILED, CellDatabase, CellRecord, by_name, open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.replay import save_replay, stored_study, written_out

_FUNCTIONS = ("methods", "generator", "noise", "sampling", "metrics")
_AT_ONCE = 200


def merge(folders: Sequence[str | Path], out: str | Path, tolerance: float) -> Study:
    """Make `out` hold the cells of all the folders, and return the study that covers them.

    A cell in several must have the same scores, to a relative `tolerance`. The first's is kept.
    """
    target = Path(os.path.expanduser(out)).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise ValueError(f"--out: {out} is not a new or empty folder.")
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"--tolerance must be a number from 0 up, not {tolerance}.")
    studies = [stored_study(folder) for folder in folders]
    for study in studies:
        Output(study.output).refuse_links(in_inputs=True)  # Copying would follow them.
        if target.is_relative_to(study.output.resolve()):
            raise ValueError(f"--out: {out} lies within {study.output}.")
    config = _joined_study(studies) | {"output": str(out)}
    with replacing(target) as draft:
        output = Output(draft)
        output.claim(list(config["experiments"]))
        _join_code(studies, config, output)
        with open_database(output.database, write=True) as joined:
            for study in studies:
                with open_database(Output(study.output).database) as records:
                    cells = _new_cells(study, records, joined, tolerance)
                    while some := list(itertools.islice(cells, _AT_ONCE)):
                        joined.save(some)
                    joined.save_masks(records.masks())
        for study in studies:
            for store in Output(study.output).tensors.glob("*.zarr"):
                if not (output.tensors / store.name).exists():
                    shutil.copytree(store, output.tensors / store.name)
        stored_study(draft)  # The joined grid may pair what cannot go together.
    return stored_study(out)


def _new_cells(
    study: Study, records: CellDatabase, joined: CellDatabase, tolerance: float
) -> Iterator[CellRecord]:
    versions = records.versions()
    for record in records:
        kept = joined.one(*record[:2])
        if kept is None or kept.status == FAILED:
            made_by = versions.get(record.measured().get("versions", ""), "")
            yield record._replace(fit=records.fit(*record[:2]), versions=made_by)
        elif record.status != FAILED:
            ours, theirs = _numbers(kept), _numbers(record)
            for name in sorted(ours.keys() & theirs.keys()):
                if not math.isclose(ours[name], theirs[name], rel_tol=tolerance):
                    raise ValueError(
                        f"{study.output} disagrees with an earlier folder on "
                        f"{_describe(study, record)}: {name[1]} is "
                        f"{theirs[name]:.10g}, not {ours[name]:.10g}. Nothing was merged. "
                        "If they differ only by their machines' rounding, give --tolerance."
                    )
            fit = None if joined.has_fit(*record[:2]) else records.fit(*record[:2])
            yield kept.with_scores(record.scores() | kept.scores())._replace(fit=fit)


def _numbers(record: CellRecord) -> dict[tuple[str, str], float]:
    return {
        (key, name): value
        for key, score in record.scores().items()
        for name, value in by_name(key, score).items()
        if value is not None
    }


def _describe(study: Study, record: CellRecord) -> str:
    for group, numerics in itertools.product(study.replicates, range(1, NUMERICS + 1)):
        if group.key_under(numerics) == record.key:
            return str(Cell(group, record.replicate))
    return f"the cell {record.key}, replicate {record.replicate}"


def _joined_study(studies: list[Study]) -> Keys:
    joined = written_out(studies[0])
    for study in studies[1:]:
        other = written_out(study)
        if other["seed"] != joined["seed"]:
            raise ValueError(
                f"{study.output} has another seed, so it is no part of the same study."
            )
        joined["factors"] |= other["factors"]
        for name, keys in other["experiments"].items():
            try:
                first = joined["experiments"].get(name, keys)
                joined["experiments"][name] = _joined_experiment(first, keys)
            except ValueError as error:
                raise ValueError(
                    f"{study.output} has another experiment called {name!r}: {error} "
                    "Rename one in its study file and run it, which fits nothing."
                ) from None
    return joined


def _joined_experiment(ours: Keys, theirs: Keys) -> Keys:
    if "noise" in ours or "noise" in theirs:
        ours, theirs = (keys | {"noise": keys.get("noise", ["poisson"])} for keys in (ours, theirs))
    if lone := sorted(ours.keys() ^ theirs.keys()):
        raise ValueError(f"only one of the two has {lone[0]}.")
    joined: Keys = {}
    for key, value in ours.items():
        if key in _FUNCTIONS:
            joined[key] = _joined_specs(value, theirs[key], sweeps=key != "metrics")
        elif isinstance(value, list):
            joined[key] = _union(value, theirs[key])
        elif isinstance(value, int) and isinstance(theirs[key], int):
            joined[key] = max(value, theirs[key])  # Of draws or replicates.
        elif value == theirs[key]:
            joined[key] = value
        else:
            raise ValueError(f"its {key} differs.")
    return joined


def _joined_specs(ours: list[object], theirs: list[object], sweeps: bool) -> list[object]:
    joined = labelled([*map(FunctionSpec.model_validate, ours)])
    for name, spec in labelled([*map(FunctionSpec.model_validate, theirs)]).items():
        first = joined.setdefault(name, spec)
        if (first.reference, first.options) == (spec.reference, spec.options):
            continue
        if (
            not sweeps
            or first.reference != spec.reference
            or first.options.keys() != spec.options.keys()
        ):
            raise ValueError(f"its {name} differs.")
        options = {
            option: value if value == spec.options[option] else _union(value, spec.options[option])
            for option, value in first.options.items()
        }
        joined[name] = first.model_copy(update={"settings": json.dumps(options)})
    return [spec.written() for spec in joined.values()]


def _union(ours: object, theirs: object) -> list[object]:
    return [*as_list(ours), *(value for value in as_list(theirs) if value not in as_list(ours))]


def _join_code(studies: list[Study], config: Keys, output: Output) -> None:
    """Save modules and files with which each function is as it was in every folder that used it."""
    declarations: dict[Reference, Declaration] = {}
    fingerprints: dict[Reference, str] = {}
    for study in studies:
        for reference, declaration in study.loader.declarations.items():
            if declarations.setdefault(reference, declaration).version != declaration.version:
                raise ValueError(f"{study.output} was made with another version of {reference}.")
            if not (found := study.loader.locate(reference)).installed or found.files:
                fingerprints[reference] = found.fingerprint
    for preferred in studies:
        files = dict(ChainMap(*(study.loader.contents() for study in (preferred, *studies))))
        save_replay(output, config, files, declarations)
        loader = PluginLoader(output.code)
        if all(loader.locate(use).fingerprint == wanted for use, wanted in fingerprints.items()):
            return
    raise ValueError(
        "The folders have modules of one name, and none holds all the functions as they were "
        "used. Put them in one module, and run each study with it, which fits nothing."
    )
