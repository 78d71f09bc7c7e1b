"""The search for runs of lost counts, in each unit that could have failed.

A unit is one series, all the series that share some labels, or all there are. The series of a unit
are summed, and the sum is explained by a hidden Markov chain (see `engine.kernel.chain`). Larger
units go first, and what they explain is no evidence against smaller ones.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from ztpdist.engine.kernel import chain
from ztpdist.engine.placement import Placement
from ztpdist.estimators.outages.lapses import no_lapse
from ztpdist.estimators.outages.seasons import Season, from_the_others, seasonal

Unit = tuple[int, ...]
"""The series modes whose labels its members share."""

_ROUNDS = 7
_SURE, _RARE = 0.99, 0.01
_EVIDENCE, _EVIDENCE_EACH = 5.0, 0.4
"""The log-likelihood that a shared unit's lone losses must gain, in all and for each. With less,
they may only stand in for a dispersion that was put too low."""
_HIGHEST_CHANCES = np.array([0.5, 0.1, *[0.5 / chain.CLASSES] * chain.CLASSES])
_CELLS_IN_A_TASK = 50_000
_LOG_LEVELS = np.sinh(np.linspace(-2.7, 1.4, chain.LEVELS)) * 1.9
_LOWEST_JUMP = -4.5  # Any lower level is reached only by fading. A sudden stop is an outage.


def scan(
    counts: np.ndarray,
    exposure: np.ndarray,
    at_risk: np.ndarray,
    series_shape: tuple[int, ...],
    seasons: Sequence[Season],
    window: int,
    singles: bool,
    placement: Placement,
) -> Iterator[tuple[Unit, np.ndarray, int]]:
    """Each kind of unit, with the probability that each one is off at each step, and how many
    other zeros were all but surely lost on their own.

    `exposure` is 0 where a count is unknown or impossible, and `at_risk` False for trusted cells.
    `window` is as for `no_lapse`, and `singles` as for `Record.find_outages`.
    """
    shape, order = (*series_shape, counts.shape[1]), len(series_shape)
    counts, exposure, at_risk = (array.reshape(shape) for array in (counts, exposure, at_risk))
    sizes = counts.sum(-1, keepdims=True) / np.maximum(exposure.sum(-1, keepdims=True), 1e-30)
    exposure, running = (exposure * sizes).astype(np.float32), np.ones(shape, np.float32)
    for unit in units(series_shape):
        members = partial(np.sum, axis=tuple(set(range(order)) - set(unit)), keepdims=True)
        summed, whole = members(counts), members(exposure)
        told = members(exposure * running) / np.maximum(whole, 1e-30)
        parts = (summed, whole, told, members(~at_risk) == 0)
        sums, effort, evidence, risky = (part.reshape(-1, shape[-1]) for part in parts)
        chains = _Chains(sums, effort, evidence, risky, seasons, placement)
        off, others = chains.fit(summed.size < counts.size, singles, window)
        off = off.reshape(summed.shape)
        if (off > 0.5).any():
            running *= 1 - off
        yield unit, off, others


def units(shape: tuple[int, ...]) -> list[Unit]:
    modes = [mode for mode, size in enumerate(shape) if size > 1]
    sizes = {0, 1, len(modes) - 1, len(modes)} - {-1}
    return [unit for size in sorted(sizes) for unit in itertools.combinations(modes, size)]


class _Chains:
    """Expectation-maximisation over the series that have a count."""

    def __init__(
        self,
        counts: np.ndarray,
        exposure: np.ndarray,
        told: np.ndarray,
        at_risk: np.ndarray,
        seasons: Sequence[Season],
        placement: Placement,
    ) -> None:
        self._active, self._seasons, self._placement = counts.any(axis=1), seasons, placement
        self._counts, self._exposure, told, self._at_risk = (
            array[self._active] for array in (counts.astype(np.float32), exposure, told, at_risk)
        )
        self._told = np.where(self._counts > 0, 1, told).astype(np.float32)
        lengths = np.geomspace(3, max(counts.shape[1] / 3, 6), chain.CLASSES)
        self._exits = np.array([1 / lengths, 0.5 * lengths / lengths[-1]], np.float32)

    def fit(self, shared: bool, singles: bool, window: int) -> tuple[np.ndarray, int]:
        """In a `shared` unit, a step that is lost on its own is an outage too."""
        counts, (series, steps) = self._counts, self._counts.shape
        chances = np.tile([0.06, 0.003, *(0.005 * self._exits[0])], (series, 1))
        shares, spread = np.full(counts.shape, self._first_share()), np.array([0.2, 0.5])
        on = self._first_weights()
        for _ in range(_ROUNDS):
            exposure = self._exposure * self._told * on
            rates = seasonal(counts, exposure, self._seasons)
            expected = rates * self._exposure
            expected *= from_the_others(counts, rates * exposure, expected)
            small = 1 / (expected + 1)
            dispersion = (spread[0] + spread[1] * small).astype(np.float32)
            found, counted = self._smooth(expected, dispersion, chances, shares)
            off, lost = found[chain.OFF], found[chain.LOST]
            on = (1 - off - lost / np.maximum(self._told, 1e-6)).clip(0)

            running = (1 - off).sum(axis=1, keepdims=True)
            chances = _shrunk(counted, running, 1.0).clip(0.02 / counts.size, _HIGHEST_CHANCES)
            shares = _shares(lost, (1 - off) * self._told)
            spread = _spread(found[chain.EXCESS], found[chain.WEIGHT], small, dispersion)
        everywhere = np.zeros((self._active.size, steps), np.float32)
        # Lone losses of one series are left to the low-rank fit, unless they are rare and sure.
        sure = (1 - on > _SURE) & (singles or lost.sum() < _RARE * lost.size + 2)
        trials = (1 - off) * self._told
        evidence = np.vdot(trials, np.log1p(-shares)) - np.log1p(-lost.clip(max=_SURE)).sum()
        shown = shared and evidence > _EVIDENCE + _EVIDENCE_EACH * lost.sum()
        off = np.where(shown | sure, 1 - on, off)
        everywhere[self._active] = off * no_lapse(
            counts, self._exposure * self._told > 0, off, window
        )
        return everywhere.clip(0, 1), int(np.count_nonzero((lost > _SURE) & (off < 0.5)))

    def _first_share(self) -> float:
        """How often a count that makes a zero unlikely is followed by one."""
        after = (self._counts[:, :-1] >= 8) & (self._exposure[:, 1:] * self._told[:, 1:] > 0)
        return float(((self._counts[:, 1:][after] == 0).sum() + 0.3) / (after.sum() + 3))

    def _first_weights(self) -> np.ndarray:
        """A phase with no count at all that is no closure says nothing of its rate."""
        weights = np.where(self._counts > 0, np.float32(1), np.float32(0.3))
        for season in self._seasons:
            weights *= season.sums(self._counts)[:, season.phase] > 0
        return weights

    def _smooth(
        self, expected: np.ndarray, dispersion: np.ndarray, chances: np.ndarray, shares: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        # To the kernel, a trusted zero is a tiny positive count.
        counts = np.where(self._at_risk, self._counts, np.maximum(self._counts, 1e-6))
        cells = np.array([counts, expected, dispersion, self._told, shares], np.float32)
        rows = max(_CELLS_IN_A_TASK // counts.shape[1], 1)
        tasks = [
            partial(_smooth, cells[:, at : at + rows], self._exits, chances[at : at + rows])
            for at in range(0, len(counts), rows)
        ]
        found, counted = zip(*self._placement.run(tasks), strict=True)
        return np.concatenate(found, axis=1), np.concatenate(counted)


def _smooth(
    cells: np.ndarray, exits: np.ndarray, chances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    may_jump = _LOG_LEVELS >= _LOWEST_JUMP
    weights = np.exp(-0.7 * np.abs(_LOG_LEVELS)) * np.gradient(_LOG_LEVELS)
    landing = weights * may_jump
    grid = [np.exp(_LOG_LEVELS), landing / landing.sum(), may_jump, weights / weights.sum()]
    found, counted = np.empty(cells[:4].shape, np.float32), chances.astype(np.float32)
    given = np.ascontiguousarray(cells), np.array(grid, np.float32), exits
    chain.smooth()(*given, counted, found)
    return found, counted


def _shrunk(events: np.ndarray, trials: np.ndarray, prior: float) -> np.ndarray:
    """Each series' rate of events, drawn towards that of all by `prior` events' worth."""
    overall = (events.sum(axis=0) + 1e-9) / (trials.sum() + 1e-9)
    return (events + prior) / (trials + prior / overall)


def _shares(lost: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The chance of a lone loss, by series, and higher at steps where the others had many."""
    own = _shrunk(lost.sum(axis=1, keepdims=True), trials.sum(axis=1, keepdims=True), 5.0)
    expected = own * trials
    ratio = (lost.sum(axis=0) - lost + 0.3) / (expected.sum(axis=0) - expected + 0.3)
    return (own * ratio).clip(1e-7, np.maximum(own, 0.9))


def _spread(
    excess: np.ndarray, weight: np.ndarray, small: np.ndarray, dispersion: np.ndarray
) -> np.ndarray:
    """The dispersion of large counts, and what small ones add to it, by weighted least squares."""
    excess = np.minimum(excess, 30 * dispersion * weight + 30 * np.sqrt(weight))
    lean = weight * small
    normal = np.array([[weight.sum(), lean.sum()], [lean.sum(), np.vdot(lean, small)]], float)
    found = np.linalg.solve(
        normal * (1 + 0.01 * np.eye(2)) + 1e-9 * np.eye(2), [excess.sum(), np.vdot(excess, small)]
    )
    return found.clip([0.01, 0], [5, 20])
