"""A column as a mode: its labels, or bins of its dates, without those that a slip would make."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.data.cells import looked_up
from ztpdist.data.labels import plain
from ztpdist.data.time_modes import WEEK
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import columns, dates

MAX_BINS = 10**6

_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_MONDAY = np.timedelta64(3, "D")  # NumPy's weeks start on Thursdays.
_APART, _PLACEHOLDER = 180, 3650  # Days from the other dates.
_SIDE_BY_SIDE = 0.25  # Two spellings are two labels if this share of one's rows meet the other's.


class Mode(NamedTuple):
    """Each row's index, or -1 if its date is a placeholder. Bins keep each row's own time."""

    index: np.ndarray  # type: ignore[assignment]
    labels: np.ndarray
    times: np.ndarray | None = None

    def spread(self, change: Callable[[np.ndarray], np.ndarray]) -> Mode:
        times = None if self.times is None else change(self.times)
        return Mode(change(self.index), self.labels, times)


def labels(
    column: pd.Series, name: str, unit: str | None, options: ReadOptions, notes: list[str]
) -> Mode:
    if unit is None:
        own, (codes, times) = None, columns.labels(column, name, options)
        if times.dtype.kind != "M":
            return Mode(codes, times)
    else:
        _check_precision(column, name, unit)
        own = dates.parse(column, name, options, binned=True).to_numpy()
        codes, times = _ticks(own, unit)
    days = times.astype("datetime64[D]")
    first, last = _bulk(np.unique(days))
    apart = np.maximum(first - days, days - last).astype(int)
    if options.keeps(name) or any(map(options.keeps, map(str, np.unique(days[apart > 0])))):
        apart[:] = 0
    if (stray := apart > _PLACEHOLDER).any():
        notes.append(
            f"{np.count_nonzero(stray[codes]):,} rows have a {name} far from the rest, such as "
            f"{days[stray][0]}, and were left out. --keep {name} reads them."
        )
    starts = times[~stray]
    if unit is not None:
        shift = _MONDAY * (unit == "week")
        bins = (starts + shift).astype(f"datetime64[{_UNITS[unit]}]")
        low, high = bins[apart[~stray] == 0][[0, -1]]
        if (high - low).astype(int) >= MAX_BINS:
            raise ValueError(
                f"column {name!r} runs from {low} to {high}: over {MAX_BINS:,} {unit}s."
            )
        every = np.union1d(np.arange(low, high), bins)
        if len(every) <= (every[-1] - every[0]).astype(int):
            notes.append(
                f"The {name} {days[~stray & (apart > 0)][0]} lies far from the rest, and the empty "
                f"{unit}s between were left out. --keep {name} makes them cells."
            )
        if unit == "hour" and len(skipped := _skipped(column, codes, times)):
            every = np.setdiff1d(every, skipped)
            notes.append(
                f"Empty hours where the clocks went forward, from {skipped[0]}, were left out."
            )
        starts = every.astype("datetime64[s]") - shift
        if unit == "week" and WEEK.fullmatch(str(column.iloc[0]).strip()):
            # Some calendars never have a week 53.
            last_weeks = pd.DatetimeIndex(starts).isocalendar().week.to_numpy(int) == 53
            starts = starts[~last_weeks | np.isin(starts, times)]
    index = np.where(stray, -1, np.searchsorted(starts, times, "right") - 1)
    return Mode(looked_up(index.astype(np.int32), codes), starts, own)


def without_slips(
    mode: Mode, name: str, others: list[Mode], options: ReadOptions, notes: list[str]
) -> Mode:
    """`FLU` joins `flu`, the commoner spelling. But `AA` and `Aa`, which have rows side by side,
    stay apart."""
    if mode.labels.dtype != object or options.keeps(name):
        return mode
    kinds, distinct = pd.factorize(np.array([*map(plain, mode.labels)], object))
    if len(distinct) == len(kinds):
        return mode
    sizes = pd.Series(np.bincount(mode.index, minlength=len(kinds)))
    commonest = sizes.groupby(kinds).transform("idxmax").to_numpy()
    rows = np.flatnonzero((np.bincount(kinds) > 1)[kinds][mode.index])
    keys = [mode.index[rows], kinds[mode.index[rows]], *(other.index[rows] for other in others)]
    cells = pd.Series(rows).groupby(keys).size()
    together = cells.groupby(level=list(range(1, len(keys)))).transform("sum")
    met = np.minimum(cells, together - cells).groupby(level=0).sum().reindex(sizes.index)
    joins = (met < _SIDE_BY_SIDE * sizes[commonest].to_numpy()).to_numpy()
    joins = joins & ~np.array([*map(options.keeps, mode.labels)])
    for which, outcome in ((joins, f"joined. --keep {name} parts them"), (~joins, "kept apart")):
        for at in np.flatnonzero(which & (commonest != sizes.index))[:1]:
            notes.append(
                f"The {name} labels {mode.labels[at]!r} and {mode.labels[commonest[at]]!r} differ "
                f"only in letter case, spacing or punctuation. Such labels were {outcome}."
            )
    kept, index = np.unique(np.where(joins, commonest, sizes.index), return_inverse=True)
    return Mode(looked_up(index.astype(np.int32), mode.index), mode.labels[kept])


def _ticks(times: np.ndarray, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position among the sorted days or hours that occur, and those."""
    tick, hours = ("h", 1) if unit == "hour" else ("D", 24)
    step = np.timedelta64(hours, "h") // np.ones(1, times.dtype.str.replace("M", "m"))
    ticks = np.empty(len(times), np.int32)  # Dividing is several times as fast as a cast.
    np.floor_divide(times.view(np.int64), step[0], out=ticks, casting="unsafe")
    first = ticks.min()
    ticks -= first
    occurs = np.zeros(ticks.max() + 1, bool)
    occurs[ticks] = True
    found = (np.flatnonzero(occurs) + first).astype(f"datetime64[{tick}]")
    return looked_up(np.cumsum(occurs, dtype=np.int32) - 1, ticks), found


def _bulk(days: np.ndarray) -> tuple[np.datetime64, np.datetime64]:
    """The first and last day, apart from a few at either end that chance would not put there."""
    few, at = max(2, len(days) // 50), days.astype(np.int64)
    if len(days) < 4:
        return days[0], days[-1]
    few = min(few, (len(days) - 2) // 2)
    gaps = np.diff(at)
    inner = max(at[-1 - few] - at[few], 1)
    far = (gaps > max(_APART, inner)) & ((len(days) - 2) * np.log1p(gaps / (inner + 30)) > 12)
    before, after = np.flatnonzero(far[:few]), np.flatnonzero(far[::-1][:few])
    return days[before.max(initial=-1) + 1], days[-2 - after.max(initial=-1)]


def _skipped(column: pd.Series, codes: np.ndarray, hours: np.ndarray) -> np.ndarray:
    """The empty night hours across which the times' offset from UTC rises."""
    rows = np.empty(len(hours), np.int64)
    rows[codes] = np.arange(len(codes))
    written = column.iloc[rows].astype(str).str.replace(r"Z$", "+00", regex=True)
    offsets = written.str.extract(dates.OFFSET)[1].astype(float).to_numpy()
    rises = np.flatnonzero(np.diff(offsets) == 1)
    if len(rises) > len(np.unique(hours.astype("datetime64[Y]"))):  # Places in several zones.
        return hours[:0]
    gaps = [np.arange(hours[at], hours[at + 1])[1:] for at in rises]
    nights = [gap[(gap.astype(int) % 24 < 4) | (len(gap) == 1)] for gap in gaps if len(gap) < 24]
    return np.concatenate([hours[:0], *nights])


def _check_precision(column: pd.Series, name: str, unit: str) -> None:
    for row, text in column.head(1000).astype(str).str.strip().drop_duplicates().items():
        if (
            (unit != "year" and len(text) == 4 and text.isdigit())
            or (unit not in ("year", "month") and dates.is_month(text))
            or (unit in ("day", "hour") and WEEK.fullmatch(text))
        ):
            raise ValueError(
                f"row {row:,}, column {name!r}: {text!r} does not say which {unit}. "
                "Use it unbinned."
            )
