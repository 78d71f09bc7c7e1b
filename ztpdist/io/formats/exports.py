"""Where the files are: in an archive, a folder, a list or a pattern. Several make one table."""

import glob
import os
import re
import shutil
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.io import words
from ztpdist.io.formats import FORMATS
from ztpdist.io.formats.sheets import ROWS_A_FILE, Sheet
from ztpdist.io.formats.text import DAMAGED, kind
from ztpdist.io.options import ReadOptions, fold

Source = str | os.PathLike[str]

_FILE = "file"  # A column of each row's file name, for those who name it as a mode.


def paths(source: Source | Sequence[Source]) -> list[Path]:
    """The files that `source` stands for, each once. A folder that is one array is one file."""
    if not isinstance(source, str | os.PathLike):
        found = {path.resolve(): path for part in source for path in paths(part)}
        if not found:
            raise ValueError("The list of files is empty.")
        return list(found.values())
    path = Path(source).expanduser()
    if path.is_dir() and not any(f.claims(path) for f in FORMATS.values() if not f.is_table):
        stacking = [f for f in FORMATS.values() if f.is_table and not f.markers]
        tables = (file for file in sorted(path.iterdir()) if any(f.claims(file) for f in stacking))
        return [file for file in tables if not words.NOT_DATA.search(file.name)] or [path]
    matches = [path] if path.exists() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    if not (files := list(matches)):
        raise ValueError(f"{path}: there is no such file.")
    return files


@contextmanager
def unpacked(path: Path, name: str | None) -> Iterator[tuple[Path, str | None]]:
    """An archive's one file or folder, or else `path`. `name` is used up if it picks a file."""
    if path.is_dir() or kind(path) not in (".zip", ".tar", ".tgz"):
        yield path, name
        return
    with tempfile.TemporaryDirectory() as scratch:
        if kind(path) == ".zip":
            shutil.unpack_archive(path, scratch, "zip")
        else:
            with tarfile.open(path) as archive:
                archive.extractall(scratch, filter="data")
        root = Path(scratch)
        every = {p.relative_to(root).as_posix(): p for p in sorted(root.rglob("*"))}
        files = {
            text: p for text, p in every.items() if p.is_file() and not words.NOT_DATA.search(text)
        }
        arrays = [marker for f in FORMATS.values() if not f.is_table for marker in f.markers]
        markers = [*arrays, "*=*"]  # Of folders that are read whole. The last is a partition's.
        folders = {p.parent for marker in markers for p in root.rglob(marker)}
        tops = [p for p in folders if not folders & set(p.parents) and "__MACOSX" not in p.parts]
        if name in every:
            yield every[name], None
        elif len(tops) == 1 or len(files) == 1:
            yield next(iter(files.values())) if len(files) == 1 else tops[0], name
        elif name is None:
            raise ValueError(f"it holds {', '.join(files) or 'no data'}. Choose one with --name.")
        else:
            check_choice("file", name, files)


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
