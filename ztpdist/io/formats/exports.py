"""A folder, a list or a pattern of files as one table."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from ztpdist.io import words
from ztpdist.io.formats import sheets
from ztpdist.io.formats.sheets import ROWS_A_FILE, Sheet
from ztpdist.io.formats.text import DAMAGED, kind
from ztpdist.io.options import ReadOptions, fold

Source = str | os.PathLike[str]

_FILE = "file"  # A column of each row's file name, for those who name it as a mode.
_TABLES = (".csv", ".tsv", ".tab", ".txt", *sheets.WORKBOOKS)
_ONE_ARRAY = ("*.mtx*", "zarr.json", ".zgroup", ".zarray")


def paths(source: Source | Sequence[Source]) -> list[Path]:
    """The files that `source` stands for, each once. A folder that is one array is one file."""
    if not isinstance(source, str | os.PathLike):
        found = {path.resolve(): path for part in source for path in paths(part)}
        if not found:
            raise ValueError("The list of files is empty.")
        return list(found.values())
    path = Path(source).expanduser()
    if path.is_dir() and not any(any(path.glob(marker)) for marker in _ONE_ARRAY):
        tables = (file for file in sorted(path.iterdir()) if kind(file) in _TABLES)
        return [file for file in tables if not words.NOT_DATA.search(file.name)] or [path]
    matches = [path] if path.exists() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    if not (files := list(matches)):
        raise ValueError(f"{path}: there is no such file.")
    return files


@contextmanager
def naming(files: Sequence[Path]) -> Iterator[None]:
    """An error raised within gets the name of its file."""
    try:
        yield
    except (ValueError, *DAMAGED) as error:
        text = _with_file_names(str(error).strip(), files)
        named = any(text.startswith(f"{file}: ") for file in files)
        others = f" and {len(files) - 1:,} more" * (len(files) > 1)
        raise ValueError(text if named else f"{files[0]}{others}: {text}") from None


def _with_file_names(text: str, files: Sequence[Path]) -> str:
    """A message, with the rows of a stacked table as their files number them."""

    def place(row: re.Match[str]) -> str:
        file, number = divmod(int(row[1].replace(",", "")), ROWS_A_FILE)
        return f"row {number:,} of {files[file - 1].name}"

    return re.sub(r"row (\d{1,3}(,\d{3}){4,})", place, text)


def stacked(parts: dict[Path, Sheet], options: ReadOptions) -> Sheet:
    """One below another, with their columns matched by name. Those that a file lacks are blank."""
    header: dict[str, str] = {}
    for file, part in parts.items():
        with naming([file]):
            for name in (*filter(None, part.header), *options.columns):
                if fold(name) != _FILE:
                    part.position(name)
        header = header | {fold(name): header.get(fold(name), name) for name in part.header}
    adds_file = _FILE not in header and _FILE in map(fold, options.columns)
    names = [*header.values(), *[_FILE] * adds_file]

    def load(needed: Sequence[int], rows: int | None = None) -> pd.DataFrame:
        frames = []
        for number, (file, part) in enumerate(parts.items(), 1):
            own = {found[0]: at for at in needed if (found := part.matches(names[at]))}
            with naming([file]):
                frame = part.load(list(own), rows).rename(columns=own)
            if adds_file:
                frame[len(header)] = file.name.partition(kind(file) or "/")[0]
            frames.append(frame.set_axis(frame.index + number * ROWS_A_FILE))
        return pd.concat(frames)[list(needed)]

    marks = {part.usual_decimal for part in parts.values()}
    usual = marks.pop() if len(marks) == 1 else None
    return Sheet(names, load, usual, lambda note: _with_file_names(note, list(parts)))
