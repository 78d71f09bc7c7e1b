"""Counts and the trusted set Omega, drawn chunk by chunk with a seed for each chunk."""

from __future__ import annotations

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.chunked import Edges, Region, regular_edges
from ztpdist.model.cp import CPModel

SAMPLINGS = ("exact", "bernoulli")
CHUNK_CELLS = 2**20


def seed_for(*values: object) -> int:
    """A seed that depends on these values alone. Their `repr` must be stable."""
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=16).digest())


@dataclass(frozen=True)
class Grid:
    """Chunks of at most CHUNK_CELLS cells, cut across the longest modes. The shape fixes it."""

    shape: tuple[int, ...]

    @cached_property
    def chunk(self) -> tuple[int, ...]:
        chunk = list(self.shape)
        for mode in sorted(range(len(chunk)), key=lambda mode: -chunk[mode]):
            others = math.prod(chunk) // chunk[mode]
            chunk[mode] = min(chunk[mode], max(1, CHUNK_CELLS // others))
        return tuple(chunk)

    @cached_property
    def edges(self) -> Edges:
        return regular_edges(self.shape, self.chunk)

    def index(self, region: Region) -> tuple[int, ...]:
        return tuple(span.start // step for span, step in zip(region, self.chunk, strict=True))

    def sizes(self) -> np.ndarray:
        """The number of cells in each chunk."""
        return np.asarray(math.prod(np.ix_(*map(np.diff, self.edges))))


def draw_counts(rates: CPModel, region: Region, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, *(span.start for span in region)])
    return rng.poisson(rates.part(region).dense())


def check_sampling(fraction: float, sampling: str) -> None:
    check_choice("sampling", sampling, SAMPLINGS)
    if not 0 < fraction <= 1:
        raise ValueError(f"A fraction must be above 0 and at most 1, not {fraction:g}.")


@dataclass(frozen=True)
class Omega:
    """A uniformly random set of cells: of an exact size, or with each cell in by its own chance."""

    grid: Grid
    fraction: float
    sampling: str
    seed: int

    def within(self, region: Region) -> np.ndarray:
        """Which cells of one chunk of the grid belong to the set."""
        index = self.grid.index(region)
        shape = tuple(span.stop - span.start for span in region)
        size, wanted = math.prod(shape), int(self.chunk_counts[index])
        rng = np.random.default_rng([self.seed, 1, *index])
        chosen = np.zeros(size, bool)
        chosen[rng.choice(size, min(wanted, size - wanted), replace=False, shuffle=False)] = True
        return (chosen if wanted <= size - wanted else ~chosen).reshape(shape)

    @cached_property
    def chunk_counts(self) -> np.ndarray:
        """How many cells each chunk gives.

        An exact sample is a Bernoulli sample that is then topped up or thinned at random. That
        keeps it uniform, and unlike NumPy's hypergeometric draws it works past 10^9 cells.
        """
        rng, sizes = np.random.default_rng([self.seed, 0]), self.grid.sizes()
        counts = rng.binomial(sizes, self.fraction)
        if self.sampling == "bernoulli":
            return counts
        missing = round(self.fraction * int(sizes.sum())) - int(counts.sum())
        ends = np.cumsum(sizes - counts if missing > 0 else counts)
        picks = rng.choice(ends[-1], abs(missing), replace=False, shuffle=False)
        moved = np.bincount(np.searchsorted(ends, picks, side="right"), minlength=len(ends))
        return counts + np.sign(missing) * moved.reshape(sizes.shape)
