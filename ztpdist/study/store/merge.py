"""Joining output folders, such as parts of one study that ran on different machines."""

import itertools
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ztpdist.io.writing import replacing
from ztpdist.plugins import PluginLoader
from ztpdist.study.config.cells import NUMERICS, Cell, Study
from ztpdist.study.config.entries import Entry, labelled
from ztpdist.study.store.database import FAILED, CellDatabase, CellRecord, open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.replay import save_replay, stored_study, written_out

_ENTRIES = ("methods", "generator", "sampling", "metrics")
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
        Output(study.output).refuse_links(in_tensors=True)  # Copying would follow them.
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
        earlier = joined.one(*record[:2])
        if earlier is None or earlier.status == FAILED:
            made_by = versions.get(record.measured().get("versions", ""), "")
            yield record._replace(fit=records.fit(*record[:2]), versions=made_by)
        elif record.status != FAILED:
            ours, theirs = earlier.scores(), record.scores()
            for name in ours.keys() & theirs.keys():
                if not math.isclose(ours[name], theirs[name], rel_tol=tolerance):
                    raise ValueError(
                        f"{study.output} disagrees with an earlier folder on "
                        f"{_describe(study, record)}: {name.partition('@')[0]} is "
                        f"{theirs[name]:.10g}, not {ours[name]:.10g}. Nothing was merged. "
                        "If they differ only by their machines' rounding, give --tolerance."
                    )
            fit = None if joined.has_fit(*record[:2]) else records.fit(*record[:2])
            yield earlier.with_scores(theirs | ours)._replace(fit=fit)


def _describe(study: Study, record: CellRecord) -> str:
    for group, numerics in itertools.product(study.replicates, range(1, NUMERICS + 1)):
        if group.key_under(numerics) == record.key:
            return str(Cell(group, record.replicate))
    return f"the cell {record.key}, replicate {record.replicate}"


def _joined_study(studies: list[Study]) -> dict[str, Any]:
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
                earlier = joined["experiments"].get(name, keys)
                joined["experiments"][name] = _joined_experiment(earlier, keys)
            except ValueError as error:
                raise ValueError(
                    f"{study.output} has another experiment called {name!r}: {error} "
                    "Rename one in its study file and run it, which fits nothing."
                ) from None
    return joined


def _joined_experiment(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    if lone := sorted(ours.keys() ^ theirs.keys()):
        raise ValueError(f"only one of the two has {lone[0]}.")
    joined = {}
    for key, value in ours.items():
        if key in _ENTRIES:
            joined[key] = _joined_entries(value, theirs[key], sweeps=key != "metrics")
        elif isinstance(value, list):
            joined[key] = _union(value, theirs[key])
        elif key in ("replicates", "draws"):
            joined[key] = max(value, theirs[key])
        elif value == theirs[key]:
            joined[key] = value
        else:
            raise ValueError(f"its {key} differs.")
    return joined


def _joined_entries(ours: list[Any], theirs: list[Any], sweeps: bool) -> list[Any]:
    joined = labelled([*map(Entry.model_validate, ours)])
    for name, entry in labelled([*map(Entry.model_validate, theirs)]).items():
        earlier = joined.setdefault(name, entry)
        if (earlier.use, earlier.options) == (entry.use, entry.options):
            continue
        if not sweeps or earlier.use != entry.use or earlier.options.keys() != entry.options.keys():
            raise ValueError(f"its {name} differs.")
        options = {
            option: value
            if value == entry.options[option]
            else _union(value, entry.options[option])
            for option, value in earlier.options.items()
        }
        joined[name] = Entry.model_validate({"name": earlier.name, "use": entry.use, **options})
    return [entry.written() for entry in joined.values()]


def _union(ours: Any, theirs: Any) -> list[Any]:
    ours, theirs = (values if isinstance(values, list) else [values] for values in (ours, theirs))
    return ours + [value for value in theirs if value not in ours]


def _join_code(studies: list[Study], config: dict[str, Any], output: Output) -> None:
    """Save modules in which each function is as it was in every folder that used it."""
    declarations: dict[str, Any] = {}
    for study in studies:
        for use, declaration in study.loader.declarations.items():
            if declarations.setdefault(use, declaration).version != declaration.version:
                raise ValueError(f"{study.output} was made with another version of {use}.")
    local = {
        use
        for study in studies
        for use in study.loader.declarations
        if study.loader.locate(use).sources
    }
    for preferred in studies:
        files = (file for s in (*studies, preferred) for file in s.loader.sources.files.values())
        save_replay(output, config, dict(files), declarations)
        loader = PluginLoader(output.code)
        if all(str(loader.locate(use).fingerprint()) == declarations[use].version for use in local):
            return
    raise ValueError(
        "The folders have modules of one name, and none holds all the functions as they were "
        "used. Put them in one module, and run each study with it, which fits nothing."
    )
