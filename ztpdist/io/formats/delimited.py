"""Text tables. Their separator and their header are found from the columns that are named."""

import csv
import itertools
import re
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ztpdist.checks import require_memory
from ztpdist.io.formats import FORMATS, Format, headers
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.formats.text import encoding_of, open_text
from ztpdist.io.options import ReadOptions

_SEPARATORS = ",;\t|"


def read(path: Path, options: ReadOptions) -> Sheet:
    encoding = encoding_of(path, options.encoding)
    with open_text(path, encoding) as stream:
        lines = [line[: 10**7] for line in itertools.islice(stream, headers.WITHIN)]
    by_r = bool(lines) and re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', lines[0])  # R's write.table.
    found = {m: headers.find(_rows(lines, m), options) for m in (" " if by_r else _SEPARATORS)}
    separator = max(found, key=lambda mark: (found[mark].merit, -found[mark].row))
    _, row, header = found[separator]

    def load(needed: Sequence[int], rows: int | None = None) -> pd.DataFrame:
        require_memory(3 * path.stat().st_size, "Reading this file")
        # Every column is parsed, if only to its first byte, so that a row that is too long fails.
        # Arrow's text is the fastest kind to parse, and unlike "category" never turns 007 into 7.
        kinds: dict[int, object] = dict.fromkeys(range(len(header) + 1), "S1")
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


FORMATS.add("delimited", Format(read, (".csv", ".tsv", ".tab", ".txt"), is_table=True))
