"""The intervals of a fit along time of format 2, which measured its errors on replayed gaps."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ztpdist.checks import tails
from ztpdist.data.cells import runs_of
from ztpdist.results.affected import AffectedCells
from ztpdist.results.imputation import interval
from ztpdist.results.timed_imputation import TimedImputation
from ztpdist.tags import stored_as

_SUMMED = 2 ** np.arange(8)


class Pieces(NamedTuple):
    """Parts of gaps. Each lies in one series and one gap, and holds `cells` cells.

    Attributes:
        span: Numbers the gaps' times, so that simultaneous gaps share one.
        reach: The whole gap's length, as a share of the record's.
        one_sided: Whether the gap touches an end of the record.
    """

    series: np.ndarray
    span: np.ndarray
    reach: np.ndarray
    one_sided: np.ndarray
    cells: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(
        cls, gaps: np.ndarray, cells: np.ndarray, groups: np.ndarray, expected: np.ndarray
    ) -> tuple[Pieces, np.ndarray]:
        """Cut some `cells` of the gaps, given as flat indices, by group. Also each cell's piece."""
        steps = gaps.shape[1]
        row, start, stop = runs_of(gaps)
        gap = np.searchsorted(row * steps + start, cells, side="right") - 1
        keys, piece = np.unique(groups.astype(np.int64) * len(row) + gap, return_inverse=True)
        gap = keys % max(len(row), 1)
        sums = np.bincount(piece, minlength=len(keys)), np.bincount(piece, expected, len(keys))
        row, start, stop = row[gap], start[gap], stop[gap]
        span, ends = start * (steps + 1) + stop, (start == 0) | (stop == steps)
        return cls(row, span, (stop - start) / steps, ends, *sums), piece

    def terms(self) -> np.ndarray:
        """What the relative variance of each one's sum may be made of."""
        drift = np.where(
            self.one_sided, 4.0, 1.0
        )  # A random walk's, against one tied at both ends.
        return np.array(
            [drift, drift * self.reach**0.5, self.cells**-0.7, 1 / (self.expected + 0.5)]
        )


@stored_as("gap_errors")
@dataclass(frozen=True, eq=False)
class GapErrors:
    """As measured on replayed gaps.

    Attributes:
        variances: The weight of each of `Pieces.terms`.
        correlations: Between errors in one series, at one time, and anywhere.
        sample: The sizes of the errors, in units of their deviations.
        drift: The relative variance of all that lone false zeros hide.
    """

    variances: np.ndarray
    correlations: np.ndarray
    sample: np.ndarray
    drift: float

    def spread(
        self,
        filled: TimedImputation,
        affected: AffectedCells,
        groups: np.ndarray,
        count: int,
        level: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        filled, groups = filled.reading(affected.chosen), affected.in_tensor(groups, -1)
        fold = filled.timeline.fold
        group, added, doubt = fold(groups, -1), fold(filled.added, 0), fold(filled.doubt, 0)
        gaps, used = gaps_of(filled), (added > 0) & (group >= 0)
        cells = np.flatnonzero(used & gaps)
        pieces, piece = Pieces.of(gaps, cells, group.flat[cells], added.flat[cells])
        owner = np.zeros(len(pieces.cells), int)
        owner[piece] = group.flat[cells]
        variance, parts = self.of_sums(pieces, owner, count)
        doubts = np.bincount(piece, doubt.flat[cells], len(owner))
        variance += np.bincount(owner, doubts**2, count)
        rest, lone = used & ~gaps, used & fold((filled.owners < 0) & (filled.lost > 0), False)
        variance += np.bincount(group[rest], doubt[rest] ** 2 + added[rest], count)
        variance += self.drift * np.bincount(group[lone], added[lone], count) ** 2
        lit = fold(filled.blanks.counted > 0, False).any(axis=0)
        ends = (np.cumsum(lit) == 0) | (np.cumsum(lit[::-1])[::-1] == 0)
        if (dark := used & ends).any():
            totals = fold(filled.blanks.counted + filled.added, 0).sum(axis=0)[~ends]
            drift = _shared_drift(totals, filled.timeline.cycle, int(dark.any(axis=0).sum()))
            variance += drift * np.bincount(group[dark], added[dark], count) ** 2
        return variance, self.multipliers(parts, level)

    def of_sums(
        self, pieces: Pieces, groups: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each group of pieces, and how many equal ones it is in effect made of."""
        deviations = np.sqrt(self.variances @ pieces.terms()) * pieces.expected
        deviations *= np.sqrt(1 + 0.5 / pieces.expected.clip(1e-9))
        own, fourth = (np.bincount(groups, deviations**power, count) for power in (2, 4))
        together = [
            _cross_products(deviations, keys, groups, count)
            for keys in (pieces.series, pieces.span, 0 * groups)
        ]
        return own + self.correlations @ together, own**2 / (fourth + 1e-300)

    def of_cells(self, expected: np.ndarray, level: float) -> np.ndarray:
        """An interval for single counts."""
        variance = expected * (
            self.variances[3] + (self.variances[0] + self.variances[2]) * expected
        )
        return interval(expected, variance, float(self.multipliers(np.ones(1), level)[0])).round()

    def multipliers(self, parts: np.ndarray, level: float) -> np.ndarray:
        """The half-width of a central interval for a sum of `parts` errors, in their deviations."""
        widths = np.quantile(self._sums, np.ptp(tails(level)), axis=0)
        return np.interp(np.log(parts.clip(1)), np.log(_SUMMED), widths)

    @cached_property
    def _sums(self) -> np.ndarray:
        rng = np.random.default_rng(0)
        draws = rng.choice(np.append(self.sample, -self.sample), (4000, _SUMMED[-1]))
        return np.abs(draws.cumsum(axis=1)[:, _SUMMED - 1]) / np.sqrt(_SUMMED)


def gaps_of(filled: TimedImputation) -> np.ndarray:
    """As a matrix. A gap goes on through the cells in it that could have no count."""
    fold = filled.timeline.fold
    return fold(filled.missing > 0.5, False) | fold(~(filled.expected > 0), True)


def _shared_drift(totals: np.ndarray, cycle: int, steps: int) -> float:
    """The relative variance of the level that all series share, over so many steps to come."""
    width = max(min(steps, len(totals) // 4) // cycle, 1) * cycle
    running = np.append(0, totals.cumsum())
    sums = running[width:] - running[:-width]
    if len(sums) <= width:
        return 0.0
    before, after = sums[:-width], sums[width:]
    changes = (2 * (after - before)) ** 2 - 4 * (before + after)  # Less Poisson's noise.
    variance = changes.sum() / (np.square(before + after).sum() + 1)
    return float(np.clip(variance * max(steps / width, 1), 0, 1))


def _cross_products(
    values: np.ndarray, keys: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """For each group, the sum of the products of distinct values that share a key."""
    _, first, cluster = np.unique(
        keys.astype(np.int64) * count + groups, return_index=True, return_inverse=True
    )
    products = np.bincount(cluster, values) ** 2 - np.bincount(cluster, values**2)
    return np.bincount(groups[first], products, count).astype(float)
