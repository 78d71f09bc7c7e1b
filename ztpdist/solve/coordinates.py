"""The variables that L-BFGS-B moves, chosen so that the objective curves about equally in all.

L-BFGS-B takes no preconditioner, and a general change of variables would lose its box. These keep
the box. Each is tuned to one point, so the driver makes new ones as the fit moves on.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ztpdist.model.cp import CPModel
from ztpdist.solve.survey import Survey

PullBack = Callable[[float, np.ndarray], tuple[float, np.ndarray]]
"""Takes the objective and its gradient by the factors, and gives both for the variables."""


class Coordinates(Protocol):
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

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

    def __init__(self, stack: np.ndarray, survey: Survey) -> None:
        shape = survey.shape
        factors = CPModel.from_stack(stack, shape).factors
        sums = _others([factor.sum(axis=0) for factor in factors])
        grams = _others([factor.T @ factor for factor in factors])
        cells = np.repeat([float(math.prod(shape) // size) for size in shape], shape)[:, None]
        self.seen = np.concatenate(survey.used).clip(1)[:, None] / cells * survey.mean_exposure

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
        self, stack: np.ndarray, survey: Survey, box: tuple[float, float] | None = None
    ) -> None:
        curve = Curvature(stack, survey)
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
        self.start, self.low, self.high = ((a / self._unit).ravel() for a in (stack, low, high))

    def unpack(self, variables: np.ndarray) -> tuple[np.ndarray, PullBack]:
        plain = variables.reshape(self._unit.shape) * self._unit
        mass = np.einsum("ir,ir->i", plain, self._lean)[:, None] + self._OFFSET
        shrink = (mass / (1 + self._OFFSET)) ** self._power
        stack = plain * shrink

        def pull_back(value: float, gradient: np.ndarray) -> tuple[float, np.ndarray]:
            by_mass = np.einsum("ir,ir->i", gradient, stack)[:, None] * self._power / mass
            return value, ((gradient * shrink + by_mass * self._lean) * self._unit).ravel()

        return stack, pull_back


def _others(by_mode: list[np.ndarray]) -> list[np.ndarray]:
    """For each mode, the product over all the other modes."""
    return [math.prod(by_mode[:n] + by_mode[n + 1 :]) for n in range(len(by_mode))]  # type: ignore[type-var]
