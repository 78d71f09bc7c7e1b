"""Rates as other people's code returns them, checked and made into a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ztpdist.data.inputs import is_instance
from ztpdist.model.cp import CPModel, DenseModel

UNKNOWN_RANK = 0


def is_model(result: object) -> bool:
    """Whether it is rates and nothing else: an array, factors, or another library's tensor."""
    library = type(result).__module__.partition(".")[0]
    if library in ("pyttb", "tensorly") or isinstance(result, CPModel):
        return True
    if isinstance(result, Mapping):
        return False
    return hasattr(result, "__array__") or not (
        hasattr(result, "rates") or hasattr(result, "factors")
    )


def part_of(result: object, name: str) -> object:
    """A dictionary's item or an object's attribute, and None if there is none."""
    return result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)


def as_model(result: Any, shape: tuple[int, ...]) -> CPModel | DenseModel:
    """From dense rates, factors, a tensor of pyttb's or TensorLy's, or a dictionary or object that
    has one of those as `rates` or `factors`.

    An error's message completes the sentence "It returned ...".
    """
    if not is_model(result):
        result = _rates_or_factors(result)
    factors, weights = result.factors if isinstance(result, CPModel) else result, None
    # Other kinds of model have factors too, beside a core or the like that must not be dropped.
    if is_instance(result, "pyttb.ktensor"):
        factors, weights = result.factor_matrices, result.weights
    elif is_instance(result, "tensorly.cp_tensor.CPTensor"):
        weights, factors = result
    elif dense := getattr(result, "double", None) or getattr(result, "to_tensor", None):
        factors = result = dense()
    if isinstance(factors, tuple) and len(factors) == 2 and _are_matrices(factors[1]):
        weights, factors = factors
    if not _are_matrices(factors):
        rates = as_numbers(result)
        if rates.shape != shape:
            raise ValueError(f"rates of shape {rates.shape}, for counts of shape {shape}.")
        return DenseModel(rates, UNKNOWN_RANK)
    matrices = [as_numbers(factor) for factor in factors]
    found, rank = [matrix.shape for matrix in matrices], matrices[0].shape[1]
    if found != [(size, rank) for size in shape] or not rank:
        raise ValueError(f"factors of shapes {found}, for counts of shape {shape}.")
    if weights is not None:
        if np.shape(weights) != (rank,):
            raise ValueError(f"weights of shape {np.shape(weights)}, for {rank} components.")
        matrices[0] = matrices[0] * as_numbers(weights)
    return CPModel(tuple(matrices))


def _rates_or_factors(result: object) -> object:
    if (rates := part_of(result, "rates")) is not None:
        return rates() if callable(rates) else rates
    if (factors := part_of(result, "factors")) is None:
        raise ValueError(f"{describe_value(result)} with neither rates nor factors.")
    if part_of(result, "core") is not None:
        raise ValueError("factors with a core, which are no CP model. Return its rates too.")
    return (part_of(result, "weights"), factors) if _are_matrices(factors) else factors


def describe_value(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def _are_matrices(things: Any) -> bool:
    listed = isinstance(things, list | tuple) and len(things) > 0
    return listed and all(getattr(thing, "ndim", None) == 2 for thing in things)


def as_numbers(values: Any, expected: str = "rates or a list of factors") -> np.ndarray:
    try:
        array = np.ma.filled(values * 1.0, np.nan) if np.ma.isMA(values) else np.asarray(values)
    except ValueError, TypeError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{describe_value(values)}, not {expected}.")
    if not np.isfinite(array).all():
        raise ValueError("NaN or infinite values.")
    return np.array(array, float, order="C")
