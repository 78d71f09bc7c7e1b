"""Random rate tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from ztpdist.model.cp import CPModel, DenseModel
from ztpdist.model.returned import as_model
from ztpdist.plugins import Plugin
from ztpdist.registry import Registry

MAX_RATE = 1e9
DEFAULTS = {"rank": 5, "beta": 1.0, "alpha": 2.5}
"""The setting of Figure 2 in López, Dunlavy and Lehoucq."""

Shape = tuple[int, ...]
Rng = np.random.Generator

GENERATORS: Registry[Generator] = Registry("generator", __name__)


@dataclass(frozen=True, kw_only=True)
class Generator(Plugin):
    """Its function returns dense rates or a list of factors.

    Attributes:
        boxed: Whether its factors lie in `factor_range`, as the tensor theorems assume.
        in_blocks: Whether it cuts a matrix into `rank` equal blocks.
        minimax: The name of the theorem whose hard instances it draws.
    """

    boxed: bool = False
    in_blocks: bool = False
    minimax: str = ""

    kind, built_ins = "generator", GENERATORS
    offered = ("shape", "rank", "beta", "alpha", "rng")

    def check(
        self, shape: Shape, rank: int | None, beta: float | None, alpha: float | None
    ) -> None:
        """A user's function may mean anything by beta and alpha, so these rules are not for it."""
        if self.version or rank is None or beta is None or alpha is None:
            return
        if beta > alpha and "beta" in self.asked:
            raise ValueError(f"beta ({beta:g}) is above alpha ({alpha:g}).")
        if not (beta >= 0 and 0 < alpha <= MAX_RATE):
            raise ValueError(f"beta and alpha must be from 0 to {MAX_RATE:g}, with alpha above 0.")
        if self.in_blocks and (len(shape) != 2 or any(size % rank for size in shape)):
            raise ValueError(
                f"{self.title} needs a matrix whose sides are multiples of the rank, "
                f"not shape {shape} with rank {rank}."
            )

    def arguments(self, given: Mapping[str, float | None]) -> dict[str, Any]:
        """The rank, beta and alpha. One that is not given is None if the function has a default."""
        return {
            name: value
            if (value := given.get(name)) is not None or self.has_default(name)
            else ours
            for name, ours in DEFAULTS.items()
        }

    def draw(self, shape: Shape, given: Mapping[str, float], seed: int) -> CPModel | DenseModel:
        result = self.call(SimpleNamespace(shape=shape, **given), seed)
        with self.reading_result():
            rates = as_model(result, shape)
            if (rates.stack() if isinstance(rates, CPModel) else rates.rates).min() < 0:
                raise ValueError("negative values.")
            if self.version and not 0 < (greatest := rates.rate_range()[1]) <= MAX_RATE:
                raise ValueError(
                    f"rates up to {greatest:g}. The greatest must be from above 0 to {MAX_RATE:g}."
                )
        return rates


def factor_range(order: int, rank: int, beta: float, alpha: float) -> tuple[float, float]:
    """Factor entries in this range keep every rate between beta and alpha."""
    return (beta / rank) ** (1 / order), (alpha / rank) ** (1 / order)


@Generator.built_in(boxed=True)
def uniform(rng: Rng, shape: Shape, rank: int, beta: float, alpha: float) -> CPModel:
    """López, Dunlavy and Lehoucq, section 2.1."""
    low, high = factor_range(len(shape), rank, beta, alpha)
    return CPModel.from_stack(rng.uniform(low, high, (sum(shape), rank)), shape)


@Generator.built_in()
def gamma(rng: Rng, shape: Shape, rank: int, beta: float, alpha: float) -> CPModel:
    return _with_mean(rng.gamma(0.5, size=(sum(shape), rank)), shape, (beta + alpha) / 2)


@Generator.built_in()
def sparse(rng: Rng, shape: Shape, rank: int, beta: float, alpha: float) -> CPModel:
    size = (sum(shape), rank)
    return _with_mean(rng.gamma(2, size=size) * (rng.random(size) < 0.5), shape, (beta + alpha) / 2)


@Generator.built_in()
def lognormal(rng: Rng, shape: Shape, rank: int, beta: float, alpha: float) -> CPModel:
    return _with_mean(rng.lognormal(size=(sum(shape), rank)), shape, (beta + alpha) / 2)


@Generator.built_in(in_blocks=True, minimax="variance")
def block_variance(rng: Rng, shape: Shape, rank: int, beta: float, alpha: float) -> CPModel:
    """McRae and Davenport, section II-B: within each block, every row takes one of two values."""
    rows, columns = (np.repeat(np.eye(rank), size // rank, axis=0) for size in shape)
    levels = rng.choice([beta, alpha], (shape[0], 1))
    levels[:: shape[0] // rank] = alpha  # Keeps the rank, and the greatest rate, as stated.
    return CPModel((rows * levels, columns))


@Generator.built_in(in_blocks=True, minimax="missing")
def block_missing(rng: Rng, shape: Shape, rank: int, alpha: float) -> CPModel:
    return block_variance(rng, shape, rank, 0, alpha)


def _with_mean(stack: np.ndarray, shape: Shape, wanted: float) -> CPModel:
    for factor in CPModel.from_stack(stack, shape).factors:
        factor[0, ~factor.any(axis=0)] = 1  # An empty column would lower the rank.
    mean = CPModel.from_stack(stack, shape).weights().sum() / math.prod(shape)
    return CPModel.from_stack(stack * (wanted / mean) ** (1 / len(shape)), shape)
