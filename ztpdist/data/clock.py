"""Labels of time as numbers."""

import re

import numpy as np

from ztpdist.data import vocabulary
from ztpdist.data.labels import as_times

_DAY = np.timedelta64(1, "D")


def numbered(values: np.ndarray, unit: str | None) -> np.ndarray:
    """Labels as times or numbers where they can be: months and weekdays may go by name."""
    values = as_times(values)
    if values.dtype.kind not in "OU" or unit not in ("month", "day"):
        return values
    names = vocabulary.MONTHS if unit == "month" else vocabulary.WEEKDAYS
    numbers = np.array([vocabulary.place(str(value), names) for value in values])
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


def is_monthly(times: np.ndarray) -> bool:
    """Whether all fall on the same day of their months, which may be the last."""
    days = times - times.astype("datetime64[M]")
    return bool((days == days[0]).all() or ends_month(times).all())


def ends_month(times: np.ndarray) -> np.ndarray:
    """True on the last day of a month."""
    after = times.astype("datetime64[D]") + np.timedelta64(1, "D")
    return after == after.astype("datetime64[M]")


def every_number(numbers: np.ndarray) -> np.ndarray:
    """From the least to the greatest, at the widest spacing that has them all."""
    step = max(int(np.gcd.reduce(numbers - numbers.min())), 1)
    return np.arange(numbers.min(), numbers.max() + 1, step)


def every_time(times: np.ndarray) -> np.ndarray:
    """The same for times. Each day gets the times of day that any has."""
    days = times.astype("datetime64[D]")
    if is_monthly(times):
        ends = np.timedelta64(int(bool(np.ptp(times - times.astype("datetime64[M]")))), "D")
        months = (days + ends).astype("datetime64[M]")
        whole = every_number(months.astype(int)).astype("datetime64[M]") + (times[0] - months[0])
    else:
        dates = every_number(days.astype(int)).astype("datetime64[D]")
        whole = (dates[:, None] + np.unique(times - days)).ravel()
    return whole[(times.min() <= whole) & (whole <= times.max())].astype(times.dtype)
