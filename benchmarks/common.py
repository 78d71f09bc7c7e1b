"""What the benchmarks share. Import it before NumPy, so that every library gets one thread."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import logging
import time
import warnings

import numpy as np

import ztpdist
from ztpdist.model.cp import CPModel

warnings.simplefilter("ignore", ztpdist.FitWarning)
logging.disable(logging.WARNING)  # pyttb logs a warning at every evaluation.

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


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - started


def cpu_timed(function, *args, **kwargs):
    """For work on one thread. Other programs on the machine disturb it less than the clock."""
    started = time.process_time()
    result = function(*args, **kwargs)
    return result, time.process_time() - started


def random_start(shape, rank, mean, seed):
    rng = np.random.default_rng(seed)
    factors = [rng.random((size, rank)) for size in shape]
    scale = (mean * np.prod(shape, dtype=float) / CPModel(factors).weights().sum()) ** (
        1 / len(shape)
    )
    return [factor * scale for factor in factors]


def used_cells(problem, method):
    return {"poisson": None, "oracle": problem.mask, "ztp": problem.counts > 0}[method]


def paper_cells(size, order, fractions, seed):
    """A problem, a method and a start. The fractions are evenly spaced among the paper's 24."""
    for k, pick in enumerate(((np.arange(fractions) + 0.5) * 24 / fractions).astype(int)):
        beta, alpha = PAPER_RATES[k % len(PAPER_RATES)]
        problem = ztpdist.simulate(
            size=size,
            order=order,
            beta=beta,
            alpha=alpha,
            fraction=PAPER_FRACTIONS[pick],
            seed=seed,
        )
        for method in ("poisson", "oracle", "ztp"):
            used = used_cells(problem, method)
            mean = problem.counts.mean() if used is None else problem.counts[used].mean()
            yield problem, method, random_start(problem.counts.shape, 5, mean, [seed, k])


def gcp_opt(counts, used, method, start):
    """pyttb's fit with its default settings, and the seconds of `gcp_opt` alone."""
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    (model, _, _), seconds = cpu_timed(
        pyttb.gcp_opt,
        pyttb.tensor(counts.astype(float)),
        start[0].shape[1],
        Objectives.ZT_POISSON if method == "ztp" else Objectives.POISSON,
        LBFGSB(),
        init=pyttb.ktensor([factor.copy() for factor in start]),
        mask=None if used is None else pyttb.tensor(used.astype(float)),
        printitn=0,
    )
    first, *rest = model.factor_matrices
    return CPModel((first * model.weights, *rest)), seconds
