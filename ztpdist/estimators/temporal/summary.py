"""The low-rank summary of a fit along time: a CP model of the cells that are in no event.

Its factors show the main patterns. Some counts are low-rank outright, and the order of their time
says nothing. The summary then predicts them better than the levels do, and its rates are used. It
is judged by generalised cross-validation (Craven and Wahba 1979), on the sums of whole days:

    deviance / (1 - parameters / days)^2  <  deviance of the levels, each day left out in turn
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ztpdist.data.cells import unravel
from ztpdist.estimators import Run
from ztpdist.estimators.cp.fitting import LowRankFitter
from ztpdist.estimators.low_rank import LowRank
from ztpdist.estimators.temporal.fitting import Reconstructed
from ztpdist.estimators.temporal.noise import deviance
from ztpdist.results.fit import Fit
from ztpdist.results.timed_imputation import Reconstruction

_TIE = 1.03  # Within this ratio of deviances the summary wins, as the simpler model.
_TOLERANCE = 1e-6  # The solver's. A tighter one moves no rate by as much as its noise.


def summarise(
    estimator: LowRank, done: Reconstructed, run: Run, tick: Callable[[str], None]
) -> tuple[Fit, Reconstruction]:
    """The summary, and what was found, with the summary's rates if those predict better."""
    counts, timeline, found = done.counts, done.timeline, done.found
    lone = (found.owners < 0) & (found.probability > 0) & (found.lone_share > 0)
    used = timeline.unfold((done.sound.weights > 0.5) | lone)
    cells = counts.at(unravel(np.flatnonzero(used), counts.shape))
    estimator = replace(
        estimator,
        ftol=max(estimator.ftol, _TOLERANCE),
        restarts=estimator.restarts or 1,
        infer_structural=False,
        false_share=estimator.false_share if found.lone_share else 0,
    )
    summary = LowRankFitter(estimator, run, tick).fit(cells.but(structural=None))[0]

    rates = timeline.fold(summary.model.dense(), 0)
    observed, predicted = (
        (matrix * done.sound.weights).reshape(len(rates), -1, timeline.day).sum(axis=2)
        for matrix in (
            np.nan_to_num(timeline.fold(counts.to_numpy())),
            rates * np.nan_to_num(timeline.fold(np.ones(counts.shape) * counts.dense_exposure())),
        )
    )
    free = 1 - summary.rank * sum(counts.shape) / (np.count_nonzero(predicted) + 1)
    if (
        found.uneven
        or deviance(observed, predicted) >= _TIE * max(free, 0) ** 2 * done.sound.deviance
    ):
        return summary, found

    # A label with no usable cell, such as a day of a blackout, has no factor to go by.
    seen = np.ones(counts.shape, bool)
    for mode, empty in enumerate(summary.empty_slices):
        np.moveaxis(seen, mode, 0)[empty] = False
    chances = np.zeros(counts.shape, np.float32)
    chances[*cells.coords] = summary.chance_lost(cells)
    return summary, found._replace(
        rates=np.where(timeline.fold(seen, False) & (found.rates > 0), rates, found.rates),
        probability=np.where(lone, timeline.fold(chances, 0), found.probability),
        lone_share=summary.lone_share,
    )
