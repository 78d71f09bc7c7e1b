"""Which of a table's rows hold data."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from ztpdist.data.files import columns

TOTALS = ("total", "totals", "grand total", "sum")


def data_rows(
    frame: pd.DataFrame, header: list[str], at_modes: list[int], notes: list[str]
) -> tuple[pd.DataFrame, int]:
    """Without empty rows, repeats of the header, totals, and rows that lack a label."""

    says = {at: _matcher(frame[at]) for at in at_modes}
    blanks = [says[at]("") for at in at_modes]
    unlabelled = np.logical_or.reduce(blanks)
    suspects = frame[unlabelled]
    empty = np.logical_and.reduce([_matcher(suspects[at])("") for at in frame.columns])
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

    repeats = says[at_modes[0]](header[at_modes[0]].casefold())
    for at in frame.columns if repeats.any() else ():
        repeats = repeats & _matcher(frame[at])(header[at].casefold())
    keep = ~(unlabelled | repeats)
    others = [at for at in frame.columns if at not in at_modes]
    if others:
        # A footer: the last rows, with nothing beyond their first label.
        while (
            keep.any()
            and len(at_modes) == 1
            and _is_footer(frame, last := np.flatnonzero(keep)[-1], at_modes[0], others)
        ):
            notes.append(
                f"Row {frame.index[last]:,} holds no counts, and was left out as a footnote."
            )
            keep[last], left_out = False, left_out + 1
        for at in at_modes:
            if (totals := keep & says[at](*TOTALS)).any() and _sums_the_rest(
                frame, totals, keep, others
            ):
                notes.append(
                    f"{totals.sum():,} rows are totals of {header[at]}, and were left out."
                )
                keep, left_out = keep & ~totals, left_out + int(totals.sum())
    if not keep.any():
        blank = [header[at] for at, rows in zip(at_modes, blanks, strict=True) if rows.all()]
        if left_out and blank:
            raise ValueError(f"the column {blank[0]!r} is empty.")
        raise ValueError("no row below the header has a label for every mode.")
    return frame if keep.all() else frame[keep], left_out


def _matcher(column: pd.Series) -> Callable[..., np.ndarray]:
    """A function from lower-case words to the rows that hold one of them, once trimmed."""
    if column.dtype.kind in "iufM":
        return lambda *words: column.isna().to_numpy() & ("" in words)
    if isinstance(column.dtype, pd.CategoricalDtype) or len(column) < 10**5:
        codes, texts = columns.distinct(column)
        folded = dict(zip([*range(len(texts) - 1), -1], map(str.casefold, texts), strict=True))
        return lambda *words: np.isin(codes, [c for c, text in folded.items() if text in words])
    trimmed = column.astype("string").fillna("").str.strip()
    lengths = trimmed.str.len().to_numpy(np.int32)

    def among_many(*words: str) -> np.ndarray:  # Such as times, few of which have a word's length.
        found = np.isin(lengths, [len(word) for word in words])
        found[found] = trimmed[found].str.lower().isin(words)
        return found

    return among_many


def _is_footer(frame: pd.DataFrame, row: int, label: int, others: list[int]) -> bool:
    text, *rest = (
        columns.distinct(frame[at].iloc[[row]].astype(object))[1][0] for at in (label, *others)
    )
    return not any(rest) and bool(re.match(r"(?i)(source|note|generated|exported)s?\b|[#*©]", text))


def _sums_the_rest(
    frame: pd.DataFrame, totals: np.ndarray, keep: np.ndarray, others: list[int]
) -> bool:
    """A word count has a word "total" too. A real total is at least as large as any other row."""
    for at in others:
        values = np.nan_to_num(columns.numbers(frame[at][keep], "", None, ".", strict=False))
        if values[totals[keep]].sum() >= values[~totals[keep]].max(initial=0) > 0:
            return True
    return False
