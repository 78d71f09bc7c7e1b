"""What tests in several folders import. Any folder may have a conftest.py, so not that."""

import pickle
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import xarray as xr
from ruamel.yaml import YAML

from ztpdist.cli import steps
from ztpdist.model.counters import counters
from ztpdist.model.cp import CPModel
from ztpdist.study.pipeline import RunSpec
from ztpdist.study.run import fitting
from ztpdist.study.run.tasks import run_batch
from ztpdist.study.store.database import open_database
from ztpdist.study.store.gather import gather
from ztpdist.study.store.output import Output
from ztpdist.study.store.replay import runnable_study

ROOT = Path(__file__).parents[1]

BRAKE = """
import os, time

def brake(flag):
    time.sleep(0.4 * os.path.exists(flag))
    return 1
"""


class StudyFolder:
    """A study file in its own folder, run as users run it."""

    def __init__(self, folder, output="results"):
        self.folder, self.output = folder, folder / output
        self.started = []
        folder.mkdir(exist_ok=True)

    def write(self, **config):
        YAML().dump({"output": self.output.name, **config}, self.folder / "study.yaml")
        return self

    def write_slowed(self, **config):
        """Until `hurry`, each cell is slow, so that no machine ends the run before a test acts."""
        (self.folder / "brake.py").write_text(BRAKE)
        (self.folder / "slow").touch()
        brake = {"name": "brake", "use": "brake:brake", "flag": str(self.folder / "slow")}
        return self.write(**{"cluster": {"memory": "2G"}} | config, metrics=[brake])  # On workers.

    def hurry(self):
        (self.folder / "slow").unlink()

    def start(self, *arguments, cores=2, snakemake=False, **options):
        command = [sys.executable, "-P", "-m"]
        if snakemake or arguments:
            command += ["snakemake", "-s", ROOT / "Snakefile", "--configfile", "study.yaml"]
        else:
            command += ["ztpdist", "run", "study.yaml"]
        command += [*(["--cores", str(cores)] if cores else []), *arguments]
        log = self.folder / f"run{len(self.started)}.log"
        with log.open("w") as stream:
            process = subprocess.Popen(
                command, cwd=self.folder, stdout=stream, stderr=stream, **options
            )
        process.text = log.read_text
        self.started.append(process)
        return process

    def run(self, *arguments, ok=True, **options):
        process = self.start(*arguments, **options)
        assert (process.wait(300) == 0) == ok, process.text()
        return process.text()

    def load(self):
        return runnable_study(self.folder / "study.yaml", overrides={"output": str(self.output)})

    def fit(self):
        """What a run does up to its report, but in this process. `fitted` lists the cells sent."""
        study, self.fitted = self.load(), []

        def run_pickled(task):
            records = run_batch(pickle.loads(pickle.dumps(task)))
            self.fitted += task.cells[: len(records)]
            return records

        steps.generate(study, RunSpec.of(study), 1)
        Output(study.output).set_runner(None)
        here = {"run_batch": run_pickled, "_run_apart": run_pickled, "_is_small": lambda *_: True}
        with patch.multiple(fitting, **here):
            fitting.fit_study(study, 1)
        gather(study)
        return study

    def cli(self, *arguments):
        command = [sys.executable, "-m", "ztpdist", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=300)

    def results(self, name):
        return xr.open_zarr(self.output / f"{name}.zarr").load()

    def saved(self):
        with open_database(self.output / "cells.sqlite") as records:
            return sum(1 for _ in records)

    def stop(self):
        for process in self.started:
            process.kill()
            process.wait()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


def gamma_tensor(shape, rank, mean, lost=0.0, seed=0, peaks=0.7):
    """Poisson counts about gamma factors, with a share of the cells zeroed, and the true model."""
    rng = np.random.default_rng(seed)
    factors = [rng.gamma(peaks, size=(size, rank)) for size in shape]
    factors[0] *= mean / CPModel(tuple(factors)).dense().mean()
    truth = CPModel(tuple(factors))
    return rng.poisson(truth.dense()) * (rng.random(shape) >= lost), truth


def odd_counters():
    """Hourly counts at sites with awkward names: the true ones, and as seen with their gaps."""
    true = counters(5, 90, seed=2).assign_coords(site=["=1+1", "<b>bold", "NA", "@x", "plain"])
    seen = true.astype(float)
    seen[0, 10:14] = seen[1, 55:60] = seen[3, 70:73] = 0
    seen[2, 30] = float("nan")
    return true, seen
