"""The tables of an experiment's section of the report."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import pandas as pd

from ztpdist.model.theory.tensor import error_bound, kappa, size_condition
from ztpdist.report.page import number
from ztpdist.report.study.figures import METHOD_STYLES
from ztpdist.report.study.summary import horizontal_axis, log_slope, panels, swept
from ztpdist.study.cells import Sweep

MOST_ROWS = 1000


class Table(NamedTuple):
    """A cell is text, or a pair of text and a warning."""

    title: str
    note: str
    header: list[str]
    rows: list[list[Any]]


def tables(sweep: Sweep, summary: pd.DataFrame) -> list[Table]:
    found = [_means(sweep, summary)]
    if "generator" in summary:
        found += [_tensor_theory(sweep, summary), _matrix_theory(sweep, summary)]
    return [table for table in found if table.rows]


def _means(sweep: Sweep, summary: pd.DataFrame) -> Table:
    names, methods = swept(sweep) or ["fraction"], sweep.axes["method"]
    points = len(summary) // len(methods)  # The method is the outermost axis.
    records = summary.to_dict("records")
    rows = [
        [
            *(f"{v:g}" if isinstance(v := records[point][n], float) else str(v) for n in names),
            *map(_mean, records[point::points]),
        ]
        for point in range(min(points, MOST_ROWS))
    ]
    note = (
        "Mean relative error ± its standard deviation over "
        "replicates. Unconverged fits are in the mean."
    )
    if "generator" not in summary:
        note += " Errors are against the real counts in the cells that were set to zero."
        note += " The total is the sum of the fitted rates over the real one, and should be near 1."
    if points > MOST_ROWS:
        note += (
            f" These are the first {MOST_ROWS:,} of {points:,} rows; the CSV file has every cell."
        )
    return Table("Mean errors", note, [*names, *(METHOD_STYLES[m][0] for m in methods)], rows)


def _mean(row: Any) -> tuple[str, str]:
    deviation = 0 if row["deviation"] < 1e-9 * row["error"] else row["deviation"]  # Only rounding.
    text = number(row["error"]) + (f" ± {deviation:.2g}" if row["fits"] > 1 else "")
    if not math.isnan(row["total_ratio"]):
        text += f" (total ×{number(row['total_ratio'])})"
    return text, ", ".join(f"{row[k]} {k}" for k in ("unconverged", "failed", "pending") if row[k])


def _tensor_theory(sweep: Sweep, summary: pd.DataFrame) -> Table:
    rows = []
    covered = summary[summary.method.isin(["oracle", "ztp"]) & (summary.generator == "uniform")]
    for title, panel in panels(sweep, covered)[:MOST_ROWS] if len(covered) else ():
        for method, fits in panel.groupby("method", sort=False):
            bounds = [math.sqrt(_tensor_bound(group)) for group in fits.group]
            along_fraction = horizontal_axis(sweep) == "fraction"
            held = [
                f"{fits[n].sum()} of {fits.fits.sum()}" for n in ("likelier", "in_range", "premise")
            ]
            conditions = {size_condition(group.setting.shape) for group in fits.group}
            rows.append(
                [
                    title or "all",
                    METHOD_STYLES[str(method)][0],
                    {1: "met" if True in conditions else "not met", 2: "mixed"}[len(conditions)],
                    number(math.sqrt(kappa(fits.beta.min()))) if method == "ztp" else "",
                    number(log_slope(fits.fraction, fits.error) if along_fraction else math.nan),
                    (number(min(bounds)), "vacuous" if min(bounds) > 1 else ""),
                    *held,
                ]
            )
    header = ["Setting", "Method", "Size condition", "√κ", "Slope in |Ω|", "Least bound"]
    header += ["As likely as M", "Within [β, α]", "Premise held"]
    note = (
        "Theorems A.1 and A.2 bound the error of a fit that is as likely as M and keeps every rate "
        "within [β, α]. The bound falls with a slope of about −0.25 in log |Ω|, and is vacuous "
        "above 1, the error of estimating zero."
    )
    return Table("Beside the theory", note, header, rows)


def _tensor_bound(group: Any) -> float:
    truth = group.setting
    trusted = max(1, round(group.fraction * math.prod(truth.shape)))
    return error_bound(
        group.method, truth.shape, truth.rank, truth.beta, truth.alpha, trusted, group.fit_rank
    )


def _matrix_theory(sweep: Sweep, summary: pd.DataFrame) -> Table:
    x, nuclear = horizontal_axis(sweep), summary[summary.method == "nuclear"]
    rows = [
        [
            title or "all",
            number(log_slope(fits[x], fits.error)),
            number(log_slope(fits[x], fits.predicted_rate)),
            (number(fits.error_bound.min()), "vacuous" if fits.error_bound.min() > 1 else ""),
            f"{fits.feasible.sum()} of {fits.fits.sum()}",
            f"{fits.bounded.sum()} of {fits.feasible.sum()}",
        ]
        for title, fits in (panels(sweep, nuclear)[:MOST_ROWS] if len(nuclear) else ())
    ]
    header = ["Setting", f"Slope in {x}", "Slope of rate (3)", "Least bound (5)", "M feasible"]
    note = "Bound (5) applies wherever M is feasible. Slopes are of log relative error."
    if nuclear.generator.str.startswith("block").any():
        note += (
            " Minimax bounds are for the worst M of a class, so one M's error may lie below them: "
            "Theorem 2 (block_variance) holds with a probability under 1/2, and Theorem 3 "
            "(block_missing) bounds the expected squared error, of which the root is drawn."
        )
    return Table(
        "The nuclear-norm estimator beside its theory", note, [*header, "Bound held"], rows
    )
