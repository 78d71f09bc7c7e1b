"""The model along time, from the counts as matrices to their events and expected values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ztpdist.data.cells import stretches
from ztpdist.data.counts import Counts
from ztpdist.data.guidance import Guidance, KnownEvents
from ztpdist.data.states import on_labels
from ztpdist.data.time import Timeline
from ztpdist.engine.lbfgsb import one_blas_thread
from ztpdist.engine.placement import Threads
from ztpdist.estimators.temporal.calendar import Regressors, holiday_days
from ztpdist.estimators.temporal.faults import FaultModel
from ztpdist.estimators.temporal.listing import EventList
from ztpdist.estimators.temporal.noise import deviance
from ztpdist.estimators.temporal.record import Record
from ztpdist.estimators.temporal.regimes import POSSIBLE, REGIMES
from ztpdist.estimators.temporal.schedule import Schedule, find_schedule
from ztpdist.estimators.temporal.series import Series
from ztpdist.estimators.temporal.statements import KINDS_OF_SILENCE, Statements
from ztpdist.results.level_errors import LevelErrors
from ztpdist.results.timed_imputation import Reconstruction

_ROUNDS, _ROUNDS_FOR_SUMS = 3, 4
_NEGLIGIBLE = 0.02  # A zero that is less likely than this to be false adds nothing.


class SoundCells(NamedTuple):
    """What the levels were fitted to.

    Attributes:
        weights: By series and step, how far each cell counts.
        deviance: That of their daily sums, each predicted without itself.
    """

    weights: np.ndarray
    deviance: float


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
    known: Any,
    covariates: Any,
    threads: Threads,
    tick: Callable[[str], None],
) -> Reconstructed:
    """`known` and `covariates` are tables or files, which add to those in `guidance`."""
    timeline = given.without_gaps()
    record = Record.of(on_labels(counts, timeline.labels), timeline)
    # The readers need pandas, which is slow to import.
    if known is not None:
        from ztpdist.io.known import read_known

        span = np.flatnonzero(~record.outside & timeline.labelled)[[0, -1]] + [0, 1]
        known = read_known(known, timeline, span, [*REGIMES, *KINDS_OF_SILENCE])
        earlier = [guidance.known] if guidance.known else []
        guidance = guidance._replace(known=KnownEvents.joined([*earlier, known]))
    by_step = None
    if covariates is not None or guidance.covariates is not None:
        from ztpdist.io.covariates import at_steps, with_covariates

        table = with_covariates(guidance.covariates, covariates, timeline)
        guidance, by_step = guidance._replace(covariates=table), at_steps(table, timeline)
    holidays = holiday_days(timeline, guidance.holidays)
    regressors = Regressors.of(timeline, holidays, by_step)
    model = TimeModel(
        record, regressors, holidays, guidance.share, guidance.closures, threads, tick
    )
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
    tick: Callable[[str], None]

    def fit(self, known: KnownEvents | None) -> tuple[Reconstruction, SoundCells]:
        record, listed = self.record, EventList(self.record)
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
        day = record.timeline.day
        series = Series(
            record.counts,
            record.exposure,
            usable,
            usable & free & (self.share != 0),
            blank,
            closed,
            at_risk,
            day,
        )

        self._list_schedule(listed, schedule, free & ~record.known)
        probability = np.zeros(usable.shape, np.float32)
        rows = np.flatnonzero((usable & (record.counts > 0)).any(axis=1))
        if not len(rows):
            raise ValueError("No count is left to fit: known replaces them all.")
        *wider, each = record.units(rows)
        regressors = self.regressors.of_series(rows)
        model = FaultModel(series.rows(rows), wider or [each], regressors, self.share, self.threads)
        for turn in range(_ROUNDS):
            self.tick("looking for faults")
            model.refit()
            if self.share == 0:
                continue
            model.judge()
            for unit in wider if turn == 0 else []:
                shared = self._of_sums(model, unit)
                model.leave_out(
                    self._list_faults(listed, shared, unit, rows, model.series, probability)
                )
        self.tick("filling the gaps")
        model.refit()
        self._list_faults(listed, model, each, rows, model.series, probability)
        probability[rows] += model.lone
        probability *= (probability > _NEGLIGIBLE) & at_risk

        # Trusted zeros that look like an outage are a closure.
        vouched = record.trusted & record.silent & (listed.owners >= 0) & record.known & free
        listed.add("closed", stretches(vouched, ~due))
        stated.add_to(listed)
        probability[stated.owners >= 0] = stated.replaced[stated.owners >= 0]
        events = listed.events(~closed, schedule.dark, stated.count)
        weights = np.zeros(usable.shape, np.float32)
        weights[rows] = model.weights
        rates = self._rates(model, rows) * ~(closed | vouched)
        errors = _errors(model, rows, len(rates))
        share = model.noise.share
        found = Reconstruction(
            rates, probability.clip(max=1), listed.owners, events, errors, share, model.uneven
        )
        return found, SoundCells(weights, deviance(*model.left_out()))

    def _list_schedule(self, listed: EventList, schedule: Schedule, blank: np.ndarray) -> None:
        record = self.record
        reported, rows = record.reported, np.arange(len(blank))[:, None]
        listed.add("closed", np.where(schedule.closed & ~schedule.idle, rows, -1))
        listed.add("closed", stretches(schedule.repeated, ~reported), 0.5, undecided=True)
        listed.add("out_of_service", stretches(schedule.idle, ~reported))
        between = schedule.closed | schedule.idle | record.impossible | record.outside
        everywhere = (blank | between).all(axis=0) & (blank.sum(axis=0) > 1)
        shared = stretches(everywhere[None], between.all(axis=0)[None])
        listed.add("blank", np.where(blank, shared, -1), 1.0, True)
        listed.add("blank", stretches(blank & ~everywhere, between | everywhere), 1.0, True)

    def _of_sums(self, model: FaultModel, unit: np.ndarray) -> FaultModel:
        """The same model for the sums of the series that share a number."""
        sums, members = _summed(model.series, unit)
        # So many sums are zero only because each of their cells was lost on its own.
        share = float(np.mean(model.noise.share**members))
        shared = FaultModel(
            sums, [np.zeros(len(members), int)], self.regressors.pooled(), share, self.threads
        )
        for _ in range(_ROUNDS_FOR_SUMS):
            shared.refit()
            shared.judge()
        return shared

    def _list_faults(
        self,
        listed: EventList,
        model: FaultModel,
        unit: np.ndarray,
        rows: np.ndarray,
        series: Series,
        probability: np.ndarray,
    ) -> np.ndarray:
        """Add the events and their `probability`, and return the cells that are likely at fault."""
        expected = (model.expectation.rates() * model.series.exposure)[unit]
        found = np.zeros(expected.shape, bool)
        for name, chances in model.chances.items():
            regime, cells = REGIMES[name], series.judged
            if not regime.doubtful:  # What arrives late was blank, or seemed closed.
                cells = cells | series.blank | series.closed & ~self.record.impossible[rows]
            if name == "outage":
                probability[rows] = 1 - (1 - probability[rows]) * (1 - chances[unit] * cells)
            if not model.series.single:  # Each series may yet be found at fault on its own.
                chances = chances * (chances > 0.5)
            if (chances > POSSIBLE).any():
                listed.add_regime(regime, rows, unit, chances, expected, cells)
                found |= cells & (chances[unit] > 0.5)
        return found

    def _rates(self, model: FaultModel, rows: np.ndarray) -> np.ndarray:
        """A series with nothing to fit is like the others, unless it is known to be all zeros."""
        own, record = model.rates(), self.record
        zeros = (record.known & record.silent).any(axis=1) & ~record.reported.any(axis=1)
        sizes = own.mean(axis=1, keepdims=True)
        rates = np.outer(~zeros, (own / sizes).mean(axis=0) * np.exp(np.log(sizes).mean()))
        rates[rows] = own
        return rates


def _summed(series: Series, unit: np.ndarray) -> tuple[Series, np.ndarray]:
    """The sums of the series that share a number, and how many equal ones each is made of."""
    counts, exposure = series.counts * series.judged, series.exposure * series.judged
    sizes = (counts.sum(axis=1) + 1e-3) / exposure.sum(axis=1).clip(1e-3)
    members = sparse.csr_array((np.ones(len(unit), np.float32), (unit, np.arange(len(unit)))))
    exposure = members @ (exposure * sizes[:, None])
    known = exposure > 0
    blank = (members @ series.blank > 0) & ~known
    closed = (members @ ~series.closed == 0) & ~known
    exposure = np.where(known, exposure, members @ (series.exposure * sizes[:, None]))
    at_risk = members @ (series.judged & ~series.at_risk) == 0
    sums = Series(
        members @ counts, exposure, known, known, blank, closed, at_risk, series.day, False
    )
    return sums, (members @ sizes) ** 2 / (members @ sizes**2)


def _errors(model: FaultModel, rows: np.ndarray, count: int) -> LevelErrors:
    daily, expectation = model.expectation.daily, model.expectation
    peers, shared = daily.peers, daily.shared_posterior
    own = daily.own.errors(daily.posterior, peers.variance * (1 - peers.blind))
    place = np.full(count, -1)
    place[rows] = np.arange(len(rows))
    return LevelErrors(
        rows=place,
        own=own,
        shared=daily.shared.errors(shared, 0.0),
        groups=daily.groups,
        blind=peers.blind.astype(np.float32),
        within=expectation.within(),
        steps=expectation.shocks(),
        burstiness=daily.own.burstiness,
        lone_variance=model.noise.variance,
    )
