"""Whole ZTP fits across orders, ranks and shapes, beside one pyttb evaluation of each tensor."""

import common
import numpy as np
import pyttb
from pyttb.gcp import fg, handles

import ztpdist

CASES = [
    ((1000, 1000), 5, 0.5),
    ((100, 100, 100), 5, 0.5),
    ((32, 32, 32, 32), 5, 0.5),
    ((16, 16, 16, 16, 16), 5, 0.5),
    ((100, 100, 100), 1, 0.5),
    ((100, 100, 100), 20, 0.5),
    ((100, 100, 100), 50, 0.5),
    ((5000, 50, 4), 5, 0.5),
    ((4, 50, 5000), 5, 0.5),
    ((400, 400, 400), 5, 0.001),
]

print("shape | rank | cells used | seconds | evaluations | ms each | pyttb's ms each | status")
for shape, rank, fraction in CASES:
    problem = ztpdist.simulate(
        shape, rank=rank, generator="gamma", beta=5, alpha=5, fraction=fraction, seed=7
    )
    counts = problem.counts
    tensor, mask = pyttb.tensor(counts.astype(float)), (counts > 0).astype(float)
    model = pyttb.ktensor(common.random_start(shape, rank, 5, 7))
    theirs = common.timed(fg.evaluate, model, tensor, mask, handles.ztp, handles.ztp_grad)[1]
    ztpdist.fit(counts, rank, "ztp", max_iterations=1)  # Loads the compiled kernels.
    fit, seconds = common.timed(ztpdist.fit, counts, rank, "ztp", threads=1)
    cost = np.round([1e3 * seconds / fit.evaluations, 1e3 * theirs], 1)
    row = (shape, rank, fit.cells_used, f"{seconds:.2f}", fit.evaluations, *cost, fit.status)
    print(*row, sep=" | ", flush=True)
