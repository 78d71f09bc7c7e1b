"""The rank and the factors, on simulated tensors whose own are known."""

import argparse

import common
import numpy as np
import pandas as pd

import ztpdist
from ztpdist.model.cp import CPModel, matched_components

SHAPES = [(10, 20, 50), (30, 30, 30), (40, 25, 20)]


def tensor(rng, shape, rank, mean, lost, peaks):
    """Gamma factors of shape `peaks`. The lower that is, the further apart the components are."""
    factors = [rng.gamma(peaks, size=(size, rank)) for size in shape]
    factors[0] *= mean / CPModel(tuple(factors)).dense().mean()
    truth = CPModel(tuple(factors))
    return rng.poisson(truth.dense()) * (rng.random(shape) >= lost), truth


def error(estimate, truth):
    return np.linalg.norm(estimate - truth) / np.linalg.norm(truth)


def ranks(rng, repeats):
    """Ranks 2 to 15 and mean rates 5 to 10,000. Flatter factors come only with higher rates."""
    for rank in np.repeat(np.arange(2, 16), repeats).tolist():
        mean, lost = 5 * 2000 ** rng.random(), rng.choice([0, 0.25, 0.5])
        peaks = rng.choice([0.5, 1, 3] if mean > 300 else [0.5, 1])
        counts, truth = tensor(rng, SHAPES[rng.integers(3)], rank, mean, lost, peaks)
        auto, seconds = common.cpu_timed(ztpdist.fit, counts, threads=1)
        inflated, truncated = (ztpdist.fit(counts, rank, m, threads=1) for m in ("zip", "ztp"))
        yield {
            "rank": rank,
            "mean": mean,
            "lost": lost,
            "exact": auto.rank == rank,
            "off_by": abs(auto.rank - rank),
            "error": auto.relative_error(truth),
            "seconds": seconds,
            "zip_converged": inflated.converged,
            "zip_over_ztp": inflated.iterations / truncated.iterations,
        }


def heavy_loss(rng, repeats):
    """Iterations at rank 9 and a mean rate of 8,000, with 80% of the cells lost."""
    for _ in range(repeats):
        counts = tensor(rng, SHAPES[0], 9, 8000, 0.8, 3)[0]
        inflated, truncated = (ztpdist.fit(counts, 9, m, threads=1) for m in ("zip", "ztp"))
        yield {
            "converged": inflated.converged,
            "zip": inflated.iterations,
            "ztp": truncated.iterations,
        }


def pair_levels(rng, repeats):
    """Routes over 12 steps, half lost, against the mean of each route's positive counts."""
    for size, mean in [(20, 50), (40, 20), (40, 3), (100, 10)] * repeats:
        rates = mean * rng.lognormal(-0.5, 1, (size, size, 1)) * rng.uniform(0.85, 1.15, 12)
        counts = rng.poisson(rates) * (rng.random(rates.shape) < 0.5)
        means = counts.sum(2, keepdims=True) / (counts > 0).sum(2, keepdims=True).clip(1)
        ours, theirs = error(ztpdist.fit(counts, threads=1).rates(), rates), error(means, rates)
        yield {
            "size": size,
            "mean": mean,
            "error": ours,
            "baseline": theirs,
            "ratio": ours / theirs,
        }


def intervals(rng, repeats):
    """How many of the true factors' entries lie in their 90% intervals."""
    for rank, mean, lost in [(2, 1, 0), (3, 5, 0.3), (4, 50, 0.5), (6, 1000, 0.2)] * repeats:
        counts, truth = tensor(rng, SHAPES[rng.integers(3)], rank, mean, lost, rng.choice([0.5, 1]))
        fit = ztpdist.fit(counts, rank, threads=1)
        found = fit.bootstrap(threads=1)
        weights, factors = truth.normalized()
        order = matched_components(CPModel(tuple(fit.factors)), CPModel(tuple(factors)))[0]
        low, high = (
            np.concatenate([found[f"factor_mode_{n}_{end}"] for n in range(3)])
            for end in ("low", "high")
        )
        true, weights = np.concatenate(factors)[:, order], weights[order]
        yield {
            "rank": rank,
            "mean": mean,
            "covered": np.mean((low <= true) & (true <= high)),
            "weights": float(
                np.mean((found.weights_low <= weights) & (weights <= found.weights_high))
            ),
            "recurrence": float(found.recurrence.min()),
        }


def transform(rng, repeats):
    """The error of 20 new samples' rates, over their error when fitted with the other 80."""
    cases = [((100, 300), 4, 2, 0), ((100, 15, 12), 3, 1, 0.3), ((100, 15, 12), 6, 200, 0.5)]
    for shape, rank, mean, lost in cases * repeats:
        counts, truth = tensor(rng, shape, rank, mean, lost, 0.7)
        fit, joint = (ztpdist.fit(part, rank, threads=1) for part in (counts[:80], counts))
        rates = CPModel((fit.transform(counts[80:]).values, *fit.factors[1:])).dense()
        ours, theirs = (error(found, truth.dense()[80:]) for found in (rates, joint.rates()[80:]))
        yield {"rank": rank, "mean": mean, "error": ours, "ratio": ours / theirs}


PARTS = {part.__name__: part for part in (ranks, heavy_loss, pair_levels, intervals, transform)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", choices=PARTS)
parser.add_argument("--seed", type=int, default=2027)
parser.add_argument("--repeats", type=int, default=4)
args = parser.parse_args()
for name in args.parts or PARTS:
    table = pd.DataFrame(PARTS[name](np.random.default_rng(args.seed), args.repeats))
    print(f"\n## {name}\n{table.round(4).to_string(index=False)}")
    print(table.astype(float).agg(["min", "mean", "max"]).round(4).to_string(), flush=True)
