"""The cost of an evaluation and of compiling, and two cores against one."""

import os
import subprocess
import sys
import tempfile

import common
import numpy as np

import ztpdist
from ztpdist.data.inputs import as_counts
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.model.likelihoods import LIKELIHOODS

print("ns for each cell used, at I = 100, rank 5, float32 (dense layout, sparse layout):")
problem = ztpdist.simulate(beta=4, alpha=8, fraction=0.1)
for name, likelihood in LIKELIHOODS.items():
    costs, start = [], [spec.start for spec in likelihood.parameters]
    for mask in (None, problem.mask):
        objective = Objective(
            as_counts(problem.true_counts, mask).at_least(likelihood.threshold), Threads(1)
        )
        arguments = (problem.truth.stack(), likelihood, start, np.float32, False)
        costs.append(
            np.median([common.timed(objective, *arguments)[1] for _ in range(40)])
            / objective.survey.cells
        )
    print(f"  {name}: {1e9 * costs[0]:.1f}, {1e9 * costs[1]:.1f}")

counts = ztpdist.simulate(size=200, alpha=25, fraction=0.8).counts
one, two = (common.timed(ztpdist.fit, counts, 5, "ztp", threads=n)[1] for n in (1, 2))
print(f"One fit at I = 200: {one:.1f} s on one core, {two:.1f} s on two, {one / two:.2f} times")

with tempfile.TemporaryDirectory() as cache:
    code = "import ztpdist; ztpdist.fit(ztpdist.simulate(size=50, fraction=0.5).counts, 5, 'ztp')"
    for state in ("cold", "warm"):
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        seconds = common.timed(
            subprocess.run, [sys.executable, "-c", code], env=environment, check=True
        )[1]
        print(f"A new process with one small fit, {state} cache: {seconds:.1f} s")
