"""The model along time, from the counts as matrices to their events and expected values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ztpdist.data.cells import stretches
from ztpdist.data.counts import Counts
from ztpdist.data.guidance import Guidance, KnownEvents
from ztpdist.data.states import on_labels
from ztpdist.data.time import Timeline
from ztpdist.engine.lbfgsb import one_blas_thread
from ztpdist.engine.placement import Cluster, Threads
from ztpdist.estimators import Run
from ztpdist.estimators.temporal.blocks import fit_block, fit_sums, rough_share, split
from ztpdist.estimators.temporal.calendar import Regressors, holiday_days
from ztpdist.estimators.temporal.listing import EventList
from ztpdist.estimators.temporal.record import Record
from ztpdist.estimators.temporal.regimes import REGIMES
from ztpdist.estimators.temporal.schedule import Schedule, find_schedule
from ztpdist.estimators.temporal.series import Series
from ztpdist.estimators.temporal.statements import KINDS_OF_SILENCE, Statements
from ztpdist.results.level_errors import LevelErrors
from ztpdist.results.timed_imputation import Reconstruction

if TYPE_CHECKING:
    from distributed import Client

_NEGLIGIBLE = 0.02  # A zero that is less likely than this to be false adds nothing.


class SoundCells(NamedTuple):
    """What the levels were fitted to.

    Attributes:
        weights: By series and step, how far each cell counts.
        deviance: That of their daily sums, each predicted without itself.
        drifting: The share of the levels' own variance that lasts beyond a day.
    """

    weights: np.ndarray
    deviance: float
    drifting: float


class Reconstructed(NamedTuple):
    """The counts and their timeline gain the dates that had no row and were due."""

    counts: Counts
    timeline: Timeline
    guidance: Guidance
    found: Reconstruction
    sound: SoundCells


def reconstruct(
    counts: Counts,
    given: Timeline,
    guidance: Guidance,
    run: Run,
    tick: Callable[[str], None],
) -> Reconstructed:
    """The `known` and `covariates` of the `run` add to those in `guidance`."""
    timeline = given.without_gaps()
    record = Record.of(on_labels(counts, timeline.labels), timeline)
    # The readers need pandas, which is slow to import.
    if run.known is not None:
        from ztpdist.io.known import read_known

        span = np.flatnonzero(~record.outside & timeline.labelled)[[0, -1]] + [0, 1]
        known = read_known(run.known, timeline, span, [*REGIMES, *KINDS_OF_SILENCE])
        earlier = [guidance.known] if guidance.known else []
        guidance = guidance._replace(known=KnownEvents.joined([*earlier, known]))
    by_step = None
    if run.covariates is not None or guidance.covariates is not None:
        from ztpdist.io.covariates import at_steps, with_covariates

        table = with_covariates(guidance.covariates, run.covariates, timeline)
        guidance, by_step = guidance._replace(covariates=table), at_steps(table, timeline)
    holidays = holiday_days(timeline, guidance.holidays)
    regressors = Regressors.of(timeline, holidays, by_step)
    options = guidance.share, guidance.closures, Threads(run.threads), run.client, tick
    model = TimeModel(record, regressors, holidays, *options)
    with one_blas_thread():
        found, sound = model.fit(guidance.known)
    if timeline is not given:
        timeline = timeline.keeping(given, found.rates.any(axis=0))
    return Reconstructed(on_labels(counts, timeline.labels), timeline, guidance, found, sound)


@dataclass(frozen=True, eq=False)
class TimeModel:
    """The options of one fit.

    Attributes:
        holidays: True for those days.
        share: That of the cells which are lost one by one, or None. With 0 no fault is sought.
        closures: Whether to look for schedules.
    """

    record: Record
    regressors: Regressors
    holidays: np.ndarray
    share: float | None
    closures: bool
    threads: Threads
    client: Client | None
    tick: Callable[[str], None]

    def fit(self, known: KnownEvents | None) -> tuple[Reconstruction, SoundCells]:
        record, listed = self.record, EventList(self.record.places, self.record.timeline.steps)
        if not record.counts.any():
            raise ValueError("No usable cell has a positive count, so every rate would be 0.")
        schedule = find_schedule(record, self.holidays, self.closures)
        stated = Statements.of(known, record, schedule)
        closed = (schedule.closed | record.outside | record.impossible) & ~stated.opened
        closed &= record.silent
        due = ~closed & ~schedule.idle & ~schedule.repeated & (record.exposure > 0)
        usable = due & record.known & ~stated.replaced & ~(stated.kept & record.silent)
        free = due & (stated.owners < 0)
        blank, at_risk = free & record.silent & ~record.known, ~record.trusted
        masks = usable, usable & free & (self.share != 0), blank, closed, record.impossible, at_risk
        series = Series(record.counts, record.exposure, *masks, record.places, record.timeline.day)
        self._list_schedule(listed, schedule, free & ~record.known)

        rows = np.flatnonzero((usable & (record.counts > 0)).any(axis=1))
        if not len(rows):
            raise ValueError("No count is left to fit: known replaces them all.")
        series = series.rows(rows) if len(rows) < len(usable) else series
        regressors, (*wider, each) = self.regressors.of_series(rows), record.units(rows)
        probability = np.zeros(usable.shape, np.float32)
        if wider and self.share != 0:
            self.tick("looking for faults that series share")
            series, shared, probability[rows] = self._shared_faults(series, wider, regressors)
            listed.extend(shared, rows)

        self.tick("looking for faults")
        spans = split(*series.counts.shape)
        threads = self.threads if len(spans) == 1 or self.client is None else None
        tasks = [
            partial(
                fit_block,
                series.rows(span),
                [unit[span] for unit in wider or [each]],
                regressors.of_series(span),
                self.share,
                threads,
            )
            for span in spans
        ]
        blocks = (Cluster(self.client) if self.client and not threads else self.threads).run(tasks)
        rates, weights = np.zeros(usable.shape, np.float32), np.zeros(usable.shape, np.float16)
        for block, own in zip(blocks, (rows[span] for span in spans), strict=True):
            listed.extend(block.listed, own)
            rates[own], weights[own] = block.rates, block.weights
            probability[own] = 1 - (1 - probability[own]) * (1 - block.probability.clip(max=1))
        probability *= (probability > _NEGLIGIBLE) & at_risk

        # Trusted zeros that look like an outage are a closure.
        vouched = record.trusted & record.silent & (listed.owners >= 0) & record.known & free
        listed.add("closed", stretches(vouched, ~due))
        stated.add_to(listed)
        probability[stated.owners >= 0] = stated.replaced[stated.owners >= 0]
        self._guess_the_rest(rates, rows)
        rates[closed | vouched] = 0
        errors = LevelErrors.joined([block.errors for block in blocks], rows, len(rates))
        shares = [block.lone_share for block in blocks]
        found = Reconstruction(
            rates,
            probability,
            listed.owners,
            listed.events(record.reported, ~closed, schedule.dark, stated.count),
            errors,
            lone_share=float(np.mean(shares)),
            uneven=any(block.uneven for block in blocks),
        )
        drift, shock = errors.own.drift.sum(axis=1).mean(), errors.own.shock.mean()
        return found, SoundCells(
            weights, sum(block.deviance for block in blocks), drift / (drift + shock)
        )

    def _list_schedule(self, listed: EventList, schedule: Schedule, blank: np.ndarray) -> None:
        record = self.record
        reported, rows = record.reported, np.arange(len(blank))[:, None]
        closed = schedule.closed & ~schedule.idle
        alike = ((closed == closed.any(axis=0)) | schedule.idle).all()
        listed.add("closed", np.where(closed, 0 if alike else rows, -1))
        listed.add("closed", stretches(schedule.repeated, ~reported), 0.5, undecided=True)
        listed.add("out_of_service", stretches(schedule.idle, ~reported))
        between = schedule.closed | schedule.idle | record.impossible | record.outside
        everywhere = (blank | between).all(axis=0) & (blank.sum(axis=0) > 1)
        shared = stretches(everywhere[None], between.all(axis=0)[None])
        listed.add("blank", np.where(blank, shared, -1), 1.0, True)
        listed.add("blank", stretches(blank & ~everywhere, between | everywhere), 1.0, True)

    def _shared_faults(
        self, series: Series, units: Sequence[np.ndarray], regressors: Regressors
    ) -> tuple[Series, EventList, np.ndarray]:
        """The series without the faults that show in their sums, and those faults. Last comes the
        probability that each cell is in such an outage."""
        listed = EventList(series.places, series.counts.shape[1])
        working = np.ones(series.counts.shape, np.float32)
        share = rough_share(series, regressors) if self.share is None else self.share
        for unit in units:
            model = fit_sums(series, unit, regressors, share, self.threads)
            np.multiply(working, (1 - model.chances["outage"])[unit], working, where=series.judged)
            # Each series may yet be found at fault on its own, so only what is likely is listed.
            likely = {name: chances * (chances > 0.5) for name, chances in model.chances.items()}
            listed.add_faults(
                series, unit, likely, model.expectation.rates() * model.series.exposure
            )
            series = series.without(np.any([*likely.values()], axis=0)[unit])
        return series, listed, 1 - working

    def _guess_the_rest(self, rates: np.ndarray, fitted: np.ndarray) -> None:
        """A series with nothing to fit is like the others, unless it is known to be all zeros."""
        record, sizes = self.record, rates.mean(axis=1)[fitted]
        blank = ~(record.known & record.silent).any(axis=1) | record.reported.any(axis=1)
        blank[fitted] = False
        shares = np.bincount(fitted, 1 / sizes / len(sizes), len(rates)).astype(np.float32)
        rates[blank] = shares @ rates * np.exp(np.log(sizes).mean())
