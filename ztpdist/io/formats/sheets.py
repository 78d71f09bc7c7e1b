"""Delimited text, workbooks, Parquet and DataFrames as one kind of table, found by its header."""

import csv
import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.checks import require_memory, suggest
from ztpdist.io.formats import headers, workbooks
from ztpdist.io.formats.text import encoding_of, kind, open_text
from ztpdist.io.options import ReadOptions, fold, split_unit

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
ROW_NAMES = "row"  # What a first column with no header goes by.
ROWS_A_FILE = 10**12  # Among several files, each one's rows are numbered from a multiple of this.

_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Sheet:
    """`load` takes the positions of the columns needed, and gives a frame with positions for names.

    Its index is each row's number as the user would find it. `rows` says how many are enough.
    `placed` adds to a message which file each of its rows is in, if there are several.
    """

    header: list[str]
    load: Callable[..., pd.DataFrame]
    usual_decimal: str | None = "."
    placed: Callable[[str], str] = str

    def matches(self, name: str) -> list[int]:
        exact = [at for at, column in enumerate(self.header) if column == name]
        found = exact or [at for at, column in enumerate(self.header) if fold(column) == fold(name)]
        return found or [0] * (name == ROW_NAMES and self.header[:1] == [""])

    def position(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        if not found:
            raise ValueError(f"there is no column {name!r}. {suggest(name, self.names)}")
        return found[0]

    @property
    def names(self) -> list[str]:
        """For messages."""
        return [name or ROW_NAMES for at, name in enumerate(self.header[:60]) if name or not at]


def read(path: Path, options: ReadOptions) -> Sheet:
    if kind(path) in (".parquet", ".pq") or any(path.glob("*.parquet")) or any(path.glob("*=*")):
        return _parquet(path)
    if kind(path) in WORKBOOKS:
        return _workbook(path, options)
    if path.is_dir():
        raise ValueError("this folder holds no table, Zarr store or 10x matrix.")
    return _delimited(path, options, encoding_of(path, options.encoding))


def from_frame(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    table = _without_periods(frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True))
    levels = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
    header = [" ".join(map(str, name)).strip() for name in levels]
    return Sheet(header, lambda needed, rows=None: table[list(needed)])


def _without_periods(frame: pd.DataFrame) -> pd.DataFrame:
    for at in frame.columns:
        if isinstance(frame[at].dtype, pd.PeriodDtype):
            frame[at] = frame[at].dt.start_time
    return frame


def _parquet(path: Path) -> Sheet:
    from pyarrow import dataset

    pa.array(pd.array([], "period[D]"))  # Until pandas has met one, Arrow reads periods as numbers.
    data = dataset.dataset(path, format="parquet", partitioning="hive")
    names = [name for name in data.schema.names if not name.startswith("__index_level_")]

    def load(needed: Sequence[int], rows: int | None = None) -> pd.DataFrame:
        chosen = [names[at] for at in needed]
        table = data.head(rows, columns=chosen) if rows else data.to_table(chosen)
        frame = table.to_pandas(ignore_metadata=True).set_axis(list(needed), axis=1)
        return _without_periods(frame.set_axis(frame.index + 1))

    return Sheet([name.strip() for name in names], load)


def _workbook(path: Path, options: ReadOptions) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    name, wanted = options.name, set(options.columns)
    try:
        book = CalamineWorkbook.from_path(path)
        if name is not None and name not in book.sheet_names:
            raise ValueError(f"there is no sheet {name!r}. {suggest(name, book.sheet_names)}")
        pages = {
            title: book.get_sheet_by_name(title, load_merged_cells=kind(path) != ".ods")
            for title in ([name] if name else book.sheet_names)
        }
        cells = {title: page.to_python(skip_empty_area=False) for title, page in pages.items()}
    except CalamineError as error:
        raise ValueError(f"it is not a readable workbook: {error}.") from None
    found = {
        title: headers.find([list(map(_cell_text, row)) for row in rows[: headers.WITHIN]], options)
        for title, rows in cells.items()
    }
    title = max(found, key=lambda title: found[title].merit)
    rivals = [t for t in found if found[t].merit[0] == len(wanted) and found[t].cells]
    if len(rivals) > 1:
        raise ValueError(f"the sheets {', '.join(rivals)} could all be meant. Choose with --name.")
    _, row, header = found[title]
    number, body = book.sheet_names.index(title), cells[title]
    if kind(path) in (".xlsx", ".xlsm"):
        workbooks.mark_uncalculated(path, number, body)
    body = [[*map(workbooks.to_the_second, line)] for line in body[row + 1 :]]
    frame = pd.DataFrame(body, dtype=object).reindex(columns=range(len(header)))
    frame.index += row + 2
    labelling = {fold(split_unit(mode)[0]) for mode in options.row_modes}
    is_ods = kind(path) == ".ods"
    merged = workbooks.merged_in_ods(path, number) if is_ods else pages[title].merged_cell_ranges
    for (top, at), (bottom, _) in sorted(merged or (), reverse=True):
        # A merged label stands for each of its rows. A merged count was counted once.
        if top + 1 in frame.index and at < len(header):
            value = frame.at[top + 1, at]
            if isinstance(value, str) or fold(header[at]) in labelling:
                covered = frame.loc[top + 1 : bottom + 1, at]  # pandas writes some too long.
                frame.loc[covered.index[covered == ""], at] = value
    return Sheet(header, lambda needed, rows=None: frame[list(needed)])


def _delimited(path: Path, options: ReadOptions, encoding: str) -> Sheet:
    with open_text(path, encoding) as stream:
        lines = [line[: 10**7] for line in itertools.islice(stream, headers.WITHIN)]
    by_r = bool(lines) and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0])  # R's write.table.
    found = {m: headers.find(_rows(lines, m), options) for m in (" " if by_r else _SEPARATORS)}
    separator = max(found, key=lambda mark: found[mark].merit)
    _, row, header = found[separator]

    def load(needed: Sequence[int], rows: int | None = None) -> pd.DataFrame:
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
                    nrows=rows,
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
        return frame[list(needed)]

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


def _cell_text(cell: Any) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)
