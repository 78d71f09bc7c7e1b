"""From cells and options to a fitted model: directly, or through the held-out search."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.states import trusting_regions
from ztpdist.engine import usable_chunks
from ztpdist.engine.lbfgsb import BYTES_PER_VARIABLE, Problem, Solution
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Cluster, Placement, Threads
from ztpdist.engine.starts import (
    Earlier,
    fill_empty_slices,
    given_start,
    margin_start,
    random_start,
    start_parameters,
)
from ztpdist.engine.stopping import FitWarning, Stopping
from ztpdist.engine.survey import Survey
from ztpdist.engine.usable import FOLDS, Usable, rates_and_losses
from ztpdist.estimators import Run
from ztpdist.estimators.cp.cautions import cautions
from ztpdist.estimators.cp.progress import progress_bar
from ztpdist.estimators.cp.selection import Candidate, HeldOut, Search, Trial, most_general
from ztpdist.estimators.cp.structure import has_empty_fibres, impossible_cells
from ztpdist.model.cp import CPModel, factor_match_score
from ztpdist.model.dropouts import NEVER
from ztpdist.model.generators import factor_range
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors.gamma import Gamma
from ztpdist.results.fit import Fit

if TYPE_CHECKING:
    from ztpdist.estimators.low_rank import LowRank

_PILOT = Stopping(ftol=1e-6, max_iterations=100)
_ROUGH = 1e-6
_STRUCTURE_PASSES = 2
_RESTARTS_AFTER_SEARCH = 3


def fit_low_rank(estimator: LowRank, counts: Counts | ChunkedCounts, run: Run) -> Fit:
    for name in ("known", "covariates"):
        if getattr(run, name) is not None:
            raise ValueError(f"{name} needs the default method, and counts with a time mode.")
    with progress_bar(run.progress) as tick:
        fit, survey = Recipe(estimator, run, tick).fit(counts)
    for message in cautions(fit, survey):
        warnings.warn(message, FitWarning, stacklevel=4)
    return fit


class Recipe:
    """`spans` are the modes along which an empty fibre may be impossible: by default, any one."""

    def __init__(
        self,
        options: LowRank,
        run: Run,
        progress: Callable[[str], None],
        spans: Sequence[tuple[int, ...]] | None = None,
    ) -> None:
        self._options, self._run, self._progress, self._spans = options, run, progress, spans
        self._given = {name: value for name, value in options.given.items() if value}
        self._rng, self._threads = np.random.default_rng(run.seed), Threads(run.threads)
        self._placement: Placement = self._threads if run.client is None else Cluster(run.client)
        self.held_out: HeldOut | None = None

    def fit(self, counts: Counts | ChunkedCounts) -> tuple[Fit, Survey]:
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
        gathers = not options.spreads and math.prod(counts.shape) <= usable_chunks.GATHERED_UP_TO
        return self._fit(loaded(counts) if gathers else counts, start)

    def _fit(self, counts: Counts | ChunkedCounts, start: np.ndarray | None) -> tuple[Fit, Survey]:
        options, general = self._options, most_general(self._options.likelihoods)
        data, stated = counts, None
        if isinstance(counts, Counts):
            data, stated = trusting_regions(counts).without(counts.structural), counts.structural
        data = data.at_least(general.threshold)
        known, found = None, None
        if options.spreads:
            objective, exact = Objective(data, self._placement), True
        else:
            usable = usable_chunks.usable_cells(data, self._placement, self._rng)
            listed = usable.exact and not isinstance(usable, usable_chunks.UsableChunks)
            if options.infer_structural and listed and general.dropout.parameters:
                known = usable.counts
                if found := self._suspect_fibres(usable, general):
                    usable = Usable(known.without(found), self._placement, self._rng)
            objective, exact = usable.objective(), usable.exact
        objective.survey.require_counts(general.threshold)

        warm = [] if start is None else [start]
        scores: list[dict[str, Any]] = []
        kind, strength = options.penalty
        candidate, earlier = Candidate(general, options.rank or 0, strength or 0.0), Earlier()
        if options.searches:
            chosen, scores = self._search(usable)
            candidate = chosen.candidate
            earlier = Earlier.of(candidate.likelihood, chosen.solutions[0].parameters)
            warm.append(chosen.solutions[0].stack)

        likelihood, rank, strength = candidate
        box = (
            None if options.bounds is None else factor_range(len(data.shape), rank, *options.bounds)
        )
        tick = partial(self._progress, f"fitting {likelihood.name} at rank {rank}")
        prior = kind(strength) if strength else None
        problem = Problem(objective, likelihood, prior, self._given, box, tick)
        best, *others = self._solve(problem, rank, warm, earlier)
        if known is not None and found is not None:
            problem, best, found = self._confirm_fibres(known, problem, best)
        impossible = [cells.coords for cells in (stated, found) if cells is not None]
        model, *rivals = (CPModel.from_stack(s.stack, data.shape) for s in (best, *others))
        matches = [factor_match_score(model, rival) for rival in rivals]
        survey = problem.objective.survey
        fit = Fit(
            model=model,
            status=best.status,
            iterations=best.iterations,
            cells_used=round(survey.cells),
            labels=counts.labels,
            method=likelihood.name if len(options.among) > 1 else options.name,
            likelihood=likelihood,
            parameters=likelihood.named(best.parameters),
            share_estimated=general.dropout != NEVER and "false_share" not in options.given,
            prior=strength,
            objective=best.objective,
            reference_objective=self._at_reference(problem, best),
            evaluations=problem.objective.evaluations,
            empty_slices=fill_empty_slices(model, survey),
            source=counts,
            structural=cell_set(data.shape, np.hstack(impossible)) if impossible else None,
            trials=scores,
            stability=float(np.mean(matches)) if matches else None,
            exact=exact,
        )
        return fit, survey

    def _at_reference(self, problem: Problem, best: Solution) -> float | None:
        if self._run.reference is None:
            return None
        stack = given_start(self._run.reference, problem.objective.survey.shape, None)
        return problem.objective(stack, problem.likelihood, best.parameters).value

    def _solve(
        self, problem: Problem, rank: int, warm: list[np.ndarray], earlier: Earlier
    ) -> list[Solution]:
        """A solution from each start, best first."""
        options, survey = self._options, problem.objective.survey
        restarts = options.restarts or (_RESTARTS_AFTER_SEARCH if options.searches else 1)
        kept = (1 - earlier.share_lost) ** (1 / len(survey.shape))
        draw = margin_start if problem.prior else random_start
        cold = [draw(survey, rank, self._rng) / kept for _ in range(len(warm), restarts)]

        # After a search, only the best start is worth running to the end.
        stopping = options.stopping
        rough = replace(stopping, ftol=max(stopping.ftol, _ROUGH), exact_value=False)
        first = rough if options.searches and restarts > 1 else stopping

        def solve(stack: np.ndarray) -> Solution:
            stack, parameters = start_parameters(
                stack, survey, problem.likelihood, earlier, self._given
            )
            return problem.solve(
                stack.clip(*problem.box) if problem.box else stack, parameters, first
            )

        solutions = self._threads.run([partial(solve, stack) for stack in (*warm, *cold)])
        best, *others = sorted(solutions, key=lambda found: np.nan_to_num(found.value, nan=np.inf))
        return [best if first is stopping else self._resumed(problem, best), *others]

    def _resumed(self, problem: Problem, solution: Solution) -> Solution:
        again = problem.solve(solution.stack, solution.parameters, self._options.stopping)
        return again._replace(iterations=solution.iterations + again.iterations)

    def _search(self, usable: Usable) -> tuple[Trial, list[dict[str, Any]]]:
        if usable.survey.positives < FOLDS:
            raise ValueError(
                f"Choosing a model takes at least {FOLDS} positive counts, and there are "
                f"{usable.survey.positives:.0f}. Give a rank and a method such as 'poisson'."
            )
        options, (kind, strength) = self._options, self._options.penalty
        search = Search(
            usable, options.likelihoods, kind, self._given, self._rng, self._threads, self._progress
        )
        chosen = search.run(options.rank, strength)
        self.held_out = HeldOut(search.held, chosen.losses)
        scores = [
            {
                "method": trial.candidate.likelihood.name,
                "rank": trial.candidate.rank,
                "prior": trial.candidate.strength,
                "score": trial.score,
                "standard_error": trial.error_against(chosen),
                "chosen": trial is chosen,
            }
            for trial in search.trials.values()
        ]
        return chosen, scores

    def _suspect_fibres(self, usable: Usable, likelihood: Likelihood) -> Counts | None:
        """Empty fibres that rank one cannot explain. The search would spend its rank on them."""
        if not has_empty_fibres(usable.counts, self._spans_of(usable.counts)):
            return None
        objective = usable.objective()
        start = margin_start(objective.survey, 1, self._rng)
        pilot = Problem(objective, likelihood, Gamma(1.0), self._given).solve(
            *start_parameters(start, objective.survey, likelihood, Earlier(), self._given), _PILOT
        )
        return self._unexplained(usable.counts, likelihood, pilot)

    def _confirm_fibres(
        self, known: Counts, problem: Problem, best: Solution
    ) -> tuple[Problem, Solution, Counts | None]:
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
        return impossible_cells(known, -losses, self._spans_of(known))

    def _spans_of(self, counts: Counts) -> Sequence[tuple[int, ...]]:
        return self._spans or [(mode,) for mode in range(len(counts.shape))]
