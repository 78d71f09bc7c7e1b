"""Forward and backward passes along each row, over a hidden regime and a hidden level.

At each step the level, which lies on a grid, may move to a neighbouring value. A row that is in
regime 0, or has just left another, may jump to a fresh level, and may then enter any regime:

    P(enter k at step t, at level g) = entry[k] opportunity[k, t, g]
    P(leave k after step t) = leaving[k, t]

These are the scaled recursions of Rabiner 1989, Proceedings of the IEEE 77, section V.A.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ztpdist.engine.kernel.compiling import array, compiled, helper

Array = np.ndarray

_TINY = 1e-100  # No state is quite ruled out. That avoids overflow, and slow subnormal numbers.


@helper
def _move(before: Array, chance: float, after: Array) -> None:
    """A step of a random walk along each row. The walk is symmetric, so it serves both passes."""
    last, half = before.shape[1] - 1, 0.5 * chance
    for k in range(len(before)):
        for g in range(last + 1):
            after[k, g] = before[k, g]
        for g in range(last):
            after[k, g] += half * (before[k, g + 1] - before[k, g])
        for g in range(last):
            after[k, g + 1] += half * (before[k, g] - before[k, g + 1])


@helper
def _entering(entry: Array, opportunity: Array, s: int, t: int, chances: Array) -> None:
    """The chance of each regime at each level, for a row that is free to enter any."""
    count, size = chances.shape
    for g in range(size):
        chances[0, g] = 1.0
    for k in range(1, count):
        rate = entry[s, k]
        for g in range(size):
            chances[k, g] = rate * opportunity[k, s, t, g]
        for g in range(size):
            chances[0, g] -= chances[k, g]
    for g in range(size):
        chances[0, g] = max(chances[0, g], 0.01)


@helper
def _sum(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


def _smooth(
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
    """The first three are by regime, row and step, and the first two also by level.

    For each row, `walk` has the chances of a move and of a jump, and `levels` the chance of landing
    on each level and its value. `regimes` gets the posterior of each regime, `level` the posterior
    mean of the value, and `tally` each regime's expected entries and opportunities.

    Every inner loop runs over the levels and sums nothing across them, so that it is vectorised.
    """
    count, rows, steps, size = likelihood.shape
    forward, free, scale = np.empty((steps, count, size)), np.empty((steps, size)), np.empty(steps)
    moved, backward, enter = (
        np.empty((count, size)),
        np.empty((count, size)),
        np.empty((count, size)),
    )
    sums, onward, both = np.empty(size), np.empty(size), np.empty(size)
    for s in range(rows):
        move, jump, landing = walk[s, 0], walk[s, 1], levels[s, 0]
        for t in range(steps):
            now, freed = forward[t], free[t]
            for g in range(size):
                freed[g], sums[g] = landing[g] * (t == 0), 0.0
            _move(forward[t - 1] if t else np.zeros((count, size)), move, now)
            for k in range(count):
                left = leaving[k, s, t - 1]
                for g in range(size):
                    freed[g] += now[k, g] * left
                for g in range(size):
                    now[k, g] *= 1 - left
            total = _sum(freed)
            for g in range(size):
                freed[g] += jump * (total * landing[g] - freed[g])
            _entering(entry, opportunity, s, t, enter)
            for k in range(count):
                for g in range(size):
                    now[k, g] = (now[k, g] + freed[g] * enter[k, g]) * likelihood[k, s, t, g]
                for g in range(size):
                    sums[g] += now[k, g]
            scale[t] = factor = 1 / _sum(sums)
            for k in range(count):
                for g in range(size):
                    now[k, g] = max(now[k, g] * factor, _TINY)

        backward.fill(1.0)
        tallies = np.zeros((2, count, size))
        for t in range(steps - 1, -1, -1):
            now, freed, factor = forward[t], free[t], scale[t]
            for g in range(size):
                sums[g], onward[g] = 0.0, 0.0
            _entering(entry, opportunity, s, t, enter)
            for k in range(count):
                for g in range(size):
                    both[g] = now[k, g] * backward[k, g]
                regimes[k, s, t] = _sum(both)
                for g in range(size):
                    sums[g] += both[g] * levels[s, 1, g]
                for g in range(size):
                    backward[k, g] = max(backward[k, g] * likelihood[k, s, t, g] * factor, _TINY)
                for g in range(size):
                    onward[g] += enter[k, g] * backward[k, g]
                for g in range(size):
                    tallies[0, k, g] += freed[g] * enter[k, g] * backward[k, g]
            level[s, t] = _sum(sums)
            for g in range(size):
                both[g] = onward[g] * landing[g]
            landed = _sum(both)
            for k in range(count):
                left = leaving[k, s, t - 1]
                for g in range(size):
                    tallies[1, k, g] += freed[g] * onward[g] * opportunity[k, s, t, g]
                for g in range(size):
                    afresh = onward[g] + jump * (landed - onward[g])
                    moved[k, g] = left * afresh + (1 - left) * backward[k, g]
            _move(moved, move, backward)
        for k in range(count):
            tally[0, s, k], tally[1, s, k] = _sum(tallies[0, k]), _sum(tallies[1, k])


@cache
def smooth() -> Callable[..., None]:
    given = (*[array(np.float32, 4)] * 2, array(np.float32, 3), *[array(float, 2)] * 2)
    found = (array(np.float32, 3, writable=True), array(float, 2, writable=True))
    return compiled(_smooth, *given, array(float, 3), *found, array(float, 3, writable=True))
