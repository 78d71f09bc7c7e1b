"""A fit along time of format 2, whether it was saved in a folder or kept by a study."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ztpdist.data.cells import between_ends, runs_of, sums_by
from ztpdist.data.guidance import Guidance
from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.results.events import Events
from ztpdist.results.fit import Fit
from ztpdist.results.migrations.replayed_errors import GapErrors, gaps_of
from ztpdist.results.timed import TimedFit
from ztpdist.results.timed_imputation import Reconstruction, TimedImputation


def fit_along_time(
    low_rank: Mapping[str, Any],
    *,
    time_modes: tuple[int, ...],
    rates: np.ndarray,
    lost: np.ndarray,
    outages: np.ndarray,
    errors: Mapping[str, np.ndarray],
    uneven: bool,
    drift: float,
) -> Fit:
    """The fit that gives the totals, intervals and outages that these values gave.

    Args:
        low_rank: The fields of a plain `Fit`. `source` is None if a study has lost its tensor.
        time_modes: The axes of time, from coarse to fine.
        rates: For every cell, with each series' own level. They are 0 in closures.
        lost: For every cell, the probability that it is a false zero.
        outages: A row for each: an index in each other mode, or -1 for all, then its first column
            of the timeline and the one after its last.
        errors: The `variances`, `correlations` and `sample` of the errors of filled gaps.
        uneven: Whether cells were lost one by one at a rate that differs by series.
        drift: The relative variance that the counts of a series share.
    """
    timeline = Timeline(low_rank["labels"] or Labels.default(rates.shape), time_modes)
    owners = np.full((*timeline.series_shape, timeline.steps), -1, np.int32)
    for number, (*where, start, stop) in enumerate(outages.tolist()):
        owners[*(slice(None) if at < 0 else at for at in where), start:stop] = number
    rates, lost = timeline.fold(rates, 0), timeline.fold(lost, 0)
    owners = np.where(lost > 0.5, owners.reshape(lost.shape), -1)
    count, no = len(outages), np.zeros(len(outages), bool)
    chances = sums_by(owners, lost, count) / sums_by(owners, 1, count).clip(1)
    start, stop = outages[:, -2:].T
    events = Events(
        outages[:, :-2], start, stop, np.full(count, "outage"), chances, ~no, no, no, no
    )
    share = low_rank["parameters"].get("false_share", 0.0)
    errors_of_gaps = GapErrors(**errors, drift=drift)
    found = Reconstruction(rates, lost, owners, events, errors_of_gaps, share, uneven)
    fit = TimedFit(**low_rank, timeline=timeline, found=found, guidance=Guidance())
    if fit.source is None:
        return fit
    touching = sums_by(owners, _open(fit.imputation), count) > sums_by(owners, 0.5, count)
    return replace(fit, found=found._replace(events=events._replace(open=touching)))


def _open(filled: TimedImputation) -> np.ndarray:
    """As a matrix: True in the gaps with no count before them, or none after."""
    counted, gaps = filled.timeline.fold(filled.counts > 0, False), gaps_of(filled)
    _, start, stop = runs_of(gaps)
    edge = np.zeros(counted.shape, bool)
    edge[gaps] = np.repeat((start == 0) | (stop == counted.shape[1]), stop - start)
    return edge & ~between_ends(counted) & counted.any(axis=1, keepdims=True)
