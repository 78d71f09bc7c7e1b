"""The folder that a fit is saved into."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ztpdist.data.groups import Grouping, entries_of
from ztpdist.data.labels import Labels
from ztpdist.io.completing import Corrections, completed_table, whole_counts
from ztpdist.io.folders import current, replacing_folder
from ztpdist.io.formats.exports import paths
from ztpdist.io.formats.tensor_text import ktensor_text
from ztpdist.io.writing import spreadsheet_text, write_text
from ztpdist.report.verdict import judge
from ztpdist.results.factors import factor_tables
from ztpdist.results.fit import Fit
from ztpdist.results.imputation import Imputation
from ztpdist.results.store import STORE, is_model, stored, write_model
from ztpdist.results.timed_imputation import TimedImputation

SUSPECTS = 1000
# Each file of answers, with the first format of the store that came with it.
ANSWERS = {"outages.csv": 2, "totals.csv": 2, "completed.csv": 2, "events.csv": 3, "change.csv": 3}

_FILES = (
    STORE,
    "model.ktensor",
    "weights.csv",
    "suspects.csv",
    "scores.csv",
    "pair_levels.csv",
    "report.html",
)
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
        if earlier is None or earlier.format < ANSWERS.get(path.name, 1):
            raise ValueError(f"{path} exists, and is not from an earlier fit. Name another folder.")
    if taken and not overwrite:
        raise ValueError(
            f"{folder} holds an earlier fit. Name another folder, or give --overwrite."
        )


def check_change(labels: Labels, change: str | None, base: object) -> None:
    """Raise if the counts have no such periods."""
    periods = Grouping(labels, [change] if change else [])
    if base is not None:
        if not change:
            raise ValueError("A base needs the period of the change, such as --change date:year.")
        periods.place(base)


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
    extrapolate: bool = False,
    change: str | None = None,
    base: object = None,
    command: str | None = None,
    intervals: xr.Dataset | None = None,
) -> None:
    """Write the model, its answers and a report. `load_fit` reads it.

    Args:
        fit: The result of `fit`.
        folder: It is made if it does not exist.
        overwrite: Whether to replace an earlier fit there. Other files are never replaced.
        top: How many suspect zeros to list.
        title: That of the report.
        totals: What `totals.csv` is by. By default the modes that are not time, or the first.
        source: What the counts were read from, so that `completed.csv` can have its layout.
        reading: The options of `read_counts`. By default, those that the counts were read with.
        extrapolate: Whether the totals and the completed table cover the time out of service.
        change: A period, such as "date:year", for `change.csv`. It has the change of all the
            series together, and by the modes of `totals` that are not time.
        base: The period that the change is from. By default, the one before each.
        command: What the report says to run once its decisions are saved as `known.csv`.
        intervals: The result of `fit.bootstrap`, for the factors' tables and the report.
    """
    from ztpdist.report.fit_page import write_report

    if not isinstance(fit, Fit):
        raise ValueError("save_fit takes the result of fit. For a matrix, save its rates().")
    if intervals is not None and not np.array_equal(intervals.get("weights", ()), fit.weights):
        raise ValueError("intervals must be the result of this fit's bootstrap.")
    folder = Path(folder).expanduser()
    check_folder(folder, overwrite, paths(source) if isinstance(source, str | Path | list) else [])

    reading = reading or (fit.counts.reading if fit.counts else None)
    labels = fit.labels or Labels.default(fit.shape)
    tables = factor_tables(fit.to_xarray() if intervals is None else intervals, labels)
    if fit.trials:
        tables["scores"] = fit.scores
    check_change(labels, change, base)
    if extrapolate and not fit.time:
        raise ValueError("Only a fit along time has time out of service to extrapolate to.")
    filled, by = None, entries_of(totals)
    if fit.counts is not None:
        tables["suspects"] = fit.suspects(top)
        if fit.time or totals or fit.counts.size <= _MOST_UNTIMED_CELLS:
            filled, by = fit.imputation, totals_by(fit.imputation, totals)
            if extrapolate and isinstance(filled, TimedImputation):
                filled = filled.extrapolated()
            tables |= answers(filled, by, source, reading)
    if change:
        places = [mode for mode in Grouping(labels, by).labels if mode not in fit.time]
        parts = [fit.change(change, modes, base) for modes in [None, places][: 1 + bool(places)]]
        named = parts[-1].columns[: len(places)]
        parts[-1] = parts[-1].astype(dict.fromkeys(named, object))
        tables["change"] = pd.concat(parts, ignore_index=True)[parts[-1].columns]

    verdict = judge(fit, extrapolate)

    def earlier_fit() -> list[str]:
        check_folder(folder, overwrite)  # Another may have been saved there by now.
        factors = (f"{path.name}.csv" for path in (folder / STORE).glob("factor_*"))
        return [*ANSWERS, *_FILES, *factors]

    with replacing_folder(folder, earlier_fit) as draft:
        write_model(draft / STORE, fit, reading)
        write_text(draft / "model.ktensor", ktensor_text(fit.weights, fit.factors))
        write_tables(draft, tables)
        write_report(
            draft / "report.html", fit, filled, by, tables, verdict, title, command, intervals
        )


def totals_by(filled: Imputation, by: Sequence[str] | str | None) -> Sequence[str]:
    """By default, the modes that are not time, or else the first."""
    modes = filled.timeline.series_modes if isinstance(filled, TimedImputation) else [0]
    return [filled.labels.modes[mode] for mode in modes] if by is None else entries_of(by)


def answers(
    filled: Imputation, by: Sequence[str], source: Any, reading: Mapping[str, Any] | None
) -> dict[str, pd.DataFrame]:
    """The events, the totals and the completed table, for counts that were read from `source`."""
    completed = completed_table(source, _corrections(filled, by), **reading or {})
    tables = {"totals": filled.totals(by), "completed": completed}
    if isinstance(filled, TimedImputation):
        tables |= {"events": filled.events(), "outages": filled.outages()}
    return tables


def _corrections(filled: Imputation, by: Sequence[str]) -> Corrections:
    """Rounded along each series in each group, so that the groups keep their totals."""
    counted, blank = filled.blanks.counted, filled.blanks.share > 0
    cells = np.array(np.nonzero((filled.missing > 0) & (filled.expected > 0) | (filled.lost > 0)))
    order = [Grouping(filled.labels, by).index[*cells]]
    reasons = np.where(blank[*cells], "blank", "lost")
    if isinstance(filled, TimedImputation):
        order = [*cells[list(filled.timeline.series_modes)], *order]
        owners = filled.owners[*cells]
        reasons = np.where(owners < 0, reasons, np.append(filled.found.events.kind, "")[owners])
    cells, reasons = cells[:, (ranked := np.lexsort(order))], reasons[ranked]
    amounts = whole_counts(filled.kept[*cells] + filled.added[*cells])
    changed = blank[*cells] | (amounts != counted[*cells])
    return Corrections(
        filled.labels, counted, cells[:, changed], amounts[changed], reasons[changed]
    )


def write_tables(folder: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        if name == "change":
            table = table.round(dict.fromkeys(("change", "low", "high"), 4))
        elif name in ("events", "outages", "totals"):
            table = for_people(table)
        write_text(folder / f"{name}.csv", spreadsheet_text(table))


def for_people(table: pd.DataFrame) -> pd.DataFrame:
    """Estimates of counts have no use for more than one decimal."""
    counts = dict.fromkeys(("total", "expected", "lost", "low", "high"), 1)
    return table.round(counts | {"probability": 4, "measured": 4, "daily": 3})
