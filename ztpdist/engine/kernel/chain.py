"""Forward and backward passes along each row, over a hidden regime and a hidden level.

At each step the level, which lies on a grid, may move to a neighbouring value. A row that is in
regime 0, or has just left another, may jump to a fresh level, and may then enter any regime:

    P(enter k at step t, at level g) = entry[k] opportunity[k, t, g]
    P(leave k after step t) = leaving[k, t]

These are the scaled recursions of Rabiner 1989, Proceedings of the IEEE 77, section V.A.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from ztpdist.engine.kernel.compiling import array, compiled

Array = np.ndarray

_TINY = 1e-100  # No state is quite ruled out. That avoids overflow, and slow subnormal numbers.


def _smooth(
    grid: tuple[int, ...],
    likelihood: Array,
    opportunity: Array,
    leaving: Array,
    entry: Array,
    walk: Array,
    levels: Array,
    regimes: Array,
    level: Array,
    tally: Array,
) -> None:
    """`grid` has an entry for each level, so that the compiler knows the length of inner loops."""
    (count, rows, steps), size = leaving.shape, len(grid)
    forward, free, scale = np.empty((steps, count, size)), np.empty((steps, size)), np.empty(steps)
    enter, backward = np.empty((steps, count, size)), np.empty((count, size))
    moved, sums, onward = np.zeros(size + 2), np.empty(size), np.empty(size)
    for s in range(rows):
        half, jump = 0.5 * walk[s, 0], walk[s, 1]
        for t in range(steps):
            for g in range(size):
                free[t, g], sums[g], onward[g] = levels[s, 0, g] * (t == 0), 0.0, 1.0
            for k in range(count):
                left, rate = leaving[k, s, t - 1], entry[s, k] * (k > 0)
                for g in range(size):
                    moved[g + 1] = forward[t - 1, k, g] if t else 0.0
                moved[0], moved[size + 1] = moved[1], moved[size]
                for g in range(size):
                    here = moved[g + 1] + half * (moved[g] - 2 * moved[g + 1] + moved[g + 2])
                    free[t, g] += here * left
                    forward[t, k, g] = here * (1 - left)
                for g in range(size):
                    enter[t, k, g] = rate * opportunity[k, s, t, g]
                    onward[g] -= enter[t, k, g]
            total = 0.0
            for g in range(size):
                total += free[t, g]
            for g in range(size):
                free[t, g] += jump * (total * levels[s, 0, g] - free[t, g])
                enter[t, 0, g] = max(onward[g], 0.01)
            for k in range(count):
                for g in range(size):
                    here = forward[t, k, g] + free[t, g] * enter[t, k, g]
                    forward[t, k, g] = here * likelihood[k, s, t, g]
                    sums[g] += forward[t, k, g]
            total = 0.0
            for g in range(size):
                total += sums[g]
            scale[t] = factor = 1 / total
            for k in range(count):
                for g in range(size):
                    forward[t, k, g] = max(forward[t, k, g] * factor, _TINY)

        backward.fill(1.0)
        tallies = np.zeros((2, count, size))
        for t in range(steps - 1, -1, -1):
            factor = scale[t]
            for g in range(size):
                sums[g], onward[g] = 0.0, 0.0
            for k in range(count):
                total = 0.0
                for g in range(size):
                    total += forward[t, k, g] * backward[k, g]
                    sums[g] += forward[t, k, g] * backward[k, g]
                regimes[k, s, t] = total
                for g in range(size):
                    backward[k, g] = max(backward[k, g] * likelihood[k, s, t, g] * factor, _TINY)
                    onward[g] += enter[t, k, g] * backward[k, g]
                for g in range(size):
                    tallies[0, k, g] += free[t, g] * enter[t, k, g] * backward[k, g]
            mean, landed = 0.0, 0.0
            for g in range(size):
                mean += sums[g] * levels[s, 1, g]
                landed += onward[g] * levels[s, 0, g]
            level[s, t] = mean
            for k in range(count):
                left = leaving[k, s, t - 1]
                for g in range(size):
                    tallies[1, k, g] += free[t, g] * onward[g] * opportunity[k, s, t, g]
                for g in range(size):
                    afresh = onward[g] + jump * (landed - onward[g])
                    moved[g + 1] = left * afresh + (1 - left) * backward[k, g]
                # The walk is symmetric, so the same step serves both passes.
                moved[0], moved[size + 1] = moved[1], moved[size]
                for g in range(size):
                    beside = moved[g] - 2 * moved[g + 1] + moved[g + 2]
                    backward[k, g] = moved[g + 1] + half * beside
        for k in range(count):
            for g in range(size):
                tally[0, s, k] += tallies[0, k, g]
                tally[1, s, k] += tallies[1, k, g]


def smooth(*arrays: Array) -> None:
    """The arguments are those of `_smooth` after `grid`.

    `likelihood`, `opportunity` and `leaving` are by regime, row and step, and the first two also by
    level. For each row, `walk` has the chances of a move and of a jump, and `levels` the chance of
    landing on each level and its value. `regimes` gets the posterior of each regime, and `level`
    the mean of the value. Each regime's expected entries and opportunities add to `tally`.
    """
    size = arrays[0].shape[3]
    _kernel(size)((0,) * size, *arrays)


@cache
def _kernel(size: int) -> Callable[..., None]:
    given = (*[array(np.float32, 4)] * 2, array(np.float32, 3), *[array(float, 2)] * 2)
    found = (array(np.float32, 3, writable=True), array(float, 2, writable=True))
    grid, tally = numba.types.UniTuple(numba.int64, size), array(float, 3, writable=True)
    return compiled(_smooth, grid, *given, array(float, 3), *found, tally)
