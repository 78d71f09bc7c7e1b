"""Excel and OpenDocument workbooks, with what python-calamine does not say of their cells."""

import re
import zipfile
from datetime import date, datetime, time, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from ztpdist.checks import suggest
from ztpdist.io import words
from ztpdist.io.formats import FORMATS, Format, headers
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.formats.text import kind
from ztpdist.io.options import ReadOptions, fold, split_unit

type _Cell = int | float | str | bool | time | date | datetime | timedelta

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f[^<]*(?:</f>)?(?:<v>([^<]*))?')


def read(path: Path, options: ReadOptions) -> Sheet:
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
        _mark_uncalculated(path, number, body)
    body = [[*map(_to_the_second, line)] for line in body[row + 1 :]]
    frame = pd.DataFrame(body, dtype=object).reindex(columns=range(len(header)))
    frame.index += row + 2
    labelling = {fold(split_unit(mode)[0]) for mode in options.row_modes}
    is_ods = kind(path) == ".ods"
    merged = _merged_in_ods(path, number) if is_ods else pages[title].merged_cell_ranges
    for (top, at), (bottom, _) in sorted(merged or (), reverse=True):
        # A merged label stands for each of its rows. A merged count was counted once.
        if top + 1 in frame.index and at < len(header):
            value = frame.at[top + 1, at]
            if isinstance(value, str) or fold(header[at]) in labelling:
                covered = frame.loc[top + 1 : bottom + 1, at]  # pandas writes some too long.
                frame.loc[covered.index[covered == ""], at] = value
    return Sheet(header, lambda needed, rows=None: frame[list(needed)])


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _to_the_second(cell: _Cell) -> _Cell:
    """Times are stored as fractions of a day, and when filled down fall just short of the hour."""
    if isinstance(cell, datetime) and cell.microsecond:
        return (cell + timedelta(seconds=0.5)).replace(microsecond=0)
    return cell


def _mark_uncalculated(path: Path, sheet: int, cells: list[list[_Cell]]) -> None:
    """Programs that write formulas leave each result empty or 0, and ask for a calculation."""
    with zipfile.ZipFile(path) as book:
        page = f"xl/worksheets/sheet{sheet + 1}.xml"
        if page not in book.namelist() or b"fullCalcOnLoad" not in book.read("xl/workbook.xml"):
            return
        formulas = _FORMULA.findall(book.read(page))
    for letters, row, _ in formulas if all(v in (b"", b"0") for *_, v in formulas) else ():
        column = sum((letter - 64) * 26**n for n, letter in enumerate(letters[::-1]))
        cells += [[] for _ in range(int(row) - len(cells))]
        cells[int(row) - 1] += [""] * (column - len(cells[int(row) - 1]))
        cells[int(row) - 1][column - 1] = words.FORMULA


def _merged_in_ods(path: Path, sheet: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and the last cell of each merged range, in its first column."""
    with zipfile.ZipFile(path) as book:
        content = book.read("content.xml")
    if b"number-rows-spanned" not in content:
        return []
    page, ranges, top = list(ElementTree.fromstring(content).iter(f"{_TABLE}table"))[sheet], [], 0
    for row in page.iter(f"{_TABLE}table-row"):
        at = 0
        for cell in row:
            if (rows := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                ranges.append(((top, at), (top + rows - 1, at)))
            at += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        top += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return ranges


FORMATS.add("workbook", Format(read, (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), is_table=True))
