"""Whole fits against pyttb's gcp_opt: same data, same start, one core each, in one run."""

import argparse

import common
import pandas as pd

import ztpdist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=100)
parser.add_argument("--order", type=int, default=3)
parser.add_argument("--fractions", type=int, default=8, help="evenly spaced among the paper's 24")
parser.add_argument("--seed", type=int, default=101)
args = parser.parse_args()

rows = []
for problem, method, start in common.paper_cells(args.size, args.order, args.fractions, args.seed):
    counts, setting = problem.counts, problem.setting
    theirs, their_seconds = common.gcp_opt(
        counts, common.used_cells(problem, method), method, start
    )
    options = {"mask": problem.mask if method == "oracle" else None, "init": start, "threads": 1}
    # Loads the compiled kernels, whose cost race_release.py measures, and scores pyttb's fit.
    probe = ztpdist.fit(counts, 5, method, reference=theirs, max_iterations=12, **options)
    ours, our_seconds = common.cpu_timed(ztpdist.fit, counts, 5, method, **options)
    rows.append(
        {
            "method": method,
            "beta": setting.beta,
            "alpha": setting.alpha,
            "fraction": problem.mask.mean(),
            "pyttb": their_seconds,
            "ztpdist": our_seconds,
            "ratio": their_seconds / our_seconds,
            "evaluations": ours.evaluations,
            "gap": (ours.objective - probe.reference_objective) / (5 * sum(counts.shape)),
            "error_ratio": problem.relative_error(ours) / problem.relative_error(theirs),
        }
    )

table = pd.DataFrame(rows)
print(table.round(4).to_string(index=False))
print(f"\nTotal: pyttb {table.pyttb.sum():.1f} s, ztpdist {table.ztpdist.sum():.2f} s")
print(f"Speed-up {table.pyttb.sum() / table.ztpdist.sum():.1f}, worst cell {table.ratio.min():.1f}")
print(f"Median objective gap for each parameter (ours less pyttb's): {table.gap.median():.4f}")
print(table.groupby("method")[["gap", "error_ratio"]].median().round(4))
