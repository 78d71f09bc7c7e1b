"""Which modes are time, and the counts as series along it."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from ztpdist.data.labels import Labels

# From coarse to fine, in English, German, French, Spanish, Italian, Portuguese and Dutch.
_UNITS = {
    "year": "year years yr jahr année annee año ano anno jaar",
    "quarter": "quarter quartal trimestre kwartaal",
    "month": "month months monat mois mes mese mês maand",
    "week": "week weeks epiweek woche semaine semana settimana",
    "date": "date dates datum fecha datetime timestamp period",
    "day": "day days doy weekday tag jour día dia giorno dag",
    "hour": "hour hours stunde heure hora ora uur",
    "minute": "minute minutes minuto minuut",
    "slot": "slot time timeslot zeit tijd",
}
_FEWEST_STEPS = 8
_DAY = np.timedelta64(1, "D")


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
    def of(cls, labels: Labels, time: Any = None) -> Timeline | None:
        """`time` names or numbers the modes. By default they are recognised. False is none."""
        if time is False:
            return None
        if time is None or time is True:
            modes = _recognised(labels)
            if math.prod(len(labels.values[mode]) for mode in modes) >= _FEWEST_STEPS:
                return cls(labels, modes)
            if time is None:
                return None
            raise ValueError(f"No mode looks like time. Name it among {', '.join(labels.modes)}.")
        given = time.split(",") if isinstance(time, str) else np.ravel(np.array(time, object))
        modes = tuple(_mode(labels, mode) for mode in given)
        if len(set(modes)) < len(modes):
            raise ValueError(f"time names a mode twice: {time!r}.")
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

    @property
    def periods(self) -> tuple[float, ...]:
        """The lengths in steps of the seasons that the counts may have, shortest first."""
        return tuple(period for period in self._layout[2] if 1 < period <= self.steps / 1.9)

    def fold(self, tensor: np.ndarray, blank: float = np.nan) -> np.ndarray:
        rows = tensor.transpose(*self.series_modes, *self.modes).reshape(-1, len(self.columns))
        matrix = np.full((len(rows), self.steps + 1), blank, tensor.dtype)
        matrix[:, self.columns] = rows
        return np.ascontiguousarray(matrix[:, :-1])

    def unfold(self, matrix: np.ndarray) -> np.ndarray:
        order = (*self.series_modes, *self.modes)
        rows = np.where(self.columns >= 0, matrix[:, self.columns], matrix.dtype.type(0))
        return np.ascontiguousarray(rows.reshape(self._sizes(order)).transpose(np.argsort(order)))

    @cached_property
    def moments(self) -> np.ndarray:
        """What to call each combination of time labels: a time, its one label, or a tuple."""
        if self.stamps is not None:
            return self.stamps
        if len(self.modes) == 1:
            return self._values[0]
        grids = np.meshgrid(*(np.array(v.tolist(), object) for v in self._values), indexing="ij")
        return np.fromiter(zip(*(grid.ravel() for grid in grids), strict=True), object)

    def moment_at(self, columns: np.ndarray) -> np.ndarray:
        labelled = np.zeros(self.steps + 1, int)
        labelled[self.columns] = np.arange(len(self.columns))
        return self.moments[labelled[columns]]

    @cached_property
    def stamps(self) -> np.ndarray | None:
        """The time of each combination of time labels, if they spell one."""
        units = [_unit(self.labels.modes[mode]) for mode in self.modes]
        times, *finer = self._values
        if times.dtype.kind != "M":
            if units[0] != "year" or not finer or not _within(times, 1000, 2999):
                return None
            times = (times.astype(int) - 1970).astype("datetime64[Y]")
        coarser = "year" if times.dtype == "datetime64[Y]" else "day"
        for unit, values in zip(units[1:], finer, strict=True):
            if (added := _offsets(coarser, unit, values)) is None:
                return None
            whole = times[:, None] + added
            if unit == "day":
                whole[whole.astype("datetime64[M]") != times[:, None]] = np.datetime64("NaT")
            times, coarser = whole.ravel(), unit or "slot"
        stamps = times.astype("datetime64[s]")
        real = stamps[~np.isnat(stamps)]
        return stamps if len(np.unique(real)) == len(real) else None

    @cached_property
    def _layout(self) -> tuple[np.ndarray, int, tuple[float, ...]]:
        if self.stamps is not None and (regular := _regular(self.stamps)):
            return regular
        places = [_places(values) for values in self._values]
        sizes = [int(place.max()) + 1 for place in places]
        columns = np.ravel_multi_index(np.ix_(*places), sizes).ravel()
        if self.stamps is not None:
            columns[np.isnat(self.stamps)] = -1
        cycles = np.cumprod(sizes[:0:-1]).tolist() or [1]
        # Steps or cycles of unknown length may well be days.
        days = len(sizes) < 3 and _unit(self.labels.modes[self.modes[0]]) not in list(_UNITS)[:4]
        return columns, cycles[0], (*cycles, *[7 * cycles[0]] * days)

    @property
    def _values(self) -> list[np.ndarray]:
        return [self.labels.values[mode] for mode in self.modes]

    def _sizes(self, modes: Sequence[int]) -> tuple[int, ...]:
        return tuple(len(self.labels.values[mode]) for mode in modes)


def paint(events: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each series and column, the last event that covers it, or -1.

    An event is an index in each series mode or -1 for all, a first column, and one after the last.
    """
    owners = np.full(shape, -1, np.int32)
    for number, (*where, start, stop) in enumerate(events.tolist()):
        owners[*(slice(None) if at < 0 else at for at in where), start:stop] = number
    return owners


def _unit(name: str) -> str | None:
    """Also in `sample_date` and `hour of day`, but not in `birth year` or `day_type`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if not words or {"birth", "age", "travel", "lag", "model"} & set(words):
        return None
    word = words[0] if "of" in words else words[-1]
    return next((unit for unit, names in _UNITS.items() if word in names.split()), None)


def _recognised(labels: Labels) -> tuple[int, ...]:
    """One mode for each unit. Dates settle the coarser ones, and weekdays need their weeks."""
    found: dict[str, int] = {}
    for mode in sorted(range(len(labels.modes)), key=lambda mode: len(labels.values[mode])):
        dated = labels.values[mode].dtype.kind == "M"
        if unit := "date" if dated else _unit(labels.modes[mode]):
            found[unit] = mode
    unwanted = {"year", "quarter", "month", "week", "day"} if "date" in found else set()
    if "month" in found:
        unwanted |= {"quarter", "week"}
    weekdays = "day" in found and len(labels.values[found["day"]]) <= 7
    if weekdays and {"year", "month"} & set(found) and not {"week", "date"} & set(found):
        unwanted |= {"day", "hour", "minute", "slot"}
    return tuple(found[unit] for unit in _UNITS if unit in found and unit not in unwanted)


def _mode(labels: Labels, given: Any) -> int:
    order = len(labels.modes)
    if isinstance(given, Integral) and not isinstance(given, bool):
        if not -order <= int(given) < order:
            raise ValueError(f"time has the axis {given}, but the counts have {order} modes.")
        return int(given) % order
    return labels.position(str(given).strip().partition(":")[0])


def _within(values: np.ndarray, low: int, high: int) -> bool:
    return values.dtype.kind in "iuf" and bool(((low <= values) & (values <= high)).all())


def _offsets(coarser: str, unit: str | None, values: np.ndarray) -> np.ndarray | None:
    """How far each label lies past the start of the coarser unit."""
    spans = {
        ("year", "quarter"): (1, 4, np.timedelta64(3, "M")),
        ("year", "month"): (1, 12, np.timedelta64(1, "M")),
        ("month", "day"): (1, 31, _DAY),
        ("day", "hour"): (0, 24, np.timedelta64(1, "h")),
        ("hour", "minute"): (0, 59, np.timedelta64(1, "m")),
    }
    if (span := spans.get((coarser, unit or ""))) and _within(values, *span[:2]):
        first = span[0] + (unit == "hour" and values.max() == 24)  # Hours may count from 1.
        return (values.astype(int) - first) * span[2]
    if coarser != "day":
        return None
    if values.dtype.kind == "m":
        return values
    clocks = [re.match(r"(?i)(\d\d?):(\d\d)(?::\d\d)? ?([ap]m)?", str(value)) for value in values]
    minutes = [
        60 * (int(c[1]) % 12 + 12 * (c[3].lower() == "pm") if c[3] else int(c[1])) + int(c[2])
        for c in clocks
        if c
    ]
    return np.array(minutes, "timedelta64[m]") if len(minutes) == len(values) else None


def _places(values: np.ndarray) -> np.ndarray:
    """Numbers and times go in their order, and anything else stays as it is."""
    ordered = values.dtype.kind in "iufMm"
    return np.argsort(np.argsort(values, kind="stable")) if ordered else np.arange(len(values))


def _regular(stamps: np.ndarray) -> tuple[np.ndarray, int, tuple[float, ...]] | None:
    """The layout on an even grid of months or of seconds, unless that would be mostly empty."""
    real = ~np.isnat(stamps)
    times = stamps[real]
    days = times.astype("datetime64[D]")
    monthly = (
        np.ptp(times - times.astype("datetime64[M]")) == 0
        or (days + 1 == (days + 1).astype("datetime64[M]")).all()
    )
    ticks = (times.astype("datetime64[M]") if monthly else days).astype(np.int64)
    within, slot = np.unique(times - days, return_inverse=True)
    step = max(int(np.gcd.reduce(ticks - ticks.min())), 1)
    columns = np.full(len(stamps), -1)
    columns[real] = (ticks - ticks.min()) // step * len(within) + slot
    if columns.max() >= 3 * len(times) or len(np.unique(columns[real])) < len(times):
        return None
    if monthly:
        return columns, 12 // step if 12 % step == 0 and len(within) == 1 else 1, (12 / step,)
    return columns, len(within), tuple(len(within) * max(d / step, 1) for d in (1, 7, 365.25))
