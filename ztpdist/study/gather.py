"""Records into one xarray dataset, and one tidy table, for each experiment."""

from __future__ import annotations

import platform
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist import __version__
from ztpdist.data.files.writing import FORMAT_KEY, replacing, spreadsheet_text, write_dataset
from ztpdist.study.cells import Study, Sweep, label
from ztpdist.study.earlier import DATASET_FORMAT, fullest_numerics, origin, published_if_fuller
from ztpdist.study.output import Output
from ztpdist.study.records import PENDING, Records, open_records
from ztpdist.study.stamp import Stamp

VARIABLES = {
    "relative_error": (
        "||estimate - M|| / ||M|| in the Frobenius norm; for a data file, "
        "against the real counts in the cells set to zero"
    ),
    "factor_match_score": "Mean product of cosines between paired components; 1 is a perfect match",
    "objective": "Negative log-likelihood of the cells used, or nuclear norm, at the estimate",
    "true_objective": "The same at the true M",
    "least_rate": "Least fitted rate",
    "greatest_rate": "Greatest fitted rate",
    "iterations": "Solver iterations",
    "cells_used": "Cells that the method used",
    "empty_slices": "Slices with no usable cell, which were given the mean of the others",
    "fitted_rank": "Rank of the estimate",
    "false_share": "Estimated share of cells that were lost",
    "total_ratio": "Sum of the fitted rates over the known cells, over the real total",
    "delta": "Radius of the nuclear-norm program",
    "noise_norm": "||Y - p M||; M is feasible where this is at most delta",
    "error_bound": "Bound (5) of McRae and Davenport, over ||M||",
    "predicted_rate": "Their rate (3), over ||M||",
    "truth_norm": "||M|| in the Frobenius norm",
    "optimality_gap": "Relative duality gap of the nuclear-norm solution",
    "seconds": "Time to sample, fit and score the cell",
    "status": "converged, iteration_limit, line_search_failed, failed or pending",
    "reason": "Why the cell failed",
}
_ROWS_AT_ONCE = 50_000
_PACKAGES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "xarray", "snakemake")


def gather(study: Study) -> list[str]:
    """Write what is known so far, and return any notes on where it came from.

    Cells not yet fitted are NaN, with the status `pending`.
    """
    output, notes = Output(study.output), []
    attributes = {
        FORMAT_KEY: DATASET_FORMAT,
        "config": study.config.model_dump_json(exclude_none=True),
        "ztpdist_version": __version__,
        "python_version": platform.python_version(),
        **{f"{package}_version": version(package) for package in _PACKAGES},
    }
    with open_records(output.database) as records:
        stamp = Stamp(study.digest, records.digest())  # First, since a run may be adding cells.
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
    stamp.write(output, [*map(output.dataset, names), *map(output.table, names)])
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
        yield pd.DataFrame(
            swept | fixed | {n: dataset[n].values[at] for n in VARIABLES if n in dataset}
        )


def _dataset(sweep: Sweep, records: Records, numerics: int) -> xr.Dataset:
    flat = (len(sweep.groups), sweep.replicates)
    columns = {
        "relative_error": np.full(flat, np.nan),
        "seconds": np.full(flat, np.nan),
        "status": np.full(flat, PENDING, object),
        "reason": np.full(flat, "", object),
    }
    for row, group in enumerate(sweep.groups):
        for record in records.of(group.key_under(numerics), sweep.replicates):
            own = {
                "seconds": record.seconds,
                "status": sys.intern(record.status),
                "reason": record.reason,
            }
            for name, value in (record.measured() | own).items():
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
        name: (dimensions, columns[name].reshape(shape), {"description": description})
        for name, description in VARIABLES.items()
        if name in columns
    }
    return xr.Dataset(variables, coords)
