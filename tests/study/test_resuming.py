"""Runs that are killed, starved or crashed, and then resumed."""

import multiprocessing
import os
import resource
import signal
import sqlite3
from contextlib import chdir, closing, suppress
from functools import partial

import psutil
import pytest
import xarray as xr
from distributed import LocalCluster
from strangers import listening
from support import StudyFolder, wait_until

import ztpdist
from ztpdist.cli import main, steps
from ztpdist.study.pipeline import RunSpec
from ztpdist.study.run import fitting, progress
from ztpdist.study.run.progress import describe_status
from ztpdist.study.store.database import open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.processes import Process

pytestmark = pytest.mark.usefixtures("blank_figures")

LONG = {
    "replicates": 40,
    "methods": ["oracle", "ztp"],
    "experiments": {"a": {"size": 30, "rank": 3, "fraction": [0.3, 0.9]}},
}
CELLS = 160


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    study = StudyFolder(tmp_path_factory.mktemp("whole")).write(**LONG)
    study.fit()
    return study.results("a").relative_error


def under_way(study, **options):
    before = study.saved()
    run = study.start(**{"cores": 1} | options)
    wait_until(lambda: study.saved() > before)
    return run, psutil.Process(run.pid).children(recursive=True)


def gone(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def test_every_way_of_stopping_resumes_to_the_same_errors(study, expected):
    study.write_slowed(**LONG)
    run, family = under_way(study, snakemake=True)
    assert {host for host, _ in listening(family)} == {"127.0.0.1"}
    run.kill()
    wait_until(lambda: gone(family), 10)

    # A shell's background job ignores Ctrl-C, and would pass that on to the run.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    run, family = under_way(study, start_new_session=True, preexec_fn=heed)
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(30) != 0
    wait_until(lambda: gone(family), 10)

    run, family = under_way(study)
    next(p for p in family if "ztpdist.cli.steps" in p.cmdline()).kill()
    assert run.wait(30) != 0
    wait_until(lambda: gone(family), 10)

    assert 0 < (saved := study.saved()) < CELLS
    assert f"{saved} done, 0 failed, {CELLS - saved} pending" in describe_status(study.load())
    with chdir(study.folder):
        assert main(["report", "study.yaml"]) == 0
    assert "This study is incomplete" in (study.output / "report.html").read_text()
    so_far = study.results("a")
    assert (so_far.status == "pending").sum() == CELLS - saved

    for chunk in study.output.glob("tensors/*/counts/c/0/0/0"):
        chunk.unlink()
    study.hurry()
    assert "Regenerated 1" in study.run(cores=1)
    xr.testing.assert_equal(study.results("a").relative_error, expected)
    xr.testing.assert_equal(study.results("a").seconds.where(so_far.seconds > 0), so_far.seconds)


def test_a_killed_worker_costs_nothing_and_a_second_run_is_refused(study, expected):
    study.write_slowed(**LONG)
    run, family = under_way(study, cores=2)
    job = next(p for p in family if "ztpdist.cli.steps" in p.cmdline())
    next(p for p in family if "--multiprocessing-fork" in p.cmdline()).kill()
    job.suspend()
    try:
        assert "Another run is using" in study.run(ok=False)
        assert "A run is in progress" in study.cli("status", "study.yaml").stdout
    finally:
        job.resume()
    study.hurry()
    assert run.wait(200) == 0, run.text()
    xr.testing.assert_equal(study.results("a").relative_error, expected)


def test_a_run_paused_in_the_middle_of_a_save_keeps_no_command_waiting(here, monkeypatch):
    monkeypatch.setattr(progress, "_STATUS_SECONDS", 0.1)
    here.write(replicates=1, methods=["ztp"], experiments={"a": {"size": 8, "fraction": 1}})
    loaded = here.fit()
    with closing(sqlite3.connect(here.output / "cells.sqlite")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        with pytest.raises(OSError, match=r"Another program .*cells\.sqlite"):
            describe_status(loaded)
        Output(here.output).set_runner(Process.of())
        assert describe_status(loaded).startswith("A run is in progress")
        assert "Another run is using" in here.cli("run", "study.yaml").stderr
    assert describe_status(loaded).startswith("1 cells: 1 done")


def test_a_disk_that_takes_no_more_loses_nothing(study, expected):
    run, family = under_way(study.write_slowed(**LONG))
    job = next(p for p in family if "ztpdist.cli.steps" in p.cmdline())
    job.rlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
    study.hurry()
    assert run.wait(100) != 0
    assert "cells.sqlite" in run.text()
    assert 0 < study.saved() < CELLS
    study.run(cores=1)
    xr.testing.assert_equal(study.results("a").relative_error, expected)


CRASH = """
import os

def crash(counts, fatal=False):
    return os._exit(1) if fatal else counts + 1
"""


def test_only_the_cells_that_raise_or_kill_their_worker_fail(here):
    (here.folder / "lab.py").write_text(CRASH)
    methods = ["ztp", {"name": "mine", "use": "lab:crash", "fatal": [False, True]}]
    here.write(
        replicates=1,
        methods=methods,
        experiments={
            "a": {"size": 8, "rank": 1, "fraction": 1},
            "b": {"size": 8, "rank": 1, "fraction": 1e-9, "methods": "ztp"},
        },
    )
    log = here.run(ok=False, cores=1)
    assert "2 done, 2 failed" in log
    assert "Its worker died" in log
    assert "no usable cell" in log
    assert (here.results("a").status == "failed").values.ravel().nonzero()[0].tolist() == [3]
    assert "1 failed</span>" in (here.output / "report.html").read_text()
    assert "2 failed" in describe_status(here.load())


def test_a_running_scheduler_and_spread_cells_give_the_same_errors(here, expected):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        address = {"kind": "address", "address": cluster.scheduler_address, "spread_above": 15_000}
        (here.folder / "lab.py").write_text("def kept(mask):\n    return mask.mean()\n")
        config = LONG | {"replicates": 1, "metrics": "lab:kept", "cluster": address}
        results = ztpdist.run_study(config)["a"]
        assert len(cluster.scheduler_info["workers"]) == 2
    xr.testing.assert_equal(results.relative_error, expected.sel(replicate=[0]))
    assert (results.kept == results.fraction).all()


def test_a_small_study_gives_up_on_a_slow_function_and_leaves_no_process(here, monkeypatch):
    (here.folder / "lab.py").write_text("import time\ndef slow(counts): time.sleep(600)\n")
    study = here.write(replicates=1, methods="lab:slow", experiments=LONG["experiments"]).load()
    steps.generate(study, RunSpec.of(study), 1)
    monkeypatch.setattr(fitting, "_SECONDS_TO_GIVE_UP", 1)
    with open_database(here.output / "cells.sqlite", write=True) as records:
        assert not fitting._fit_without_workers(
            study, dict.fromkeys(study.replicates, (0,)), records
        )
    wait_until(lambda: not multiprocessing.active_children(), 10)
