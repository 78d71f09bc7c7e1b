"""The files that a user's function needs besides its modules, such as an R script."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from ztpdist.plugins.sources import Sources

_working_folders: dict[str, tempfile.TemporaryDirectory[str]] = {}


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def checksums(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Of each named file, and of all the files in each named folder, by their paths in `folder`."""
    found: dict[str, str] = {}
    for name in names:
        paths = [path for path in (folder / name, *(folder / name).rglob("*")) if path.is_file()]
        if not paths:
            raise ValueError(f"it needs the file {name}, which is not in {folder}")
        within = (path for path in paths if "__pycache__" not in path.relative_to(folder).parts)
        found |= {path.relative_to(folder).as_posix(): checksum(path) for path in sorted(within)}
    return found


def write_files(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """Each is given as its content, or as a file to copy with its permission to run."""
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(source, Path):
            shutil.copy(source, folder / name)
        else:
            (folder / name).write_bytes(source)


def working_folder(sources: Sources, files: Mapping[str, str], places: Iterable[Path]) -> Path:
    """This process's own copy of the modules, and of the files that have these checksums.

    Each file is taken from the first of `places` that has it unchanged.
    """
    if (key := repr((sources.token, files))) not in _working_folders:
        copies: dict[str, bytes | Path] = dict(sources.modules.values())
        for name, wanted in files.items():
            paths = (place / name for place in places)
            if not (
                path := next((p for p in paths if p.is_file() and checksum(p) == wanted), None)
            ):
                raise OSError(f"{name} changed during the run")
            copies[name] = path
        folder = tempfile.TemporaryDirectory(prefix="ztpdist-", ignore_cleanup_errors=True)
        write_files(Path(folder.name), copies)
        _working_folders[key] = folder
    return Path(_working_folders[key].name)
