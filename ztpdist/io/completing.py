"""The user's own table, with the filled counts written into it."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions, fold
from ztpdist.io.reading import opened
from ztpdist.io.tables import columns, zeros
from ztpdist.io.tables.entries import Table
from ztpdist.io.tables.table import read_table

MAX_CELLS = 2**30
_BLOCK = 2**20

AtCells = Callable[[np.ndarray], np.ndarray]


def completed_table(
    source: Any, counts: Counts, filled: AtCells, flags: AtCells, **options: Any
) -> pd.DataFrame:
    """The table that `read_counts(source, **options)` read as `counts`, with cells filled in.

    `flags` says which cells are filled and `filled` gives their counts, each from an array of
    modes x cells. An event log, an array or no source gives a long table of the positive and
    filled cells.
    """
    if counts.size > MAX_CELLS:
        raise ValueError(
            f"A completed table looks at every cell, and {counts.size:,} are over {MAX_CELLS:,}."
        )
    if source is None:
        return _long(counts, *_fills(counts, filled, flags))
    given = ReadOptions.of(**options)
    with opened(source, given) as sheet:
        table = None  # A filled count has no place among running totals.
        if isinstance(sheet, Sheet) and (given.count or given.is_wide) and not given.cumulative:
            table = read_table(sheet, given)
        if isinstance(sheet, Sheet) and table is not None and table.at_counts:
            own = zeros.listed(table)
            if own.shape != counts.shape or not np.array_equal(
                *np.where(np.isnan(read := counts.at(own.coords).values), 0, [own.values, read])
            ):
                raise ValueError("the counts are not what it gives with these options.")
            frame = sheet.load(range(len(sheet.header)))
        else:
            table = None
    if table is None or not isinstance(sheet, Sheet):
        return _long(counts, *_fills(counts, filled, flags))
    cells, amounts = _fills(counts, filled, flags)
    for at in table.at_counts:  # Or 1.544 would stand beside a filled 1506.
        frame[at] = columns.without_marks(frame[at], given, sheet.usual_decimal)
    result = _written(frame, sheet.header, table, cells, amounts, given)
    if isinstance(source, pd.DataFrame):  # Its headers need not be text.
        flat = source.columns.nlevels == 1
        titles = [*sheet.header[: len(sheet.header) - source.shape[1]], *source.columns]
        result.columns = pd.Index([*titles, result.columns[-1]]) if flat else result.columns
    return result


def _fills(counts: Counts, filled: AtCells, flags: AtCells) -> tuple[np.ndarray, np.ndarray]:
    """The filled cells in C order, and their whole counts."""

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, counts.size, _BLOCK):
            cells = unravel(np.arange(start, min(start + _BLOCK, counts.size)), counts.shape)
            cells = cells[:, np.asarray(flags(cells), bool)]
            if counts.structural is not None:
                cells = cells[:, counts.structural.locate(cells) < 0]
            amounts = np.rint(filled(cells)) if cells.size else np.zeros(0)
            yield cells[:, np.isfinite(amounts)], amounts[np.isfinite(amounts)]

    cells, amounts = zip(*blocks(), strict=True)
    return np.concatenate(cells, axis=1), np.concatenate(amounts).astype(np.int64)


def _long(counts: Counts, cells: np.ndarray, amounts: np.ndarray) -> pd.DataFrame:
    labels, own = counts.labels or Labels.default(counts.shape), counts.take(counts.values > 0)
    coords = np.concatenate([cells, own.coords], axis=1)
    first = np.unique(cell_keys(coords, counts.shape), return_index=True)[1]
    named = zip(labels.modes, labels.values, coords[:, first], strict=True)
    result = pd.DataFrame({mode: values[index] for mode, values, index in named})
    result[_unused("count", result.columns)] = np.r_[amounts, own.values.astype(np.int64)][first]
    result[_unused("filled", result.columns)] = first < len(amounts)
    return result


def _written(
    frame: pd.DataFrame,
    header: list[str],
    table: Table,
    cells: np.ndarray,
    amounts: np.ndarray,
    options: ReadOptions,
) -> pd.DataFrame:
    shape, width = tuple(map(len, table.labels.values)), len(table.at_counts)
    frame = frame[~np.logical_and.reduce([columns.texts(frame[at]) == "" for at in frame.columns])]
    rows, keys = frame.index.get_indexer(table.rows), cell_keys(cells, shape)

    # Filled cells with no row get one, whose entries are blank.
    by_row = [mode for mode, at in enumerate(table.at_modes) if at is not None]
    lacking = cells[:, ~np.isin(keys, cell_keys(table.coords, shape))]
    row_keys = cell_keys(lacking[by_row], [shape[mode] for mode in by_row])
    lacking = lacking[:, np.unique(row_keys, return_index=True)[1]]
    added = lacking.shape[1]
    old = table.coords.reshape(len(shape), width, -1)
    new = np.repeat(lacking[:, None], width, axis=1)
    if None in table.at_modes:
        new[table.at_modes.index(None)] = old[table.at_modes.index(None), :, :1]
    coords = np.concatenate([old, new], axis=2).reshape(len(shape), -1)

    def entries(own: Any, blank: float) -> np.ndarray:
        whole = np.broadcast_to(own, table.values.shape).reshape(width, -1)
        return np.c_[whole, np.full((width, added), blank)].ravel()

    values, least, most = map(
        entries, (table.values, *table.least_and_most), (np.nan, 0, np.inf), strict=True
    )
    changed, values = _shared(
        pd.Index(keys).get_indexer(cell_keys(coords, shape)), values, least, most, amounts
    )

    result = {at: _typed(frame[at]).reindex(range(len(frame) + added)) for at in frame.columns}
    appended = np.arange(len(frame), len(frame) + added)
    for mode in sorted(by_row, key=lambda mode: shape[mode]):  # Of two bins of a date, the finer.
        at, labels = table.at_modes[mode], table.labels.values[mode]
        example = np.full(len(labels), -1)
        example[old[mode, 0, ::-1]] = rows[::-1]
        spelled = result[at].to_numpy(object)[example]
        if (empty := example < 0).any():  # A bin of time with no row.
            starts = pd.DatetimeIndex(labels[empty], tz=None)
            if result[at].dtype.kind == "M":
                spelled[empty] = starts.tz_localize(result[at].dt.tz).to_numpy(object)
            else:
                form = options.date_format
                spelled[empty] = starts.strftime(form) if form else Labels.text(labels[empty])
        result[at] = _put(result[at], appended, spelled[lacking[mode]])
    for at in set(frame.columns) - {*table.at_modes, *table.at_counts} if added else ():
        if options.where and any(fold(header[at]) == fold(name) for name in options.where):
            result[at] = _put(result[at], appended, result[at].to_numpy(object)[rows[[0] * added]])
    rows = np.r_[rows, appended]
    marks = np.full(len(frame) + added, "", object)
    for at, own, value in zip(
        table.at_counts, changed.reshape(width, -1), values.reshape(width, -1), strict=True
    ):
        result[at] = _put(result[at], rows[own], value[own].astype(np.int64))
        marks[rows[own]] += f"; {header[at]}"
    flag = pd.Series(marks).str[2:] if options.is_wide else pd.Series(marks != "")
    done = pd.concat([*result.values(), flag], axis=1)
    return done.set_axis([*header, _unused("filled", header)], axis=1)


def _shared(
    cell: np.ndarray, values: np.ndarray, least: np.ndarray, most: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which entries change, and all the values. `cell` is each one's place in `amounts`, or -1.

    What a cell lacks is shared evenly among its blank entries, or else its suppressed ones, or else
    its zeros, or else all. A suppressed one stays between its `least` and its `most`.
    """
    changed, inside = (cell >= 0) & np.isnan(values), np.flatnonzero(cell >= 0)
    need = (changed * (2 + np.isinf(most)) + (values == 0))[inside]
    cell, values, greatest = (
        cell[inside],
        np.where(changed, least, np.nan_to_num(values)),
        np.zeros(len(amounts), int),
    )
    np.maximum.at(greatest, cell, need)
    passed = inside[(need == 2) & (greatest[cell] == 3)]
    values[passed] = (least + most)[passed] // 2
    lack = (amounts - np.bincount(cell, values[inside], len(amounts))).clip(0)
    inside, cell = inside[need == greatest[cell]], cell[need == greatest[cell]]
    share, spare = np.divmod(lack[cell], np.bincount(cell)[cell])
    turn = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    changed[inside] = True
    values[inside] = np.minimum(values[inside] + share + (turn < spare), most[inside])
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
