"""The Poisson distribution, whole and truncated."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py

from ztpdist.model.families import FAMILIES, Family, Terms
from ztpdist.model.special import (
    Values,
    saturated_poisson,
    truncation_lift,
)
from ztpdist.tags import stored_as

_ABOVE_MINUS_ONE = -1 + 2.0**-53


@stored_as("family.poisson")
@dataclass(frozen=True)
class Poisson(Family):
    """P(x) = m^x e^-m / x!, for x >= 0."""

    title = "Poisson"
    initials = "p"

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        excess = count - rate
        relative = excess / rate
        return Terms(xlog1py(count, np.maximum(relative, _ABOVE_MINUS_ONE)) - excess, -relative)

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        return Terms(saturated_poisson(count), 0.0)

    def truncated(self, least: int) -> Family:
        return ZeroTruncatedPoisson() if least == 1 else TruncatedPoisson(least)

    def overdispersion(self, rate: Values, *parameters: float) -> np.ndarray:
        return np.zeros_like(rate)

    def draw(self, rng: np.random.Generator, rate: np.ndarray, *parameters: float) -> np.ndarray:
        return super().draw(rng, rate) if self.least else rng.poisson(rate)


@dataclass(frozen=True)
class ZeroTruncatedPoisson(Poisson):
    """P(x) = m^x / ((e^m - 1) x!), for x >= 1.

    This is Poisson(x - 1) times m / (x (1 - e^-m)), a form with no cancellation at tiny rates.
    """

    @property
    def least(self) -> int:
        return 1

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        shifted = Poisson().terms(rate, count - 1)
        lift = truncation_lift(rate)
        return Terms(shifted.value - np.log1p(rate * lift), shifted.by_rate + (lift - 1))

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        return Terms(saturated_poisson(count - 1) + np.log(count), 0.0)


@dataclass(frozen=True)
class TruncatedPoisson(Poisson):
    """P(x) = Poisson(x | m) / P(X >= k), for x >= k: no count below k is trusted."""

    threshold: int

    @property
    def least(self) -> int:
        return self.threshold

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        k, plain = self.least, Poisson().terms(rate, count)
        at_least = Poisson().terms(rate, float(k)).value + float(saturated_poisson(k))

        # Below k, P(X >= k) / P(k) = 1 + m * above. From k up, P(X < k) / P(k) = below.
        low, inverse = np.minimum(rate, k), 1 / np.maximum(rate, k)
        above, below = 0 * low, 0 * inverse
        for j in range(20 + 9 * math.isqrt(k), 0, -1):
            above = (1 + low * above) * (1 / (k + j))
        for j in range(1, k + 1):
            below = (1 + below) * (j * inverse)
        mass = np.exp(-at_least)
        small = rate < k
        return Terms(
            plain.value
            + np.where(small, np.log1p(low * above) - at_least, np.log1p(-mass * below)),
            np.where(
                small,
                1 - (count - k) / rate - k * above / (1 + low * above),
                plain.by_rate + k * inverse * mass / (1 - mass * below),
            ),
        )


FAMILIES.add("poisson", Poisson())
