"""Count distributions, each stated once, by its log-density. All else follows from that.

The kernels trace `Family.terms` into SIMD code, so it may use only arithmetic, comparisons,
`np.where`, `np.minimum`, `np.maximum`, `np.exp`, `np.expm1`, `np.log1p` and `xlog1py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from ztpdist.model import summation
from ztpdist.model.special import Values
from ztpdist.registry import Registry

_TINY = 1e-100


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
class Family(ABC):
    """A distribution of counts whose mean is the rate."""

    title: ClassVar[str]
    initials: ClassVar[str] = ""
    """What follows a dropout's prefix in a method's name, if not the family's own name."""
    parameters: ClassVar[tuple[Parameter, ...]] = ()

    @property
    def least(self) -> int:
        """The least possible count."""
        return 0

    @abstractmethod
    def terms(self, rate: Values, count: Values, *parameters: Values) -> Terms:
        """The part of -log P(count) that depends on the rate.

        Written as a deviance, near zero where rate and count agree, it keeps large counts accurate.
        """

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        """The rest. It must be zero at a count of zero."""
        return Terms(0.0 * count, 0.0, (0.0,) * len(parameters))

    def truncated(self, least: int) -> Family | None:
        """This distribution given a count of at least `least`, if it is written out."""
        return None

    def negative_log(self, rate: Values, count: Values, *parameters: float) -> np.ndarray:
        """-log P(count | rate), cell by cell."""
        rate, count = np.asarray(rate, float), np.asarray(count, float)
        with np.errstate(all="ignore"):  # np.where computes the branch that it discards
            return self.terms(rate, count, *parameters).value + self.constant(count, *parameters)

    def constant(self, count: np.ndarray, *parameters: float) -> np.ndarray:
        """The value of `count_terms`, from a table where few counts are distinct."""
        if count.size > 1000 and count.max() < count.size:
            table = self.count_terms(np.arange(self.least, count.max() + 1), *parameters).value
            return table[count.astype(int) - self.least]
        return self.count_terms(count, *parameters).value

    def chance_of_zero(self, rate: Values, *parameters: float) -> np.ndarray:
        return np.exp(-self.negative_log(np.maximum(rate, _TINY), 0, *parameters))

    def overdispersion(self, rate: Values, *parameters: float) -> np.ndarray:
        """The variance over the mean, less 1. A closed form here only saves time."""
        rate = np.maximum(rate, 1e-6)
        return summation.variances(partial(self._mass, parameters), rate) / rate - 1

    def quantiles(self, rate: Values, levels: list[float], *parameters: float) -> np.ndarray:
        """For each level and rate, the least count whose cumulative probability reaches it."""
        return summation.quantiles(partial(self._mass, parameters), np.asarray(rate, float), levels)

    def draw(self, rng: np.random.Generator, rate: np.ndarray, *parameters: float) -> np.ndarray:
        """A count for each rate, by inverting the distribution. A closed form only saves time."""
        counts, left = np.zeros(rate.size, int), rng.random(rate.size) * (1 - 1e-9)
        rising, count = np.arange(rate.size), 0
        while len(rising):
            left[rising] -= self._mass(parameters, rate.flat[rising], count)
            rising, count = rising[left[rising] > 0], count + 1
            counts[rising] = count
        return counts.reshape(rate.shape)

    def _mass(self, parameters: tuple[float, ...], rate: Values, count: Values) -> np.ndarray:
        return np.exp(-self.negative_log(np.maximum(rate, _TINY), count, *parameters))


FAMILIES: Registry[Family] = Registry("family", __name__)
