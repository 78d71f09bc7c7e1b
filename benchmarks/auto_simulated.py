"""`auto`, told neither rank nor mask, against ZTP at its better rank, 1 or 5, and the Oracle."""

import argparse

import common
import numpy as np
import pandas as pd
from scipy import stats

import ztpdist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("family", choices=["paper", "harder", "clean"])
parser.add_argument("--seed", type=int, default=2027)
args = parser.parse_args()

SETTINGS = {
    "paper": [("uniform", b, 2.5, f) for b in (0.001, 0.01, 0.1, 1) for f in (0.02, 0.1, 0.5)],
    "harder": [
        (generator, mean, mean, fraction)
        for generator in ("gamma", "sparse", "lognormal")
        for mean, fraction in ((0.1, 0.05), (0.1, 0.5), (1, 0.02), (1, 0.2), (5, 0.1))
    ],
    "clean": [("uniform", 1, 2.5, 1), ("uniform", 0.01, 2.5, 1), ("gamma", 1, 1, 1)],
}


def calibration_error(fit, problem):
    """The mean gap between predicted and actual shares of false zeros, over ten equal bins."""
    zero = problem.counts == 0
    predicted, actual = fit.false_zero_probability()[zero], ~problem.mask[zero]
    bins = np.array_split(np.argsort(predicted), 10)
    return np.mean([abs(predicted[b].mean() - actual[b].mean()) for b in bins])


def coverage(fit, problem, rng):
    """Of 90% intervals at lost cells. Randomising within each count removes the discreteness."""
    cells = rng.permutation(np.argwhere(~problem.mask | problem.mask.all()))[:20_000]
    truth = problem.true_counts[tuple(cells.T)]
    mean = fit.predict(cells)
    extra = fit.dispersion * mean + fit.burstiness + 1e-9
    law = stats.nbinom(mean / extra, 1 / (1 + extra))
    quantile = law.cdf(truth) - rng.random(len(truth)) * law.pmf(truth)
    return np.mean((quantile > 0.05) & (quantile < 0.95))


ztpdist.fit(ztpdist.simulate(size=40).counts, 1, threads=1)  # Loads the compiled kernels.
rows = []
for generator, beta, alpha, fraction in SETTINGS[args.family]:
    problem = ztpdist.simulate(
        generator=generator, beta=beta, alpha=alpha, fraction=fraction, seed=args.seed
    )
    auto, seconds = common.timed(ztpdist.fit, problem.counts, threads=1)
    error = problem.relative_error(auto)
    ztp = [problem.relative_error(ztpdist.fit(problem.counts, r, "ztp", threads=1)) for r in (5, 1)]
    oracle = ztpdist.fit(problem.counts, 5, "oracle", mask=problem.mask, threads=1)
    rows.append(
        {
            "generator": generator,
            "beta": beta,
            "fraction": fraction,
            "chose": f"{auto.method} {auto.rank} {auto.prior:.2g}",
            "share": auto.false_share,
            "error": error,
            "of_ztp": error / ztp[0],
            "of_best_ztp": error / min(ztp),
            "of_oracle": error / problem.relative_error(oracle),
            "calibration": calibration_error(auto, problem),
            "coverage": coverage(auto, problem, np.random.default_rng(args.seed)),
            "seconds": seconds,
        }
    )
    print(*(f"{v:.3g}" if isinstance(v, float) else v for v in rows[-1].values()), flush=True)

table = pd.DataFrame(rows)
print(table.round(3).to_string(index=False))
print(
    "Geometric means:",
    np.exp(np.log(table[["of_ztp", "of_best_ztp", "of_oracle"]]).mean()).round(3).to_dict(),
)
