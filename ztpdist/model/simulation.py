"""A simulated problem: true rates, counts drawn from them, and false zeros."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from ztpdist.checks import MAX_RANK, check_whole
from ztpdist.data.chunked import ChunkedCounts, Region
from ztpdist.data.counts import Counts, check_shape
from ztpdist.data.inputs import from_dense
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.model.generators import DEFAULTS, Generator
from ztpdist.model.noises import NoiseFunction
from ztpdist.model.samplings import Grid, Omega, Sampling, Tensor, check_fraction, seed_for
from ztpdist.plugins import Options, Plugin, PluginLoader, Reference

MAX_ENTRIES = 10**12

DRAWING = 1
"""Raise this, and a study's NUMERICS, with any change to the tensors that a setting draws."""


Truth = CPModel | DenseModel


class Estimated(Protocol):
    """Any estimator's result."""

    def rates(self) -> ArrayLike: ...

    def relative_error(self, truth: CPModel) -> float: ...


class Sampled(ABC):
    """A tensor of counts from which trusted sets are drawn. Its `identity` makes the seeds."""

    shape: tuple[int, ...]

    @property
    @abstractmethod
    def identity(self) -> int: ...

    @property
    @abstractmethod
    def slug(self) -> str: ...

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.shape)

    @property
    def content(self) -> int:
        """Changes whenever the counts would."""
        return self.identity

    @property
    def design(self) -> object:
        """The same for all its draws."""
        return self.identity

    @property
    def store(self) -> str:
        """The name under which a study keeps it."""
        return f"{self.slug}-{self.content % 16**12:012x}-v{DRAWING}.zarr"

    def omega(
        self, fraction: float, sampling: Sampling, replicate: int, tensors: Mapping[str, Tensor]
    ) -> Omega:
        """The entries that a replicate keeps. See `Sampling.draw` for `tensors`."""
        seed = seed_for(self.identity, "omega", fraction, sampling.seeded_as, replicate)
        return sampling.draw(self.shape, fraction, seed, tensors)

    def __str__(self) -> str:
        return self.slug


@dataclass(frozen=True, kw_only=True)
class Setting(Sampled):
    """All that fixes one pair of tensors: the rates M, and the counts X before any are lost.

    `rank`, `beta` and `alpha` are None where a user's generator keeps its own default.
    """

    generator: Generator
    noise: NoiseFunction
    shape: tuple[int, ...]
    rank: int | None
    beta: float | None
    alpha: float | None
    seed: int
    draw: int = 0

    def __post_init__(self) -> None:
        check_whole("rank", self.rank or 1, 1, MAX_RANK)
        check_whole("seed", self.seed, 0)
        check_whole("The number of entries", math.prod(check_shape(self.shape)), 1, MAX_ENTRIES)
        self.generator.check(self.shape, self.rank, self.beta, self.alpha)

    @cached_property
    def identity(self) -> int:
        """The noise is no part of it, so that noises are compared on the same rates and losses."""
        values = (self.shape, self.rank, self.beta, self.alpha, self.seed)
        return seed_for(self.generator.seeded_as, *values, *([self.draw] if self.draw else []))

    @cached_property
    def content(self) -> int:
        noise = [] if self.noise.is_poisson else [(self.noise.seeded_as, self.noise.version)]
        others = [*filter(None, [self.generator.version]), *noise]
        return seed_for(self.identity, *others) if others else self.identity

    @property
    def design(self) -> object:
        return self.generator, self.noise, self.shape, self.rank, self.beta, self.alpha

    @property
    def mean_rate(self) -> float:
        """Roughly, and for a user's generator a mere guess."""
        return ((self.beta or 0) + (self.alpha or 1)) / 2

    @property
    def numbers(self) -> dict[str, float]:
        values = {"rank": self.rank, "beta": self.beta, "alpha": self.alpha}
        return {name: value for name, value in values.items() if value is not None}

    def described(self) -> dict[str, object]:
        values = {**self.generator.declaration.defaults, **self.numbers}
        used = {
            name: values[name]
            for name in DEFAULTS
            if name in self.generator.asked and name in values
        }
        parts = {"generator": str(self.generator), "noise": str(self.noise)}
        return {**parts, "shape": self.shape, **used, "seed": self.seed, "draw": self.draw}

    @cached_property
    def slug(self) -> str:
        words = [file_name(self.generator.use), "x".join(map(str, self.shape))]
        words += [f"{name[0]}{value:g}" for name, value in self.numbers.items()]
        words += [] if self.noise.is_poisson else [file_name(self.noise.use)]
        return "-".join(words + ([f"d{self.draw}"] if self.draw else []))

    def draw_rates(self) -> Truth:
        return self.generator.draw(self.shape, self.numbers, seed_for(self.identity, "rates"))

    def counts_from(self, rates: Truth) -> Callable[[Region], np.ndarray]:
        """What gives each chunk of X. A user's noise is called here, on all the rates at once."""
        if self.noise.version:
            return self.noise.draw(rates.dense(), seed_for(self.identity, "counts")).__getitem__
        return partial(self._draw_chunk, rates)

    def _draw_chunk(self, rates: Truth, region: Region) -> np.ndarray:
        seed = [seed_for(self.identity, "counts"), *(span.start for span in region)]
        return self.noise.draw(rates_within(rates, region), seed)


def file_name(text: str) -> str:
    return re.sub(r"\W", ".", text)[:60]


def rates_within(truth: Truth, region: Region) -> np.ndarray:
    return truth.part(region).dense() if isinstance(truth, CPModel) else truth.rates[region]


def error_against(estimate: CPModel | Estimated, truth: Truth) -> float:
    """||estimate - truth|| / ||truth||, for a CP model or any estimator's result."""
    if isinstance(truth, CPModel):
        if isinstance(estimate, CPModel):
            return relative_error(estimate, truth)
        return estimate.relative_error(truth)
    rates = estimate.dense() if isinstance(estimate, CPModel) else np.asarray(estimate.rates())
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
        tensors = {"true_counts": lambda: self.true_counts, "true_rates": self.rates}
        return self.setting.omega(self.fraction, self.sampling, self.replicate, tensors)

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

    def relative_error(self, estimate: CPModel | Estimated) -> float:
        """||estimate - M|| / ||M||, for a CP model or the result of `fit` or `complete_matrix`."""
        return error_against(estimate, self.truth)

    @cached_property
    def _draw(self) -> Callable[[Region], np.ndarray]:
        return self.setting.counts_from(self.truth)


def simulate(
    shape: Sequence[int] | None = None,
    *,
    size: int | None = None,
    order: int | None = None,
    rank: int | None = None,
    beta: float | None = None,
    alpha: float | None = None,
    fraction: float = 1.0,
    generator: str | Options = "uniform",
    noise: str | Options = "poisson",
    sampling: str | Options = "exact",
    seed: int = 0,
    replicate: int = 0,
    draw: int = 0,
) -> Simulation:
    """Draw a problem. It is the one that a study with the same values fits.

    Args:
        shape: The size of each mode. Or give `size` (100) and `order` (3).
        rank: The rank of the rates: 5 by default.
        beta: The least rate, for the `uniform` generator: 1 by default.
        alpha: The greatest: 2.5 by default. The other generators have a mean rate midway between
            the two. For these three, your own generator's default takes the place of ours.
        fraction: The share of entries that are kept. The others become false zeros.
        generator: `uniform` is the paper's. `gamma`, `sparse` and `lognormal` are harder.
        noise: The distribution of the counts: `poisson`, `nb` or `bnb`.
        sampling: `exact` for a set of exactly that size, `bernoulli`, `runs` or `fibres`. This,
            `generator` and `noise` may be `module:function`, or have options, as in
            {"use": "runs", "length": 7}.
        seed: Fixes the rates and the counts.
        replicate: Redraws only which entries are kept.
        draw: Redraws the rates and the counts, as a study's `draws` does.

    Returns:
        The problem, with its true `rates()`, `true_counts`, `mask` and observed `counts`. Its
        `relative_error(fit)` scores a fit. For a tensor too large to hold, give its `chunked()` to
        `fit` in place of `counts`.
    """
    if shape is None:
        size = check_whole("size", 100 if size is None else size, 1)
        shape = (size,) * check_whole("order", 3 if order is None else order, 2, 32)
    elif size is not None or order is not None or np.ndim(shape) != 1:
        raise ValueError("Give either shape, as a list of sizes, or size and order.")
    check_fraction(fraction)
    sizes = tuple(check_whole("Each size in shape", size, 1) for size in shape)
    loader = PluginLoader()

    def found[P: Plugin](kind: type[P], given: str | Options) -> P:
        options = dict(given) if isinstance(given, Mapping) else {"use": given}
        files = tuple(np.atleast_1d(options.pop("files", ())).tolist())
        return kind.find(Reference(str(options.pop("use", None)), files), options, loader)

    rates, losses = found(Generator, generator), found(Sampling, sampling)
    losses.check(len(sizes))
    given = {
        "rank": None if rank is None else check_whole("rank", rank, 1),
        "beta": None if beta is None else float(beta),
        "alpha": None if alpha is None else float(alpha),
    }
    setting = Setting(
        generator=rates,
        noise=found(NoiseFunction, noise),
        shape=sizes,
        seed=check_whole("seed", seed, 0),
        draw=check_whole("draw", draw, 0),
        **rates.arguments(given),
    )
    replicate = check_whole("replicate", replicate, 0)
    return Simulation(setting, setting.draw_rates(), float(fraction), losses, replicate)
