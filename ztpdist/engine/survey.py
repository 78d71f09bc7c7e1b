"""One pass over the data, for all that a fit needs to know before it lays the cells out."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.tally import tally

_SHARD_CELLS = 2**18
_SHARD_CELLS_PER_INDEX = 8  # Each shard returns a whole gradient, which must be worth its cost.
_MOST_SHARDS = 1024


@dataclass(frozen=True, eq=False)
class Survey:
    """Sums over the usable cells. The first three have an array of slices for each mode.

    Cells and counts are whole numbers, so it does not matter how the tensor was cut to sum them.
    """

    used: list[np.ndarray]
    positive: list[np.ndarray]
    totals: list[np.ndarray]
    distinct_counts: np.ndarray
    multiplicities: np.ndarray
    rest_is_zero: bool
    mean_exposure: float = 1.0

    @classmethod
    def of(cls, counts: Counts) -> Survey:
        unknown = np.isnan(counts.values)
        values = np.where(unknown, 0, counts.values) if unknown.any() else counts.values
        used, positive, totals = [], [], []
        for index, size in zip(counts.coords, counts.shape, strict=True):
            listed, lost, above, total = tally(index, counts.values, size)
            used.append((float(counts.size // size) if counts.rest_is_zero else listed) - lost)
            positive.append(above)
            totals.append(total)
        extra = 0 if counts.exposure is None else np.sum(counts.exposure[~unknown] - 1)
        return cls(
            used,
            positive,
            totals,
            *_histogram(values),
            counts.rest_is_zero,
            1 + extra / max(used[0].sum(), 1),
        )

    @classmethod
    def join(cls, slabs: Sequence[Survey], mode: int) -> Survey:
        """The survey of slabs that follow one another along `mode`."""
        if len(slabs) == 1:
            return slabs[0]

        def joined(field: str) -> list[np.ndarray]:
            by_mode = enumerate(zip(*(getattr(slab, field) for slab in slabs), strict=True))
            return [
                np.concatenate(parts) if n == mode else np.sum(parts, 0) for n, parts in by_mode
            ]

        distinct, inverse = np.unique(
            np.concatenate([slab.distinct_counts for slab in slabs]), return_inverse=True
        )
        repeats = np.bincount(inverse, np.concatenate([slab.multiplicities for slab in slabs]))
        sums = joined("used"), joined("positive"), joined("totals")
        return cls(*sums, distinct, repeats, slabs[0].rest_is_zero)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.used))

    @property
    def cells(self) -> float:
        return float(self.used[0].sum())

    @property
    def positives(self) -> float:
        return float(self.positive[0].sum())

    @property
    def total(self) -> float:
        return float(self.totals[0].sum())

    @property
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

    def shard_spans(self, mode: int) -> list[tuple[int, int]]:
        """Cut `mode` into spans of about equal work.

        The cuts depend on the data alone, never on the threads or workers at hand, because they
        fix the order of summation and with it every digit of the result.
        """
        work = self.used[mode]
        if self.rest_is_zero:
            unknown = float(math.prod(self.shape) // len(work)) - work
            work = np.minimum(work, self.positive[mode] + unknown)
        ends = np.cumsum(work)
        target = max(_SHARD_CELLS, _SHARD_CELLS_PER_INDEX * sum(self.shape))
        count = min(2 ** round(math.log2(max(ends[-1] / target, 1))), _MOST_SHARDS)
        if ends[-1] > target / 6:  # Worth a second thread.
            count = max(count, 2)
        cuts = np.searchsorted(ends - work / 2, np.arange(1, count) * (ends[-1] / count))
        return list(itertools.pairwise(sorted({0, *cuts.tolist(), len(work)})))


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positive counts, and how often each occurs."""
    if values.max(initial=0) > max(len(values), 1000):
        distinct, repeats = np.unique(values[values > 0], return_counts=True)
    else:
        tally = np.bincount(values.astype(np.intp))[1:]
        distinct, repeats = np.flatnonzero(tally) + 1, tally[tally > 0]
    return distinct.astype(float), repeats.astype(float)
