"""The cells that a fit uses, where they are too many to gather in one process."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ztpdist.data.chunked import ChunkedCounts, Region, corner, loaded
from ztpdist.data.counts import Counts
from ztpdist.engine.margins import MarginStats
from ztpdist.engine.objective import TILE_CELLS, Objective, margins_of
from ztpdist.engine.placement import Placement
from ztpdist.engine.training_cells import FOLDS, VISITED_PER_POSITIVE, Fold, TrainingCells

GATHERED_UP_TO = 2**23  # Cells. Listing so many takes about a gigabyte.
_MOST_HELD_OUT = 1_000_000  # They are gathered in one process.


def training_cells(
    counts: Counts | ChunkedCounts, placement: Placement, rng: np.random.Generator
) -> TrainingCells:
    """Chunked counts are gathered if they are few, or nearly all zero."""
    if isinstance(counts, ChunkedCounts) and math.prod(counts.shape) > GATHERED_UP_TO:
        margins = margins_of(counts, placement)
        if GATHERED_UP_TO < margins.cells < VISITED_PER_POSITIVE * margins.positives:
            return TrainingChunks(counts, margins, placement)
    return TrainingCells(loaded(counts), placement, rng)


class TrainingChunks(TrainingCells):
    """Each chunk is read where it is used, and kept there at a byte or two for each cell."""

    def __init__(self, chunks: ChunkedCounts, margins: MarginStats, placement: Placement) -> None:
        self._chunks, self.margins, self._placement = chunks, margins, placement
        self.exact, self._unvisited = True, None

    @property
    def all_listed(self) -> bool:
        return False

    def objective(self, keep: np.ndarray | None = None) -> Objective:
        return Objective(self._part(0, 0.0, False), self._placement, tiles=True)

    def folds(self, rng: np.random.Generator) -> list[Fold]:
        seed, share = int(rng.integers(2**63)), min(1 / FOLDS, _MOST_HELD_OUT / self.margins.cells)
        held, tiles = self._part(seed, share, True), self._chunks.tiles(TILE_CELLS)
        parts = self._placement.run([held.within(tile).load for tile in tiles])
        coords = [
            part.coords + corner(tile)[:, None] for part, tile in zip(parts, tiles, strict=True)
        ]
        values = np.concatenate([part.values for part in parts])
        training = Objective(self._part(seed, share, False), self._placement, tiles=True)
        return [Fold(training, Counts(held.shape, np.hstack(coords), values, rest_is_zero=False))]

    def _part(self, seed: int, share: float, held: bool) -> ChunkedCounts:
        return replace(self._chunks, read=partial(_read, self._chunks.read, seed, share, held))


def _read(
    read: Callable[[Region], Counts], seed: int, share: float, held: bool, region: Region
) -> Counts:
    """A chunk's known cells: a random `share` of them if `held`, and otherwise the rest."""
    cells, rng = read(region).with_rest_listed(), np.random.default_rng([seed, *corner(region)])
    return cells.take((rng.random(len(cells.values), np.float32) < share) == held)
