"""Dates as people write them. An order of day and month is never guessed."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.data import vocabulary
from ztpdist.data.time_modes import WEEK, is_not_when, named_unit
from ztpdist.io.options import ReadOptions

OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|([+-]\d\d):?(?:\d\d)?) *$"
YEAR = re.compile(r"(1[6-9]|20)\d\d")

_WORD = r"[^\W\d_]+\.?"
_NAME, _DAY = rf"(?P<name>{_WORD})", r"(?P<day>\d\d?)(?:\.|st|nd|rd|th|er|º)?"
_WEEKDAY, _GAP = rf"(?:{_WORD}(?:-feira)?,? )?", r"(?:,? |-|/| de )"
_TIME = (
    rf"(?:(?:T|,? +|,| {_WORD} )(?P<hour>\d\d?)[:.h](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d(?:\.\d+)?))? ?(?:(?P<half>[ap])\.?m\.?|uhr)?"
    r"(?: ?[-–] ?\d\d?:\d\d)?)?"
)
_FULL_YEAR = r"(?P<year>(?:1[6-9]|20)\d\d)"
_DAYS = [
    rf"{_WEEKDAY}(?P<a>\d{{1,4}})[-/.年] ?(?P<b>\d\d?)[-/.月] ?(?P<c>\d{{1,4}})[.日]?{_TIME}",
    rf"{_WEEKDAY}{_DAY}{_GAP}?{_NAME}{_GAP}?(?P<year>\d{{4}}|\d\d)\.?{_TIME}",
    rf"{_WEEKDAY}{_NAME}{_GAP}{_DAY}{_GAP}(?P<year>\d{{4}}|\d\d){_TIME}",
    rf"{_FULL_YEAR}\.?{_GAP}{_NAME}{_GAP}{_DAY}{_TIME}",
    rf"{_FULL_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-2]\d|3[01]){_TIME}",
]
_MONTHS = [
    rf"{_FULL_YEAR}[-/m](?P<month>0[1-9]|1[0-2])",
    rf"(?P<month>0?[1-9]|1[0-2])/{_FULL_YEAR}",
    rf"{_NAME}{_GAP}{_FULL_YEAR}",
    rf"{_FULL_YEAR}{_GAP}{_NAME}",
]
_FORMS = [re.compile(form, re.IGNORECASE) for form in (*_DAYS, *_MONTHS)]
_FIELDS = ["a", "b", "c", "year", "month", "name", "day", "hour", "minute", "second", "half"]
_ORDERS = {"dmy": "cba", "mdy": "cab", "ymd": "abc"}  # Which fields are the year, month and day.
# Numbers that stand for times from about 1970 on: their range, their unit in seconds, and their 0.
_SERIALS = [(25e3, 6e4, 86400, "1899-12-30"), (1e8, 3e9, 1, "1970"), (1e11, 3e12, 1e-3, "1970")]


def _fields(text: str) -> dict[str, str]:
    text = re.sub(OFFSET, r"\1", " ".join(text.split()))
    return next((found.groupdict() for form in _FORMS if (found := form.fullmatch(text))), {})


def is_date(text: str) -> bool:
    """1.2.3 is more likely a code."""
    fields = _fields(text)
    if "a" in fields:
        return 4 in (len(fields["a"]), len(fields["c"])) or ("/" in text and len(fields["c"]) == 2)
    return bool(
        vocabulary.readings([fields["name"]], vocabulary.MONTHS) if "name" in fields else fields
    )


def is_month(text: str) -> bool:
    return is_date(text) and not {"a", "day"} & set(_fields(text))


def look_like_dates(texts: list[str], name: str, options: ReadOptions) -> bool:
    """Whether a column that is not in bins is meant as dates, even if some cannot be read."""
    form = options.date_format
    if not texts or (form and _formatted(pd.Series(texts), form).notna().all()):
        return bool(texts)
    some = texts[:: len(texts) // 200 + 1]
    seasons = (re.fullmatch(r"\d\d(\d\d)[-/](\d\d)", text) for text in some)  # As in 2010-11.
    if all(season and int(season[1]) + 1 == int(season[2]) for season in seasons):
        return False
    share = sum(map(is_date, some)) / len(some)
    if options.keeps(name):
        return share == 1 and all(map(is_date, texts))
    is_named, is_numbered = named_unit(name) in ("date", "day", "slot"), some[0].isdigit()
    if (is_named and share > 0.5) or share == 1 or (share > 0.8 and not is_numbered):
        return is_named or not (is_numbered and is_not_when(name))
    if is_named and _from_serials(pd.Series(some)) is not None:
        return True
    # Such as Jan-24, which may be a month or a day. But Set 1 and Set 2 are not in September.
    if all(re.fullmatch(rf"{_WORD}[-/ ]\d\d?|\d\d?\.?[-/ ]{_WORD}", text) for text in some):
        words = {re.sub(r"[\W\d]", "", text) for text in some}
        return (is_named or len(words) > 2) and bool(vocabulary.readings(words, vocabulary.MONTHS))
    return all(_is_shaped_like_a_date(text, is_named) for text in some)


def _is_shaped_like_a_date(text: str, is_named: bool) -> bool:
    """Such as `3 Ionawr 2024` or, under a name for dates, `2024_01_03`."""
    is_period = re.search(r"(?i)\d[- ]?[WQ]\d", text)
    if len(re.findall(r"\d+", text)) < 2 or not YEAR.search(text) or is_period:
        return False
    return is_named or (text[0].isdigit() and "name" in _fields(text))


def if_plain(column: pd.Series) -> pd.Series:
    """As times if it is all ISO 8601 with no zone, which Arrow reads ten times as fast."""
    if isinstance(column.dtype, pd.ArrowDtype | pd.StringDtype):
        with suppress(ValueError, NotImplementedError):
            if (texts := pa.array(column)).type in (pa.string(), pa.large_string()):
                texts[:100].cast(pa.timestamp("us"))  # A cast that fails is slow.
                times = texts.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
                return pd.Series(times, column.index, copy=False)
    return column


def parse(column: pd.Series, name: str, options: ReadOptions, binned: bool = False) -> pd.Series:
    """NaT where a field is blank. Times stay as the clock showed them, whatever their zone.

    Times that run to 24:00 mark the ends of their steps. If `binned`, they move just inside them.
    """
    if pd.api.types.is_datetime64_any_dtype(column):
        return column if column.dt.tz is None else column.dt.tz_localize(None)
    texts = column.astype("string").fillna("")
    if texts.head(1000).str.contains(r"(?:Z|UTC|:\d\d(?:\.\d+)? ?[+-][\d:]+) *$").any():
        texts = texts.str.replace(OFFSET, r"\1", regex=True)
    if not options.date_format and (plain := if_plain(texts)) is not texts:
        return plain
    codes, _ = pd.factorize(texts)
    texts = texts.drop_duplicates().str.strip()
    midnight = texts.str.contains(r"[ T]24:00")
    early = texts.str.replace(r"([ T])24:00", r"\g<1>00:00", regex=True)
    times = _distinct_times(early, name, options) + pd.to_timedelta(midnight.astype(int), "D")
    times -= pd.Timedelta(seconds=int(binned and midnight.any()))
    return pd.Series(times.to_numpy("datetime64[us]")[codes], column.index)


def _distinct_times(texts: pd.Series, name: str, options: ReadOptions) -> pd.Series:
    if options.date_format and (given := _formatted(texts, options.date_format)).notna().any():
        if (bad := given.isna() & (texts != "")).any():
            raise ValueError(f"{_at(bad, texts, name)} does not fit --date-format.")
        return given
    if (serials := _from_serials(texts)) is not None:
        return serials
    try:
        times = pd.to_datetime(texts, format="ISO8601", errors="coerce", cache=False)
        times = times.dt.tz_localize(None).astype("datetime64[us]")
    except ValueError:
        raise ValueError(f"column {name!r} mixes times with and without a time zone.") from None
    if (rest := times.isna() & (texts != "")).any():
        read = _from_weeks if WEEK.fullmatch(texts[rest].iloc[0]) else _spelled
        times[rest] = read(texts[rest], name, options).to_numpy("datetime64[us]")
    return times


def _at(rows: pd.Series, texts: pd.Series, name: str) -> str:
    at = int(np.argmax(rows))
    return f"row {texts.index[at]:,}, column {name!r}: {texts.iloc[at]!r}"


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


def _from_serials(texts: pd.Series) -> pd.Series | None:
    """A spreadsheet's numbers of days, or Unix times, if that is what they all are."""
    if not re.fullmatch(r"\d{5,13}([.,]\d*)?", texts.iloc[0]):
        return None
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(float)
    for low, high, seconds, origin in _SERIALS:
        if (numbers.between(low, high) | (texts == "")).all():
            return pd.Timestamp(origin) + pd.to_timedelta((numbers * seconds).round(), "s")
    return None


def _from_weeks(texts: pd.Series, name: str, options: ReadOptions) -> pd.Series:
    """The Monday of each week. Week 1 holds 4 January, but the CDC's weeks begin on Sunday.

    So the calendars differ in which years have a week 53. The one that fits leaves the least gap.
    """
    year, week = texts.str.extract(f"(?i)^{WEEK.pattern[4:]}$").astype(float).T.to_numpy()
    readings = {}
    for calendar in [options.weeks] if options.weeks else ["iso", "cdc"]:
        first, following = (
            (
                fourth := pd.to_datetime(
                    {"year": year + ahead, "month": 1, "day": 4}, errors="coerce"
                )
            )
            - pd.to_timedelta(
                (fourth.dt.day_of_week + (calendar == "cdc")) % 7 - (calendar == "cdc"), "D"
            )
            for ahead in (0, 1)
        )
        mondays = first + pd.to_timedelta(week - 1, "W")
        readings[calendar] = mondays.where((first <= mondays) & (mondays < following))
    best = min(
        readings, key=lambda c: (readings[c].isna().sum(), readings[c].max() - readings[c].min())
    )
    if (bad := readings[best].isna()).any():
        raise ValueError(f"{_at(bad, texts, name)} is no week of the {best.upper()} calendar.")
    options.settled["weeks"] = best
    return readings[best]


def _spelled(texts: pd.Series, name: str, options: ReadOptions) -> pd.Series:
    fields = pd.DataFrame([_fields(text) for text in texts], columns=_FIELDS, dtype=object)
    numbers = fields.drop(columns=["name", "half"]).astype(float)
    names = fields.name.dropna().unique().tolist()
    months = vocabulary.places(names, vocabulary.MONTHS)
    months = months or [vocabulary.place(word, vocabulary.MONTHS) for word in names]
    numbers["month"] = numbers.month.fillna(
        fields.name.map(dict(zip(names, months, strict=True))).astype(float)
    )
    hour = numbers.hour.mask(
        fields.half.notna(), numbers.hour % 12 + 12 * fields.half.isin(["p", "P"])
    )
    seconds = (3600 * hour + 60 * numbers.minute + numbers.second.fillna(0)).fillna(0)
    clock = pd.to_timedelta(seconds.where(seconds <= 86400), "s")

    def in_order(order: str) -> pd.Series:
        year, month, day = (
            numbers[own].mask(numbers.a >= 1000, numbers[iso]).fillna(numbers[part])
            for own, iso, part in zip(_ORDERS[order], "abc", ("year", "month", "day"), strict=True)
        )
        parts = {"year": _with_century(year), "month": month, "day": day.fillna(1)}
        return pd.to_datetime(parts, errors="coerce") + clock

    readings = {
        one: in_order(one) for one in ([options.date_order] if options.date_order else _ORDERS)
    }
    valid = {one: reading for one, reading in readings.items() if reading.notna().all()}
    if not valid:
        nearest = min(readings.values(), key=lambda reading: reading.isna().sum())
        raise ValueError(
            f"{_at(nearest.isna(), texts, name)} is not a date like the others. --date-format "
            f"says how they are written, and --keep {name} reads them as plain labels."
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
    if len(valid) == 1:
        options.settled["date_order"] = first
    return valid[first]
