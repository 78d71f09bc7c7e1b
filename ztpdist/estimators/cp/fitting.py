"""From cells and options to a fitted model: directly, or through the held-out search."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.states import trusting_regions
from ztpdist.engine import training_chunks
from ztpdist.engine.lbfgsb import BYTES_PER_VARIABLE, FitProblem, Solution
from ztpdist.engine.margins import MarginStats
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Cluster, Placement, Threads
from ztpdist.engine.starts import (
    fill_empty_slices,
    given_start,
    margin_start,
    random_start,
    start_parameters,
)
from ztpdist.engine.stopping import FitWarning, Stopping
from ztpdist.engine.training_cells import FOLDS, TrainingCells, rates_and_losses
from ztpdist.estimators import Run
from ztpdist.estimators.cp.cautions import cautions
from ztpdist.estimators.cp.options import CPOptions
from ztpdist.estimators.cp.pair_levels import PairLevels, may_hide_levels
from ztpdist.estimators.cp.progress import progress_bar
from ztpdist.estimators.cp.selection import SQUARED_SLACK, Search, most_general
from ztpdist.estimators.cp.share_bound import share_bound
from ztpdist.estimators.cp.structure import has_empty_fibres, impossible_cells
from ztpdist.estimators.cp.validation import Candidate, CrossValidation, Trial
from ztpdist.model.cp import CPModel, factor_match_score
from ztpdist.model.dropouts import NEVER
from ztpdist.model.generators import factor_range
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors.gamma import Gamma
from ztpdist.results.fit import Fit

_PILOT = Stopping(ftol=1e-6, max_iterations=100)  # For rank one, which needs about 10 iterations.
_ROUGH = 1e-6  # The ftol at which the best start can be told from the others.
_STRUCTURE_PASSES = 2
_RESTARTS_AFTER_SEARCH = 3  # The search's own fit, and two to measure `stability` against.

_LEVELS_CONTEND = 0.6
"""Pair levels get a search of their own if, at rank one, they gain this share of what the best rank
did. In simulations they never won from below 0.8, and on real counts seldom from below 0.5."""
_LEVELS_WIN = 2  # Standard errors. Factors alone are easier to read.


def fit_low_rank(estimator: CPOptions, counts: Counts | ChunkedCounts, run: Run) -> Fit:
    for name in ("known", "covariates"):
        if getattr(run, name) is not None:
            raise ValueError(f"{name} needs the default method, and counts with a time mode.")
    with progress_bar(run.progress) as tick:
        fit, margins = LowRankFitter(estimator, run, tick, len(estimator.among) > 1).fit(counts)
    for message in cautions(fit, margins):
        warnings.warn(message, FitWarning, stacklevel=4)
    return fit


class _Choice(NamedTuple):
    """What the held-out search decided, with a fit of it to part of the cells."""

    trial: Trial
    validation: CrossValidation
    scores: list[dict[str, object]]
    pair_levels: np.ndarray | None = None


class LowRankFitter:
    """With `pair_levels`, a search of the rank may give each pair of labels a level of its own."""

    def __init__(
        self,
        options: CPOptions,
        run: Run,
        progress: Callable[[str], None],
        pair_levels: bool = False,
    ) -> None:
        self._options, self._run, self._progress = options, run, progress
        self._given = {name: value for name, value in options.given.items() if value}
        self._rng, self._threads = np.random.default_rng(run.seed), Threads(run.threads)
        self._placement: Placement = self._threads if run.client is None else Cluster(run.client)
        self._pair_levels = pair_levels

    def fit(self, counts: Counts | ChunkedCounts) -> tuple[Fit, MarginStats]:
        options, init = self._options, self._run.init
        start = None if init is None else given_start(init, counts.shape, options.rank)
        if start is not None:
            options = self._options = replace(options, rank=start.shape[1])
        if options.bounds is not None and options.rank is None:
            raise ValueError("bounds needs a rank and a method with no prior, such as 'ztp'.")
        if getattr(counts, "trusted", None) is not None and options.likelihoods[0].threshold:
            raise ValueError(
                f"The method {options.name!r} leaves out every zero, so none can be trusted."
            )
        variables = (options.rank or 8) * sum(counts.shape)
        require_memory(BYTES_PER_VARIABLE * variables, f"A fit of shape {counts.shape}")
        gathers = not options.spreads and math.prod(counts.shape) <= training_chunks.GATHERED_UP_TO
        return self._fit(loaded(counts) if gathers else counts, start)

    def _fit(
        self, counts: Counts | ChunkedCounts, start: np.ndarray | None
    ) -> tuple[Fit, MarginStats]:
        options, general = self._options, most_general(self._options.likelihoods)
        data, stated = counts, None
        if isinstance(counts, Counts):
            data, stated = trusting_regions(counts).without(counts.structural), counts.structural
        data = data.at_least(general.threshold)
        kind, strength = options.penalty
        candidate = Candidate(general, options.rank or 0, strength or 0.0)
        warm = [] if start is None else [start]
        known, found, choice = None, None, None
        if options.spreads:
            objective, exact = Objective(data, self._placement), True
            objective.margins.require_counts(general.threshold)
        else:
            cells = training_chunks.training_cells(data, self._placement, self._rng)
            cells.margins.require_counts(general.threshold)
            if options.infer_structural and cells.all_listed and general.dropout.parameters:
                known = cells.counts
                if found := self._suspect_fibres(cells, general):
                    cells = TrainingCells(known.without(found), self._placement, self._rng)
            if options.searches:
                choice = self._search(cells)
                candidate = choice.trial.candidate
                warm.append(choice.trial.solutions[0].stack)
                if (levels := choice.pair_levels) is not None:
                    known = known and known.exposed(levels)
                    cells = TrainingCells(cells.counts.exposed(levels), self._placement, self._rng)
            objective, exact = cells.objective(), cells.exact

        likelihood, rank, strength = candidate
        box = (
            None if options.bounds is None else factor_range(len(data.shape), rank, *options.bounds)
        )
        tick = partial(self._progress, f"fitting {likelihood.name} at rank {rank}")
        prior = kind(strength) if strength else None
        problem = FitProblem(objective, likelihood, prior, self._given, box, tick)
        best, *others = self._solve(problem, rank, warm, choice)
        if known is not None and found is not None:
            problem, best, found = self._confirm_fibres(known, problem, best)
        impossible = [cells.coords for cells in (stated, found) if cells is not None]
        model, *rivals = (CPModel.from_stack(s.stack, data.shape) for s in (best, *others))
        matches = [factor_match_score(model, rival) for rival in rivals]
        margins = problem.objective.margins
        estimated, bound = general.dropout != NEVER and "false_share" not in options.given, None
        if choice and estimated and exact and not general.threshold:
            bound = share_bound(*choice.validation.predictions(choice.trial))
        fit = Fit(
            model=model,
            status=best.status,
            iterations=best.iterations,
            cells_used=round(margins.cells),
            labels=counts.labels,
            method=likelihood.name if len(options.among) > 1 else options.name,
            likelihood=likelihood,
            parameters=likelihood.named(best.parameters),
            share_estimated=estimated,
            share_bound=bound,
            prior=strength,
            objective=best.objective,
            reference_objective=self._at_reference(problem, best),
            evaluations=problem.objective.evaluations,
            empty_slices=fill_empty_slices(model, margins),
            source=counts,
            structural=cell_set(data.shape, np.hstack(impossible)) if impossible else None,
            trials=choice.scores if choice else (),
            pair_levels=choice.pair_levels if choice else None,
            stability=float(np.mean(matches)) if matches else None,
            exact=exact,
        )
        return fit, margins

    def _at_reference(self, problem: FitProblem, best: Solution) -> float | None:
        if self._run.reference is None:
            return None
        stack = given_start(self._run.reference, problem.objective.margins.shape, None)
        return problem.objective(stack, problem.likelihood, best.parameters).value

    def _solve(
        self,
        problem: FitProblem,
        rank: int,
        warm: list[np.ndarray],
        choice: _Choice | None,
    ) -> list[Solution]:
        """A solution from each start, best first."""
        options, margins = self._options, problem.objective.margins
        restarts = options.restarts or (_RESTARTS_AFTER_SEARCH if options.searches else 1)
        earlier = choice.trial.fitted(0) if choice else None
        draw = margin_start if problem.prior else random_start
        cold = [draw(margins, rank, self._rng, earlier) for _ in range(len(warm), restarts)]

        # After a search, only the best start is worth running to the end.
        stopping = options.stopping
        rough = replace(stopping, ftol=max(stopping.ftol, _ROUGH), exact_value=False)
        first = rough if options.searches and restarts > 1 else stopping

        def solve(stack: np.ndarray) -> Solution:
            stack, parameters = start_parameters(
                stack, margins, problem.likelihood, earlier, self._given
            )
            return problem.solve(
                stack.clip(*problem.box) if problem.box else stack, parameters, first
            )

        solutions = self._threads.run([partial(solve, stack) for stack in (*warm, *cold)])
        solutions.sort(key=lambda found: np.nan_to_num(found.value, nan=np.inf))
        at = 0
        if choice and restarts > 1 and problem.likelihood.family.parameters:
            # As in the search: a heavy-tailed likelihood may favour rates that are far off.
            errors = [choice.validation.squared_error(problem.likelihood, s) for s in solutions]
            at = int(np.argmax(np.array(errors) <= SQUARED_SLACK * np.nanmin(errors)))
        best, others = solutions.pop(at), solutions
        return [best if first is stopping else self._resumed(problem, best), *others]

    def _resumed(self, problem: FitProblem, solution: Solution) -> Solution:
        again = problem.solve(solution.stack, solution.parameters, self._options.stopping)
        return again._replace(iterations=solution.iterations + again.iterations)

    def _search(self, cells: TrainingCells) -> _Choice:
        if cells.margins.positives < FOLDS:
            raise ValueError(
                f"Choosing a model takes at least {FOLDS} positive counts, and there are "
                f"{cells.margins.positives:.0f}. Give a rank and a method such as 'poisson'."
            )
        options, (kind, strength) = self._options, self._options.penalty
        tools = self._rng, self._threads, self._progress
        plain = CrossValidation(cells, cells.folds(self._rng), kind, self._given, *tools)
        search = Search(plain, options.likelihoods, strength)
        chosen = search.run(rank_one := search.rank_one(), options.rank)
        seeks = self._pair_levels and options.rank is None and cells.all_listed
        if not (seeks and may_hide_levels(chosen, cells.margins.shape)):
            return _Choice(chosen, plain, _scores(chosen, plain))
        if not (levels := PairLevels(plain, rank_one)).modes:
            return _Choice(chosen, plain, _scores(chosen, plain))

        levelled = levels.validation()
        rival = levelled.run(rank_one.candidate, rank_one)
        if rank_one.score - rival.score > _LEVELS_CONTEND * (rank_one.score - chosen.score):
            rival = Search(levelled, options.likelihoods, strength).run(rival, None)
        if rival.beats(chosen, _LEVELS_WIN):
            return _Choice(rival, levelled, _scores(rival, plain, levelled), levels.table(rival))
        return _Choice(chosen, plain, _scores(chosen, plain, levelled))

    def _suspect_fibres(self, cells: TrainingCells, likelihood: Likelihood) -> Counts | None:
        """Empty fibres that rank one cannot explain. The search would spend its rank on them."""
        if not has_empty_fibres(cells.counts):
            return None
        objective = cells.objective()
        start = margin_start(objective.margins, 1, self._rng)
        pilot = FitProblem(objective, likelihood, Gamma(1.0), self._given).solve(
            *start_parameters(start, objective.margins, likelihood, None, self._given), _PILOT
        )
        return self._unexplained(cells.counts, likelihood, pilot)

    def _confirm_fibres(
        self, known: Counts, problem: FitProblem, best: Solution
    ) -> tuple[FitProblem, Solution, Counts | None]:
        """Judge the fibres again by the full model, which may well expect them to be empty."""
        for _ in range(_STRUCTURE_PASSES):
            found = self._unexplained(known, problem.likelihood, best)
            objective = Objective(known.without(found), self._placement)
            objective.evaluations = problem.objective.evaluations
            problem = replace(problem, objective=objective)
            best = self._resumed(problem, best)
            if found is None:
                break
        return problem, best, found

    def _unexplained(
        self, known: Counts, likelihood: Likelihood, solution: Solution
    ) -> Counts | None:
        zeros = known.but(values=np.zeros(len(known.values)))
        losses = rates_and_losses(zeros, likelihood, solution, self._threads)[1]
        return impossible_cells(known, -losses)


def _scores(
    chosen: Trial, plain: CrossValidation, levelled: CrossValidation | None = None
) -> list[dict[str, object]]:
    """The rows of `Fit.scores`."""
    return [
        {
            "method": trial.candidate.likelihood.name,
            "rank": trial.rank,
            "prior": trial.candidate.strength,
            "pair_levels": validation is levelled,
            "score": trial.score,
            "standard_error": trial.error_against(chosen),
            "chosen": trial is chosen,
        }
        for validation in filter(None, (plain, levelled))
        for trial in validation.trials.values()
    ]
