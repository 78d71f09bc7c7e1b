"""The solver: L-BFGS within a box, preconditioned by `Curvature`.

    next point = the point - H gradient, kept within the box

H is the inverse of that curvature on the variables that are free to move, corrected by the last few
steps and changes of the gradient: the two-loop recursion of Nocedal (1980).

A value costs as much again as a gradient, and near the end its rounding hides a step's gain. So
most steps are judged by the slopes at their two ends, and values check the outcome now and then.
"""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ztpdist.engine.coordinates import Coordinates
from ztpdist.engine.curvature import Curvature
from ztpdist.engine.kernel.step import TILE, on_cache_line, step
from ztpdist.engine.objective import Objective
from ztpdist.engine.stopping import Status, Stopping
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors import Prior

# The constants were set by the iterations that the fits of benchmarks/race_pyttb.py need.
BYTES_PER_VARIABLE = 500
_MEMORY = 6  # Pairs of a step and a change of gradient. Both 3 and 12 need more iterations.
_LONGEST_ROUND = 48  # Iterations between new curvatures.
_EARLY, _EARLY_FLOOR = 6, 0.2
"""The first steps are long, and could wipe out components. They leave the modes uncoupled, and no
entry falls below this share of itself."""
_STEEPEST, _STEEPEST_ROW = 2.5, 5  # How far a slope may turn in one step, as a multiple of itself.
_SLOPES_BELOW = 3e-4  # The gain, as a share of the objective, below which slopes can judge a step.
_BACKTRACKS, _STALLS = 12, 8
# The gain that the gradient may still promise, in units of the tolerance: after a negligible step,
# and when no step gains anything. The last is in units of log-likelihood.
_CONFIRMS, _SETTLES, _UNMEASURABLE = 5, 1000, 1e-6


class Solution(NamedTuple):
    """`value` is what was minimised, and `objective` its part that is the likelihood's."""

    stack: np.ndarray
    parameters: tuple[float, ...]
    value: float
    objective: float
    status: Status
    iterations: int


@dataclass(frozen=True, eq=False)
class FitProblem:
    """What to minimise.

    Attributes:
        prior: None for maximum likelihood.
        fixed: The names of the likelihood's parameters that stay at their start.
        box: The range of every factor entry, if there is no prior.
        frozen: The modes whose factors stay at their start.
    """

    objective: Objective
    likelihood: Likelihood
    prior: Prior | None = None
    fixed: Collection[str] = ()
    box: tuple[float, float] | None = None
    on_evaluation: Callable[[], None] | None = None
    frozen: Collection[int] = ()

    def solve(
        self,
        stack: np.ndarray,
        parameters: Sequence[float],
        stopping: Stopping,
        valued: bool = True,
    ) -> Solution:
        """Unless `valued`, the solution's values are NaN, which saves an evaluation."""
        shape = self.objective.margins.shape
        coordinates = Coordinates(
            stack, shape, self.likelihood, parameters, self.prior, self.fixed, self.box, self.frozen
        )
        with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):  # In a trial step.
            descent = _Descent(self, coordinates, stopping)
            status = descent.run()
        stack, parameters, pull_back = coordinates.unpack(descent.here.point)
        if not valued:
            return Solution(stack, parameters, math.nan, math.nan, status, descent.iterations)
        dtype = np.float64 if stopping.exact_value else descent.dtype
        final = self.objective(stack, self.likelihood, parameters, dtype)
        return Solution(
            stack, parameters, pull_back(*final)[0], final.value, status, descent.iterations
        )


class _Sample(NamedTuple):
    """`value` is NaN where it was not computed."""

    point: np.ndarray
    value: float
    gradient: np.ndarray


class _Descent:
    def __init__(self, problem: FitProblem, coordinates: Coordinates, stopping: Stopping) -> None:
        self._problem, self._coordinates, self._stopping = problem, coordinates, stopping
        single = problem.objective.suits_single_precision(stopping.ftol)
        self.dtype: type = np.float32 if single else np.float64
        self._history = on_cache_line((2 * _MEMORY, len(coordinates.start)))
        self._products, self._pairs = np.ones((_MEMORY, 2)), 0
        self._step, self._always_valued, self.iterations = step(), False, 0
        self.here = self._lowest = self._sample(coordinates.start, valued=True)

    def run(self) -> Status:
        stopping, gain, stalls, renewal, stalled_at = self._stopping, math.inf, 0, 0, math.inf
        while self.iterations < stopping.max_iterations:
            scale = max(abs(self._lowest.value), 1)
            negligible = max(stopping.ftol, 1e-15) * scale
            stuck = stalled_at - self._lowest.value <= negligible
            if self.iterations >= renewal:
                self._renew(coupled=self.iterations >= _EARLY and not stuck)
                renewal = self.iterations + min(1 + self.iterations // 2, _LONGEST_ROUND)
            valued = gain > _SLOPES_BELOW * scale or self.iterations + 1 == renewal or stuck
            gain = self._advance(valued or self._always_valued)
            if gain > max(negligible, stopping.gtol**2):
                stalls = 0
                continue
            # One poor step proves nothing, so the gradient must agree. If it never does, start
            # afresh, and then in float64.
            promised = abs(self._trial(0, 1.0)[1]) / 2
            if promised <= max(_CONFIRMS * negligible, stopping.gtol**2 / 2):
                return Status.CONVERGED
            stalls += (gain <= negligible) if gain > 0 else _STALLS
            if stalls < _STALLS:
                continue
            if stuck and self.dtype is np.float64:
                settled = promised <= max(_SETTLES * negligible, _UNMEASURABLE)
                return Status.CONVERGED if settled else Status.LINE_SEARCH_FAILED
            if stuck:
                self.dtype = np.float64
                self.here = self._lowest = self._sample(self.here.point, valued=True)
            stalls, renewal, stalled_at, self._pairs = 0, 0, self._lowest.value, 0
        return Status.ITERATION_LIMIT

    def _advance(self, valued: bool) -> float:
        """Take a step, and return its gain: 0 if none was found."""
        here, order = self.here, len(self._coordinates.sizes)
        length = 1.0 if self._pairs else 1 / order  # Each mode would mend the whole misfit.
        for _ in range(_BACKTRACKS):
            point, slope = self._trial(self._pairs, length)
            if slope < 0:
                break
            length /= 3
        for _ in range(_BACKTRACKS):
            if not slope < 0:
                return 0.0
            there = self._sample(point, valued)
            moved, change = point - here.point, there.gradient - here.gradient
            curved = float(moved @ change)
            gain = here.value - there.value
            if not abs(gain) > self._rounding:
                gain = -slope - curved / 2
            steep = curved > _STEEPEST * -slope
            if gain >= -1e-4 * slope and not steep:
                break
            shorter = self._rows_held_back(moved, change, slope) if steep else None
            if shorter is None:
                shorter = moved * (0.6 if gain >= 0 else max(0.1, slope / (2 * (slope + gain))))
            point, slope = here.point + shorter, float(shorter @ here.gradient)
        else:
            return 0.0
        self.iterations += 1
        if valued and not there.value <= self._lowest.value + self._rounding:  # Slopes misled.
            again, self._always_valued = self._always_valued, True
            self.here, self._pairs = self._lowest, 0
            return 0.0 if again else math.inf
        if curved > 0:
            slot = self._pairs % _MEMORY
            self._history[2 * slot], self._history[2 * slot + 1] = moved, change
            self._products[slot], self._pairs = (curved, 0), self._pairs + 1
        self.here, self._lowest = there, there if there.value < self._lowest.value else self._lowest
        return gain

    def _rows_held_back(
        self, moved: np.ndarray, change: np.ndarray, slope: float
    ) -> np.ndarray | None:
        """A rate near zero under a positive count is a wall. If a few rows ran into one, only they
        need a shorter step."""
        rows, gradient = (-1, self._coordinates.rank, TILE), self.here.gradient
        bends, falls = ((moved * g).reshape(rows).sum(1, keepdims=True) for g in (change, gradient))
        walled = bends > _STEEPEST_ROW * (np.abs(falls) - slope / bends.size)
        shorter = (moved.reshape(rows) / (1 + walled)).ravel()
        enough = bends[~walled].sum() < -2 * slope and shorter @ gradient < slope / 10
        return shorter if enough else None

    @property
    def _rounding(self) -> float:
        """A generous bound on that of a value."""
        relative = 1e-7 if self.dtype is np.float32 else 1e-15
        return relative * (abs(self._lowest.value) + self._problem.objective.margins.total)

    def _sample(self, point: np.ndarray, valued: bool) -> _Sample:
        problem = self._problem
        if problem.on_evaluation:
            problem.on_evaluation()
        stack, parameters, pull_back = self._coordinates.unpack(point)
        found = problem.objective(stack, problem.likelihood, parameters, self.dtype, valued)
        return _Sample(point, *pull_back(*found))

    def _renew(self, coupled: bool) -> None:
        margins, likelihood = self._problem.objective.margins, self._problem.likelihood
        point, _, gradient = self.here
        self._curvature = Curvature(self._coordinates, point, gradient, margins, likelihood)
        if coupled and self._curvature.worth_coupling:
            self._trial(0, 0.0)  # Finds the free variables.
            self._curvature.couple()

    def _trial(self, pairs: int, length: float) -> tuple[np.ndarray, float]:
        curvature, coordinates, here = self._curvature, self._coordinates, self.here
        point = np.empty_like(here.point)
        box = coordinates.box
        if self.iterations < _EARLY and pairs == self._pairs:
            box = np.array([np.where(box[0] == 0, _EARLY_FLOOR * here.point, box[0]), box[1]])
        memory, ends = (self._history, self._products, pairs), (here.point, here.gradient, point)
        slope = self._step(*curvature.arguments, box, *memory, length, coordinates.reach, *ends)
        return point, slope


_blas_lock = threading.Lock()
_blas_restorers: list[Callable[[], None]] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threaded BLAS slows the solver's small products, and ties its rounding to the core count.

    The limit is process-wide, so the last of several concurrent fits is the one to lift it.
    """
    with _blas_lock:
        first = _blas_restorers[:1] or [_blas().limit(limits=1).restore_original_limits]
        _blas_restorers.extend(first)
    try:
        yield
    finally:
        with _blas_lock:
            restore = _blas_restorers.pop()
            if not _blas_restorers:
                restore()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
