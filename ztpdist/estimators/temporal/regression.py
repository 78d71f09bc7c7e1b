"""A regression with drifting errors for each row of a matrix, whose variances come from the data.

    z = x . beta + three drifts + shock + counting noise

Each variance is updated by the rule of Fellner and Schall: its squared effects, over the number
of them that the data determine (Wood and Fasiolo 2017, Biometrics 73). Rows share what they learn.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ztpdist.engine.kernel import kalman
from ztpdist.results.level_errors import DriftErrors

TAIL = 4.0
"""The degrees of freedom of the shocks' Student t. Real days have festivals and storms."""

_POOLING = 4.0  # The other rows count for as much as this many of a row's own effects.
_HYPERPRIOR = 0.3  # The same for the starting values, so that no variance dies out.
_WILDEST = 50.0  # A squared residual counts for no more, as one of seven deviations is a fault.
_CELLS_AT_ONCE = 2**16


class Posterior(NamedTuple):
    """Matrices like z. See `kalman` for the first six.

    Attributes:
        noise: The variance of z about `fitted`, infinite where z is unknown.
        shock: The part of that which is the shock's.
    """

    regressed: np.ndarray
    fitted: np.ndarray
    variance: np.ndarray
    slope_variance: np.ndarray
    score: np.ndarray
    information: np.ndarray
    noise: np.ndarray
    shock: np.ndarray

    @property
    def shocked(self) -> np.ndarray:
        """The fitted value with its own shock."""
        return self.fitted + self.shock * self.score

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance of `fitted` if each cell alone had been unknown."""
        kept = (1 - self.variance / self.noise).clip(1e-9)
        return self.fitted - self.variance * self.score / kept, self.variance / kept


@dataclass(eq=False)
class Regression:
    """It keeps its variances from one fit to the next.

    Attributes:
        kinds: For each regressor, a number. Slopes of one kind share a prior variance.
        slopes: That variance, for each kind.
        variances: For each row, those of its drifts and then of its shocks.
        least_constant: The least prior variance of the constant, which is of kind 0.
        burstiness: What multiplies the counting noise. It is 1 for Poisson counts.
        tails: The mean square of the shocks, over the variance of a usual one.
        surprise: For each cell, what multiplies the variance of its shock, and any other.
    """

    kinds: np.ndarray
    slopes: np.ndarray
    variances: np.ndarray
    least_constant: float
    burstiness: float = 1.0
    tails: float = 1.0
    surprise: np.ndarray | float = field(default=1.0, repr=False)

    @classmethod
    def start(cls, rows: int, kinds: np.ndarray, least_constant: float) -> Regression:
        slopes = np.where(np.arange(kinds.max() + 1) == 0, 1.0, 0.02)
        return cls(kinds, slopes, np.full((rows, kalman.DRIFTS + 1), 0.02), least_constant)

    @property
    def drift(self) -> np.ndarray:
        return self.variances[:, :-1]

    @property
    def shock(self) -> np.ndarray:
        return self.variances[:, -1:]

    def fit(
        self,
        z: np.ndarray,
        counting: np.ndarray,
        other: np.ndarray | float,
        regressors: Callable[[slice], np.ndarray],
        passes: int = 1,
    ) -> Posterior:
        """`counting` is Poisson's variance of z, and `other` any more that is known.

        `regressors` gives those of some rows, by row, column and regressor.
        """
        for _ in range(passes):
            shock = self.shock * self.surprise + np.zeros(z.shape)
            noise = shock + self.burstiness * counting + other * self.surprise
            cells, shocks, slopes = self._smooth(z, noise, regressors)
            posterior = Posterior._make([*cells, noise, shock])
            self._learn(posterior, counting, other, shocks, slopes)
        return posterior

    def errors(self, posterior: Posterior, other: np.ndarray | float) -> DriftErrors:
        """What it takes to draw the errors of `posterior`. `other` is any more variance."""
        shock = self.shock * self.tails + other + np.zeros(posterior.noise.shape)
        parts = posterior.noise.clip(max=1e30), shock, np.sqrt(posterior.slope_variance)
        return DriftErrors(self.drift.copy(), *(part.astype(np.float32) for part in parts))

    def _smooth(
        self, z: np.ndarray, noise: np.ndarray, regressors: Callable[[slice], np.ndarray]
    ) -> list[np.ndarray]:
        size, parts = len(self.kinds), []
        for first in range(0, len(z), block := max(_CELLS_AT_ONCE // z.shape[1], 1)):
            rows = slice(first, first + block)
            count, steps = z[rows].shape
            found = (
                np.empty((6, count, steps)),
                np.zeros((2, count, kalman.DRIFTS)),
                np.empty((2, count, size)),
            )
            prior = np.tile(self.slopes[self.kinds], (count, 1))
            drift = self.drift[rows].copy()
            kalman.regress()(z[rows], noise[rows], regressors(rows), prior, drift, *found)
            parts.append(found)
        return [np.concatenate(part, axis=1) for part in zip(*parts, strict=True)]

    def _learn(
        self,
        posterior: Posterior,
        counting: np.ndarray,
        other: np.ndarray | float,
        shocks: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        squares, information = posterior.score**2, posterior.information.clip(1e-300)
        own = [(posterior.shock * each).sum(axis=1) for each in (squares, information)]
        effects, determined = np.dstack([shocks, own]).clip(0)
        effects *= self.variances
        pooled = (effects.sum(0) + _HYPERPRIOR * 1e-3) / (determined.sum(0) + _HYPERPRIOR)
        self.variances = (effects + _POOLING * pooled) / (determined + _POOLING)

        prior = self.slopes[self.kinds]
        effects, determined = (
            np.bincount(self.kinds, each.sum(axis=0))
            for each in (slopes[0] ** 2, 1 - slopes[1] / prior)
        )
        self.slopes = (effects + _HYPERPRIOR * 1e-3) / (determined + _HYPERPRIOR)
        self.slopes[0] = max(self.slopes[0], self.least_constant)

        counting = np.where(np.isfinite(counting), counting, 0)
        excess = (np.vdot(counting, squares) + 1) / (np.vdot(counting, information) + 1)
        self.burstiness = max(self.burstiness * float(excess), 1.0)

        # A cell's residual from the others, in units of its variance under a usual shock.
        usual = (1 / information - posterior.shock - other * self.surprise).clip(0)
        usual += self.shock + other
        share = (self.shock + other) / usual
        residual = (posterior.score / information) ** 2 / usual
        self.tails = max(
            float((share * residual.clip(max=_WILDEST)).sum() + 1) / (share.sum() + 1), 1
        )
        self.surprise = (TAIL + share * residual + 1 - share) / (TAIL + 1)
