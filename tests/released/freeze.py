"""Freezes a release's stores: `python freeze.py format-N.tar.xz`, with that release installed.

The archive holds a study with its output folder, a saved fit, and what that release answered.
"""

import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ztpdist

STUDY = """\
output: results
replicates: 2
experiments:
  small: {size: 8, rank: 2, beta: [0.5, 1], fraction: [0.5, 1]}
  matrix:
    shape: [12, 9]
    rank: 2
    generator: gamma
    alpha: 20
    sampling: bernoulli
    fraction: 0.8
    methods: [nuclear, rank_one, constant, zip]
    solver: {delta: noise, ftol: 1e-8}
  mine:
    data: {file: counts.csv, modes: [site, kind, day], count: n}
    fit_rank: 1
    fraction: 0.7
    methods: [poisson, auto]
"""


def make():
    drawn = ztpdist.simulate((6, 4, 12), rank=2, alpha=12, fraction=0.7, seed=1)
    labels = [list("ABCDEF"), ["w", "x", "y", "=z"], pd.date_range("2024-01-01", periods=12)]
    cells = pd.MultiIndex.from_product(labels, names=["site", "kind", "day"])
    table = pd.DataFrame({"n": drawn.counts.ravel(), "effort": np.tile([1, 2], 144)}, cells)
    table.iloc[:-5].to_csv("counts.csv")  # It lists zeros, and five cells have no row.
    Path("study.yaml").write_text(STUDY)
    ztpdist.run_study("study.yaml", cores=1)

    counts = ztpdist.read_counts("counts.csv", "site,kind,day", "n", exposure="effort")
    zeros = np.argwhere(counts.to_numpy() == 0)
    trusted, structural = np.zeros((2, *counts.shape), bool)
    trusted[tuple(zeros[0])] = structural[tuple(zeros[1])] = True
    fit = ztpdist.fit(counts, trusted=trusted, structural=structural)
    ztpdist.save_fit(fit, "fitted")
    low, high = fit.interval()
    answers = {"rates": fit.rates(), "probability": fit.false_zero_probability(), "low": low}
    np.savez("answers.npz", **answers, high=high, counts=counts.to_numpy(), total=fit.total)


def anonymous(member):
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with (
        tarfile.open(sys.argv[1], "w:xz") as archive,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
    ):
        make()
        for name in ("study.yaml", "counts.csv", "results", "fitted", "answers.npz"):
            archive.add(name, filter=anonymous)
