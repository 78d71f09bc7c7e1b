"""Three predictions of the rate in every cell, gaps included."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts
from ztpdist.engine.lbfgsb import Problem, one_blas_thread
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Placement, Threads
from ztpdist.engine.starts import margin_start
from ztpdist.engine.stopping import Stopping
from ztpdist.estimators.outages.finding import Record
from ztpdist.estimators.outages.levels import median_level, shared_level, smooth_level
from ztpdist.estimators.outages.seasons import from_the_others, seasonal
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import POISSON
from ztpdist.model.priors import Prior

_MEMBERS = 5
_SHORT_FIT = Stopping(ftol=1e-6, max_iterations=40, exact_value=False)
_LONGEST_CYCLE_OF_LEVELS = 12  # A level drifts from month to month, but repeats from hour to hour.


class Filler:
    """The predictions are a running median on the plain regression, a smooth level on each series'
    seasons, and a smooth level on the trimmed mean of several low-rank fits.

    `rank` is that of those fits, or 0 to do without them.
    """

    def __init__(
        self, record: Record, rank: int, prior: Prior | None, seed: int, placement: Placement
    ) -> None:
        self.counts, self.exposure, self.seasons = record.counts, record.exposure, record.seasons
        self.series_shape, self.cycle = record.timeline.series_shape, record.timeline.cycle
        self.rank, self.prior, self.seed, self.placement = rank, prior, seed, placement

    def predictions(self, weights: np.ndarray) -> list[Callable[[], np.ndarray]]:
        """Tasks that give log rates, from the counts taken with these weights."""
        kinds = (self._by_low_rank, self._by_seasons, self._by_median)[not self.rank :]
        return [partial(self._logs, kind, weights.astype(np.float32)) for kind in kinds]

    def _logs(self, predict: Callable[..., np.ndarray], weights: np.ndarray) -> np.ndarray:
        counts, shape = self.counts * weights, (*self.series_shape, -1)
        with one_blas_thread():
            rates = predict(counts, weights)
        level = shared_level(
            counts.reshape(shape), (rates * self.exposure * weights).reshape(shape)
        )
        return np.log((rates * level.reshape(rates.shape)).clip(1e-30)).astype(np.float32)

    def _by_median(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        exposure, shared = self.exposure * weights, np.ones(counts.shape)
        for _ in range(3):
            rates = seasonal(counts, exposure * shared, self.seasons)
            shared = from_the_others(counts, exposure * rates, self.exposure * rates)
        return self._times(median_level, rates * shared, weights)

    def _by_seasons(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        rates = seasonal(counts, self.exposure * weights, self.seasons[:2], own=False)
        return self._times(self._smooth_level, rates, weights)

    def _by_low_rank(self, counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
        along = (counts.shape[1] // self._steps, self._steps)[: 1 + (self._steps > 1)]
        shape, used = (*(self.series_shape or (1,)), *along), np.flatnonzero(weights > 1e-3)
        cells = Counts.unchecked(
            shape=shape,
            coords=unravel(used, shape),
            values=self.counts.ravel()[used].astype(float),
            rest_is_zero=False,
            exposure=(self.exposure * weights).ravel()[used].astype(float),
        )
        problem, members = Problem(Objective(cells, Threads(1)), POISSON, self.prior), []
        survey, time = problem.objective.survey, len(shape) - len(along)
        seen = np.flatnonzero(survey.used[time])
        for member in range(_MEMBERS):
            start = margin_start(survey, self.rank, np.random.default_rng([self.seed, member]))
            model = CPModel.from_stack(problem.solve(start, (), _SHORT_FIT).stack, shape)
            for column in model.factors[time].T:  # Through a blackout, from its two ends.
                column[:] = np.interp(np.arange(len(column)), seen, column[seen])
            members.append(model.dense().astype(np.float32).reshape(counts.shape))
        return self._times(self._smooth_level, _trimmed_mean(members), weights)

    @property
    def _steps(self) -> int:
        return self.cycle if self.cycle > _LONGEST_CYCLE_OF_LEVELS else 1

    def _smooth_level(
        self, counts: np.ndarray, weights: np.ndarray, expected: np.ndarray
    ) -> np.ndarray:
        periods = (season.period / self._steps for season in self.seasons)
        return smooth_level(
            counts, weights, expected, next((p for p in periods if p > 1), 0), self.placement
        )

    def _times(
        self, level: Callable[..., np.ndarray], rates: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The rates times their level. A series with no count keeps the rates that it has."""
        active, rates = (self.counts * weights).any(axis=1), rates.astype(np.float32)
        arrays = (self.counts, weights, rates * self.exposure)
        cycles = (active.sum(), -1, self._steps)
        found = level(*(array[active].reshape(cycles) for array in arrays))
        rates[active] = (rates[active].reshape(cycles) * found).reshape(cycles[0], -1)
        return rates


def _trimmed_mean(arrays: list[np.ndarray]) -> np.ndarray:
    """Without each cell's least and greatest, where one fit may have gone astray."""
    for a, b in itertools.combinations(range(len(arrays)), 2):  # Far faster than sorting a stack.
        arrays[a], arrays[b] = np.minimum(arrays[a], arrays[b]), np.maximum(arrays[a], arrays[b])
    return np.mean(arrays[1:-1], axis=0)
