"""Dask clusters that only their owner can use. They know nothing of studies."""

from pathlib import Path
from typing import Protocol


class RunFolders(Protocol):
    """Where a cluster may write. Its workers see the same paths."""

    @property
    def folder(self) -> Path:
        """Names the run's jobs."""

    @property
    def state(self) -> Path:
        """For keys, and for notes of the jobs that may be queued."""

    @property
    def logs(self) -> Path: ...
