"""Opening files: compressed, archived, and in their encoding."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from ztpdist.checks import check_choice
from ztpdist.io.words import NOT_DATA

DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)

_SAMPLE_BYTES = 2**22
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def kind(path: Path) -> str:
    """The file's extension, under that of any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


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
        files = {text: p for text, p in every.items() if p.is_file() and not NOT_DATA.search(text)}
        markers = ("*.mtx*", "zarr.json", ".zgroup", ".zarray", "*=*")  # Of folders read whole.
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


def open_bytes(path: Path) -> Any:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rb")


def encoding_of(path: Path, given: str | None) -> str:
    if given:
        try:
            "".encode(given)
        except LookupError:
            raise ValueError(f"{given!r} is not an encoding.") from None
        return given
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
        while sample[-1:] >= b"\x80" and (more := stream.read(2)):  # End between characters.
            sample += more
    # Only encodings that the bytes themselves tell apart. A guess at a code page garbles labels.
    for group in (["utf_8", "ascii"], ["cp1252", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]):
        best = from_bytes(sample, cp_isolation=group, threshold=1.0).best()
        if best is not None and "\0" not in str(best):
            return "utf-8-sig" if best.encoding in ("utf_8", "ascii") else best.encoding
    raise ValueError("it is not a kind of file that ztpdist reads, or its text needs --encoding.")


def open_text(path: Path, encoding: str) -> IO[str]:
    return _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding)
