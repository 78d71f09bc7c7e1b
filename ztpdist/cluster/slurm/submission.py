"""A Dask cluster whose workers are SLURM jobs.

dask-jobqueue supplies the scheduler and the job script. The jobs are submitted and watched here,
because it neither replaces a lost job nor reports a refused one.
"""

import logging
import os
import re
import shlex
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType

import dask
from distributed import SpecCluster

import ztpdist.cluster.slurm.queue as slurm_queue
from ztpdist.cluster import RunFolders
from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.security import new_key, security_from
from ztpdist.cluster.servers import PrivateScheduler, PrivateWorker
from ztpdist.cluster.slurm.queue import SlurmRefused, queue_of
from ztpdist.cluster.slurm.request import JobRequest
from ztpdist.cluster.slurm.scaling import Demand, JobScaler

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 1.0, 10.0
_CHECK_SECONDS, _WIND_UP_SECONDS = 15, 5

# `sbatch --test-only` leaves out drained and down nodes, for which a real job would wait. Where no
# node could ever do, `JobScaler` learns that from the first real job.
_NO_NODE_NOW = re.compile("node configuration is not available|node not available", re.IGNORECASE)


def check_submission(config: ClusterConfig) -> None:
    """Raise with SLURM's own message if it would keep refusing the jobs."""
    if not shutil.which("sbatch"):
        raise ValueError("cluster: the kind is slurm, but there is no sbatch on the PATH.")
    request = JobRequest(config)
    with _jobqueue() as jobqueue:
        script = jobqueue.SLURMJob("tls://scheduler", **request.job_options).job_script()
    for pause in (0, slurm_queue.RETRY_SECONDS):
        time.sleep(pause)
        try:
            slurm_queue.run(["sbatch", "--test-only"], script, request.environment, _CHECK_SECONDS)
            return
        except SlurmRefused as error:
            if error.will_pass or _NO_NODE_NOW.search(str(error)):
                return
            message = f"SLURM refused the worker job: {error}"
    if "-mem" in message:
        message += "\nIf this site wants --mem-per-cpu or no --mem, set cluster.memory_request."
    raise ChildProcessError(message)


class SlurmJobs:
    """Polls in a thread of its own, so that a slow controller holds up no worker."""

    def __init__(self, scaler: JobScaler, pool: ThreadPoolExecutor) -> None:
        self._scaler, self._demand, self._note = scaler, Demand(), ""
        self._begun, self._stopped = threading.Event(), threading.Event()
        self._polling = pool.submit(self._poll)

    def tend(self, demand: Demand) -> str:
        """Say why any jobs are waiting, or raise if they cannot be kept."""
        self._demand = demand
        self._begun.set()
        if self._polling.done():
            self._polling.result()
        return self._note

    def stop(self) -> None:
        self._stopped.set()
        self._begun.set()

    def wind_up(self) -> None:
        """Let the jobs end by themselves. Cancelled ones fill their logs with tracebacks."""
        self.stop()
        wait([self._polling])
        deadline = time.monotonic() + _WIND_UP_SECONDS
        while not self._scaler.wind_up() and time.monotonic() < deadline:
            time.sleep(_FIRST_POLL_SECONDS)

    def _poll(self) -> None:
        self._begun.wait()
        seconds = _FIRST_POLL_SECONDS
        while not self._stopped.is_set():
            self._note = self._scaler.poll(self._demand, self._stopped.is_set)
            self._stopped.wait(seconds)
            seconds = min(1.05 * seconds, _LAST_POLL_SECONDS)


@contextmanager
def slurm_cluster(
    config: ClusterConfig, output: RunFolders, secrets: Path, settings: dict[str, str]
) -> Iterator[tuple[SpecCluster, SlurmJobs]]:
    """`settings` are variables for the workers."""
    request, queue = JobRequest(config), queue_of(output)
    key, logs = new_key(secrets), (output.logs / "slurm").absolute()
    logs.mkdir(parents=True, exist_ok=True)
    options = ["--no-requeue", f"--output={str(logs).replace('%', '%%')}/%j.log"]
    with (
        queue.watched(key),
        _jobqueue() as jobqueue,
        _cluster(jobqueue, config, request, key, settings) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        # dask-jobqueue quotes nothing. The folder is in the key's path and in one other option.
        script = cluster.job_script().replace(str(secrets), shlex.quote(str(secrets)))
        submit = partial(queue.submit, script, options, request.environment, request.clusters)
        jobs = SlurmJobs(JobScaler(config, queue, submit, cluster.scheduler, logs), pool)
        try:
            yield cluster, jobs
            jobs.wind_up()
        finally:
            jobs.stop()


def _cluster(
    jobqueue: ModuleType,
    config: ClusterConfig,
    request: JobRequest,
    key: Path,
    settings: dict[str, str],
) -> SpecCluster:
    # Jobs share a script, so their names come from the job. Two clusters may use one number.
    arguments = ["--name", '"$SLURM_JOB_ID-$$"', "--no-dashboard"]
    arguments += ["--worker-class", f"{PrivateWorker.__module__}.{PrivateWorker.__name__}"]
    if config.host in ("127.0.0.1", "localhost"):
        arguments += ["--host", "127.0.0.1"]
    # Some sites start jobs with an empty environment.
    inherited = {name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ}
    host = {"host": config.host} if config.host else {}
    return jobqueue.SLURMCluster(
        **request.job_options,
        job_script_prologue=[*_exports(inherited), *config.prologue, *_exports(settings)],
        worker_extra_args=arguments,
        local_directory=str(key.parent),
        interface=config.interface,
        security=security_from(key),
        scheduler_cls=PrivateScheduler,
        scheduler_options={"dashboard_address": config.dashboard, **host},
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def _jobqueue() -> Iterator[ModuleType]:
    """dask-jobqueue, less two of its habits.

    On import it makes Ctrl-C end the process as a success. And it fills every option that we leave
    unset from the user's jobqueue.yaml.
    """
    on_interrupt = signal.getsignal(signal.SIGINT)
    from dask_jobqueue import slurm

    if signal.getsignal(signal.SIGINT) is not on_interrupt:
        signal.signal(signal.SIGINT, on_interrupt)
    with dask.config.set({"jobqueue": dask.config.merge(*dask.config.defaults)["jobqueue"]}):
        yield slurm


def _exports(variables: dict[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
