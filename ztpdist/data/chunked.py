"""Counts that are read one chunk at a time, so that the whole tensor is never in memory."""

from __future__ import annotations

import itertools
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
    window: tuple[int, int, int] | None = None
    labels: Labels | None = None
    all_known: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(edges[-1] for edges in self.edges)

    def chunks(self) -> Iterator[tuple[Region, Counts]]:
        return ((region, self.read(region)) for region in regions(self.edges))

    def at_least(self, threshold: int) -> ChunkedCounts:
        return replace(self, threshold=threshold)

    def slab(self, mode: int, start: int, stop: int) -> ChunkedCounts:
        """A promise of `Counts.slab`, which `load` keeps."""
        return replace(self, window=(mode, start, stop), labels=None)

    def load(self) -> Counts:
        mode, start, stop = self.window or (0, 0, self.shape[0])
        parts, coords = [], []
        for region in regions(self.edges):
            corner = np.array([span.start for span in region], np.int32)
            low, high = max(start, region[mode].start), min(stop, region[mode].stop)
            if low < high:
                chunk = self.read(region).at_least(self.threshold)
                parts.append(chunk.slab(mode, low - region[mode].start, high - region[mode].start))
                corner[mode] = low - start
                coords.append(parts[-1].coords + corner[:, None])
        return Counts(
            (*self.shape[:mode], stop - start, *self.shape[mode + 1 :]),
            np.concatenate(coords, axis=1),
            np.concatenate([part.values for part in parts]),
            rest_is_zero=parts[0].rest_is_zero,
            labels=self.labels,
        )


def has_unknown_cells(counts: Counts | ChunkedCounts) -> bool:
    if isinstance(counts, Counts):
        return not counts.rest_is_zero or counts.unknown > 0
    return not counts.all_known and any(has_unknown_cells(part) for _, part in counts.chunks())


def loaded(counts: Counts | ChunkedCounts) -> Counts:
    return counts.load() if isinstance(counts, ChunkedCounts) else counts
