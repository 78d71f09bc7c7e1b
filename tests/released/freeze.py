"""Freezes a release's stores: `python freeze.py format-N.tar.xz`, with that release installed.

The archive holds a study with its output folder, a plain fit, a fit along time, and what that
release answered. Format 1's archive has no fit along time and no own sampling, which it lacked.
"""

import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import ztpdist
from ztpdist.cli import main
from ztpdist.model.counters import counters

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
  gaps:
    shape: [5, 40]
    rank: 1
    beta: 20
    alpha: 40
    fraction: 0.8
    sampling: [{use: runs, length: 6}, "lab:censor"]
    methods: [poisson, auto]
"""

LAB = '''\
def censor(true_counts, fraction, rng):
    """Loses cells at random, and always the largest count."""
    return (rng.random(true_counts.shape) < fraction) & (true_counts < true_counts.max())
'''


def make():
    drawn = ztpdist.simulate((6, 4, 12), rank=2, alpha=12, fraction=0.7, seed=1)
    labels = [list("ABCDEF"), ["w", "x", "y", "=z"], pd.date_range("2024-01-01", periods=12)]
    cells = pd.MultiIndex.from_product(labels, names=["site", "kind", "day"])
    table = pd.DataFrame({"n": drawn.counts.ravel(), "effort": np.tile([1, 2], 144)}, cells)
    table.iloc[:-5].to_csv("counts.csv")  # It lists zeros, and five cells have no row.
    Path("study.yaml").write_text(STUDY)
    Path("lab.py").write_text(LAB)
    ztpdist.run_study("study.yaml", cores=1)
    answer_for_cells()
    fit_along_time()

    counts = ztpdist.read_counts("counts.csv", "site,kind,day", "n", exposure="effort")
    zeros = np.argwhere(counts.to_numpy() == 0)
    trusted, structural = np.zeros((2, *counts.shape), bool)
    trusted[tuple(zeros[0])] = structural[tuple(zeros[1])] = True
    fit = ztpdist.fit(counts, trusted=trusted, structural=structural, time=False)
    ztpdist.save_fit(fit, "fitted")
    low, high = fit.interval()
    answers = {"rates": fit.rates(), "probability": fit.false_zero_probability(), "low": low}
    np.savez("answers.npz", **answers, high=high, counts=counts.to_numpy(), total=fit.total)
    fit.totals("site").to_csv("totals.csv", index=False)


def answer_for_cells():
    Path("cells").mkdir()
    for sampling in ("runs", "lab:censor"):
        cell = {"estimator": "auto", "sampling": sampling, "replicate": 1}
        fit, name = ztpdist.load_cell("results", "gaps", **cell), sampling.split(":")[-1]
        np.savez(f"cells/{name}.npz", counts=fit.counts.to_numpy(), rates=fit.rates())
        fit.totals("mode_0").to_csv(f"cells/{name}-totals.csv", index=False)
        if fit.time:
            fit.outages().to_csv(f"cells/{name}-outages.csv", index=False)


def fit_along_time():
    """It has an outage, a blackout, an open run, blanks, a weekly closure and lone losses."""
    Path("timed").mkdir()
    counts = counters(4, 49, seed=3).astype(float)
    counts *= np.random.default_rng(0).random(counts.shape) > 0.03
    counts[0, 10:14] = counts[:, 20, 9:15] = counts[1, 39:42] = counts[3, 6::7] = 0
    counts[2, 30], counts[2, 45:] = np.nan, 0
    for name, part in (("counts", counts[:, :42]), ("later", counts[:, 42:])):
        part.to_series().unstack("site").astype("Int64").to_csv(f"timed/{name}.csv")
    main(
        [
            "fit",
            "timed/counts.csv",
            "--modes",
            "date,hour",
            "--wide",
            "site",
            "--out",
            "timed/fitted",
        ]
    )
    fit = ztpdist.load_fit("timed/fitted")
    fit.outages().to_csv("timed/outages.csv", index=False)
    fit.totals("site,date:week", level=0.8).to_csv("timed/totals.csv", index=False)
    low, high = fit.interval()
    answers = {"rates": fit.rates(), "probability": fit.false_zero_probability(), "low": low}
    np.savez("timed/answers.npz", **answers, high=high, completed=fit.completed())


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
        for path in sorted(Path().glob("[!._]*")):
            archive.add(path, filter=anonymous)
