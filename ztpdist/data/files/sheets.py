"""Delimited text, workbooks, Parquet and DataFrames as one kind of table, found by its header."""

from __future__ import annotations

import csv
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.checks import require_memory, suggest
from ztpdist.data.files.text import encoding_of, kind, open_text

HEADER_WITHIN_ROWS = 100
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
DATE_UNITS = ("hour", "day", "week", "month", "year")

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """`load` takes the positions of the columns needed, and gives a frame with positions for names.

    Its index is each row's number as the user would find it.
    """

    header: list[str]
    load: Callable[[Sequence[int]], pd.DataFrame]
    usual_decimal: str | None = "."

    def position(self, name: str) -> int:
        exact = [at for at, column in enumerate(self.header) if column == name]
        found = exact or [
            at for at, column in enumerate(self.header) if _fold(column) == _fold(name)
        ]
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        if not found:
            present = [column for column in self.header[:60] if column]
            raise ValueError(f"there is no column {name!r}. {suggest(name, present)}")
        return found[0]


def split_unit(mode: str) -> tuple[str, str | None]:
    """'date:month' as ('date', 'month')."""
    column, colon, unit = mode.rpartition(":")
    return (column, unit.lower()) if colon and unit.lower() in DATE_UNITS else (mode, None)


def read(path: Path, wanted: list[str], sheet: str | None, encoding: str | None) -> Sheet:
    if kind(path) in (".parquet", ".pq"):
        return _parquet(path)
    if kind(path) in WORKBOOKS:
        return _workbook(path, wanted, sheet)
    if path.is_dir():
        raise ValueError("this folder is neither a Zarr store nor a 10x matrix.")
    return _delimited(path, wanted, encoding_of(path, encoding))


def from_frame(frame: pd.DataFrame, wanted: list[str]) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    table = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
    return Sheet([str(column).strip() for column in frame.columns], lambda needed: table)


def _parquet(path: Path) -> Sheet:
    from pyarrow import parquet

    names = [n for n in parquet.read_schema(path).names if not n.startswith("__index_level_")]

    def load(needed: Sequence[int]) -> pd.DataFrame:
        table = parquet.read_table(path, columns=[names[at] for at in needed])
        frame = table.to_pandas(ignore_metadata=True).set_axis(list(needed), axis=1)
        return frame.set_axis(frame.index + 1)

    return Sheet([name.strip() for name in names], load)


def _workbook(path: Path, wanted: list[str], name: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(path)
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"there is no sheet {name!r}. {suggest(name, book.sheet_names)}")
        titles = [name] if name else book.sheet_names
        pages = {
            t: book.get_sheet_by_name(t, load_merged_cells=False).to_python(skip_empty_area=False)
            for t in titles
        }
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook: {error}.") from None
    found = {
        title: _find_header(
            [[_cell_text(c) for c in row] for row in rows[:HEADER_WITHIN_ROWS]], wanted
        )
        for title, rows in pages.items()
    }
    title = max(found, key=lambda title: found[title][0])
    rivals = [t for t in found if wanted and found[t][0][0] == len(wanted)]
    if len(rivals) > 1:
        raise ValueError(
            f"the sheets {', '.join(rivals)} all have those columns. Choose with --name."
        )
    _, row, header = found[title]
    frame = pd.DataFrame(pages[title][row + 1 :], columns=range(len(header)), dtype=object)
    return Sheet(header, lambda needed: frame.set_axis(frame.index + row + 2))


def _delimited(path: Path, wanted: list[str], encoding: str) -> Sheet:
    with open_text(path, encoding) as stream:
        lines = [line[: 10**7] for line in itertools.islice(stream, HEADER_WITHIN_ROWS)]
    found = {mark: _find_header(_rows(lines, mark), wanted) for mark in _SEPARATORS}
    separator = max(found, key=lambda mark: found[mark][0])
    _, row, header = found[separator]
    unbinned = {_fold(name) for name in wanted}  # "date:month" matches no header.

    def load(needed: Sequence[int]) -> pd.DataFrame:
        require_memory(3 * path.stat().st_size, "Reading this file")
        # Every column is parsed, if only to its first byte, so that a row that is too long fails.
        # Arrow's text is the fastest kind to parse, and unlike "category" never turns 007 into 7.
        kinds: dict[int, Any] = dict.fromkeys(range(len(header) + 1), "S1")
        kinds |= dict.fromkeys(needed, pd.ArrowDtype(pa.string()))
        try:
            with (
                open_text(path, encoding) as stream,
                warnings.catch_warnings(action="error", category=pd.errors.ParserWarning),
            ):
                for _ in range(row):  # `skiprows` counts records, and a title may hold any quote.
                    stream.readline()
                frame = pd.read_csv(
                    stream if row else path,  # Only a path is read in parallel.
                    sep=separator,
                    encoding=encoding,
                    header=None,
                    names=list(kinds),
                    dtype=kinds,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                    index_col=False,
                )
        except UnicodeError:
            raise ValueError(f"not all of it is {encoding} text. Give its --encoding.") from None
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            line = re.search(r"(?:line|row) (\d+)", str(error))
            raise ValueError(_ragged(int(line[1]) + row if line else None, separator)) from None
        frame = frame.iloc[1:]
        frame.index += row + 1
        if (extra := np.asarray(frame[len(header)], "S1").view(np.uint8) > ord(" ")).any():
            raise ValueError(_ragged(frame.index[extra.argmax()], separator))
        frame = frame[list(needed)]
        repetitive = {at: frame[at] for at in needed if _fold(header[at]) in unbinned}
        with ThreadPoolExecutor() as pool:  # Arrow releases the interpreter's lock.
            encoded = list(pool.map(lambda column: column.astype("category"), repetitive.values()))
        for at, column in zip(repetitive, encoded, strict=True):
            frame[at] = column
        return frame

    return Sheet(header, load, "." if separator == "," else None)


def _ragged(row: int | None, separator: str) -> str:
    where = f"row {row:,}" if row else "a row"
    return (
        f"{where} has more fields than the header, or an open "
        f"quote. Quote text that holds {separator!r}."
    )


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    """The record that would start at each line."""
    rows = []
    for at in range(len(lines)):
        try:
            rows.append(
                next(csv.reader(lines[at:], delimiter=separator, skipinitialspace=True), [])
            )
        except csv.Error:
            rows.append([])
    return rows


def _find_header(
    rows: list[list[str]], wanted: list[str]
) -> tuple[tuple[int, int], int, list[str]]:
    """(merit, position, cells) of the row that names the most wanted columns, then is fullest."""
    targets = {_fold(split_unit(name)[0]) for name in wanted}
    merits = [
        (len(targets & {_fold(cell) for cell in row}), sum(bool(cell.strip()) for cell in row))
        for row in rows
    ]
    if not merits:
        return (0, 0), 0, []
    at = merits.index(max(merits))
    return merits[at], at, [cell.strip() for cell in rows[at]]


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _fold(name: str) -> str:
    """Letter case, and spaces for underscores, make no other column."""
    return re.sub(r"[\s_\ufeff]+", " ", name).strip(" #").casefold()
