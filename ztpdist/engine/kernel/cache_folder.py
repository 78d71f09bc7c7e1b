"""Where compiled kernels are kept. Loading one runs it, so no other account may write there."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numba

_PLACES: tuple[Callable[[], str | Path], ...] = (
    lambda: numba.config.CACHE_DIR,
    lambda: Path(__file__).parent / "__pycache__",
    lambda: os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
    tempfile.gettempdir,
)


def cache_folder() -> Path | None:
    """A folder of this account's in the first place that can hold one safely."""
    account = os.getuid() if hasattr(os, "getuid") else 0
    for find in _PLACES:
        with suppress(OSError, RuntimeError):  # It is read-only, or there is no such place.
            if place := find():
                folder = Path(place).resolve() / f"ztpdist-kernels-{account}"
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if os.name == "nt" or _is_private(folder, account):
                    tempfile.TemporaryFile(dir=folder).close()
                    return folder
    return None


def _is_private(folder: Path, account: int) -> bool:
    """Whoever may write to a folder above could swap it, unless that is sticky, as /tmp is."""
    own = folder.lstat()
    if own.st_uid != account or not stat.S_ISDIR(own.st_mode) or own.st_mode & 0o077:
        return False
    return all(
        above.st_uid in (0, account) and (above.st_mode & stat.S_ISVTX or not above.st_mode & 0o022)
        for above in map(Path.stat, folder.parents)
    )
