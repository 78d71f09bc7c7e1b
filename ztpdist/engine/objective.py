"""The negative log-likelihood of a whole tensor, summed over its shards."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ztpdist.data.chunked import ChunkedCounts, corner, loaded, whole
from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.likelihood_pass import BY_PARAMETERS, VALUE
from ztpdist.engine.margins import MarginStats
from ztpdist.engine.placement import Placement
from ztpdist.engine.shard import Point, Shard
from ztpdist.model.likelihoods import Likelihood

TILE_CELLS = 2**20  # Enough that a task's work outweighs its scheduling.

_MOST_TILES = 1024  # Each returns arrays as long as the modes.


class Evaluation(NamedTuple):
    value: float
    gradient: np.ndarray
    by_parameters: np.ndarray


class Objective:
    """The usable cells of `counts`, laid out once for any number of ranks and likelihoods.

    The shards depend on the data alone, unless they are the `tiles` of chunked counts. Those are
    quicker to read, but the last digits of the result then follow the chunks. A `costly`
    one is for likelihoods with parameters, which take several times as long for each cell.
    """

    def __init__(
        self,
        counts: Counts | ChunkedCounts,
        placement: Placement,
        tiles: bool = False,
        costly: bool = False,
    ) -> None:
        self.margins = margins = margins_of(counts, placement)
        self.evaluations, shape = 0, counts.shape
        lead, all_of = int(np.argmax(shape)), whole(shape)
        if tiles and isinstance(counts, ChunkedCounts):
            parts = counts.tiles(TILE_CELLS)
        else:
            parts = [
                (*all_of[:lead], slice(*span), *all_of[lead + 1 :])
                for span in margins.shard_spans(lead, costly)
            ]
        self._evaluate = placement.hold(
            [partial(_shard, counts.within(part), shape, lead, corner(part)) for part in parts]
        )
        self._constants: dict[Likelihood, tuple[float, np.ndarray]] = {}

    def __call__(
        self,
        stack: np.ndarray,
        likelihood: Likelihood,
        parameters: Sequence[float] = (),
        dtype: type = np.float64,
        valued: bool = True,
    ) -> Evaluation:
        """Unless `valued`, the value is NaN, and the derivatives take about half the time."""
        self.evaluations += 1
        first, *others = self._evaluate(Point.at(stack, likelihood, parameters, dtype, valued))
        sums, grouped = first.sums, first.gradient.astype(float)
        for other in others:
            sums = sums + other.sums
            grouped += other.gradient
        gradient = grouped.transpose(1, 0, 2).reshape(len(stack) + 1, -1)[:-1, : stack.shape[1]]
        value, by_parameters = self._constants.get(likelihood) or self._count_terms(
            likelihood, parameters
        )
        return Evaluation(
            float(sums[VALUE]) + value if valued else math.nan,
            gradient,
            sums[BY_PARAMETERS:] + by_parameters,
        )

    def suits_single_precision(self, tolerance: float) -> bool:
        """Whether float32 rounding stays below the change in the objective that ends a fit.

        Its noise in the gradient promises a gain of about 1e-11 of the total count. The objective
        is at least about the number of positive counts.
        """
        margins = self.margins
        return (
            1e-11 * margins.total < tolerance * margins.positives
            and margins.distinct_counts[-1] < 2**20
        )

    def _count_terms(
        self, likelihood: Likelihood, parameters: Sequence[float]
    ) -> tuple[float, np.ndarray]:
        """The part that no rate changes. It is kept if no parameter changes it either."""
        terms = likelihood.count_terms(self.margins.distinct_counts, *parameters)
        repeats = self.margins.multiplicities
        value, *by = (np.sum(repeats * term) for term in (terms.value, *terms.by_parameters))
        if not any(map(np.ndim, terms.by_parameters)):
            self._constants[likelihood] = float(value), np.array(by)
        return float(value), np.array(by)


def margins_of(counts: Counts | ChunkedCounts, placement: Placement) -> MarginStats:
    if isinstance(counts, Counts):
        return MarginStats.of(counts)
    tiles = counts.tiles(max(TILE_CELLS, math.prod(counts.shape) // _MOST_TILES))
    parts = placement.run([partial(_margins, counts.within(tile)) for tile in tiles])
    return MarginStats.join(parts, tiles, counts.shape)


def _margins(slab: Counts | ChunkedCounts) -> MarginStats:
    return MarginStats.of(loaded(slab))


def _shard(
    slab: Counts | ChunkedCounts, shape: tuple[int, ...], lead: int, start: np.ndarray
) -> Shard:
    return Shard(loaded(slab), shape, lead, start)
