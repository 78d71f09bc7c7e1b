"""The default estimator on counts with a time mode: find the outages, fit around them, fill."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.time import Timeline
from ztpdist.engine.lbfgsb import Problem
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Cluster, Placement, Threads
from ztpdist.engine.starts import fill_empty_slices, margin_start
from ztpdist.engine.stopping import FitWarning, Stopping
from ztpdist.estimators import Run
from ztpdist.estimators.cp.cautions import unconverged
from ztpdist.estimators.cp.progress import progress_bar
from ztpdist.estimators.cp.recipe import Recipe
from ztpdist.estimators.cp.selection import HeldOut
from ztpdist.estimators.outages.filling import Filler
from ztpdist.estimators.outages.finding import Record
from ztpdist.estimators.outages.lone import lost_chances, second_opinion
from ztpdist.estimators.outages.replay import replay
from ztpdist.model.cp import CPModel
from ztpdist.model.priors.gamma import Gamma
from ztpdist.results.fit import Fit
from ztpdist.results.ledger import shared_variance
from ztpdist.results.timed import TimedFit

if TYPE_CHECKING:
    from ztpdist.estimators.auto import Auto

_BYTES_PER_CELL = 260
_BASE_TOLERANCE = 1e-6  # The levels take up what a longer fit would gain.
_REFIT = Stopping(_BASE_TOLERANCE, max_iterations=60, exact_value=False)
_DOUBTED_SHARE, _TELLING_SHARE = 0.001, 0.01
_CONFIRMS = 0.8, 1.5  # The levels are predicted from lost zeros too, so their share is the rougher.
_EXPLAINED = 0.1  # Variance beyond Poisson's, as a share of it.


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
        if estimator.false_share != 0:
            record.find_outages(placement)
        ftol = max(estimator.ftol, _BASE_TOLERANCE)
        estimator = replace(estimator, ftol=ftol, restarts=estimator.restarts or 1)
        recipe = Recipe(estimator, run, tick, spans=[timeline.modes])
        base, _ = recipe.fit(record.as_counts(counts))
        tick("filling the gaps")
        fit = _Filling(estimator, counts, record, run, placement, threads).around(
            base, recipe.held_out
        )
    for message in unconverged(fit):
        warnings.warn(message, FitWarning, stacklevel=4)
    return fit


@dataclass(frozen=True, eq=False)
class _Filling:
    estimator: Auto
    counts: Counts
    record: Record
    run: Run
    placement: Placement
    threads: Threads
    settled: set[str] = field(default_factory=set)
    """The parameters that the levels gave, and no refit may move."""

    def around(self, base: Fit, held: HeldOut | None) -> TimedFit:
        record, timeline, rng = (
            self.record,
            self.record.timeline,
            np.random.default_rng(self.run.seed),
        )
        if base.structural is not None:
            impossible = timeline.fold(
                Record.marks(self.counts.but(structural=base.structural))[1], False
            )
            record.closed |= impossible.any(axis=1, keepdims=True)
        extra = float(base.overdispersion(record.counts.sum() / np.count_nonzero(record.counts)))
        strength = base.prior * (1 + extra) + 15 * extra  # For Poisson, on counts that vary more.
        doubted = base.lone_share > _DOUBTED_SHARE or record.lone_zeros > 2
        if held and doubted and not self.estimator.given:
            base = self._reconsidered(base, held)
        if base.lone_share > _TELLING_SHARE:
            void = base.chance_of_zero(self._rates(base) * record.exposure)
            if record.dismiss(np.log(base.lone_share + (1 - base.lone_share) * void)):
                base = self._refitted(base, record.usable)
        rates = self._rates(base)
        weights = record.usable * (1 - lost_chances(record, base, rates)[0])

        inner = Threads(1) if self.run.client is None else self.placement
        filler = Filler(
            record, base.rank, Gamma(max(strength, 0.1)), int(rng.integers(2**63)), inner
        )

        def predictions(hidden: np.ndarray) -> list[Callable[[], np.ndarray]]:
            # A fit that leaves much unexplained is loosely held, and would remember what is hidden.
            refit = partial(
                self._refitted, base, record.usable & ~hidden, afresh=extra > _EXPLAINED
            )
            return [
                *filler.predictions(weights * ~hidden),
                lambda: np.log(self._rates(refit()) + 1e-30),
            ]

        blend, errors = replay(record, weights, predictions, rng, self.threads)
        if blend is not None:
            rates = np.exp(np.tensordot(blend, self.threads.run(filler.predictions(weights)), 1))
        rates *= ~record.closed
        lost, uneven = lost_chances(record, base, rates)

        kept: dict[str, Any] = {own.name: getattr(base, own.name) for own in fields(Fit)}
        shape, closed = self.counts.shape, np.flatnonzero(timeline.unfold(record.closed))
        kept["source"] = self.counts
        kept["structural"] = cell_set(shape, unravel(closed, shape)) if len(closed) else None
        kept["empty_slices"] = tuple(
            empty[:0] if mode in timeline.modes else empty
            for mode, empty in enumerate(base.empty_slices)
        )
        return TimedFit(
            **kept,
            timeline=timeline,
            levelled=timeline.unfold(rates),
            lost=timeline.unfold(lost),
            events=record.events,
            errors=errors,
            uneven=uneven,
            drift=shared_variance(base),
        )

    def _reconsidered(self, base: Fit, held: HeldOut) -> Fit:
        opinion = second_opinion(self.record, held, self.estimator.likelihoods, self.threads)
        if (
            opinion is None
            or _CONFIRMS[0] * base.lone_share < opinion.share < _CONFIRMS[1] * base.lone_share
        ):
            return base
        _, likelihood, values = opinion
        scale = (1 - base.lone_share) / (1 - opinion.share)
        model = CPModel((base.model.factors[0] * scale, *base.model.factors[1:]))
        changes: Any = {"method": likelihood.name, "parameters": likelihood.named(values)}
        self.settled.update(likelihood.names)
        return self._refitted(
            replace(base, model=model, likelihood=likelihood, **changes), self.record.usable
        )

    def _rates(self, fit: Fit) -> np.ndarray:
        return self.record.timeline.fold(fit.model.dense(), 0)

    def _refitted(self, fit: Fit, used: np.ndarray, afresh: bool = False) -> Fit:
        counts, likelihood = self.record.as_counts(self.counts, used), fit.likelihood
        prior = self.estimator.penalty[0](fit.prior) if fit.prior else None
        problem = Problem(
            Objective(counts, self.placement),
            likelihood,
            prior,
            {*self.estimator.given, *self.settled},
        )
        survey, stack = problem.objective.survey, fit.model.stack()
        if afresh:
            stack = margin_start(survey, fit.rank, np.random.default_rng(self.run.seed))
        found = problem.solve(stack, likelihood.ordered(fit.parameters), _REFIT)
        model = CPModel.from_stack(found.stack, fit.shape)
        fill_empty_slices(model, survey)
        return replace(
            fit, model=model, parameters=likelihood.named(found.parameters), source=counts
        )
