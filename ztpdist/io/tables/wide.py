"""Which of a wide table's columns hold counts, and the labels that their headers give."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from ztpdist.data.labels import calendar_parts
from ztpdist.data.time_modes import WEEK
from ztpdist.io import words
from ztpdist.io.options import ReadOptions, split_unit
from ztpdist.io.tables import bins, columns, dates, totals
from ztpdist.io.tables.bins import Mode


def by_header(
    frame: pd.DataFrame,
    header: list[str],
    at_counts: list[int],
    worded: list[int],
    timed: bool,
    options: ReadOptions,
    notes: list[str],
) -> list[int]:
    """Without the columns of words, those with no header, and those that stand beside dates.

    If the rows are `timed`, an empty column may be a series that has yet to begin, and stays.
    """
    dated = {at for at in at_counts if _is_time(header[at], options)}
    if len(dated) < 2 or any(header[at].isdigit() for at in set(at_counts) - dated):
        dated = set()
    kept = []
    for at in at_counts:
        name = header[at]
        if options.keeps(name) and name:
            kept.append(at)
        elif words.NO_HEADER.fullmatch(name):
            if not columns.is_empty(frame[at]):
                notes.append(f"Column {at + 1} has no header, and was left out.")
        elif at in worded and at not in dated:
            notes.append(
                f"The column {name!r} holds no number, and was left out. "
                "If it labels the cells, add it to --modes, with --wide."
            )
        elif words.ANNOTATION.fullmatch(name):
            notes.append(_left_out(name, "is named like a remark on the counts"))
        elif not (timed or dated) and columns.is_empty(frame[at]):
            notes.append(_left_out(name, "is empty"))
        elif words.TOTAL.fullmatch(name):
            notes.append(_left_out(name, "is a total"))
        elif dated and at not in dated:
            if re.search(r"\d", name) or min(dated) < at < max(dated):
                raise _unlike(name, "is not headed by a date as the others are")
            notes.append(_left_out(name, "is not headed by a date as the others are"))
        else:
            kept.append(at)
    names = pd.Index([header[at] for at in kept])
    if not len(names):
        raise ValueError("it was read as a wide table, but no other column holds numbers.")
    if not names.is_unique:
        raise ValueError(f"two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return kept


def by_values(
    values: np.ndarray,
    names: list[str],
    leading: np.ndarray,
    modes: list[Mode],
    options: ReadOptions,
    notes: list[str],
) -> np.ndarray:
    """False for parts of the date and for totals. Other columns unlike the rest are refused.

    `leading` marks those left of a column of labels.
    """
    free = np.array([not options.keeps(name) for name in names])
    keep = np.ones(len(names), bool)
    for index, labels, _ in (mode for mode in modes if mode.labels.dtype.kind == "M"):
        for part in (p for p in calendar_parts(labels) if p.dtype.kind != "M"):
            if part.min() > 1000 or (
                np.ptp(part) and (len(index) > 7 or not keep.all())
            ):  # Or it may be chance.
                for at in np.flatnonzero(free & keep & (values[0] == part[index[0]])):
                    if (values[:, at] == part[index]).all():
                        keep[at] = False
                        notes.append(_left_out(names[at], "repeats part of the date"))
    for at in np.flatnonzero(keep)[
        totals.sums(
            values.T[keep].clip(0, 2**53), np.array(names, object)[keep].tolist(), options, notes
        )
    ]:
        keep[at] = False
        notes.append(_left_out(names[at], "is the sum or the mean of others"))
    if np.isnan(values[:, keep]).all():
        raise ValueError("a single mode means a wide table, but no other column holds counts.")
    if not options.wide and _are_events(modes[0]):
        listed = ",".join(np.array(names)[keep][:5])
        raise ValueError(
            f"its times are uneven or recur, like those of events. If each row is one, give "
            f"--ignore {listed}. If those columns hold counts, give --wide or --count."
        )

    low, high = np.fmin.reduce(values), np.nan_to_num(np.fmax.reduce(values))
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    usual, alike = Counter(np.array(shapes)[keep]).most_common(1)[0]
    numbered = shapes.index(usual) if "0" in usual and alike > max(2, keep.sum() / 2) else 0
    places = modes[0].labels.dtype.kind != "M"
    for at in np.flatnonzero(keep & free):
        if words.LABEL.fullmatch(names[at]):
            raise _unlike(names[at], "is named like a label")
        if _numbers_the_rows(values[:, at], low[at], high[at]):
            raise _unlike(names[at], "numbers the rows")
        if leading[at] and not leading[keep].all():
            raise _unlike(names[at], "stands among the labels")
        if at < numbered and "0" not in shapes[at]:
            raise _unlike(names[at], "is not numbered as the others are")
        if places and low[at] >= 1000:  # As their ids and populations are, which mostly come first.
            large = keep & (low >= 1000)
            small = keep & (high * (20 if large[:at][keep[:at]].all() else 100) < low[at])
            if (small | large)[keep].all() and (small & (high > 0)).sum() >= max(2, large.sum()):
                raise _unlike(names[at], "is far larger than the others")
        if 10 <= low[at] < high[at] and any(_fixes(m.index, values[:, at]) for m in modes):
            raise _unlike(names[at], "has one value for each label of a mode")
    return keep


def labels(names: list[str], options: ReadOptions, notes: list[str]) -> Mode:
    """Each column's index, and the labels: sorted dates or numbers, or else the headers."""
    name, unit = split_unit(options.wide or "column")
    as_written = Mode(np.arange(len(names), dtype=np.int32), np.array(names, object))
    try:
        found = bins.labels(pd.Series(names, range(1, len(names) + 1)), name, unit, options, notes)
    except ValueError as error:
        cause = re.sub(r"^row [\d,]+, column .*?: ", "the header ", str(error))
        if unit or not options.keeps(name):
            raise ValueError(cause) from None
        return as_written
    return found if found.labels.dtype.kind in "iM" else as_written


def _is_time(text: str, options: ReadOptions) -> bool:
    if dates.YEAR.fullmatch(text) or WEEK.fullmatch(text):
        return True
    return dates.look_like_dates([text], "", options)


def _are_events(mode: Mode) -> bool:
    """Whether many of the rows' times recur, or follow no step and fall at odd minutes."""
    if mode.labels.dtype.kind != "M" or len(mode.index) < 12:
        return False
    times = mode.labels[mode.index[:5000]] if mode.times is None else mode.times[:5000]
    gaps, sizes = np.unique(np.diff(np.sort(times)).astype("m8[m]"), return_counts=True)
    odd = gaps % np.timedelta64(5, "m") != np.timedelta64(0, "m")
    many = 0.3 * len(times)
    return bool(len(times) - len(np.unique(times)) > many or sizes.max() < many < sizes[odd].sum())


def _numbers_the_rows(values: np.ndarray, low: float, high: float) -> bool:
    """Counts that span so narrow a range would share some values."""
    enough = len(values) > (5 if low == 1 and high == len(values) else 24)
    return (
        enough
        and len(values) - 1 <= high - low < max(1.2, len(values) / 30) * len(values)
        and pd.Index(values).is_unique
    )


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
