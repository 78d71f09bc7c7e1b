"""The tables of an experiment's results: means, paired differences, bias, coverage and times."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ztpdist.engine.stopping import Status
from ztpdist.estimators.own import UNKNOWN
from ztpdist.report.page import number
from ztpdist.report.study.summary import ERROR, RUNAWAY, Summary, as_text, axis_name, words
from ztpdist.report.study.uncertainty import LEVEL, rounded
from ztpdist.study.config.specs import Value
from ztpdist.study.store.database import FAILED, PENDING

MOST_ROWS = 1000
MEASURES = {
    "bias": "Bias",
    "empirical_se": "Empirical standard error",
    "rmse": "RMSE",
    "coverage": "Coverage",
}
_ALL_PAIRS_UP_TO = 4
_STATISTICS = ["mean", "standard_error", "low", "high", "deviation", "units"]

type Text = str | tuple[str, str]
"""What a table shows in one place, perhaps with a warning."""
type Row = Mapping[Any, Any]


class ReportTable(NamedTuple):
    """`data` has the numbers whole and tidy. The first `labels` columns say what a row is of."""

    name: str
    title: str
    note: str
    header: list[str]
    rows: Sequence[Sequence[Text]]
    data: pd.DataFrame | None = None
    labels: int | None = None


def result_tables(summary: Summary) -> list[ReportTable]:
    tables = []
    for metric in summary.metrics:
        tables.append(_means(summary, metric))
        if len(summary.titles) > 1:
            tables.append(_differences(summary, metric))
    for estimand in summary.estimands:
        tables += _performance(summary, estimand)
    tables += [_means(summary, name) for name in summary.returned]
    return [*tables, *_draws(summary), *_statuses(summary), _times(summary)]


def _with_error(value: float, error: float, form: str = "{} ({})") -> str:
    return form.format(*rounded(error, value, error)) if error > 0 else number(value)


def _means(summary: Summary, metric: str) -> ReportTable:
    table, drawn = (
        summary.errors if metric == ERROR else summary.of(metric),
        summary.sweep.draws > 1,
    )

    def text_of(row: Row) -> Text:
        if drawn:
            text = _with_error(row["mean"], row["standard_error"])
        else:
            text = _with_error(row["mean"], row["deviation"], "{} ± {}")
        if not math.isnan(row.get("total_ratio", math.nan)):
            text += f" (total ×{number(row['total_ratio'])})"
        states = ("unconverged", "failed", "pending")
        flags = [f"{row[state]} {state}" for state in states if row[state]]
        if row.get("runaway"):
            flags.append(f"{row['runaway']} ran away: median {number(row['median'])}")
        return text, ", ".join(flags)

    note = f"Mean {words(metric)}"
    if drawn:
        note += f", and in brackets its Monte Carlo standard error over {describe_draws(summary)}."
    else:
        note += " ± its standard deviation over replicates, on one tensor."
    note += " Unconverged fits are in the mean." * bool(table["unconverged"].any())
    tails = ["median", "runaway"] if metric == ERROR else []
    if tails and table["runaway"].any():
        note += (
            f" A fit has run away if its error is over {RUNAWAY} times the median. Such rare fits "
            "dominate a mean, whose intervals are then far too narrow: go by the median."
        )
    if "generator" not in table and metric == ERROR:
        note += " Errors are against the real counts in the entries that were set to zero."
        note += " The total is the sum of the fitted rates over the real one, and should be near 1."
    data = _tidy(summary, table, [*_STATISTICS, *tails, "fits", "unconverged", "failed", "pending"])
    columns = _by_method(summary, table, "fits" if metric != ERROR else "")
    return _wide(summary, columns, text_of, f"{metric}-means", f"Mean {words(metric)}", note, data)


def describe_draws(summary: Summary) -> str:
    least, most = summary.points["draws"].agg(["min", "max"])
    return f"{least} to {most} draws" if least < most else f"{most} draws"


def _performance(summary: Summary, estimand: str) -> list[ReportTable]:
    table = summary.performance(estimand).join(summary.errors[["failed", "pending"]])
    over = describe_draws(summary) if summary.sweep.draws > 1 else "the replicates of one tensor"

    def of(measure: str, title: str) -> ReportTable:
        def text_of(row: Row) -> Text:
            flags = [f"{row[state]} {state}" for state in (FAILED, PENDING) if row[state]]
            text = _with_error(row[measure], row[f"{measure}_mcse"])
            if measure == "coverage" and row[measure] in (0, 1):  # In line with its neighbours.
                text = f"{row[measure]:.2f} (0.00)"
            return text, ", ".join(flags)

        title = f"{title} of {words(estimand)}"
        note = f"{title} over {over}, with its Monte Carlo standard error in brackets."
        if measure == "coverage" and (level := table["level"].max()) > 0:
            note += f" The intervals should cover {level:g}."
        data = _tidy(summary, table, [measure, f"{measure}_mcse", "fits", "failed", "pending"])
        columns = _by_method(summary, table.assign(known=table[measure].notna()), "known")
        return _wide(summary, columns, text_of, f"{estimand}-{measure}", title, note, data)

    return [of(measure, title) for measure, title in MEASURES.items()]


def _draws(summary: Summary) -> list[ReportTable]:
    if (rule := summary.sweep.precision) is None:
        return []
    table = summary.of(rule.metric)
    table["relative_mcse"] = table["standard_error"] / table["mean"].abs()

    def text_of(row: Row) -> Text:
        text = f"{row['draws']} ({number(100 * row['relative_mcse'])}%)"
        return text, "not reached" * bool(row["relative_mcse"] > rule.precision)

    note = (
        f"The number of draws, and in brackets the Monte Carlo error of the mean "
        f"{words(rule.metric)} as a share of that mean. Each setting drew until that was "
        f"{100 * rule.precision:g}% or less for every method, or to {rule.at_most} draws."
    )
    data = _tidy(summary, table, ["draws", "relative_mcse"])
    return [_wide(summary, _by_method(summary, table), text_of, "draws", "Draws", note, data)]


def _statuses(summary: Summary) -> list[ReportTable]:
    """The other tables flag our own statuses. What a user's word means, we cannot know."""
    counts = summary.statuses()
    if {*counts} <= {*Status, UNKNOWN, FAILED, PENDING}:
        return []
    listed = [
        ", ".join(f"{n} {word}" for word, n in row.items() if n) for _, row in counts.iterrows()
    ]
    table, note = summary.points.assign(status=listed), "How the fits ended, in their own words."
    columns, data = _by_method(summary, table), _tidy(summary, table, ["status"])
    return [_wide(summary, columns, lambda row: row["status"], "statuses", "Statuses", note, data)]


def _differences(summary: Summary, metric: str) -> ReportTable:
    table, titles = summary.differences(metric), summary.titles
    pairs = dict(iter(table.groupby(["estimator", "baseline"], sort=False)))
    over = "fresh draws of M and X" if summary.sweep.draws > 1 else "replicates on this one tensor"
    note = (
        f"Mean difference in {words(metric)} between methods that were given the same "
        f"counts, with its {LEVEL:.0%} interval over {over}. A star marks an interval that "
        "excludes 0, with no allowance for their number."
    )
    if len(titles) > _ALL_PAIRS_UP_TO:
        own = [row.estimator for row in summary.points.itertuples() if row.group.method.plugins]
        focus = own[0] if own else next(iter(titles))
        turned = {(b, a): _turned(rows) for (a, b), rows in pairs.items() if b == focus}
        pairs = {pair: rows for pair, rows in (pairs | turned).items() if pair[0] == focus}
        note += f" These are the pairs with {titles[focus]}; the CSV file has all."

    def text_of(row: Row) -> Text:
        text, low, high = rounded(row["standard_error"], row["mean"], row["low"], row["high"])
        if not math.isnan(row["low"]):
            text += " *" * (row["low"] > 0 or row["high"] < 0) + f"\n[{low}, {high}]"
        return text, f"{row['lacking']} pairs missing" if row["lacking"] and row["units"] else ""

    pairs = {pair: rows for pair, rows in pairs.items() if rows["units"].any()}
    columns = {f"{titles[a]} − {titles[b]}": rows for (a, b), rows in pairs.items()}
    data = _tidy(summary, table[table["units"] > 0], _STATISTICS)
    data.insert(1, "baseline", table["baseline"][table["units"] > 0].to_numpy(), True)
    title = f"Paired differences in {words(metric)}"
    return _wide(summary, columns, text_of, f"{metric}-differences", title, note, data)


def _turned(differences: pd.DataFrame) -> pd.DataFrame:
    ends = {"low": -differences["high"], "high": -differences["low"]}
    return differences.assign(mean=-differences["mean"], **ends)


def _times(summary: Summary) -> ReportTable:
    columns = _by_method(summary, summary.errors)
    note = "Median seconds in the estimator, on one core, without imports and compiling."
    data = _tidy(summary, summary.errors, ["median_seconds"])
    return _wide(
        summary, columns, lambda row: number(row["median_seconds"]), "times", "Times", note, data
    )


def _by_method(summary: Summary, table: pd.DataFrame, having: str = "") -> dict[str, pd.DataFrame]:
    """Each method's rows by its title, but none for one whose column `having` is all zero."""
    shown = summary.titles if len({*summary.titles.values()}) == len(summary.titles) else {}
    return {
        shown.get(str(method), str(method)): rows
        for method, rows in table.groupby("estimator", sort=False)
        if not having or rows[having].any()
    }


def _wide(
    summary: Summary,
    columns: dict[str, pd.DataFrame],
    text_of: Callable[[Row], Text],
    name: str,
    title: str,
    note: str,
    data: pd.DataFrame,
) -> ReportTable:
    """A row for each setting, and a column for each of the tables."""
    axes = summary.swept or ["fraction"]
    texts: dict[tuple[Value, ...], list[Text]] = {}
    for at, rows in enumerate(columns.values()):
        for row in summary.distinct(rows).iloc[: MOST_ROWS + 1].to_dict("records"):
            texts.setdefault(tuple(row[axis] for axis in axes), [""] * len(columns))[at] = text_of(
                row
            )
    if len(texts) > MOST_ROWS:
        note += f" These are the first {MOST_ROWS:,} rows; the CSV file has all."
    shown: list[list[Text]] = [[*map(as_text, setting), *row] for setting, row in texts.items()][
        :MOST_ROWS
    ]
    return ReportTable(name, title, note, [*map(axis_name, axes), *columns], shown, data, len(axes))


def _tidy(summary: Summary, table: pd.DataFrame, results: list[str]) -> pd.DataFrame:
    tidy = table[[*summary.axes, *results]].rename(columns={"estimator": "method"})
    return tidy.rename(columns=axis_name)
