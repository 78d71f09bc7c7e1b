"""The default estimator on counts with a time mode: from `Counts` to a `TimedFit`."""

import warnings
from dataclasses import fields
from typing import Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.guidance import Guidance
from ztpdist.data.time import Timeline
from ztpdist.engine.stopping import FitWarning
from ztpdist.estimators import Run
from ztpdist.estimators.cp.cautions import unconverged
from ztpdist.estimators.cp.progress import progress_bar
from ztpdist.estimators.low_rank import LowRank
from ztpdist.estimators.temporal.fitting import reconstruct
from ztpdist.estimators.temporal.summary import summarise
from ztpdist.results.fit import Fit
from ztpdist.results.timed import TimedFit

_BYTES_PER_CELL = 120  # As measured by benchmarks/many_series.py.


def fit_along_time(
    estimator: LowRank, counts: Counts, timeline: Timeline, holidays: str | None, run: Run
) -> TimedFit:
    require_memory(_BYTES_PER_CELL * counts.size, f"Looking for outages in shape {counts.shape}")
    guidance = Guidance(None, holidays, estimator.false_share, estimator.infer_structural)
    with progress_bar(run.progress) as tick:
        done = reconstruct(counts, timeline, guidance, run, tick)
        summary, found = summarise(estimator, done, run, tick)
    counts, timeline, guidance = done.counts, done.timeline, done.guidance
    kept: dict[str, Any] = {own.name: getattr(summary, own.name) for own in fields(Fit)}
    closed = np.flatnonzero(timeline.unfold(found.rates) == 0)
    kept["source"] = counts
    kept["structural"] = (
        cell_set(counts.shape, unravel(closed, counts.shape)) if len(closed) else None
    )
    kept["empty_slices"] = tuple(
        empty[:0] if mode in timeline.modes else empty
        for mode, empty in enumerate(summary.empty_slices)
    )
    fit = TimedFit(**kept, timeline=timeline, found=found, guidance=guidance)
    for message in unconverged(fit):
        warnings.warn(message, FitWarning, stacklevel=4)
    return fit
