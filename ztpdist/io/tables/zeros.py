"""A table's entries as counts, and what its cells with no row are. No zero is made up."""

import numpy as np
from scipy.special import chdtr

from ztpdist.data.absences import absent_rows
from ztpdist.data.blanks import Partial
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.impossible import impossible_cells
from ztpdist.data.states import with_states
from ztpdist.data.time_modes import recognised
from ztpdist.io import words
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import columns
from ztpdist.io.tables.entries import Entries
from ztpdist.io.tables.exposure import with_row_exposure

_CHANCE, _SAMPLE = 1e-4, 20_000


def listed(table: Entries) -> Counts:
    shape = tuple(map(len, table.labels.values))
    return Counts(shape, table.coords, table.values, trusted=table.trusted, labels=table.labels)


def counts_of(table: Entries, sheet: Sheet, options: ReadOptions) -> Counts:
    counts, notes = listed(table), table.notes
    if table.at_counts:
        counts = _with_blank_rows(counts, table, options)
    else:
        _check_is_a_log(counts, table, sheet, options, notes)
    if options.count and table.at_unused and len(counts.values) < len(table.values):
        unused = ", ".join(sheet.header[at] for at in table.at_unused[:5])
        notes.append(f"Rows for the same cell were summed, whatever their {unused}.")
    if options.cumulative:
        counts = _without_gaps(counts)
    absent = counts.size - len(counts.values)
    lists_zeros = (
        options.cumulative or (options.is_wide and table.at_counts) or (table.values == 0).any()
    )
    overruled = options.absent == "zero" and table.exposure is None
    if options.absent == "unknown" or (absent and lists_zeros and not overruled):
        counts = counts.but(rest_is_zero=False)
    impossible, reasons = (None, []) if options.absent else impossible_cells(counts)
    if impossible is not None:
        absent -= int((counts.locate(impossible.coords) < 0).sum())
        notes += [
            f"{reason}, cannot occur, and are never filled. --absent overrules that."
            for reason in reasons
        ]
    if absent and not counts.rest_is_zero and options.absent != "unknown":
        cause = "the table lists its zeros. --absent zero makes them zeros"
        cause = cause if table.exposure is None else "they have no exposure"
        notes.append(f"{absent:,} cells have no row, and are unknown because {cause}.")
        options.settled.update({"absent": "unknown"} if impossible is None else {})
    unlisted_are_zeros = counts.rest_is_zero and counts.size > len(counts.values)
    if table.exposure is not None:
        counts = with_row_exposure(counts, table.coords, table.exposure, not table.at_counts, notes)
    return (counts.without(impossible) if unlisted_are_zeros else counts).but(
        structural=impossible,
        notes=tuple(notes),
        rows_left_out=table.left_out,
        from_events=not table.at_counts,
    )


def _with_blank_rows(counts: Counts, table: Entries, options: ReadOptions) -> Counts:
    """A cell is partly counted if some of its rows are blank, or were due and are absent."""
    coords, values, bounds, absent = table.coords, table.values, table.ranges, None
    is_summed = len(counts.values) < len(values)
    # Absent rows take their exposure with them, and a running total makes up for them.
    follows_schedule = (
        table.exposure is None and not options.cumulative and options.absent != "zero"
    )
    if len(table.times) == 1 and is_summed and follows_schedule:
        [(mode, times)] = table.times.items()
        absent = absent_rows(coords, mode, times, values, table.labels.values[mode])
    if absent is not None:
        added = absent.coords.shape[1]
        coords = np.hstack([coords[:, absent.beside], absent.coords])
        values = np.r_[values[absent.beside], [np.nan] * added]
        if bounds is not None:
            bounds = np.hstack([bounds[:, absent.beside], np.tile([[0], [np.inf]], added)])
    elif bounds is None and not (is_summed and np.isnan(counts.values).any()):
        return counts
    cell = counts.locate(coords)
    partial = Partial.of(counts.coords, cell, values, absent.usual if absent else None, bounds)
    if spoiled := partial.blanks.counted.sum():
        table.notes.append(
            f"Counts totalling {spoiled:,.0f} share a cell with a row that is empty, or absent at "
            "a time that its series usually has. Totals keep them, and fill only what is missing."
        )
    unknown = np.bincount(cell, np.isnan(values), len(counts.values)) > 0
    partial_or_none = partial if partial.coords.size else None
    return counts.but(values=np.where(unknown, np.nan, counts.values), partial=partial_or_none)


def _without_gaps(counts: Counts) -> Counts:
    """Between two running totals nothing is lost, so a cell with no row there is a true zero."""
    assert counts.labels is not None
    time = recognised(counts.labels)
    if len(time) > 1 or counts.size == len(counts.values):
        return counts
    known = ~np.isnan(counts.but(rest_is_zero=False).to_numpy())
    so_far = known.cumsum(axis=time[0])
    gaps = np.array(np.nonzero(~known & (so_far > 0) & (so_far < so_far.max(time, keepdims=True))))
    return with_states(counts.also_listing(gaps), None, cell_set(counts.shape, gaps), None)


def _check_is_a_log(
    counts: Counts, table: Entries, sheet: Sheet, options: ReadOptions, notes: list[str]
) -> None:
    """Events fall unevenly. Rows that are spread evenly over the cells are a table of something."""
    rows, cells, size = len(table.values), len(counts.values), float(counts.size)
    # Pearson's test within each label of the longest mode, which may be as fine as a timestamp.
    index = counts.coords[np.argmax(counts.shape)]
    each, squares = np.bincount(index, counts.values), np.bincount(index, counts.values**2)
    across, seen = size / max(counts.shape), each > 0
    scatter = across * (squares[seen] / each[seen]).sum() - rows + 2 * size / rows
    even = chdtr(seen.sum() * (across - 1), scatter) < _CHANCE or rows == cells > 0.7 * size
    single = rows <= 1.1 * cells
    found = [at for at in table.at_unused if words.COUNT.fullmatch(sheet.header[at])]
    at_modes = [at for at in table.at_modes if at is not None]
    if (even or single) and table.at_unused and across > 1:
        head = sheet.load(sorted({*table.at_unused, *at_modes}), _SAMPLE).head(_SAMPLE)
        head = head[head.index.isin(table.rows[:_SAMPLE])]
        keys = [columns.distinct(head[at])[0] for at in at_modes]
        whole = [
            at
            for at in table.at_unused
            if _could_be_counts(
                columns.numbers(head[at], "", options, ".", strict=False), sheet.header[at], keys
            )
        ]
        named = [at for at in whole if at in found]
        found = named or whole or found
        if named or (whole and even):
            names = [sheet.header[at] for at in named or whole]
            raise ValueError(
                f"its rows are spread over the cells like those of a table of counts, not like "
                f"events. Give --count {' or '.join(names)}. If each row is one event, "
                f"give --ignore {','.join(names)}."
            )
    if found:
        name = sheet.header[found[0]]
        notes.append(
            f"Each row was read as one event. If {name} holds the counts, give --count {name}."
        )


def _could_be_counts(values: np.ndarray, name: str, modes: list[np.ndarray]) -> bool:
    """Mostly whole numbers, which neither number the rows nor follow from one mode."""
    whole = (values >= 0) & (values == np.floor(values))
    if (
        words.NO_HEADER.fullmatch(name)
        or words.LABEL.fullmatch(name)
        or whole.sum() <= 0.7 * (~np.isnan(values)).sum()
    ):
        return False
    if words.COUNT.fullmatch(name):
        return True
    values = values[whole]
    for index in (index[whole] for index in modes):
        labels = len(np.unique(index))
        if 2 * labels <= len(index) and np.unique([index, values], axis=1).shape[1] == labels:
            return False
    return not (len(values) > 4 and (np.diff(values) == 1).mean() > 0.9)
