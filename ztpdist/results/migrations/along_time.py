"""A fit along time of format 2, whether it was saved in a folder or kept by a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.results.errors import GapErrors
from ztpdist.results.fit import Fit
from ztpdist.results.timed import TimedFit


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
    labels = low_rank["labels"] or Labels.default(rates.shape)
    return TimedFit(
        **low_rank,
        timeline=Timeline(labels, time_modes),
        levelled=rates,
        lost=lost,
        events=outages,
        errors=GapErrors(**errors),
        uneven=uneven,
        drift=drift,
    )
