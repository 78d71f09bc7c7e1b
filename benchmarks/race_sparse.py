"""Sparse Poisson against pyttb's cp_apr and pygenten, as time to the same likelihood.

All start from one point. The goal is within 0.01 for each parameter of our converged fit. Each
solver is rerun with a rising limit on its iterations, and the first run to reach the goal counts.
"""

import io
import os
import sys
import warnings
from contextlib import redirect_stdout

import common
import numpy as np
import pygenten
import pyttb

import ztpdist

CASES = [((100, 80, 60), 5, 0.05), ((300, 250, 200), 10, 0.005)]
LIMITS = np.unique(np.geomspace(1, 3000, 18).astype(int)).tolist()
GIVE_UP_SECONDS = 10

warnings.simplefilter("ignore", RuntimeWarning)  # cp_apr takes the logarithm of zero.


def ours(tensor, start, limit):
    return ztpdist.fit(tensor, method="poisson", init=start, threads=1, max_iterations=limit)


def cp_apr(algorithm):
    return lambda tensor, start, limit: pyttb.cp_apr(
        tensor, start.ncomponents, algorithm=algorithm, init=start, maxiters=limit, printitn=0
    )[0]


def genten(solver, dense):
    return lambda tensor, start, limit: solver(
        tensor.to_tensor() if dense else tensor,
        rank=start.ncomponents,
        init=start,
        loss_function_type="poisson",
        maxiters=limit,
        printitn=0,
    )[0].copy()


SOLVERS = {
    "ztpdist": ours,
    "cp_apr mu": cp_apr("mu"),
    "cp_apr pdnr": cp_apr("pdnr"),
    "pygenten gcp_sgd": genten(pygenten.gcp_sgd, dense=False),
    "pygenten gcp_opt": genten(pygenten.gcp_opt, dense=True),
}

for shape, rank, mean in CASES:
    problem = ztpdist.simulate(shape, rank=rank, generator="gamma", beta=mean, alpha=mean, seed=3)
    tensor = pyttb.tensor(problem.counts.astype(float)).to_sptensor()
    tensor.subs = np.ascontiguousarray(tensor.subs)  # pygenten fails on any other layout.
    start = common.random_start(shape, rank, mean, 3)
    goal = ours(tensor, start, LIMITS[-1]).objective + 0.01 * rank * sum(shape)
    print(f"{shape}, rank {rank}, {tensor.nnz:,} non-zeros")
    for name, solver in SOLVERS.items():
        last = np.inf
        for limit in LIMITS:
            with redirect_stdout(io.StringIO()):
                model, seconds = common.timed(solver, tensor, pyttb.ktensor(start), limit)
            scored = ztpdist.fit(tensor, rank, "poisson", max_iterations=1, reference=model)
            short = scored.reference_objective - goal
            if short <= 0 or (short == last and limit > 100) or seconds > GIVE_UP_SECONDS:
                break
            last = short
        outcome = "reached" if short <= 0 else f"{short:,.0f} short"
        print(f"  {name}: {seconds:.3f} s, {limit} iterations allowed, {outcome}", flush=True)

sys.stdout.flush()
os._exit(0)  # pygenten aborts at a normal exit.
