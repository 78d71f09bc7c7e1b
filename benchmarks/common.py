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


def timed(function, *args, **kwargs):
    started = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - started


def random_start(shape, rank, mean, seed):
    rng = np.random.default_rng(seed)
    factors = [rng.random((size, rank)) for size in shape]
    scale = (mean * np.prod(shape, dtype=float) / CPModel(factors).weights().sum()) ** (
        1 / len(shape)
    )
    return [factor * scale for factor in factors]


def used_cells(problem, method):
    return {"poisson": None, "oracle": problem.mask, "ztp": problem.counts > 0}[method]


def gcp_opt(counts, used, method, start):
    """pyttb's fit with its default settings, and the seconds of `gcp_opt` alone."""
    import pyttb
    from pyttb.gcp.handles import Objectives
    from pyttb.gcp.optimizers import LBFGSB

    (model, _, _), seconds = timed(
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
