"""Dates as people write them, and bins of time. An order of day and month is never guessed."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.checks import check_choice

MAX_BINS = 10**6

_TIME = r"(?:[T ,]+(?P<time>\d{1,2}:\d\d.*))?"
_NUMERIC = re.compile(rf"(?P<a>\d{{1,4}})[-/.] ?(?P<b>\d{{1,2}})[-/.] ?(?P<c>\d{{1,4}})\.?{_TIME}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,2}}[a-z.]*[- ]{_MONTH}|{_MONTH} \d{{1,2}}[a-z]*)"
    rf",?[- ]\d{{2,4}}{_TIME}",
    re.IGNORECASE,
)
_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # Which fields are the year, month and day.
_UNITS = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d:?\d\d|[+-]\d\d) *$"
_MONDAY = np.timedelta64(3, "D")  # NumPy's weeks start on Thursdays.


def look_like_dates(texts: list[str]) -> bool:
    """Whether to read an unbinned column as dates. 1.2.3 is more likely a code than a date."""

    def is_date(text: str) -> bool:
        if found := _NUMERIC.fullmatch(text):
            return 4 in (len(found["a"]), len(found["c"])) or ("/" in text and len(found["c"]) == 2)
        return bool(_WORDED.fullmatch(text))

    return bool(texts) and all(map(is_date, texts))


def parse(column: pd.Series, name: str, order: str | None) -> pd.Series:
    """NaT where a field is blank. Times stay as the clock showed them, whatever their zone."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column.dt.tz_localize(None)
    texts = column.astype("string").fillna("")
    if texts.head(1000).str.contains(r"(?:Z|UTC|:\d\d(?:\.\d+)? ?[+-][\d:]+) *$").any():
        texts = texts.str.replace(_OFFSET, r"\1", regex=True)
    with suppress(ValueError):  # Arrow is ten times as fast, for a column that is all ISO 8601.
        return pd.Series(
            pa.array(texts).cast(pa.timestamp("us")).to_numpy(zero_copy_only=False), texts.index
        )
    texts = texts.str.strip()
    try:
        parsed = pd.to_datetime(texts, format="ISO8601", errors="coerce", cache=False)
        parsed = parsed.dt.tz_localize(None).astype("datetime64[us]")
    except ValueError:
        raise ValueError(f"column {name!r} mixes times with and without a time zone.") from None
    rest = texts[parsed.isna() & (texts != "")]
    if len(rest):
        firsts = rest.drop_duplicates()
        parsed[rest.index] = rest.map(_spelled(firsts, name, order).set_axis(firsts))
    return parsed


def binned(
    column: pd.Series, name: str, unit: str, order: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's bin, or -1, and the start of every bin from the first to the last."""
    times = parse(column, name, order).to_numpy()
    coarser = {"year": None, "month": r"\d{4}"}.get(unit, r"\d{4}(-\d\d)?")
    if (
        coarser
        and (short := column.head(1000).astype("string").str.fullmatch(coarser).fillna(False)).any()
    ):
        row = short.idxmax()
        raise ValueError(
            f"row {row:,}, column {name!r}: {column[row]!r} does "
            f"not say which {unit}. Use it unbinned."
        )
    shift = _MONDAY * (unit == "week")
    bins = (times + shift).astype(f"datetime64[{_UNITS[unit]}]")
    known = ~np.isnat(bins)
    if not known.any():
        return np.full(len(bins), -1, np.int32), bins[:0]
    first, last = np.nanmin(bins), np.nanmax(bins)
    if (last - first).astype(int) >= MAX_BINS:
        raise ValueError(f"column {name!r} runs from {first} to {last}: over {MAX_BINS:,} {unit}s.")
    starts = np.arange(first, last + 1).astype("datetime64[s]") - shift
    return np.where(known, (bins - first).astype(np.int64), -1).astype(np.int32), starts


def _spelled(texts: pd.Series, name: str, order: str | None) -> pd.Series:
    fields = texts.str.extract(f"^{_NUMERIC.pattern}$")
    worded = texts[texts.str.fullmatch(_WORDED.pattern, case=False)]
    from_words = pd.to_datetime(worded, format="mixed", errors="coerce")
    orders = [check_choice("date order", order, _ORDERS)] if order else ["dmy", "mdy"]
    if not order and texts.str.match(r"\d\d-\d\d-\d\d\b").all():
        orders.append("ymd")
    readings = [_in_order(fields, one).fillna(from_words) for one in orders]
    valid = [reading for reading in readings if reading.notna().all()]
    if not valid:
        row = min(readings, key=lambda reading: reading.isna().sum()).isna().idxmax()
        raise ValueError(
            f"row {row:,}, column {name!r}: {texts[row]!r} is not a date like the others."
        )
    if (differ := valid[0] != valid[-1]).any():
        raise ValueError(
            f"row {differ.idxmax():,}, column {name!r}: {texts[differ.idxmax()]!r} could be "
            "read in more than one order. Give --date-order dmy, mdy or ymd."
        )
    return valid[0]


def _in_order(fields: pd.DataFrame, order: str) -> pd.Series:
    year_first = fields.a.str.len().fillna(0) == 4
    year, month, day = (
        pd.to_numeric(fields[own].where(~year_first, fields[iso])).astype(float)
        for own, iso in zip(_ORDERS[order], "abc", strict=True)
    )
    year = year.where(year >= 100, year + np.where(year < 69, 2000, 1900))
    days = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    clocks = fields.time.fillna("00:00")
    times = pd.to_datetime("2000-01-01 " + clocks, format="mixed", errors="coerce")
    return days + (times - pd.Timestamp("2000-01-01"))
