"""How often a fit's intervals hold the truth."""

import numpy as np

from ztpdist.results.estimate import Estimate
from ztpdist.study.metrics import Metric, Score

_LEVEL = 0.9  # As for `Fit.interval` and `Fit.totals`.


@Metric.built_in()
def coverage(
    fit: Estimate, true_counts: np.ndarray, mask: np.ndarray, level: float = _LEVEL
) -> Score:
    """Share of the lost counts that lie within the fit's prediction intervals, and their width."""
    lost = np.nonzero(~mask & ~np.isnan(true_counts))
    if not len(lost[0]):
        return None
    if ends := _returned_ends(fit, "counts"):
        return _covered("coverage", true_counts[lost], *(end[lost] for end in ends))
    if interval := getattr(fit, "interval", None):
        return _covered("coverage", true_counts[lost], *interval(*lost, level=level))
    return None


@Metric.built_in()
def rate_coverage(fit: Estimate, true_rates: np.ndarray) -> Score:
    """Share of the true rates that lie within the estimator's intervals, and their width."""
    ends = _returned_ends(fit, "rates")
    return _covered("rate_coverage", true_rates, *ends) if ends else None


@Metric.built_in()
def total(fit: Estimate, true_counts: np.ndarray, level: float = _LEVEL) -> Score:
    """Sum of all the counts, lost ones included: estimated, with an interval, and true."""
    found = {"total_true": np.nansum(true_counts), "total_level": level}
    if totals := getattr(fit, "totals", None):
        row = totals(level=level).iloc[0]
        return {"total": row["total"], "total_low": row["low"], "total_high": row["high"], **found}
    return found


def _returned_ends(fit: Estimate, name: str) -> list[np.ndarray]:
    ends = [getattr(fit, f"{name}_{end}", None) for end in ("low", "high")]
    return [] if any(end is None for end in ends) else [np.broadcast_to(e, fit.shape) for e in ends]  # type: ignore[arg-type]


def _covered(name: str, truth: np.ndarray, low: np.ndarray, high: np.ndarray) -> Score:
    inside = (low <= truth) & (truth <= high)
    return {name: float(inside.mean()), f"{name}_width": float(np.mean(high - low))}
