"""Count distributions, each written once in plain NumPy.

The kernels trace `Likelihood.terms` into SIMD code, so it may use only arithmetic, comparisons,
`np.where`, `np.minimum`, `np.maximum`, `np.exp`, `np.expm1`, `np.log1p` and `xlog1py`.

`terms` is the part of the negative log-likelihood that depends on the rate. It is written as a
deviance, near zero where rate and count agree, so that large counts cost no accuracy. The
remainder depends on the count alone, and is summed once for each distinct count.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, xlog1py

RATE_SHIFT = 1e-10
"""A fit evaluates likelihoods at rate + RATE_SHIFT, so they stay finite where factors reach 0."""

Values = Any
"""A NumPy array, a number, or the kernels' stand-in for an array."""


class Parameter(NamedTuple):
    """A number that a fit estimates beside the factors: a share in (0, 1), or else positive."""

    name: str
    start: float
    low: float
    high: float
    is_share: bool = False


class Terms(NamedTuple):
    """A negative log-likelihood, with its derivatives by the rate and by each parameter."""

    value: Values
    by_rate: Values
    by_parameters: tuple[Values, ...] = ()


@dataclass(frozen=True)
class Likelihood(ABC):
    @property
    def threshold(self) -> int:
        """Counts below this are left out of a fit."""
        return 0

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return ()

    @abstractmethod
    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        """The part that depends on the rate. `suspect` marks the zeros that may be false."""

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        """The part that does not. It is zero at a count of zero."""
        return Terms(_saturated_poisson(count), 0.0, (0.0,) * len(parameters))

    def negative_log(self, rate: Any, count: Any, *parameters: float) -> np.ndarray:
        """-log P(count | rate), cell by cell."""
        rate, count = np.asarray(rate, float), np.asarray(count, float)
        with np.errstate(all="ignore"):  # np.where computes the branch that it discards
            value = self.terms(rate, count, count == 0, *parameters).value
        return value + self.count_terms(count, *parameters).value


@dataclass(frozen=True)
class Poisson(Likelihood):
    """P(x) = m^x e^-m / x!, for x >= 0."""

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        excess = count - rate
        relative = excess / rate
        return Terms(xlog1py(count, np.maximum(relative, _ABOVE_MINUS_ONE)) - excess, -relative)


@dataclass(frozen=True)
class ZeroTruncatedPoisson(Likelihood):
    """P(x) = m^x / ((e^m - 1) x!), for x >= 1.

    This is Poisson(x - 1) times m / (x (1 - e^-m)), a form with no cancellation at tiny rates.
    """

    @property
    def threshold(self) -> int:
        return 1

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        shifted = Poisson().terms(rate, count - 1, suspect)
        lift = _truncation_lift(rate)
        return Terms(shifted.value - np.log1p(rate * lift), shifted.by_rate + (lift - 1))

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        return Terms(_saturated_poisson(count - 1) + np.log(count), 0.0)


_ABOVE_MINUS_ONE = -1 + 2.0**-53


def _truncation_lift(rate: Values) -> Values:
    """1 / (1 - e^-m) - 1 / m, which rises from 1/2 to 1."""
    square = rate * rate
    series = 1 / 2 + rate * (1 / 12 + square * (-1 / 720 + square * (1 / 30240)))
    nonzero = -np.expm1(-rate)
    return np.where(rate < 0.05, series, (rate - nonzero) / (rate * nonzero))


def _stirling_gap(z: Any) -> np.ndarray:
    """log Gamma(z) - z log z + z, without the cancellation at large z."""
    series = np.log(2 * np.pi / z) / 2 + (1 / 12 - (1 / 360 - 1 / (1260 * z**2)) / z**2) / z
    return np.where(z < 50, gammaln(z) - z * np.log(z) + z, series)


def _saturated_poisson(count: np.ndarray) -> np.ndarray:
    """-log Poisson(x | x)."""
    positive = np.maximum(count, 1)
    return np.where(count > 0, _stirling_gap(positive) + np.log(positive), 0.0)
