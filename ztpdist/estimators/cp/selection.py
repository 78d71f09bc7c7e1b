"""Choosing a likelihood, a rank and a prior strength by how well they predict held-out cells.

Zeros are held out and scored like any other cell. A score on the positive counts alone cannot see
rates that have run away where nothing was counted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ztpdist.engine.lbfgsb import Problem, Solution
from ztpdist.engine.placement import Threads
from ztpdist.engine.starts import Earlier, random_start, resized_start, start_parameters
from ztpdist.engine.stopping import Stopping
from ztpdist.engine.usable import Usable
from ztpdist.model.dropouts.independent import Independent
from ztpdist.model.likelihoods import POISSON, Likelihood
from ztpdist.model.priors import Prior

RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 32)
STRENGTHS = tuple(10 ** (k / 2) for k in range(-2, 9))
FOLDS = 5

_FIRST_STRENGTH = 1.0
_EXPLORING_STRENGTH = STRENGTHS[1]
_PATIENCE = 2
_SQUARED_SLACK, _TOTAL_SLACK = 1.02, 0.15
_POSITIVES_FOR_ALL_FOLDS, _CELLS_FOR_ALL_FOLDS = 15_000, 1_000_000
_SEARCH_ITERATIONS = 150
_ENTRIES_PER_POSITIVE, _ALWAYS_AFFORDABLE = 3, 100_000  # Entries of the factors.
_NEGLIGIBLE_VARIANCE = 0.05  # As a share of the Poisson variance.


class Candidate(NamedTuple):
    likelihood: Likelihood
    rank: int
    strength: float


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, its fit to each training part, and how well those predict the held-out cells."""

    candidate: Candidate
    solutions: list[Solution]
    losses: np.ndarray
    squared_error: float
    expected_total: float

    @property
    def score(self) -> float:
        return float(np.nan_to_num(self.losses.sum(dtype=float), nan=np.inf))

    def error_against(self, other: Trial) -> float:
        """The standard error of the difference between two scores."""
        return float(np.std(self.losses - other.losses, dtype=float) * math.sqrt(len(self.losses)))

    def predicts_as_well_as(self, other: Trial) -> bool:
        same_total = abs(self.expected_total / other.expected_total - 1) < _TOTAL_SLACK
        return same_total and self.squared_error <= _SQUARED_SLACK * other.squared_error

    def beats(self, other: Trial, errors: float) -> bool:
        return self.score + errors * (self.error_against(other) + 1) < other.score


class Search:
    """A greedy search, in which each fit starts from its nearest neighbour's.

    `likelihoods` are in order of preference, and `given` fixes parameters by name.
    """

    def __init__(
        self,
        usable: Usable,
        likelihoods: Sequence[Likelihood],
        prior: type[Prior],
        given: Mapping[str, float],
        rng: np.random.Generator,
        threads: Threads,
        progress: Callable[[str], None],
    ) -> None:
        self._usable, self._likelihoods, self._given = usable, likelihoods, given
        self._prior, self._rng, self._threads, self._progress = prior, rng, threads, progress
        self.trials: dict[Candidate, Trial] = {}
        counts = usable.counts
        folds = _assign_folds(counts.values > 0, rng)
        # One fold is enough if it holds many positive counts, and all there is time for if large.
        wanted = min(
            _POSITIVES_FOR_ALL_FOLDS // counts.nonzeros, _CELLS_FOR_ALL_FOLDS // len(folds)
        )
        wanted = min(max(wanted, 1), FOLDS)
        self._training = [usable.objective(folds != fold) for fold in range(wanted)]
        self._held = [counts.take(folds == fold) for fold in range(wanted)]
        self._stopping = Stopping(
            ftol=float(np.clip(0.005 / counts.nonzeros, 1e-7, 1e-5)),
            max_iterations=_SEARCH_ITERATIONS,
            exact_value=False,
        )

    def run(self, rank: int | None, strength: float | None) -> Trial:
        """Search over whichever of the two is None."""
        shape = self._usable.counts.shape
        highest = math.prod(shape) // max(shape)  # No tensor of this shape has a higher rank.
        # On a vast sparse tensor, this keeps time and memory in step with the non-zeros.
        affordable = _ENTRIES_PER_POSITIVE * self._usable.counts.nonzeros // sum(shape)
        highest = min(highest, max(affordable, _ALWAYS_AFFORDABLE // sum(shape), 2))
        ranks = [r for r in RANKS if r <= highest] if rank is None else sorted({1, rank})
        tune = self._best_strength if strength is None else lambda trial: trial

        first = Candidate(
            most_general(self._likelihoods), 1, _FIRST_STRENGTH if strength is None else strength
        )
        best = latest = tune(self._try(first, None))
        failures = 0
        for next_rank in ranks[1:]:
            wanted = Candidate(
                self._cheapest_equivalent(latest), next_rank, latest.candidate.strength
            )
            loose = self._explore(wanted, latest, best)
            latest = self._try(wanted, loose)
            latest = tune(loose if strength is None and loose.score < latest.score else latest)
            if rank is not None or latest.beats(best, 0.5):
                best, failures = latest, 0
            elif (failures := failures + 1) == _PATIENCE:
                break

        while rank is None and best.candidate.rank > 1:
            # A greedy path can split one component in two, and RANKS has gaps.
            fewer = best.candidate._replace(rank=best.candidate.rank - 1)
            if best.beats(merged := self._try(fewer, best, again=True), 0.5):
                break
            best = merged

        return tune(self._best_likelihood(best))

    def _best_likelihood(self, best: Trial) -> Trial:
        rivals = [self._rival(likelihood, best) for likelihood in self._likelihoods]
        # A heavy-tailed likelihood can score well while its rates, the real goal, are far off.
        rivals = [trial for trial in rivals if trial.predicts_as_well_as(best)]
        winner = min(rivals, key=lambda trial: trial.score)
        preferred = next(trial for trial in rivals if not winner.beats(trial, 1.5))
        # False zeros need less evidence. Missing them skews every rate, while a share that is
        # fitted in vain comes out small.
        inflated = replace(preferred.candidate.likelihood, dropout=Independent())
        for trial in rivals:
            if trial.candidate.likelihood == inflated:
                return trial if trial.beats(preferred, 0.5) else preferred
        return preferred

    def _explore(self, wanted: Candidate, smaller: Trial, best: Trial) -> Trial:
        """A higher rank under a weak prior. A strong one flattens new components at once."""
        loose = wanted._replace(strength=min(wanted.strength, _EXPLORING_STRENGTH))
        grown = self._try(loose, smaller)
        # New components often die beside settled ones, where a fresh start finds a use for them.
        return grown if grown.beats(best, 0.5) else self._try(loose, None, again=True)

    def _rival(self, likelihood: Likelihood, best: Trial) -> Trial:
        if likelihood == best.candidate.likelihood:
            return best
        return self._try(best.candidate._replace(likelihood=likelihood), best, again=True)

    def _cheapest_equivalent(self, trial: Trial) -> Likelihood:
        """Once the extra variance has vanished, the likelihood without it is much faster."""
        likelihood, survey = trial.candidate.likelihood, self._training[0].survey
        typical = survey.total / survey.positives
        extra = max(
            float(likelihood.overdispersion(typical, s.parameters)) for s in trial.solutions
        )
        plain = replace(likelihood, family=POISSON.family)
        return plain if extra < _NEGLIGIBLE_VARIANCE and plain in self._likelihoods else likelihood

    def _best_strength(self, best: Trial) -> Trial:
        for direction in (1, -1):
            start = best
            position = STRENGTHS.index(best.candidate.strength) + direction
            while 0 <= position < len(STRENGTHS):
                trial = self._try(best.candidate._replace(strength=STRENGTHS[position]), best)
                if trial.score > best.score + 0.1 * direction:  # A tie goes to the stronger.
                    break
                best, position = trial, position + direction
            if best is not start:
                break
        return best

    def _try(self, candidate: Candidate, neighbour: Trial | None, again: bool = False) -> Trial:
        if again or candidate not in self.trials:
            seeds = self._rng.integers(2**63, size=len(self._training))
            tasks = [
                partial(self._fit_fold, candidate, neighbour, *pair) for pair in enumerate(seeds)
            ]
            solutions, losses, squares, totals = zip(*self._threads.run(tasks), strict=True)
            trial = Trial(
                candidate, list(solutions), np.concatenate(losses), sum(squares), sum(totals)
            )
            if candidate not in self.trials or trial.score < self.trials[candidate].score:
                self.trials[candidate] = trial
        return self.trials[candidate]

    def _fit_fold(
        self, candidate: Candidate, neighbour: Trial | None, fold: int, seed: int
    ) -> tuple[Solution, np.ndarray, float, float]:
        objective, likelihood = self._training[fold], candidate.likelihood
        rng = np.random.default_rng(seed)
        if neighbour is None:
            stack, earlier = random_start(objective.survey, candidate.rank, rng), Earlier()
        else:
            solution = neighbour.solutions[fold]
            stack = resized_start(solution.stack, objective.survey.shape, candidate.rank, rng)
            earlier = Earlier.of(neighbour.candidate.likelihood, solution.parameters)
        stack, parameters = start_parameters(
            stack, objective.survey, likelihood, earlier, self._given
        )
        tick = partial(self._progress, f"trying {likelihood.name} at rank {candidate.rank}")
        prior = self._prior(candidate.strength) if candidate.strength else None
        problem = Problem(objective, likelihood, prior, self._given, None, tick)
        solution = problem.solve(stack, parameters, self._stopping)
        losses, squared_error, total = self._usable.score(self._held[fold], likelihood, solution)
        return solution, losses.astype(np.float32), squared_error, total


def most_general(likelihoods: Sequence[Likelihood]) -> Likelihood:
    """The one to search with: the first that can explain zeros as lost, and counts as bursts."""
    return max(likelihoods, key=lambda likelihood: len(likelihood.parameters))


def _assign_folds(positive: Sequence[bool] | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """At random, but with the positive counts shared evenly so that every part has some."""
    folds = np.empty(len(positive), np.int8)
    for kind in (True, False):
        members = np.flatnonzero(np.equal(positive, kind))
        folds[members] = rng.permutation(len(members)) % FOLDS
    return folds
