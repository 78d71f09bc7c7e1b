"""One column of a table as labels or as numbers. The work is done once for each distinct value."""

from __future__ import annotations

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.data.files import dates

_UNKNOWN = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—", ".", "?"}
_WHOLE = re.compile(r"-?(0|[1-9]\d{0,14})([.,]0)?")
_DECIMAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.(0|\d*[1-9]))?")  # 250.10 is a code, and stays text.
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[+-]?\d+)?|[+-]?inf"
    )
    for mark, group in (".,", ",.")
}


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position among the distinct values, and those values as trimmed text."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, values = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, values = pd.factorize(column)
    return codes, [*map(_text, values.tolist()), ""]  # A missing value's code is -1.


def labels(
    column: pd.Series, name: str, unit: str | None, date_order: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the sorted labels, or -1 if it is blank, and the labels."""
    if unit is not None:
        return dates.binned(column, name, unit, date_order)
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
    if all(map(_WHOLE.fullmatch, found)):
        values = np.array([int(re.split("[.,]", text)[0]) for text in found], np.int64)
    elif all(map(_DECIMAL.fullmatch, found)) and len({float(text) for text in found}) == len(
        set(found)
    ):
        values = np.array(found, float)
    elif dates.look_like_dates(found):
        rows = column.index[np.unique(codes % len(texts), return_index=True)[1]][: len(named) + 1]
        rows = rows[np.isin(np.flatnonzero(used), named)]
        values = dates.parse(pd.Series(found, rows), name, date_order).to_numpy()
    else:
        values = np.array(found, object)
    ordered, positions = np.unique(values, return_inverse=True)
    lookup = np.full(len(texts), -1, np.int32)
    lookup[named] = positions
    return lookup[codes], ordered


def lookalikes(labels: np.ndarray) -> tuple[str, str] | None:
    """Two labels that may be one, typed twice. They may as well be two genes, or two words."""
    seen: dict[str, str] = {}
    for label in labels if labels.dtype == object else ():
        plain = " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,;")
        if seen.setdefault(plain, label) != label:
            return seen[plain], label
    return None


def holds_only_words(column: pd.Series) -> bool:
    texts = [text for text in distinct(column)[1] if text.lower() not in _UNKNOWN]
    return bool(texts) and not any(re.match(r"[-−+.,]?\d", text) for text in texts)


def numbers(
    column: pd.Series, name: str, decimal: str | None, usual: str | None, strict: bool = True
) -> np.ndarray:
    """NaN where a field is empty or says that it is missing."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    codes, texts = distinct(column)
    texts = [re.sub(r"\s", " ", text.lower()).replace("−", "-") for text in texts]
    marks = [check_choice("decimal", decimal, _NUMBERS)] if decimal else list(_NUMBERS)
    readings = {mark: np.array([_number(text, mark) for text in texts]) for mark in marks}
    if not strict:
        return np.fmax(*readings.values()).clip(0)[codes]
    unreadable = {mark: (values == -np.inf)[codes] for mark, values in readings.items()}
    valid = [mark for mark in marks if not unreadable[mark].any()]

    def at_first(rows: np.ndarray) -> str:
        row = rows.argmax()
        return f"row {column.index[row]:,}, column {name!r}: {_text(column.iloc[row])!r}"

    if not valid:
        raise ValueError(f"{at_first(min(unreadable.values(), key=np.sum))} is not a number.")
    if len(valid) == 2 and usual is None:
        differ = (np.nan_to_num(readings["."]) != np.nan_to_num(readings[","]))[codes]
        if differ.any():
            raise ValueError(
                f"{at_first(differ)} could have a decimal mark or a "
                "thousands mark. Give --decimal . or --decimal ,"
            )
    return readings[usual if usual in valid else valid[0]][codes]


def _number(text: str, mark: str) -> float:
    """-inf stands for text that is no number."""
    if text in _UNKNOWN:
        return np.nan
    if not _NUMBERS[mark].fullmatch(text):
        return -np.inf
    return float(re.sub(rf"[^\w+{mark}-]", "", text).replace(mark, "."))


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return unicodedata.normalize("NFC", str(value)).strip().strip("\ufeff\u200b\x1a")
