"""Labels of time as numbers, and on an even grid."""

from __future__ import annotations

import re

import numpy as np

from ztpdist.data.labels import as_times

_DAY = np.timedelta64(1, "D")


def numbered(values: np.ndarray, unit: str | None) -> np.ndarray:
    """Labels as times or numbers where they can be: months and weekdays may go by name."""
    values = as_times(values)
    if values.dtype.kind not in "OU" or unit not in ("month", "day"):
        return values
    from ztpdist.data.files import dates

    names = dates.MONTHS if unit == "month" else dates.WEEKDAYS
    numbers = np.array([dates.place(str(value), names) for value in values])
    return numbers if numbers.all() else values


def within(values: np.ndarray, low: int, high: int) -> bool:
    return values.dtype.kind in "iuf" and bool(((low <= values) & (values <= high)).all())


def offsets(coarser: str, unit: str | None, values: np.ndarray) -> np.ndarray | None:
    """How far each label lies past the start of the coarser unit."""
    spans = {
        ("year", "quarter"): (1, 4, np.timedelta64(3, "M")),
        ("year", "month"): (1, 12, np.timedelta64(1, "M")),
        ("month", "day"): (1, 31, _DAY),
        ("day", "hour"): (0, 24, np.timedelta64(1, "h")),
        ("hour", "minute"): (0, 59, np.timedelta64(1, "m")),
    }
    if (span := spans.get((coarser, unit or ""))) and within(values, *span[:2]):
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


def places(values: np.ndarray) -> np.ndarray:
    """Numbers and times go in their order, and anything else stays as it is."""
    ordered = values.dtype.kind in "iufMm"
    return np.argsort(np.argsort(values, kind="stable")) if ordered else np.arange(len(values))


def regular(stamps: np.ndarray) -> tuple[np.ndarray, int, tuple[float, ...]] | None:
    """The layout on an even grid of months or of seconds, unless that would be mostly empty."""
    real = ~np.isnat(stamps)
    times = stamps[real]
    days = times.astype("datetime64[D]")
    monthly = (
        np.ptp(times - times.astype("datetime64[M]")) == 0
        or (days + 1 == (days + 1).astype("datetime64[M]")).all()
    )
    ticks = (times.astype("datetime64[M]") if monthly else days).astype(np.int64)
    hours, slot = np.unique(times - days, return_inverse=True)
    step = max(int(np.gcd.reduce(ticks - ticks.min())), 1)
    columns = np.full(len(stamps), -1)
    columns[real] = (ticks - ticks.min()) // step * len(hours) + slot
    if columns.max() >= 3 * len(times) or len(np.unique(columns[real])) < len(times):
        return None
    if monthly:
        return columns, 12 // step if 12 % step == 0 and len(hours) == 1 else 1, (12 / step,)
    return columns, len(hours), tuple(len(hours) * max(d / step, 1) for d in (1, 7, 365.25))
