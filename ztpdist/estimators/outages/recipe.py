"""The default estimator on counts with a time mode: find the outages, fit around them, fill."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.time import Timeline
from ztpdist.engine.placement import Cluster, Placement, Threads
from ztpdist.engine.stopping import FitWarning, Stopping
from ztpdist.estimators import Run
from ztpdist.estimators.cp.cautions import unconverged
from ztpdist.estimators.cp.progress import progress_bar
from ztpdist.estimators.cp.recipe import Recipe
from ztpdist.estimators.outages.filling import Filler, best_blend
from ztpdist.estimators.outages.finding import Record
from ztpdist.estimators.outages.replay import replayed
from ztpdist.estimators.results.errors import GapErrors, Pieces
from ztpdist.estimators.results.fit import Fit
from ztpdist.estimators.results.timed import TimedFit
from ztpdist.model.priors.gamma import Gamma

if TYPE_CHECKING:
    from ztpdist.estimators.auto import Auto

_BYTES_PER_CELL = 260
_BASE_TOLERANCE = 1e-6  # The levels take up what a longer fit would gain.
_CELLS_THAT_A_SHARE_IS_WORTH = 20


def fit_along_time(estimator: Auto, counts: Counts, timeline: Timeline, run: Run) -> TimedFit:
    require_memory(_BYTES_PER_CELL * counts.size, f"Looking for outages in shape {counts.shape}")
    threads = Threads(run.threads)
    placement = threads if run.client is None else Cluster(run.client)
    record = Record.of(counts, timeline)
    if not record.counts.any():
        raise ValueError("No usable cell has a positive count, so every rate would be 0.")
    if run.known is not None:
        record.told(run.known)
    with progress_bar(run.progress) as tick:
        tick("looking for outages")
        if estimator.infer_structural:
            record.find_closures()
        if estimator.false_share is None:
            record.find_outages(placement)
        if estimator.ftol == Stopping.ftol:
            estimator = replace(estimator, ftol=_BASE_TOLERANCE, restarts=estimator.restarts or 1)
        base, _ = Recipe(estimator, run, tick, spans=[timeline.modes]).fit(record.as_counts(counts))
        fit = _filled(base, counts, record, run, placement, threads, tick)
    for message in unconverged(fit):
        warnings.warn(message, FitWarning, stacklevel=4)
    return fit


def _filled(
    base: Fit,
    counts: Counts,
    record: Record,
    run: Run,
    placement: Placement,
    threads: Threads,
    tick: Callable[[str], None],
) -> TimedFit:
    timeline, rng = record.timeline, np.random.default_rng(run.seed)
    rates = timeline.fold(np.asarray(base.rates()), 0)
    if base.structural is not None:
        impossible = np.zeros(counts.shape, bool)
        impossible[tuple(base.structural.coords)] = True
        record.closed |= timeline.fold(impossible, False).all(
            axis=1, where=record.usable, keepdims=True
        ) & record.usable.any(axis=1, keepdims=True)
    weights = record.usable * (1 - lost_chances(record, base, rates)[0])

    typical = record.counts.sum() / np.count_nonzero(record.counts)
    extra = float(base.overdispersion(np.array([typical]))[0])
    prior = base.prior * (1 + extra) + 5 * extra  # For a Poisson fit to counts that vary more.
    inner = Threads(1) if run.client is None else placement  # The predictions have the threads.
    filler = Filler(record, base.rank, Gamma(max(prior, 0.1)), int(rng.integers(2**63)), inner)
    tick("filling the gaps")
    gaps, active = (weights < 0.5) & ~record.closed, record.counts.any(axis=1)
    new = replayed(gaps, active, timeline.cycle, rng)
    new[~(record.counts * ~new).any(axis=1)] = False  # A series keeps a count to go by.
    tasks = filler.predictions(weights * ~new), filler.predictions(weights)
    found = threads.run([task for pair in zip(*tasks, strict=True) for task in pair][::-1])[::-1]

    # A lone zero may itself be lost, so it counts by the chance that it is not.
    cells = np.flatnonzero(new & (weights > 0.01))
    scale = (record.exposure * weights).flat[cells]
    trials = np.array([logs.flat[cells] for logs in found[::2]]) + np.log(scale, dtype=np.float32)
    replays, seen = new | gaps | record.closed, record.counts.flat[cells]
    _, piece = Pieces.of(replays, cells, 0 * cells, scale)
    blend = best_blend(seen, trials, piece)
    pieces, _ = Pieces.of(replays, cells, 0 * cells, np.exp(blend @ trials))
    errors = GapErrors.measured(pieces, np.bincount(piece, seen, len(pieces.cells)))

    rates = np.exp(np.tensordot(blend, found[1::2], 1)) * ~record.closed
    lost, uneven = lost_chances(record, base, rates)
    closed = np.flatnonzero(timeline.unfold(record.closed))
    kept: dict[str, Any] = {field.name: getattr(base, field.name) for field in fields(Fit)}
    kept["source"] = counts
    kept["structural"] = (
        cell_set(counts.shape, unravel(closed, counts.shape)) if len(closed) else None
    )
    kept["empty_slices"] = tuple(
        e[:0] if n in timeline.modes else e for n, e in enumerate(base.empty_slices)
    )
    return TimedFit(
        **kept,
        timeline=timeline,
        levelled=timeline.unfold(rates),
        lost=timeline.unfold(lost),
        events=record.events,
        errors=errors,
        uneven=uneven,
        drift=base.shared_variance(),
    )


def lost_chances(record: Record, fit: Fit, rates: np.ndarray) -> tuple[np.ndarray, bool]:
    """For each zero, in an outage or on its own. Also whether lone losses differ by series."""
    share = fit.lone_share
    lone, suspect, uneven = np.zeros(rates.shape), record.suspect & (rates > 0), False
    if share:
        void = fit.chance_of_zero((rates * record.exposure)[suspect])
        row, exposed = np.nonzero(suspect)[0], record.usable & record.at_risk
        shares = np.full(len(rates), share)
        for _ in range(8):
            lone[suspect] = shares[row] / (shares[row] + (1 - shares[row]) * void)
            if not uneven:
                scores = (lone - share) * exposed
                surprise = scores.sum(1) ** 2 / (np.square(scores).sum(1) + 3 * share * (1 - share))
                if not (uneven := bool(surprise.max() > 25 + 2 * np.log(len(rates)))):
                    break
            prior = _CELLS_THAT_A_SHARE_IS_WORTH
            shares = ((lone * exposed).sum(1) + prior * share) / (exposed.sum(1) + prior)
    return (1 - (1 - record.off) * (1 - lone)) * suspect, uneven
