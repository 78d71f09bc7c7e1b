"""The faults and the expected counts of a block of series, which is one task for a worker."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ztpdist.engine.lbfgsb import one_blas_thread
from ztpdist.engine.placement import Threads
from ztpdist.estimators.temporal.calendar import Regressors
from ztpdist.estimators.temporal.faults import FaultModel
from ztpdist.estimators.temporal.listing import EventList
from ztpdist.estimators.temporal.noise import LEAST_SHARE, deviance
from ztpdist.estimators.temporal.series import Series
from ztpdist.results.level_errors import LevelErrors

_CELLS = 2**19  # In a block. It takes about 400 MB to fit so many.
_FEWEST_SERIES = 32  # Fewer would leave a series short of peers.
_BUSY = 8  # A zero between two such counts is seldom true.
_SAMPLE = 2**15  # Cells. They give a share to within about 0.01.
_ROUNDS, _ROUNDS_FOR_SUMS = 3, 6  # At most. Sums are few, and their faults come in clusters.


class Block(NamedTuple):
    """What was found. The matrices are by series and step.

    Attributes:
        probability: That a zero is false.
        weights: How far each cell counts in the fit.
        deviance: That of the daily sums, each predicted without itself.
        lone_share: The share of the cells that are lost one by one.
        uneven: Whether that differs by series.
    """

    listed: EventList
    probability: np.ndarray
    rates: np.ndarray
    weights: np.ndarray
    errors: LevelErrors
    deviance: float
    lone_share: float
    uneven: bool


def split(series: int, steps: int) -> list[slice]:
    """The series of each block. They depend on the shape alone, so no answer depends on workers."""
    count = max(min(-(-series * steps // _CELLS), series // _FEWEST_SERIES), 1)
    return [slice(series * n // count, series * (n + 1) // count) for n in range(count)]


def fit_block(
    series: Series,
    groupings: Sequence[np.ndarray],
    regressors: Regressors,
    share: float | None,
    threads: Threads | None,
) -> Block:
    """`groupings` are ways to number the series by their peers. A worker has no `threads`."""
    groupings = [np.unique(numbers, return_inverse=True)[1] for numbers in groupings]
    with one_blas_thread():
        model = FaultModel(series, groupings, regressors, share, threads or Threads(1))
        if share != 0:
            model.settle(_ROUNDS)
        model.refit()
    listed = EventList(series.places, series.counts.shape[1])
    each, expected = np.arange(len(series.counts)), model.expectation.rates() * series.exposure
    listed.add_faults(series, each, model.chances, expected)
    probability = model.lone + model.chances.get("outage", 0) * series.judged
    return Block(
        listed,
        probability.astype(np.float32),
        model.rates(),
        model.weights.astype(np.float16),
        _errors(model),
        deviance(*model.left_out()),
        model.noise.share,
        model.uneven,
    )


def rough_share(series: Series, regressors: Regressors) -> float:
    """The share of the cells that are lost one by one, from a first fit of a few series."""
    some = slice(None, None, max(min(series.counts.size // _SAMPLE, len(series.counts) // 3), 1))
    series = series.rows(some)
    zero, busy = series.counts[:, 1:-1] == 0, series.counts >= _BUSY
    for cells in (series.judged[:, 1:-1], series.judged[:, 1:-1] & busy[:, :-2] & busy[:, 2:]):
        if np.count_nonzero(zero & cells) + 3 < LEAST_SHARE / 2 * np.count_nonzero(cells):
            return 0.0
    together = [np.zeros(len(series.counts), int)]
    model = FaultModel(series, together, regressors.of_series(some), None, Threads(1))
    model.settle(1)
    return model.noise.share


def fit_sums(
    series: Series, unit: np.ndarray, regressors: Regressors, share: float, threads: Threads
) -> FaultModel:
    """The same model for the sums of the series that have the same number in `unit`."""
    counted, seen = (m.sum(axis=1, where=series.judged) for m in (series.counts, series.exposure))
    sizes = (counted + 1e-3) / seen.clip(1e-3)
    members = sparse.csr_array((np.ones(len(unit), np.float32), (unit, np.arange(len(unit)))))
    sized = members * sizes.astype(np.float32)
    exposure = sized @ (series.exposure * series.judged)
    known = exposure > 0
    sums = Series(
        counts=members @ (series.counts * series.judged),
        exposure=np.where(known, exposure, sized @ series.exposure),
        usable=known,
        judged=known,
        blank=(members @ series.blank > 0) & ~known,
        closed=(members @ ~series.closed == 0) & ~known,
        impossible=members @ ~series.impossible == 0,
        at_risk=members @ (series.judged & ~series.at_risk) == 0,
        places=np.zeros((len(known), 0), int),
        day=series.day,
        single=False,
    )
    # So many sums are zero only because each of their cells was lost on its own.
    equals = (members @ sizes) ** 2 / (members @ sizes**2)
    together = [np.zeros(len(known), int)]
    model = FaultModel(sums, together, regressors.pooled(), float(np.mean(share**equals)), threads)
    model.settle(_ROUNDS_FOR_SUMS)
    return model


def _errors(model: FaultModel) -> LevelErrors:
    daily, expectation = model.expectation.daily, model.expectation
    peers = daily.peers
    return LevelErrors(
        rows=np.arange(len(daily.level)),
        own=daily.own.errors(daily.posterior, peers.variance * (1 - peers.blind)),
        shared=daily.shared.errors(daily.shared_posterior, 0.0),
        groups=daily.groups,
        blind=peers.blind.astype(np.float32),
        within=expectation.within(),
        step_noise=(model.dispersion, float(model.noise.burstiness)),
        burstiness=daily.own.burstiness,
        lone_variance=model.noise.variance,
    )
