"""The tables of an experiment's results: means, paired differences and times."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from ztpdist.report.page import number
from ztpdist.report.study.summary import ERROR, RUNAWAY, Summary, as_text, axis_name
from ztpdist.report.study.uncertainty import LEVEL

MOST_ROWS = 1000
_ALL_PAIRS_UP_TO = 4

_STATISTICS = ["mean", "standard_error", "low", "high", "deviation", "units"]


class ReportTable(NamedTuple):
    """A cell is text, or a pair of text and a warning. `data` has the numbers whole and tidy."""

    name: str
    title: str
    note: str
    header: list[str]
    rows: list[list[Any]]
    data: pd.DataFrame | None = None


def metric_title(metric: str) -> str:
    return "relative error" if metric == ERROR else metric


def result_tables(summary: Summary) -> list[ReportTable]:
    tables = []
    for metric in summary.metrics:
        tables.append(_means(summary, metric))
        if len(summary.titles) > 1:
            tables.append(_differences(summary, metric))
    return [*tables, _times(summary)]


def _means(summary: Summary, metric: str) -> ReportTable:
    table, draws = summary.errors if metric == ERROR else summary.of(metric), summary.sweep.draws

    def cell(row: Any) -> tuple[str, str]:
        spread = row["standard_error" if draws > 1 else "deviation"]
        text = number(row["mean"])
        if not math.isnan(spread):
            text += f" ({spread:.2g})" if draws > 1 else f" ± {spread:.2g}"
        if not math.isnan(row.get("total_ratio", math.nan)):
            text += f" (total ×{number(row['total_ratio'])})"
        states = ("unconverged", "failed", "pending")
        flags = [f"{row[state]} {state}" for state in states if row[state]]
        if row.get("runaway"):
            flags.append(f"{row['runaway']} ran away: median {number(row['median'])}")
        return text, ", ".join(flags)

    note = f"Mean {metric_title(metric)}"
    if draws > 1:
        note += f", and in brackets its Monte Carlo standard error over {draws} draws."
    else:
        note += " ± its standard deviation over replicates, on one tensor."
    note += " Unconverged fits are in the mean."
    tails = ["median", "runaway"] if metric == ERROR else []
    if tails and table["runaway"].any():
        note += (
            f" A fit has run away if its error is over {RUNAWAY} times the median. Such rare fits "
            "dominate a mean, whose intervals are then far too narrow: go by the median."
        )
    if "generator" not in table and metric == ERROR:
        note += " Errors are against the real counts in the cells that were set to zero."
        note += " The total is the sum of the fitted rates over the real one, and should be near 1."
    data = _tidy(summary, table, [*_STATISTICS, *tails, "fits", "unconverged", "failed", "pending"])
    title = "Mean errors" if metric == ERROR else f"Mean {metric}"
    return _wide(summary, _by_method(summary, table), cell, f"{metric}-means", title, note, data)


def _differences(summary: Summary, metric: str) -> ReportTable:
    table, titles = summary.differences(metric), summary.titles
    pairs = dict(iter(table.groupby(["estimator", "baseline"], sort=False)))
    over = "fresh draws of M and X" if summary.sweep.draws > 1 else "replicates on this one tensor"
    note = (
        f"Mean difference in {metric_title(metric)} between methods that were given the same "
        f"counts, with its {LEVEL:.0%} interval over {over}. A star marks an interval that "
        "excludes 0, with no allowance for their number."
    )
    if len(titles) > _ALL_PAIRS_UP_TO:
        own = [row.estimator for row in summary.points.itertuples() if row.group.method.plugins]
        focus = own[0] if own else next(iter(titles))
        turned = {(b, a): _turned(rows) for (a, b), rows in pairs.items() if b == focus}
        pairs = {pair: rows for pair, rows in (pairs | turned).items() if pair[0] == focus}
        note += f" These are the pairs with {titles[focus]}; the CSV file has all."

    def cell(row: Any) -> tuple[str, str]:
        text = number(row["mean"])
        if not math.isnan(row["low"]):
            text += " *" if row["low"] > 0 or row["high"] < 0 else ""
            text += f"\n[{number(row['low'])}, {number(row['high'])}]"
        return text, f"{row['lacking']} pairs missing" if row["lacking"] and row["units"] else ""

    columns = {f"{titles[a]} − {titles[b]}": rows for (a, b), rows in pairs.items()}
    data = _tidy(summary, table[table["units"] > 0], _STATISTICS)
    data.insert(1, "baseline", table["baseline"][table["units"] > 0].to_numpy(), True)
    title = f"Paired differences in {metric_title(metric)}"
    return _wide(summary, columns, cell, f"{metric}-differences", title, note, data)


def _turned(differences: pd.DataFrame) -> pd.DataFrame:
    ends = {"low": -differences["high"], "high": -differences["low"]}
    return differences.assign(mean=-differences["mean"], **ends)


def _times(summary: Summary) -> ReportTable:
    columns = _by_method(summary, summary.errors)
    note = "Median seconds in the estimator, on one core."
    data = _tidy(summary, summary.errors, ["median_seconds"])
    return _wide(
        summary, columns, lambda row: number(row["median_seconds"]), "times", "Times", note, data
    )


def _by_method(summary: Summary, table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    shown = summary.titles if len({*summary.titles.values()}) == len(summary.titles) else {}
    return {shown.get(str(m), str(m)): rows for m, rows in table.groupby("estimator", sort=False)}


def _wide(
    summary: Summary,
    columns: dict[str, pd.DataFrame],
    cell: Callable[[Any], Any],
    name: str,
    title: str,
    note: str,
    data: pd.DataFrame,
) -> ReportTable:
    """A row for each setting, and a column for each of the tables."""
    axes = summary.swept or ["fraction"]
    cells: dict[tuple[Any, ...], list[Any]] = {}
    for at, rows in enumerate(columns.values()):
        for row in rows.iloc[: MOST_ROWS + 1].to_dict("records"):
            cells.setdefault(tuple(row[axis] for axis in axes), [""] * len(columns))[at] = cell(row)
    if len(cells) > MOST_ROWS:
        note += f" These are the first {MOST_ROWS:,} rows; the CSV file has all."
    shown = [[*map(as_text, setting), *row] for setting, row in cells.items()][:MOST_ROWS]
    return ReportTable(name, title, note, [*map(axis_name, axes), *columns], shown, data)


def _tidy(summary: Summary, table: pd.DataFrame, results: list[str]) -> pd.DataFrame:
    tidy = table[[*summary.axes, *results]].rename(columns={"estimator": "method"})
    return tidy.rename(columns=axis_name)
