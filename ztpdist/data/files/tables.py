"""Event logs, long tables and wide tables as counts."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ztpdist.data.counts import Counts, Labels, first_bad_count
from ztpdist.data.files import columns
from ztpdist.data.files.exposure import with_row_exposure
from ztpdist.data.files.rows import TOTALS, data_rows
from ztpdist.data.files.sheets import Sheet, split_unit

_COUNT_NAME = re.compile(r"(?i)n|counts?|cases|freq(uency)?|abundance|number|value")
_NOT_COUNTS = re.compile(r"(?i)(.*[ _])?(year|month|week|day|date|id|index)")


@dataclass(frozen=True)
class TableOptions:
    modes: list[str]
    count: str | None
    wide: str | None
    exposure: str | None
    absent: str
    date_order: str | None
    decimal: str | None

    @property
    def row_modes(self) -> list[str]:
        return [mode for mode in self.modes if mode != self.wide]

    @property
    def columns(self) -> list[str]:
        return [*self.row_modes, *filter(None, (self.count, self.exposure))]

    @property
    def is_wide(self) -> bool:
        return self.wide is not None or (len(self.modes) == 1 and self.count is None)


def counts_from_table(sheet: Sheet, options: TableOptions) -> Counts:
    if not sheet.header:
        raise ValueError("it is empty.")
    if not options.row_modes:
        present = ", ".join(filter(None, sheet.header[:60]))
        raise ValueError(
            f"say which columns label a cell, with --modes. The columns are {present}."
        )
    if options.wide and split_unit(options.wide)[1]:
        raise ValueError(
            "dates in column headers cannot be binned. Reshape the table to a long one."
        )
    if options.is_wide and options.count:
        raise ValueError("a wide table has its counts in all its other columns. Drop --count.")
    named = [split_unit(mode) for mode in options.row_modes]
    at_modes = [sheet.position(column) for column, _ in named]
    at_exposure = [sheet.position(options.exposure)] if options.exposure else []
    at_counts = [sheet.position(options.count)] if options.count else []
    if options.is_wide:
        at_counts = [at for at in range(len(sheet.header)) if at not in at_modes + at_exposure]
    if set(at_modes) & set(at_counts) or len(set(zip(at_modes, named, strict=True))) < len(named):
        raise ValueError("a column is named twice among the modes and the count.")
    frame = sheet.load(sorted({*at_modes, *at_counts, *at_exposure}))

    notes: list[str] = []
    frame, left_out = data_rows(frame, sheet.header, at_modes, notes)
    read = [
        columns.labels(frame[at], column, unit, options.date_order)
        for at, (column, unit) in zip(at_modes, named, strict=True)
    ]
    coords, values = np.array([codes for codes, _ in read]), [labels for _, labels in read]
    repeated = len(set(at_modes)) < len(at_modes)
    modes = [mode if repeated else split_unit(mode)[0] for mode in options.row_modes]
    for mode, names in zip(modes, values, strict=True):
        if twins := columns.lookalikes(names):
            notes.append(
                f"The {mode} labels {twins[0]!r} and {twins[1]!r} differ only in letter case, "
                "spacing or punctuation, and were kept apart."
            )

    def numbers(at: int) -> np.ndarray:
        return columns.numbers(frame[at], sheet.header[at], options.decimal, sheet.usual_decimal)

    exposure = numbers(at_exposure[0]) if at_exposure else None
    if exposure is not None and (bad := (exposure < 0) | np.isinf(exposure)).any():
        row, value = frame.index[bad.argmax()], exposure[bad.argmax()]
        raise ValueError(f"row {row:,}: the exposure {value:g} is negative or infinite.")
    if options.is_wide:
        for at in [at for at in at_counts if columns.holds_only_words(frame[at])]:
            at_counts.remove(at)
            notes.append(
                f"The column {sheet.header[at]!r} holds no number, and was left out. "
                "If it labels the cells, add it to --modes, with --wide."
            )
    table = {at: _checked(numbers(at), frame, sheet.header[at]) for at in at_counts}
    if options.is_wide:
        kept = _count_columns(table, sheet.header, notes)
        place = options.modes.index(options.wide) if options.wide in options.modes else len(modes)
        modes.insert(place, options.wide or "column")
        values.insert(place, np.array([sheet.header[at] for at in kept], object))
        coords = np.insert(
            np.tile(coords, len(kept)), place, np.repeat(range(len(kept)), len(frame)), 0
        )
        exposure = None if exposure is None else np.tile(exposure, len(kept))
        table = {at: table[at] for at in kept}
    found = np.concatenate(list(table.values())) if table else np.ones(len(frame))

    shape, labels = tuple(map(len, values)), Labels(tuple(modes), tuple(values))
    counts = Counts(shape, coords, found, rest_is_zero=options.absent == "zero", labels=labels)
    if not table and (
        unused := [
            name
            for name in sheet.header
            if _COUNT_NAME.fullmatch(name) and name not in map(sheet.header.__getitem__, at_modes)
        ]
    ):
        notes.append(
            f"Each row was read as one event. If {unused[0]} "
            f"holds the counts, give --count {unused[0]}."
        )
    if spoiled := np.nansum(found) - counts.total:
        notes.append(
            f"Counts totalling {spoiled:,.0f} share a cell with an "
            "empty count, which makes that cell unknown."
        )
    if exposure is not None:
        counts = with_row_exposure(counts, coords, exposure, found if table else None, notes)
    elif counts.rest_is_zero and (counts.values == 0).any() and counts.size > len(counts.values):
        notes.append(
            "The table lists some zeros, yet "
            f"{counts.size - len(counts.values):,} cells have no row "
            "and are read as zeros. If those were never observed, give --absent unknown."
        )
    return replace(counts, notes=tuple(notes), rows_left_out=left_out)


def _checked(values: np.ndarray, frame: pd.DataFrame, name: str) -> np.ndarray:
    if bad := first_bad_count(values):
        at, fault = bad
        advice = (
            "If that is a thousands mark, give --decimal."
            if fault == "fractional"
            else "Leave an unknown count empty."
        )
        raise ValueError(
            f"row {frame.index[at]:,}, column {name!r}: the "
            f"count {values[at]:g} is {fault}. {advice}"
        )
    return values


def _count_columns(table: dict[int, np.ndarray], header: list[str], notes: list[str]) -> list[int]:
    kept = []
    for at, values in table.items():
        if header[at].casefold() in TOTALS:
            notes.append(f"The column {header[at]!r} is a total, and was left out.")
        elif _NOT_COUNTS.fullmatch(header[at]):
            raise ValueError(
                f"the column {header[at]!r} would be read as "
                "counts. Add it to --modes, with --wide."
            )
        elif header[at]:
            kept.append(at)
        elif not np.isnan(values).all():
            notes.append(f"Column {at + 1} has no header, and was left out.")
    names = pd.Index([header[at] for at in kept])
    if not len(names):
        raise ValueError("a single mode means a wide table, but no other column holds numbers.")
    if not names.is_unique:
        raise ValueError(f"two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return kept
