"""Whole fits against pyttb's gcp_opt: same data, same start, one core each, in one run."""

import argparse

import common
import numpy as np
import pandas as pd

import ztpdist

PAPER_FRACTIONS = [0.01, 0.02, 0.03, 0.04, *np.arange(1, 21) / 20]
PAPER_RATES = [
    (1, 2.5),
    (0.1, 5),
    (0.01, 2.5),
    (0.1, 25),
    (0.1, 2.5),
    (0.1, 10),
    (0.001, 2.5),
    (0.1, 50),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=100)
parser.add_argument("--order", type=int, default=3)
parser.add_argument("--fractions", type=int, default=8, help="evenly spaced among the paper's 24")
parser.add_argument("--seed", type=int, default=101)
args = parser.parse_args()

rows = []
picks = ((np.arange(args.fractions) + 0.5) * 24 / args.fractions).astype(int)
for k, pick in enumerate(picks):
    beta, alpha = PAPER_RATES[k % len(PAPER_RATES)]
    fraction = PAPER_FRACTIONS[pick]
    problem = ztpdist.simulate(
        size=args.size, order=args.order, beta=beta, alpha=alpha, fraction=fraction, seed=args.seed
    )
    counts = problem.counts
    for method in ("poisson", "oracle", "ztp"):
        used = common.used_cells(problem, method)
        mean = counts.mean() if used is None else counts[used].mean()
        start = common.random_start(counts.shape, 5, mean, [args.seed, k])
        theirs, their_seconds = common.gcp_opt(counts, used, method, start)
        options = {
            "mask": problem.mask if method == "oracle" else None,
            "init": start,
            "threads": 1,
        }
        # Loads the compiled kernels, whose cost kernel.py measures, and scores pyttb's fit.
        probe = ztpdist.fit(counts, 5, method, reference=theirs, max_iterations=1, **options)
        ours, our_seconds = common.timed(ztpdist.fit, counts, 5, method, **options)
        rows.append(
            {
                "method": method,
                "beta": beta,
                "alpha": alpha,
                "fraction": fraction,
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
