"""The folder for what only a run's owner may read: its keys and the dashboard's address."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ztpdist.cluster import RunFolders


@contextmanager
def secrets_folder(output: RunFolders) -> Iterator[Path]:
    remove_secrets(output)
    _folder(output).mkdir(mode=0o700)
    try:
        yield _folder(output)
    finally:
        remove_secrets(output)


def remove_secrets(output: RunFolders) -> None:
    shutil.rmtree(_folder(output), ignore_errors=True)


def write_secret(path: Path, text: str) -> Path:
    path.touch(mode=0o600, exist_ok=False)
    path.write_text(text)
    return path


def _folder(output: RunFolders) -> Path:
    return (output.state / "secrets").absolute()
