"""Count distributions, each written once in plain NumPy.

The kernels trace `Likelihood.terms` into SIMD code, so it may use only arithmetic, comparisons,
`np.where`, `np.minimum`, `np.maximum`, `np.exp`, `np.expm1`, `np.log1p` and `xlog1py`.

`terms` is the part of the negative log-likelihood that depends on the rate. It is written as a
deviance, near zero where rate and count agree, so that large counts cost no accuracy. The
remainder depends on the count alone, and is summed once for each distinct count.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, xlog1py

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

    @property
    def names(self) -> set[str]:
        return {spec.name for spec in self.parameters}

    def named(self, values: Sequence[float]) -> dict[str, float]:
        return {spec.name: value for spec, value in zip(self.parameters, values, strict=True)}

    @abstractmethod
    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        """The part that depends on the rate. `suspect` marks the zeros that may be false."""

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        """The part that does not. It is zero at a count of zero."""
        return Terms(_saturated_poisson(count), 0.0, (0.0,) * len(parameters))

    def negative_log(
        self, rate: Any, count: Any, *parameters: float, trusted: np.ndarray | None = None
    ) -> np.ndarray:
        """-log P(count | rate), cell by cell."""
        rate, count = np.asarray(rate, float), np.asarray(count, float)
        suspect = count == 0 if trusted is None else (count == 0) & ~trusted
        with np.errstate(all="ignore"):  # np.where computes the branch that it discards
            value = self.terms(rate, count, suspect, *parameters).value
        if count.size > 1000 and count.max() < count.size:  # Few distinct counts: use a table.
            table = np.arange(self.threshold, count.max() + 1)
            return (
                value
                + self.count_terms(table, *parameters).value[count.astype(int) - self.threshold]
            )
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


@dataclass(frozen=True)
class TruncatedPoisson(Likelihood):
    """P(x) = Poisson(x | m) / P(X >= k), for x >= k: no count below `least` is trusted."""

    least: int

    @property
    def threshold(self) -> int:
        return self.least

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        k, plain = self.least, Poisson().terms(rate, count, suspect)
        at_least = Poisson().terms(rate, float(k), suspect).value + float(_saturated_poisson(k))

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


@dataclass(frozen=True)
class NegativeBinomial(Likelihood):
    """Mean m and variance m + dispersion * m^2, for x >= 0."""

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("dispersion", start=0.1, low=1e-6, high=1e3),)

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        size, excess, positive = 1 / parameters[0], count - rate, np.maximum(count, 1)
        padded = _log_ratio(count + size, rate + size, excess)
        relative = excess / (rate + size)
        return Terms(
            count * _log_ratio(positive, rate, positive - rate) - (count + size) * padded,
            -size * relative / rate,
            ((padded - relative) * (size * size),),
        )

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        size = 1 / parameters[0]
        value = _saturated_poisson(count) + _stirling_gap(size) - _stirling_gap(count + size)
        return Terms(
            value, 0.0, ((_stirling_slope(count + size) - _stirling_slope(size)) * size**2,)
        )


@dataclass(frozen=True)
class ZeroTruncatedNegativeBinomial(NegativeBinomial):
    """The negative binomial over its chance of a positive count, for x >= 1."""

    @property
    def threshold(self) -> int:
        return 1

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        (dispersion,) = parameters
        plain = super().terms(rate, count, suspect, dispersion)
        z = rate * dispersion
        log, damping = np.log1p(z), 1 / (1 + z)
        void = log / dispersion  # -log P(0)
        lift = _truncation_lift(void)
        series = dispersion * (-1 / 2 + z * (5 / 12 + z * (-3 / 8 + z * (251 / 720))))
        pole = np.where(z < 0.003, series, damping / void - 1 / rate)  # Both terms are near 1 / m.
        by_rate = (count * dispersion + lift) * damping - (count - 1) / rate + pole
        by_void = 1 / void + lift - 1
        return Terms(
            plain.value - _log_ratio(1 + void * lift, void, 1 + void * (lift - 1)),
            by_rate,
            (plain.by_parameters[0] + by_void * (rate * damping - void) / dispersion,),
        )


@dataclass(frozen=True)
class BurstyNegativeBinomial(Likelihood):
    """Mean m and variance (1 + burstiness) m, for x >= 0: the "NB1" negative binomial.

    Real events come in bursts, however rare they are. A model that cannot say so reads each burst
    as a high rate, and the zeros around it as false.
    """

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("burstiness", start=0.3, low=1e-6, high=1e12),)

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        overall = parameters[0] / rate  # The dispersion that gives this cell that variance.
        plain, size = NegativeBinomial().terms(rate, count, suspect, overall), 1 / overall
        (low, low_scale, low_slope), (high, high_scale, high_slope) = (
            _stirling_parts(z) for z in (size, count + size)
        )
        by_overall = plain.by_parameters[0] + (high_slope - low_slope) * (size * size)
        by_burstiness = by_overall / rate
        return Terms(
            plain.value
            + (low - high)
            + _log_ratio(high_scale, low_scale, high_scale - low_scale) / 2,
            plain.by_rate - by_burstiness * overall,
            (by_burstiness,),
        )


@dataclass(frozen=True)
class ZeroInflated(Likelihood):
    """A count from `base` that is lost, and recorded as zero, with probability `false_share`."""

    base: Likelihood

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        share = Parameter("false_share", start=0.2, low=1e-6, high=1 - 1e-5, is_share=True)
        return (share, *self.base.parameters)

    def terms(self, rate: Values, count: Values, suspect: Values, *parameters: Values) -> Terms:
        share, *rest = parameters
        base, kept = self.base.terms(rate, count, suspect, *rest), 1 - share
        void, positive = np.exp(-base.value), -np.expm1(-base.value)  # P(0) and 1 - P(0), at zeros
        over_seen = 1 / (share + kept * void)
        weight = np.where(suspect, kept * void * over_seen, 1)
        return Terms(
            np.where(
                suspect, np.log1p(kept * positive * over_seen), base.value + np.log1p(share / kept)
            ),
            weight * base.by_rate,
            (
                np.where(suspect, -positive * over_seen, 1 / kept),
                *(weight * by for by in base.by_parameters),
            ),
        )

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        base = self.base.count_terms(count, *parameters[1:])
        return base._replace(by_parameters=(0.0, *base.by_parameters))


LIKELIHOODS: dict[str, Likelihood] = {
    "poisson": Poisson(),
    "ztp": ZeroTruncatedPoisson(),
    "zip": ZeroInflated(Poisson()),
    "nb": NegativeBinomial(),
    "ztnb": ZeroTruncatedNegativeBinomial(),
    "zinb": ZeroInflated(NegativeBinomial()),
    "bnb": BurstyNegativeBinomial(),
    "zibnb": ZeroInflated(BurstyNegativeBinomial()),
}
"""Each is a method of `fit` and of studies, and gets the tests in tests/test_likelihoods.py."""

_ABOVE_MINUS_ONE = -1 + 2.0**-53


def _truncation_lift(rate: Values) -> Values:
    """1 / (1 - e^-m) - 1 / m, which rises from 1/2 to 1."""
    square = rate * rate
    series = 1 / 2 + rate * (1 / 12 + square * (-1 / 720 + square * (1 / 30240)))
    nonzero = -np.expm1(-rate)
    return np.where(rate < 0.05, series, (rate - nonzero) / (rate * nonzero))


def _log_ratio(top: Values, bottom: Values, difference: Values) -> Values:
    """log(top / bottom), accurate both near 1 and far from it."""
    size = np.log1p(np.maximum(difference, -difference) / np.minimum(top, bottom))
    return np.where(difference < 0, -size, size)


def _stirling_parts(z: Values) -> tuple[Values, Values, Values]:
    """(a, b, slope) with `_stirling_gap` = a - log(b) / 2 + a constant, in a form the kernels run.

    The series is taken at z + 4, where it is good to 1e-9, and stepped back down.
    """
    inverse, first = 1 / (z + 4), 1 / z
    square, step = inverse * inverse, np.log1p(4 * first)
    series = 1 / 12 + square * (
        -1 / 360 + square * (1 / 1260 + square * (-1 / 1680 + square / 1188))
    )
    slope = 1 / 12 + square * (-1 / 120 + square * (1 / 252 + square * (-1 / 240 + square / 132)))
    one, two, three = 1 - 3 * inverse, 1 - 2 * inverse, 1 - inverse  # (z + k) / (z + 4)
    product = one * two * three
    reciprocals = first + inverse * (one * two + three * (one + two)) / product
    return (
        series * inverse + (z + 1) * step,
        (z + 4) * product * product,
        step - reciprocals - inverse * (1 / 2 + slope * inverse),
    )


def _stirling_slope(z: Any) -> np.ndarray:
    """The derivative of `_stirling_gap`."""
    series = -(1 / 2 + (1 / 12 - (1 / 120 - 1 / (252 * z**2)) / z**2) / z) / z
    return np.where(z < 50, digamma(z) - np.log(z), series)


def _stirling_gap(z: Any) -> np.ndarray:
    """log Gamma(z) - z log z + z, without the cancellation at large z."""
    series = np.log(2 * np.pi / z) / 2 + (1 / 12 - (1 / 360 - 1 / (1260 * z**2)) / z**2) / z
    return np.where(z < 50, gammaln(z) - z * np.log(z) + z, series)


def _saturated_poisson(count: Any) -> np.ndarray:
    """-log Poisson(x | x)."""
    positive = np.maximum(count, 1)
    return np.where(count > 0, _stirling_gap(positive) + np.log(positive), 0.0)
