"""The driver: SciPy's L-BFGS-B, in rounds between which its variables are rescaled."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit
from threadpoolctl import ThreadpoolController

from ztpdist.model.likelihoods import Likelihood
from ztpdist.solve.coordinates import Coordinates
from ztpdist.solve.objective import Objective
from ztpdist.solve.stopping import Status, Stopping

BYTES_PER_VARIABLE = 500  # Mostly SciPy's: its workspace, and its bounds as Python objects.
_FIRST_ROUND = 10
_MEMORY = 5  # More saves too few iterations to pay for SciPy's cost in each.


class Solution(NamedTuple):
    """`value` is what was minimised, and `objective` its part that is the likelihood's."""

    stack: np.ndarray
    parameters: tuple[float, ...]
    value: float
    objective: float
    status: Status
    iterations: int


@dataclass(frozen=True, eq=False)
class Problem:
    """`coordinates` makes the solver's variables around a point. `fixed` holds parameters still."""

    objective: Objective
    likelihood: Likelihood
    coordinates: Callable[[np.ndarray, tuple[float, ...]], Coordinates]
    fixed: frozenset[str] = frozenset()

    def solve(self, stack: np.ndarray, parameters: Sequence[float], stopping: Stopping) -> Solution:
        single = self.objective.suits_single_precision(stopping.ftol)
        parameters, iterations, length = tuple(parameters), 0, _FIRST_ROUND
        status, stalled = Status.ITERATION_LIMIT, False
        with one_blas_thread():
            while iterations < stopping.max_iterations:
                allowed = min(length, stopping.max_iterations - iterations)
                stack, parameters, result = self._round(
                    stack, parameters, stopping, allowed, single
                )
                iterations += result.nit
                length *= 2
                if result.status == 0 and np.isfinite(result.fun):
                    status = Status.CONVERGED
                    break
                if result.status != 1:
                    # Rounding or stale scaling can defeat a line search, so rule both out first.
                    if stalled and not single and result.nit == 0:
                        status = Status.LINE_SEARCH_FAILED
                        break
                    single = False
                stalled = result.status != 1
            here = self.coordinates(stack, parameters)
        objective, gradient, _ = self.objective(stack, self.likelihood, parameters)
        value = here.unpack(here.start)[1](objective, gradient)[0]
        return Solution(stack, parameters, value, objective, status, iterations)

    def _round(
        self,
        stack: np.ndarray,
        parameters: tuple[float, ...],
        stopping: Stopping,
        iterations: int,
        single: bool,
    ) -> tuple[np.ndarray, tuple[float, ...], Any]:
        factors = self.coordinates(stack, parameters)
        extra = _ParameterCoordinates(self, parameters)
        count, dtype = len(factors.start), np.float32 if single else np.float64

        def evaluate(variables: np.ndarray) -> tuple[float, np.ndarray]:
            stack, pull_back = factors.unpack(variables[:count])
            parameters, slopes = extra.unpack(variables[count:])
            result = self.objective(stack, self.likelihood, parameters, dtype)
            value, gradient = pull_back(result.value, result.gradient)
            if parameters:
                gradient = np.concatenate([gradient, result.by_parameters * slopes])
            return value, gradient

        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may overflow.
            result = minimize(
                evaluate,
                np.concatenate([factors.start, extra.start]),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(
                    np.append(factors.low, extra.low), np.append(factors.high, extra.high)
                ),
                options={
                    "ftol": stopping.ftol,
                    "gtol": stopping.gtol,
                    "maxiter": iterations,
                    "maxfun": 100 * iterations,
                    "maxcor": _MEMORY,
                    "maxls": 40,
                },
            )
        return factors.unpack(result.x[:count])[0], extra.unpack(result.x[count:])[0], result


class _ParameterCoordinates:
    """A likelihood's parameters as logits or logarithms, in units of rough standard errors."""

    def __init__(self, problem: Problem, values: tuple[float, ...]) -> None:
        specs = problem.likelihood.parameters
        self._is_share = np.array([spec.is_share for spec in specs], bool)
        self._unit = 2 / np.sqrt(problem.objective.survey.positives)
        limits = [
            (value, value) if spec.name in problem.fixed else (spec.low, spec.high)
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
        free = variables * self._unit
        values = np.where(self._is_share, expit(free), np.exp(free))
        return tuple(values.tolist()), values * (1 - values * self._is_share) * self._unit


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threaded BLAS slows L-BFGS-B's small products, and makes its rounding follow the core count.

    The limit is process-wide, so the last of several concurrent fits is the one to lift it.
    """
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")
