"""Random rate tensors. A generator takes (rng, shape, rank, beta, alpha) and gives a CP model."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.model.cp import CPModel

MAX_RATE = 1e9

Shape = tuple[int, ...]
Generator = Callable[[np.random.Generator, Shape, int, float, float], CPModel]


def factor_range(order: int, rank: int, beta: float, alpha: float) -> tuple[float, float]:
    """Factor entries in this range keep every rate between beta and alpha."""
    return (beta / rank) ** (1 / order), (alpha / rank) ** (1 / order)


def _uniform(
    rng: np.random.Generator, shape: Shape, rank: int, beta: float, alpha: float
) -> CPModel:
    """López, Dunlavy and Lehoucq, section 2.1."""
    low, high = factor_range(len(shape), rank, beta, alpha)
    return CPModel.from_stack(rng.uniform(low, high, (sum(shape), rank)), shape)


def _with_mean(draw: Callable[[np.random.Generator, tuple[int, int]], np.ndarray]) -> Generator:
    """Factors from `draw`, scaled so that the mean rate is midway between beta and alpha."""

    def generate(
        rng: np.random.Generator, shape: Shape, rank: int, beta: float, alpha: float
    ) -> CPModel:
        stack = draw(rng, (sum(shape), rank))
        for factor in CPModel.from_stack(stack, shape).factors:
            factor[0, ~factor.any(axis=0)] = 1  # An empty column would lower the rank.
        mean = CPModel.from_stack(stack, shape).weights().sum() / math.prod(shape)
        return CPModel.from_stack(stack * ((beta + alpha) / 2 / mean) ** (1 / len(shape)), shape)

    return generate


def _block_diagonal(low_is_zero: bool) -> Generator:
    """McRae and Davenport, section II-B: within each block, every row takes one of two values."""

    def generate(
        rng: np.random.Generator, shape: Shape, rank: int, beta: float, alpha: float
    ) -> CPModel:
        rows, columns = (np.repeat(np.eye(rank), size // rank, axis=0) for size in shape)
        levels = rng.choice([0 if low_is_zero else beta, alpha], (shape[0], 1))
        levels[:: shape[0] // rank] = alpha  # Keeps the rank, and the greatest rate, as stated.
        return CPModel((rows * levels, columns))

    return generate


GENERATORS: dict[str, Generator] = {
    "uniform": _uniform,
    "gamma": _with_mean(lambda rng, size: rng.gamma(0.5, size=size)),
    "sparse": _with_mean(lambda rng, size: rng.gamma(2, size=size) * (rng.random(size) < 0.5)),
    "lognormal": _with_mean(lambda rng, size: rng.lognormal(size=size)),
    "block_variance": _block_diagonal(low_is_zero=False),
    "block_missing": _block_diagonal(low_is_zero=True),
}


def check_generator(generator: str, shape: Shape, rank: int, beta: float, alpha: float) -> None:
    check_choice("generator", generator, GENERATORS)
    if beta > alpha:
        raise ValueError(f"beta ({beta:g}) is above alpha ({alpha:g}).")
    if not (beta >= 0 and 0 < alpha <= MAX_RATE):
        raise ValueError(f"beta and alpha must be from 0 to {MAX_RATE:g}, with alpha above 0.")
    if generator.startswith("block") and (len(shape) != 2 or any(size % rank for size in shape)):
        raise ValueError(
            f"The generator {generator} needs a matrix whose sides are multiples of the rank, "
            f"not shape {shape} with rank {rank}."
        )
