"""The folder that a fit is saved into."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels
from ztpdist.io.completing import completed_table
from ztpdist.io.folders import current, replacing_folder
from ztpdist.io.formats.exports import paths
from ztpdist.io.formats.tensor_text import ktensor_text
from ztpdist.io.writing import spreadsheet_text, write_text
from ztpdist.results.fit import Fit
from ztpdist.results.imputation import Imputation
from ztpdist.results.store import STORE, is_model, stored, write_model
from ztpdist.results.timed_imputation import TimedImputation
from ztpdist.results.variable_names import safe_names

SUSPECTS = 1000
ANSWERS = ("outages.csv", "totals.csv", "completed.csv")

_FILES = (STORE, "model.ktensor", "weights.csv", "suspects.csv", "scores.csv", "report.html")
_MOST_UNTIMED_CELLS = 2**24  # Totals need every cell, which a vast sparse tensor cannot give.


def check_folder(folder: Path, overwrite: bool, inputs: Iterable[Any] = ()) -> None:
    """Raise unless saving there loses nothing, or only an earlier fit that was given up."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder.")
    taken = [folder / name for name in (*ANSWERS, *_FILES) if (folder / name).exists()]
    taken += sorted(folder.glob("factor_*.csv"))
    earlier = stored(folder) if is_model(current(folder) / STORE) else None
    for path in taken:
        if any(given and Path(given).expanduser().resolve() == path.resolve() for given in inputs):
            raise ValueError(f"{path} is an input, and would be replaced. Copy it elsewhere first.")
        if earlier is None or (path.name in ANSWERS and earlier.format == 1):
            raise ValueError(f"{path} exists, and is not from an earlier fit. Name another folder.")
    if taken and not overwrite:
        raise ValueError(
            f"{folder} holds an earlier fit. Name another folder, or give --overwrite."
        )


def save_fit(
    fit: Fit,
    folder: str | Path,
    overwrite: bool = False,
    top: int = SUSPECTS,
    title: str = "",
    *,
    totals: Sequence[str] | str | None = None,
    source: Any = None,
    reading: Mapping[str, Any] | None = None,
) -> None:
    """Write the model, its answers and a report. `load_fit` reads it.

    Args:
        top: How many suspect zeros to list.
        totals: What `totals.csv` is by. By default the modes that are not time, or the first.
        source: What the counts were read from, so that `completed.csv` can have its layout.
        reading: The options of `read_counts`. By default, those that the counts were read with.
    """
    from ztpdist.report.fit_page import write_report

    if not isinstance(fit, Fit):
        raise ValueError("save_fit takes the result of fit. For a matrix, save its rates().")
    folder = Path(folder).expanduser()
    check_folder(folder, overwrite, paths(source) if isinstance(source, str | Path | list) else [])

    reading = reading or (fit.counts.reading if fit.counts else None)
    components = np.arange(1, fit.rank + 1)
    tables = {"weights": pd.DataFrame({"component": components, "weight": fit.weights})}
    labels = fit.labels or Labels.default(fit.shape)
    for n, name in enumerate(safe_names(labels.modes)):
        table = pd.DataFrame(fit.factors[n], columns=[f"component_{r}" for r in components])
        table.insert(0, labels.modes[n], labels.values[n], allow_duplicates=True)
        tables[f"factor_{name}"] = table
    if fit.trials:
        tables["scores"] = fit.scores
    if fit.counts is not None:
        tables["suspects"] = fit.suspects(top)
        if fit.time or totals or fit.counts.size <= _MOST_UNTIMED_CELLS:
            tables |= answers(fit.imputation, fit.counts, totals, source, reading)

    def earlier_fit() -> list[str]:
        check_folder(folder, overwrite)  # Another may have been saved there by now.
        factors = (f"{path.name}.csv" for path in (folder / STORE).glob("factor_*"))
        return [*ANSWERS, *_FILES, *factors]

    with replacing_folder(folder, earlier_fit) as draft:
        write_model(draft / STORE, fit, reading)
        write_text(draft / "model.ktensor", ktensor_text(fit.weights, fit.factors))
        write_tables(draft, tables)
        write_report(draft / "report.html", fit, tables, title)


def answers(
    imputation: Imputation,
    counts: Counts,
    by: Sequence[str] | str | None,
    source: Any,
    reading: Mapping[str, Any] | None,
) -> dict[str, pd.DataFrame]:
    """The outages, the totals and the completed table. `counts` were read from `source`."""
    modes, tables = imputation.labels.modes, {}
    default = list(modes[:1])
    if isinstance(imputation, TimedImputation):
        tables["outages"] = imputation.outages()
        default = [modes[n] for n in imputation.timeline.series_modes]
    tables["totals"] = imputation.totals(default if by is None else by)

    # Newer counts may have fewer labels than their imputation, and their modes in another order.
    own = counts.labels if imputation.labelled and counts.labels else imputation.labels
    axes = [own.position(mode) for mode in modes]
    places = [
        np.arange(len(own.values[axis]))
        if own is imputation.labels
        else imputation.labels.index(mode, own.values[axis])
        for mode, axis in zip(modes, axes, strict=True)
    ]

    def at(tensor: np.ndarray) -> Any:
        return lambda cells: tensor[
            tuple(place[cells[axis]] for place, axis in zip(places, axes, strict=True))
        ]

    filled = ((imputation.blanks.share > 0) | (imputation.lost > 0.5)) & (imputation.expected > 0)
    tables["completed"] = completed_table(
        source,
        counts,
        at(imputation.blanks.counted + imputation.added),
        at(filled),
        **reading or {},
    )
    return tables


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        write_text(
            folder / f"{name}.csv",
            spreadsheet_text(for_people(table) if name in ("outages", "totals") else table),
        )


def for_people(table: pd.DataFrame) -> pd.DataFrame:
    """Estimates of counts have no use for more than one decimal."""
    return table.round(dict.fromkeys(("total", "lost", "low", "high"), 1) | {"probability": 4})
