"""The trusted set Omega: the entries whose counts are kept, while the others become false zeros."""

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Protocol

import numpy as np

from ztpdist.checks import check_whole, require_memory
from ztpdist.data.chunked import Edges, Region, regions, regular_edges
from ztpdist.model.returned import describe_value
from ztpdist.plugins import Plugin
from ztpdist.registry import Registry

SAMPLINGS: Registry[Sampling] = Registry("sampling", __name__)
CHUNK_CELLS = 2**20

type Tensor = Callable[[], np.ndarray]


def seed_for(*values: object) -> int:
    """A seed that depends on these values alone. Their `repr` must be stable."""
    return int.from_bytes(hashlib.blake2b(repr(values).encode(), digest_size=16).digest())


@dataclass(frozen=True)
class Grid:
    """Chunks of at most CHUNK_CELLS entries, cut across the longest modes. The shape fixes it."""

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
        """The number of entries in each chunk."""
        return np.asarray(math.prod(np.ix_(*map(np.diff, self.edges))))

    def assemble(self, chunk: Callable[[Region], np.ndarray], dtype: type) -> np.ndarray:
        require_memory(math.prod(self.shape) * 8, f"A dense tensor of shape {self.shape}")
        whole: np.ndarray = np.empty(self.shape, dtype)
        for region in regions(self.edges):
            whole[region] = chunk(region)
        return whole


def check_fraction(fraction: float) -> None:
    if not 0 < fraction <= 1:
        raise ValueError(f"A fraction must be above 0 and at most 1, not {fraction:g}.")


class Omega(Protocol):
    def within(self, region: Region) -> np.ndarray:
        """Which entries of one chunk of the grid belong to the set."""


@dataclass(frozen=True, kw_only=True)
class Sampling(Plugin):
    """Its function returns an array that is True where a count is kept.

    Attributes:
        independent: Whether it treats all entries alike, as the theorems assume.
        along_time: Whether it takes the last mode for time.
    """

    independent: bool = False
    along_time: bool = False

    kind, built_ins = "sampling", SAMPLINGS
    offered = ("true_counts", "true_rates", "fraction", "shape", "rng", "seed")

    def check(self, order: int) -> None:
        """A built-in one tries its options on a single entry, so bad ones stop a study early."""
        if not self.version:
            self.draw((1,) * order, 1.0, 0, {})

    def draw(
        self, shape: tuple[int, ...], fraction: float, seed: int, tensors: Mapping[str, Tensor]
    ) -> Omega:
        """`tensors` give the `true_counts` and the `true_rates`, should it ask for them."""
        dense = {name: tensor() for name, tensor in tensors.items() if name in self.asked}
        result = self.call(
            SimpleNamespace(shape=shape, fraction=fraction, seed=seed, **dense), seed
        )
        if isinstance(result, Uniform):
            return result
        with self.reading_result():
            kept = np.asarray(result) if hasattr(result, "shape") else result
            if not (isinstance(kept, np.ndarray) and (kept.dtype, kept.shape) == (bool, shape)):
                raise ValueError(
                    f"{describe_value(kept)}, not an array of bool with shape {shape}."
                )
        return Mask(kept)


@dataclass(frozen=True, eq=False)
class Mask:
    kept: np.ndarray

    def within(self, region: Region) -> np.ndarray:
        return self.kept[region]


@dataclass(frozen=True)
class Uniform:
    """A uniformly random set of entries, drawn chunk by chunk with a seed for each chunk."""

    grid: Grid
    fraction: float
    exact: bool
    seed: int

    def within(self, region: Region) -> np.ndarray:
        index = self.grid.index(region)
        shape = tuple(span.stop - span.start for span in region)
        size, wanted = math.prod(shape), int(self.chunk_counts[index])
        rng = np.random.default_rng([self.seed, 1, *index])
        chosen = np.zeros(size, bool)
        chosen[rng.choice(size, min(wanted, size - wanted), replace=False, shuffle=False)] = True
        return (chosen if wanted <= size - wanted else ~chosen).reshape(shape)

    @cached_property
    def chunk_counts(self) -> np.ndarray:
        """How many entries each chunk gives.

        An exact sample is a Bernoulli sample that is then topped up or thinned at random. That
        keeps it uniform, and unlike NumPy's hypergeometric draws it works past 10^9 entries.
        """
        rng, sizes = np.random.default_rng([self.seed, 0]), self.grid.sizes()
        counts = rng.binomial(sizes, self.fraction)
        if not self.exact:
            return counts
        missing = round(self.fraction * int(sizes.sum())) - int(counts.sum())
        ends = np.cumsum(sizes - counts if missing > 0 else counts)
        picks = rng.choice(ends[-1], abs(missing), replace=False, shuffle=False)
        moved = np.bincount(np.searchsorted(ends, picks, side="right"), minlength=len(ends))
        return counts + np.sign(missing) * moved.reshape(sizes.shape)


@Sampling.built_in(independent=True)
def exact(shape: tuple[int, ...], fraction: float, seed: int) -> Uniform:
    """Exactly that share of the entries."""
    return Uniform(Grid(shape), fraction, True, seed)


@Sampling.built_in(independent=True)
def bernoulli(shape: tuple[int, ...], fraction: float, seed: int) -> Uniform:
    """Each entry by its own chance."""
    return Uniform(Grid(shape), fraction, False, seed)


@Sampling.built_in(along_time=True)
def runs(
    shape: tuple[int, ...], fraction: float, rng: np.random.Generator, length: int = 5
) -> np.ndarray:
    """Loses runs of `length` entries along the last mode, with geometric gaps between them.

    Each fibre starts in the steady state, so every entry is kept with the chance `fraction`. Runs
    touch only where that is too small to leave an entry between them.
    """
    length = check_whole("The length of runs", length, 1, 2**31)
    if fraction == 1:
        return np.broadcast_to(True, shape)
    series, steps = math.prod(shape[:-1]), shape[-1]
    require_memory(series * (3 * steps + 40), f"Sampling runs in shape {shape}")
    gap = length * fraction / (1 - fraction)

    def gaps(*size: int) -> np.ndarray:
        return rng.geometric(1 / gap, size) if gap >= 1 else rng.random(size) < gap

    lost_at_first = rng.random(series) >= fraction
    start = np.where(lost_at_first, -rng.integers(length, size=series), np.maximum(gaps(series), 1))
    changes = np.zeros((series, steps + 1), np.int8)
    at_once = max(1, min(math.ceil(steps / (length + gap)), CHUNK_CELLS // series))
    while len(rows := np.flatnonzero(start < steps)):
        strides = length + gaps(len(rows), at_once)
        starts = start[rows, None] + np.cumsum(strides, axis=1) - strides
        changes[rows[:, None], starts.clip(0, steps)] += 1
        changes[rows[:, None], (starts + length).clip(0, steps)] -= 1
        start[rows] = starts[:, -1] + strides[:, -1]
    return (np.cumsum(changes[:, :-1], axis=1, dtype=np.int8) == 0).reshape(shape)


@Sampling.built_in()
def fibres(
    shape: tuple[int, ...], fraction: float, rng: np.random.Generator, mode: int = -1
) -> np.ndarray:
    """Keeps exactly that share of the fibres along a mode, and loses the others whole."""
    across = list(shape)
    across[check_whole("The mode of fibres", mode, -len(shape), len(shape) - 1)] = 1
    count = math.prod(across)
    require_memory(10 * count, f"Sampling fibres in shape {shape}")
    return np.broadcast_to(
        (rng.permutation(count) < round(fraction * count)).reshape(across), shape
    )
