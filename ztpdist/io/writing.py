"""What all stored files share: whole-or-nothing writes, and a format version."""

import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

FORMAT_KEY = "ztpdist_format"

LEFTOVERS = f".*.{'[0-9a-f]' * 8}.partial"
"""The pattern of what `replacing` leaves behind if its process is killed."""

GUARD = r"^'(?=\s*[-=+@])"
"""The pattern of the apostrophe that `spreadsheet_text` puts before a formula."""

_NUMBER = re.compile(r"\s*[-+]?[\d.,]*")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name beside `path` at which to build a file or folder, which then takes its place."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    scratch.mkdir()
    try:
        yield scratch / path.name
        if path.is_dir():
            path.rename(scratch / f"{path.name}.old")
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def spreadsheet_text(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula starts with an apostrophe."""

    import pandas as pd

    def inert(value: object) -> object:
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return value if _NUMBER.fullmatch(value) else f"'{value}"
        return value

    safe = table.rename(columns=inert)
    for at, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufM":
            safe.isetitem(at, pd.Series([*map(inert, table.iloc[:, at])], table.index, object))
    return safe.to_csv(index=False, lineterminator="\n")


def write_dataset(path: Path, dataset: xr.Dataset) -> None:
    """Zarr format 2, as xarray opens no format 3 store without a warning from itself or Zarr."""
    with replacing(path) as draft:
        dataset.to_zarr(draft, zarr_format=2, consolidated=True)


def check_format(path: Path | str, found: int, supported: int) -> None:
    if found > supported:
        raise ValueError(
            f"{path} has format {found}, from a newer ztpdist. This one reads up to {supported}."
        )
