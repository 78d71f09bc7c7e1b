"""The counts as series along time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ztpdist.data import clock
from ztpdist.data.labels import Labels
from ztpdist.data.time_modes import UNITS, TimeModes, time_modes, unit_of
from ztpdist.tags import stored_as

_DAYS = {"year": 365.25, "quarter": 91.31, "month": 30.44, "week": 7, "date": 1, "day": 1}


@stored_as("timeline")
@dataclass(frozen=True, eq=False)
class Timeline:
    """A tensor as a matrix with a row for each series and a column for each step of time.

    The columns are evenly spaced where the labels allow it, and fill whole cycles, such as days.
    Those that no label falls on are unknown.

    Attributes:
        modes: The time modes, from coarse to fine.
    """

    labels: Labels
    modes: tuple[int, ...]

    @classmethod
    def of(cls, labels: Labels, time: TimeModes = None) -> Timeline | None:
        """`time` names or numbers the modes. By default they are recognised. False is none."""
        modes = time_modes(labels, time)
        return cls(labels, modes) if modes else None

    @property
    def series_modes(self) -> tuple[int, ...]:
        return tuple(mode for mode in range(len(self.labels.modes)) if mode not in self.modes)

    @property
    def series_shape(self) -> tuple[int, ...]:
        return self._sizes(self.series_modes)

    @property
    def columns(self) -> np.ndarray:
        """The column of each combination of time labels, in C order: -1 for such as 30 February."""
        return self._layout[0]

    @property
    def cycle(self) -> int:
        """The steps in the shortest cycle: a day of hours or a year of months. 1 if none."""
        return self._layout[1]

    @property
    def steps(self) -> int:
        return (int(self.columns.max()) // self.cycle + 1) * self.cycle

    @cached_property
    def day(self) -> int:
        """The steps in a day, or 1 if they are a day or longer."""
        if self.stamps is not None and regular(self.stamps):
            return self.cycle if self.cycle == self.seasons[0] and len(self.seasons) > 1 else 1
        return self.cycle if self._units[-1] not in _DAYS else 1

    @property
    def days(self) -> int:
        """How many days, or longer steps, the columns make."""
        return self.steps // self.day

    @property
    def seasons(self) -> tuple[float, ...]:
        """The lengths in steps of those that the counts may have, shortest first."""
        return self._layout[2]

    @cached_property
    def times(self) -> np.ndarray | None:
        """The time of each column, if the labels spell one. NaT where no label falls on it."""
        if self.stamps is None:
            return None
        times = np.full(self.steps + 1, np.datetime64("NaT", "s"), self.stamps.dtype)
        times[self.columns] = self.stamps
        return times[:-1]

    @property
    def days_covered(self) -> np.ndarray:
        """For each column, the days that its day or longer step lasts. NaN if that is unknown."""
        if self.day > 1:
            return np.ones(self.steps)
        if self.times is None or len(self.times) < 2:
            return np.full(self.steps, _DAYS.get(self._units[-1] or "", np.nan))
        times = self.times[self.labelled]
        days = np.diff(times) / np.timedelta64(1, "D")
        return np.interp(np.arange(self.steps), np.flatnonzero(self.labelled)[:-1], days)

    @property
    def labelled(self) -> np.ndarray:
        """True for the columns that a label falls on."""
        return np.bincount(self.columns[self.columns >= 0], minlength=self.steps) > 0

    def without_gaps(self) -> Timeline:
        """With a label for each date or year within the record that has none."""
        own, unit = self._values[0], self._units[0]
        if own.dtype.kind == "M" and self.stamps is not None and regular(self.stamps):
            whole = clock.every_time(own)
        elif unit == "year" and own.dtype.kind in "iuf" and (own % 1 == 0).all():
            whole = clock.every_number(own.astype(int)).astype(own.dtype)
        else:
            return self
        return self.with_coarsest(whole) if len(own) < len(whole) <= 3 * len(own) else self

    def keeping(self, given: Timeline, due: np.ndarray) -> Timeline:
        """Without the labels that `without_gaps` added to `given`, but for the `due` columns'."""
        own = self._values[0]
        wanted = np.append(due, False)[self.columns].reshape(len(own), -1).any(axis=1)
        kept = self.with_coarsest(own[wanted | np.isin(own, given._values[0])])
        if len(kept.columns) == len(given.columns):
            kept = given
        return kept if kept.steps == self.steps else self

    def with_coarsest(self, labels: np.ndarray) -> Timeline:
        values = list(self.labels.values)
        values[self.modes[0]] = labels
        return Timeline(Labels(self.labels.modes, tuple(values)), self.modes)

    @property
    def year(self) -> float:
        """Its length in steps, if the record shows some dates twice. Otherwise 0."""
        if self._units[0] == "year" and self.stamps is None:
            length = float(len(self.columns) // len(self._values[0]))
        else:
            length = self._layout[2][-1] if self.stamps is not None and regular(self.stamps) else 0
        return length if 4 <= length < self.steps / 1.2 else 0

    @cached_property
    def dates(self) -> np.ndarray:
        """Each column's place in its `year`: by the calendar, where every day has its columns."""
        columns = np.arange(self.steps)
        if self.stamps is None or self.year != 365.25 * self.cycle:
            return (columns % self.year).astype(int)
        days = np.nanmin(self.stamps).astype("datetime64[D]") + (columns // self.cycle).astype(
            "m8[D]"
        )
        months = days.astype("datetime64[M]")
        dates = 31 * (months.astype(int) % 12) + (days - months).astype(int)
        return np.unique(dates * self.cycle + columns % self.cycle, return_inverse=True)[1]

    def outside(self, counts: np.ndarray) -> np.ndarray:
        """Which columns of a folded tensor only complete the product of the time labels.

        A record seldom starts and ends with a whole year or day, and few years have a week 53.
        """
        blank, places = (
            np.zeros(self.steps + 1, bool),
            self.columns.reshape(len(self._values[0]), -1),
        )
        if len(self.modes) > 1 and (self._units[0] == "year" or self.stamps is not None):
            # Hours of zeros on the first or the last day may well be a blackout.
            seen: Any = (counts > 0 if self._units[0] == "year" else ~np.isnan(counts)).any(axis=0)
            ends = places[np.argsort(places.max(axis=1))[[0, -1]]]
            before, after = np.cumsum(seen) == 0, np.cumsum(seen[::-1])[::-1] == 0
            blank[ends] = np.append(before | after, False)[ends]
            if self._units[:2] == ["year", "week"] and len(self.modes) == 2:
                last = places[:, self._values[1] == 53]
                blank[last] |= ~seen[last]
        return blank[:-1]

    def fold(self, tensor: np.ndarray, blank: float = np.nan) -> np.ndarray:
        rows = tensor.transpose(*self.series_modes, *self.modes).reshape(-1, len(self.columns))
        source = np.full(self.steps + 1, -1)
        source[self.columns] = np.arange(len(self.columns))
        matrix = rows.take(source[:-1], axis=1)
        matrix[:, source[:-1] < 0] = blank
        return matrix

    def unfold(self, matrix: np.ndarray) -> np.ndarray:
        order = (*self.series_modes, *self.modes)
        rows = matrix.take(self.columns, axis=1)
        rows[:, self.columns < 0] = 0
        return np.ascontiguousarray(rows.reshape(self._sizes(order)).transpose(np.argsort(order)))

    def place_of(self, coords: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of some cells, which are given by their indices in each mode."""
        row, time = (
            np.ravel_multi_index(
                [0 * coords[0], *(coords[m] for m in modes)], (1, *self._sizes(modes))
            )
            for modes in (self.series_modes, self.modes)
        )
        return row.astype(np.int32), self.columns.astype(np.int32)[time]

    def parts_of(self, tensor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a tensor that is the sum of a number for each row and one for each column, those."""
        of_row, of_time = (
            tensor[
                tuple(slice(None) if n in modes else slice(1) for n in range(tensor.ndim))
            ].transpose(*self.series_modes, *self.modes)
            for modes in (self.series_modes, self.modes)
        )
        of_column = np.zeros(self.steps + 1, tensor.dtype)
        of_column[self.columns] = of_time.ravel() - of_time.flat[0]
        return of_row.ravel(), of_column[:-1]

    @cached_property
    def moments(self) -> np.ndarray:
        """What to call each combination of time labels: a time, its one label, or a tuple."""
        if self.stamps is not None:
            return self.stamps
        if len(self.modes) == 1:
            return self.labels.values[self.modes[0]]
        grids = np.meshgrid(
            *(np.array(v.tolist(), object) for v in (self.labels.values[m] for m in self.modes)),
            indexing="ij",
        )
        return np.fromiter(zip(*(grid.ravel() for grid in grids), strict=True), object)

    def moment_at(self, columns: np.ndarray, last: bool = False) -> np.ndarray:
        """A column with no label takes the next one's, or the one before if it is the `last`."""
        order = np.argsort(self.columns)[np.count_nonzero(self.columns < 0) :]
        at = np.searchsorted(self.columns[order], columns + last) - last
        return self.moments[order[at.clip(0, len(order) - 1)]]

    @cached_property
    def stamps(self) -> np.ndarray | None:
        """The time of each combination of time labels, if they spell one."""
        units, (times, *finer) = self._units, self._values
        if times.dtype.kind != "M":
            if units[0] != "year" or not finer or not clock.within(times, 1000, 2999):
                return None
            times = (times.astype(int) - 1970).astype("datetime64[Y]")
        coarser = "year" if times.dtype == "datetime64[Y]" else "day"
        for unit, values in zip(units[1:], finer, strict=True):
            if (added := clock.offsets(coarser, unit, values)) is None:
                return None
            whole = times[:, None] + added
            if unit == "day":
                whole[whole.astype("datetime64[M]") != times[:, None]] = np.datetime64("NaT", "s")
            times, coarser = whole.ravel(), unit or "slot"
        stamps = times.astype("datetime64[s]")
        real = stamps[~np.isnat(stamps)]
        return stamps if np.diff(np.sort(real)).all() else None

    @cached_property
    def _layout(self) -> tuple[np.ndarray, int, tuple[float, ...]]:
        if self.stamps is not None and (grid := regular(self.stamps)):
            return grid
        places = [clock.places(values) for values in self._values]
        sizes = [int(place.max()) + 1 for place in places]
        columns = np.ravel_multi_index(np.ix_(*places), sizes).ravel()
        if self.stamps is not None:
            columns[np.isnat(self.stamps)] = -1
        cycles = np.cumprod(sizes[:0:-1]).tolist() or [1]
        # Steps or cycles of unknown length may well be days.
        days = len(sizes) < 3 and self._units[0] not in list(UNITS)[:4]
        return columns, cycles[0], (*cycles, *[7 * cycles[0]] * days)

    @cached_property
    def _units(self) -> list[str | None]:
        return [unit_of(self.labels, mode) for mode in self.modes]

    @cached_property
    def _values(self) -> list[np.ndarray]:
        return [
            *map(
                clock.numbered,
                (self.labels.values[mode] for mode in self.modes),
                self._units,
                strict=True,
            )
        ]

    def _sizes(self, modes: Sequence[int]) -> tuple[int, ...]:
        return tuple(len(self.labels.values[mode]) for mode in modes)


def regular(stamps: np.ndarray) -> tuple[np.ndarray, int, tuple[float, ...]] | None:
    """The layout on an even grid of months or of seconds, unless that would be mostly empty."""
    real = ~np.isnat(stamps)
    times = stamps[real]
    days, monthly = times.astype("datetime64[D]"), clock.is_monthly(times)
    ticks = (times.astype("datetime64[M]") if monthly else days).astype(np.int64)
    hours, slot = np.unique(times - days, return_inverse=True)
    step = max(int(np.gcd.reduce(ticks - ticks.min())), 1)
    columns = np.full(len(stamps), -1)
    columns[real] = (ticks - ticks.min()) // step * len(hours) + slot
    if columns.max() >= 3 * len(times) or np.bincount(columns[real]).max() > 1:
        return None
    if monthly:
        return columns, 12 // step if 12 % step == 0 and len(hours) == 1 else 1, (12 / step,)
    return columns, len(hours), tuple(len(hours) * max(d / step, 1) for d in (1, 7, 365.25))
