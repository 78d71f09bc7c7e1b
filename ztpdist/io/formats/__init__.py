"""From bytes to tables and arrays. Each format is one file here, which adds itself to `FORMATS`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ztpdist.data.counts import Counts
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.formats.text import kind
from ztpdist.io.options import ReadOptions
from ztpdist.registry import Registry


class Format(NamedTuple):
    """A kind of file.

    Attributes:
        read: Gives an array's `Counts` or a table's `Sheet`, or None if the content is not its own.
        suffixes: Its files' extensions, in lower case and under that of any compression.
        markers: Patterns of the files that show a folder to be one array or table of this format.
    """

    read: Callable[[Path, ReadOptions], Counts | Sheet | None]
    suffixes: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    is_table: bool = False

    def claims(self, path: Path) -> bool:
        if path.is_dir():
            return any(any(path.glob(marker)) for marker in self.markers)
        return kind(path) in self.suffixes


FORMATS: Registry[Format] = Registry("format", __name__)


def read_file(path: Path, options: ReadOptions) -> Counts | Sheet:
    """Arrays are tried first. A file that no format claims is taken for delimited text."""
    claimed = sorted((f for f in FORMATS.values() if f.claims(path)), key=lambda f: f.is_table)
    for each in claimed if path.is_dir() else [*claimed, FORMATS["delimited"]]:
        if (found := each.read(path, options)) is not None:
            return found
    raise ValueError("this folder holds no table, Zarr store or 10x matrix.")


def read_sheet(path: Path, options: ReadOptions) -> Sheet:
    """For a file that must be a table."""
    if not isinstance(found := read_file(path, options), Sheet):
        raise ValueError("it holds an array, and a table is needed.")
    return found
