"""One column of a table as labels or as numbers. The work is done once for each distinct value."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.data import vocabulary
from ztpdist.data.cells import looked_up
from ztpdist.data.time_modes import is_not_when, named_unit
from ztpdist.io import words
from ztpdist.io.numerals import BY_DECIMAL_MARK, as_number, simplified, without_codes
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import dates

_SCATTER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, as in Fibonacci hashing.
_BOUND = re.compile(r"(<|<=|≤|(\d{1,9}) ?(?:-|–|to)) ?(\d{1,9})")
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0)?")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?")  # 250.10 is a code, and stays text.


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the distinct values, and those values as trimmed text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, values = pd.factorize(column)
    return codes, [*map(_text, values.tolist()), ""]  # A missing value's code is -1.


def codes(column: pd.Series) -> np.ndarray:
    """A number for each row, which is the same where the values are."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy()
    return pd.factorize(column)[0]


def hashed(frame: pd.DataFrame, positions: Iterable[int], kind: str = "u8") -> np.ndarray:
    """A number for each row's labels. A smaller `kind` gives its last bits, and is quicker."""
    keys = np.zeros(len(frame), kind)
    for at in positions:
        own = frame[at].array.asi8 if frame[at].dtype.kind == "M" else codes(frame[at])
        # The last bits of a time are mostly 0.
        keys += (own ^ (own >> 24) if frame[at].dtype.kind == "M" else own).astype(kind)
        keys *= np.array(_SCATTER, "u8").astype(kind)
    return keys


def texts(column: pd.Series) -> np.ndarray:
    codes, found = distinct(column)
    return np.array(found, object)[codes]


def compact(
    frame: pd.DataFrame, positions: Collection[int], binned: Collection[int]
) -> pd.DataFrame:
    """Encode these columns once, so that every later look at them is quick."""

    def encode(at: int) -> pd.Series:
        column = dates.if_plain(frame[at]) if at in binned else frame[at]
        if column.dtype.kind == "M" or isinstance(column.dtype, pd.CategoricalDtype):
            return column
        if column.dtype == pd.ArrowDtype(pa.string()):  # pandas would copy the codes in 64 bits.
            return pa.array(column).dictionary_encode().to_pandas().set_axis(column.index)
        return pd.Series(pd.Categorical.from_codes(*pd.factorize(column.array)), column.index)

    with ThreadPoolExecutor() as pool:  # Arrow releases the interpreter's lock.
        encoded = dict(zip(positions, pool.map(encode, positions), strict=True))
    return pd.DataFrame({at: encoded.get(at, frame[at]) for at in frame.columns}, copy=False)


def labels(column: pd.Series, name: str, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the sorted labels, or -1 if it is blank, and the labels."""
    codes, texts = distinct(column)
    used = np.zeros(len(texts), bool)
    used[codes] = True
    named = np.flatnonzero(used & np.array([bool(text) for text in texts]))
    found = [texts[at] for at in named]
    if torn := next((text for text in found if re.search(r"[\t;,].*\n|\n.*[\t;,]", text)), None):
        row = column.index[(codes == texts.index(torn)).argmax()]
        raise ValueError(
            f"row {row:,}, column {name!r}: a quote runs over several rows. "
            "Put a label that holds a quote in quotes, and double the one inside."
        )
    if dates.look_like_dates(found, name, options):
        rows = np.empty(len(texts), np.int64)
        rows[codes[::-1]] = column.index[::-1]  # The first with each text, for messages.
        values = dates.parse(pd.Series(found, rows[named]), name, options).to_numpy()
    elif all(map(_WHOLE.fullmatch, found)):
        values = np.array([int(re.split("[.,]", text)[0]) for text in found], np.int64)
    elif all(map(_DECIMAL.fullmatch, found)) and len({float(text) for text in found}) == len(
        set(found)
    ):
        values = np.array(found, float)
    else:
        values = np.array(found, object)
    if not options.keeps(name):
        _check_is_no_time(values, name)
    ordered, positions = np.unique(values, return_inverse=True)
    if ordered.dtype == object:
        order = _natural_order(ordered.tolist())
        ordered, positions = ordered[order], np.argsort(order)[positions]
    lookup = np.full(len(texts), -1, np.int32)
    lookup[named] = positions
    return looked_up(lookup, codes), ordered


def _check_is_no_time(values: np.ndarray, name: str) -> None:
    """Refuse labels that are nearly times, which would be fitted as if they had no order."""
    if values.dtype == object and named_unit(name):
        odd = [text for text in values if not re.search(r"\d", text)]
        if 0 < 5 * len(odd) < len(values):
            raise ValueError(
                f"the {name} {odd[0]!r} is no number like the others. --missing leaves its rows "
                f"out, and --keep {name} reads them all as plain labels."
            )
    elif values.dtype.kind in "if" and len(values) >= 14 and not is_not_when(name):
        is_even = np.ptp(np.diff(np.sort(values))) < 1e-3
        if is_even and values.min() > 36_525 and values.max() < 50_000:  # From 2000 to 2036.
            raise ValueError(
                f"the labels of {name} look like a spreadsheet's numbers for dates. {name}:day or "
                f"{name}:hour reads them as dates, and --keep {name} as plain numbers."
            )


def _natural_order(texts: list[str]) -> np.ndarray:
    """Plot 2 comes before plot 10, and January before April."""
    for kind in (vocabulary.MONTHS, vocabulary.WEEKDAYS):
        if 1 < len(texts) <= 12 and (places := vocabulary.places(texts, kind)):
            return np.argsort(places, kind="stable")
    keys = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), text) for text in texts]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), int)


def is_empty(column: pd.Series) -> bool:
    return not re.match(r"\d", _text(column.iloc[0])) and not any(distinct(column)[1])


def holds_only_words(column: pd.Series, options: ReadOptions) -> bool:
    unknown = {*words.UNKNOWN, *map(simplified, options.missing)}
    if re.match(r"\d", _text(column.iloc[0])):
        return False
    texts = [text for text in distinct(column)[1] if simplified(text) not in unknown]
    return bool(texts) and not any(re.match(r"[-−+.,<>≤≥]? ?\d|=", text) for text in texts)


def numbers(
    column: pd.Series, name: str, options: ReadOptions, usual: str | None, strict: bool = True
) -> np.ndarray:
    """NaN where a field is empty or says that it is missing. Unless `strict`, words are -inf."""
    missing = set(map(simplified, options.missing))
    if pd.api.types.is_numeric_dtype(column):
        return without_codes(column.to_numpy(float, na_value=np.nan), options)
    codes, texts = distinct(column)
    texts = ["" if text in missing else text for text in map(simplified, texts)]
    marks = [options.decimal] if options.decimal else list(BY_DECIMAL_MARK)
    readings = {mark: np.array([as_number(text, mark) for text in texts]) for mark in marks}
    readings = {mark: without_codes(values, options) for mark, values in readings.items()}
    if not strict:
        return np.max(list(readings.values()), axis=0)[codes]
    unreadable = {mark: (values == -np.inf)[codes] for mark, values in readings.items()}
    valid = [mark for mark in marks if not unreadable[mark].any()]

    def at_first(rows: np.ndarray) -> str:
        row = rows.argmax()
        return f"row {column.index[row]:,}, column {name!r}: {_text(column.iloc[row])!r}"

    if not valid:
        if (formulas := np.array([text == words.FORMULA for text in texts])[codes]).any():
            raise ValueError(
                f"{at_first(formulas)} was never calculated. Open the workbook in a spreadsheet "
                "program and save it, or leave the column out with --ignore."
            )
        raise ValueError(
            f"{at_first(min(unreadable.values(), key=np.sum))} is not a number. "
            "If it stands for 'not known', give it to --missing."
        )
    if len(valid) == 2 and usual is None:
        differ = (np.nan_to_num(readings["."]) != np.nan_to_num(readings[","]))[codes]
        if differ.any():
            raise ValueError(
                f"{at_first(differ)} could have a decimal mark or a "
                "thousands mark. Give --decimal . or --decimal ,"
            )
    if len(valid) == 1 and usual is None:
        options.settled["decimal"] = valid[0]
    return looked_up(readings[usual if usual in valid else valid[0]], codes)


def without_marks(column: pd.Series, options: ReadOptions, usual: str | None) -> pd.Series:
    """A column of counts. Those that other programs would misread become plain digits."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    codes, texts = distinct(column)
    marks, plain = list(filter(None, (options.decimal, usual, *BY_DECIMAL_MARK))), {}
    for code, text in enumerate(texts):
        readings = () if text.isdigit() else (as_number(simplified(text), mark) for mark in marks)
        value = next((value for value in readings if value.is_integer()), None)
        if value is not None and pd.to_numeric(text, errors="coerce") != value:
            plain[code] = f"{value:.0f}"
    written = pd.Series(codes, column.index).map(plain)
    return column.mask(written.notna(), written) if plain else column


def bounds(options: ReadOptions) -> dict[str, tuple[int, int]]:
    """The spellings of "not known" that give a least and a greatest count: <5, ≤4 and 1-4."""
    found = (_BOUND.fullmatch(simplified(text)) for text in options.missing)
    return {
        m[0]: (int(m[2] or 0), max(int(m[3]) - (m[1] == "<"), int(m[2] or 0))) for m in found if m
    }


def ranges(column: pd.Series, known: dict[str, tuple[int, int]]) -> np.ndarray:
    """Each row's least and greatest count. Without a bound, they are 0 and infinity."""
    codes, texts = distinct(column)
    return np.array([known.get(simplified(text), (0, np.inf)) for text in texts], float)[codes].T


def _text(value: object) -> str:
    if type(value) is str and value.isascii():
        return value.strip().strip("\x1a")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip().strip("\ufeff\u200b\x1a")
