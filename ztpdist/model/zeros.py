"""What an expected count implies: for a zero seen there, and for the count that was lost."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ztpdist.model.counts import Counts
from ztpdist.model.likelihoods import NegativeBinomial


class Spread(NamedTuple):
    """A count's variance is (1 + burstiness) m + dispersion * m^2 at a mean of m."""

    dispersion: float
    burstiness: float

    def overall(self, expected: np.ndarray) -> np.ndarray:
        """The dispersion that alone would give this variance."""
        return self.dispersion + self.burstiness / expected


_TINY = 1e-100


def is_suspect(cells: Counts) -> np.ndarray:
    zero = cells.values == 0
    return zero if cells.trusted is None else zero & ~cells.trusted


def chance_of_zero(expected: np.ndarray, spread: Spread) -> np.ndarray:
    if not any(spread):
        return np.exp(-expected)
    expected = np.maximum(expected, _TINY)
    return np.exp(-NegativeBinomial().terms(expected, 0.0, True, spread.overall(expected)).value)


def chance_lost(expected: np.ndarray, spread: Spread, false_share: float) -> np.ndarray:
    """Bayes' rule, for a cell that shows a zero."""
    if not false_share:
        return np.zeros_like(expected)
    return false_share / (false_share + (1 - false_share) * chance_of_zero(expected, spread))


def distribution(expected: np.ndarray, spread: Spread) -> Any:
    """The true count's, as a frozen scipy.stats distribution."""
    from scipy import stats

    expected = np.maximum(expected, 1e-12)
    if not any(spread):
        return stats.poisson(expected)
    overall = spread.overall(expected)
    return stats.nbinom(1 / overall, 1 / (1 + overall * expected))


def interval(expected: np.ndarray, spread: Spread, level: float) -> tuple[Any, Any]:
    """The central interval, ends included. Counts are whole, so it covers `level` or more."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}.")
    low, high = distribution(expected, spread).interval(level)
    return np.asarray(low), np.asarray(high)
