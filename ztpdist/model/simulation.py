"""A simulated problem: true rates, counts drawn from them, and false zeros."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ztpdist.checks import MAX_RANK, check_whole, require_memory
from ztpdist.data.chunked import ChunkedCounts, Region, regions
from ztpdist.data.counts import Counts, check_shape
from ztpdist.data.inputs import from_dense
from ztpdist.model.cp import CPModel, relative_error
from ztpdist.model.generators import GENERATORS, check_generator
from ztpdist.model.samplings import Grid, Omega, check_sampling, draw_counts, seed_for

MAX_CELLS = 10**12

DRAWING = 1
"""Raise this, and a study's NUMERICS, with any change to the tensors that a setting draws."""


class Sampled:
    """A tensor of counts from which trusted sets are drawn."""

    shape: tuple[int, ...]
    identity: Any
    slug: Any

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.shape)

    @property
    def store(self) -> str:
        """The name under which a study keeps it."""
        return f"{self.slug}-{self.identity % 16**12:012x}-v{DRAWING}.zarr"

    def omega(self, fraction: float, sampling: str, replicate: int) -> Omega:
        seed = seed_for(self.identity, "omega", fraction, sampling, replicate)
        return Omega(self.grid, fraction, sampling, seed)

    def __str__(self) -> str:
        return self.slug


@dataclass(frozen=True)
class Setting(Sampled):
    """All that fixes one pair of tensors: the rates M, and the counts X before any are lost."""

    generator: str
    shape: tuple[int, ...]
    rank: int
    beta: float
    alpha: float
    seed: int

    def __post_init__(self) -> None:
        check_whole("rank", self.rank, 1, MAX_RANK)
        check_whole("seed", self.seed, 0)
        check_whole("The number of cells", math.prod(check_shape(self.shape)), 1, MAX_CELLS)
        check_generator(self.generator, self.shape, self.rank, self.beta, self.alpha)

    @cached_property
    def identity(self) -> int:
        return seed_for(self.generator, self.shape, self.rank, self.beta, self.alpha, self.seed)

    @property
    def mean_rate(self) -> float:
        """Roughly."""
        return (self.beta + self.alpha) / 2

    def described(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def slug(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"{self.generator}-{shape}-r{self.rank}-b{self.beta:g}-a{self.alpha:g}"

    def draw_rates(self) -> CPModel:
        rng = np.random.default_rng(seed_for(self.identity, "rates"))
        return GENERATORS[self.generator](rng, self.shape, self.rank, self.beta, self.alpha)

    def draw_counts(self, rates: CPModel, region: Region) -> np.ndarray:
        return draw_counts(rates, region, seed_for(self.identity, "counts"))


def observe(
    read: Callable[[Region], np.ndarray], omega: Omega, knows_omega: bool, region: Region
) -> Counts:
    """One chunk of the counts, with those outside Omega unknown if Omega is known, or else zero."""
    counts, trusted = read(region), omega.within(region)
    return from_dense(counts, trusted) if knows_omega else from_dense(counts * trusted)


@dataclass(frozen=True, eq=False)
class Simulation:
    """Nothing dense is drawn until it is asked for."""

    setting: Setting
    truth: CPModel
    omega: Omega

    @property
    def factors(self) -> list[np.ndarray]:
        return list(self.truth.factors)

    def rates(self) -> np.ndarray:
        """M."""
        return self.truth.dense()

    @cached_property
    def true_counts(self) -> np.ndarray:
        """X, before any count was lost."""
        return self._assemble(self._draw, np.int64)

    @cached_property
    def mask(self) -> np.ndarray:
        """True on Omega."""
        return self._assemble(self.omega.within, bool)

    @cached_property
    def counts(self) -> np.ndarray:
        """What is observed: X on Omega, and false zeros elsewhere."""
        return self.true_counts * self.mask

    def chunked(self, oracle: bool = False) -> ChunkedCounts:
        """`counts` for `fit`, drawn as it reads them. With `oracle`, false zeros are unknown."""
        return ChunkedCounts(
            self.omega.grid.edges, partial(observe, self._draw, self.omega, oracle)
        )

    def relative_error(self, estimate: Any) -> float:
        """||estimate - M|| / ||M||, for a CP model or the result of `fit` or `complete_matrix`."""
        if isinstance(estimate, CPModel):
            return relative_error(estimate, self.truth)
        return estimate.relative_error(self.truth)

    def _draw(self, region: Region) -> np.ndarray:
        return self.setting.draw_counts(self.truth, region)

    def _assemble(self, draw: Callable[[Region], np.ndarray], dtype: type) -> np.ndarray:
        shape = self.setting.shape
        require_memory(math.prod(shape) * 8, f"A dense tensor of shape {shape}")
        whole: np.ndarray = np.empty(shape, dtype)
        for region in regions(self.omega.grid.edges):
            whole[region] = draw(region)
        return whole


def simulate(
    shape: Sequence[int] | None = None,
    *,
    size: int | None = None,
    order: int | None = None,
    rank: int = 5,
    beta: float = 1.0,
    alpha: float = 2.5,
    fraction: float = 1.0,
    generator: str = "uniform",
    sampling: str = "exact",
    seed: int = 0,
    replicate: int = 0,
) -> Simulation:
    """Draw a problem. It is the one that a study with the same values fits.

    Args:
        shape: The size of each mode. Or give `size` (100) and `order` (3).
        rank: The rank of the rates.
        beta: The least rate, for the `uniform` generator.
        alpha: The greatest. Unbounded generators have a mean rate midway between the two.
        fraction: The share of cells that are trusted. The others become false zeros.
        generator: `uniform` is the paper's. `gamma`, `sparse` and `lognormal` are harder.
        sampling: `exact` for a set of exactly that size, or `bernoulli`.
        seed: Fixes the rates and the counts.
        replicate: Redraws only the trusted set.
    """
    if shape is None:
        size = check_whole("size", 100 if size is None else size, 1)
        shape = (size,) * check_whole("order", 3 if order is None else order, 2, 32)
    elif size is not None or order is not None or np.ndim(shape) != 1:
        raise ValueError("Give either shape, as a list of sizes, or size and order.")
    check_sampling(fraction, sampling)
    sizes = tuple(check_whole("Each size in shape", size, 1) for size in shape)
    rank, seed = check_whole("rank", rank, 1), check_whole("seed", seed, 0)
    setting = Setting(generator, sizes, rank, float(beta), float(alpha), seed)
    omega = setting.omega(float(fraction), sampling, check_whole("replicate", replicate, 0))
    return Simulation(setting, setting.draw_rates(), omega)
