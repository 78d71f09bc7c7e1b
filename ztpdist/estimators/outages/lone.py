"""Zeros that were lost on their own, outside any outage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ztpdist.engine.placement import Placement, Threads
from ztpdist.estimators.cp.selection import HeldOut
from ztpdist.estimators.outages.filling import Filler
from ztpdist.estimators.outages.finding import Record
from ztpdist.model.likelihoods import Likelihood
from ztpdist.results.fit import Fit

_NEGLIGIBLE = 1e-3
_CELLS_THAT_A_SHARE_IS_WORTH = 20
_MOST_SCORED = 20_000
_AS_GOOD = 1.5  # Standard errors.
_COST_OF_A_SHARE, _COST_OF_A_SPREAD = 5.0, 0.5  # In units of log-likelihood.


class Opinion(NamedTuple):
    """A likelihood, fitted to held-out counts about their predictions, and its loss on each."""

    losses: np.ndarray
    likelihood: Likelihood
    parameters: tuple[float, ...]

    @property
    def share(self) -> float:
        return self.likelihood.share_lost(self.parameters)

    @property
    def cost(self) -> float:
        shares, spreads = map(len, self.likelihood.split(self.parameters))
        return self.losses.sum() + _COST_OF_A_SHARE * shares + _COST_OF_A_SPREAD * spreads


def second_opinion(
    record: Record, held: HeldOut, among: Sequence[Likelihood], placement: Placement
) -> Opinion | None:
    """What each series' own levels say of the zeros, if they predict the held-out cells as well.

    A low-rank fit learns a step of time from the other series. Where those are few, or go their own
    ways, it cannot see a quiet spell coming, and takes its zeros as lost.
    """
    filler = Filler(record, rank=0, prior=None, seed=0, placement=Threads(1))
    places = record.timeline.unfold(np.arange(record.counts.size).reshape(record.counts.shape))
    folds, logs = [places[*fold.coords] for fold in held.folds], np.zeros(record.counts.size)
    for fold in folds:
        seen = record.usable
        seen.flat[fold] = False
        logs[fold] = np.mean(placement.run(filler.predictions(seen)), axis=0).flat[fold]
    some = slice(None, None, len(held.losses) // _MOST_SCORED + 1)
    scored = np.concatenate(folds)[some]
    counts, effort = (np.sum(record.usable * a, axis=1) for a in (record.counts, record.exposure))
    sizes = ((counts + 0.5) / (effort + record.exposure.mean(axis=1)))[
        scored // record.timeline.steps
    ]
    logs, due = logs[scored] - np.log(sizes), sizes * record.exposure.flat[scored]
    cells = record.counts.flat[scored], logs, due, record.at_risk.flat[scored]
    if not cells[0].any():
        return None
    best = min((_fitted(kind, *cells) for kind in among), key=lambda opinion: opinion.cost)
    excess = best.losses - held.losses[some]
    return best if excess.sum() < _AS_GOOD * excess.std() * len(excess) ** 0.5 else None


def _fitted(
    likelihood: Likelihood,
    counts: np.ndarray,
    logs: np.ndarray,
    exposure: np.ndarray,
    at_risk: np.ndarray,
) -> Opinion:
    """`logs` are the predictions' about each series' mean, which `exposure` includes. They are
    given a scale and a power, as they may be too low, too even or mostly noise."""
    from scipy.optimize import minimize

    specs = likelihood.parameters
    shares = np.array([spec.is_share for spec in specs], bool)
    natural = np.reshape([(spec.start, spec.low, spec.high) for spec in specs], (-1, 3)).T
    start, low, high = np.where(shares, logit(natural * shares), np.log(natural))
    centre = np.average(logs, weights=counts)
    logs, (distinct, repeats) = (logs - centre).clip(-12), np.unique(counts, return_counts=True)

    def unpacked(variables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = np.where(shares, expit(variables[2:]), np.exp(variables[2:]))
        return values, exposure * np.exp(variables[0] + variables[1] * logs)

    def loss(variables: np.ndarray) -> tuple[float, np.ndarray]:
        values, rates = unpacked(variables)
        own = likelihood.terms(rates, counts, at_risk, *values)
        rest = likelihood.count_terms(distinct, *values)
        pairs = zip(own.by_parameters, rest.by_parameters, strict=True)
        by_values = np.array([np.sum(a) + np.sum(repeats * b) for a, b in pairs])
        by_log = own.by_rate * rates
        gradient = [by_log.sum(), by_log @ logs, *by_values * values * (1 - values * shares)]
        return (np.sum(own.value) + repeats @ rest.value) / len(counts), np.divide(
            gradient, len(counts)
        )

    bounds = [(centre - 10, centre + 10), (0, 2), *zip(low, high, strict=True)]
    with np.errstate(all="ignore"):  # np.where computes the branch that it discards
        found = minimize(loss, [centre, 1, *start], jac=True, bounds=bounds, tol=0.01 / len(counts))
    values, rates = unpacked(found.x)
    losses = likelihood.negative_log(rates, counts, *values, trusted=~at_risk)
    return Opinion(losses, likelihood, tuple(values.tolist()))


def lost_chances(record: Record, fit: Fit, rates: np.ndarray) -> tuple[np.ndarray, bool]:
    """For each zero, in an outage or on its own. Also whether lone losses differ by series."""
    share = fit.lone_share
    lone, suspect, uneven = np.zeros(rates.shape), record.suspect & (rates > 0), False
    if share:
        void = fit.chance_of_zero((rates * record.exposure)[suspect])
        row, exposed = np.nonzero(suspect)[0], record.usable & record.at_risk
        shares = np.full(len(rates), share)
        for _ in range(8):
            lone[suspect] = shares[row] / (shares[row] + (1 - shares[row]) * void)
            if not uneven:
                scores = (lone - share) * exposed
                surprise = scores.sum(1) ** 2 / (np.square(scores).sum(1) + 3 * share * (1 - share))
                if not (uneven := bool(surprise.max() > 25 + 2 * np.log(len(rates)))):
                    break
            prior = _CELLS_THAT_A_SHARE_IS_WORTH
            shares = ((lone * exposed).sum(1) + prior * share) / (exposed.sum(1) + prior)
    lost = 1 - (1 - record.off) * (1 - lone)
    return lost * (suspect & (lost > _NEGLIGIBLE)), uneven
