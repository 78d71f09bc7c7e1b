"""The analyst's answers: what was down, and what the totals are with the losses put back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ztpdist.checks import require_memory, tails
from ztpdist.data.blanks import Blanks
from ztpdist.data.groups import Grouping
from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.results.errors import interval

if TYPE_CHECKING:
    import pandas as pd

    from ztpdist.results.fit import Fit


@dataclass(frozen=True, eq=False, kw_only=True)
class Ledger(ABC):
    """Dense tensors of what was counted and what was not.

    Attributes:
        counts: NaN where unknown.
        expected: The mean true count. NaN where the exposure is unknown.
        lost: For each zero, the probability that it is false.
    """

    labels: Labels
    labelled: bool
    counts: np.ndarray
    blanks: Blanks
    expected: np.ndarray
    lost: np.ndarray
    timeline: Timeline | None = None

    @cached_property
    def missing(self) -> np.ndarray:
        """The share of a cell's expected count that is not in the data."""
        return self.blanks.share + self.lost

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

    def false_zero_probability(self) -> Any:
        return self._labelled(
            np.where(np.isnan(self.counts), np.nan, self.lost), "false_zero_probability"
        )

    def completed(self) -> Any:
        return self._labelled(self.blanks.counted + self._hidden, "completed")

    def sums(self, groups: np.ndarray, count: int, level: float = 0.9) -> np.ndarray:
        """The observed and corrected totals of groups of cells, and the ends of their intervals.

        Those allow a suppressed count any value within its bounds.
        """
        used, blanks = groups >= 0, self.blanks
        bounded = used & blanks.bounded
        observed, added = (
            np.bincount(groups[used], a[used], count) for a in (blanks.counted, self.added)
        )
        guessed, least, most = (
            np.bincount(groups[bounded], a[bounded], count)
            for a in (self.added, blanks.least, blanks.most)
        )
        low, high = self._interval(np.where(bounded, -1, groups), (added - guessed).clip(0), level)
        return observed + np.array([0 * added, added, low + least, high + most])

    def _labelled(self, array: np.ndarray, name: str) -> Any:
        return self.labels.attach(array, name) if self.labelled else array

    def totals(self, by: Sequence[str] | str | None = None, level: float = 0.9) -> pd.DataFrame:
        grouping = Grouping(self.labels, by)
        observed, total, low, high = self.sums(grouping.index, grouping.count, level)
        table = {"observed": observed.astype(np.int64), "total": total, "low": low, "high": high}
        notes = np.full(grouping.count, "", object)
        for text, cells in self._doubts(observed[grouping.index]):
            notes[np.bincount(grouping.index[cells], minlength=len(notes)) > 0] += f"; {text}"
        return grouping.table(table | {"note": [note[2:] for note in notes]})

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        raise ValueError(
            "Outages are runs along time, and this fit has no time mode. Use the default method, "
            "and name the time modes with time= or --time."
        )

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
        positive = self.blanks.counted + self.blanks.least > 0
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
    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, Any]:
        """The variance of what is added to each group, and the half-width in deviations."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainLedger(Ledger):
    """For counts that are lost one by one.

    Attributes:
        variances: Of each true count.
        parameters: How many each slice has.
        drift: The relative variance that all the lost cells' rates share.
    """

    variances: np.ndarray
    parameters: int
    drift: float

    @classmethod
    def of(cls, fit: Fit, dense_expected: Callable[[], np.ndarray]) -> PlainLedger:
        require_memory(100 * fit.data.size, f"Totals over a tensor of shape {fit.shape}")
        expected, counts = dense_expected(), fit.data.to_numpy()
        return cls(
            labels=fit.labels or Labels.default(fit.shape),
            labelled=fit.labels is not None,
            counts=counts,
            blanks=Blanks.of(counts, fit.data.partial),
            expected=expected,
            lost=np.nan_to_num(np.asarray(fit.false_zero_probability())),
            variances=expected * (1 + fit.overdispersion(expected)),
            parameters=fit.rank,
            drift=shared_variance(fit),
        )

    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, Any]:
        groups = np.where(groups < 0, count, groups)

        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups.ravel(), np.nan_to_num(values).ravel(), count + 1)

        chance, mean = self.missing, self.expected
        variance = sums(chance * self.variances + self.doubt**2)
        variance += self.drift * sums(self.lost * mean) ** 2
        # Each slice's own level moves all that is added in it together.
        information = np.nan_to_num((1 - chance) * mean**2 / self.variances.clip(1e-300))
        for mode, size in enumerate(mean.shape):
            others = tuple(n for n in range(mean.ndim) if n != mode)
            along = np.arange(size).reshape([-1 if n == mode else 1 for n in range(mean.ndim)])
            keys, part = np.unique(groups * size + along, return_inverse=True)
            added, due = (np.bincount(part.ravel(), a.ravel()) for a in (self.added, information))
            whole = information.sum(others)[keys % size] + 1
            free = 1 + (self.parameters - 1) * (1 - due / whole)  # A part of a slice is less sure.
            variance += np.bincount(keys // size, added**2 * free / whole, count + 1)
        return variance[:-1], ndtri(tails(level)[1])


def shared_variance(fit: Fit) -> float:
    """The relative variance of all that lone false zeros hide, from doubt about their share."""
    share = fit.false_share
    if share < 1e-5:
        return 0.0
    cells = fit.data.with_rest_listed()
    expected, lost = fit.expected(cells), fit.chance_lost(cells)
    # Scores for the log odds of the share, and for the log of a factor on all the rates.
    by_scale = (cells.values - expected) / (1 + fit.overdispersion(expected)) * (1 - lost)
    scores = np.array([lost - share, by_scale])[:, expected > 0]
    gain = np.array([1 - share, 1])
    return float(min(gain @ np.linalg.solve(scores @ scores.T + 1e-6 * np.eye(2), gain), 3))
