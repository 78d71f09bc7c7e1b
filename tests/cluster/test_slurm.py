"""On a real SLURM with the partitions `debug`, `never` and `percpu`, as .ci/slurm.sh starts one."""

import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import dask
import psutil
import pytest
import xarray as xr
from strangers import assert_closed_to_strangers, listening
from support import ROOT, StudyFolder, wait_until

from ztpdist.cluster.config import ClusterConfig
from ztpdist.cluster.slurm.scaling import Demand
from ztpdist.cluster.slurm.submission import check_submission
from ztpdist.cluster.workers import connect
from ztpdist.study.store.output import Output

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


def shown(job):
    return subprocess.check_output(["scontrol", "show", "job", job], text=True)


def processes_of(job):
    tasks = subprocess.check_output(["scontrol", "listpids", job], text=True)
    pids = set(map(int, re.findall(r"^\s*(\d+)", tasks, re.M)))
    return [process for process in psutil.process_iter() if process.pid in pids]


@pytest.fixture
def study(tmp_path):
    folder = StudyFolder(tmp_path, "my results; $(touch x)")
    yield folder
    folder.stop()


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    local = StudyFolder(tmp_path_factory.mktemp("local")).write(**STUDY)
    local.fit()
    return local.results("a").relative_error


def test_cancelled_jobs_are_replaced(study, expected):
    for stray in ("numpy.py", "random.py"):
        (study.folder / stray).write_text("raise SystemExit('a stray module was imported')")
    run = study.write_slowed(**STUDY, cluster=SLURM | {"jobs": 1, "cores": 2}).start()
    wait_until(study.saved)
    (job,) = queued()
    script = subprocess.check_output(["scontrol", "write", "batch_script", job, "-"], text=True)
    assert "tls://127.0.0.1" in script
    wait_until(lambda: len(listening(processes_of(job))) == 4)  # Both workers and their nannies.
    assert_closed_to_strangers([*psutil.Process(run.pid).children(True), *processes_of(job)], 5)
    assert {key.stat().st_mode & 0o777 for key in study.output.glob(".ztpdist/secrets/*.pem")} == {
        0o600
    }
    subprocess.run(["scancel", job], check=True)
    assert study.saved() < 400
    study.hurry()
    assert run.wait(200) == 0, run.text()
    xr.testing.assert_equal(study.results("a").relative_error, expected)
    assert len(list(study.output.glob("logs/slurm/*.log"))) == 2
    assert not queued()
    assert "Traceback" not in run.text() + max(study.output.glob("logs/slurm/*")).read_text()
    assert not (study.folder / "x").exists()
    assert not (study.output / ".ztpdist/secrets").exists()


def tend_until(workers, condition, demand):
    return wait_until(lambda: workers.tend(demand) or condition())


def test_near_its_walltime_a_worker_finishes_its_task_and_leaves(study):
    def task(folder):
        with (folder / "started").open("a") as started:
            started.write("x")
        while not (folder / "go").exists():
            time.sleep(0.1)
        return os.environ["SLURM_JOB_ID"]

    output, demand = Output(study.output), Demand(workers=1)
    output.claim([])
    with connect(ClusterConfig(**SLURM, walltime="1"), 1, output) as workers:
        client = workers.client
        running = client.submit(task, study.folder)
        tend_until(workers, (study.folder / "started").exists, demand)
        (job,) = queued()  # One is enough for one cell, though two are allowed.
        waiting = client.submit(os.getenv, "SLURM_JOB_ID")
        wait_until(lambda: not client.cluster.scheduler.running)
        (study.folder / "go").touch()
        assert running.result(30) == job
        running.release()
        tend_until(workers, waiting.done, demand)
        assert waiting.result() != job
        assert "JobState=COMPLETED" in shown(job)
        assert (study.folder / "started").read_text() == "x"
        tend_until(workers, lambda: not queued(), Demand(workers=0))


def test_memory_is_asked_for_in_slurms_units_and_the_sites_way(study, monkeypatch):
    output, site = Output(study.output), SLURM | {"queue": "percpu", "cores": 2, "memory": "3G"}
    output.claim([])
    with pytest.raises(ChildProcessError, match=r"(?s)Use --mem-per-cpu.*memory_request"):
        check_submission(ClusterConfig(**site))
    monkeypatch.setenv("SBATCH_PARTITION", "debug")
    monkeypatch.setenv("SBATCH_MEM_PER_NODE", "1G")
    for keys, asked in [
        ({"memory_request": "per_cpu"}, "MinMemoryCPU=1.50G"),
        ({"directives": "--mem-per-cpu=700"}, "MinMemoryCPU=700M"),
        ({"queue": "never", "memory": "15G"}, "MinMemoryNode=15G"),
        ({"queue": "never", "memory_request": "none"}, "MinMemoryNode=0"),
    ]:
        with connect(config := ClusterConfig(**site | keys), 1, output) as workers:
            (job,) = tend_until(workers, queued, Demand(workers=2))
            assert {asked, f"Partition={config.queue}"} <= set(shown(job).split())
    assert not queued()


def test_the_driver_runs_as_a_job_and_resumes_when_requeued(study, expected):
    study.write_slowed(**STUDY, cluster=SLURM | {"jobs": 1})
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["sbatch", "--parsable", "-o", "log", ROOT / "workflow/driver.sbatch", "study.yaml"]
    driver = subprocess.check_output(command, cwd=study.folder, env=os.environ | path, text=True)
    driver = driver.strip()
    try:
        wait_until(study.saved)
        subprocess.run(["scancel", "--batch", "--signal=USR1", driver], check=True)  # Time is up.
        wait_until(lambda: queued("%i:%T") == [f"{driver}:PENDING"])
        before = study.saved()
        study.hurry()
        wait_until(lambda: not queued(), 200)
    finally:
        subprocess.run(["scancel", driver])
    assert 0 < before < 400
    assert f"{before} done" in (study.output / "logs/fit.log").read_text()
    assert {"Restarts=1", "ExitCode=0:0"} <= set(shown(driver).split())
    assert "Traceback" not in (study.folder / "log").read_text()
    xr.testing.assert_equal(study.results("a").relative_error, expected)


def test_a_bad_partition_fails_at_once_with_slurms_message(study):
    study.write(**STUDY, cluster=SLURM | {"queue": "nope"})
    for snakemake in (False, True):
        assert "invalid partition" in study.run(ok=False, snakemake=snakemake)
    assert not study.output.exists()


def test_the_users_jobqueue_settings_stay_out_of_the_jobs(study):
    output, config = Output(study.output), ClusterConfig(kind="slurm", cores=2, host="127.0.0.1")
    output.claim([])
    theirs = {"job-cpu": 1, "queue": "nope", "shebang": "#!/bin/false", "env-extra": ["exit 1"]}
    with dask.config.set({f"jobqueue.slurm.{key}": value for key, value in theirs.items()}):
        check_submission(config)
        with connect(config, 1, output) as workers:
            tend_until(workers, lambda: workers.count == 2, Demand(workers=2))
            assert {"CPUs/Task=2", "Partition=debug"} <= set(shown(*queued()).split())


def test_a_run_waits_for_drained_nodes(study):
    def node(*changes):
        name = subprocess.check_output(["sinfo", "-ho%N", "-pdebug"], text=True).strip()
        subprocess.run(["scontrol", "update", f"NodeName={name}", *changes], check=True)

    output, config = Output(study.output), ClusterConfig(**SLURM)
    output.claim([])
    node("State=DRAIN", "Reason=upkeep")
    with ExitStack() as stack:
        try:
            check_submission(config)
            workers = stack.enter_context(connect(config, 1, output))
            tend_until(workers, lambda: "jobs waiting" in workers.note, Demand(workers=1))
        finally:
            node("State=RESUME")
        tend_until(workers, lambda: workers.count, Demand(workers=1))


def test_a_job_that_no_node_could_ever_run_ends_the_run(study):
    output, config = Output(study.output), ClusterConfig(**SLURM | {"cores": 64})
    output.claim([])
    check_submission(config)  # Its answer is the same as for drained nodes.
    with (
        pytest.raises(ChildProcessError, match="never start"),
        connect(config, 1, output) as workers,
    ):
        tend_until(workers, bool, Demand(workers=1))
    assert not queued()


def test_jobs_that_die_at_the_start_hit_the_cap(study):
    cluster = SLURM | {"prologue": ["echo no such module", "exit 1"], "max_replacements": 2}
    log = study.write(**STUDY, cluster=cluster).run(ok=False)
    assert "max_replacements is 2" in log
    assert "no such module" in log
    assert not queued()


def test_waiting_is_explained_and_a_killed_run_leaves_no_job(study):
    # These would hide the jobs from squeue and scancel.
    filters = {"SQUEUE_PARTITION": "debug", "SQUEUE_STATES": "R", "SCANCEL_STATE": "RUNNING"}
    run = study.write(**STUDY, cluster=SLURM | {"queue": "never"}).start(env=os.environ | filters)
    wait_until(lambda: "PartitionDown" in run.text())
    assert "PartitionDown" in study.cli("status", "study.yaml").stdout
    assert len(queued()) == 2
    family = psutil.Process(run.pid).children(recursive=True)
    next(p for p in family if "ztpdist.cli.steps" in p.cmdline()).kill()
    wait_until(lambda: not queued() and not list(study.output.glob(".ztpdist/secrets/*.pem")), 30)


def test_waiting_is_limited(study):
    output = Output(study.output)
    output.claim([])
    config = ClusterConfig(**SLURM | {"queue": "never", "wait_minutes": 0.1})
    with (
        pytest.raises(TimeoutError, match=r"no worker for 0\.1 minutes.*PartitionDown"),
        connect(config, 1, output) as workers,
    ):
        tend_until(workers, bool, Demand(workers=1))
    assert not queued()
