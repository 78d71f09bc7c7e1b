"""A workbook's cells, with what python-calamine does not say of them."""

import re
import zipfile
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ztpdist.io import words

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*><f[^<]*(?:</f>)?(?:<v>([^<]*))?')


def to_the_second(cell: Any) -> Any:
    """Times are stored as fractions of a day, and when filled down fall just short of the hour."""
    if isinstance(cell, datetime) and cell.microsecond:
        return (cell + timedelta(seconds=0.5)).replace(microsecond=0)
    return cell


def mark_uncalculated(path: Path, sheet: int, cells: list[list[Any]]) -> None:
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


def merged_in_ods(path: Path, sheet: int) -> list[tuple[tuple[int, int], tuple[int, int]]]:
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
