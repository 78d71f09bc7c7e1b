"""The user's own table, with the corrected counts written into it."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from ztpdist.data.cells import cell_keys
from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions, fold
from ztpdist.io.reading import opened
from ztpdist.io.tables import columns
from ztpdist.io.tables.entries import Entries
from ztpdist.io.tables.table import read_table


class Corrections(NamedTuple):
    """The cells that change.

    Attributes:
        labels: They may have dates and series that the table lacks.
        counted: The dense tensor of what was recorded, with 0 where nothing was.
        cells: An array of modes x cells.
        amounts: Their whole counts.
        reasons: A word for each.
    """

    labels: Labels
    counted: np.ndarray
    cells: np.ndarray
    amounts: np.ndarray
    reasons: np.ndarray


def whole_counts(amounts: np.ndarray) -> np.ndarray:
    """Each rounded up or down, so that every run of them keeps its sum to within 1."""
    whole, parts = np.divmod(amounts, 1)
    return (whole + np.diff(np.floor(np.cumsum(parts) + 0.5), prepend=0)).astype(np.int64)


def completed_table(source: Any, corrections: Corrections, **options: Any) -> pd.DataFrame:
    """The table that `read_counts(source, **options)` read, with the corrections made.

    An event log, an array or no source gives a long table of the positive and corrected cells.
    """
    given, labels = ReadOptions.of(**options), corrections.labels
    # A filled count has no place among running totals.
    if source is None or given.cumulative or not (given.count or given.is_wide):
        return _long(corrections)
    with opened(source, given) as sheet:
        if not isinstance(sheet, Sheet) or not (table := read_table(sheet, given)).at_counts:
            return _long(corrections)
        axes = [table.labels.position(mode) for mode in labels.modes]
        places = labels.region(Labels(labels.modes, tuple(table.labels.values[n] for n in axes)))
        table = replace(
            table,
            labels=labels,
            at_modes=[table.at_modes[n] for n in axes],
            coords=np.array([at.flat[table.coords[n]] for at, n in zip(places, axes, strict=True)]),
        )
        own = Counts(corrections.counted.shape, table.coords, np.nan_to_num(table.values))
        counted = corrections.counted[*own.coords]  # A count with no exposure is not among these.
        if not np.array_equal(own.values[counted > 0], counted[counted > 0]):
            raise ValueError("the counts are not what it gives with these options.")
        frame = sheet.load(range(len(sheet.header)))
    for at in table.at_counts:  # Or 1.544 would stand beside a filled 1506.
        frame[at] = columns.without_marks(frame[at], given, sheet.usual_decimal)
    result = _written(frame, sheet.header, table, corrections, given)
    if isinstance(source, pd.DataFrame) and source.columns.nlevels == 1:  # Not all may be text.
        titles = [*sheet.header[: len(sheet.header) - source.shape[1]], *source.columns]
        result.columns = pd.Index([*titles, *result.columns[len(titles) :]])
    return result


def _long(corrections: Corrections) -> pd.DataFrame:
    labels, counted, cells, amounts, reasons = corrections
    coords = np.concatenate([cells, np.nonzero(counted)], axis=1)
    first = np.unique(cell_keys(coords, counted.shape), return_index=True)[1]
    named = zip(labels.modes, labels.values, coords[:, first], strict=True)
    result = pd.DataFrame({mode: values[index] for mode, values, index in named})
    values = np.r_[amounts, counted[counted > 0].astype(np.int64)]
    notes = np.full(len(values), "", object)
    notes[: len(amounts)] = _notes(reasons, np.where(counted[*cells] > 0, counted[*cells], np.nan))
    for name, column in (("count", values), ("filled", notes != ""), ("correction", notes)):
        result[_unused(name, result.columns)] = column[first]
    return result


def _notes(reasons: np.ndarray, before: np.ndarray) -> np.ndarray:
    was = ", was " + np.nan_to_num(before).astype(np.int64).astype("T")
    return (reasons.astype("T") + np.where(np.isnan(before), "", was)).astype(object)


def _written(
    frame: pd.DataFrame,
    header: list[str],
    table: Entries,
    corrections: Corrections,
    options: ReadOptions,
) -> pd.DataFrame:
    labels, counted, cells, amounts, reasons = corrections
    shape, header, at_counts = counted.shape, list(header), list(table.at_counts)
    frame = frame[~np.logical_and.reduce([columns.texts(frame[at]) == "" for at in frame.columns])]
    rows, keys = frame.index.get_indexer(table.rows), cell_keys(cells, shape)
    old = table.coords.reshape(len(shape), len(at_counts), -1)

    # Corrected cells with no row or no column get one, whose entries are blank.
    by_row = [mode for mode, at in enumerate(table.at_modes) if at is not None]
    sizes = [shape[mode] for mode in by_row]
    row_keys, first = np.unique(cell_keys(cells[by_row], sizes), return_index=True)
    lacking = cells[:, first[~np.isin(row_keys, cell_keys(old[by_row, 0], sizes))]]
    coords, added = np.c_[old[:, 0], lacking][:, None], lacking.shape[1]
    if None in table.at_modes:
        across = table.at_modes.index(None)
        headed = np.setdiff1d(cells[across], old[across, :, 0])
        at_counts += range(len(header), len(header) + len(headed))
        header += Labels.text(labels.values[across][headed])
        coords = np.repeat(coords, len(at_counts), axis=1)
        coords[across] = np.r_[old[across, :, 0], headed][:, None]

    def entries(own: Any, blank: float) -> np.ndarray:
        whole = np.full(coords.shape[1:], float(blank))
        whole[: old.shape[1], : len(rows)].flat = own
        return whole.ravel()

    before, least, most = map(
        entries, (table.values, *table.least_and_most), (np.nan, 0, np.inf), strict=True
    )
    cell = pd.Index(keys).get_indexer(cell_keys(coords.reshape(len(shape), -1), shape))
    changed, values = _shared(cell, before, least, most, amounts)

    result = {
        at: _typed(frame.get(at, pd.Series([], dtype=int))).reindex(range(len(frame) + added))
        for at in range(len(header))
    }
    appended = np.arange(len(frame), len(frame) + added)
    for mode in sorted(by_row, key=lambda mode: shape[mode]) if added else ():
        at = table.at_modes[mode] or 0  # Of two bins of one date, the finer comes last.
        example = np.full(shape[mode], -1)
        example[old[mode, 0, ::-1]] = rows[::-1]
        spelled = _spelled(labels.values[mode], result[at], example, options.date_format)
        result[at] = _put(result[at], appended, spelled[lacking[mode]])
    for at in set(frame.columns) - {*table.at_modes, *at_counts} if added else ():
        if options.where and any(fold(header[at]) == fold(name) for name in options.where):
            result[at] = _put(result[at], appended, result[at].to_numpy(object)[rows[[0] * added]])
    rows = np.r_[rows, appended]
    names, notes = np.full((2, len(frame) + added), "", object)
    for at, own, span in zip(
        at_counts, changed.reshape(-1, len(rows)), range(0, len(cell), len(rows)), strict=True
    ):
        entry = span + np.flatnonzero(own)
        result[at] = _put(result[at], rows[own], values[entry].astype(np.int64))
        names[rows[own]] += f"; {header[at]}"
        place = f"; {header[at]}: " if options.is_wide else "; "
        notes[rows[own]] += place + _notes(reasons[cell[entry]], before[entry])
    flag = pd.Series(names).str[2:] if options.is_wide else pd.Series(names != "")
    done = pd.concat([*result.values(), flag, pd.Series(notes).str[2:]], axis=1)
    return done.set_axis([*header, *(_unused(n, header) for n in ("filled", "correction"))], axis=1)


def _spelled(
    labels: np.ndarray, column: pd.Series, example: np.ndarray, form: str | None
) -> np.ndarray:
    """Each label as the column has it, in its row of `example`. New dates follow the others."""
    new = example < 0
    spelled = np.where(new, labels.astype(object), column.to_numpy(object)[example])
    if labels.dtype.kind != "M" or not new.any():
        return spelled
    times = pd.DatetimeIndex(labels)
    if column.dtype.kind == "M":
        return np.where(new, times.tz_localize(column.dt.tz).to_numpy(object), spelled)
    some = np.flatnonzero(~new)[:: len(new) // 100 + 1]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(str(spelled[some[-1]]), first) for first in (False, True)]
    fitting = (f for f in guesses if f and (times[some].strftime(f) == spelled[some]).all())
    form = form or next(fitting, None)
    spelled[new] = times[new].strftime(form) if form else Labels.text(labels[new])
    return spelled


def _shared(
    cell: np.ndarray, values: np.ndarray, least: np.ndarray, most: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which entries change, and all the values. `cell` is each one's place in `amounts`, or -1.

    What a cell lacks is shared evenly among its blank entries, or else its suppressed ones. With
    neither, its entries keep their proportions. A suppressed one stays between `least` and `most`.
    """
    changed, inside = (cell >= 0) & np.isnan(values), np.flatnonzero(cell >= 0)
    inside = inside[np.argsort(cell[inside], kind="stable")]
    need, cell = (changed * (1 + np.isinf(most)))[inside], cell[inside]
    values, greatest = np.where(changed, least, np.nan_to_num(values)), np.zeros(len(amounts), int)
    np.maximum.at(greatest, cell, need)
    passed = inside[(need == 1) & (greatest[cell] == 2)]
    values[passed] = (least + most)[passed] // 2
    lack = amounts - np.bincount(cell, values[inside], len(amounts))
    inside, cell = inside[need == greatest[cell]], cell[need == greatest[cell]]
    weights = np.where(changed[inside] | (lack == amounts)[cell], 1, values[inside])
    shares = whole_counts(lack[cell] * weights / np.bincount(cell, weights)[cell])
    changed[inside] |= shares != 0
    values[inside] = np.minimum(values[inside] + shares, most[inside])
    return changed, values


def _typed(column: pd.Series) -> pd.Series:
    """Text as numbers, only if they are written back the same. Whole numbers can then be blank."""
    column = column.reset_index(drop=True)
    if column.dtype.kind in "iub":
        return column.convert_dtypes()
    if column.dtype != pd.ArrowDtype(pa.string()):
        return column
    codes, texts = pd.factorize(column.replace("", None))
    for kind, dtype in ((int, "Int64"), (float, "float64")):
        with suppress(ValueError, OverflowError, TypeError):
            if all(str(kind(text)) == text != "nan" for text in texts):
                return (
                    pd.Series([*map(kind, texts), None], dtype=dtype)
                    .take(codes)
                    .set_axis(column.index)
                )
    return column.astype("string")


def _put(column: pd.Series, rows: np.ndarray, values: np.ndarray) -> pd.Series:
    if not len(rows):
        return column
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    elif isinstance(column.dtype, pd.StringDtype):
        values = values.astype(str)
    try:
        column = column.copy()
        column.iloc[rows] = pd.array(values, column.dtype)
    except TypeError, ValueError, OverflowError:  # Such as a count too large for its type.
        column = column.astype(object)
        column.iloc[rows] = values
    return column


def _unused(name: str, taken: Collection[Any]) -> str:
    while name in {str(other).casefold() for other in taken}:
        name += "_"
    return name
