"""The claims of López, Dunlavy and Lehoucq (sections 2.5 and 3), tested on a study's means."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.model.theory.tensor import kappa, size_condition
from ztpdist.report.study.theory import as_in_the_paper

TIE = 1.02
"""Mean errors within this ratio count as equal: local optima alone differ by about as much."""

HOLDS, FAILS = "holds", "fails"

_METHODS = ["poisson", "oracle", "ztp"]
_COLUMNS = ["group", "mean", "fits", "failed", "pending"]
_SETTING = ["shape", "order", "rank", "beta", "alpha", "sampling", "solver"]

Finding = tuple[bool, str] | None


class ClaimVerdict(NamedTuple):
    claim: str
    verdict: str
    evidence: str


_CLAIMS: list[tuple[str, Callable[[pd.DataFrame], Finding]]] = []


def judge(summaries: list[pd.DataFrame]) -> list[ClaimVerdict]:
    """The verdicts on the claims that the study covers."""
    means = _paper_like_means(summaries)
    findings = [(claim, test(means)) for claim, test in _CLAIMS if len(means)]
    return [ClaimVerdict(c, HOLDS if f[0] else FAILS, f[1]) for c, f in findings if f is not None]


def _paper_like_means(summaries: list[pd.DataFrame]) -> pd.DataFrame:
    """A row for each setting and fraction, and a column of mean errors for each method.

    Only the paper's protocol, fitted at the true rank, counts. So does no mean that lacks a cell.
    """
    rows: dict[tuple, dict] = {}
    for row in pd.concat(s[_COLUMNS] for s in summaries).sort_values("fits").itertuples():
        group, setting, method = row.group, row.group.setting, row.group.method
        if not as_in_the_paper(group) or row.failed + row.pending:
            continue
        if method.plain in _METHODS and method.rank == setting.rank:
            key = (setting.shape, len(setting.shape), setting.rank, setting.beta, setting.alpha)
            key += (group.sampling.use, repr(method.solver), group.fraction)  # type: ignore[assignment]
            point = rows.setdefault(key, dict(zip([*_SETTING, "fraction"], key, strict=True)))
            point[method.plain] = row.mean
    means = pd.DataFrame(rows.values(), columns=[*_SETTING, "fraction", *_METHODS])
    means["gap"] = means["ztp"] / means["oracle"]
    means["entries"] = [float(math.prod(shape)) for shape in means["shape"]]
    means["large"] = np.array([size_condition(shape) for shape in means["shape"]], bool)
    return means


def _claim(text: str) -> Callable[[Callable[[pd.DataFrame], Finding]], object]:
    return lambda test: _CLAIMS.append((text, test))


def _at_most(rows: pd.DataFrame, ratio: pd.Series, limit: float, name: str) -> Finding:
    ratio = ratio.dropna()
    if ratio.empty:
        return None
    worst = rows.loc[ratio.idxmax()]
    broken = int((ratio > limit).sum())
    shape = "x".join(map(str, worst["shape"]))
    return not broken, (
        f"True at {len(ratio) - broken} of {len(ratio)} points. {name} is at most "
        f"{ratio.max():.3g} ({shape}, beta {worst.beta:g}, alpha {worst.alpha:g}, "
        f"fraction {worst.fraction:g})."
    )


def _trends(means: pd.DataFrame, measure: str, along: str) -> list[pd.Series]:
    """`measure` against one setting with the others held, as a geometric mean over fractions."""
    varied = {"entries": "shape"}.get(along, along)
    trends = []
    for _, rows in means.groupby([name for name in _SETTING if name != varied]):
        shared = _shared(rows.pivot_table(measure, "fraction", along))
        if shared.shape[1] > 1 and len(shared):
            trends.append(np.exp(np.log(shared).mean()))
    # With next to no true zeros at either end, there is no gap to widen or close.
    return [t for t in trends if measure != "gap" or max(t.iloc[0], t.iloc[-1]) > TIE**2]


def _shared(table: pd.DataFrame) -> pd.DataFrame:
    """The most columns that one fraction has, at the fractions that have them all."""
    return (
        table
        if table.empty
        else table.loc[:, table.loc[table.count(axis=1).idxmax()].notna()].dropna()
    )


def _falling(trends: list[pd.Series], name: str, along: str) -> Finding:
    """Whether each trend ends lower than it starts. Each setting has its own draw of M, so steps
    between near neighbours are noisy; they are shown, but not judged."""
    if not trends:
        return None
    shown = [", ".join(f"{y:.3g} at {x:,.10g}" for x, y in trend.items()) for trend in trends[:4]]
    holds = all(trend.iloc[-1] * TIE < trend.iloc[0] for trend in trends)
    return holds, f"{name} by {along}: {'; '.join(shown)}."


@_claim("The Oracle has the lowest error at every fraction.")
def _oracle_is_best(means: pd.DataFrame) -> Finding:
    rows = means[(means.beta >= 1) & means.large]  # The paper says this of Figure 2 alone.
    ratio = rows.oracle / rows[["poisson", "ztp"]].min(axis=1, skipna=False)
    return _at_most(rows, ratio, TIE, "Its error over the next best")


@_claim("With no false zeros, Poisson and the Oracle are the same.")
def _same_at_one(means: pd.DataFrame) -> Finding:
    rows = means[means.fraction == 1]
    ratio = np.exp(np.log(rows.poisson / rows.oracle).abs())
    return _at_most(rows, ratio, TIE, "The larger error over the smaller")


@_claim("With no false zeros, ZTP pays for ignoring the true ones.")
def _ztp_pays_at_one(means: pd.DataFrame) -> Finding:
    rows = means[(means.fraction == 1) & (means.alpha <= 5)]
    return _at_most(rows, 1 / rows.gap, 1, "The Oracle's error over ZTP's")


@_claim("ZTP's error is within √κ of the Oracle's.")
def _within_root_kappa(means: pd.DataFrame) -> Finding:
    rows = means[(means.beta >= 1) & means.large]
    ratio = rows.gap / np.sqrt([kappa(beta) for beta in rows.beta])
    return _at_most(rows, ratio, 1, "ZTP's error over √κ times the Oracle's")


@_claim("The gap between ZTP and the Oracle widens as beta falls.")
def _gap_widens_with_small_beta(means: pd.DataFrame) -> Finding:
    return _falling(
        _trends(means, "gap", "beta"), "The ratio of ZTP's error to the Oracle's", "beta"
    )


@_claim(
    "At small beta, the gap widens as the fraction falls. "
    "This gap is a difference of errors, where the others are ratios."
)
def _gap_widens_with_small_fraction(means: pd.DataFrame) -> Finding:
    rows = means[means.beta <= 0.01].dropna(subset="gap").sort_values("fraction")
    gaps = [(r.ztp - r.oracle).set_axis(r.fraction) for _, r in rows.groupby(_SETTING)]
    ends = [gap.iloc[[0, -1]] for gap in gaps if len(gap) > 1]
    return _falling(ends, "The difference, ZTP's error less the Oracle's,", "fraction")


@_claim("At small beta, the Oracle is still no worse than Poisson.")
def _oracle_below_poisson(means: pd.DataFrame) -> Finding:
    rows = means[means.beta <= 0.01]
    return _at_most(rows, rows.oracle / rows.poisson, TIE, "Its error over Poisson's")


@_claim("The gap between ZTP and the Oracle closes as alpha grows.")
def _gap_closes_with_alpha(means: pd.DataFrame) -> Finding:
    return _falling(
        _trends(means, "gap", "alpha"), "The ratio of ZTP's error to the Oracle's", "alpha"
    )


@_claim("ZTP and the Oracle both do better on larger tensors.")
def _larger_is_better(means: pd.DataFrame) -> Finding:
    oracle = _falling(_trends(means, "oracle", "entries"), "The Oracle's error", "entries")
    ztp = _falling(_trends(means, "ztp", "entries"), "ZTP's", "entries")
    return oracle and ztp and (oracle[0] and ztp[0], f"{oracle[1]} {ztp[1]}")


@_claim("Below the size condition, ZTP's error rises faster as the fraction falls.")
def _small_tensors_degrade(means: pd.DataFrame) -> Finding:
    rises = []
    for _, rows in means.groupby([name for name in _SETTING if name != "shape"]):
        shared = _shared(rows.pivot_table("ztp", "fraction", ["large", "entries"]))
        if len(shared) > 1 and shared.columns.get_level_values("large").nunique() == 2:
            rises.append((shared.iloc[0] - shared.iloc[-1]).droplevel("large"))
    return _falling(
        rises, "The difference in error from the largest fraction to the smallest", "entries"
    )


@_claim(
    "With tiny rates (beta ≤ 0.01, alpha ≤ 1), ZTP degrades: "
    "here, to over twice the Oracle's error."
)
def _tiny_rates_degrade(means: pd.DataFrame) -> Finding:
    rows = means[(means.beta <= 0.01) & (means.alpha <= 1)]
    return _at_most(rows, 1 / rows.gap, 0.5, "The Oracle's error over ZTP's")
