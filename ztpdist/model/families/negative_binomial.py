"""The negative binomial distribution, whole and without its zeros."""

from dataclasses import dataclass

import numpy as np

from ztpdist.model.families import FAMILIES, Family, Parameter, Terms
from ztpdist.model.special import (
    Values,
    log_ratio,
    saturated_poisson,
    stirling_gap,
    stirling_slope,
    truncation_lift,
)
from ztpdist.tags import stored_as


@stored_as("family.nb")
@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Mean m and variance m + dispersion * m^2, for x >= 0."""

    title = "negative binomial"
    parameters = (Parameter("dispersion", start=0.1, low=1e-6, high=1e3),)

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        size, excess, positive = 1 / parameters[0], count - rate, np.maximum(count, 1)
        padded = log_ratio(count + size, rate + size, excess)
        relative = excess / (rate + size)
        return Terms(
            count * log_ratio(positive, rate, positive - rate) - (count + size) * padded,
            -size * relative / rate,
            ((padded - relative) * (size * size),),
        )

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        size = 1 / parameters[0]
        value = saturated_poisson(count) + stirling_gap(size) - stirling_gap(count + size)
        return Terms(value, 0.0, ((stirling_slope(count + size) - stirling_slope(size)) * size**2,))

    def truncated(self, least: int) -> Family | None:
        return ZeroTruncatedNegativeBinomial() if least == 1 else None

    def overdispersion(self, rate: Values, *parameters: float) -> np.ndarray:
        return parameters[0] * rate

    def draw(self, rng: np.random.Generator, rate: np.ndarray, *parameters: float) -> np.ndarray:
        if self.least:
            return super().draw(rng, rate, *parameters)
        return rng.poisson(rng.gamma(1 / parameters[0], parameters[0] * rate))


@dataclass(frozen=True)
class ZeroTruncatedNegativeBinomial(NegativeBinomial):
    """The negative binomial over its chance of a positive count, for x >= 1."""

    @property
    def least(self) -> int:
        return 1

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        (dispersion,) = parameters
        plain = super().terms(rate, count, dispersion)
        z = rate * dispersion
        log, damping = np.log1p(z), 1 / (1 + z)
        void = log / dispersion  # -log P(0)
        lift = truncation_lift(void)
        series = dispersion * (-1 / 2 + z * (5 / 12 + z * (-3 / 8 + z * (251 / 720))))
        pole = np.where(z < 0.003, series, damping / void - 1 / rate)  # Both terms are near 1 / m.
        by_rate = (count * dispersion + lift) * damping - (count - 1) / rate + pole
        by_void = 1 / void + lift - 1
        return Terms(
            plain.value - log_ratio(1 + void * lift, void, 1 + void * (lift - 1)),
            by_rate,
            (plain.by_parameters[0] + by_void * (rate * damping - void) / dispersion,),
        )


FAMILIES.add("nb", NegativeBinomial())
