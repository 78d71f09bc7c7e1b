"""One pass over the data, for all that a fit needs to know before it lays the cells out."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ztpdist.data.chunked import Region
from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.tally import tally

LISTED_COST = 6
"""A listed cell takes this many times the work of a cell in a dense layout."""

_SHARD_WORK = 2**20  # About a millisecond, which outweighs handing it to a thread.
_SHARD_WORK_PER_INDEX = 250  # Each shard returns a whole gradient, which must be worth its cost.
_MOST_SHARDS = 1024


@dataclass(frozen=True, eq=False)
class MarginStats:
    """Sums over the usable cells. The first four have an array of slices for each mode.

    Cells and counts are whole numbers, so it does not matter how the tensor was cut to sum them.
    """

    used: list[np.ndarray]
    exposure: list[np.ndarray]
    positive: list[np.ndarray]
    totals: list[np.ndarray]
    distinct_counts: np.ndarray
    multiplicities: np.ndarray
    rest_is_zero: bool

    @classmethod
    def of(cls, counts: Counts) -> MarginStats:
        used, exposure, positive, totals = [], [], [], []
        extra = (
            None
            if counts.exposure is None
            else np.where(counts.values >= 0, counts.exposure - 1, 0)
        )
        for index, size in zip(counts.coords, counts.shape, strict=True):
            listed, lost, above, total = tally(index, counts.values, size)
            used.append((float(counts.size // size) if counts.rest_is_zero else listed) - lost)
            exposure.append(
                used[-1] if extra is None else used[-1] + np.bincount(index, extra, size)
            )
            positive.append(above)
            totals.append(total)
        histogram = _histogram(np.fmax(counts.values, 0))
        return cls(used, exposure, positive, totals, *histogram, counts.rest_is_zero)

    @classmethod
    def join(
        cls, slabs: Sequence[MarginStats], places: Sequence[Region], shape: Sequence[int]
    ) -> MarginStats:
        """Those of a tensor, from those of its parts."""

        def joined(field: str) -> list[np.ndarray]:
            sums = [np.zeros(size) for size in shape]
            for slab, place in zip(slabs, places, strict=True):
                for total, span, part in zip(sums, place, getattr(slab, field), strict=True):
                    total[span] += part
            return sums

        distinct, inverse = np.unique(
            np.concatenate([slab.distinct_counts for slab in slabs]), return_inverse=True
        )
        repeats = np.bincount(inverse, np.concatenate([slab.multiplicities for slab in slabs]))
        sums = joined("used"), joined("exposure"), joined("positive"), joined("totals")
        return cls(*sums, distinct, repeats, slabs[0].rest_is_zero)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.used))

    @cached_property
    def cells(self) -> float:
        return float(self.used[0].sum())

    @cached_property
    def positives(self) -> float:
        return float(self.positive[0].sum())

    @cached_property
    def total(self) -> float:
        return float(self.totals[0].sum())

    @property
    def typical(self) -> float:
        """The mean of the positive counts."""
        return self.total / self.positives

    @cached_property
    def mean_exposure(self) -> float:
        return float(self.exposure[0].sum()) / self.cells

    @cached_property
    def work(self) -> float:
        """That of one evaluation, in dense cells."""
        return float(self._work(0).sum())

    @cached_property
    def mean_rate(self) -> float:
        return self.total / (self.cells * self.mean_exposure)

    def require_counts(self, threshold: int = 0) -> None:
        if not self.cells:
            raise ValueError("There is no usable cell: all are unknown, masked or left out.")
        if not self.positives:
            raise ValueError("No usable cell has a positive count, so every rate would be 0.")
        if self.distinct_counts[-1] == threshold:
            raise ValueError(
                f"No count is above {threshold}. A truncated likelihood sees only counts from "
                f"{threshold} up, and explains these best by rates of 0. Use method='auto' or "
                "'poisson', which see the zeros too."
            )

    def shard_spans(self, mode: int, costly: bool) -> list[tuple[int, int]]:
        """Cut `mode` into spans of about equal work.

        The cuts depend on the data alone, never on the threads or workers at hand, because they
        fix the order of summation and with it every digit of the result.
        """
        work = self._work(mode)
        ends = np.cumsum(work)
        least = _SHARD_WORK_PER_INDEX * sum(self.shape)
        count = 2 ** round(math.log2(max(ends[-1] / max(_SHARD_WORK, least), 1)))
        if ends[-1] > max(_SHARD_WORK / 3, least) / (4 if costly else 1):  # Worth a second thread.
            count = min(max(count, 2), _MOST_SHARDS)
        cuts = np.searchsorted(ends - work / 2, np.arange(1, count) * (ends[-1] / count))
        return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(work)})))

    def _work(self, mode: int) -> np.ndarray:
        listed, cells = self.used[mode], float(math.prod(self.shape) // self.shape[mode])
        if self.rest_is_zero:
            listed = np.minimum(listed, self.positive[mode] + cells - listed)
        return np.minimum(LISTED_COST * listed, cells)


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positive counts, and how often each occurs."""
    if values.max(initial=0) > max(len(values), 1000):
        distinct, repeats = np.unique(values[values > 0], return_counts=True)
    else:
        tally = np.bincount(values.astype(np.intp))[1:]
        distinct, repeats = np.flatnonzero(tally) + 1, tally[tally > 0]
    return distinct.astype(float), repeats.astype(float)
