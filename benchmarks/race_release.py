"""This checkout against an earlier one: the same work on one core, in turns, in one run."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import numpy as np

import ztpdist
from ztpdist.model.counters import counters

FIRST_FIT = "import ztpdist; ztpdist.fit(ztpdist.simulate(size=50, fraction=0.5).counts, 5, 'ztp')"


def whole_fits(args):
    seconds, objectives = [], []
    for problem, method, start in common.paper_cells(100, 3, 8, args.seed):
        mask = problem.mask if method == "oracle" else None
        given = (problem.counts, 5, method)
        ztpdist.fit(*given, mask=mask, init=start, threads=1, max_iterations=12)
        fit, spent = common.cpu_timed(ztpdist.fit, *given, mask=mask, init=start, threads=1)
        seconds.append(spent)
        objectives.append(fit.objective / 1500)
    return sum(seconds), objectives


def auto_on(load):
    def run(args):
        counts = load(args)
        ztpdist.fit(counts[:8, :16, :30], threads=1)  # Loads the compiled kernels.
        return common.timed(ztpdist.fit, counts, threads=1)[1], None

    return run


def real(name):
    def load(args):
        import outage_data

        found = getattr(outage_data, name)(args.data)
        return found[0] if isinstance(found, tuple) else found

    return load


def first_fit(repeats):
    def run(args):
        with tempfile.TemporaryDirectory() as cache:
            command, where = [sys.executable, "-P", "-c", FIRST_FIT], {"NUMBA_CACHE_DIR": cache}
            options = {"env": os.environ | where, "check": True}
            times = [common.timed(subprocess.run, command, **options)[1] for _ in range(repeats)]
        return np.median(times), None

    return run


def with_totals(name, modes, **reading):
    def run(args):
        counts = ztpdist.read_counts(args.data / name, modes, wide="site", **reading)
        ztpdist.fit(counters(4, 30, 0), threads=1).totals()  # Loads the compiled kernels.
        started = time.process_time()
        ztpdist.fit(counts, threads=1).totals("site")
        return time.process_time() - started, None

    return run


def untimed(load):
    """The same counts with no labels, so that no mode is time, and with 30% of the cells lost."""

    def run(args):
        counts = np.asarray(load(args))
        counts = counts * (np.random.default_rng(args.seed).random(counts.shape) >= 0.3)
        for method in (
            "auto",
            "poisson",
            "zip",
            "bnb",
            "zibnb",
            "nb",
            "zinb",
        ):  # Loads the kernels.
            ztpdist.fit(counts[:8, :16, :30], 2, method, threads=1, max_iterations=10)
        return common.cpu_timed(ztpdist.fit, counts, threads=1)[1], None

    return run


def the_example(repeats):
    def run(args):
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(__file__).parents[1] / "examples/counters.csv"
            command = [
                sys.executable,
                "-Pm",
                "ztpdist",
                "fit",
                file,
                "--modes=date,hour",
                "--wide=site",
            ]
            command += ["--out", f"{scratch}/fit", "--overwrite"]
            options = {
                "env": os.environ | {"NUMBA_CACHE_DIR": scratch},
                "check": True,
                "capture_output": True,
            }
            times = [common.timed(subprocess.run, command, **options)[1] for _ in range(repeats)]
        return np.median(times), None

    return run


def gamma(shape, rank, mean):
    options = {"rank": rank, "generator": "gamma", "beta": mean, "alpha": mean}
    return lambda args: ztpdist.simulate(shape, seed=args.seed, **options).counts


CASES = {
    "no time, the paper's tensor": untimed(lambda a: ztpdist.simulate(seed=a.seed).counts),
    "no time, rank 5 at a rate of 1": untimed(gamma((60, 60, 60), 5, 1)),
    "no time, rank 9 at a rate of 1,000": untimed(gamma((20, 30, 50), 9, 1000)),
    "no time, Portal": untimed(real("portal")),
    "no time, Hangzhou": untimed(real("hangzhou")),
    "whole fits": whole_fits,
    "auto, the paper's tensor": auto_on(
        lambda a: ztpdist.simulate(fraction=0.5, seed=a.seed).counts
    ),
    "auto, Portal": auto_on(real("portal")),
    "auto, Hangzhou": auto_on(real("hangzhou")),
    "along time, Auckland": with_totals(
        "auckland_pedestrians_2023.csv.gz", "date,hour", ignore="year"
    ),
    "along time, Münster": with_totals("muenster_2020_2023.csv.gz", "Datetime"),
    "the example, cold": the_example(1),
    "the example, warm": the_example(6),
    "first fit, cold": first_fit(1),
    "first fit, warm": first_fit(6),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("earlier", type=Path, help="a checkout of the release")
parser.add_argument("data", type=Path, metavar="DATA", help="see docs/accuracy.md")
parser.add_argument("--seed", type=int, default=101)
parser.add_argument("--only", default="", help="the cases whose names have this in them")
parser.add_argument("--case", help=argparse.SUPPRESS)
args = parser.parse_args()
if args.case:
    print(json.dumps(CASES[args.case](args)))
    sys.exit()
for name in (name for name in CASES if args.only in name):
    (before, theirs), (now, ours) = (
        json.loads(
            subprocess.check_output(
                [sys.executable, *sys.argv, "--case", name],
                env=os.environ | {"PYTHONPATH": str(root)},
            )
        )
        for root in (args.earlier.resolve(), Path(__file__).resolve().parents[1])
    )
    gaps = ours and np.median(np.subtract(ours, theirs).reshape(-1, 3), axis=0).round(4)
    quality = f"; median gap for each parameter, by method: {gaps}" if ours else ""
    print(
        f"{name}: {before:.2f} s then, {now:.2f} s now, {before / now:.2f} times{quality}",
        flush=True,
    )
