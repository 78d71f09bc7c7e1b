"""The driver: SciPy's L-BFGS-B, in rounds between which its variables are rescaled."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize
from threadpoolctl import ThreadpoolController

from ztpdist.engine.coordinates import Coordinates, LogWithPrior, NonNegative, ParameterCoordinates
from ztpdist.engine.objective import Objective
from ztpdist.engine.stopping import Status, Stopping
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors import Prior

BYTES_PER_VARIABLE = 500  # Mostly SciPy's: its workspace, and its bounds as Python objects.
_FIRST_ROUND = 10
_LOG_ROUND = 30  # A logarithm's curvature follows its entry, so its scale never settles.
# The gain that the gradient may still promise, in units of the tolerance: when SciPy reports
# convergence, and when no step gains anything. The last is in units of log-likelihood.
_CONFIRMS, _SETTLES, _UNMEASURABLE = 3, 1000, 1e-6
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
    """What to minimise.

    Attributes:
        prior: None for maximum likelihood.
        fixed: The names of the likelihood's parameters that stay at their start.
        box: The range of every factor entry, if there is no prior.
    """

    objective: Objective
    likelihood: Likelihood
    prior: Prior | None = None
    fixed: Collection[str] = ()
    box: tuple[float, float] | None = None
    on_evaluation: Callable[[], None] | None = None

    def coordinates(self, stack: np.ndarray, parameters: Sequence[float]) -> Coordinates:
        here = (stack, self.objective.survey, self.likelihood, parameters)
        return LogWithPrior(*here, self.prior) if self.prior else NonNegative(*here, self.box)

    def solve(self, stack: np.ndarray, parameters: Sequence[float], stopping: Stopping) -> Solution:
        single = self.objective.suits_single_precision(stopping.ftol)
        parameters, iterations = tuple(parameters), 0
        length, growth = (_LOG_ROUND, 1) if self.prior else (_FIRST_ROUND, 2)
        status, value = Status.ITERATION_LIMIT, np.inf
        with one_blas_thread():
            while iterations < stopping.max_iterations:
                allowed = min(length, stopping.max_iterations - iterations)
                stack, parameters, result = self._round(
                    stack, parameters, stopping, allowed, single
                )
                iterations += result.nit
                length *= growth
                negligible = max(stopping.ftol, 1e-15) * max(abs(result.fun), 1)
                stalled, value = not value - result.fun > negligible, result.fun
                if result.status == 1:
                    continue
                # SciPy also reports convergence after one poor step, or a line search that gave
                # up. So the gradient must agree; if not, try fresh scaling, and then float64.
                promised = result.promised / negligible
                if result.status == 0 and (promised <= _CONFIRMS or result.level):
                    status = Status.CONVERGED
                    break
                if stalled and not single:
                    settled = promised <= _SETTLES or result.promised <= _UNMEASURABLE
                    status = Status.CONVERGED if settled else Status.LINE_SEARCH_FAILED
                    break
                if single and (stalled or result.status == 2):
                    single, value = False, np.inf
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
        extra = ParameterCoordinates(
            self.likelihood, parameters, self.fixed, self.objective.survey, self.box is None
        )
        count, dtype = len(factors.start), np.float32 if single else np.float64

        def evaluate(variables: np.ndarray) -> tuple[float, np.ndarray]:
            if self.on_evaluation:
                self.on_evaluation()
            stack, pull_back = factors.unpack(variables[:count])
            parameters, slopes = extra.unpack(variables[count:])
            if not parameters:
                return pull_back(*self.objective(stack, self.likelihood, (), dtype)[:2])
            scale, growth = extra.compensation(parameters)
            value, gradient, by = self.objective(stack * scale, self.likelihood, parameters, dtype)
            by = by + growth * scale * np.einsum("ir,ir->", gradient, stack)
            value, gradient = pull_back(value, gradient * scale)
            return value, np.concatenate([gradient, by * slopes])

        low: Any = -np.inf
        high: Any = np.inf
        if factors.box:
            low, high = np.append(factors.box[0], extra.low), np.append(factors.box[1], extra.high)
        with np.errstate(over="ignore", invalid="ignore"):  # A trial step may overflow.
            result = minimize(
                evaluate,
                np.concatenate([factors.start, extra.start]),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(low, high) if factors.box else None,
                options={
                    "ftol": stopping.ftol,
                    "gtol": stopping.gtol,
                    "maxiter": iterations,
                    "maxfun": 100 * iterations,
                    "maxcor": _MEMORY,
                    "maxls": 40,
                },
            )
        projected = result.x - np.clip(result.x - result.jac, low, high)
        result.promised = projected @ projected / 2  # The gain from a step at unit curvature.
        result.level = np.abs(projected).max() <= stopping.gtol
        parameters = extra.unpack(result.x[count:])[0]
        stack = factors.unpack(result.x[:count])[0] * extra.compensation(parameters)[0]
        return stack, parameters, result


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
