"""What the papers' theorems say of an experiment: lines for its figures, and tables."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.model.simulation import Setting
from ztpdist.model.theory.matrix import missing_lower_bound, variance_lower_bound
from ztpdist.model.theory.tensor import error_bound, kappa, size_condition
from ztpdist.report.page import number
from ztpdist.report.study.summary import Summary, axis_name, log_slope
from ztpdist.report.study.tables import MOST_ROWS, ReportTable, Text
from ztpdist.study.config.cells import Group


class ReferenceLine(NamedTuple):
    label: str
    line_style: str
    rows: pd.DataFrame
    values: pd.Series


def as_in_the_paper(group: Group) -> bool:
    """Whether the tensor is drawn and sampled as López, Dunlavy and Lehoucq assume."""
    setting = group.setting
    return isinstance(setting, Setting) and setting.generator.boxed and _as_assumed(group)


def _as_assumed(group: Group) -> bool:
    """Both papers have Poisson counts, which are lost independently."""
    setting = group.setting
    return isinstance(setting, Setting) and setting.noise.is_poisson and group.sampling.independent


def _of_tensors(errors: pd.DataFrame) -> pd.DataFrame:
    return errors[errors.plain.isin(["oracle", "ztp"]) & errors.group.map(as_in_the_paper)]


def _of_matrices(errors: pd.DataFrame) -> pd.DataFrame:
    return errors[errors.error_bound.notna() & errors.group.map(_as_assumed)]


def references(errors: pd.DataFrame) -> list[ReferenceLine]:
    found, tensors = [], _of_tensors(errors)
    if tensors.plain.nunique() == 2:
        oracle = tensors[tensors.plain == "oracle"]
        values = oracle["mean"] * np.sqrt([kappa(beta) for beta in oracle.beta])
        found.append(ReferenceLine("√κ × Oracle", "--", oracle, values))
    for _, rows in _of_matrices(errors).groupby("estimator", sort=False):
        found.append(ReferenceLine("Upper bound (5)", "-.", rows, rows.error_bound))
        found.append(ReferenceLine("Rate (3), with constant 1", "--", rows, rows.predicted_rate))
        if (
            (lower := pd.Series(map(_minimax, rows.group, rows.truth_norm, strict=True)))
            .notna()
            .any()
        ):
            found.append(
                ReferenceLine("Minimax bound, for the worst M of the class", ":", rows, lower)
            )
    return found


def _minimax(group: Group, truth_norm: float) -> float:
    """Theorem 2 or 3 on the scale of the relative error, for the family that it is about."""
    truth = group.setting
    if not (isinstance(truth, Setting) and (theorem := truth.generator.minimax)):
        return math.nan
    arguments = (truth.shape, int(truth.numbers["rank"]), truth.numbers["alpha"], group.fraction)
    if theorem == "variance" and (bound := variance_lower_bound(*arguments)).applies:
        return bound.value / truth_norm
    if theorem == "missing" and (bound := missing_lower_bound(*arguments)).applies:
        return math.sqrt(bound.value) / truth_norm or math.nan
    return math.nan


def theory_tables(summary: Summary) -> list[ReportTable]:
    return [_tensor_theory(summary), _matrix_theory(summary)]


def _tensor_theory(summary: Summary) -> ReportTable:
    rows: list[list[Text]] = []
    along_fraction = summary.horizontal_axis == "fraction"
    for title, panel in summary.panels(_of_tensors(summary.errors))[:MOST_ROWS]:
        for method, fits in panel.groupby("estimator", sort=False):
            bound = min(math.sqrt(_tensor_bound(group)) for group in fits.group)
            held = [
                f"{fits[n].sum()} of {fits.fits.sum()}" for n in ("likelier", "in_range", "premise")
            ]
            conditions = {size_condition(group.setting.shape) for group in fits.group}
            rows.append(
                [
                    title or "all",
                    summary.titles[str(method)],
                    {1: "met" if True in conditions else "not met", 2: "mixed"}[len(conditions)],
                    number(math.sqrt(kappa(fits.beta.min()))) if "ztp" in set(fits.plain) else "",
                    number(log_slope(fits.fraction, fits["mean"]) if along_fraction else math.nan),
                    (number(bound), "vacuous" if bound > 1 else ""),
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
    return ReportTable("tensor-theory", "Beside the theory", note, header, rows)


def _tensor_bound(group: Group) -> float:
    truth, method = group.setting, group.method
    assert isinstance(truth, Setting)
    rank, beta, alpha = truth.numbers.values()
    trusted = max(1, round(group.fraction * math.prod(truth.shape)))
    return error_bound(method.plain, truth.shape, int(rank), beta, alpha, trusted, method.rank)


def _matrix_theory(summary: Summary) -> ReportTable:
    x, nuclear = summary.horizontal_axis, _of_matrices(summary.errors)
    x = x if summary.is_numeric(x) else "fraction"
    rows: list[list[Text]] = [
        [
            title or "all",
            summary.titles[str(method)],
            number(log_slope(fits[x], fits["mean"])),
            number(log_slope(fits[x], fits.predicted_rate)),
            (number(fits.error_bound.min()), "vacuous" if fits.error_bound.min() > 1 else ""),
            f"{fits.feasible.sum()} of {fits.fits.sum()}",
            f"{fits.bounded.sum()} of {fits.feasible.sum()}",
        ]
        for title, panel in summary.panels(nuclear)[:MOST_ROWS]
        for method, fits in panel.groupby("estimator", sort=False)
    ]
    header = ["Setting", "Method", f"Slope in {axis_name(x)}", "Slope of rate (3)"]
    header += ["Least bound (5)", "M feasible", "Bound held"]
    note = "Bound (5) applies wherever M is feasible. Slopes are of log relative error."
    if any(group.setting.generator.minimax for group in nuclear.group):
        note += (
            " Minimax bounds are for the worst M of a class, so one M's error may lie below them: "
            "Theorem 2 (block_variance) holds with a probability under 1/2, and Theorem 3 "
            "(block_missing) bounds the expected squared error, of which the root is drawn."
        )
    title = "The nuclear-norm estimator beside its theory"
    return ReportTable("matrix-theory", title, note, header, rows)
