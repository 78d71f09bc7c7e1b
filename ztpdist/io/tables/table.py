"""An event log, a long table or a wide one: the rows that hold data, and their cells."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ztpdist.data.counts import first_bad_count
from ztpdist.data.labels import Labels
from ztpdist.data.time_modes import FEWEST_STEPS, time_modes
from ztpdist.io.formats.sheets import ROW_NAMES, Sheet
from ztpdist.io.options import ReadOptions, split_unit
from ztpdist.io.tables import bins, columns, rows, totals, wide


@dataclass(frozen=True)
class Table:
    """A table's entries: each kept row's value in the first count column, then in the second...

    Attributes:
        rows: The kept rows' numbers, as in the index of what the sheet loads.
        at_modes: The column that labels each mode, or None for the mode that the headers label.
        at_counts: The count columns. An event log has none.
        at_unused: The columns that the options say nothing about.
        coords: Each entry's cell.
        ranges: Each entry's least and greatest count, if some are suppressed.
    """

    rows: pd.Index
    at_modes: list[int | None]
    at_counts: list[int]
    at_unused: list[int]
    coords: np.ndarray
    values: np.ndarray
    ranges: np.ndarray | None
    exposure: np.ndarray | None
    labels: Labels
    notes: list[str]
    left_out: int

    @property
    def least_and_most(self) -> Any:
        """`ranges`, or the one range of every entry where none is suppressed."""
        return (0, np.inf) if self.ranges is None else self.ranges


def read_table(sheet: Sheet, options: ReadOptions) -> Table:
    options = _checked_options(sheet, options)
    header, notes = sheet.header, list[str]()
    named = [split_unit(mode) for mode in options.row_modes]
    at_modes = [sheet.position(column) for column, _ in named]
    at_exposure = [sheet.position(options.exposure)] if options.exposure else []
    at_counts = [sheet.position(options.count)] if options.count else []
    ignored = {
        at for name in options.ignore for at in sheet.matches(name) or [sheet.position(name)]
    }
    conditions = dict(options.where or {})
    headed = conditions.pop(split_unit(options.wide or "column")[0], ()) if options.is_wide else ()
    where = {sheet.position(name): values for name, values in conditions.items()}
    used = [*at_modes, *at_counts, *at_exposure]
    if set(at_modes) & set(at_counts) or len(set(zip(at_modes, named, strict=True))) < len(named):
        raise ValueError("a column is named twice among the modes and the count.")
    if both := ignored & set(used):
        raise ValueError(f"the column {header[min(both)]!r} is both used and given to --ignore.")
    at_unused = sorted(set(range(len(header))) - {*used, *ignored, *where})
    if options.is_wide:
        at_counts, at_unused = sorted(map(sheet.position, headed)) or at_unused, []
    # A column that is summed over may hold totals beside their parts.
    summed = sorted({*at_unused, *ignored, *where} - set(used)) if options.count else []

    frame = sheet.load(sorted({*used, *at_counts, *where, *summed}))
    binned = {at for at, (_, unit) in zip(at_modes, named, strict=True) if unit}
    frame = columns.compact(frame, {*at_modes, *where}, () if options.date_format else binned)
    frame = frame[rows.chosen(frame, header, where)] if where else frame
    frame, left_out = rows.data_rows(frame, header, at_modes, at_counts, notes)
    if options.is_wide:
        words = [at for at in at_counts if columns.holds_only_words(frame[at], options)]
        at_counts = wide.by_header(frame, header, at_counts, words, options, notes)
        summed = sorted({*words, *ignored, *where} & set(frame.columns) - {*at_counts, *at_modes})

    def numbers(at: int) -> np.ndarray:
        return columns.numbers(frame[at], header[at], options, sheet.usual_decimal)

    values = np.array([numbers(at) for at in at_counts]).reshape(-1, len(frame)).T
    before = len(frame)
    if at_counts:
        sizes = values.clip(0, 2**53) if ((values < 0) | (values > 2**53)).any() else values
        out = totals.total_rows(frame, header, at_modes, summed, sizes, options, notes)
        frame, values = (frame[~out], values[~out]) if out.any() else (frame, values)
    while True:  # Again without the rows of stray dates, whose other labels may be theirs alone.
        said: list[str] = []
        modes = [
            bins.labels(frame[at], column, unit, options, said)
            for at, (column, unit) in zip(at_modes, named, strict=True)
        ]
        notes += [note for note in said if note not in notes]
        if all(index.min() >= 0 for index, _ in modes):
            break
        keep = np.logical_and.reduce([index >= 0 for index, _ in modes])
        frame, values = frame[keep], values[keep]
    repeated = len(set(at_modes)) < len(at_modes)
    names = [mode if repeated else split_unit(mode)[0] for mode in options.row_modes]
    for name, (_, labels) in zip(names, modes, strict=True):
        if twins := columns.lookalikes(labels):
            notes.append(
                f"The {name} labels {twins[0]!r} and {twins[1]!r} differ only in letter case, "
                "spacing or punctuation, and were kept apart."
            )

    exposure = numbers(at_exposure[0]) if at_exposure else None
    if exposure is not None and (bad := (exposure < 0) | np.isinf(exposure)).any():
        row, value = frame.index[bad.argmax()], exposure[bad.argmax()]
        raise ValueError(
            f"row {row:,}: the exposure {value:g} is negative or infinite. "
            "If it stands for 'not known', give it to --missing."
        )
    at_labels: list[int | None] = list(at_modes)
    if options.is_wide:
        titles, leading = [header[at] for at in at_counts], np.less(at_counts, max(at_modes))
        kept = np.flatnonzero(
            wide.by_values(values.clip(0), titles, leading, modes, options, notes)
        )
        index, labels = wide.labels([titles[n] for n in kept], options, notes)
        kept, index = kept[index >= 0], index[index >= 0]
        at_counts, values = [at_counts[n] for n in kept], values[:, kept]
        place = options.modes.index(options.wide) if options.wide in options.modes else len(names)
        modes = [(np.tile(own, len(kept)), known) for own, known in modes]
        modes.insert(place, (np.repeat(index, len(frame)), labels))
        names.insert(place, split_unit(options.wide or "column")[0])
        at_labels.insert(place, None)
        exposure = None if exposure is None else np.tile(exposure, len(kept))
    elif len(modes) == 1:
        if not time_modes(Labels(tuple(names), (modes[0][1],))):
            raise ValueError(
                f"a single mode must be time, with at least {FEWEST_STEPS} steps, and {names[0]!r} "
                "is not. Add to --modes, or name it like date or year."
            )
        modes.insert(0, (np.zeros(len(frame), np.int32), np.array([header[at_counts[0]]], object)))
        names.insert(0, "series")
        at_labels.insert(0, None)
    if options.date_format and not any(labels.dtype.kind == "M" for _, labels in modes):
        raise ValueError(f"no mode has all its labels in the --date-format {options.date_format}.")
    entries = values.T.ravel() if at_counts else np.ones(len(frame))
    if at_counts and (fault := first_bad_count(entries)):
        column, row = divmod(fault[0], len(frame))
        raise _bad_count(frame.index[row], header[at_counts[column]], entries[fault[0]], fault[1])
    known = columns.bounds(options) if at_counts else {}
    return Table(
        rows=frame.index,
        at_modes=at_labels,
        at_counts=at_counts,
        at_unused=at_unused,
        coords=np.array([index for index, _ in modes]),
        values=entries,
        ranges=np.hstack([columns.ranges(frame[at], known) for at in at_counts]) if known else None,
        exposure=exposure,
        labels=Labels(tuple(names), tuple(labels for _, labels in modes)),
        notes=notes,
        left_out=left_out + before - len(frame),
    )


def _checked_options(sheet: Sheet, options: ReadOptions) -> ReadOptions:
    if not sheet.header:
        raise ValueError("it is empty.")
    if options.wide and options.count:
        raise ValueError("a wide table has its counts in all its other columns. Drop --count.")
    if options.row_modes:
        return options
    if not options.count and not sheet.header[0]:  # A matrix, unless its rows are only numbered.
        head = sheet.load(range(len(sheet.header))[:60], 100).head(100)
        names = list(filter(None, columns.texts(head[0])))
        words = any(columns.holds_only_words(head[at], options) for at in head.columns[1:])
        numbered = all(name.isdigit() and int(name) < 1000 for name in names)
        if not words and not numbered and len(set(names)) == len(names):
            return replace(options, modes=(ROW_NAMES, *options.modes))
    present = ", ".join(sheet.names)
    raise ValueError(f"say which columns label a cell, with --modes. The columns are {present}.")


def _bad_count(row: int, name: str, value: float, fault: str) -> ValueError:
    advice = (
        "If that is a thousands mark, give --decimal."
        if fault == "fractional"
        else f"If it stands for 'not known', give --missing={value:g}."
    )
    return ValueError(
        f"row {row:,}, column {name!r}: the count {value:g} is {fault}. {advice} "
        "--ignore leaves out a wide table's column."
    )
