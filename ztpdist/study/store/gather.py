"""Records into one xarray dataset, and one tidy table, for each experiment."""

import json
import math
import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist import __version__
from ztpdist.io.writing import FORMAT_KEY, replacing, spreadsheet_text, write_dataset
from ztpdist.study.config.cells import Study, Sweep, label
from ztpdist.study.metrics import standard_metrics
from ztpdist.study.store.database import NOT_ASKED, PENDING, CellDatabase, open_database
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output
from ztpdist.study.store.published import (
    DATASET_FORMAT,
    fullest_numerics,
    origin,
    published_if_fuller,
)

_OF_THE_RUN = {
    "seconds": "Time to sample, fit and score the cell",
    "fit_seconds": "Time in the estimator alone",
    "status": "converged, iteration_limit, line_search_failed, failed, pending or not_asked",
    "reason": "Why the cell failed",
    "versions": "What fitted the cell",
}
_ROWS_AT_ONCE, _TEXTS_AT_ONCE = 50_000, 20_000
_PACKAGES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "xarray", "snakemake")


def gather(study: Study) -> list[str]:
    """Write what is known so far, and return any notes on where it came from.

    Cells not yet fitted are NaN, with the status `pending`.
    """
    output, notes = Output(study.output), []
    attributes = {
        FORMAT_KEY: DATASET_FORMAT,
        "config": json.dumps(study.config.model_dump(exclude_none=True, exclude={"code"})),
        "ztpdist_version": __version__,
        "python_version": platform.python_version(),
        **{f"{package}_version": version(package) for package in _PACKAGES},
    }
    with open_database(output.database) as records:
        # First, since a run may be adding cells.
        manifest = Manifest(study.digest, records.digest())
        datasets = []
        for sweep in study.sweeps:
            numerics, held = fullest_numerics(sweep, records)
            dataset = published_if_fuller(study, sweep, held, records)
            if dataset is None:
                dataset = _dataset(sweep, records, numerics).assign_attrs(
                    attributes, experiment=sweep.name, cells=sweep.digest, **origin(numerics)
                )
            datasets.append(dataset)
    for sweep, dataset in zip(study.sweeps, datasets, strict=True):
        write_dataset(output.dataset(sweep.name), dataset)
        with replacing(output.table(sweep.name)) as draft, draft.open("w", encoding="utf-8") as csv:
            for part, table in enumerate(_tidy(sweep, dataset)):
                text = spreadsheet_text(table)
                csv.write(text.partition("\n")[2] if part else text)
        if note := dataset.attrs.get("note"):
            notes.append(f"{sweep.name}: {note}")
    names = [sweep.name for sweep in study.sweeps]
    manifest.write(output, [*map(output.dataset, names), *map(output.table, names)])
    return notes


def _tidy(sweep: Sweep, dataset: xr.Dataset) -> Iterator[pd.DataFrame]:
    """A row for each cell: its settings, swept or not, and then its results."""
    errors = dataset["relative_error"]
    fixed = {name: dataset[name].item() for name in sweep.axes if name not in errors.dims}
    for start in range(0, errors.size, _ROWS_AT_ONCE):
        at = np.unravel_index(
            np.arange(start, min(start + _ROWS_AT_ONCE, errors.size)), errors.shape
        )
        swept = {name: dataset[name].to_numpy()[i] for name, i in zip(errors.dims, at, strict=True)}
        results = {n: dataset[n].values[at] for n in _descriptions(sweep) if n in dataset}
        table = pd.DataFrame(swept | fixed | results).rename(columns={"estimator": "method"})
        yield table[table["status"] != NOT_ASKED]


def _descriptions(sweep: Sweep) -> dict[str, str]:
    """Every variable that the results may have, in order."""
    standard = standard_metrics()
    metrics = {"relative_error": standard["relative_error"], **sweep.metrics, **standard}
    return {name: metric.description for name, metric in metrics.items()} | _OF_THE_RUN


def _dataset(sweep: Sweep, records: CellDatabase, numerics: int) -> xr.Dataset:
    flat = (len(sweep.groups), sweep.replicates)
    names = {name: name for name in _descriptions(sweep) if name not in sweep.metrics}
    names |= dict(zip(sweep.scores, sweep.metrics, strict=True))
    columns = {
        name: np.full(flat, np.nan) for name in ("relative_error", "seconds", *sweep.metrics)
    }
    columns |= {name: np.full(flat, "", object) for name in ("status", "reason", "versions")}
    versions = records.versions()
    for row, group in enumerate(sweep.groups):
        columns["status"][row] = PENDING if group else NOT_ASKED
        for record in records.of(group.key_under(numerics), sweep.replicates) if group else ():
            measured, (status, reason) = record.measured(), record.outcome(sweep.scores)
            measured |= {"seconds": record.seconds, "status": sys.intern(status), "reason": reason}
            measured["versions"] = versions.get(measured.get("versions", ""), "")
            for key, value in measured.items():
                if (name := names.get(key)) is not None:
                    if name not in columns:
                        columns[name] = np.full(flat, np.nan)
                    columns[name][row, record.replicate] = value

    dimensions = [*sweep.dimensions, "replicate"]
    shape = [*(len(sweep.axes[name]) for name in sweep.dimensions), sweep.replicates]
    coords: dict[str, Any] = {"replicate": np.arange(sweep.replicates)}
    for name, values in sweep.axes.items():
        labels = np.array(
            [*map(label, values)], object if isinstance(label(values[0]), str) else None
        )
        coords[name] = labels if name in dimensions else labels.reshape(())
    variables = {
        name: _variable(dimensions, columns[name].reshape(shape), description)
        for name, description in _descriptions(sweep).items()
        if name in columns
    }
    fitted_by = sorted({*columns["versions"].flat} - {""})
    return xr.Dataset(variables, coords, {"fitted_by": fitted_by})


def _variable(dimensions: list[str], values: np.ndarray, description: str) -> xr.Variable:
    """Cells share their texts, which xarray or Zarr would otherwise copy for all at once."""
    chunk: list[int] = []
    for size in reversed(values.shape):
        chunk.insert(0, min(size, max(1, _TEXTS_AT_ONCE // math.prod(chunk))))
    encoding = {"chunks": tuple(chunk)} if values.dtype == object else {}
    return xr.Variable(dimensions, values, {"description": description}, encoding, fastpath=True)
