"""From cells and options to a fitted model: directly, or through the held-out search."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ztpdist.model.chunked import ChunkedCounts, loaded
from ztpdist.model.counts import Counts, cell_set
from ztpdist.model.cp import CPModel, factor_match_score
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood, Poisson, ZeroInflated
from ztpdist.model.states import without
from ztpdist.solve.lbfgsb import Problem, Solution
from ztpdist.solve.objective import Objective
from ztpdist.solve.placement import Placement, Threads
from ztpdist.solve.selection import FOLDS, Candidate, Search, Trial, most_general
from ztpdist.solve.starts import random_start, start_parameters
from ztpdist.solve.stopping import Stopping
from ztpdist.solve.structure import impossible_cells
from ztpdist.solve.usable import Usable

_PILOT = Stopping(ftol=1e-6, max_iterations=100)
_STRUCTURE_PASSES = 2


class Outcome(NamedTuple):
    candidate: Candidate
    problem: Problem
    solution: Solution
    structural: Counts | None
    scores: list[dict[str, Any]]
    stability: float | None
    exact: bool


@dataclass(frozen=True, eq=False)
class Recipe:
    """`fit`'s options once checked. A rank or a strength of None is for the search to choose."""

    likelihoods: Mapping[str, Likelihood]
    rank: int | None
    strength: float | None
    given: Mapping[str, float]
    infer_structural: bool
    start: np.ndarray | None
    restarts: int
    box: tuple[float, float] | None
    stopping: Stopping
    rng: np.random.Generator
    placement: Placement
    threads: Threads
    progress: Callable[[str], None]

    @property
    def searches(self) -> bool:
        return self.rank is None or self.strength is None or len(self.likelihoods) > 1

    def run(self, data: Counts | ChunkedCounts, structural: Counts | None) -> Outcome:
        general = self.likelihoods[method := most_general(self.likelihoods)]
        if structural is not None:
            data = without(loaded(data), structural)
        data = data.at_least(general.threshold)
        known, found = None, None
        if not self.searches and (general.threshold or general == Poisson()):
            objective, exact = Objective(data, self.placement), True
            objective.survey.require_counts()
        else:
            usable = Usable(loaded(data), self.placement, self.rng)
            if self.infer_structural and usable.exact and isinstance(general, ZeroInflated):
                known = usable.counts
                found = self._suspect_fibres(usable, general)
                usable = (
                    Usable(without(known, found), self.placement, self.rng) if found else usable
                )
            objective, exact = usable.objective(), usable.exact

        warm: list[np.ndarray] = []
        scores: list[dict[str, Any]] = []
        if self.searches:
            chosen, scores = self._search(usable)
            candidate = chosen.candidate
            earlier = self.likelihoods[candidate.method].named(chosen.solutions[0].parameters)
            warm.append(chosen.solutions[0].stack)
        else:
            candidate, earlier = Candidate(method, self.rank or 0, self.strength or 0.0), {}
        if self.start is not None:
            warm.insert(0, self.start)

        likelihood = self.likelihoods[candidate.method]
        tick = partial(self.progress, f"fitting {candidate.method} at rank {candidate.rank}")
        problem = Problem(objective, likelihood, candidate.strength, self.given, self.box, tick)
        best, *others = self._solve(problem, candidate.rank, warm, earlier)
        if known is not None and found is not None:
            problem, best, found = self._confirm_fibres(known, problem, best)
            parts = [cells.coords for cells in (structural, found) if cells is not None]
            structural = cell_set(data.shape, np.concatenate(parts, axis=1)) if parts else None
        models = [CPModel.from_stack(s.stack, data.shape) for s in (best, *others)]
        matches = [factor_match_score(models[0], model) for model in models[1:]]
        stability = float(np.mean(matches)) if matches else None
        return Outcome(candidate, problem, best, structural, scores, stability, exact)

    def _solve(
        self, problem: Problem, rank: int, warm: list[np.ndarray], earlier: dict[str, float]
    ) -> list[Solution]:
        """A solution from each start, best first."""
        survey = problem.objective.survey
        kept = (1 - earlier.get("false_share", 0)) ** (1 / len(survey.shape))
        cold = [
            random_start(survey, rank, self.rng) / kept for _ in range(len(warm), self.restarts)
        ]

        def solve(stack: np.ndarray) -> Solution:
            stack, parameters = start_parameters(
                stack, survey, problem.likelihood, earlier, self.given
            )
            return problem.solve(
                stack.clip(*self.box) if self.box else stack, parameters, self.stopping
            )

        solutions = self.threads.run([partial(solve, stack) for stack in (*warm, *cold)])
        return sorted(solutions, key=lambda solution: np.nan_to_num(solution.value, nan=np.inf))

    def _search(self, usable: Usable) -> tuple[Trial, list[dict[str, Any]]]:
        if usable.counts.nonzeros < FOLDS:
            raise ValueError(
                f"Choosing a model takes at least {FOLDS} positive counts, and there are "
                f"{usable.counts.nonzeros}. Give a rank and a method such as 'poisson'."
            )
        search = Search(usable, self.likelihoods, self.given, self.rng, self.threads, self.progress)
        chosen = search.run(self.rank, self.strength)
        scores = [
            {
                "method": trial.candidate.method,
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
        objective = usable.objective()
        start = random_start(objective.survey, 1, self.rng)
        pilot = Problem(objective, likelihood, 1.0, self.given).solve(
            *start_parameters(start, objective.survey, likelihood, {}, self.given), _PILOT
        )
        return _unexplained(usable.counts, likelihood, pilot)

    def _confirm_fibres(
        self, known: Counts, problem: Problem, best: Solution
    ) -> tuple[Problem, Solution, Counts | None]:
        """Judge the fibres again by the full model, which may well expect them to be empty."""
        for _ in range(_STRUCTURE_PASSES):
            found = _unexplained(known, problem.likelihood, best)
            problem = replace(problem, objective=Objective(without(known, found), self.placement))
            best = problem.solve(best.stack, best.parameters, self.stopping)
            if found is None:
                break
        return problem, best, found


def _unexplained(known: Counts, likelihood: Likelihood, solution: Solution) -> Counts | None:
    rates = known.expected(CPModel.from_stack(solution.stack, known.shape)) + RATE_SHIFT
    losses = likelihood.negative_log(rates, 0, *solution.parameters, trusted=known.trusted)
    return impossible_cells(known, -losses)
