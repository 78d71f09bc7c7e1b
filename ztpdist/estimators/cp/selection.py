"""Choosing a likelihood, a rank and a prior strength by how well they predict held-out cells.

Zeros are held out and scored like any other cell. A score on the positive counts alone cannot see
rates that have run away where nothing was counted.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.engine.lbfgsb import Problem, Solution
from ztpdist.engine.placement import Threads
from ztpdist.engine.starts import Earlier, margin_start, resized_start, start_parameters
from ztpdist.engine.stopping import Stopping
from ztpdist.engine.usable import Usable
from ztpdist.model.cp import CPModel
from ztpdist.model.dropouts import NEVER
from ztpdist.model.dropouts.independent import Independent
from ztpdist.model.likelihoods import POISSON, Likelihood
from ztpdist.model.priors import Prior

RANKS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 32)
STRENGTHS = tuple(10 ** (k / 2) for k in range(-2, 9))

_FIRST_STRENGTH = 1.0
_EXPLORING_STRENGTH = STRENGTHS[1]
_PATIENCE = 2
_MERGES_UP_TO = 15  # Above this, one component more or less changes little.
_SQUARED_SLACK, _TOTAL_SLACK = 1.02, 0.15
_ITERATIONS, _FIRST_ITERATIONS = 35, 8
_GAIN_PER_ENTRY = 1e-4  # A fit ends when an iteration gains less for each entry of its factors.
_DECISIVE = 8  # Standard errors.
_ENTRIES_PER_POSITIVE, _ALWAYS_AFFORDABLE = 3, 100_000  # Entries of the factors.
_MANY_ENTRIES = 0.01  # For each positive count.
_NEGLIGIBLE_VARIANCE = 0.05  # As a share of the Poisson variance.
_NEGLIGIBLE_SHARE, _HEAVY_LOSS = 1e-4, 0.3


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


class HeldOut(NamedTuple):
    """The cells that each fold held out, and the chosen model's loss on each, fold after fold."""

    folds: Sequence[Counts]
    losses: np.ndarray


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
        self._training, self.held = zip(*usable.folds(rng), strict=True)

    def run(self, rank: int | None, strength: float | None) -> Trial:
        """Search over whichever of the two is None."""
        shape = self._usable.survey.shape
        highest = math.prod(shape) // max(shape)  # No tensor of this shape has a higher rank.
        # On a vast sparse tensor, this keeps time and memory in step with the non-zeros.
        affordable = _ENTRIES_PER_POSITIVE * int(self._usable.survey.positives) // sum(shape)
        highest = min(highest, max(affordable, _ALWAYS_AFFORDABLE // sum(shape), 2))
        ranks = [r for r in RANKS if r <= highest] if rank is None else sorted({1, rank})
        tune = self._best_strength if strength is None else lambda trial, climbing=True: trial

        first = Candidate(
            most_general(self._likelihoods), 1, _FIRST_STRENGTH if strength is None else strength
        )
        # Bursts can pass for losses. From the other side, a fit seldom finds its way across.
        plain, pilot = replace(first.likelihood, family=POISSON.family), None
        if plain != first.likelihood and plain.parameters and plain in self._likelihoods:
            pilot = self._try(first._replace(likelihood=plain), None)
        best = latest = tune(self._try(first, pilot))
        failures, position, stride = 0, 0, 1
        while position < len(ranks) - 1 and failures < _PATIENCE:
            position = min(position + stride, len(ranks) - 1)
            likelihood = self._cheapest_equivalent(latest)
            wanted = Candidate(likelihood, ranks[position], latest.candidate.strength)
            latest = loose = self._explore(wanted, latest, best)
            # While each rank gains far more than any prior could, take long strides.
            stride = 2 if loose.beats(best, _DECISIVE) and best.candidate.rank > 1 else 1
            if not (loose.beats(best, _DECISIVE) and strength is None):
                latest = self._try(wanted, loose)
                latest = tune(loose if strength is None and loose.score < latest.score else latest)
            if rank is not None or latest.beats(best, 0.5):
                best, failures = latest, 0
            else:
                failures += 1
            if self._living(latest) < 0.7 * latest.candidate.rank > 4:  # No use for any more.
                break

        while rank is None and best.candidate.rank > 1:
            # A greedy path can split one component in two, and RANKS has gaps.
            most = best.candidate.rank - (best.candidate.rank <= _MERGES_UP_TO)
            fewer = best.candidate._replace(rank=min(self._living(best), most))
            if fewer == best.candidate:
                break
            if best.beats(merged := self._try(fewer, best, again=True), 1):
                break
            best = merged

        return tune(self._best_likelihood(best), climbing=False)

    def _best_likelihood(self, best: Trial) -> Trial:
        # With no extra variance to explain, no other family has anything to add. But under the
        # first, weak priors, factors with many entries may have taken it all up.
        family, entries = self._cheapest_equivalent(best).family, best.solutions[0].stack.size
        if family == POISSON.family and entries > _MANY_ENTRIES * self._usable.survey.positives:
            general = best.candidate._replace(likelihood=most_general(self._likelihoods))
            spread = self._try(general, best, again=True, iterations=_FIRST_ITERATIONS)
            family = self._cheapest_equivalent(spread).family
        plain = family == POISSON.family and any(k.family == family for k in self._likelihoods)
        kinds = [kind for kind in self._likelihoods if kind.family == family or not plain]
        best = self._try(best.candidate, best, again=True)  # Or rivals win by their extra steps.
        rivals = [self._rival(likelihood, best) for likelihood in kinds]
        # A heavy-tailed likelihood can score well while its rates, the real goal, are far off.
        rivals = [trial for trial in rivals if trial.predicts_as_well_as(best)] or [best]
        lossy = [
            t
            for t in rivals
            if self._cheapest_equivalent(t).dropout == t.candidate.likelihood.dropout
        ]
        rivals = lossy or rivals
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
        # Those that only overfit have not died.
        alive = grown.beats(best, 0.5) or (
            best.beats(grown, 3) and self._living(grown) == loose.rank
        )
        return grown if alive else self._try(loose, None, again=True)

    def _living(self, trial: Trial) -> int:
        """How many components hold more than a trace of the counts."""
        survey = self._training[0].survey
        weights = [CPModel.from_stack(s.stack, survey.shape).weights() for s in trial.solutions]
        return max(int(np.sum(w > w.sum() * min(1 / survey.total, 1e-4))) for w in weights)

    def _rival(self, likelihood: Likelihood, best: Trial) -> Trial:
        if likelihood == best.candidate.likelihood:
            return best
        candidate = best.candidate._replace(likelihood=likelihood)
        early = self._try(candidate, best, again=True, iterations=_FIRST_ITERATIONS)
        return early if best.beats(early, _DECISIVE) else self._try(candidate, early, again=True)

    def _cheapest_equivalent(self, trial: Trial) -> Likelihood:
        """Once the extra variance or the losses have vanished, a likelihood is faster without."""
        likelihood, survey = trial.candidate.likelihood, self._training[0].survey
        fitted, typical = [s.parameters for s in trial.solutions], survey.total / survey.positives
        simpler = likelihood
        if (
            max(likelihood.overdispersion(typical, values) for values in fitted)
            < _NEGLIGIBLE_VARIANCE
        ):
            simpler = replace(simpler, family=POISSON.family)
        if (
            likelihood.dropout.parameters
            and max(map(likelihood.share_lost, fitted)) < _NEGLIGIBLE_SHARE
        ):
            simpler = replace(simpler, dropout=NEVER)
        return simpler if simpler in self._likelihoods else likelihood

    def _best_strength(self, best: Trial, climbing: bool = True) -> Trial:
        if climbing:
            best = self._try(
                best.candidate._replace(likelihood=self._cheapest_equivalent(best)), best
            )
        for direction in (1, -1):
            start = best
            position = STRENGTHS.index(best.candidate.strength) + direction
            while climbing <= position < len(STRENGTHS):  # The weakest is for the last tuning.
                trial = self._try(best.candidate._replace(strength=STRENGTHS[position]), best)
                if trial.score > best.score + 0.1 * direction:  # A tie goes to the stronger.
                    break
                best, position = trial, position + direction
            if best is not start:
                break
        return best

    def _try(
        self,
        candidate: Candidate,
        neighbour: Trial | None,
        again: bool = False,
        iterations: int = _ITERATIONS,
    ) -> Trial:
        if again or candidate not in self.trials:
            seeds = self._rng.integers(2**63, size=len(self._training))
            tasks = [
                partial(self._fit_fold, candidate, neighbour, iterations, *pair)
                for pair in enumerate(seeds)
            ]
            solutions, losses, squares, totals = zip(*self._threads.run(tasks), strict=True)
            trial = Trial(
                candidate, list(solutions), np.concatenate(losses), sum(squares), sum(totals)
            )
            if candidate not in self.trials or trial.score < self.trials[candidate].score:
                self.trials[candidate] = trial
        return self.trials[candidate]

    def _fit_fold(
        self, candidate: Candidate, neighbour: Trial | None, iterations: int, fold: int, seed: int
    ) -> tuple[Solution, np.ndarray, float, float]:
        objective, likelihood = self._training[fold], candidate.likelihood
        rng = np.random.default_rng(seed)
        if neighbour is None:
            # With the parameters found so far, which a fresh start would be slow to find again.
            stack, earlier = margin_start(objective.survey, candidate.rank, rng), Earlier()
            if self.trials:
                best = min(self.trials.values(), key=lambda trial: trial.score)
                earlier = Earlier.of(best.candidate.likelihood, best.solutions[fold].parameters)
                stack /= (1 - earlier.share_lost) ** (1 / len(objective.survey.shape))
        else:
            solution = neighbour.solutions[fold]
            stack = resized_start(solution.stack, objective.survey.shape, candidate.rank, rng)
            earlier = Earlier.of(neighbour.candidate.likelihood, solution.parameters)
        if earlier.share_lost > _HEAVY_LOSS:  # Such fits are slow to settle.
            iterations *= 2
        stack, parameters = start_parameters(
            stack, objective.survey, likelihood, earlier, self._given
        )
        tick = partial(self._progress, f"trying {likelihood.name} at rank {candidate.rank}")
        prior = self._prior(candidate.strength) if candidate.strength else None
        problem = Problem(objective, likelihood, prior, self._given, None, tick)
        ftol = min(_GAIN_PER_ENTRY * stack.size / (2 * objective.survey.positives), 3e-5)
        solution = problem.solve(
            stack, parameters, Stopping(ftol, 0, iterations, exact_value=False)
        )
        losses, squared_error, total = self._usable.score(
            self.held[fold], likelihood, solution, self._threads
        )
        return solution, losses.astype(np.float32), squared_error, total


def most_general(likelihoods: Sequence[Likelihood]) -> Likelihood:
    """The one to search with: the first that can explain zeros as lost, and counts as bursts."""
    return max(likelihoods, key=lambda likelihood: len(likelihood.parameters))
