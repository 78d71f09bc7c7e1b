"""A simulated problem: true rates, counts drawn from them, and false zeros."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ztpdist.checks import MAX_RANK, check_whole
from ztpdist.data.chunked import ChunkedCounts, Region
from ztpdist.data.counts import Counts, check_shape
from ztpdist.data.inputs import from_dense
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.model.generators import Generator
from ztpdist.model.samplings import Grid, Omega, Sampling, check_fraction, seed_for
from ztpdist.plugins import PluginLoader

MAX_CELLS = 10**12

DRAWING = 1
"""Raise this, and a study's NUMERICS, with any change to the tensors that a setting draws."""


Truth = CPModel | DenseModel


@dataclass
class _SamplingOffer:
    shape: tuple[int, ...]
    fraction: float
    seed: int
    read: Callable[[], np.ndarray]

    @property
    def true_counts(self) -> np.ndarray:
        return self.read()


class Sampled:
    """A tensor of counts from which trusted sets are drawn. Its `identity` makes the seeds."""

    shape: tuple[int, ...]
    identity: Any
    slug: Any

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.shape)

    @property
    def content(self) -> int:
        """Changes whenever the counts would."""
        return self.identity

    @property
    def store(self) -> str:
        """The name under which a study keeps it."""
        return f"{self.slug}-{self.content % 16**12:012x}-v{DRAWING}.zarr"

    def omega(
        self, fraction: float, sampling: Sampling, replicate: int, read: Callable[[], np.ndarray]
    ) -> Omega:
        """`read` gives the true counts, should the sampling ask for them."""
        seed = seed_for(self.identity, "omega", fraction, sampling.seeded_as, replicate)
        return sampling.draw(_SamplingOffer(self.shape, fraction, seed, read))

    def __str__(self) -> str:
        return self.slug


@dataclass(frozen=True)
class Setting(Sampled):
    """All that fixes one pair of tensors: the rates M, and the counts X before any are lost."""

    generator: Generator
    shape: tuple[int, ...]
    rank: int
    beta: float
    alpha: float
    seed: int
    draw: int = 0

    def __post_init__(self) -> None:
        check_whole("rank", self.rank, 1, MAX_RANK)
        check_whole("seed", self.seed, 0)
        check_whole("The number of cells", math.prod(check_shape(self.shape)), 1, MAX_CELLS)
        self.generator.check(self.shape, self.rank, self.beta, self.alpha)

    @cached_property
    def identity(self) -> int:
        values = (self.shape, self.rank, self.beta, self.alpha, self.seed)
        return seed_for(self.generator.seeded_as, *values, *([self.draw] if self.draw else []))

    @cached_property
    def content(self) -> int:
        version = self.generator.version
        return seed_for(self.identity, version) if version else self.identity

    @property
    def mean_rate(self) -> float:
        """Roughly."""
        return (self.beta + self.alpha) / 2

    def described(self) -> dict[str, Any]:
        numbers = {name: getattr(self, name) for name in ("rank", "beta", "alpha", "seed", "draw")}
        return {"generator": str(self.generator), "shape": self.shape, **numbers}

    @cached_property
    def slug(self) -> str:
        generator, shape = file_name(self.generator.use), "x".join(map(str, self.shape))
        draw = f"-d{self.draw}" if self.draw else ""
        return f"{generator}-{shape}-r{self.rank}-b{self.beta:g}-a{self.alpha:g}{draw}"

    def draw_rates(self) -> Truth:
        return self.generator.draw(self, seed_for(self.identity, "rates"))

    def draw_counts(self, rates: Truth, region: Region) -> np.ndarray:
        seed = [seed_for(self.identity, "counts"), *(span.start for span in region)]
        return np.random.default_rng(seed).poisson(rates_within(rates, region))


def file_name(text: str) -> str:
    return re.sub(r"\W", ".", text)[:60]


def rates_within(truth: Truth, region: Region) -> np.ndarray:
    return truth.part(region).dense() if isinstance(truth, CPModel) else truth.rates[region]


def error_against(estimate: Any, truth: Truth) -> float:
    """||estimate - truth|| / ||truth||, for a CP model or any estimator's result."""
    is_model = isinstance(estimate, CPModel)
    if isinstance(truth, CPModel):
        return relative_error(estimate, truth) if is_model else estimate.relative_error(truth)
    rates = estimate.dense() if is_model else np.asarray(estimate.rates())
    return math.sqrt(np.square(rates - truth.rates).sum() / np.square(truth.rates).sum())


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
    truth: Truth
    fraction: float
    sampling: Sampling
    replicate: int

    @cached_property
    def omega(self) -> Omega:
        drawn = (self.fraction, self.sampling, self.replicate)
        return self.setting.omega(*drawn, lambda: self.true_counts)

    @property
    def factors(self) -> list[np.ndarray]:
        if not isinstance(self.truth, CPModel):
            raise ValueError(f"{self.setting.generator.title} gives dense rates, not factors.")
        return list(self.truth.factors)

    def rates(self) -> np.ndarray:
        """M."""
        return self.truth.dense()

    @cached_property
    def true_counts(self) -> np.ndarray:
        """X, before any count was lost."""
        return self.setting.grid.assemble(self._draw, np.int64)

    @cached_property
    def mask(self) -> np.ndarray:
        """True on Omega."""
        return self.setting.grid.assemble(self.omega.within, bool)

    @cached_property
    def counts(self) -> np.ndarray:
        """What is observed: X on Omega, and false zeros elsewhere."""
        return self.true_counts * self.mask

    def chunked(self, oracle: bool = False) -> ChunkedCounts:
        """`counts` for `fit`, drawn as it reads them. With `oracle`, false zeros are unknown."""
        return ChunkedCounts(
            self.setting.grid.edges, partial(observe, self._draw, self.omega, oracle)
        )

    def relative_error(self, estimate: Any) -> float:
        """||estimate - M|| / ||M||, for a CP model or the result of `fit` or `complete_matrix`."""
        return error_against(estimate, self.truth)

    @property
    def _draw(self) -> Callable[[Region], np.ndarray]:
        return partial(self.setting.draw_counts, self.truth)


def simulate(
    shape: Sequence[int] | None = None,
    *,
    size: int | None = None,
    order: int | None = None,
    rank: int = 5,
    beta: float = 1.0,
    alpha: float = 2.5,
    fraction: float = 1.0,
    generator: str | Mapping[str, Any] = "uniform",
    sampling: str | Mapping[str, Any] = "exact",
    seed: int = 0,
    replicate: int = 0,
    draw: int = 0,
) -> Simulation:
    """Draw a problem. It is the one that a study with the same values fits.

    Args:
        shape: The size of each mode. Or give `size` (100) and `order` (3).
        rank: The rank of the rates.
        beta: The least rate, for the `uniform` generator.
        alpha: The greatest. Unbounded generators have a mean rate midway between the two.
        fraction: The share of cells that are trusted. The others become false zeros.
        generator: `uniform` is the paper's. `gamma`, `sparse` and `lognormal` are harder.
        sampling: `exact` for a set of exactly that size, `bernoulli`, `runs` or `fibres`. This and
            `generator` may be `module:function`, or have options: {"use": "runs", "length": 7}.
        seed: Fixes the rates and the counts.
        replicate: Redraws only the trusted set.
        draw: Redraws the rates and the counts, as a study's `draws` does.
    """
    if shape is None:
        size = check_whole("size", 100 if size is None else size, 1)
        shape = (size,) * check_whole("order", 3 if order is None else order, 2, 32)
    elif size is not None or order is not None or np.ndim(shape) != 1:
        raise ValueError("Give either shape, as a list of sizes, or size and order.")
    check_fraction(fraction)
    sizes = tuple(check_whole("Each size in shape", size, 1) for size in shape)
    rank, seed = check_whole("rank", rank, 1), check_whole("seed", seed, 0)
    loader = PluginLoader()

    def found(kind: Any, given: Any) -> Any:
        options = dict(given) if isinstance(given, Mapping) else {"use": given}
        return kind.find(str(options.pop("use", None)), options, loader)

    values = (sizes, rank, float(beta), float(alpha), seed, check_whole("draw", draw, 0))
    setting, chosen = Setting(found(Generator, generator), *values), found(Sampling, sampling)
    chosen.check(len(sizes))
    replicate = check_whole("replicate", replicate, 0)
    return Simulation(setting, setting.draw_rates(), float(fraction), chosen, replicate)
