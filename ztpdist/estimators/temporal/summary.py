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
_NEARLY = 1.5  # A search seldom takes more than a third off the small model's deviance.
_DRIFTING = 0.3  # Low-rank simulations drift by about 0.1 of their variance, and counters by 0.8.
_RANK = 5  # The small model's, at most. It has no more parameters than a quarter of the days.
_MOST_CELLS = 2**19  # More are sampled.
_TOLERANCE = 1e-6  # The solver's. A tighter one moves no rate by as much as its noise.


def summarise(
    estimator: LowRank, done: Reconstructed, run: Run, tick: Callable[[str], None]
) -> tuple[Fit, Reconstruction]:
    """The summary, and what was found, with the summary's rates if those predict better."""
    counts, timeline, found = done.counts, done.timeline, done.found
    lone = (found.owners < 0) & (found.probability > 0) & (found.lone_share > 0)
    used = timeline.unfold((done.sound.weights > 0.5) | lone)
    cells = np.flatnonzero(used)
    if len(cells) > (enough := max(_MOST_CELLS, 50 * sum(counts.shape))):
        cells = cells[
            np.random.default_rng(run.seed).random(len(cells), np.float32) < enough / len(cells)
        ]
    sample = counts.at(unravel(cells, counts.shape)).but(structural=None)
    share = estimator.false_share if found.lone_share else 0
    restarts, ftol = estimator.restarts or 1, max(estimator.ftol, _TOLERANCE)
    searched = replace(
        estimator, ftol=ftol, restarts=restarts, infer_structural=False, false_share=share
    )

    # A small model comes first. It shows whether a search would be worth its time.
    days = int(np.count_nonzero(used)) // timeline.day
    small = _small(searched, None if run.init is not None else days // (4 * sum(counts.shape)))
    summary = LowRankFitter(small, run, tick).fit(sample)[0]
    if found.uneven:  # A CP fit has one share of lost cells for all series.
        return summary, found
    ratio = _relative_deviance(summary, done)
    if ratio > _NEARLY and done.sound.drifting > _DRIFTING:
        return summary, found
    chosen = LowRankFitter(searched, run, tick).fit(sample)[0]
    if (own := _relative_deviance(chosen, done)) < _TIE * ratio:
        summary, ratio = chosen, own
    if ratio > _TIE:
        return summary, found

    # A label with no usable cell, such as a day of a blackout, has no factor to go by.
    seen = np.ones(counts.shape, bool)
    for mode, empty in enumerate(summary.empty_slices):
        np.moveaxis(seen, mode, 0)[empty] = False
    zeros = counts.at(unravel(np.flatnonzero(timeline.unfold(lone)), counts.shape))
    chances = np.zeros(counts.shape, np.float32)
    chances[*zeros.coords] = summary.chance_lost(zeros)
    rates = timeline.fold(np.where(seen, np.asarray(summary.rates()), 0), 0)
    return summary, found._replace(
        rates=np.where((rates > 0) & (found.rates > 0), rates, found.rates),
        probability=np.where(lone, timeline.fold(chances, 0), found.probability),
        lone_share=summary.lone_share,
    )


def _small(estimator: LowRank, affordable: int | None) -> LowRank:
    """With nothing left to search for. What the user has set stays."""
    zeros_true = estimator.false_share == 0
    likelihood = next(own for own in estimator.likelihoods if zeros_true or own.dropout.parameters)
    return replace(
        estimator,
        name=likelihood.name,
        among=(likelihood,),
        rank=estimator.rank or (None if affordable is None else max(min(affordable, _RANK), 1)),
        prior=1.0 if estimator.penalty[1] is None else estimator.prior,
        false_share=estimator.false_share or None,
        dispersion=estimator.dispersion or None,
    )


def _relative_deviance(summary: Fit, done: Reconstructed) -> float:
    """The left side of the inequality above, over its right side."""
    counts, timeline = done.counts, done.timeline

    def by_day(tensor: np.ndarray) -> np.ndarray:
        matrix = timeline.fold(np.nan_to_num(tensor.astype(np.float32), copy=False), 0)
        return (matrix * done.sound.weights).reshape(len(matrix), -1, timeline.day).sum(axis=2)

    observed = by_day(counts.to_numpy())
    levels = 0 if summary.pair_levels is None else summary.pair_levels.size
    free = 1 - (summary.rank * sum(counts.shape) + levels) / observed.size
    if free <= 0:
        return np.inf
    predicted = by_day(np.asarray(summary.rates()) * counts.dense_exposure())
    return deviance(observed, predicted) / free**2 / (done.sound.deviance + 1e-9)
