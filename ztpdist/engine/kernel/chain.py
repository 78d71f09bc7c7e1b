"""Forward and backward passes along each series, over a hidden level and a hidden on/off state.

The level is one of LEVELS values, all in one vector. While a series is on, its level drifts to a
neighbouring value or jumps afresh, and its count is negative binomial or is lost on its own. While
it is off, in one of several classes of run, the level waits and the count is zero.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba.extending import intrinsic

from ztpdist.engine.kernel.compiling import array, compiled
from ztpdist.engine.kernel.simd import fill, greater, lesser, load, pick, store, total
from ztpdist.engine.kernel.tracing import Lanes
from ztpdist.model.families.negative_binomial import NegativeBinomial

LEVELS, CLASSES = 32, 4

OFF, LOST, EXCESS, WEIGHT = range(4)
"""For each cell: the chances that it is off and that it is lost on its own, and two sums whose
ratio estimates its dispersion."""

DRIFTS, JUMPS, ENTRIES = range(3)
"""For each series: the chance of each at a step, going in, and how many there were, coming out.
Each class has its entries."""

Array = np.ndarray


@intrinsic
def _chance(typing: Any, rate: Any, count: Any, dispersion: Any) -> Any:
    """Of the count, over its chance at the best rate."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = NegativeBinomial().terms(*(Lanes(builder, lanes) for lanes in args)).value
        return np.exp(-np.maximum(value, 0)).value

    return rate(rate, count, dispersion), emit


@intrinsic
def _neighbours(typing: Any, levels: Any) -> Any:
    """The mean of the lanes on either side. An end is its own neighbour."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sides = ([0, *range(LEVELS - 1)], [*range(1, LEVELS), LEVELS - 1])
        below, above = (Lanes(builder, pick(builder, args[0], args[0], side)) for side in sides)
        return ((below + above) * 0.5).value

    return levels(levels), emit


def _smooth(cells: Array, grid: Array, exits: Array, chances: Array, found: Array) -> None:
    """`cells` has each count, its mean at level 1, its dispersion, the chance that it says
    anything, and that of being lost on its own. `grid` has the levels, their chances after a jump,
    1 where one may start, and their chances at first. `exits` has each class's chance of ending,
    and then of a jump when it does.
    """
    steps, state, real = cells.shape[2], (CLASSES + 2) * LEVELS, np.float32
    forward, backward = np.empty(steps * state, real), np.empty(state, real)
    kept, scales = (CLASSES + 1) * LEVELS, np.empty(steps, real)
    levels, landing = load(grid, 0, LEVELS), load(grid, LEVELS, LEVELS)
    leaves, one = load(grid, 2 * LEVELS, LEVELS), fill(real(1), LEVELS)
    tiny, most = fill(real(1e-18), LEVELS), fill(real(1e15), LEVELS)  # Neither under- nor overflow.
    for series in range(cells.shape[1]):
        entries, counted = chances[series, ENTRIES:], np.zeros(ENTRIES + CLASSES, real)
        drift, jump = fill(chances[series, DRIFTS], LEVELS), fill(chances[series, JUMPS], LEVELS)
        stay = one - drift - jump * leaves
        goes_on = one
        for k in range(CLASSES):
            goes_on = goes_on - fill(entries[k], LEVELS)

        for t in range(steps):
            count, told, at = cells[0, series, t], cells[3, series, t], t * state
            mean = levels * fill(cells[1, series, t], LEVELS) + fill(real(1e-9), LEVELS)
            chance = _chance(mean, fill(count, LEVELS), fill(cells[2, series, t], LEVELS))
            chance = chance * fill(told * (real(1) - cells[4, series, t]), LEVELS)
            other = real(1e-12) if count else real(1) - told + told * cells[4, series, t]
            on = load(grid, 3 * LEVELS, LEVELS)
            before, whole = load(forward, max(at - state, 0), LEVELS), tiny
            if t:
                on, jumping = stay * before + drift * _neighbours(before), jump * leaves * before
                on, jumping = on * goes_on, jumping * goes_on
            else:
                jumping = tiny
            for k in range(CLASSES):
                ending, off = fill(exits[0, k], LEVELS), (k + 1) * LEVELS
                if t:
                    waiting = load(forward, at - state + off, LEVELS)
                    afresh = waiting * ending * leaves * fill(exits[1, k], LEVELS)
                    on, jumping = on + (waiting * ending - afresh), jumping + afresh
                    now = waiting * (one - ending) + before * fill(entries[k], LEVELS)
                else:
                    now = on * fill(entries[k], LEVELS) / ending
                now = greater(now * fill(real(count == 0), LEVELS), tiny)
                store(forward, at + off, now)
                whole = whole + now
            on = (on + landing * fill(total(jumping), LEVELS)) * (chance + fill(other, LEVELS))
            scales[t] = real(1) / total(whole + on)
            store(forward, at, on)
            store(forward, at + kept, chance)
            for part in range(at, at + kept, LEVELS):
                scaled = load(forward, part, LEVELS) * fill(scales[t], LEVELS)
                store(forward, part, greater(scaled, tiny))

        for part in range(0, kept, LEVELS):
            store(backward, part, one)
        for t in range(steps - 1, -1, -1):
            count, told, at = cells[0, series, t], cells[3, series, t], t * state
            other = real(1e-12) if count else real(1) - told + told * cells[4, series, t]
            chance = load(forward, at + kept, LEVELS)
            seen = chance + fill(other, LEVELS)
            on, off = load(forward, at, LEVELS) * load(backward, 0, LEVELS), tiny
            for part in range(LEVELS, kept, LEVELS):
                off = off + load(forward, at + part, LEVELS) * load(backward, part, LEVELS)
            share = real(1) / total(on + off)
            on = on * fill(share, LEVELS) / seen
            mean = levels * fill(cells[1, series, t], LEVELS)
            damping = one / (one + fill(cells[2, series, t], LEVELS) * mean)
            error, relative = (fill(count, LEVELS) - mean) * damping, mean * damping
            found[OFF, series, t] = total(off) * share if count == 0 else 0
            found[LOST, series, t] = total(on) * told * cells[4, series, t] if count == 0 else 0
            on = on * chance
            found[EXCESS, series, t] = total(on * (error * error - relative * damping))
            found[WEIGHT, series, t] = total(on * relative * relative)
            if not t:
                break

            scale, before = fill(scales[t] * share, LEVELS), load(forward, at - state, LEVELS)
            later = load(backward, 0, LEVELS) * seen * scale
            landed = fill(total(later * landing), LEVELS)
            drifted, jumped = goes_on * drift * _neighbours(later), goes_on * jump * leaves * landed
            counted[DRIFTS] += total(before * drifted)
            counted[JUMPS] += total(before * jumped)
            on = goes_on * stay * later + drifted + jumped
            for k in range(CLASSES):
                part, ending = (k + 1) * LEVELS, fill(exits[0, k], LEVELS)
                waits = load(backward, part, LEVELS) * scale * fill(real(count == 0), LEVELS)
                entered = waits * fill(entries[k], LEVELS)
                counted[ENTRIES + k] += total(before * entered)
                on = on + entered
                resumed = later + leaves * fill(exits[1, k], LEVELS) * (landed - later)
                off = waits * (one - ending) + ending * resumed
                store(backward, part, lesser(greater(off, tiny), most))
            store(backward, 0, lesser(greater(on, tiny), most))
        for k in range(ENTRIES + CLASSES):
            chances[series, k] = counted[k]


@cache
def smooth() -> Callable[..., None]:
    table, real = array(np.float32, 2), np.float32
    changed = array(real, 2, writable=True), array(real, 3, writable=True)
    return compiled(_smooth, array(real, 3), table, table, *changed)
