"""Worker jobs on SLURM.

dask-jobqueue supplies the scheduler, the TLS keys and the job script. The jobs are submitted and
watched here, because it neither replaces a lost job nor reports a refused one.
"""

from __future__ import annotations

import getpass
import logging
import shlex
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any

from ztpdist.model.samplings import seed_for
from ztpdist.study.cluster_config import ClusterConfig
from ztpdist.study.output import Output

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 1.0, 10.0
_REPLACEMENTS_PER_JOB = 3
_MOST_REFUSALS = 30
_COMMAND_SECONDS = 120


def cancel_jobs(output: Output) -> None:
    """Cancel every job of this output, whichever run submitted it."""
    marker = output.state / "slurm"
    if marker.exists() and shutil.which("scancel"):
        cancelled = _slurm("scancel", *_ours(output))
        if cancelled.returncode == 0:
            shutil.rmtree(marker, ignore_errors=True)


def check_submission(config: ClusterConfig) -> None:
    """Raise with SLURM's own message if it would refuse the jobs."""
    from dask_jobqueue.slurm import SLURMJob

    if not shutil.which("sbatch"):
        raise ValueError("cluster: the kind is slurm, but there is no sbatch on the PATH.")
    _submit(SLURMJob("tcp://scheduler", **_job_options(config)).job_script(), "--test-only")


class SlurmJobs:
    def __init__(
        self,
        config: ClusterConfig,
        output: Output,
        secrets: Path,
        environment: dict[str, str],
    ) -> None:
        self._config, self._output = config, output
        self._secrets, self._environment = secrets, environment
        self._logs = (output.logs / "slurm").absolute()
        self._jobs: set[str] = set()
        self._replaced = self._replaced_in_vain = self._refusals = 0
        self._poll_seconds, self._next_poll = _FIRST_POLL_SECONDS, 0.0
        self._note = ""

    def __enter__(self) -> SlurmJobs:
        from dask_jobqueue import SLURMCluster

        from ztpdist.study.servers import PrivateScheduler

        config, keys = self._config, self._secrets
        (self._output.state / "slurm").mkdir(exist_ok=True)
        self._logs.mkdir(parents=True, exist_ok=True)
        # Several workers share a script, so SLURM's job id is what tells them apart.
        arguments = ["--name", '"$SLURM_JOB_ID"', "--no-dashboard"]
        arguments += ["--worker-class", "ztpdist.study.servers.PrivateWorker"]
        if config.host in ("127.0.0.1", "localhost"):
            arguments += ["--host", "127.0.0.1"]
        exports = [f"export {name}={shlex.quote(v)}" for name, v in self._environment.items()]
        self.cluster = SLURMCluster(
            **_job_options(config),
            job_script_prologue=[*config.prologue, *exports],
            worker_extra_args=arguments,
            interface=config.interface,
            security=True,
            scheduler_cls=PrivateScheduler,
            shared_temp_directory=str(keys),
            scheduler_options={"dashboard_address": config.dashboard}
            | ({"host": config.host} if config.host else {}),
            silence_logs=logging.CRITICAL,
        )
        self._script = self.cluster.job_script().replace(str(keys), shlex.quote(str(keys)))
        return self

    def __exit__(self, *error: object) -> None:
        cancel_jobs(self._output)
        self.cluster.close()

    def tend(self, made_progress: bool) -> str:
        """Keep the number of jobs up, and say why any are waiting."""
        if made_progress:
            self._replaced_in_vain = 0
        if time.monotonic() >= self._next_poll:
            self._poll_seconds = min(1.05 * self._poll_seconds, _LAST_POLL_SECONDS)
            self._poll()
            self._next_poll = time.monotonic() + self._poll_seconds
        return self._note

    def _poll(self) -> None:
        listing = _slurm("squeue", "--noheader", "--format=%i|%T|%r", *_ours(self._output))
        if listing.returncode:  # A busy controller. Its silence does not mean the jobs are gone.
            self._note = f"squeue failed: {listing.stderr.strip()}"
            return
        rows = [line.split("|", 2) for line in listing.stdout.splitlines() if line.count("|") > 1]
        lost = self._jobs - {job for job, state, _ in rows if state != "COMPLETING"}
        if lost:
            self._jobs -= lost
            self._count_losses(len(lost), max(lost))
        while len(self._jobs) < self._config.jobs:
            log = f"--output={str(self._logs).replace('%', '%%')}/%j.log"
            name = f"--job-name={_job_name(self._output)}"
            try:
                job = _submit(self._script, "--parsable", "--no-requeue", log, name)
            except ChildProcessError as error:
                # A busy controller or a limit on jobs is no reason to give up the ones that run.
                self._refusals += not self._jobs
                if self._refusals > (_MOST_REFUSALS if self._replaced else 0):
                    raise
                self._note = str(error)
                return
            self._refusals = 0
            self._jobs.add(job.strip().split(";")[0])
        waiting = Counter(
            why for job, state, why in rows if state == "PENDING" and job in self._jobs
        )
        waiting.pop("None", None)
        reasons = ", ".join(f"{count} for {why}" for why, count in waiting.items())
        self._note = f"SLURM jobs waiting: {reasons}." if waiting else ""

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


def _job_options(config: ClusterConfig) -> dict[str, Any]:
    return {
        "queue": config.queue,
        "account": config.account,
        "cores": config.cores,
        "processes": config.cores,
        "memory": config.memory or f"{2 * config.cores}GiB",
        "walltime": config.walltime,
        "job_extra_directives": [d.removeprefix("#SBATCH").strip() for d in config.directives],
        "python": shlex.join([sys.executable, "-P"]),
    }


def _job_name(output: Output) -> str:
    return f"ztpdist-{seed_for(str(output.folder.resolve())) % 16**10:010x}"


def _ours(output: Output) -> list[str]:
    return [f"--name={_job_name(output)}", f"--user={getpass.getuser()}"]


def _submit(script: str, *options: str) -> str:
    result = _slurm("sbatch", *options, script=script)
    if result.returncode:
        raise ChildProcessError(f"SLURM refused the worker job: {result.stderr.strip()}")
    return result.stdout


def _slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command, input=script, capture_output=True, text=True, timeout=_COMMAND_SECONDS
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} did not answer.")
