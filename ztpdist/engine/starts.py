"""Where a fit starts, and what becomes of the slices that the data says nothing about."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ztpdist.engine.margins import MarginStats
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood

_LEAST_OVERDISPERSION = 0.1  # At a start. Near zero, a parameter's logarithm has no gradient.
_LEAST_OF_START = 0.005  # For the same reason, the share of its usual start that one keeps.


class FittedLikelihood(NamedTuple):
    """An earlier fit's likelihood and parameters, from which another's can start."""

    likelihood: Likelihood
    values: Sequence[float]


def random_start(
    margins: MarginStats,
    rank: int,
    rng: np.random.Generator,
    earlier: FittedLikelihood | None = None,
) -> np.ndarray:
    """Uniform factors, scaled to expect the mean count, given the losses that `earlier` found."""
    stack = rng.random((sum(margins.shape), rank))
    mean = CPModel.from_stack(stack, margins.shape).weights().sum() / math.prod(margins.shape)
    return stack * (margins.mean_rate / _kept(earlier) / mean) ** (1 / len(margins.shape))


def margin_start(
    margins: MarginStats,
    rank: int,
    rng: np.random.Generator,
    earlier: FittedLikelihood | None = None,
) -> np.ndarray:
    """Random variations on the slices' mean rates, which is far nearer where those are uneven."""
    due = np.concatenate(margins.exposure) * margins.mean_rate
    levels = (np.concatenate(margins.totals) + 1) / (due + 1)
    scale = (margins.mean_rate / _kept(earlier) / rank) ** (1 / len(margins.shape))
    return levels[:, None] * rng.uniform(0.3, 1.7, (len(levels), rank)) * scale


def _kept(earlier: FittedLikelihood | None) -> float:
    return 1 - earlier.likelihood.share_lost(earlier.values) if earlier else 1.0


def resized_start(
    stack: np.ndarray, shape: tuple[int, ...], rank: int, rng: np.random.Generator
) -> np.ndarray:
    """A fit at another rank and the same total.

    New components are random variations on its margins. To lose one, the cheapest pair is merged.
    """
    old, order = stack.shape[1], len(shape)
    if rank == old:
        return stack
    weights, factors = CPModel.from_stack(stack, shape).normalized()
    if rank < old:
        return resized_start(_merged(weights, factors), shape, rank, rng)
    margins = np.concatenate([factor @ weights for factor in factors])[:, None] / weights.sum()
    added = margins * rng.uniform(0.1, 1.9, (len(stack), rank - old))
    columns = np.hstack([np.concatenate(factors), added])
    return columns * np.append(weights * old / rank, [weights.sum() / rank] * (rank - old)) ** (
        1 / order
    )


def _merged(weights: np.ndarray, factors: list[np.ndarray]) -> np.ndarray:
    overlaps = np.prod([np.sqrt(factor).T @ np.sqrt(factor) for factor in factors], axis=0)
    costs = (1 - overlaps) * weights  # In each pair, the later component is the lighter.
    costs[np.tril_indices(len(weights))] = np.inf
    keep, drop = np.unravel_index(costs.argmin(), costs.shape)
    masses, weights = np.concatenate(factors) * weights, weights.copy()
    masses[:, keep] += masses[:, drop]
    weights[keep] += weights[drop]
    return np.delete(masses * weights.clip(1e-300) ** (1 / len(factors) - 1), drop, axis=1)


def start_parameters(
    stack: np.ndarray,
    margins: MarginStats,
    likelihood: Likelihood,
    earlier: FittedLikelihood | None,
    given: Mapping[str, float],
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Parameters to start from, and factors rescaled to expect the same counts under them."""
    values = {spec.name: spec.start for spec in likelihood.parameters}
    if earlier is not None:
        # A family starts with about the earlier one's variance at a typical count.
        wanted = earlier.likelihood.overdispersion(margins.typical, earlier.values)
        usual = likelihood.overdispersion(margins.typical, [*values.values()])
        for spec in likelihood.family.parameters:
            values[spec.name] *= max(float(wanted), _LEAST_OVERDISPERSION) / float(usual)
        for name, value in earlier.likelihood.named(earlier.values).items():
            if name in values:
                values[name] = max(value, _LEAST_OF_START * values[name])
    zeros = 1 - margins.positives / margins.cells  # No more than these can have been lost.
    for spec in likelihood.parameters:
        highest = min(spec.high, zeros) if spec.is_share else spec.high
        values[spec.name] = max(min(values[spec.name], highest), spec.low)
    start = likelihood.ordered(values | dict(given))
    kept = 1 - likelihood.share_lost(start)
    return stack * (_kept(earlier) / kept) ** (1 / len(margins.shape)), start


def given_start(init: object, shape: tuple[int, ...], rank: int | None) -> np.ndarray:
    """A start from a list of factor matrices, an earlier fit or a pyttb ktensor."""
    matrices = getattr(init, "factor_matrices", getattr(init, "factors", init))
    if not isinstance(matrices, list | tuple | np.ndarray) or len(matrices) != len(shape):
        raise ValueError(f"init needs a list of {len(shape)} factor matrices, one for each mode.")
    factors = [np.array(matrix, float) for matrix in matrices]
    rank = rank or (factors[0].shape[-1] if factors[0].ndim else 1)
    for mode, (factor, size) in enumerate(zip(factors, shape, strict=True)):
        if factor.shape != (size, rank):
            raise ValueError(
                f"init[{mode}] has shape {factor.shape}, but a start of rank {rank} for counts "
                f"of shape {shape} needs {(size, rank)}."
            )
        if not np.all(np.isfinite(factor) & (factor >= 0)):
            raise ValueError(f"init[{mode}] has negative or non-finite entries.")
    stack = np.concatenate(factors)
    if isinstance(weights := getattr(init, "weights", None), np.ndarray):
        stack *= weights ** (1 / len(shape))
    if not CPModel.from_stack(stack, shape).weights().any():
        raise ValueError("init gives a rate of zero everywhere, from which no fit can move.")
    return stack


def fill_empty_slices(model: CPModel, margins: MarginStats) -> tuple[np.ndarray, ...]:
    """Give each slice with no usable cell the mean row of the others, and return their indices."""
    for factor, used in zip(model.factors, margins.used, strict=True):
        if not used.all():
            factor[used == 0] = factor[used > 0].mean(axis=0)
    return tuple(np.flatnonzero(used == 0) for used in margins.used)
