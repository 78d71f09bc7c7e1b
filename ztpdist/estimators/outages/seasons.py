"""A first, plain expectation: each series' size and seasons, times what the others did."""

from collections.abc import Sequence

import numpy as np

_FEWEST_CYCLES = 6
_PHASES_OF_A_LONG_SEASON = 52


class Season:
    """Sums over the steps that share a phase. A year of days or hours is taken week by week."""

    def __init__(self, period: float, steps: int) -> None:
        phases = int(
            period if period % 1 == 0 and period < 5000 else min(period, _PHASES_OF_A_LONG_SEASON)
        )
        self.phase = (np.arange(steps) % period * (phases / period) + 1e-9).astype(int) % phases
        self.period, self.cycles, self.width = period, steps / period, period / phases
        self._order = np.argsort(self.phase, kind="stable")
        self._starts = np.searchsorted(self.phase[self._order], np.arange(phases))

    def sums(self, matrix: np.ndarray) -> np.ndarray:
        return np.add.reduceat(matrix.take(self._order, 1), self._starts, axis=1)


def seasonal(
    counts: np.ndarray, exposure: np.ndarray, seasons: Sequence[Season], own: bool = True
) -> np.ndarray:
    """Rates for each series' size and seasons. Without `own`, all series share their seasons."""
    overall = counts.sum() / max(exposure.sum(), 1e-30)
    rates = (
        np.ones_like(counts)
        * overall
        * _ratio(counts.sum(1), exposure.sum(1) * overall, 0.01)[:, None]
    )
    for season in seasons:
        samples = season.cycles * (1 if own or season.width > 1 else len(counts))
        if samples >= _FEWEST_CYCLES or (season.width > 1 and own):
            observed, expected = season.sums(counts), season.sums(exposure * rates)
            shared = _ratio(observed.sum(0), expected.sum(0), 1)
            ratio = shared * _ratio(observed, expected * shared, 1) if own else shared[None]
            rates *= ratio[:, season.phase]
    return rates


def from_the_others(counts: np.ndarray, expected: np.ndarray, own: np.ndarray) -> np.ndarray:
    """How far the other series were above their expectation at each step, or 1 if they are few."""
    others = (counts.sum(0) - counts).clip(0), (expected.sum(0) - expected).clip(0)
    return _ratio(*others, 3 + 0.05 * own)


def _ratio(observed: np.ndarray, expected: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """`prior` is a number of counts that say the ratio is 1."""
    return (observed + prior) / np.maximum(expected + prior, 1e-30)
