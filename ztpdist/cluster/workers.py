"""The Dask clusters that a study can run on, behind one interface."""

import logging
import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import dask
from distributed import Client

from ztpdist.cluster import RunFolders, use_one_thread_each
from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.local import local_cluster
from ztpdist.cluster.security import secrets_folder, write_secret
from ztpdist.cluster.servers import PrivateScheduler
from ztpdist.cluster.slurm.request import JobRequest
from ztpdist.cluster.slurm.scaling import Demand
from ztpdist.cluster.slurm.submission import SlurmJobs, slurm_cluster

_DASK_SETTINGS = {
    # The dispatcher retries lost work itself, in a way that finds the cell to blame.
    "distributed.scheduler.allowed-failures": 0,
    # A fit's memory cannot be spilled, and a worker that paused for it would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
    "distributed.worker.daemon": False,  # A user's estimator may start processes of its own.
    # Their folders lie in one of this run, so workers need not take turns to look for stale ones.
    "distributed.worker.use-file-locking": False,
    "distributed.admin.tick.interval": "500ms",
    # Dask's default returns freed arrays to the system at once, at a page fault for each reuse.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}
_LOCAL_WAIT_MINUTES = 5


class WorkerPool:
    """A connected cluster. `tend` must be called every second or so."""

    def __init__(self, client: Client, config: ClusterConfig, jobs: SlurmJobs | None) -> None:
        self.client, self._jobs = client, jobs
        self._wait_minutes = _LOCAL_WAIT_MINUTES if config.kind == "local" else config.wait_minutes
        self._last_seen = time.monotonic()
        self.count, self.note = 0, ""
        self.memory = JobRequest(config).bytes_per_worker if jobs else math.inf

    def tend(self, demand: Demand) -> None:
        """Count the workers and replace lost jobs, or raise if waiting longer is pointless."""
        if self.client.status != "running":
            raise ConnectionError("The connection to the Dask scheduler was lost.")
        self.count = sum(self.client.nthreads().values())
        if self.count and self.memory == math.inf:
            sample = self.client.scheduler_info(n_workers=5)["workers"].values()
            self.memory = min(
                (worker["memory_limit"] or 1e18 for worker in sample), default=math.inf
            )
        self.note = self._jobs.tend(demand) if self._jobs else ""
        if self.count:
            self._last_seen = time.monotonic()
            return
        self.note = self.note or "Waiting for workers."
        if self._wait_minutes and time.monotonic() - self._last_seen > 60 * self._wait_minutes:
            raise TimeoutError(
                f"There was no worker for {self._wait_minutes:g} minutes. {self.note}"
            )


@contextmanager
def connect(config: ClusterConfig, cores: int, output: RunFolders) -> Iterator[WorkerPool]:
    use_one_thread_each()  # Workers on SLURM inherit this too.
    _allow_many_connections()
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        jobs = None
        try:
            if config.kind == "address":
                target: Any = config.address
            else:
                secrets = stack.enter_context(secrets_folder(output))
                if config.kind == "slurm":
                    cluster = slurm_cluster(config, output, secrets, _worker_environment())
                    target, jobs = stack.enter_context(cluster)
                else:
                    target = stack.enter_context(local_cluster(config, cores, secrets))
                if config.dashboard:
                    _show_dashboard(target.scheduler, secrets)
            client = stack.enter_context(Client(target, set_as_default=False, timeout=15))
        except (OSError, RuntimeError, TypeError) as error:
            raise ConnectionError(f"cluster: {_first_cause(error)}") from None
        yield WorkerPool(client, config, jobs)
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Closing is noisy.


def _first_cause(error: BaseException) -> BaseException:
    """Dask wraps the reason in errors that only say which server failed to start."""
    while isinstance(error, RuntimeError) and error.__cause__:
        error = error.__cause__
    return error


def _allow_many_connections() -> None:
    """The scheduler holds about four for each worker, and a usual soft limit is 1,024 files."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _show_dashboard(scheduler: PrivateScheduler, secrets: Path) -> None:
    """The URL is its password, so it is printed only to a terminal."""
    logging.getLogger("tornado").setLevel(logging.CRITICAL)  # It logs the path of a failed request.
    url = scheduler.dashboard_url
    saved = write_secret(secrets / "dashboard", url + "\n")
    where = f"at {url}" if sys.stderr.isatty() else f"at the address in {saved}"
    print(f"The dashboard is {where}", file=sys.stderr)


def _worker_environment() -> dict[str, str]:
    """The settings above, as the variables from which a SLURM job's workers read them."""
    nested: dict[str, Any] = {}
    dask.config.set(_DASK_SETTINGS, config=nested)
    return {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(nested)}
