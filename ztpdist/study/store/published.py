"""Which results to publish, when some are of an earlier release or their records are gone."""

import json

import xarray as xr

from ztpdist.io.writing import FORMAT_KEY, check_format
from ztpdist.io.zarr_store import open_dataset
from ztpdist.study.config import cells
from ztpdist.study.config.axes import label
from ztpdist.study.config.study import Study
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.store.database import NOT_ASKED, PENDING, CellDatabase
from ztpdist.study.store.draws import with_needed_draws
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output

DATASET_FORMAT = 2
"""Format 2 renamed the dimension `method` to `estimator`."""

_OLD_NUMERICS = (
    "These cells were fitted by an earlier release of ztpdist, whose numerics differ. "
    "`ztpdist run` fits them anew."
)
_PUBLISHED = (
    "These are the results as they were last published. cells.sqlite has lost them, or the data "
    "file has changed or is now read differently. `ztpdist run` fits the study as it is now."
)


def as_fitted(sweep: Sweep, records: CellDatabase) -> tuple[Sweep, int, int]:
    """The sweep with its draws, under the newest numerics of those with the most of its cells.
    Then come those numerics, and the number of cells.

    One experiment never mixes two, and a rerun replaces its results once it has caught up.
    """
    found = []
    for numerics in range(cells.NUMERICS, 0, -1):
        drawn = with_needed_draws(sweep, records, numerics)
        held = sum(records.count(g.key_under(numerics), sweep.replicates) for g in drawn.asked)
        found.append((drawn, numerics, held))
        if held == drawn.size:
            return found[-1]
    return max(found, key=lambda candidate: candidate[-1])


def origin(numerics: int) -> dict[str, object]:
    note = {} if numerics == cells.NUMERICS else {"note": _OLD_NUMERICS}
    return {"numerics_version": numerics, **note}


def published_if_fuller(
    study: Study, sweep: Sweep, held: int, records: CellDatabase
) -> xr.Dataset | None:
    """The sweep's published dataset, if it has results that the `held` records would wipe out."""
    output = Output(study.output)
    path = output.dataset(sweep.name)
    if held == sweep.size or not (path.exists() or output.table(sweep.name).exists()):
        return None
    dataset = _published(output, sweep.name)
    if dataset is not None:
        settled = int((~dataset["status"].isin([PENDING, NOT_ASKED])).sum())
        if settled <= held:
            return None
        same_cells = dataset.attrs.get("cells") == sweep.digest
        if same_cells or (not held and _same_design(study, sweep, dataset)):
            return dataset.assign_attrs(note=_PUBLISHED)
    if next(iter(records), None) is None:
        raise ValueError(
            f"{output.database} holds no cells, so the results in {output.folder} were left as "
            "they are. `ztpdist run` fits the study."
        )
    return None


def _published(output: Output, experiment: str) -> xr.Dataset | None:
    path = output.dataset(experiment)
    if not Manifest.read(output).finds_intact(output, path):  # Zarr reads a lost chunk as NaN.
        return None
    try:
        dataset = open_dataset(path).load().drop_encoding()
    except OSError, ValueError, KeyError, RuntimeError:
        return None
    check_format(path, dataset.attrs[FORMAT_KEY], DATASET_FORMAT)
    if "method" in dataset.dims:
        dataset = dataset.rename(method="estimator").assign_attrs({FORMAT_KEY: DATASET_FORMAT})
    texts = {n: v.astype(object) for n, v in dataset.variables.items() if v.dtype.kind in "TU"}
    return dataset.assign(texts)


def _same_design(study: Study, sweep: Sweep, dataset: xr.Dataset) -> bool:
    """Whether a dataset is of this experiment, but for how its data file read at the time."""
    then, given = json.loads(dataset.attrs["config"]), study.config.experiments[sweep.name]
    if given.data is None and "cells" in dataset.attrs:
        return False
    solver = study.config.solver_for(given).model_dump(exclude_none=True)
    solvers = (then["solver"], then["experiments"][sweep.name].get("solver", {}))
    return (
        all(name in dataset for name in sweep.metrics)
        and then["seed"] == study.config.seed
        and all(any(s.get(name) == value for s in solvers) for name, value in solver.items())
        and dataset["status"].dims == (*sweep.dimensions, "replicate")
        and dataset.sizes["replicate"] == sweep.replicates
        and all(
            name in dataset.coords
            and dataset[name].values.ravel().tolist() == [*map(label, values)]
            for name, values in sweep.axes.items()
        )
    )
