"""The analyst's answers: what was down, and what the totals are with the losses put back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING

import numpy as np

from ztpdist.data.blanks import Blanks
from ztpdist.data.cells import sums_by
from ztpdist.data.groups import Grouping
from ztpdist.data.labels import Labels, Tensor

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputation(ABC):
    """Dense tensors of what was counted and what was not.

    Attributes:
        counts: NaN where unknown.
        expected: The mean true count. NaN where the exposure is unknown.
        lost: For each known cell, how far its expected count takes the place of its recorded one.
    """

    labels: Labels
    labelled: bool
    counts: np.ndarray
    blanks: Blanks
    expected: np.ndarray
    lost: np.ndarray

    @cached_property
    def missing(self) -> np.ndarray:
        """The share of a cell's expected count that is not in the data."""
        return self.blanks.share + self.lost

    @cached_property
    def kept(self) -> np.ndarray:
        """What was recorded, less what is replaced."""
        return self.blanks.counted * (1 - self.lost)

    @cached_property
    def added(self) -> np.ndarray:
        return np.nan_to_num(self._hidden)

    @cached_property
    def doubt(self) -> np.ndarray:
        """The deviation of `added` from doubt whether a zero is false, or what a blank row held.

        That may be off by as much as its own size.
        """
        odds = (1 - self.missing).clip(0) / self.missing.clip(1e-300)
        return self.added * np.sqrt(np.where(self.blanks.share > 0, odds.clip(max=1), odds))

    @property
    def _hidden(self) -> np.ndarray:
        return self.blanks.filled(self.expected) + self.lost * np.where(
            self.lost > 0, self.expected, 0
        )

    def false_zero_probability(self) -> Tensor:
        return self._labelled(
            np.where(np.isnan(self.counts), np.nan, self.lost), "false_zero_probability"
        )

    def completed(self) -> Tensor:
        return self._labelled(self.kept + self._hidden, "completed")

    def sums(self, groups: np.ndarray, count: int, level: float = 0.9) -> np.ndarray:
        """The observed and corrected totals of groups of cells, and the ends of their intervals.

        Those allow a suppressed count any value within its bounds. A group of -1 is left out.
        """
        blanks, bounded = self.blanks, np.where(self.blanks.bounded, groups, -1)
        observed, kept, added = (
            sums_by(groups, a, count) for a in (blanks.counted, self.kept, self.added)
        )
        guessed, least, most = (
            sums_by(bounded, a, count) for a in (self.added, blanks.least, blanks.most)
        )
        free = np.where(bounded < 0, groups, -1)
        low, high = self._interval(free, (added - guessed).clip(0), level)
        return np.array([observed, kept + added, kept + low + least, kept + high + most])

    def _labelled(self, array: np.ndarray, name: str) -> Tensor:
        return self.labels.attach(array, name) if self.labelled else array

    def totals(self, by: Sequence[str] | str | None = None, level: float = 0.9) -> pd.DataFrame:
        grouping = Grouping(self.labels, by)
        observed, total, low, high = self.sums(grouping.index, grouping.count, level)
        table = {"observed": observed.astype(np.int64), "total": total, "low": low, "high": high}
        notes = np.full(grouping.count, "", object)
        cells, groups = self._changeable(grouping.index)
        for text, doubtful in cells._doubts(observed[groups]):
            notes[np.bincount(groups[doubtful], minlength=len(notes)) > 0] += f"; {text}"
        kept = (total - sums_by(groups, cells.added, grouping.count)).clip(0)
        table["note"] = [note[2:] for note in notes]
        table["measured"] = np.divide(kept, total, np.ones(len(total)), where=total > 0)
        return grouping.table(table | self._more_totals(grouping))

    def _changeable(self, groups: np.ndarray) -> tuple[Imputation, np.ndarray]:
        """The cells whose totals may not be what was recorded, and their groups."""
        return self, groups

    def _more_totals(self, grouping: Grouping) -> dict[str, np.ndarray]:
        return {}

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Notes, each with the cells that call for it. `observed` is that of each cell's group."""
        return [
            ("rests on no known count", (observed == 0) & (self.added > 0) & (self.missing > 0.5)),
            (
                "includes a series with no known count",
                (observed > 0) & self._unfounded & (self.missing > 0.5),
            ),
            (
                "includes a series that never has a count",
                self._unfounded & (self.counts == 0) & (self.missing <= 0.5),
            ),
            ("includes suppressed counts", self.blanks.bounded),
            ("leaves out cells of unknown exposure", np.isnan(self.expected)),
        ]

    @cached_property
    def _unfounded(self) -> np.ndarray:
        """True in the slices that have no positive count."""
        positive = (self.blanks.counted > 0) | (self.blanks.least > 0)
        blank = (~positive.any(others, keepdims=True) for others in self._across_slices)
        return reduce(np.logical_or, blank, np.zeros(positive.shape, bool))

    def _interval(self, groups: np.ndarray, added: np.ndarray, level: float) -> np.ndarray:
        """Around what is added to each group. Cells of the group -1 are left out."""
        variance, multiplier = self._spread(groups, len(added), level)
        # A series with no count could be as large or as small as any other.
        blind = self._unfounded & (groups >= 0) & (self.blanks.share > 0)
        if blind.any():
            shares = np.bincount(groups[blind], self.added[blind], len(added))
            variance = variance + np.expm1(self._size_variance()) * shares**2
        return interval(added, variance, multiplier)

    def _size_variance(self) -> float:
        """That of the logarithm of a slice's mean count, in the mode where it is greatest."""
        known, counts = ~np.isnan(self.counts), np.nan_to_num(self.counts)
        means = (counts.sum(others) / known.sum(others).clip(1) for others in self._across_slices)
        return max(np.log(m[m > 0]).var() + 1 / np.count_nonzero(m) for m in means if not m.all())

    @property
    def _across_slices(self) -> list[tuple[int, ...]]:
        """For each kind of slice that has a size of its own, the modes that it runs along."""
        modes = range(self.counts.ndim)
        return [tuple(n for n in modes if n != mode) for mode in modes]

    @abstractmethod
    def _spread(
        self, groups: np.ndarray, count: int, level: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """The variance of what is added to each group, and the half-width in deviations."""


def interval(added: np.ndarray, variance: np.ndarray, multiplier: np.ndarray | float) -> np.ndarray:
    """For a sum of counts, taken as log-normal."""
    width = multiplier * np.sqrt(np.log1p(variance / (added + 0.5) ** 2))
    return ((added + 0.5) * np.exp([-width, width]) - 0.5).clip(0)
