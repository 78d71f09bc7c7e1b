"""Counts that are read one chunk at a time, so that the whole tensor is never in memory."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels

Region = tuple[slice, ...]
Edges = tuple[tuple[int, ...], ...]
"""For each mode, where its chunks start, followed by its size."""


def regular_edges(shape: tuple[int, ...], chunk: tuple[int, ...]) -> Edges:
    return tuple((*range(0, size, step), size) for size, step in zip(shape, chunk, strict=True))


def regions(edges: Edges) -> Iterator[Region]:
    """Every chunk, in C order."""
    return itertools.product(*([slice(*pair) for pair in itertools.pairwise(e)] for e in edges))


@dataclass(frozen=True, eq=False)
class ChunkedCounts:
    """`read` gives the counts in one chunk. It is pickled, to run where the cells are needed.

    `all_known` promises that no cell is unknown, which saves reading them all to find out.
    """

    edges: Edges
    read: Callable[[Region], Counts]
    threshold: int = 0
    window: Region | None = None
    labels: Labels | None = None
    all_known: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(edges[-1] for edges in self.edges)

    def chunks(self) -> Iterator[tuple[Region, Counts]]:
        return ((region, self.read(region)) for region in regions(self.edges))

    def at_least(self, threshold: int) -> ChunkedCounts:
        return replace(self, threshold=threshold)

    def tiles(self, cells: int) -> list[Region]:
        """Whole chunks, joined into regions of up to about this many cells."""
        edges = list(self.edges)
        for mode in reversed(range(len(edges))):
            largest = math.prod(int(np.diff(cuts).max()) for cuts in edges)
            edges[mode] = (*edges[mode][: -1 : max(cells // largest, 1)], edges[mode][-1])
        return list(regions(tuple(edges)))

    def within(self, region: Region) -> ChunkedCounts:
        """A promise of `Counts.within`, which `load` keeps."""
        return replace(self, window=region, labels=None)

    def load(self) -> Counts:
        window = self.window or whole(self.shape)
        near = (
            cuts[bisect_right(cuts, span.start) - 1 : bisect_left(cuts, span.stop) + 1]
            for cuts, span in zip(self.edges, window, strict=True)
        )
        parts, coords, origin = [], [], corner(window)
        for region in regions(tuple(near)):
            low, high = (
                np.maximum(corner(region), origin),
                [min(a.stop, b.stop) for a, b in zip(region, window, strict=True)],
            )
            inside = tuple(
                map(
                    slice,
                    (low - corner(region)).tolist(),
                    (high - corner(region)).tolist(),
                    strict=True,
                )
            )
            parts.append(self.read(region).at_least(self.threshold).within(inside))
            coords.append(parts[-1].coords + (low - origin)[:, None])
        if len(parts) == 1:
            return parts[0].but(labels=self.labels)
        return Counts(
            tuple(span.stop - span.start for span in window),
            np.concatenate(coords, axis=1),
            np.concatenate([part.values for part in parts]),
            rest_is_zero=parts[0].rest_is_zero,
            labels=self.labels,
        )


def whole(shape: tuple[int, ...]) -> Region:
    return tuple(slice(0, size) for size in shape)


def corner(region: Region) -> np.ndarray:
    return np.array([span.start for span in region], np.int32)


def has_unknown_cells(counts: Counts | ChunkedCounts) -> bool:
    if isinstance(counts, Counts):
        return not counts.rest_is_zero or counts.unknown > 0
    return not counts.all_known and any(has_unknown_cells(part) for _, part in counts.chunks())


def loaded(counts: Counts | ChunkedCounts) -> Counts:
    return counts.load() if isinstance(counts, ChunkedCounts) else counts
