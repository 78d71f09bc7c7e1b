"""Event logs, long tables and wide tables as counts."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ztpdist.files import columns
from ztpdist.files.sheets import Sheet, split_unit
from ztpdist.model.counts import Counts, Labels, cell_keys, first_bad_count, from_cells
from ztpdist.model.states import with_exposure

_COUNT_NAME = re.compile(r"(?i)n|counts?|cases|freq(uency)?|abundance|number|value")
_NOT_COUNTS = re.compile(r"(?i)(.*[ _])?(year|month|week|day|date|id|index)")
_TOTALS = ("total", "totals", "grand total", "sum")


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
    frame, left_out = _data_rows(frame, sheet.header, at_modes, notes)
    read = [
        columns.labels(frame[at], column, unit, options.date_order)
        for at, (column, unit) in zip(at_modes, named, strict=True)
    ]
    coords, values = np.array([codes for codes, _ in read]), [labels for _, labels in read]
    repeated = len(set(at_modes)) < len(at_modes)
    modes = [mode if repeated else split_unit(mode)[0] for mode in options.row_modes]

    def numbers(at: int) -> np.ndarray:
        return columns.numbers(frame[at], sheet.header[at], options.decimal, sheet.usual_decimal)

    exposure = numbers(at_exposure[0]) if at_exposure else None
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
    counts = from_cells(shape, coords, found, rest_is_zero=options.absent == "zero", labels=labels)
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
        counts = _with_exposure(counts, coords, exposure, found if table else None, notes)
    elif counts.rest_is_zero and (counts.values == 0).any() and counts.size > len(counts.values):
        notes.append(
            "The table lists some zeros, yet "
            f"{counts.size - len(counts.values):,} cells have no row "
            "and are read as zeros. If those were never observed, give --absent unknown."
        )
    return replace(counts, notes=tuple(notes), rows_left_out=left_out)


def _data_rows(
    frame: pd.DataFrame, header: list[str], at_modes: list[int], notes: list[str]
) -> tuple[pd.DataFrame, int]:
    """Without empty rows, repeats of the header, totals, and rows that lack a label."""

    def says(at: int, *words: str, rows: pd.DataFrame = frame) -> np.ndarray:
        if rows[at].dtype.kind in "iufM":
            return rows[at].isna().to_numpy() & ("" in words)
        if isinstance(rows[at].dtype, pd.CategoricalDtype) or len(rows) < 10**5:
            codes, texts = columns.distinct(rows[at])
            matches = np.array([text.casefold() in words for text in texts])
            return np.isin(codes, np.flatnonzero(matches[:-1]).tolist() + [-1] * ("" in words))
        # Many distinct values, such as times: look closely only at those short enough.
        texts = rows[at].astype("string").fillna("")
        found = (texts.str.len() <= max(map(len, words)) + 4).to_numpy(bool, copy=True)
        found[found] = texts[found].str.strip().str.lower().isin(words)
        return found

    blanks = [says(at, "") for at in at_modes]
    unlabelled = np.logical_or.reduce(blanks)
    suspects = frame[unlabelled]
    empty = np.logical_and.reduce([says(at, "", rows=suspects) for at in frame.columns])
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

    repeats = says(at_modes[0], header[at_modes[0]].casefold())
    for at in frame.columns if repeats.any() else ():
        repeats = repeats & says(at, header[at].casefold())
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
            if (totals := keep & says(at, *_TOTALS)).any() and _sums_the_rest(
                frame, totals, keep, others
            ):
                notes.append(
                    f"{totals.sum():,} rows are totals of {header[at]}, and were left out."
                )
                keep, left_out = keep & ~totals, left_out + int(totals.sum())
    if not keep.any():
        raise ValueError("no row has a label for every mode.")
    return frame if keep.all() else frame[keep], left_out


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
        if header[at].casefold() in _TOTALS:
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
        raise ValueError("a single mode means a wide table, but there is no other column.")
    if not names.is_unique:
        raise ValueError(f"two columns are named {names[names.duplicated()][0]!r}. Rename one.")
    return kept


def _with_exposure(
    counts: Counts,
    coords: np.ndarray,
    exposure: np.ndarray,
    found: np.ndarray | None,
    notes: list[str],
) -> Counts:
    """The rows of a long table add their exposures. Those of an event log repeat their cell's."""
    if np.any(exposure < 0):
        raise ValueError(f"the exposure {exposure[exposure < 0][0]:g} is negative.")
    cell = counts.locate(coords)
    own = np.bincount(cell, exposure) / (np.bincount(cell) if found is None else 1)
    absent = counts.size - len(own) if counts.rest_is_zero else 0
    events, lists_zeros = found is None, found is not None and (found == 0).any()
    if absent and not lists_zeros:
        if not events and len(cell) > len(own):
            raise ValueError(
                "rows that share a cell add their exposures, but rows with no count seem to be "
                "left out, and their exposure with them. Add those rows with a count of 0."
            )
        # Nothing but the absent rows can be the zeros, so they need an exposure too.
        everywhere = counts.with_rest_listed() if not np.isnan(counts.values).any() else None
        if (
            everywhere is None
            or (shared := _shared_exposure(counts, own, everywhere.coords)) is None
        ):
            raise ValueError(
                "cells with no row are zeros, but their exposure does not follow from the other "
                "rows. Add rows for them with a count of 0, or give --absent unknown."
            )
        counts, own = everywhere, shared
    elif absent:
        notes.append(f"{absent:,} cells have no row, so no exposure, and are unknown.")
    if unexposed := int(np.count_nonzero(~(own > 0) & ~np.isnan(counts.values))):
        notes.append(f"{unexposed:,} cells have an exposure of 0 or none, and are unknown.")
    return with_exposure(replace(counts, rest_is_zero=False), own)


def _shared_exposure(counts: Counts, own: np.ndarray, coords: np.ndarray) -> np.ndarray | None:
    """The exposure at `coords`, if some of the modes settle it, as a town does a population."""
    order = len(counts.shape)
    for modes in (
        list(c) for k in range(1, order) for c in itertools.combinations(range(order), k)
    ):
        sizes = [counts.shape[mode] for mode in modes]
        keys, table = cell_keys(counts.coords[modes], sizes), np.full(np.prod(sizes), np.nan)
        table[keys] = own
        if len(np.unique(keys)) < len(keys) and np.allclose(table[keys], own, equal_nan=True):
            return table[cell_keys(coords[modes], sizes)]
    return None
