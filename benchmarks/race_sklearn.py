"""Sparse Poisson matrices against scikit-learn's KL NMF: both with their defaults, from one start.

Its default stops much sooner than ours, so this also times ours to the likelihood that it reaches.
"""

import argparse
import warnings

import common
import numpy as np
from scipy import sparse
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning

import ztpdist

CASES = [((1000, 1500), 10, 0.042), ((4000, 5000), 12, 0.052)]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=101)
args = parser.parse_args()
warnings.simplefilter("ignore", ConvergenceWarning)

for shape, rank, mean in CASES:
    drawn = ztpdist.simulate(
        shape, rank=rank, generator="gamma", beta=mean, alpha=mean, seed=args.seed
    )
    counts = sparse.csr_array(drawn.counts.astype(float))
    rows, columns = common.random_start(shape, rank, mean, args.seed)
    theirs = NMF(rank, init="custom", solver="mu", beta_loss="kullback-leibler")
    found, their_seconds = common.cpu_timed(
        theirs.fit_transform, counts, W=rows.copy(), H=columns.T.copy()
    )

    given, options = (counts, rank, "poisson"), {"init": [rows, columns], "threads": 1}
    probe = ztpdist.fit(
        *given, reference=[found, theirs.components_.T], max_iterations=8, **options
    )
    ours, seconds = common.cpu_timed(ztpdist.fit, *given, **options)
    for limit in np.geomspace(10, ours.iterations, 20).astype(int).tolist():
        short, short_seconds = common.cpu_timed(
            ztpdist.fit, *given, max_iterations=limit, **options
        )
        if short.objective <= probe.reference_objective:
            break
    gap = (ours.objective - probe.reference_objective) / (rank * sum(shape))
    print(
        f"{counts.nnz:,} non-zeros, rank {rank}: scikit-learn {their_seconds:.2f} s, ztpdist "
        f"{seconds:.2f} s in {ours.iterations} iterations, {their_seconds / seconds:.1f} times, "
        f"gap {gap:.3f} for each parameter. To its likelihood: {short_seconds:.2f} s in {limit} "
        f"iterations, {their_seconds / short_seconds:.0f} times",
        flush=True,
    )
