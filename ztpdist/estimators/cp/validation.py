"""Cross-validation: how well a candidate model predicts the cells that it was not fitted to.

    score = sum over the held-out cells of -log P(count | the rate fitted without that cell)

Zeros are held out and scored like any other cell. A score on the positive counts alone cannot see
rates that have run away where nothing was counted. Two scores are compared by the standard error
of their difference, which is taken cell by cell.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ztpdist.engine.lbfgsb import FitProblem, Solution
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.engine.starts import FittedLikelihood, margin_start, resized_start, start_parameters
from ztpdist.engine.stopping import Status, Stopping
from ztpdist.engine.training_cells import Fold, TrainingCells
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood
from ztpdist.model.priors import Prior

# Both were set on simulated tensors. With ten times the gain, 2 of 31 ranks came out wrong.
_ITERATIONS = 35
_GAIN_PER_ENTRY = 1e-4  # A fit ends when an iteration gains less for each entry of its factors.
_LOOSEST = 3e-5  # As a share of the objective, where the entries outnumber the counts.


class Candidate(NamedTuple):
    likelihood: Likelihood
    rank: int
    strength: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, its fit to each training part, and how well those predict the held-out cells."""

    candidate: Candidate
    solutions: Sequence[Solution]
    losses: np.ndarray
    squared_error: float
    expected_total: float

    @property
    def rank(self) -> int:
        return self.candidate.rank

    @cached_property
    def score(self) -> float:
        return float(np.nan_to_num(self.losses.sum(dtype=float), nan=np.inf))

    @property
    def converged(self) -> bool:
        return all(solution.status != Status.ITERATION_LIMIT for solution in self.solutions)

    def error_against(self, other: Trial) -> float:
        """The standard error of the difference between two scores."""
        return float(np.std(self.losses - other.losses, dtype=float) * math.sqrt(len(self.losses)))

    def beats(self, other: Trial, errors: float, margin: float = 0.0) -> bool:
        """Whether its score is lower by this many standard errors, and by `margin` more."""
        lead = other.score - self.score - margin
        return lead > errors and lead > errors * (self.error_against(other) + 1)

    def fitted(self, fold: int) -> FittedLikelihood:
        return FittedLikelihood(self.candidate.likelihood, self.solutions[fold].parameters)


def best_of(*trials: Trial) -> Trial:
    return min(trials, key=lambda trial: trial.score)


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """The folds, and the best trial of each candidate so far. `given` fixes parameters by name."""

    cells: TrainingCells
    folds: Sequence[Fold]
    prior: type[Prior]
    given: Mapping[str, float]
    rng: np.random.Generator
    threads: Threads
    progress: Callable[[str], None]
    trials: dict[Candidate, Trial] = field(default_factory=dict)

    def trial(self, candidate: Candidate, start: Trial | None) -> Trial:
        """The candidate's trial, which is run from `start` if there is none yet."""
        return self.trials.get(candidate) or self.run(candidate, start)

    def run(
        self, candidate: Candidate, start: Trial | None, iterations: int = _ITERATIONS
    ) -> Trial:
        """Fit a candidate from another's solutions or afresh, and return its best trial so far."""
        tasks = [
            partial(self._fit_fold, candidate, start, iterations, fold, rng)
            for fold, rng in enumerate(self.rng.spawn(len(self.folds)))
        ]
        solutions, losses, squares, totals = zip(*self.threads.run(tasks), strict=True)
        trial = Trial(candidate, solutions, np.concatenate(losses), sum(squares), sum(totals))
        self.trials[candidate] = best_of(self.trials.get(candidate, trial), trial)
        return self.trials[candidate]

    def predictions(self, trial: Trial) -> tuple[np.ndarray, np.ndarray]:
        """The expected and the recorded counts of the held-out cells that could have been lost."""
        rates, counts = [], []
        for (_, held, _), solution in zip(self.folds, trial.solutions, strict=True):
            cells = held if held.trusted is None else held.take(~held.trusted)
            rates.append(cells.expected(CPModel.from_stack(solution.stack, cells.shape)))
            counts.append(cells.values)
        return np.concatenate(rates), np.concatenate(counts)

    def squared_error(self, likelihood: Likelihood, solution: Solution) -> float:
        """That of any solution's expected counts, over the cells that the folds hold out."""
        scored = (
            self.cells.score(fold.held, likelihood, solution, self.threads) for fold in self.folds
        )
        return sum(squares for _, squares, _ in scored)

    def solve(
        self,
        objective: Objective,
        candidate: Candidate,
        stack: np.ndarray,
        parameters: Sequence[float],
        iterations: int = _ITERATIONS,
    ) -> Solution:
        """A fit that is close enough to its optimum to be scored."""
        tick = partial(
            self.progress, f"trying {candidate.likelihood.name} at rank {candidate.rank}"
        )
        prior = self.prior(candidate.strength) if candidate.strength else None
        problem = FitProblem(objective, candidate.likelihood, prior, self.given, None, tick)
        ftol = min(_GAIN_PER_ENTRY * stack.size / (2 * objective.margins.positives), _LOOSEST)
        return problem.solve(stack, parameters, Stopping(ftol, 0, iterations), valued=False)

    def _fit_fold(
        self,
        candidate: Candidate,
        start: Trial | None,
        iterations: int,
        fold: int,
        rng: np.random.Generator,
    ) -> tuple[Solution, np.ndarray, float, float]:
        objective, held, _ = self.folds[fold]
        margins, likelihood = objective.margins, candidate.likelihood
        if start is None:
            # With the parameters found so far, which a fresh start would be slow to find again.
            earlier = best_of(*self.trials.values()).fitted(fold) if self.trials else None
            stack = margin_start(margins, candidate.rank, rng, earlier)
        else:
            earlier = start.fitted(fold)
            stack = resized_start(start.solutions[fold].stack, margins.shape, candidate.rank, rng)
        stack, parameters = start_parameters(stack, margins, likelihood, earlier, self.given)
        solution = self.solve(objective, candidate, stack, parameters, iterations)
        losses, squared_error, total = self.cells.score(held, likelihood, solution, self.threads)
        return solution, losses.astype(np.float32), squared_error, total
