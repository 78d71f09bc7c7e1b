"""A first, plain expectation: each series' size and seasons, times what the others did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ztpdist.estimators.cp.structure import believed_impossible

_FEWEST_CYCLES = 6
_ALIKE, _BEYOND_CHANCE = 0.7, 0.04
_PHASES_OF_A_LONG_SEASON = 52


class Season:
    """Sums over the steps that share a phase. A year of days or hours is taken week by week."""

    def __init__(self, period: float, steps: int) -> None:
        phases = int(
            period if period % 1 == 0 and period < 5000 else min(period, _PHASES_OF_A_LONG_SEASON)
        )
        self.phase = (np.arange(steps) % period * (phases / period) + 1e-9).astype(int)
        self.period, self.cycles, self.width = period, steps / period, period / phases
        self._order = np.argsort(self.phase, kind="stable")
        self._starts = np.searchsorted(self.phase[self._order], np.arange(phases))

    def sums(self, matrix: np.ndarray) -> np.ndarray:
        return np.add.reduceat(matrix.take(self._order, 1), self._starts, axis=1)


def repeated_zeros(counts: np.ndarray, known: np.ndarray, seasons: Sequence[Season]) -> np.ndarray:
    """True where a series is zero in every cycle, and too many are for chance: nights, Sundays."""
    closed = np.zeros(counts.shape, bool)
    for season in seasons:
        known = known & ~closed
        zeros = known & (counts == 0)
        blank = (zeros.sum(1, keepdims=True) + 1) / (known.sum(1, keepdims=True) + 2)
        log_empty = season.sums(known.astype(float)) / season.width * np.log(blank)
        active = (log_empty < 0) & counts.any(axis=1, keepdims=True)
        empty = active & (season.sums(counts) == 0)
        empty[empty] = believed_impossible(log_empty[empty], int(active.sum() - empty.sum()), 1)
        closed |= empty[:, season.phase]
    return closed


def recurring(events: np.ndarray, counted: Any, known: Any, year: float) -> np.ndarray:
    """Which runs come back on nearly the same dates in every other year, beyond chance.

    An event is an index into the leading axes of `counted`, a first column and one after its last.
    """
    steps, found = counted.shape[-1], np.zeros(len(events), bool)
    units, own = np.unique(events[:, :-2], axis=0, return_inverse=True)
    yearly = np.bincount(own.ravel(), minlength=len(units))[own.ravel()] * year / steps
    for number, (*where, start, stop) in enumerate(events.tolist()):
        counts, seen = counted[*where].ravel(), known[*where].ravel()
        length, years = stop - start, int(steps / year) + 1
        near = np.arange(max(start - length // 2 - 1, 0), min(stop + length // 2 + 1, steps))
        then = near + np.round(year * np.delete(np.arange(-years, years + 1), years))[
            :, None
        ].astype(int)
        usable = (then >= 0) & (then < steps) & seen[then % steps] & seen[near]
        run, zero = ~counts[near] & usable, ~counts[then % steps] & usable
        inside = (near >= start) & (near < stop)
        telling = (usable & inside).sum(axis=1) >= length / 4
        alike = (run & zero & inside).sum(1) >= _ALIKE * (
            (run & inside) | (zero & ~(run & ~inside))
        ).sum(1)
        chance = yearly[number] * max(0.1 * length, 1) / year  # That another run falls just there.
        found[number] = alike[telling].all() and min(chance, 1) ** telling.sum() < _BEYOND_CHANCE
    return found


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
        if season.cycles >= _FEWEST_CYCLES or (season.width > 1 and own):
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
