"""How far off the sums of filled cells may be, from the posterior of the daily levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ztpdist.checks import tails
from ztpdist.data.cells import sums_by
from ztpdist.results.affected import AffectedCells
from ztpdist.results.timed_imputation import TimedImputation
from ztpdist.tags import stored_as

_DRAWS = 256  # They give a deviation to within 4%.


@stored_as("drift_errors")
class DriftErrors(NamedTuple):
    """The posterior of one regression. `drift` is by row and drift, and the rest by row and day.

    Attributes:
        noise: The variance with which each day was seen.
        shock: The variance of an unseen day about the level.
        slope: The deviation of the level that comes from doubt about the slopes.
    """

    drift: np.ndarray
    noise: np.ndarray
    shock: np.ndarray
    slope: np.ndarray

    def variance(
        self,
        row: int,
        days: np.ndarray,
        amounts: np.ndarray,
        starts: np.ndarray,
        normals: np.ndarray,
    ) -> np.ndarray:
        """That of some sums of a row's errors. Each is a run of `days`, from one of `starts`."""
        from ztpdist.engine.kernel.kalman import draw_errors

        errors = np.empty(normals.shape[1:])
        draw_errors()(self.noise[row].astype(float), self.drift[row].astype(float), normals, errors)
        errors = errors[days] + self.slope[row, days, None] * normals[-1, 0]
        return np.square(np.add.reduceat(amounts[:, None] * errors, starts)).mean(axis=1)


@stored_as("level_errors")
@dataclass(frozen=True, eq=False)
class LevelErrors:
    """The errors of each series' own level, and of those that its peers share.

    Attributes:
        rows: For each series, its row in `own`, or -1 if it had nothing to fit.
        groups: For each such row, its row in `shared`.
        blind: By row and day, how far the shared level is a guess, since the peers are silent too.
        within: The relative variance of a part of a day about its usual share.
        step_noise: A step's count of mean m has the variance m (1 + second) + m^2 first.
        burstiness: What multiplies Poisson's variance.
        lone_variance: The relative variance of all that is lost cell by cell.
    """

    rows: np.ndarray
    own: DriftErrors
    shared: DriftErrors
    groups: np.ndarray
    blind: np.ndarray
    within: float
    step_noise: tuple[float, float]
    burstiness: float
    lone_variance: float

    @classmethod
    def joined(cls, blocks: Sequence[LevelErrors], fitted: np.ndarray, count: int) -> LevelErrors:
        """Those of blocks, which together hold the `fitted` ones of `count` series."""
        rows = np.full(count, -1)
        rows[fitted] = np.arange(len(fitted))
        sizes = np.array([len(block.shared.drift) for block in blocks])
        firsts = np.cumsum(sizes) - sizes
        # Blocks in which all series are peers share one level, and so its errors.
        firsts[sizes == 1] = firsts[np.argmax(sizes == 1)]
        own, shared = (
            DriftErrors(*map(np.concatenate, zip(*errors, strict=True)))
            for errors in ([block.own for block in blocks], [block.shared for block in blocks])
        )
        groups = [block.groups + first for block, first in zip(blocks, firsts, strict=True)]
        means = {
            name: float(np.mean([getattr(block, name) for block in blocks]))
            for name in ("within", "burstiness", "lone_variance")
        }
        first, second = np.mean([block.step_noise for block in blocks], axis=0).tolist()
        blind = np.concatenate([block.blind for block in blocks])
        return cls(
            rows, own, shared, np.concatenate(groups), blind, step_noise=(first, second), **means
        )

    def spread(
        self,
        filled: TimedImputation,
        cells: AffectedCells,
        groups: np.ndarray,
        count: int,
        level: float,
    ) -> tuple[np.ndarray, float]:
        variance = self._variance(filled, cells, groups, count)
        # The levels' errors are those of logarithms.
        whole = sums_by(groups, cells.added, count) + 0.5
        variance = np.expm1((variance / whole**2).clip(max=9)) * whole**2
        variance += sums_by(groups, self.burstiness * cells.added + cells.doubt**2, count)
        lone = sums_by(np.where(cells.owners < 0, groups, -1), cells.added, count)
        return variance + self.lone_variance * lone**2, float(ndtri(tails(level)[1]))

    def of_cells(self, expected: np.ndarray, level: float) -> np.ndarray:
        from scipy.stats import nbinom

        mean, (dispersion, burstiness) = expected.clip(1e-12), self.step_noise
        size = 1 / (dispersion + burstiness / (mean + 0.05) + 1e-9)
        return np.array([nbinom.ppf(tail, size, size / (size + mean)) for tail in tails(level)])

    def _variance(
        self, filled: TimedImputation, cells: AffectedCells, groups: np.ndarray, count: int
    ) -> np.ndarray:
        """That of the sums of what is added to each group, from the errors of the levels."""
        days, day = filled.timeline.days, filled.timeline.day
        used = (cells.added > 0) & (groups >= 0) & (self.rows[cells.series] >= 0)
        dates = cells.series[used].astype(np.int64) * days + cells.step[used] // day
        keys, piece = np.unique(dates * count + groups[used], return_inverse=True)
        amount = np.bincount(piece, cells.added[used], len(keys))
        (series, date), total = np.divmod(keys // count, days), keys % count
        row, whole = self.rows[series], filled.daily_expected[series, date]
        each = self.own.shock[row, date] * amount * (amount / whole).clip(max=1) ** (day > 1)
        each += self.within * (whole - amount).clip(0)
        variance = np.bincount(total, each * amount, count).astype(float)
        guessed = amount * self.blind[row, date]
        for errors, rows, amounts in (
            (self.own, row, amount),
            (self.shared, self.groups[row], guessed),
        ):
            # Each row, sum and day once, in that order.
            used = amounts > 0.02 * amount
            keys, piece = np.unique(
                ((rows * count + total) * days + date)[used], return_inverse=True
            )
            weights, (pairs, dates) = np.bincount(piece, amounts[used]), np.divmod(keys, days)
            rows, sums = np.divmod(pairs, count)
            if errors is self.shared:
                variance += np.bincount(sums, weights**2 * errors.shock[rows, dates], count)
            for start, stop in pairwise([*_firsts(rows), len(rows)]):
                own, starts = slice(start, stop), _firsts(sums[start:stop])
                variance[sums[own][starts]] += errors.variance(
                    rows[start], dates[own], weights[own], starts, self._normals
                )
        return variance

    @cached_property
    def _normals(self) -> np.ndarray:
        shape = (self.own.drift.shape[1] + 1, self.blind.shape[1], _DRAWS)
        return np.random.default_rng(0).standard_normal(shape, np.float32)


def _firsts(numbers: np.ndarray) -> np.ndarray:
    """Where each run of equal numbers begins."""
    return np.flatnonzero(np.diff(numbers, prepend=-1))
