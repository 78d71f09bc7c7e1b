"""`complete_matrix` against cvxpy, at scale, and with its default delta. One core."""

import resource

import common
import cvxpy as cp
import numpy as np

import ztpdist


def draw(size, generator="sparse", p=1, mean=5, seed=11):
    return ztpdist.simulate(
        (size, size),
        generator=generator,
        beta=mean,
        alpha=mean * 1.5,
        fraction=p,
        sampling="bernoulli",
        seed=seed,
    )


for generator, p in (("uniform", 0.3), ("sparse", 1)):
    problem = draw(2000, generator, p)
    result, seconds = common.timed(ztpdist.complete_matrix, problem.counts, problem.mask)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(
        f"2000 x 2000 {generator}: {seconds:.1f} s, {result.iterations} "
        f"iterations, {result.status}, peak {peak:.0f} MB"
    )

problem = draw(100)
ours, seconds = common.timed(ztpdist.complete_matrix, problem.counts)
rates = cp.Variable((100, 100), nonneg=True)
program = cp.Problem(
    cp.Minimize(cp.normNuc(rates)), [cp.sigma_max(problem.counts - rates) <= ours.delta]
)
optimum, theirs = common.timed(program.solve, solver="SCS")
print(
    f"100 x 100, {ours.iterations} iterations: {seconds:.3f} s, "
    f"cvxpy {theirs:.1f} s, {theirs / seconds:.0f} times"
)
print(
    f"Nuclear norms differ by {abs(ours.objective / optimum - 1):.1e}; "
    f"constraint excess {ours.constraint_excess:.1e}"
)

ratios = []
for generator in ("uniform", "gamma", "sparse", "lognormal"):
    for p in (0.1, 0.3, 1):
        for mean in (0.5, 5, 50):
            problem = draw(300, generator, p, mean)
            noise = np.linalg.norm(problem.counts - p * problem.rates(), 2)
            errors = [
                problem.relative_error(
                    ztpdist.complete_matrix(problem.counts, problem.mask, delta=delta)
                )
                for delta in (None, noise)
            ]
            ratios.append(errors[0] / errors[1])
print(
    "Default delta over the noise's own, error ratio: median "
    f"{np.median(ratios):.2f}, worst {max(ratios):.2f}"
)
