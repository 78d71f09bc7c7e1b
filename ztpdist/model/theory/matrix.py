"""McRae and Davenport's upper and lower bounds for Poisson matrix completion.

Errors are absolute, in the Frobenius norm. `p` is the chance that an entry is observed.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ztpdist.model.samplings import check_fraction


class LowerBound(NamedTuple):
    """`applies` is whether the theorem's conditions hold. Theorem 3 has no `probability`."""

    value: float
    applies: bool
    probability: float | None = None


def sigma(rates: Any, p: float) -> float:
    """Theorem 1's sigma-tilde. The sigma of Lemma 2 is sqrt(p) times this."""
    check_fraction(p)
    rates = np.asarray(rates, float)
    return spread(rates + (1 - p) * rates**2)


def spread(variances: np.ndarray) -> float:
    """The root of the greatest row sum, plus the root of the greatest column sum."""
    return sum(math.sqrt(variances.sum(axis).max()) for axis in (0, 1))


def delta_rule(
    sigma: float,
    greatest_rate: float,
    shape: Sequence[int],
    p: float,
    epsilon: float = 0.05,
    C: float = 1.0,
) -> float:
    """(4): a delta at which M is feasible with probability 1 - 2 epsilon. The paper gives no C."""
    if not (0 < epsilon < 0.5 and C >= 0):
        raise ValueError("The rule needs epsilon between 0 and 1/2, and C of at least 0.")
    cells = math.prod(shape)
    tail = max(greatest_rate, 4 * math.log(2 * cells / epsilon))
    logarithmic = C * tail * math.sqrt(math.log(max(shape) / epsilon))
    return 2 * math.sqrt(p) * sigma + 8 * epsilon / math.sqrt(cells) + logarithmic


def matrix_error_bound(rank: int, delta: float, p: float) -> float:
    """(5): the greatest possible error, whenever M is feasible at this delta."""
    return 4 * math.sqrt(2 * rank) * delta / p


def matrix_error_rate(rank: int, sigma: float, p: float) -> float:
    """(3): how the error scales, up to a constant."""
    return math.sqrt(rank / p) * sigma


def variance_lower_bound(
    shape: Sequence[int], rank: int, greatest_rate: float, p: float
) -> LowerBound:
    """Theorem 2: for some M in its class, any estimator errs this much with this probability."""
    height, width = (size / rank for size in shape)
    probability = 1 / 2 - 8 * math.log(2) / max(shape)
    applies = _has_blocks(shape, rank) and greatest_rate >= 1 / (8 * width * p) and probability > 0
    value = math.sqrt(rank * height * greatest_rate) / (8 * math.sqrt(2 * p))
    return LowerBound(value, applies, probability)


def missing_lower_bound(
    shape: Sequence[int], rank: int, greatest_rate: float, p: float
) -> LowerBound:
    """Theorem 3: for some M in its class, any estimator's expected *squared* error is this much."""
    value = shape[0] * greatest_rate**2 / 8 * max(math.floor(1 / (2 * p)) / 2, 1 - p)
    return LowerBound(value, _has_blocks(shape, rank) and p >= rank / (2 * min(shape)))


def matching_regime(shape: Sequence[int], rank: int, greatest_rate: float) -> float:
    """Section II-C: the order of p above which the upper and lower bounds match."""
    log = math.log(max(shape))
    return rank / max(shape) * max(log, log**3 / greatest_rate**2)


def _has_blocks(shape: Sequence[int], rank: int) -> bool:
    """The class bounds row and column sums by the blocks' height, so they must not be wide."""
    return all(size % rank == 0 for size in shape) and shape[0] >= shape[1]
