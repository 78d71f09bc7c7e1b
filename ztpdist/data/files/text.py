"""Opening text files, compressed or not."""

from __future__ import annotations

import gzip
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

_SAMPLE_BYTES = 2**22


def kind(path: Path) -> str:
    """The file's extension, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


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
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding)
