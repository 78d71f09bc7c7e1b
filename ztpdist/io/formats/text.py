"""Opening files: compressed, and in their encoding."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

DAMAGED = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)

_SAMPLE_BYTES = 2**22
_OPENERS: dict[str, Callable[..., IO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def kind(path: Path) -> str:
    """The file's extension, under that of any compression."""
    return (path.with_suffix("") if path.suffix.lower() in _OPENERS else path).suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return _opener(path)(path, "rb")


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
    return _opener(path)(path, "rt", encoding=encoding)


def _opener(path: Path) -> Callable[..., IO]:
    return _OPENERS.get(path.suffix.lower(), open)
