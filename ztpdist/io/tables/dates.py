"""Dates as people write them. An order of day and month is never guessed."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.data.vocabulary import MONTHS, place
from ztpdist.io.options import ReadOptions

OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|([+-]\d\d):?(?:\d\d)?) *$"
YEAR = re.compile(r"(1[6-9]|20)\d\d")
WEEK = re.compile(r"(?i)(\d{4})[- ]?W(\d\d?)")
MONTH = re.compile(r"(?i)(\d{4})[-/m](0[1-9]|1[0-2])|(0?[1-9]|1[0-2])/(\d{4})")

_TIME = r"(?:[T ,]+(?P<time>\d{1,2}:\d\d.*))?"
_NUMERIC = re.compile(rf"(?P<a>\d{{1,4}})[-/.] ?(?P<b>\d{{1,2}})[-/.] ?(?P<c>\d{{1,4}})\.?{_TIME}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WORDED = re.compile(
    rf"(?:[a-z]+,? )?(?:\d{{1,2}}[a-z.]*[- ]{_MONTH}|{_MONTH} \d{{1,2}}[a-z]*)"
    rf",?[- ]\d{{2,4}}{_TIME}",
    re.IGNORECASE,
)
_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # Which fields are the year, month and day.
_NAMED_MONTH = re.compile(rf"(?i){_MONTH}[- /]\d{{4}}|\d{{4}}[- /]{_MONTH}")


def is_date(text: str) -> bool:
    """1.2.3 is more likely a code."""
    if found := _NUMERIC.fullmatch(text):
        return 4 in (len(found["a"]), len(found["c"])) or ("/" in text and len(found["c"]) == 2)
    return is_month(text) or bool(_WORDED.fullmatch(_in_english(text)))


def is_month(text: str) -> bool:
    if MONTH.fullmatch(text):
        return bool(YEAR.search(text))
    named = _NAMED_MONTH.fullmatch(english := _in_english(text))
    return bool(named and place(re.sub(r"[\W\d]", "", english), MONTHS))


def look_like_dates(texts: list[str], form: str | None) -> bool:
    """Whether to read an unbinned column as dates."""
    if not texts or (form and _formatted(pd.Series(texts), form).notna().all()):
        return bool(texts)
    seasons = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", text) for text in texts)  # As in 2010-11.
    return all(map(is_date, texts)) and not all(s and int(s[1]) + 1 == int(s[2]) for s in seasons)


def if_plain(column: pd.Series) -> pd.Series:
    """As times if it is all ISO 8601 with no zone, which Arrow reads ten times as fast."""
    if isinstance(column.dtype, pd.ArrowDtype | pd.StringDtype):
        with suppress(ValueError, NotImplementedError):
            if (texts := pa.array(column)).type in (pa.string(), pa.large_string()):
                times = texts.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
                return pd.Series(times, column.index, copy=False)
    return column


def calendar(times: np.ndarray) -> list[np.ndarray]:
    """What a column beside the dates may repeat of them."""
    at = pd.DatetimeIndex(times)
    parts = [at.year, at.quarter, at.month, at.day, at.day_of_year, at.day_of_week, at.hour]
    starts = [at.to_period(unit).start_time for unit in "YMWD"]
    iso = at.isocalendar().to_numpy(int).T
    return [np.asarray(part) for part in (*parts, *starts, *iso)]


def parse(column: pd.Series, name: str, options: ReadOptions) -> pd.Series:
    """NaT where a field is blank. Times stay as the clock showed them, whatever their zone."""
    if pd.api.types.is_datetime64_any_dtype(column):
        return column if column.dt.tz is None else column.dt.tz_localize(None)
    texts = column.astype("string").fillna("")
    if texts.head(1000).str.contains(r"(?:Z|UTC|:\d\d(?:\.\d+)? ?[+-][\d:]+) *$").any():
        texts = texts.str.replace(OFFSET, r"\1", regex=True)
    if options.date_format and (given := _formatted(texts, options.date_format)).notna().any():
        if (bad := given.isna() & (texts != "")).any():
            raise ValueError(f"{_at(bad, texts, name)} does not fit --date-format.")
        return given
    if (plain := if_plain(texts)) is not texts:
        return plain
    texts = texts.str.strip()
    try:
        parsed = pd.to_datetime(texts, format="ISO8601", errors="coerce", cache=False)
        parsed = parsed.dt.tz_localize(None).astype("datetime64[us]")
    except ValueError:
        raise ValueError(f"column {name!r} mixes times with and without a time zone.") from None
    rest = texts[parsed.isna() & (texts != "")]
    if len(rest):
        firsts = rest.drop_duplicates()
        parsed[rest.index] = rest.map(_spelled(firsts, name, options.date_order).set_axis(firsts))
    return parsed


def _at(rows: pd.Series, texts: pd.Series, name: str) -> str:
    return f"row {rows.idxmax():,}, column {name!r}: {texts[rows.idxmax()]!r}"


def _formatted(texts: pd.Series, form: str) -> pd.Series:
    bare = texts.str.strip().str.replace(OFFSET, r"\1", regex=True) if "%z" in form else texts
    times = pd.to_datetime(bare.str.strip(), format=form.replace("%z", "").strip(), errors="coerce")
    if "%y" in form:
        shift = _with_century(times.dt.year % 100) - times.dt.year
        for years in (-100, 100):
            times = times.mask(shift == years, times + pd.DateOffset(years=years))
    return times.astype("datetime64[us]")


def _with_century(year: pd.Series) -> pd.Series:
    """Counts are of the past, and a run of two-digit years is not torn a century apart."""
    short = year[year < 100]
    full = short + np.where(short <= pd.Timestamp.now().year % 100 + 1, 2000, 1900)
    if short.max() - short.min() < full.max() - full.min():
        full = short + 1900
    return year.mask(year < 100, full)


def _in_english(text: str) -> str:
    def name(word: re.Match) -> str:
        return MONTHS[month - 1][:3] if (month := place(word[0], MONTHS)) else word[0]

    return re.sub(r"[^\W\d]{3,}\.?", name, text.replace(" de ", " "))


def _period(text: str) -> str | None:
    """A week's or a month's first day, or a date in words, in a form that pandas reads."""
    if week := WEEK.fullmatch(text):
        with suppress(ValueError):
            return date.fromisocalendar(int(week[1]), int(week[2]), 1).isoformat()
    if month := MONTH.fullmatch(text):
        return f"{month[1] or month[4]}-{month[2] or month[3]}-01"
    english = _in_english(text)
    return english if _WORDED.fullmatch(english) or is_month(english) else None


def _spelled(texts: pd.Series, name: str, order: str | None) -> pd.Series:
    fields = texts.str.extract(f"^{_NUMERIC.pattern}$")
    worded = texts[fields.a.isna()].astype(object).map(_period)
    from_words = pd.to_datetime(worded, format="mixed", errors="coerce")
    if not worded.str.contains(r"\d{4}", na=True).any():
        early = _with_century(from_words.dt.year % 100) < from_words.dt.year
        from_words = from_words.mask(early, from_words - pd.DateOffset(years=100))
    orders = [order] if order else ["dmy", "mdy", "ymd"]
    readings = {one: _in_order(fields, one).fillna(from_words) for one in orders}
    valid = {one: reading for one, reading in readings.items() if reading.notna().all()}
    if not valid:
        nearest = min(readings.values(), key=lambda reading: reading.isna().sum())
        raise ValueError(
            f"{_at(nearest.isna(), texts, name)} is not a date like the others. "
            "--date-format says how they are written."
        )
    # 13/03/21 is seldom year-first, unless it has dashes or the dates then lie closer together.
    spans = {one: reading.max() - reading.min() for one, reading in valid.items()}
    first = next(iter(valid))
    dashed = texts.str.match(r"\d\d-\d\d-\d\d\b").all()
    if first != "ymd" and "ymd" in valid and not dashed and spans["ymd"] >= spans[first]:
        del valid["ymd"]
    for reading in valid.values():
        if (differ := reading != valid[first]).any():
            raise ValueError(
                f"{_at(differ, texts, name)} could be read in more than one order. "
                "Give --date-order dmy, mdy or ymd, or a --date-format."
            )
    return valid[first]


def _in_order(fields: pd.DataFrame, order: str) -> pd.Series:
    year_first = fields.a.str.len().fillna(0) == 4
    year, month, day = (
        pd.to_numeric(fields[own].where(~year_first, fields[iso])).astype(float)
        for own, iso in zip(_ORDERS[order], "abc", strict=True)
    )
    year = _with_century(year)
    days = pd.to_datetime({"year": year, "month": month, "day": day}, errors="coerce")
    clocks = fields.time.fillna("00:00")
    times = pd.to_datetime("2000-01-01 " + clocks, format="mixed", errors="coerce")
    return days + (times - pd.Timestamp("2000-01-01"))
