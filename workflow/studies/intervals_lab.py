import numpy as np
from scipy import stats


def overload(true_rates, fraction, rng):
    """Keeps that fraction on average. The chance of a loss rises with the rate's rank."""
    ranks = stats.rankdata(true_rates).reshape(true_rates.shape) / (true_rates.size + 1)
    return rng.random(ranks.shape) < fraction + min(fraction, 1 - fraction) * (1 - 2 * ranks)


def em(counts, rank, rng, steps=500):
    """Zero-inflated Poisson CP of order 3 by EM. Its 90% intervals take the rates as known."""
    factors = [rng.uniform(0.5, 1.5, (size, rank)) for size in counts.shape]
    kept, share, status = np.ones(counts.shape), 0.5, "iteration_limit"
    rates = np.einsum("ir,jr,kr->ijk", *factors)
    for step in range(1, steps + 1):  # noqa: B007
        before = rates
        for mode, sums in enumerate(["ijk,jr,kr->ir", "ijk,ir,kr->jr", "ijk,ir,jr->kr"]):
            others = factors[:mode] + factors[mode + 1 :]
            gain = np.einsum(sums, counts / rates, *others) / np.einsum(sums, kept, *others)
            factors[mode] = (factors[mode] * gain).clip(1e-9)
            rates = np.einsum("ir,jr,kr->ijk", *factors)
        lost = (counts == 0) * share / (share + (1 - share) * np.exp(-rates))
        kept, share = 1 - lost, lost.mean()
        if np.linalg.norm(rates - before) < 1e-4 * np.linalg.norm(rates):
            status = "converged"
            break

    total = counts.sum() + np.sum(lost * rates)
    reach = stats.norm.ppf(0.95) * np.sqrt(np.sum(lost * rates * (1 + kept * rates)))
    low, high = stats.poisson.interval(0.9, rates)
    return {
        "factors": factors,
        "status": status,
        "iterations": step,
        "false_share": share,
        "total": total,
        "total_low": total - reach,
        "total_high": total + reach,
        "counts_low": low,
        "counts_high": high,
    }
