"""SLURM's commands, for the jobs of one output folder. They are known by their name.

As a program, this waits for the end of its input and then cancels them. See `Queue.watched`.
"""

import getpass
import hashlib
import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ztpdist.cluster import RunFolders

COMMAND_SECONDS = 120.0
RETRY_SECONDS = 1.0
_CANCEL_TRIES = 4

# A user's defaults for these would filter or reformat what we ask for.
_IGNORED_VARIABLES = ("SQUEUE_", "SCANCEL_", "SLURM_TIME_FORMAT")
# A busy controller or a limit on queued jobs, in the words of SLURM's slurm_errno.c.
_PASSING = re.compile(
    "did not answer|timed out|unable to contact|temporarily|try again|standby|zero bytes"
    "|communication|queue full|(max|grp)submit",
    re.IGNORECASE,
)


class SlurmRefused(ChildProcessError):
    @property
    def will_pass(self) -> bool:
        return bool(_PASSING.search(str(self)))


class QueuedJob(NamedTuple):
    cluster: str
    state: str
    seconds_used: float
    seconds_left: float
    reason: str


class Queue:
    """`notes` is a folder that exists while there may be jobs, and names their clusters."""

    def __init__(self, name: str, notes: Path) -> None:
        self._name, self._notes = name, notes
        self._ours = [f"--name={name}", f"--user={getpass.getuser()}"]
        self._keep_open: tuple[int, ...] = ()

    def submit(
        self, script: str, options: list[str], environment: Mapping[str, str], clusters: list[str]
    ) -> str:
        """`clusters` are those that it may go to. Even a refused job may have been queued."""
        self._note(clusters or [""])
        command = ["sbatch", "--parsable", f"--job-name={self._name}", *options]
        answer = run(command, script, environment, keep_open=self._keep_open)
        # A site's wrapper or filter may print lines of its own.
        if not (found := re.findall(r"^(\d+)(?:;([\w.-]+))?\s*$", answer, re.MULTILINE)):
            raise SlurmRefused(f"sbatch gave no job id: {answer.strip()}")
        job, cluster = found[-1]
        self._note([cluster])
        return job

    def jobs(self) -> dict[str, QueuedJob]:
        """Those that wait or run, here or on a sibling of this cluster."""
        found: dict[str, QueuedJob] = {}
        for cluster in self._clusters():
            command = ["squeue", "--all", "--noheader", "--format=%i|%T|%M|%L|%r", *self._ours]
            for line in run([*command, *(_on(cluster) or ["--federation"])]).splitlines():
                if line.count("|") >= 4:
                    job, state, used, left, reason = line.strip().split("|", 4)
                    # A federated job is revoked on all but the cluster that runs it.
                    if state != "COMPLETING" and not (state == "REVOKED" and job in found):
                        found[job] = QueuedJob(
                            cluster, state, _seconds(used), _seconds(left), reason
                        )
        return found

    def cancel(self, jobs: Mapping[str, QueuedJob]) -> None:
        for cluster in {listed.cluster for listed in jobs.values()}:
            run(["scancel", *_on(cluster), *(job for job in jobs if jobs[job].cluster == cluster)])

    def cancel_all(self) -> None:
        """Whichever run submitted them."""
        if not (self._notes.exists() and shutil.which("scancel")):
            return
        commands = [["scancel", *_on(cluster), *self._ours] for cluster in self._clusters()]
        if sum(map(_insist, commands)) == len(commands):
            shutil.rmtree(self._notes, ignore_errors=True)

    @contextmanager
    def watched(self, key: Path) -> Iterator[None]:
        """Cancel the jobs and remove their key afterwards, even if this process is killed.

        A second process waits for a pipe to close. `sbatch` holds it too, so no job comes later.
        """
        command = [sys.executable, "-P", "-m", __name__, self._name, str(self._notes), str(key)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
            assert watcher.stdin
            self._keep_open = (watcher.stdin.fileno(),)
            try:
                yield
            finally:
                self._keep_open = ()
        if watcher.returncode:
            self.cancel_all()

    def _note(self, clusters: list[str]) -> None:
        self._notes.mkdir(exist_ok=True)
        for cluster in clusters:
            (self._notes / f"cluster={cluster}").touch()

    def _clusters(self) -> list[str]:
        """The local one has no name."""
        notes = self._notes.glob("cluster=*")
        return sorted(note.name.partition("=")[2] for note in notes) or [""]


def queue_of(output: RunFolders) -> Queue:
    """The jobs of this output folder, whichever run submitted them."""
    digest = hashlib.blake2b(repr((str(output.folder.resolve()),)).encode(), digest_size=16)
    return Queue(f"ztpdist-{digest.hexdigest()[-10:]}", (output.state / "slurm").absolute())


def run(
    command: list[str],
    script: str = "",
    environment: Mapping[str, str] = os.environ,
    seconds: float | None = None,
    keep_open: tuple[int, ...] = (),
) -> str:
    try:
        result = subprocess.run(
            command,
            input=script,
            env={k: v for k, v in environment.items() if not k.startswith(_IGNORED_VARIABLES)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds or COMMAND_SECONDS,
            pass_fds=keep_open,
        )
    except subprocess.TimeoutExpired:
        raise SlurmRefused(f"{command[0]} did not answer.") from None
    if result.returncode:
        raise SlurmRefused(" ".join(result.stderr.split()) or f"{command[0]} failed.")
    return result.stdout


def _insist(command: list[str]) -> bool:
    for attempt in range(_CANCEL_TRIES):
        time.sleep(RETRY_SECONDS * attempt**2)
        with suppress(SlurmRefused):
            run(command)
            return True
    advice = "SLURM did not cancel the worker jobs. The next run will, or: %s"
    logging.getLogger("ztpdist").warning(advice, shlex.join(command))
    return False


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _seconds(shown: str) -> float:
    """squeue shows [[days-]hours:]minutes:seconds, or a word where there is no limit."""
    if not re.fullmatch(r"(\d+-)?(\d+:){1,2}\d+", shown):
        return float("inf")
    parts = reversed(re.split("[-:]", shown))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


if __name__ == "__main__":
    for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):  # They are meant for the run.
        signal.signal(ending, signal.SIG_IGN)
    sys.stdin.read()
    Queue(sys.argv[1], Path(sys.argv[2])).cancel_all()
    Path(sys.argv[3]).unlink(missing_ok=True)
