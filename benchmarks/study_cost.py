"""The dry run's range for one fit, beside the CPU time that it takes, at low and high rates."""

import time

import common  # noqa: F401
import numpy as np

import ztpdist
from ztpdist.estimators import Run
from ztpdist.study.config.study import Study
from ztpdist.study.run.cost import Paces

DESIGN = {"rank": 4, "generator": "gamma", "fraction": 0.6}
METHODS = ["poisson", "ztp", "zip", "zinb", "auto"]


def seconds(group):
    setting = group.setting
    drawn = ztpdist.simulate(setting.shape, alpha=setting.alpha, seed=setting.seed, **DESIGN)
    counts, started = drawn.chunked().load(), time.process_time()
    group.estimator.fit(counts, Run(threads=1))
    return time.process_time() - started


def groups(size, alpha, seed):
    design = DESIGN | {"size": size, "alpha": alpha}
    return Study.load(
        overrides={"seed": seed, "methods": METHODS, "experiments": {"a": design}}
    ).replicates


for group in groups(10, [5, 2e4], seed=0):  # Compiles the kernels.
    seconds(group)
print("Time taken over time expected:", *METHODS)
within = []
for size, alpha in ((size, alpha) for size in (18, 45) for alpha in (3, 300, 18000)):
    pairs = [(seconds(group), Paces().seconds(group)) for group in groups(size, alpha, seed=11)]
    within += [expected.least <= taken <= expected.most for taken, expected in pairs]
    print(
        f"size {size}, alpha {alpha:g}:", *(f"{t / expected.likely:.1f}" for t, expected in pairs)
    )
print(f"Within the range: {np.sum(within)} of {len(within)}")
