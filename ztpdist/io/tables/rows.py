"""Which of a table's rows hold data."""

import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ztpdist.checks import suggest
from ztpdist.data.cells import looked_up
from ztpdist.data.time_modes import named_unit
from ztpdist.io.formats.sheets import ROWS_A_FILE
from ztpdist.io.tables import columns, dates
from ztpdist.io.words import FOOTNOTE, UNKNOWN

_FOOTER_WITHIN = 30


def chosen(
    frame: pd.DataFrame, header: list[str], where: Mapping[int, Sequence[str]]
) -> np.ndarray:
    """True for the rows that have one of the values asked for in each column."""
    keep = np.ones(len(frame), bool)
    for at, values in where.items():
        codes, texts = columns.distinct(frame[at])
        texts = [re.sub(r" 00:00:00$|(?<=\d)\.0$", "", text) for text in texts]
        wanted = np.zeros(len(texts), bool)
        for value in (re.sub(r" 00:00:00$|(?<=\d)\.0$", "", value) for value in values):
            same = [text == value for text in texts]
            same = same if any(same) else [text.casefold() == value.casefold() for text in texts]
            if not any(same):
                known = suggest(value, list(filter(None, texts[:60])))
                raise ValueError(f"no row has the {header[at]} {value!r} of --where. {known}")
            wanted |= same
        keep &= wanted[codes]
    if where and not keep.any():
        raise ValueError("no row meets all the conditions of --where.")
    return keep


def data_rows(
    frame: pd.DataFrame,
    header: list[str],
    at_modes: list[int],
    at_counts: list[int],
    binned: set[int],
    missing: Sequence[str],
    notes: list[str],
) -> tuple[pd.DataFrame, int]:
    """Without empty rows, repeats of the header, footnotes, and rows that lack a label."""
    timed = binned | {at for at in at_modes if is_time(frame[at], header[at])}
    # NA may be Namibia, but it is no hour.
    unknown = [*UNKNOWN, *map(str.casefold, missing)]
    blanks = [_says(frame[at], *unknown if at in timed else [""]) for at in at_modes]
    unlabelled = np.logical_or.reduce(blanks)
    suspects = frame[unlabelled]
    empty = _all_say(suspects, [""] * len(header))
    left_out = int((~empty).sum())
    if left_out:
        row = suspects.index[~empty][0]
        names = [
            header[at]
            for at, blank in zip(at_modes, blanks, strict=True)
            if blank[unlabelled][~empty].any()
        ]
        notes.append(
            f"{left_out:,} rows have a blank {' or '.join(names)} "
            f"and were left out, from row {row:,}."
        )

    repeats = _says(frame[at_modes[0]], header[at_modes[0]].casefold())
    repeats[repeats] = _all_say(frame[repeats], header)  # One export was pasted below another.
    keep = ~(unlabelled | repeats)
    if not keep.any():
        blank = [header[at] for at, rows in zip(at_modes, blanks, strict=True) if rows.all()]
        if left_out and blank:
            raise ValueError(f"the column {blank[0]!r} is empty.")
        raise ValueError("no row below the header has a label for every mode.")
    frame = frame if keep.all() else frame[keep]
    files = np.arange(frame.index[0] // ROWS_A_FILE, frame.index[-1] // ROWS_A_FILE + 2)
    edges, keep = (
        np.unique(frame.index.searchsorted(files * ROWS_A_FILE)),
        np.ones(len(frame), bool),
    )
    for start, stop in itertools.pairwise(edges):
        if footer := _footer(frame.iloc[start:stop], min(at_modes), at_counts):
            keep[stop - footer : stop] = False
    if keep.all():
        return frame, left_out
    notes.append(f"Footnotes were left out, from row {frame.index[keep.argmin()]:,}.")
    return frame[keep], left_out + int((~keep).sum())


def is_time(column: pd.Series, name: str) -> bool:
    some = columns.texts(column.head(5).astype(object))
    numbered = any(re.search(r"\d", text) for text in some)
    return bool(named_unit(name) and numbered) or any(map(dates.is_date, some))


def _says(column: pd.Series, *words: str) -> np.ndarray:
    """True for the rows that hold one of these lower-case words, once trimmed."""
    if column.dtype.kind in "iufM":
        return column.isna().to_numpy() & ("" in words)
    codes, texts = columns.distinct(column)
    found = np.array([text.casefold() in words for text in texts])
    return looked_up(found, codes) if found[:-1].any() else (codes < 0) & found[-1]


def _all_say(frame: pd.DataFrame, words: list[str]) -> np.ndarray:
    """True for the rows that hold each column's word."""
    found = np.ones(len(frame), bool)
    for at in frame.columns if len(frame) else ():
        found &= _says(frame[at], words[at].casefold())
    return found


def _footer(frame: pd.DataFrame, at_label: int, at_counts: list[int]) -> int:
    """How many of the last rows are remarks: without counts, and set apart or unlike labels."""
    tail = frame.iloc[np.r_[0, max(1, len(frame) - _FOOTER_WITHIN) : len(frame)]]
    labels, *counts = (columns.texts(tail[at].astype(object)) for at in (at_label, *at_counts[:50]))
    digits = [[bool(re.match(r"[<≤]? ?\d", text)) for text in column] for column in counts]
    numbers = np.array(digits, bool).reshape(-1, len(tail)).sum(axis=0)
    after_gap = np.r_[False, False, np.diff(tail.index[1:]) > 1][: len(tail)]
    for row in range(1, len(tail)):
        remark = bool(FOOTNOTE.match(labels[row])) and not any(map(FOOTNOTE.match, labels[:row]))
        apart = after_gap[row] and not after_gap[:row].any()
        if not counts:
            found = remark and apart
        elif numbers[row:].any():  # "Source: the city, 2024" spills into the next column.
            found = remark and numbers[row:].max() < len(counts) and numbers[row:].sum() == 1
        else:
            dated = all(re.search(r"^\d|\d{4}$", label) for label in labels[:row])
            spelled = (
                len(labels[row].split()) > max(len(label.split()) for label in labels[:row]) + 2
            )
            found = remark or apart or spelled or (dated and not re.search(r"\d", labels[row]))
        if found:
            return len(tail) - row
    return 0
