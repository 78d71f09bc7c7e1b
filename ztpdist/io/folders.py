"""Replacing the files that we own in a folder: all of them or none, by one writer.

The new files are drafted in full first. Where the system can swap two folders in one step, the
draft takes the folder's place, with hard links to any files of the user's. Elsewhere the draft is
renamed to `_READY`, which from then on counts as the folder's content, and is copied into place.
If that is cut short, readers use `current`, and the next writer finishes it.
"""

import ctypes
import errno
import json
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ztpdist.io.writing import LEFTOVERS

_LOCK, _DRAFT, _READY = ".ztpdist-lock", ".ztpdist-draft", ".ztpdist-ready"
_REPLACED = ".replaced.json"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # From Linux's fcntl.h and fs.h.


@contextmanager
def replacing_folder(folder: Path, replaced: Callable[[], Collection[str]]) -> Iterator[Path]:
    """An empty folder to write into, whose files go into `folder` if the block ends well.

    Args:
        folder: It is made if it does not exist.
        replaced: Gives the names in `folder` that are to go, or raises to refuse it. It is called
            once no other writer can change them.
    """
    folder = folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with _only_writer(folder):
        _finish(folder)
        old = set(replaced())
        (draft := folder / _DRAFT).mkdir()
        try:
            yield draft
            if not _swap(folder, draft, old):
                (draft / _REPLACED).write_text(json.dumps(sorted(old)))
                draft.rename(folder / _READY)
        finally:
            _finish(folder)


def current(folder: Path) -> Path:
    """Where the files that were last written to `folder` are all to be found."""
    ready = folder / _READY
    return ready if (ready / _REPLACED).is_file() and not ready.is_symlink() else folder


@contextmanager
def _only_writer(folder: Path) -> Iterator[None]:
    path = folder / _LOCK
    if path.is_symlink():
        path.unlink()
    with ExitStack() as held:
        opened = held.enter_context(path.open("a"))
        try:
            held.enter_context(FileLock(path, timeout=0))
            # The writer before us removes the file, and a lock on that one keeps no one out.
            is_ours = os.path.samestat(os.fstat(opened.fileno()), path.stat())
        except Timeout, FileNotFoundError:
            is_ours = False
        if not is_ours:
            raise ValueError(f"Another ztpdist is writing to {folder}. Name another folder.")
        try:
            yield
        finally:
            with suppress(PermissionError):  # Windows removes no open file.
                path.unlink()


def _swap(folder: Path, draft: Path, old: set[str]) -> bool:
    """False, with nothing changed, if the folder has to stay or cannot be swapped."""
    ours, theirs = draft.stat(), folder.stat()
    if (ours.st_uid, ours.st_gid) != (theirs.st_uid, theirs.st_gid) or folder.samefile("."):
        return False
    aside, not_kept = _beside(folder), {*old, *os.listdir(draft), _DRAFT}
    with ExitStack() as undo:
        try:
            for name in set(os.listdir(folder)) - not_kept:  # The lock is among them.
                os.link(folder / name, draft / name, follow_symlinks=False)  # Fails on a subfolder.
                undo.callback((draft / name).unlink)
            shutil.copystat(folder, draft)
            draft.rename(aside)
            undo.callback(aside.rename, draft)
            _exchange(aside, folder)
        except OSError, NotImplementedError:
            return False
        undo.pop_all()
    for name in set(os.listdir(aside)) - not_kept:  # Any that the user saved in this instant.
        (aside / name).replace(folder / name)
    return True


def _exchange(one: Path, other: Path) -> None:
    """Linux can do this on local disks. Python has no name for it."""
    call = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if not call or call(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE):
        raise OSError(errno.ENOTSUP, "These folders cannot be swapped.")


def _finish(folder: Path) -> None:
    """Put ready files in place, and clear leftovers. It may be cut short and begun again."""
    if (ready := current(folder)) != folder:
        new = set(os.listdir(ready)) - {_REPLACED}
        old = json.loads((ready / _REPLACED).read_text())
        for name in {*old, *new} & set(os.listdir(folder)):  # First, so the two never mix.
            _remove(folder / name)
        _remove(draft := folder / _DRAFT)
        shutil.copytree(ready, draft, symlinks=True)
        for name in new:
            (draft / name).rename(folder / name)
        (ready / _REPLACED).unlink()
    for path in (folder / _READY, folder / _DRAFT, _beside(folder), *folder.glob(LEFTOVERS)):
        with suppress(OSError):
            _remove(path)


def _beside(folder: Path) -> Path:
    return folder.parent / f".{folder.name}{_DRAFT}"


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
