"""The search for a rank, a likelihood and a prior strength, by their scores on held-out cells.

1. The rank doubles for as long as that lowers the score.
2. Bisection then finds the least rank that predicts as well, by merging components.
3. The simplest likelihood that predicts as well is taken, and the prior is tuned once more.

Each fit starts from its nearest neighbour's, and is short. At high rates a short fit of the true
rank is far from its optimum while a larger one is not, so no rank loses while it is catching up.

The constants were set on simulated tensors and on the data of `benchmarks/auto_real.py`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ztpdist.estimators.cp.validation import Candidate, CrossValidation, Trial, best_of
from ztpdist.model.cp import CPModel
from ztpdist.model.dropouts import NEVER
from ztpdist.model.dropouts.independent import Independent
from ztpdist.model.likelihoods import POISSON, Likelihood

HIGHEST_RANK = 32
STRENGTHS = tuple(10 ** (k / 2) for k in range(-2, 9))

_FIRST_STRENGTH, _EXPLORING_STRENGTH = STRENGTHS[2], STRENGTHS[1]
_FIRST_ITERATIONS = 8  # Enough to see that a likelihood is hopeless.

# In standard errors: a gain worth having, one that noise does not explain, and one that no other
# prior or further iteration could make up.
_SLIGHT, _CLEAR, _DECISIVE = 0.5, 3, 8
_BY_CHANCE = 3.0
"""A useless component gains g on held-out cells with a chance of at most exp(-g): here, 5%."""

_VISIBLE = 10.0  # A component's chi-squared, below which it has died.
_CATCHING_UP = 4  # A fit goes on if this many more rounds like its last would bring it level.
SQUARED_SLACK, _TOTAL_SLACK = 1.02, 0.15  # How much worse a rival's expected counts may be.
_ENTRIES_PER_POSITIVE, _ALWAYS_AFFORDABLE = 3, 100_000  # Entries of the factors.
_MANY_ENTRIES = 0.01  # For each positive count.
_NEGLIGIBLE_VARIANCE = 0.05  # As a share of the Poisson variance.
_NEGLIGIBLE_SHARE = 1e-4


class Search:
    """`likelihoods` are in order of preference. A `strength` of None is searched for."""

    def __init__(
        self, validation: CrossValidation, likelihoods: Sequence[Likelihood], strength: float | None
    ) -> None:
        self._likelihoods, self._strength = likelihoods, strength
        self._trial, self._run = validation.trial, validation.run
        self._margins = validation.cells.margins

    def rank_one(self) -> Trial:
        """Where the search begins."""
        strength = _FIRST_STRENGTH if self._strength is None else self._strength
        first = Candidate(most_general(self._likelihoods), 1, strength)
        plain = replace(first.likelihood, family=POISSON.family)
        if plain == first.likelihood or not plain.parameters or plain not in self._likelihoods:
            return self._trial(first, None)
        # Bursts can pass for losses. From the other side, a fit seldom finds its way across.
        pilot = self._trial(first._replace(likelihood=plain), None)
        return self._run(first, early) if (early := self._with_variance(pilot)) else pilot

    def run(self, best: Trial, rank: int | None) -> Trial:
        """The chosen trial, from one of rank one. It has this `rank`, if one is given."""
        if rank is None:
            best = self._best_rank(best)
        elif rank > 1:
            best = self._restrained(self._explored(best, rank), self._best_strength(best))
        return self._best_strength(self._best_likelihood(best), last=True)

    # The rank

    @property
    def _highest_rank(self) -> int:
        shape = self._margins.shape
        possible = math.prod(shape) // max(shape)  # No tensor of this shape has a higher rank.
        # On a vast sparse tensor, this keeps time and memory in step with the non-zeros.
        entries = max(_ENTRIES_PER_POSITIVE * int(self._margins.positives), _ALWAYS_AFFORDABLE)
        return min(HIGHEST_RANK, possible, max(entries // sum(shape), 2))

    def _best_rank(self, best: Trial) -> Trial:
        overshot = False
        while best.rank < self._highest_rank:
            grown = self._explored(best, min(max(2 * best.rank, 3), self._highest_rank))
            if self._strength is not None or not grown.beats(best, _DECISIVE):
                best = self._best_strength(best)
                grown = self._restrained(grown, best)
            if not grown.beats(best, _SLIGHT):
                overshot = self._living(grown) > best.rank
                break
            best = grown
            if self._living(best) < 0.7 * best.rank:  # No use for any more.
                break
        least = self._least_rank(self._best_strength(best))
        # The last doubling may have hidden a few useful components among too many.
        return self._extended(least) if overshot and least.rank == best.rank else least

    def _least_rank(self, best: Trial) -> Trial:
        lowest, too_few = best, 0
        while best.rank > 1:
            rank = min((too_few + best.rank + 1) // 2, best.rank - 1)
            if too_few < (living := self._living(best)) < best.rank:
                rank = living
            fewer = Candidate(self._cheapest_equivalent(best), rank, best.candidate.strength)
            merged = self._caught_up(self._run(fewer, best), lowest)
            if not lowest.beats(merged, _SLIGHT, _BY_CHANCE):
                best, lowest = merged, best_of(lowest, merged)
            elif rank == best.rank - 1:
                break
            else:
                too_few = rank
        return best

    def _extended(self, best: Trial) -> Trial:
        while best.rank < self._highest_rank:
            grown = self._run(self._loose(best, best.rank + 1), best)
            grown = best_of(grown, self._trial(best.candidate._replace(rank=grown.rank), grown))
            if not grown.beats(best := self._caught_up(best, grown), _SLIGHT, _BY_CHANCE):
                break
            best = grown
        return best

    def _loose(self, smaller: Trial, rank: int) -> Candidate:
        """New components need a weak prior. A strong one flattens them at once."""
        strength = min(smaller.candidate.strength, _EXPLORING_STRENGTH)
        return Candidate(self._cheapest_equivalent(smaller), rank, strength)

    def _explored(self, smaller: Trial, rank: int) -> Trial:
        grown = self._run(loose := self._loose(smaller, rank), smaller)
        # New components often die beside settled ones, where a fresh start finds a use for them.
        # Those that only overfit have not died.
        overfits = smaller.beats(grown, _CLEAR) and self._living(grown) == rank
        return grown if overfits or grown.beats(smaller, _SLIGHT) else self._run(loose, None)

    def _restrained(self, grown: Trial, smaller: Trial) -> Trial:
        """The stronger the prior, the less the spare components overfit, until they die."""
        firm = self._trial(grown.candidate._replace(strength=smaller.candidate.strength), grown)
        if self._strength is not None:
            return firm
        for strength in STRENGTHS[STRENGTHS.index(firm.candidate.strength) + 1 :][:2]:
            if smaller.beats(best_of(grown, firm), 1):
                firm = self._trial(firm.candidate._replace(strength=strength), firm)
        firm = best_of(grown, firm)
        return self._best_strength(firm, (1, -1) if self._living(firm) > smaller.rank else (-1,))

    def _caught_up(self, trial: Trial, rival: Trial) -> Trial:
        """The trial with more iterations, for as long as those may yet bring it level."""
        reach = math.inf
        while rival.beats(trial, 1) and not trial.converged and reach > trial.score - rival.score:
            earlier, trial = trial, self._run(trial.candidate, trial)
            reach = _CATCHING_UP * (earlier.score - trial.score)
        return trial

    def _living(self, trial: Trial) -> int:
        """How many components are large enough to be seen, by Pearson's chi-squared."""
        counts = [1]
        for solution in trial.solutions:
            weights, factors = CPModel.from_stack(solution.stack, self._margins.shape).normalized()
            weights /= weights.sum()
            peaks = [(f**2 / (f @ weights + 1e-300)[:, None]).sum(axis=0) for f in factors]
            squares = self._margins.total * weights**2 * np.prod(peaks, axis=0)
            counts.append(int(np.sum(squares > _VISIBLE)))
        return max(counts)

    # The likelihood

    def _best_likelihood(self, best: Trial) -> Trial:
        # With no extra variance to explain, no other family has anything to add. But under the
        # first, weak priors, factors with many entries may have taken it all up.
        families = {likelihood.family for likelihood in self._likelihoods}
        if len(families) > 1 and self._cheapest_equivalent(best).family == POISSON.family:
            many = best.solutions[0].stack.size > _MANY_ENTRIES * self._margins.positives
            families = families if many and self._with_variance(best) else {POISSON.family}
        best = self._run(best.candidate, best)  # Or rivals win by their extra steps.
        rivals = [self._rival(kind, best) for kind in self._likelihoods if kind.family in families]
        # A heavy-tailed likelihood can score well while its rates, the real goal, are far off.
        rivals = [trial for trial in rivals if _expects_as_well(trial, best)] or [best]
        rivals = [trial for trial in rivals if self._uses_its_dropout(trial)] or rivals
        preferred = next(trial for trial in rivals if not best_of(*rivals).beats(trial, 1.5))
        # False zeros need less evidence. Missing them skews every rate, while a share that is
        # fitted in vain comes out small.
        inflated = replace(preferred.candidate.likelihood, dropout=Independent())
        for trial in rivals:
            if trial.candidate.likelihood == inflated and trial.beats(preferred, _SLIGHT):
                return trial
        return preferred

    def _rival(self, likelihood: Likelihood, best: Trial) -> Trial:
        if likelihood == best.candidate.likelihood:
            return best
        candidate = best.candidate._replace(likelihood=likelihood)
        early = self._run(candidate, best, _FIRST_ITERATIONS)
        hopeless = best.beats(early, _DECISIVE)
        return early if hopeless or early.converged else self._run(candidate, early)

    def _with_variance(self, trial: Trial) -> Trial | None:
        """A few steps under the most general likelihood, unless they find no extra variance."""
        general = trial.candidate._replace(likelihood=most_general(self._likelihoods))
        early = self._run(general, trial, _FIRST_ITERATIONS)
        return None if self._cheapest_equivalent(early).family == POISSON.family else early

    def _uses_its_dropout(self, trial: Trial) -> bool:
        return self._cheapest_equivalent(trial).dropout == trial.candidate.likelihood.dropout

    def _cheapest_equivalent(self, trial: Trial) -> Likelihood:
        """Once the extra variance or the losses have vanished, a likelihood is faster without."""
        simpler = likelihood = trial.candidate.likelihood
        fitted = [solution.parameters for solution in trial.solutions]
        extra = max(likelihood.overdispersion(self._margins.typical, values) for values in fitted)
        if extra < _NEGLIGIBLE_VARIANCE:
            simpler = replace(simpler, family=POISSON.family)
        share = max(map(likelihood.share_lost, fitted))
        if likelihood.dropout.parameters and share < _NEGLIGIBLE_SHARE:
            simpler = replace(simpler, dropout=NEVER)
        return simpler if simpler in self._likelihoods else likelihood

    # The prior

    def _best_strength(
        self, best: Trial, directions: Sequence[int] = (1, -1), last: bool = False
    ) -> Trial:
        """Only the `last` tuning keeps the likelihood as it is, and tries the weakest prior."""
        if self._strength is not None:
            return best
        for direction in directions:
            start = best
            position = STRENGTHS.index(best.candidate.strength) + direction
            while (0 if last else 1) <= position < len(STRENGTHS):
                likelihood = best.candidate.likelihood if last else self._cheapest_equivalent(best)
                trial = self._trial(Candidate(likelihood, best.rank, STRENGTHS[position]), best)
                if trial.score > best.score + 0.1 * direction:  # A tie goes to the stronger.
                    break
                best, position = trial, position + direction
            if best is not start:
                break
        return best


def most_general(likelihoods: Sequence[Likelihood]) -> Likelihood:
    """The one to search with: the first that can explain zeros as lost, and counts as bursts."""
    return max(likelihoods, key=lambda likelihood: len(likelihood.parameters))


def _expects_as_well(trial: Trial, other: Trial) -> bool:
    same_total = abs(trial.expected_total / other.expected_total - 1) < _TOTAL_SLACK
    return same_total and trial.squared_error <= SQUARED_SLACK * other.squared_error
