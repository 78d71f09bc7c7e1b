"""The faults of sites that one local SLURM cannot have, on the commands of fake_slurm.py."""

import json
import os
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.slurm import queue as slurm_queue
from ztpdist.cluster.slurm.queue import Queue
from ztpdist.cluster.slurm.request import JobRequest
from ztpdist.cluster.slurm.scaling import Demand, JobScaler
from ztpdist.cluster.slurm.submission import check_submission

FAILED = "sbatch: error: Batch job submission failed: "
BUSY = FAILED + "Socket timed out on send/recv operation"
POLICY = FAILED + "Job violates accounting/QOS policy "
POLICY += "(job submit limit, user's size and/or time limits)"
AT_LIMIT = f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}"
TOO_LONG = f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}"
PLENTY = Demand(workers=1000)


class Site:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "site.json"
        self.busy, self.dismissed = {}, set()
        commands = {"sbatch": [], "squeue": [], "scancel": []}
        self.file.write_text(json.dumps(commands))
        self.set(jobs=[], submitted=0, cluster="", hidden=False)
        fake = [
            sys.executable,
            "-IS",
            str(Path(__file__).with_name("fake_slurm.py")),
            str(self.file),
        ]
        for name in commands:
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(fake)} {name} "$@"\n')
            (folder / name).chmod(0o755)

    def __getitem__(self, key):
        return json.loads(self.file.read_text())[key]

    def set(self, **changes):
        self.file.write_text(json.dumps(json.loads(self.file.read_text()) | changes))

    def start(self, *changes):
        """Start the first jobs."""
        jobs = self["jobs"]
        for job, change in zip(jobs, changes, strict=False):
            job.update(change, state="RUNNING")
        self.set(jobs=jobs)

    def queue(self):
        return Queue("ours", self.folder / "notes")

    def scaler(self, **keys):
        config, queue = ClusterConfig(kind="slurm", **{"jobs": 2} | keys), self.queue()
        submit = partial(queue.submit, "", [], os.environ, JobRequest(config).clusters)
        return JobScaler(config, queue, submit, self, self.folder)

    def busy_by_job(self):
        return self.busy

    def dismiss(self, jobs):
        self.dismissed |= set(jobs)


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(slurm_queue, "RETRY_SECONDS", 0)
    return Site(tmp_path)


@pytest.mark.parametrize("kind", [{"cluster": "far"}, {"hidden": True}])
def test_jobs_on_another_cluster_or_in_a_hidden_partition_are_seen_and_cancelled(site, kind):
    site.set(**kind)
    scaler = site.scaler()
    scaler.poll(PLENTY)
    assert scaler.poll(PLENTY) == "SLURM jobs waiting: 2 for Priority."
    assert site["submitted"] == 2
    site.queue().cancel_all()  # As the next run would, which knows only the folder.
    assert not site["jobs"]


def test_a_job_whose_sbatch_never_answered_is_not_submitted_twice(site, monkeypatch):
    site.set(sbatch=["hang"], cluster="far")
    monkeypatch.setattr(slurm_queue, "COMMAND_SECONDS", 2)
    scaler = site.scaler(directives="-M far")
    assert "did not answer" in scaler.poll(PLENTY)
    scaler.poll(PLENTY)
    assert site["submitted"] == len(site["jobs"]) == 2


def test_a_busy_controller_and_a_submit_limit_are_waited_out(site):
    site.set(sbatch=[BUSY, AT_LIMIT, "an odd refusal"])
    for _ in range(3):
        check_submission(ClusterConfig(kind="slurm"))
    site.set(sbatch=[BUSY, "an odd refusal", *[AT_LIMIT] * 11])
    scaler = site.scaler()
    for _ in range(13):
        assert "no more jobs for now" in scaler.poll(PLENTY)
    scaler.poll(PLENTY)
    site.set(squeue=[BUSY], scancel=[BUSY, BUSY])
    assert "does not answer" in scaler.poll(PLENTY)
    assert site["submitted"] == 2
    site.queue().cancel_all()
    assert not site["jobs"]


def test_ctrl_c_still_interrupts_once_dask_jobqueue_is_imported(site):
    code = (
        "import signal; from ztpdist.cluster.slurm.submission import *;"
        # A shell's background job, which the tests may be, starts with Ctrl-C ignored.
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "check_submission(ClusterConfig(kind='slurm')); signal.raise_signal(signal.SIGINT)"
    )
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.endswith("KeyboardInterrupt\n")


def test_a_lasting_refusal_ends_the_run(site):
    site.set(sbatch=[TOO_LONG] * 20)
    with pytest.raises(ChildProcessError, match="MaxWall"):
        check_submission(ClusterConfig(kind="slurm"))
    scaler = site.scaler()
    with pytest.raises(ChildProcessError, match="MaxWall"):
        for _ in range(15):
            scaler.poll(PLENTY)


def test_jobs_that_cannot_be_cancelled_are_named_and_left_to_the_next_run(site, capfd, caplog):
    site.scaler().poll(PLENTY)
    site.set(scancel=[BUSY] * 4)
    site.queue().cancel_all()
    assert "scancel --name=ours" in caplog.text + capfd.readouterr().err
    site.queue().cancel_all()
    assert not site["jobs"]


def test_no_more_jobs_are_held_than_the_cells_need(site):
    scaler = site.scaler(jobs=9, cores=4, max_replacements=0)
    scaler.poll(Demand(workers=13))
    site.start({}, {}, {})
    site.busy = {"1": True, "2": False, "3": True}
    scaler.poll(Demand(workers=12))
    assert [job["id"] for job in site["jobs"]] == ["1", "2", "3"]
    scaler.poll(Demand(workers=2))
    assert site.dismissed & {"1", "2", "3"} == {"2"}
    site.set(jobs=[job for job in site["jobs"] if job["id"] != "2"])
    scaler.poll(Demand(workers=2))  # Its leaving is no loss.
    assert site["submitted"] == 4


def test_workers_are_dismissed_when_another_batch_might_not_finish(site):
    scaler = site.scaler(jobs=4)
    scaler.poll(PLENTY)
    times = [
        ("50:00", "10:00"),
        ("0:10", "9:50"),
        ("2-00:00:00", "1-00:00:05"),
        ("9:00", "UNLIMITED"),
    ]
    site.start(*({"used": used, "left": left} for used, left in times))
    scaler.poll(PLENTY._replace(batch_seconds=60))
    assert not site.dismissed
    scaler.poll(PLENTY._replace(batch_seconds=600))
    assert site.dismissed == {"1"}


@pytest.mark.parametrize(
    ("keys", "gibibytes"),
    [
        ({"memory": "32G"}, 8),
        ({"memory": "0.5 TB"}, 128),
        ({}, 2),
        ({"directives": ["--qos=long --mem-per-cpu 3072"]}, 3),
        ({"directives": ["#SBATCH --mem=4G", "--mem-bind=local"]}, 1),
    ],
)
def test_workers_keep_to_the_memory_that_their_job_gets(keys, gibibytes):
    request = JobRequest(ClusterConfig(kind="slurm", cores=4, **keys))
    assert request.bytes_per_worker == gibibytes * 2**30
