"""The most that can have been lost, whatever the distribution of the true counts.

A fitted share of lost cells rests on the model's chance of a true zero. Where no rate is high, or
the factors have learnt the zeros, that may be far off. But in any mixture of Poisson distributions,
with n_x cells that hold the count x, the Cauchy-Schwarz inequality gives Chao's bound:

    true zeros >= n_1^2 / (2 n_2),        so        share lost <= (n_0 - n_1^2 / (2 n_2)) / n

Losses are blind to the counts, so this holds in any set of cells that is picked without seeing
them. It is tightest among the held-out cells with the highest predicted rates.
"""

import numpy as np

_FEWEST_CELLS, _SETS = 30, 16  # Below 30 cells, n_2 is too small for a normal approximation.
_PICKED_AT = 1.645  # The set with the least bound at this many standard errors is the one used.


def share_bound(rates: np.ndarray, counts: np.ndarray) -> tuple[float, float] | None:
    """The bound and its standard error, from held-out counts and the rates predicted for them."""
    if len(counts) < _FEWEST_CELLS:
        return None
    ranked = counts[np.argsort(-rates)]
    n = np.geomspace(_FEWEST_CELLS, len(counts), _SETS).astype(int)
    zeros, ones, twos = (np.cumsum(ranked == count)[n - 1] for count in range(3))
    ratio = ones / (twos + 1)  # The forms that are unbiased in small samples.
    true = ratio * (ones - 1) / 2
    variance = zeros * (1 - zeros / n) + ratio**2 * ones + (true / (twos + 1)) ** 2 * twos
    bounds, errors = (zeros - true) / n, np.sqrt(variance + 1) / n  # Even with no zero seen.
    best = np.argmin(bounds + _PICKED_AT * errors)
    return float(bounds[best]), float(errors[best])
