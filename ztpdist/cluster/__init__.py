"""Dask clusters that only their owner can use. They know nothing of studies."""

import os
from pathlib import Path
from typing import Protocol


def use_one_thread_each() -> None:
    """For every process started from now on. Snakemake sets these to the rule's threads."""
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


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
