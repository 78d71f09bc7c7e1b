"""The log level of each series on each day, from its peers, the calendar and its own drift.

    level = the peers' mean + factors of the peers . loadings + calendar . slopes + drifts + shock

A series is never among its own peers, so what they say of it is a true prediction. Their gaps are
closed first, by a pilot: the same regression about one level that a group of peers shares.
Counts enter as working values, as in penalised quasi-likelihood (Breslow and Clayton 1993).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ztpdist.estimators.temporal.calendar import Calendar
from ztpdist.estimators.temporal.regression import Posterior, Regression

_PRIOR_COUNT = 3.0  # Up to about this count, noise hides the level, and Newton's step is safe.


class Peers(NamedTuple):
    """What the pilot found, as matrices like the counts.

    Attributes:
        shared: The level of each row's group.
        apart: Each row's distance from that.
        borrowed: The share of a cell's level that comes from its group, and not from its count.
        without: How far the group's level would move without this row.
        variance: That of the group's level without this row, above its least.
        blind: The share of that level which comes from other days, for want of peers on this one.
    """

    shared: np.ndarray
    apart: np.ndarray
    borrowed: np.ndarray
    without: np.ndarray
    variance: np.ndarray
    blind: np.ndarray


class Levels:
    """The model for the rows of a matrix of counts. Each `update` is a step of Newton's method.

    Attributes:
        groups: For each row, a number that it shares with its peers.
        level: The posterior mean, with each day's own shock.
        posterior: That of the level less `offset`, the peers' mean.
    """

    posterior: Posterior
    shared_posterior: Posterior
    peers: Peers
    offset: np.ndarray

    def __init__(
        self, level: np.ndarray, groups: np.ndarray, calendar: Calendar, factors: int, extra: int
    ) -> None:
        rows, days = level.shape
        self.level, self.groups, self._calendar = level, groups, calendar
        self._members = sparse.csr_array((np.ones(rows), (groups, np.arange(rows))))
        self._has_peers = (np.bincount(groups) > 1)[groups, None]
        self._factors = min(factors, max(rows - 2, 0), days // 2)
        octaves = np.frexp(np.arange(1 + self._factors))[1]
        octaves = np.append(octaves, [octaves[-1] + 1] * extra).astype(int)
        # A share of the day is near its usual one, but nothing is assumed of a series' size.
        kinds, least = calendar.kinds, float(calendar.values.shape[1] == 1)
        self.own = Regression.start(rows, np.append(kinds, kinds.max() + 1 + octaves), least)
        self.shared = Regression.start(self._members.shape[0], kinds, least)
        self._pilot = Regression.start(rows, kinds, least)
        self._apart = level.mean(axis=1, keepdims=True) - level.mean() + np.zeros(days)
        self._doubt = np.full(level.shape, 0.05)

    @property
    def variance(self) -> np.ndarray:
        """For each row, that of what changes from day to day."""
        return self.own.shock + self.own.drift[:, :1]

    @staticmethod
    def start(counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """A level that is the count's where that is large, and the row's mean where it is small."""
        mean = (counts.sum(axis=1, keepdims=True) + 0.5) / (exposure.sum(1, keepdims=True) + 0.5)
        return np.log(mean * (counts + _PRIOR_COUNT) / (mean * exposure + _PRIOR_COUNT))

    def update(
        self,
        counts: np.ndarray,
        exposure: np.ndarray,
        other: np.ndarray,
        extra: np.ndarray,
        passes: int,
    ) -> None:
        """An `exposure` of 0 hides a cell. `other` is any variance that is known besides."""
        mean = exposure * np.exp(self.level)
        seen = mean > 1e-12
        counting = np.divide(1, mean, np.full(mean.shape, np.inf), where=seen)
        excess = (counts - mean) / (mean + _PRIOR_COUNT)
        step = np.minimum(excess, 1) + np.log(excess.clip(1))
        z = self.level + np.where(seen, step * (1 + _PRIOR_COUNT / mean.clip(1e-12)), 0)

        for _ in range(passes):
            self.peers = self._complete(z, counting, other)
        weights = np.isfinite(counting).mean(axis=1) + 1e-6
        weights /= self._pilot.variances[:, [0, 1, 3]].sum(axis=1)  # All but the slowest drift.
        self.offset, regressors = self._regressors(weights[:, None], extra)
        variance = self.peers.variance
        self.posterior = self.own.fit(
            z - self.offset, counting, other + variance, regressors, passes
        )
        level = self.offset + self.posterior.shocked + variance * self.posterior.score
        ceiling = np.log((counts + 1) / exposure.clip(1e-300)).clip(self.level) + 1
        self.level = np.minimum(level, ceiling)

    def _complete(self, z: np.ndarray, counting: np.ndarray, other: np.ndarray) -> Peers:
        """One round of backfitting between the groups' levels and the rows' distances."""
        groups, members, calendar = self.groups, self._members, self._calendar
        weights = self._has_peers / (self._doubt + self._pilot.burstiness * counting + other)
        total = (members @ weights).clip(1e-300)
        mean = members @ (weights * (z - self._apart)) / total
        shared = self.shared_posterior = self.shared.fit(
            mean, 1 / total, 0.0, calendar.shared().of_rows(len(mean))
        )
        level = shared.shocked[groups]
        prior = (1 / (shared.left_out()[1] + self.shared.shock))[groups]
        precision = prior + (total[groups] - weights).clip(0)
        without = weights * (level + self._apart - z) / precision

        pilot = self._pilot.fit(z - level, counting, other, calendar.of_rows(len(z)))
        self._apart, self._doubt = pilot.fitted, pilot.shock + pilot.left_out()[1].clip(max=10)
        variance = (1 / precision - 1 / precision.max(axis=1, keepdims=True)) * self._has_peers
        borrowed, blind = 1 - pilot.shock / pilot.noise, prior / precision * self._has_peers
        return Peers(level, pilot.shocked, borrowed, without, variance, blind)

    def _regressors(
        self, weights: np.ndarray, extra: np.ndarray
    ) -> tuple[np.ndarray, Callable[[slice], np.ndarray]]:
        """The mean of each row's peers, and what gives all the regressors of some rows."""
        peers, groups, members = self.peers, self.groups, self._members

        def over_others(values: np.ndarray) -> np.ndarray:
            return (members @ values)[groups] - values

        apart = over_others(weights * peers.apart)
        apart += peers.without * over_others(weights * peers.borrowed)
        apart /= over_others(weights).clip(1e-12)
        offset = peers.shared + apart

        # Each factor is a contrast among the other rows, in which the group's level cancels.
        centred, scale = _centred(peers.apart), np.sqrt(weights / weights.mean())
        directions = _principal_directions(centred * scale, self._factors) * scale
        scores = directions.T @ centred
        spread = np.abs(scores).mean(axis=1).max(initial=1e-9)
        directions, scores = directions / spread, scores.T / spread
        leaning = np.array([members @ (d[:, None] * peers.borrowed) for d in directions.T])
        leaning = leaning.reshape(-1, members.shape[0], len(scores)).transpose(1, 2, 0)
        own, in_group = centred + peers.without * peers.borrowed, over_others(directions)
        calendar = self._calendar.of_rows(len(groups))

        def regressors(rows: slice) -> np.ndarray:
            factors = scores - directions[rows, None] * own[rows, :, None]
            factors += peers.without[rows, :, None] * leaning[groups[rows]]
            factors -= _centred(apart[rows])[..., None] * in_group[rows, None]
            parts = calendar(rows), _centred(offset[rows])[..., None], factors, extra[rows]
            return np.concatenate(parts, axis=2, dtype=np.float32)

        return offset, regressors


def _centred(matrix: np.ndarray) -> np.ndarray:
    return matrix - matrix.mean(axis=1, keepdims=True)


def _principal_directions(matrix: np.ndarray, count: int) -> np.ndarray:
    """The leading left singular vectors, by the random projections of Halko and others (2011)."""
    basis = matrix @ np.random.default_rng(0).standard_normal((matrix.shape[1], count + 4))
    for _ in range(2):
        basis = matrix @ (matrix.T @ np.linalg.qr(basis)[0])
    basis = np.linalg.qr(basis)[0]
    return basis @ np.linalg.svd(basis.T @ matrix, full_matrices=False)[0][:, :count]
