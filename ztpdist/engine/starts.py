"""Where a fit starts, and what becomes of the slices that the data says nothing about."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ztpdist.engine.survey import Survey
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import Likelihood


class Earlier(NamedTuple):
    """What an earlier fit found, perhaps under another likelihood."""

    parameters: Mapping[str, float] = {}
    share_lost: float = 0.0

    @classmethod
    def of(cls, likelihood: Likelihood, values: Sequence[float]) -> Earlier:
        return cls(likelihood.named(values), likelihood.share_lost(values))


def random_start(survey: Survey, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform factors, scaled so that the mean rate is the mean count."""
    stack = rng.random((sum(survey.shape), rank))
    mean = CPModel.from_stack(stack, survey.shape).weights().sum() / math.prod(survey.shape)
    return stack * (survey.mean_rate / mean) ** (1 / len(survey.shape))


def margin_start(survey: Survey, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Random variations on the slices' mean rates, which is far nearer where those are uneven."""
    due = np.concatenate(survey.exposure) * survey.mean_rate
    margins = (np.concatenate(survey.totals) + 1) / (due + 1)
    scale = (survey.mean_rate / rank) ** (1 / len(survey.shape))
    return margins[:, None] * rng.uniform(0.3, 1.7, (len(margins), rank)) * scale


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
    survey: Survey,
    likelihood: Likelihood,
    earlier: Earlier,
    given: Mapping[str, float],
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Parameters to start from, and factors rescaled to expect the same counts under them."""
    values = []
    for spec in likelihood.parameters:
        # Near zero a parameter's logarithm has no gradient, and could never come back.
        value = given.get(spec.name, max(earlier.parameters.get(spec.name, spec.start), 1e-3))
        values.append(min(max(value, spec.low), spec.high) if spec.name not in given else value)
    kept = 1 - likelihood.share_lost(values)
    scale = ((1 - earlier.share_lost) / kept) ** (1 / len(survey.shape))
    return stack * scale, tuple(values)


def given_start(init: Any, shape: tuple[int, ...], rank: int | None) -> np.ndarray:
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
    if isinstance(getattr(init, "weights", None), np.ndarray):
        stack *= init.weights ** (1 / len(shape))
    if not CPModel.from_stack(stack, shape).weights().any():
        raise ValueError("init gives a rate of zero everywhere, from which no fit can move.")
    return stack


def fill_empty_slices(model: CPModel, survey: Survey) -> tuple[np.ndarray, ...]:
    """Give each slice with no usable cell the mean row of the others, and return their indices."""
    for factor, used in zip(model.factors, survey.used, strict=True):
        if not used.all():
            factor[used == 0] = factor[used > 0].mean(axis=0)
    return tuple(np.flatnonzero(used == 0) for used in survey.used)
