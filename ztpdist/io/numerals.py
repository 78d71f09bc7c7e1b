"""Numbers as people write them, and those that stand for "not known"."""

import re

import numpy as np

from ztpdist.io import words
from ztpdist.io.options import ReadOptions

BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?(([1-9]\d{{0,2}}([{group} '’]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[+-]?\d+)?|[+-]?inf"
    )
    for mark, group in (".,", ",.")
}


def without_codes(values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """With NaN for the numbers that stand for "not known"."""
    codes = [
        code for text in options.missing if (code := as_number(simplified(text), ".")) > -np.inf
    ]
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def simplified(text: str) -> str:
    return text if text.isdigit() else re.sub(r"\s", " ", text.lower()).replace("−", "-")


def as_number(text: str, mark: str) -> float:
    """-inf stands for text that is no number."""
    if text.isascii() and text.isdigit():
        return float(text)
    if text in words.UNKNOWN:
        return np.nan
    if not BY_DECIMAL_MARK[mark].fullmatch(text):
        return -np.inf
    return float(re.sub(rf"[^\w+{mark}-]", "", text).replace(mark, "."))
