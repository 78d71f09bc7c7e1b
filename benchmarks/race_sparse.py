"""Sparse Poisson against pyttb's cp_apr and pygenten, as time to the same likelihood.

Each peer runs from our start, with its own defaults. We are timed to the first iteration limit, in
a rising series, at which we are within 0.01 for each parameter of the likelihood that it reached.
"""

import os
import sys
from contextlib import redirect_stdout

import common
import numpy as np
import pygenten
import pyttb

import ztpdist

CASES = [((150, 120, 100), 5, 0.02), ((300, 250, 200), 10, 0.005)]
LIMITS = np.unique(np.geomspace(3, 3000, 25).astype(int)).tolist()


def cp_apr(algorithm):
    return lambda tensor, start: pyttb.cp_apr(
        tensor, start.ncomponents, algorithm=algorithm, init=start, printitn=0, stoptime=30
    )[0]


def genten(solver, dense):
    return lambda tensor, start: solver(
        tensor.to_tensor() if dense else tensor,
        rank=start.ncomponents,
        init=start,
        loss_function_type="poisson",
        printitn=0,
        maxsecs=30,
    )[0].copy()


PEERS = {
    "cp_apr mu": cp_apr("mu"),
    "cp_apr pdnr": cp_apr("pdnr"),
    "pygenten gcp_sgd": genten(pygenten.gcp_sgd, dense=False),
    "pygenten gcp_opt": genten(pygenten.gcp_opt, dense=True),
}

for shape, rank, mean in CASES:
    problem = ztpdist.simulate(shape, rank=rank, generator="gamma", beta=mean, alpha=mean, seed=3)
    tensor = pyttb.tensor(problem.counts.astype(float)).to_sptensor()
    start, slack = common.random_start(shape, rank, mean, 3), 0.01 * rank * sum(shape)
    options = {"method": "poisson", "init": start, "threads": 1}
    ztpdist.fit(tensor, **options, max_iterations=1)  # Loads the compiled kernels.
    whole, seconds = common.timed(ztpdist.fit, tensor, **options)
    print(f"{shape}, rank {rank}, {tensor.nnz:,} non-zeros: our whole fit {seconds:.2f} s")
    for name, peer in PEERS.items():
        with redirect_stdout(None):
            model, theirs = common.timed(peer, tensor, pyttb.ktensor(start))
        goal = ztpdist.fit(tensor, **options, max_iterations=1, reference=model).reference_objective
        for limit in LIMITS:
            ours, seconds = common.timed(ztpdist.fit, tensor, **options, max_iterations=limit)
            if (reached := ours.objective <= goal + slack) or ours.converged:
                break
        outcome = (
            f"ours {seconds:.3f} s, {theirs / seconds:.0f} times" if reached else "not reached"
        )
        print(f"  {name}: {theirs:.1f} s to {goal - whole.objective:+.1f} of our end; {outcome}")

sys.stdout.flush()
os._exit(0)  # pygenten aborts at a normal exit.
