"""Which rows of a grid of counts add up from others, and how seldom chance would give that."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

NAMED = np.log(5)
"""The least surprise that is reported, as the log of the odds against chance."""

_MARGIN, _MOST_SOLVED = np.log(20), 400


def candidates(
    grid: np.ndarray, listed: np.ndarray | None, bound: float
) -> Iterator[tuple[int, float, float]]:
    """Each row that is a sum, its surprise, and the log of how many such sums were tried.

    An unknown count may be suppressed, up to `bound`.
    """
    size, known = len(grid), np.nan_to_num(grid)
    facts = np.stack([known, np.isnan(grid), known > 0])
    whole = known[:, complete] if (complete := ~facts[1].any(axis=0)).any() else known
    weights, unit = whole.sum(axis=1), np.gcd.reduce(known.astype(np.int64), axis=None)
    surprise_of = partial(_surprise, rounding=unit * (unit > 2), bound=bound)

    # All the others.
    at = int(known.sum(axis=1).argmax())
    own = grid[at] if listed is None else np.where(listed[at], grid[at], np.nan)
    if (surprise := surprise_of(own, facts.sum(axis=1) - facts[:, at])) > NAMED:
        # Few ordinary labels are as large as three others together, and stand where a margin does.
        yield at, float(surprise), -_MARGIN * (size > 3 and at in (0, size - 1))
    # Rows in exact proportion are made up, and some of them always add up.
    made_up = np.inf if np.allclose(whole * weights.sum(), np.outer(weights, whole.sum(0))) else 0

    # The run of rows just before, or just after.
    for order in (np.arange(size), np.arange(size)[::-1]):
        running, ends = np.r_[0, weights[order].cumsum()], np.arange(size)
        middles = (running[1:] + running[:-1]) / 2
        starts = np.minimum(np.searchsorted(middles, running[:-1] - weights[order]), ends)
        before = np.pad(facts[:, order].cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        surprises = surprise_of(grid[order], before[:, :-1] - before[:, starts])
        found = np.flatnonzero(surprises > NAMED)
        # Subtotals that share out the whole table, but for a grand total, vouch for each other.
        between = starts[found] - np.r_[0, found[:-1] + 1][: len(found)]
        tiled = len(found) > 1 and between.min() >= 0 and between.sum() + size - found[-1] <= 2
        for at in found.tolist():
            surprise = surprises[found].sum() if tiled else surprises[at]
            yield int(order[at]), float(surprise), np.log(2 * size) + made_up

    # Any rows, where there are enough numbers to solve for them.
    order = np.argsort(weights, kind="stable")[np.count_nonzero(weights == 0) :]
    if 2 < len(order) <= min(whole.shape[1], _MOST_SOLVED):
        system = whole[order, :: max(1, whole.shape[1] // (2 * size + 100))].T
        with threadpool_limits(1):  # Idle threads would spin for longer than this takes.
            rest = abs(np.diag(np.linalg.qr(system, mode="r")))
            free = rest > 1e-9 * np.linalg.norm(system, axis=0)
            if free.all() or not free.any():
                return
            parts = np.linalg.lstsq(system[:, free], system[:, ~free])[0].T > 0.5
        surprises = surprise_of(grid[order[~free]], parts @ facts[:, order[free]])
        for at, surprise in zip(order[~free], surprises, strict=True):
            if surprise > NAMED:
                yield int(at), float(surprise), size * np.log(2) + made_up


def twins(grid: np.ndarray) -> np.ndarray:
    """For each row but the last, the surprise that the next one equals it."""
    rows = np.nan_to_num(grid)
    varies = np.ptp(rows[1:], axis=1) > 0
    return (
        (varies & (rows[:-1] == rows[1:]).all(axis=1))
        * np.log1p(4 * np.pi * rows[1:]).sum(axis=1)
        / 2
    )


def _surprise(total: np.ndarray, parts: np.ndarray, rounding: int, bound: float) -> np.ndarray:
    """The log of the odds against counts matching their parts this well. A few slips are allowed.

    `parts` holds their sum, how many are unknown and how many are positive. Two Poisson counts
    with the same mean t are equal about once in sqrt(4 pi t) times. Rounded or suppressed parts
    need only come near, which says less.
    """
    summed, unknown, positive = parts
    gap, below = total - summed, rounding * np.sqrt(positive + 1)
    above = below + unknown * bound
    wrong = ((gap < -below) | ((gap > above) & (unknown == 0))).sum(axis=-1)
    near = (gap >= -below) & (gap <= above) & (below + above <= summed)
    telling = ((gap == 0) | near) & (positive > 1)
    width = np.where(gap == 0, 1, 1 + (below + above) / 2)
    odds = np.log1p(4 * np.pi * np.where(telling, total, 0) / width**2).sum(axis=-1) / 2
    right = telling.sum(axis=-1)
    return np.where(10 * wrong <= right, odds - wrong * np.log1p(right), 0)
