"""Each feature at a usual size and at ten times that. Cost should grow about tenfold, or less."""

import tempfile
from functools import partial
from pathlib import Path

import common
import numpy as np
import pandas as pd

import ztpdist
from ztpdist.report.study.so_far import report_so_far
from ztpdist.study.config.study import Study
from ztpdist.study.store.tensors import ensure_tensors


def generating(folder, scale):
    experiment = {"shape": [200 * scale, 200, 200], "fraction": 0.1}
    study = Study.load(overrides={"output": str(folder), "experiments": {"a": experiment}})
    return partial(ensure_tensors, folder, study.settings, 1)


def publishing(folder, scale):
    experiment = {"size": 4, "rank": 1, "alpha": [4, 8], "fraction": [0.7, 0.8, 0.9, 1]}
    config = {"output": str(folder), "methods": "constant", "replicates": 500 * scale}
    config |= {"experiments": {"a": experiment}}
    ztpdist.run_study(config)
    study = Study.load(overrides=config)
    return partial(report_so_far, study)


def counts(scale):
    shape = (50 * scale, 40, 30)
    return ztpdist.simulate(shape, rank=4, generator="gamma", fraction=0.6, seed=7).counts


def reading_tns(folder, scale):
    cells = np.random.default_rng(7).integers(1, 2000, (200_000 * scale, 4))
    pd.DataFrame(cells).to_csv(folder / "a.tns", sep=" ", header=False, index=False)
    return partial(ztpdist.read_counts, folder / "a.tns")


def reading_wide(folder, scale):
    table = np.random.default_rng(7).poisson(2, (2000 * scale, 200))
    pd.DataFrame(table).add_prefix("species ").to_csv(folder / "a.csv", index_label="site")
    return partial(ztpdist.read_counts, folder / "a.csv", "site")


def searching(folder, scale):
    return partial(ztpdist.fit, counts(scale), threads=1)


def saving(folder, scale):
    fit = ztpdist.fit(counts(scale), 4, "zip", prior=1)
    return partial(ztpdist.save_fit, fit, folder, overwrite=True)


def completing(folder, scale):
    size = round(400 * scale**0.5)
    problem = ztpdist.simulate(size=size, order=2, generator="gamma", alpha=20, fraction=0.3)
    return partial(ztpdist.complete_matrix, problem.counts, mask=problem.mask)


CASES = {
    "Generating 8 million cells": generating,
    "Gathering and reporting 4,000 fits": publishing,
    "Reading 200,000 lines of .tns": reading_tns,
    "Reading a wide table of 2,000 x 200": reading_wide,
    "auto at 50 x 40 x 30": searching,
    "Saving that fit, with its report": saving,
    "complete_matrix at 400 x 400": completing,
}

if __name__ == "__main__":
    for name, case in CASES.items():
        seconds = []
        for scale in (1, 1, 10):  # The first loads what the others need.
            with tempfile.TemporaryDirectory() as scratch:
                seconds.append(common.timed(case(Path(scratch), scale))[1])
        print(f"{name}: {seconds[1]:.2f} s; at ten times that, {seconds[2]:.2f} s", flush=True)
