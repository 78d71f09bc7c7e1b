"""Which of a wide table's columns hold counts, and the labels that their headers give."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np
import pandas as pd

from ztpdist.io.options import ReadOptions, split_unit
from ztpdist.io.tables import bins, columns, dates, totals

NOT_COUNTS = re.compile(
    r"(?i)(.*[ _.])?(year|month|week|day|date|hour|id|index|code|fips|zip|population|lat|lon)"
    r"|latitude|longitude"
)


def by_header(
    frame: pd.DataFrame,
    header: list[str],
    at_counts: list[int],
    words: list[int],
    options: ReadOptions,
    notes: list[str],
) -> list[int]:
    """Without the columns of words, those with no header, and those that stand beside dates."""
    dated = {at for at in at_counts if _is_time(header[at], options)}
    if len(dated) < 2 or any(header[at].isdigit() for at in set(at_counts) - dated):
        dated = set()
    kept = []
    for at in at_counts:
        name = header[at]
        if options.keeps(name) and name:
            kept.append(at)
        elif re.fullmatch(r"(Unnamed: \d+)?", name):
            if any(columns.distinct(frame[at])[1]):
                notes.append(f"Column {at + 1} has no header, and was left out.")
        elif at in words and at not in dated:
            notes.append(
                f"The column {name!r} holds no number, and was left out. "
                "If it labels the cells, add it to --modes, with --wide."
            )
        elif totals.TOTAL.fullmatch(name):
            notes.append(_left_out(name, "is a total"))
        elif dated and at not in dated:
            if re.search(r"\d", name) or min(dated) < at < max(dated):
                raise _unlike(name, "is not headed by a date as the others are")
            notes.append(_left_out(name, "is not headed by a date as the others are"))
        else:
            kept.append(at)
    names = pd.Index([header[at] for at in kept])
    if not len(names):
        raise ValueError(
            "a single mode means a wide table, but no other column holds numbers. "
            "A log needs a second mode, such as the place."
        )
    if not names.is_unique:
        raise ValueError(f"two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return kept


def by_values(
    values: np.ndarray,
    names: list[str],
    leading: np.ndarray,
    modes: list[tuple[np.ndarray, np.ndarray]],
    options: ReadOptions,
    notes: list[str],
) -> np.ndarray:
    """False for parts of the date and for totals. Other columns unlike the rest are refused.

    `leading` marks those left of a column of labels. `modes` has the rows' indices and labels.
    """
    free = np.array([not options.keeps(name) for name in names])
    keep = np.ones(len(names), bool)
    for index, labels in (mode for mode in modes if mode[1].dtype.kind == "M"):
        for part in (p for p in dates.calendar(labels) if p.dtype.kind != "M"):
            if part.min() > 1000 or (
                np.ptp(part) and (len(index) > 7 or not keep.all())
            ):  # Or it may be chance.
                for at in np.flatnonzero(free & keep & (values[0] == part[index[0]])):
                    if (values[:, at] == part[index]).all():
                        keep[at] = False
                        notes.append(_left_out(names[at], "repeats part of the date"))
    for at in np.flatnonzero(keep)[
        totals.sums(values.T[keep], np.array(names, object)[keep].tolist(), options, notes)
    ]:
        keep[at] = False
        notes.append(_left_out(names[at], "is the sum or the mean of others"))
    if np.isnan(values[:, keep]).all():
        raise ValueError("a single mode means a wide table, but no other column holds counts.")

    low, high = np.fmin.reduce(values), np.nan_to_num(np.fmax.reduce(values))
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    usual, alike = Counter(np.array(shapes)[keep]).most_common(1)[0]
    numbered = shapes.index(usual) if "0" in usual and alike > max(2, keep.sum() / 2) else 0
    places = any(labels.dtype.kind != "M" for _, labels in modes[:1])
    for at in np.flatnonzero(keep & free):
        if NOT_COUNTS.fullmatch(names[at]):
            raise _unlike(names[at], "is named like a label")
        if leading[at] and not leading[keep].all():
            raise _unlike(names[at], "stands among the labels")
        if at < numbered and "0" not in shapes[at]:
            raise _unlike(names[at], "is not numbered as the others are")
        if places and low[at] >= 1000:  # As their ids and populations are, which mostly come first.
            large = keep & (low >= 1000)
            small = keep & (high * (20 if large[:at][keep[:at]].all() else 100) < low[at])
            if (small | large)[keep].all() and (small & (high > 0)).sum() >= max(2, large.sum()):
                raise _unlike(names[at], "is far larger than the others")
        if 10 <= low[at] < high[at] and any(_fixes(i, values[:, at]) for i, _ in modes):
            raise _unlike(names[at], "has one value for each label of a mode")
    return keep


def labels(
    names: list[str], options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's index, and the labels: sorted dates or numbers, or else the headers."""
    name, unit = split_unit(options.wide or "column")
    as_written = np.arange(len(names), dtype=np.int32), np.array(names, object)
    try:
        index, found = bins.labels(
            pd.Series(names, range(1, len(names) + 1)), name, unit, options, notes
        )
    except ValueError as error:
        cause = re.sub(r"^row [\d,]+, column .*?: ", "the header ", str(error))
        if unit:
            raise ValueError(cause) from None
        notes.append(f"The headers were kept as text: {cause}")
        return as_written
    return (index, found) if found.dtype.kind in "iM" else as_written


def _is_time(text: str, options: ReadOptions) -> bool:
    if dates.YEAR.fullmatch(text) or dates.WEEK.fullmatch(text) or dates.is_date(text):
        return True
    return bool(options.date_format) and dates.look_like_dates([text], options.date_format)


def _fixes(index: np.ndarray, values: np.ndarray) -> bool:
    each = np.zeros(index.max() + 1)
    each[index] = values
    return len(index) - len(each) >= 6 and bool((each[index] == values).all())


def _left_out(name: str, reason: str) -> str:
    return f"The column {name!r} {reason}, and was left out. --keep reads it as counts."


def _unlike(name: str, reason: str) -> ValueError:
    return ValueError(
        f"the column {name!r} would be read as counts, but {reason}. Give it to --ignore, "
        "to --keep if it does hold counts, or to --modes, with --wide."
    )
