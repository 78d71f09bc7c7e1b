"""An event log, a long table or a wide one: the rows that hold data, and their cells."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ztpdist.data.counts import first_bad_count
from ztpdist.data.labels import Labels
from ztpdist.data.time_modes import FEWEST_STEPS, time_modes
from ztpdist.io import words
from ztpdist.io.formats.sheets import ROW_NAMES, Sheet
from ztpdist.io.options import ReadOptions, split_unit
from ztpdist.io.tables import bins, columns, repeats, rows, running, totals, wide
from ztpdist.io.tables.bins import Mode
from ztpdist.io.tables.entries import Entries
from ztpdist.io.writing import GUARD


def read_table(sheet: Sheet, options: ReadOptions) -> Entries:
    header, notes = sheet.header, list[str]()
    ignored = {
        at for name in options.ignore for at in sheet.matches(name) or [sheet.position(name)]
    }
    options = _checked_options(sheet, ignored, options)
    named = [split_unit(mode) for mode in options.row_modes]
    at_modes = [sheet.position(column) for column, _ in named]
    at_exposure = [sheet.position(options.exposure)] if options.exposure else []
    at_counts = [sheet.position(options.count)] if options.count else []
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
    # A column that is summed over may tell rows apart, or hold totals beside their parts.
    summed = sorted({*at_unused, *ignored, *where} - set(used))
    summed = summed if at_counts or options.repeats == "once" else []

    frame = sheet.load(sorted({*used, *at_counts, *where, *summed}))
    binned = {at for at, (_, unit) in zip(at_modes, named, strict=True) if unit}
    texts = [at for at in at_counts[:1] if isinstance(frame[at].dtype, pd.ArrowDtype)]
    frame = columns.compact(
        frame, {*at_modes, *where, *texts}, () if options.date_format else binned
    )
    frame = frame[rows.chosen(frame, header, where)] if where else frame
    frame, left_out = rows.data_rows(
        frame, header, at_modes, at_counts, binned, options.missing, notes
    )
    if options.is_wide:
        timed = any(rows.is_time(frame[at], header[at]) for at in at_modes)
        worded = [at for at in at_counts if columns.holds_only_words(frame[at], options)]
        at_counts = wide.by_header(frame, header, at_counts, worded, timed, options, notes)
        summed = sorted({*worded, *summed} - set(at_counts))

    def numbers(at: int) -> np.ndarray:
        return columns.numbers(frame[at], header[at], options, sheet.usual_decimal)

    values = numbers(at_counts[0]) if len(at_counts) == 1 else np.array([*map(numbers, at_counts)])
    values = values.reshape(-1, len(frame)).T
    before = len(frame)
    frame, values = _counted_once(frame, values, header, at_modes, summed, options, notes)
    while True:  # Again without the rows of stray dates, whose other labels may be theirs alone.
        said: list[str] = []
        modes = [
            bins.labels(frame[at], column, unit, options, said)
            for at, (column, unit) in zip(at_modes, named, strict=True)
        ]
        notes += [note for note in said if note not in notes]
        if all(mode.index.min() >= 0 for mode in modes):
            break
        keep = np.logical_and.reduce([mode.index >= 0 for mode in modes])
        frame, values = frame[keep], values[keep]
    repeated = len(set(at_modes)) < len(at_modes)
    names = [mode if repeated else split_unit(mode)[0] for mode in options.row_modes]
    for n, name in enumerate(names):
        modes[n] = bins.without_slips(modes[n], name, modes[:n] + modes[n + 1 :], options, notes)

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
        kept = np.flatnonzero(wide.by_values(values, titles, leading, modes, options, notes))
        across = wide.labels([titles[n] for n in kept], options, notes)
        dated = across.index >= 0
        kept, across = kept[dated], across.spread(lambda own: own[dated])
        at_counts, values = [at_counts[n] for n in kept], values[:, kept]
        place = options.modes.index(options.wide) if options.wide in options.modes else len(names)
        modes = [mode.spread(lambda own: np.tile(own, len(kept))) for mode in modes]
        modes.insert(place, across.spread(lambda own: np.repeat(own, len(frame))))
        names.insert(place, split_unit(options.wide or "column")[0])
        at_labels.insert(place, None)
        exposure = None if exposure is None else np.tile(exposure, len(kept))
    elif len(modes) == 1:
        if not time_modes(Labels(tuple(names), (modes[0].labels,))):
            raise ValueError(
                f"a single mode must be time, with at least {FEWEST_STEPS} steps, and {names[0]!r} "
                "is not. Add to --modes, or name it like date or year."
            )
        title = header[at_counts[0]] if at_counts else "events"
        modes.insert(0, Mode(np.zeros(len(frame), np.int32), np.array([title], object)))
        names.insert(0, "series")
        at_labels.insert(0, None)
    if options.date_format and not any(mode.labels.dtype.kind == "M" for mode in modes):
        raise ValueError(f"no mode has all its labels in the --date-format {options.date_format}.")
    if {"filled", "correction"} <= set(header):  # A completed table's labels are its source's.
        modes = [_unguarded(mode) for mode in modes]
    known = columns.bounds(options) if at_counts and not options.cumulative else {}
    table = Entries(
        header=header,
        rows=frame.index,
        at_modes=at_labels,
        at_counts=at_counts,
        at_unused=at_unused,
        coords=np.array([mode.index for mode in modes]),
        times={n: mode.times for n, mode in enumerate(modes) if mode.times is not None},
        values=values.T.ravel() if at_counts else np.ones(len(frame)),
        ranges=np.hstack([columns.ranges(frame[at], known) for at in at_counts]) if known else None,
        exposure=exposure,
        labels=Labels(tuple(names), tuple(mode.labels for mode in modes)),
        notes=notes,
        left_out=left_out + before - len(frame),
    )
    if not at_counts:
        if options.cumulative:
            raise ValueError("running totals need their column. Name it with --count.")
        return table
    fault = first_bad_count(table.values)
    if not fault or fault[1] == "negative":
        others = (np.tile(columns.codes(frame[at]), len(at_counts)) for at in summed)
        table = running.as_steps(table, others, options)
        fault = fault and first_bad_count(table.values)
    if fault:
        raise table.bad_count(*fault)
    return table


def _unguarded(mode: Mode) -> Mode:
    if mode.labels.dtype.kind not in "OU":
        return mode
    return mode._replace(labels=pd.Series(mode.labels).replace(GUARD, "", regex=True).to_numpy())


def _counted_once(
    frame: pd.DataFrame,
    values: np.ndarray,
    header: list[str],
    at_modes: list[int],
    summed: list[int],
    options: ReadOptions,
    notes: list[str],
) -> tuple[pd.DataFrame, np.ndarray]:
    """Without the rows that were loaded twice, and those that are totals of others."""
    telling = [at for at in summed if not words.NO_HEADER.fullmatch(header[at])]
    out = twice = repeats.find(frame, at_modes, telling, values, options)
    if values.size:
        out = totals.total_rows(frame, header, at_modes, summed, values, twice, options, notes)
    if twice.any():
        found = (
            f"{twice.sum():,} rows repeat an earlier one, from row {frame.index[twice.argmax()]:,}"
        )
        are_subtotals = (out != twice).any() and repeats.are_whole_labels(frame, at_modes, twice)
        if not (options.repeats or are_subtotals):
            raise ValueError(
                f"{found}. If they were loaded twice, give --repeats once. "
                "If each is a count of its own, give --repeats sum."
            )
        notes.append(f"{found}, and were left out. --repeats sum adds them.")
    return (frame[~out], values[~out]) if out.any() else (frame, values)


def _checked_options(sheet: Sheet, ignored: set[int], options: ReadOptions) -> ReadOptions:
    """With what the first rows show: that one mode is a log's, or that no mode is a matrix."""
    if not sheet.header:
        raise ValueError("it is empty.")
    if options.wide and options.count:
        raise ValueError("a wide table has its counts in all its other columns. Drop --count.")
    if options.row_modes and (options.wide or not options.is_wide or len(sheet.header) > 60):
        return options
    head = sheet.load(range(len(sheet.header))[:60], 100).head(100)
    worded = {
        at for at in head.columns if len(head) and columns.holds_only_words(head[at], options)
    }
    if options.row_modes:
        named = {sheet.position(name) for name in options.columns}
        unheaded = {at for at in head.columns if words.NO_HEADER.fullmatch(sheet.header[at])}
        return replace(
            options, is_log=len(named | ignored | worded | unheaded) == len(sheet.header)
        )
    if not options.count and not sheet.header[0]:  # A matrix, unless its rows are only numbered.
        names = list(filter(None, columns.texts(head[0])))
        numbered = all(name.isdigit() and int(name) < 1000 for name in names)
        if worded <= {0} and not numbered and len(set(names)) == len(names):
            return replace(options, modes=(ROW_NAMES, *options.modes))
    present = ", ".join(sheet.names)
    raise ValueError(f"say which columns label a cell, with --modes. The columns are {present}.")
