"""Gaps like the real ones, put where the counts are known, to see how well gaps are filled."""

from __future__ import annotations

from typing import Any

import numpy as np

from ztpdist.data.cells import runs_of

_SHARE = 0.18  # Of the cells.
_OF_ANY_LENGTH = 0.25  # Of those: for lengths that the data has few of, or later data may have.
_MOST_GAPS = 4000


def replayed(gaps: np.ndarray, active: Any, cycle: int, rng: np.random.Generator) -> np.ndarray:
    """True in the new gaps, which only `active` series get.

    Each copies a real gap's length and its place in the cycle, and a gap that several series
    share is shared by them again.
    """
    rows, steps = np.flatnonzero(active), gaps.shape[1]
    row, start, stop = runs_of(gaps[rows])
    spans, which = np.unique(start * (steps + 1) + stop, return_inverse=True)
    sharers, starts = np.bincount(which), spans // (steps + 1)
    lengths = (spans % (steps + 1) - starts).clip(max=max(steps // 4, 1))
    # Short gaps coincide by chance.
    expected = np.bincount(lengths, sharers)[lengths] * cycle ** (lengths >= cycle) / steps
    shared = sharers > np.minimum(2 + 3 * expected, 0.9 * len(rows))
    order = np.argsort(which, kind="stable")
    members = np.split(rows[row[order]], np.cumsum(sharers)[:-1])

    new = np.zeros(gaps.shape, bool)
    budget = _SHARE * len(rows) * steps
    weights = np.where(shared, 1, sharers) * lengths**0.3
    copies: Any = (
        rng.choice(len(spans), _MOST_GAPS, p=weights / weights.sum()) if len(spans) else []
    )
    spent = 0.0
    for copy in copies:
        own = members[copy] if shared[copy] else rows[rng.integers(len(rows), size=1)]
        first = (
            rng.integers(max((steps - lengths[copy]) // cycle, 1)) * cycle + starts[copy] % cycle
        )
        new[own, first : first + lengths[copy]] = True
        if (spent := spent + len(own) * lengths[copy]) > (1 - _OF_ANY_LENGTH) * budget:
            break
    for length in np.exp(rng.uniform(0, np.log(steps / 8 + 1), _MOST_GAPS)).astype(int):
        first = rng.integers(steps - length + 1)
        new[rows[rng.integers(len(rows))], first : first + length] = True
        if (spent := spent + length) > budget:
            break
    return new
