"""On a real SLURM with the partitions `debug` and `never`, as .ci/slurm.sh starts one."""

import os
import re
import subprocess

import psutil
import pytest
import xarray as xr
from conftest import StudyFolder, wait_until
from strangers import assert_closed_to_strangers

pytestmark = pytest.mark.skipif(
    not os.environ.get("ZTPDIST_TEST_SLURM"),
    reason="there is no test SLURM here; .ci/slurm.sh starts one",
)

STUDY = {
    "replicates": 200,
    "methods": "ztp",
    "experiments": {"a": {"size": 30, "rank": 3, "fraction": [0.3, 0.9]}},
}
SLURM = {"kind": "slurm", "queue": "debug", "jobs": 2, "memory": "2GB", "host": "127.0.0.1"}


def queued(form="%i"):
    listing = ["squeue", "-h", "-t", "PD,R", "-o", form]
    return subprocess.check_output(listing, text=True).split()


def processes_of(job):
    tasks = subprocess.check_output(["scontrol", "listpids", job], text=True)
    return [psutil.Process(int(pid)) for pid in re.findall(r"^\s*(\d+)", tasks, re.M)]


@pytest.fixture
def study(tmp_path):
    folder = StudyFolder(tmp_path, "my results; $(touch x)")
    yield folder
    folder.stop()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    local = StudyFolder(tmp_path_factory.mktemp("local")).write(**STUDY)
    local.run()
    return local.results("a").relative_error


def test_cancelled_jobs_are_replaced(study, expected):
    for stray in ("numpy.py", "random.py"):
        (study.folder / stray).write_text("raise SystemExit('a stray module was imported')")
    run = study.write(**STUDY, cluster=SLURM | {"jobs": 1, "cores": 2}).start()
    wait_until(study.saved)
    (job,) = queued()
    script = subprocess.check_output(["scontrol", "write", "batch_script", job, "-"], text=True)
    assert "tls://127.0.0.1" in script
    assert_closed_to_strangers([*psutil.Process(run.pid).children(True), *processes_of(job)], 5)
    assert {key.stat().st_mode & 0o777 for key in study.output.glob(".ztpdist/secrets/*")} == {
        0o600
    }
    subprocess.run(["scancel", job], check=True)
    assert study.saved() < 400
    assert run.wait(200) == 0, run.text()
    xr.testing.assert_equal(study.results("a").relative_error, expected)
    assert len(list(study.output.glob("logs/slurm/*.log"))) == 2
    assert not queued()
    assert not (study.folder / "x").exists()
    assert not (study.output / ".ztpdist/secrets").exists()


def test_expired_jobs_are_replaced(study, expected):
    run = study.write(**STUDY, cluster=SLURM | {"jobs": 1}).start()
    wait_until(study.saved)
    (job,) = queued()
    # SLURM counts in minutes. Holding the worker still makes the study outlast its job.
    for process in processes_of(job):
        if "--multiprocessing-fork" in process.cmdline():
            process.suspend()
    subprocess.run(["scontrol", "update", f"JobId={job}", "TimeLimit=1"], check=True)
    assert run.wait(280) == 0, run.text()
    assert "TIME LIMIT" in (study.output / f"logs/slurm/{job}.log").read_text()
    xr.testing.assert_equal(study.results("a").relative_error, expected)


def test_a_bad_partition_fails_at_once_with_slurms_message(study):
    assert "invalid partition" in study.write(**STUDY, cluster=SLURM | {"queue": "nope"}).run(
        ok=False
    )
    assert not study.output.exists()


def test_jobs_that_die_at_the_start_hit_the_cap(study):
    cluster = SLURM | {"prologue": ["echo no such module", "exit 1"], "max_replacements": 2}
    log = study.write(**STUDY, cluster=cluster).run(ok=False)
    assert "max_replacements is 2" in log
    assert "no such module" in log
    assert not queued()


def test_waiting_is_explained_and_limited_and_leftovers_are_cleared(study):
    run = study.write(**STUDY, cluster=SLURM | {"queue": "never"}).start()
    wait_until(lambda: "PartitionDown" in run.text())
    assert "PartitionDown" in study.cli("status", "study.yaml").stdout
    family = psutil.Process(run.pid).children(recursive=True)
    next(p for p in family if "ztpdist.cli.steps" in p.cmdline()).kill()
    run.wait(30)
    assert len(queued()) == 2

    log = study.write(**STUDY, cluster=SLURM | {"queue": "never", "wait_minutes": 0.1}).run(
        ok=False
    )
    assert re.search("no worker for 0.1 minutes.*PartitionDown", log)
    assert not queued()
