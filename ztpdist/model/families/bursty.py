"""The negative binomial whose variance is a multiple of its mean."""

from dataclasses import dataclass

import numpy as np

from ztpdist.model.families import FAMILIES, Family, Parameter, Terms
from ztpdist.model.families.negative_binomial import NegativeBinomial
from ztpdist.model.special import (
    Values,
    log_ratio,
    saturated_poisson,
    stirling_parts,
)
from ztpdist.tags import stored_as


@stored_as("family.bnb")
@dataclass(frozen=True)
class BurstyNegativeBinomial(Family):
    """Mean m and variance (1 + burstiness) m, for x >= 0: the "NB1" negative binomial.

    Real events come in bursts, however rare they are. A model that cannot say so reads each burst
    as a high rate, and the zeros around it as false.
    """

    title = "bursty negative binomial"
    parameters = (Parameter("burstiness", start=0.3, low=1e-6, high=1e12),)

    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        overall = parameters[0] / rate  # The dispersion that gives this cell that variance.
        plain, size = NegativeBinomial().terms(rate, count, overall), 1 / overall
        (low, low_scale, low_slope), (high, high_scale, high_slope) = (
            stirling_parts(z) for z in (size, count + size)
        )
        by_overall = plain.by_parameters[0] + (high_slope - low_slope) * (size * size)
        by_burstiness = by_overall / rate
        return Terms(
            plain.value
            + (low - high)
            + log_ratio(high_scale, low_scale, high_scale - low_scale) / 2,
            plain.by_rate - by_burstiness * overall,
            (by_burstiness,),
        )

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        return Terms(saturated_poisson(count), 0.0, (0.0,))

    def overdispersion(self, rate: Values, *parameters: float) -> np.ndarray:
        return np.full_like(rate, parameters[0], float)

    def draw(self, rng: np.random.Generator, rate: np.ndarray, *parameters: float) -> np.ndarray:
        return rng.poisson(rng.gamma(rate / parameters[0], parameters[0]))


FAMILIES.add("bnb", BurstyNegativeBinomial())
