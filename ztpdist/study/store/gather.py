"""Records into one xarray dataset, and one tidy table, for each experiment."""

import json
import math
import platform
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist import __version__
from ztpdist.io.writing import FORMAT_KEY, replacing, spreadsheet_text, write_dataset
from ztpdist.study.config.axes import RESERVED, label
from ztpdist.study.config.study import Study
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.metrics import standard_metrics
from ztpdist.study.store.database import (
    NOT_ASKED,
    PENDING,
    RETURNED,
    CellDatabase,
    by_name,
    open_database,
)
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output
from ztpdist.study.store.published import (
    DATASET_FORMAT,
    as_fitted,
    origin,
    published_if_fuller,
)

_OF_THE_RUN = {
    "seconds": "Time to sample, fit and score the cell",
    "fit_seconds": "Time in the estimator alone",
    "status": "How the fit ended, or else failed, pending or not_asked",
    "reason": "Why the cell failed",
    "versions": "What fitted the cell",
}
_ROWS_AT_ONCE, _TEXTS_AT_ONCE = 50_000, 20_000
_PACKAGES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "xarray", "snakemake")


class Column(NamedTuple):
    """`source` is `metric` if the study asked for it, and `estimator` if a user's returned it."""

    values: np.ndarray
    description: str
    source: str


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
        manifest = Manifest(
            study.digest, records.digest(), Manifest.read(output).files_in(output.code)
        )
        datasets = []
        for asked in study.sweeps:
            sweep, numerics, held = as_fitted(asked, records)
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
    names = study.experiments
    manifest.write(output, [*map(output.dataset, names), *map(output.table, names)])
    return notes


def _tidy(sweep: Sweep, dataset: xr.Dataset) -> Iterator[pd.DataFrame]:
    """A row for each cell: its settings, swept or not, and then its results."""
    errors = dataset["relative_error"]
    fixed = {n: dataset[n].item() for n in sweep.axes if n in dataset and n not in errors.dims}
    names = dataset.attrs.get("variables") or [n for n in _descriptions(sweep) if n in dataset]
    for start in range(0, errors.size, _ROWS_AT_ONCE):
        at = np.unravel_index(
            np.arange(start, min(start + _ROWS_AT_ONCE, errors.size)), errors.shape
        )
        swept = {name: dataset[name].to_numpy()[i] for name, i in zip(errors.dims, at, strict=True)}
        results = {name: dataset[name].values[at] for name in names}
        table = pd.DataFrame(swept | fixed | results).rename(columns={"estimator": "method"})
        yield table[table["status"] != NOT_ASKED]


def _descriptions(sweep: Sweep) -> dict[str, str]:
    """The variables that are known before any cell is fitted, in order."""
    standard = standard_metrics()
    metrics = {"relative_error": standard["relative_error"]} | sweep.metrics
    metrics |= {name: metric for name, metric in standard.items() if name not in metrics}
    return {name: metric.description for name, metric in metrics.items()} | _OF_THE_RUN


def _columns(
    sweep: Sweep, records: CellDatabase, numerics: int
) -> dict[tuple[str, str], np.ndarray]:
    """Values by group and replicate, under their source and their name.

    The source is a requested metric's key, `RETURNED`, or "" for what every cell records.
    """
    flat = (len(sweep.groups), sweep.replicates)
    columns: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.full(flat, np.nan))
    status, reason, made_by = (np.full(flat, "", object) for _ in range(3))
    versions, standard = records.versions(), standard_metrics()
    for row, group in enumerate(sweep.groups):
        status[row] = PENDING if group else NOT_ASKED
        for record in records.of(group.key_under(numerics), sweep.replicates) if group else ():
            at, measured = (row, record.replicate), record.measured()
            word, reason[at] = record.outcome(sweep.scores)
            status[at], made_by[at] = (
                sys.intern(word),
                versions.get(measured.get("versions", ""), ""),
            )
            columns["", "seconds"][at] = record.seconds
            for key, value in measured.items():
                if key in standard or key == "fit_seconds":
                    columns["", key][at] = value
                elif (key in sweep.scores or key == RETURNED) and value is not None:
                    for name, number in by_name(key, value).items():
                        columns[key, name][at] = number
    texts = {("", "status"): status, ("", "reason"): reason, ("", "versions"): made_by}
    return (
        {("", name): columns["", name] for name in ("relative_error", "seconds")} | columns | texts
    )


def _variables(sweep: Sweep, columns: dict[tuple[str, str], np.ndarray]) -> dict[str, Column]:
    """A name that is taken gets its metric's name as a prefix, or `fitted` if it was returned.

    But a returned number fills the gaps in a metric of its name, as both measure one thing.
    """
    known, found = _descriptions(sweep), dict[str, Column]()
    taken = {name.casefold() for name in (*RESERVED, *sweep.axes, *known)}
    empty = np.full_like(columns["", "seconds"], np.nan)

    def add(name: str, prefix: str, column: Column) -> None:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
        while name.casefold() in taken or not name[:1].isalpha():
            name = f"{prefix}_{name}"
        taken.add(name.casefold())
        found[name] = column

    for name, description in known.items():
        metric = sweep.metrics.get(name)
        if metric is None or metric.is_recorded_as(name):
            if ("", name) in columns or metric:
                found[name] = Column(
                    columns.get(("", name), empty), description, "metric" if metric else ""
                )
            continue
        several = {n: v for (source, n), v in columns.items() if source == metric.key(name)}
        for key, column in (several or {name: empty}).items():
            taken -= {name.casefold()} if key == name else set()
            add(key, name, Column(column, description, "metric"))
    for name, values in {n: v for (source, n), v in columns.items() if source == RETURNED}.items():
        name = "fitted_rank" if name == "rank" else name
        if name in found and name not in (*RESERVED, "relative_error"):
            held = found[name].values
            found[name] = found[name]._replace(values=np.where(np.isnan(held), values, held))
        else:
            add(name, "fitted", Column(values, "Returned by the estimator", "estimator"))
    return found


def _dataset(sweep: Sweep, records: CellDatabase, numerics: int) -> xr.Dataset:
    columns = _variables(sweep, _columns(sweep, records, numerics))
    dimensions = [*sweep.dimensions, "replicate"]
    shape = [*(len(sweep.axes[name]) for name in sweep.dimensions), sweep.replicates]
    coords = {"replicate": np.arange(sweep.replicates)}
    for name, values in sweep.axes.items():
        labels = np.array(
            [*map(label, values)], object if isinstance(label(values[0]), str) else None
        )
        coords[name] = labels if name in dimensions else labels.reshape(())
    variables = {name: _variable(dimensions, shape, column) for name, column in columns.items()}
    fitted_by = sorted({*columns["versions"].values.flat} - {""})
    return xr.Dataset(variables, coords, {"fitted_by": fitted_by, "variables": list(variables)})


def _variable(dimensions: list[str], shape: list[int], column: Column) -> xr.Variable:
    """Cells share their texts, which xarray or Zarr would otherwise copy for all at once."""
    values, chunk = column.values.reshape(shape), list[int]()
    for size in reversed(values.shape):
        chunk.insert(0, min(size, max(1, _TEXTS_AT_ONCE // math.prod(chunk))))
    encoding = {"chunks": tuple(chunk)} if values.dtype == object else {}
    attributes = {"description": column.description} | (
        {"source": column.source} if column.source else {}
    )
    return xr.Variable(dimensions, values, attributes, encoding, fastpath=True)
