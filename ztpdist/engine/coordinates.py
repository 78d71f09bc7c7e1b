"""The variables that L-BFGS-B moves, chosen so that the objective curves about equally in all.

L-BFGS-B takes no preconditioner, and a general change of variables would lose its box. These keep
the box. Each is tuned to one point, so the driver makes new ones as the fit moves on.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from ztpdist.engine.survey import Survey
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors import Prior, column_means

PullBack = Callable[[float, np.ndarray], tuple[float, np.ndarray]]
"""Takes the objective and its gradient by the factors, and gives both for the variables."""


class Coordinates(Protocol):
    start: np.ndarray
    box: tuple[np.ndarray, np.ndarray] | None

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, PullBack]:
        """The stacked factors at these variables, and the way back."""


class Curvature:
    """Estimates of the Fisher information about each row of the factors, from Gram matrices.

    Attributes:
        mass: The sum of the rates in each slice.
        by_entry: How that sum grows with each entry of the slice's row.
        seen: How much of each slice is observed, exposure included.
        diagonal: The information about each entry, in a fully seen slice.
        flat: The same, were the rest of the row to shrink so that the mass stayed put.
    """

    def __init__(
        self, stack: np.ndarray, survey: Survey, likelihood: Likelihood, parameters: Sequence[float]
    ) -> None:
        shape = survey.shape
        factors = CPModel.from_stack(stack, shape).factors
        sums = _others([factor.sum(axis=0) for factor in factors])
        grams = _others([factor.T @ factor for factor in factors])
        cells = np.repeat([float(math.prod(shape) // size) for size in shape], shape)[:, None]
        self.seen = np.concatenate(survey.used).clip(1)[:, None] / cells * survey.mean_exposure

        if parameters:
            # Lost cells tell nothing, and dispersion caps what one large count can tell.
            typical = np.concatenate(survey.totals) / np.concatenate(survey.positive).clip(1)
            self.seen *= 1 - likelihood.share_lost(parameters)
            self.seen /= 1 + likelihood.overdispersion(
                (typical[:, None] - 1).clip(0), parameters
            ).clip(0)

        self.by_entry = by_entry = np.repeat(sums, shape, axis=0)
        # A slice with next to no mass has, as yet, the information of a fraction of one count.
        self.mass = mass = (stack * by_entry).sum(axis=1, keepdims=True) + 0.1 / self.seen
        squares = np.repeat([gram.diagonal() for gram in grams], shape, axis=0)
        cross = np.concatenate([factor @ gram for factor, gram in zip(factors, grams)])  # noqa: B905
        lean = by_entry / mass
        centred = squares - lean * (2 * cross - lean * (cross * stack).sum(axis=1, keepdims=True))

        # The Gram estimate takes a slice's rates as equal. Where they are not, it overshoots the
        # information that there would be if each count's component were known.
        complete = by_entry / np.maximum(stack, 1e-300 + 1e-200 * by_entry)
        self.diagonal = np.minimum(squares * (cells / mass), complete)
        self.flat = np.minimum(centred * (cells / mass), complete * (1 - stack * lean)).clip(0)


class NonNegative:
    """Factor entries in units of their standard errors, with each row's stiff direction softened.

    The sum of a slice's rates is known far better than its split between components, the more so
    the more alike those are. So a row is w * s^(p - 1), where s is the slice's mass under w
    relative to now: moving w changes the mass only by the power p <= 1, and w >= 0 is still a box.
    """

    _OFFSET = 0.02  # Keeps the derivative finite when a whole row reaches zero.

    def __init__(
        self,
        stack: np.ndarray,
        survey: Survey,
        likelihood: Likelihood,
        parameters: Sequence[float],
        box: tuple[float, float] | None = None,
    ) -> None:
        curve = Curvature(stack, survey, likelihood, parameters)
        soft = (np.concatenate(survey.totals)[:, None] >= 10) & (box is None)
        information = np.where(soft, curve.flat + 0.1 * curve.diagonal, curve.diagonal)
        information = np.maximum(information, 1e-12 * information.mean(axis=1, keepdims=True))
        unit = 1 / np.sqrt(np.maximum(information, 1e-200))
        mass = (stack * curve.by_entry).sum(axis=1, keepdims=True)
        self._lean = curve.by_entry / np.maximum(mass, 1e-3 * curve.mass)
        stiffness = curve.mass * np.square(self._lean * unit).sum(axis=1, keepdims=True)
        self._power = (
            np.where(soft & (mass > 0.5 * curve.mass), stiffness.clip(1, 25) ** -0.5, 1) - 1
        )
        self._unit = unit / np.sqrt(curve.seen)
        low, high = box or (0, np.inf)
        self.start, *limits = ((a / self._unit).ravel() for a in (stack, low, high))
        self.box: tuple[np.ndarray, np.ndarray] | None = (limits[0], limits[1])

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, PullBack]:
        plain = variables.reshape(self._unit.shape) * self._unit
        mass = np.einsum("ir,ir->i", plain, self._lean)[:, None] + self._OFFSET
        shrink = (mass / (1 + self._OFFSET)) ** self._power
        stack = plain * shrink

        def pull_back(value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
            by_mass = np.einsum("ir,ir->i", gradient, stack)[:, None] * self._power / mass
            return value, ((gradient * shrink + by_mass * self._lean) * self._unit).ravel()

        return stack, pull_back


class LogWithPrior:
    """Logarithms of the entries, with the prior's penalty added to the objective."""

    _REACH = 15.0  # How far a logarithm may move in one round, so that no trial step overflows.

    def __init__(
        self,
        stack: np.ndarray,
        survey: Survey,
        likelihood: Likelihood,
        parameters: Sequence[float],
        prior: Prior,
    ) -> None:
        self._prior, self._sizes = prior, np.array(survey.shape)
        means = np.repeat(column_means(stack, self._sizes), self._sizes, axis=0)
        stack = np.maximum(stack, 1e-9 * means + 1e-30)
        curve = Curvature(stack, survey, likelihood, parameters)
        information = stack**2 * curve.diagonal * curve.seen + prior.curvature(stack, self._sizes)
        self._unit = 1 / np.sqrt(information)
        self._centre = np.log(stack)
        self.start = np.zeros(stack.size)
        self.box: tuple[np.ndarray, np.ndarray] | None = None  # SciPy is far faster without one.

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, PullBack]:
        steps = variables.reshape(self._unit.shape) * self._unit
        logs = self._centre + steps.clip(-self._REACH, self._REACH)
        stack = np.exp(logs)

        def pull_back(value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
            penalty = self._prior.penalty(stack, logs, self._sizes)
            by_logs = (gradient + penalty.by_stack) * stack + penalty.by_logs
            moves = np.abs(steps) < self._REACH
            return value + penalty.value, (by_logs * moves * self._unit).ravel()

        return stack, pull_back


class ParameterCoordinates:
    """A likelihood's parameters as logits or logarithms, in units of rough standard errors."""

    def __init__(
        self,
        likelihood: Likelihood,
        values: tuple[float, ...],
        fixed: Collection[str],
        survey: Survey,
        compensate: bool,
    ) -> None:
        specs = likelihood.parameters
        self._is_share = np.array([spec.is_share for spec in specs], bool)
        self._power = self._is_share * (compensate / len(survey.shape))
        self._kept = 1 - np.array(values) * self._is_share
        # Near zero, the logarithm of either kind of parameter has less and less effect.
        self._unit = 2 / np.sqrt(1 + survey.positives * np.minimum(3 * np.array(values), 1))
        limits = [
            (value, value) if spec.name in fixed else (spec.low, spec.high)
            for spec, value in zip(specs, values, strict=True)
        ]
        self.start, self.low, self.high = (
            np.where(self._is_share, logit(natural), np.log(natural)) / self._unit
            for natural in (values, *np.reshape(limits, (-1, 2)).T)
        )

    def unpack(self, variables: np.ndarray) -> tuple[tuple[float, ...], np.ndarray]:
        """The parameters, and their derivatives by the variables."""
        if not len(variables):
            return (), variables
        free = variables.clip(self.low, self.high) * self._unit
        moves = (self.low <= variables) & (variables <= self.high) & (self.low < self.high)
        values = np.where(self._is_share, expit(free), np.exp(free))
        return tuple(values.tolist()), values * (1 - values * self._is_share) * self._unit * moves

    def compensation(self, values: tuple[float, ...]) -> tuple[float, np.ndarray]:
        """What to multiply the factors by, and the derivative of its log by each parameter.

        The rates rise with the false share so that the expected counts stay put. Left to itself,
        the solver would crawl along that narrow valley.
        """
        kept = 1 - np.array(values) * self._is_share
        return float(np.prod((self._kept / kept) ** self._power)), self._power / kept


def _others(by_mode: list[np.ndarray]) -> list[np.ndarray]:
    """For each mode, the product over all the other modes."""
    return [np.prod(by_mode[:n] + by_mode[n + 1 :], axis=0) for n in range(len(by_mode))]
