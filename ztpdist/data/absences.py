"""The rows that are absent inside a bin of time, such as the hours that a day lacks.

A row was due if its series has one at that time on most of the days around, or in most of the weeks
around, both before and after, and that weekday is not one that it mostly leaves out. So opening
hours lack nothing, even when they change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.data.cells import cell_keys

_DAY = 86_400
_DAYS_AROUND, _WEEKS_AROUND = 28, 8  # On each side: short enough to follow a season's schedule.
_FEW = 0.3  # Four open Sundays in December are a quarter of the weeks around.
_NEVER_ZERO = 10  # Where zeros are not listed, a row with a lower mean may be absent for being 0.
_SPARSEST = 30  # Steps for each row. Times that are sparser follow no schedule.


class Absences(NamedTuple):
    """The rows that were due and are absent.

    Attributes:
        coords: The cell of each.
        usual: The usual count of each present row, and then of each absent one.
    """

    coords: np.ndarray
    usual: np.ndarray


def absent_rows(
    coords: np.ndarray, mode: int, times: np.ndarray, values: np.ndarray, starts: np.ndarray
) -> Absences | None:
    """For rows with these cells, times and counts, where `mode` has bins with these `starts`."""
    codes, distinct = pd.factorize(times.view(np.int64))
    if len(distinct) <= len(starts):
        return None
    steps, grid, day, week = _grid(distinct.view(times.dtype).astype("datetime64[s]"), len(times))
    others = [index for other, index in enumerate(coords) if other != mode]
    series, _ = pd.factorize(cell_keys(others, [index.max() + 1 for index in others]))
    shape = int(series.max()) + 1, len(grid)
    if not 0 < shape[0] * shape[1] <= _SPARSEST * len(times):
        return None
    step, present = steps[codes], np.zeros(shape, bool)
    present[series, step] = True
    if present.all():
        return None

    # A bin with no row at all is a gap of the usual kind, and says nothing of the schedule.
    bins = np.searchsorted(starts, grid, "right") - 1
    _, firsts, bin_at = np.unique(bins, return_index=True, return_inverse=True)
    active = np.logical_or.reduceat(present, firsts, axis=1)[:, bin_at]
    first, last = present.argmax(axis=1), shape[1] - present[:, ::-1].argmax(axis=1)
    active &= (np.arange(shape[1]) >= first[:, None]) & (np.arange(shape[1]) < last[:, None])
    where = np.nonzero(active & ~present & ~_clocks_go_forward(grid, present))
    if not len(where[0]):
        return None
    (daily, _), (weekly, on_both_sides) = (
        _rows_around(present, active, where, *span)
        for span in ((day, _DAYS_AROUND), (week, _WEEKS_AROUND))
    )
    due = (np.fmax(daily, weekly) > 0.5) & ~(weekly < _FEW) & on_both_sides
    if not due.any():
        return None

    cycle, known = day if day > 1 else week, ~np.isnan(values)
    phase = series * cycle + step % cycle
    sums, rows = (np.bincount(phase, w, shape[0] * cycle) for w in (np.nan_to_num(values), known))
    usual = (sums + 0.5) / (rows + 0.5)
    absent_phase = where[0] * cycle + where[1] % cycle
    if not (values == 0).any():
        due &= usual[absent_phase] >= _NEVER_ZERO
    example = np.empty(shape[0], np.int64)
    example[series] = np.arange(len(series))
    cells = coords[:, example[where[0][due]]]
    cells[mode] = bins[where[1][due]]
    # Several rows for one time, such as one for each sex, are absent together.
    rows_a_step = len(times) / np.count_nonzero(present)
    sizes = np.r_[usual[phase], rows_a_step * usual[absent_phase[due]]]
    return Absences(cells, sizes) if due.any() else None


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
        return rows.sum(axis=0) / steps.sum(axis=0), ((rows > 0) | (steps < 3)).all(axis=0)


def _clocks_go_forward(grid: np.ndarray, present: np.ndarray) -> np.ndarray:
    """The small hours of a Sunday in spring, north or south, in which no series has a row."""
    at = pd.DatetimeIndex(grid)
    spring = (at.day_of_week == 6) & at.month.isin([3, 4, 9, 10]) & at.hour.isin([1, 2])
    return spring & ~present.any(axis=0)
