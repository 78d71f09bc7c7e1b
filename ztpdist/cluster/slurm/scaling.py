"""Keep as many worker jobs in SLURM's queue as the remaining cells need."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.slurm.queue import Queue, QueuedJob, SlurmRefused

_REPLACEMENTS_PER_JOB = 3
_MOST_REFUSALS = 10
_SECONDS_TO_LEAVE = 30


class Demand(NamedTuple):
    """How many workers could be busy, how long a batch can take, and a count of progress."""

    workers: float = 0
    batch_seconds: float = 0
    progress: int = 0


class JobWorkers(Protocol):
    """The connected workers, by their job."""

    def busy_by_job(self) -> dict[str, bool]: ...

    def dismiss(self, jobs: Collection[str]) -> None: ...


class JobScaler:
    def __init__(
        self,
        config: ClusterConfig,
        queue: Queue,
        submit: Callable[[], str],
        workers: JobWorkers,
        logs: Path,
    ) -> None:
        self._config, self._queue, self._submit = config, queue, submit
        self._workers, self._logs = workers, logs
        self._held: set[str] = set()
        self._released: set[str] = set()
        self._replaced = self._replaced_in_vain = self._refusals = self._progress = 0

    def poll(self, demand: Demand, stopping: Callable[[], bool] = bool) -> str:
        """Bring the queue into line, and say why any jobs are waiting."""
        if demand.progress != self._progress:
            self._progress, self._replaced_in_vain = demand.progress, 0
        wanted = math.ceil(min(self._config.jobs, demand.workers / self._config.cores))
        try:
            listed = self._queue.jobs()
            # What is listed is held: an sbatch that timed out may have queued its job.
            lost, self._held = self._held - set(listed), set(listed) - self._released
            if lost:
                self._count_losses(len(lost), max(lost))
            self._release(listed, len(self._held) - wanted)
        except SlurmRefused as error:  # A busy controller, whose jobs may well live on.
            return f"SLURM does not answer: {error}"
        ending = {job for job in listed if _ends_soon(listed[job], demand.batch_seconds)}
        self._workers.dismiss(ending | self._released)
        try:
            while len(self._held) < wanted and not stopping():
                self._held.add(self._submit())
                self._refusals = 0
        except SlurmRefused as error:
            self._refusals += not (self._held or error.will_pass)
            if self._refusals >= _MOST_REFUSALS:
                raise ChildProcessError(f"SLURM refused the worker job: {error}") from None
            return f"SLURM takes no more jobs for now: {error}"
        held = (listed[job] for job in self._held & set(listed))
        waiting = Counter(job.reason for job in held if job.state == "PENDING")
        if "PartitionConfig" in waiting:  # Unlike other reasons, it does not pass.
            raise ChildProcessError(
                "SLURM will never start the worker job: it asks for more than its partition has "
                "(PartitionConfig). Lower cluster.cores, or name another queue."
            )
        waiting.pop("None", None)
        reasons = ", ".join(f"{count} for {why}" for why, count in waiting.items())
        return f"SLURM jobs waiting: {reasons}." if waiting else ""

    def wind_up(self) -> bool:
        """Let every job go, and say whether they have gone."""
        with suppress(SlurmRefused):
            listed = self._queue.jobs()
            self._held = set(listed) - self._released
            self._release(listed, len(self._held))
            self._workers.dismiss(listed)
            return not listed
        return False

    def _release(self, listed: dict[str, QueuedJob], surplus: int) -> None:
        """Waiting jobs go first, then those that are starting, then idle ones."""
        if surplus <= 0:
            return
        busy = self._workers.busy_by_job()
        spare = [job for job in self._held if not busy.get(job)]
        spare.sort(key=lambda job: (listed[job].state != "PENDING", job in busy))
        self._queue.cancel({job: listed[job] for job in spare[:surplus] if job not in busy})
        self._released.update(spare[:surplus])
        self._held -= self._released

    def _count_losses(self, count: int, example: str) -> None:
        self._replaced += count
        self._replaced_in_vain += count
        cap = self._config.max_replacements
        if cap is not None and self._replaced > cap:
            cause = f"{self._replaced} SLURM jobs ended, and max_replacements is {cap}."
        elif cap is None and self._replaced_in_vain > _REPLACEMENTS_PER_JOB * self._config.jobs:
            cause = f"{self._replaced_in_vain} SLURM jobs in a row ended with no cell finished."
        else:
            return
        log = self._logs / f"{example}.log"
        tail = log.read_text(errors="replace").splitlines()[-3:] if log.exists() else []
        raise ChildProcessError("\n  ".join([f"{cause} The end of {log}:", *tail]))


def _ends_soon(job: QueuedJob, batch_seconds: float) -> bool:
    """However long batches take, a job works for the first half of its time."""
    margin = _SECONDS_TO_LEAVE + 1.5 * batch_seconds
    return job.state == "RUNNING" and job.seconds_left < min(margin, job.seconds_used)
