"""The rows that are absent inside a bin of time, such as the hours that a day lacks.

A row was due if its series has one at that time on most of the days around, or in most of the weeks
around, both before and after, and that weekday is not one that it mostly leaves out. So opening
hours lack nothing, even when they change.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.data.cells import cell_keys, unravel

_DAY = 86_400
_DAYS_AROUND, _WEEKS_AROUND = 28, 8  # On each side: short enough to follow a season's schedule.
_FEW = 0.3  # Four open Sundays in December are a quarter of the weeks around.
_NEVER_ZERO = 10  # Where zeros are not listed, a row with a lower mean may be absent for being 0.
_SPARSEST = 30  # Steps for each row. Times that are sparser follow no schedule.


class Absences(NamedTuple):
    """The rows that were due and are absent.

    Attributes:
        coords: The cell of each.
        beside: The rows that are present in those cells, or in cells with a blank row.
        usual: The usual count of each of those, and then of each absent row.
    """

    coords: np.ndarray
    beside: np.ndarray
    usual: np.ndarray


def absent_rows(
    coords: np.ndarray, mode: int, times: np.ndarray, values: np.ndarray, starts: np.ndarray
) -> Absences | None:
    """For rows with these cells, times and counts, where `mode` has bins with these `starts`."""
    codes, distinct = pd.factorize(times.view(np.int64))
    if len(distinct) <= len(starts):
        return None
    steps, grid, day, week = _grid(distinct.view(times.dtype).astype("datetime64[s]"), len(times))
    others = [other for other in range(len(coords)) if other != mode]
    sizes = [int(coords[other].max()) + 1 for other in others]
    series, shape = (
        cell_keys([coords[other] for other in others], sizes),
        (math.prod(sizes), len(grid)),
    )
    if not 0 < shape[0] * shape[1] <= _SPARSEST * len(times):
        return None
    present, place = np.zeros(shape, bool), series * shape[1]
    place += steps.take(codes)
    present.ravel()[place] = True
    if present.all():
        return None

    # A bin with no row at all is a gap of the usual kind, and says nothing of the schedule.
    bins = np.searchsorted(starts, grid, "right") - 1
    _, firsts, bin_at = np.unique(bins, return_index=True, return_inverse=True)
    active = np.logical_or.reduceat(present, firsts, axis=1)[:, bin_at]
    first, last = present.argmax(axis=1), shape[1] - present[:, ::-1].argmax(axis=1)
    active &= (np.arange(shape[1]) >= first[:, None]) & (np.arange(shape[1]) < last[:, None])
    where = np.divmod(
        np.flatnonzero(active & ~present & ~_clocks_go_forward(grid, present)), shape[1]
    )
    if not len(where[0]):
        return None
    (daily, _), (weekly, on_both_sides) = (
        _rows_around(present, active, where, *span)
        for span in ((day, _DAYS_AROUND), (week, _WEEKS_AROUND))
    )
    due = (np.fmax(daily, weekly) > 0.5) & ~(weekly < _FEW) & on_both_sides
    if not due.any():
        return None

    cycle, blank = day if day > 1 else week, np.isnan(values)
    sums = np.bincount(
        place, np.where(blank, 0, values) if blank.any() else values, present.size
    ).reshape(shape)
    known = present.copy()
    known.ravel()[place[blank]] = False
    usual = (_by_phase(sums, cycle) + 0.5) / (_by_phase(known, cycle) + 0.5)
    if not (values == 0).any():
        due &= usual[where[0], where[1] % cycle] >= _NEVER_ZERO
    lacking, steps = where[0][due], where[1][due]
    is_partial = np.zeros((shape[0], len(starts)), bool)
    is_partial[lacking, bins[steps]] = is_partial[series[blank], coords[mode][blank]] = True
    beside = np.flatnonzero(is_partial[:, bins].ravel()[place])
    # Several rows for one time, such as one for each sex, share its usual count.
    _, time, rows = np.unique(place[beside], return_inverse=True, return_counts=True)
    own = usual[series[beside], place[beside] % shape[1] % cycle] / rows[time]
    cells = np.insert(unravel(lacking, sizes), mode, bins[steps], axis=0)
    return Absences(cells, beside, np.r_[own, usual[lacking, steps % cycle]]) if due.any() else None


def _by_phase(matrix: np.ndarray, cycle: int) -> np.ndarray:
    """For each series, the sum at each step of the cycle."""
    whole = matrix.shape[1] // cycle * cycle
    sums = matrix[:, :whole].reshape(len(matrix), -1, cycle).sum(axis=1)
    sums[:, : matrix.shape[1] - whole] += matrix[:, whole:]
    return sums


def _grid(times: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray, int, int]:
    """Each time's step on an even grid, the grid's times, and the steps in a day and in a week.

    For months, those are one month and a year. The grid is empty if it would be too sparse.
    """
    monthly = (times == times.astype("datetime64[M]")).all()
    ticks = times.astype("datetime64[M]") if monthly else times
    offsets = (ticks - ticks.min()).astype(np.int64)
    step = int(np.gcd.reduce(offsets)) or 1
    length = offsets.max() // step + 1
    grid = ticks.min() + step * np.arange(length if length <= _SPARSEST * rows else 0)
    day, week = (1, 12) if monthly else (_DAY, 7 * _DAY)
    cycles = (cycle // step if cycle % step == 0 else 1 for cycle in (day, week))
    return offsets // step, grid.astype("datetime64[s]"), next(cycles), next(cycles)


def _rows_around(
    present: np.ndarray, active: np.ndarray, where: tuple[np.ndarray, ...], cycle: int, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Of the active steps at the same phase within `reach` cycles, the share that have a row, and
    whether some do both before and after. A side with under three such steps says nothing."""
    series, (turn, phase) = where[0], np.divmod(where[1], cycle)

    def before_and_after(flags: np.ndarray) -> np.ndarray:
        padded = np.pad(flags, ((0, 0), (cycle, -flags.shape[1] % cycle)))
        # The sums wrap around at 256, which leaves the small differences between them right.
        sums = padded.reshape(len(flags), -1, cycle).cumsum(axis=1, dtype=np.uint8)
        edges = (turn + np.array([[-reach], [0], [1], [reach + 1]])).clip(0, sums.shape[1] - 1)
        return np.diff(sums[series, edges, phase], axis=0)[::2]

    rows, steps = before_and_after(present), before_and_after(active)
    with np.errstate(invalid="ignore"):  # NaN where there is no other such step.
        return rows.sum(axis=0) / steps.sum(axis=0), np.logical_and(*(rows > 0) | (steps < 3))


def _clocks_go_forward(grid: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The small hours of a Sunday in spring, north or south, in which no series has a row."""
    at = pd.DatetimeIndex(grid)
    spring = (at.day_of_week == 6) & at.month.isin([3, 4, 9, 10]) & at.hour.isin([1, 2])
    return spring & ~present.any(axis=0)
