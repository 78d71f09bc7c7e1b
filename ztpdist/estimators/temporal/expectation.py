"""The expected count in every cell: a level for each day, shared out over ever finer parts of it.

    expected = exposure x the day's level x the part's share of the day x ... x the step's share

Each factor is the model of `levels`, fitted to the counts summed at its own resolution.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ztpdist.estimators.temporal.calendar import Calendar, Regressors
from ztpdist.estimators.temporal.levels import Levels

_DAILY_FACTORS, _FINER_FACTORS = 16, 4
_SHAPE_TIER = 2  # The shape of a day is read at this resolution, which for hours is the hour.
_BRANCHING = 4  # Hours are summed by four, and those sums make the day.
_MOST_PARTS = 7  # That make a day directly.


class Expectation:
    """Arrays are by series, step of the day and day, unless a method says otherwise."""

    def __init__(
        self,
        counts: np.ndarray,
        weights: np.ndarray,
        exposure: np.ndarray,
        groupings: Sequence[np.ndarray],
        regressors: Regressors,
    ) -> None:
        """All three are by series and step, as in `update`. `groupings` are ways to find peers."""
        self._days = len(regressors.short[0])
        counts, exposure = self._by_day(counts * weights), self._by_day(exposure)
        used, steps = exposure * self._by_day(weights), counts.shape[1]
        widths = [1]
        while steps > _MOST_PARTS * widths[0]:
            widths.insert(0, _BRANCHING * widths[0])
        self._widths = [steps, *widths] if steps > 1 else widths
        self._shape_tier = min(_SHAPE_TIER, len(self._widths) - 1)

        profile = (counts.sum((0, 2)) + 0.1) / (used.sum((0, 2)) + 0.1 * used.mean() + 1e-30)
        sizes = (counts.sum((1, 2)) + 0.5) / (used.sum(2) @ profile + 0.5)
        self._unit = (profile * np.exp(np.log(sizes).mean()))[:, None].astype(np.float32)
        self._base = exposure * self._unit
        self._groupings, self._regressors = groupings, regressors
        self._tiers: list[Levels] = []
        self._shocked = [self._summed(self._base, w) * 0 + 1 for w in self._widths]
        self._smooth = list(self._shocked)
        self.seen = np.ones((len(counts), self._days))
        """The share of each day's expected count that its usable cells hold."""

    @property
    def daily(self) -> Levels:
        return self._tiers[0]

    def update(self, counts: np.ndarray, weights: np.ndarray, passes: int) -> None:
        """One step for each resolution. `weights` are the chances that the cells are sound."""
        counts, weights = self._by_day(counts * weights), self._by_day(weights)
        for n, width in enumerate(self._widths):
            others = self._product([*self._shocked[:n], None, *self._smooth[n + 1 :]]) * self._base
            whole, exposure, sums = (
                self._summed(a, width).reshape(-1, self._days).astype(float)
                for a in (others, others * weights, counts)
            )
            seen = (exposure / whole.clip(1e-30)).clip(1e-9, 1)
            if n == len(self._tiers):
                self._tiers.append(self._start(n, sums, exposure))
            tier, shape = self._tiers[n], self._shocked[n].shape
            other = self._unseen_parts(n, others, weights).reshape(sums.shape)
            tier.update(sums, exposure, other, self._shape_of_day(n), 1 if n else passes)
            for factors, logs in (
                (self._shocked, tier.level),
                (self._smooth, tier.offset + tier.posterior.fitted),
            ):
                factors[n] = np.exp(logs.clip(-40, 40)).astype(np.float32).reshape(shape)
            if n == 0:
                self.seen, self.partly = seen, other
        for n in range(len(self._widths) - 1, 0, -1):
            self._share_out(n)

    def _unseen_parts(self, n: int, expected: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The variance of taking the usable cells of a bin for all of it, as its parts vary."""
        variance = np.zeros(self._shocked[n].shape)
        for m in range(n + 1, len(self._widths)):
            width, parts = self._widths[m], -(-self._widths[n] // self._widths[m])
            shares = []
            for cells in (expected, expected * weights):
                sums = self._summed(cells, width)
                whole = self._repeated(self._summed(sums, parts), parts, sums.shape[1])
                shares.append(sums / whole.clip(1e-30))
            each: np.ndarray | float = 0.05
            if m < len(self._tiers):
                each = self._tiers[m].variance.reshape(len(expected), -1, 1)
            variance += self._summed(np.square(shares[1] - shares[0]) * each, parts)
        return variance

    def _shape_of_day(self, n: int) -> np.ndarray:
        """How the peers' counts fall within each day, by row, day and part. It shows a holiday."""
        rows = len(self._tiers[n].level)
        if n or len(self._widths) == 1:
            return np.zeros((rows, self._days, 0))
        m = self._shape_tier
        if len(self._tiers) == 1:
            return np.zeros((rows, self._days, self._shocked[m].shape[1]))
        shared = self._tiers[m].peers.shared.reshape(self._shocked[m].shape)
        return (shared - shared.mean(axis=2, keepdims=True)).swapaxes(1, 2)

    def within(self, n: int = 0) -> float:
        """The relative variance that finer shocks give to a part of one bin at resolution `n`."""
        shocks = [float(np.median(tier.own.shock)) for tier in self._tiers[n + 1 :]]
        shocks += [0.05] * (len(self._widths) - n - 1 - len(shocks))
        return float(np.dot(shocks, self._widths[n + 1 :]) / self._widths[n])

    def shocks(self) -> float:
        """The relative variance that the shocks within a day give to one step."""
        return float(sum(np.median(tier.own.shock) for tier in self._tiers[1:]))

    def rates(self) -> np.ndarray:
        """By series and step, for an exposure of 1. Only a step's own shock is left out."""
        return self._by_step(self._product([*self._shocked[:-1], self._smooth[-1]]) * self._unit)

    def shares(self) -> np.ndarray:
        """By series and step: the rate at a daily level of 1, with no shock at all."""
        return self._by_step(self._product([None, *self._smooth[1:]]) * self._unit)

    def _start(self, n: int, counts: np.ndarray, exposure: np.ndarray) -> Levels:
        level, parts = Levels.start(counts, exposure), self._shocked[n].shape[1]
        short, long, covariates = self._regressors
        means = [self._covariate(c, self._widths[n]) for c in covariates]
        if n == 0:
            groups = min(self._groupings, key=lambda g: _unexplained(level, exposure > 0, g))
            shape = self._shocked[self._shape_tier].shape[1] if self._shape_tier else 0
            return Levels(level, groups, Calendar.of(short + long + means), _DAILY_FACTORS, shape)
        parent = np.arange(parts) * self._widths[n] // self._widths[n - 1]
        wider = [self._covariate(c, self._widths[n - 1])[:, parent] for c in covariates]
        apart = [own - whole for own, whole in zip(means, wider, strict=True)]
        groups = (self.daily.groups[:, None] * parts + np.arange(parts)).ravel()
        return Levels(level, groups, Calendar.of(short + apart), _FINER_FACTORS, 0)

    def _covariate(self, basis: np.ndarray, width: int) -> np.ndarray:
        """Its mean in each bin, with the busy steps counting for more: rain at night stops few."""
        starts, unit = np.arange(0, len(self._unit), width), self._unit[..., None]
        return np.add.reduceat(basis.swapaxes(1, 2) * unit, starts, 1) / np.add.reduceat(
            unit, starts
        )

    def _share_out(self, n: int) -> None:
        """Scale resolution `n` so that it moves no count from one wider bin to another."""
        width, wider = self._widths[n], self._widths[n - 1]
        weights = self._summed(self._base, width) + np.float32(1e-20)
        whole = self._summed(weights, -(-wider // width))
        for factors in (self._shocked, self._smooth):
            mean = self._summed(weights * factors[n], -(-wider // width)) / whole
            factors[n] = factors[n] / self._repeated(mean, -(-wider // width), weights.shape[1])

    def _product(self, factors: list[np.ndarray | None]) -> np.ndarray:
        product = np.ones((len(self._base), 1, self._days), np.float32)
        for factor, (wider, width) in zip(
            factors, pairwise([self._widths[0], *self._widths]), strict=True
        ):
            product = self._repeated(product, -(-wider // width), -(-self._widths[0] // width))
            product = product if factor is None else product * factor
        return product

    @staticmethod
    def _summed(cells: np.ndarray, width: int) -> np.ndarray:
        return (
            np.add.reduceat(cells, np.arange(0, cells.shape[1], width), 1) if width > 1 else cells
        )

    @staticmethod
    def _repeated(bins: np.ndarray, width: int, size: int) -> np.ndarray:
        return np.repeat(bins, width, axis=1)[:, :size]

    def _by_day(self, matrix: np.ndarray) -> np.ndarray:
        cells = matrix.reshape(len(matrix), self._days, -1).swapaxes(1, 2)
        return np.ascontiguousarray(cells, np.float32)

    @staticmethod
    def _by_step(cells: np.ndarray) -> np.ndarray:
        return cells.swapaxes(1, 2).reshape(len(cells), -1)


def _unexplained(level: np.ndarray, seen: np.ndarray, groups: np.ndarray) -> float:
    """How far each row's movements lie from the mean of the others in its group."""
    mean = (level * seen).sum(axis=1, keepdims=True) / seen.sum(axis=1, keepdims=True).clip(1)
    moves = np.array([(level - mean) * seen, seen])
    sums = np.zeros((2, groups.max() + 1, level.shape[1]))
    np.add.at(sums.swapaxes(0, 1), groups, moves.swapaxes(0, 1))
    others, count = sums[:, groups] - moves
    return float(np.sum(seen * (moves[0] - others / (count + 0.5)) ** 2))
