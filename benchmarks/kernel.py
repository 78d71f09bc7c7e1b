"""The cost of an evaluation, and two cores against one."""

import common
import numba
import numpy as np

import ztpdist
from ztpdist.data.inputs import as_counts
from ztpdist.engine.kernel.blocks import REGISTER
from ztpdist.engine.kernel.simd import broadcast, load, store
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.model.likelihoods import LIKELIHOODS

WIDTH = 8 * REGISTER


@numba.njit
def multiply_and_add(numbers, times):
    """In eight registers at once, which is as many as keep the CPU busy."""
    sums, factor = load(numbers, 0, WIDTH), broadcast(numbers, 0, WIDTH)
    for _ in range(times):
        sums = sums * factor + factor
    store(numbers, 0, sums)


spent = min(
    common.timed(multiply_and_add, np.full(WIDTH, 0.5, np.float32), 10**6)[1] for _ in range(20)
)
print(f"A multiply-add takes at least {1e3 * spent / WIDTH:.4f} ns for each cell.")
print("ns for each cell used, at I = 100, rank 5, float32: dense, dense with the value, sparse")
problem = ztpdist.simulate(beta=4, alpha=8, fraction=0.1)
for name, likelihood in LIKELIHOODS.items():
    costs, start = [], [spec.start for spec in likelihood.parameters]
    for mask, valued in ((None, False), (None, True), (problem.mask, False)):
        objective = Objective(
            as_counts(problem.true_counts, mask).at_least(likelihood.threshold), Threads(1)
        )
        arguments = (problem.truth.stack(), likelihood, start, np.float32, valued)
        costs.append(
            np.median([common.timed(objective, *arguments)[1] for _ in range(40)])
            / objective.margins.cells
        )
    print(f"  {name}:", *(f"{1e9 * cost:.2f}" for cost in costs))

counts = ztpdist.simulate(size=200, alpha=25, fraction=0.8).counts
ztpdist.fit(counts, 5, "ztp", max_iterations=12)
one, two = (common.timed(ztpdist.fit, counts, 5, "ztp", threads=n)[1] for n in (1, 2))
print(f"One fit at I = 200: {one:.2f} s on one core, {two:.2f} s on two, {one / two:.2f} times")
