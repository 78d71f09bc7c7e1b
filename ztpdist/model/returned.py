"""Rates as other people's code returns them, checked and made into a model."""

from typing import Any

import numpy as np

from ztpdist.data.inputs import is_instance
from ztpdist.model.cp import CPModel, DenseModel

UNKNOWN_RANK = 0


def as_model(result: Any, shape: tuple[int, ...]) -> CPModel | DenseModel:
    """From dense rates, factors, anything with `rates()`, or a tensor of pyttb's or TensorLy's.

    An error's message completes the sentence "It returned ...".
    """
    if callable(getattr(result, "rates", None)):
        result = result.rates()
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
        rates = _numbers(result)
        if rates.shape != shape:
            raise ValueError(f"rates of shape {rates.shape}, for counts of shape {shape}.")
        return DenseModel(rates, UNKNOWN_RANK)
    matrices = [_numbers(factor) for factor in factors]
    found, rank = [matrix.shape for matrix in matrices], matrices[0].shape[1]
    if found != [(size, rank) for size in shape] or not rank:
        raise ValueError(f"factors of shapes {found}, for counts of shape {shape}.")
    if weights is not None:
        if np.shape(weights) != (rank,):
            raise ValueError(f"weights of shape {np.shape(weights)}, for {rank} components.")
        matrices[0] = matrices[0] * _numbers(weights)
    return CPModel(tuple(matrices))


def describe_value(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"


def _are_matrices(things: Any) -> bool:
    listed = isinstance(things, list | tuple) and len(things) > 0
    return listed and all(getattr(thing, "ndim", None) == 2 for thing in things)


def _numbers(values: Any) -> np.ndarray:
    try:
        array = np.ma.filled(values * 1.0, np.nan) if np.ma.isMA(values) else np.asarray(values)
    except ValueError, TypeError:
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{describe_value(values)}, which is neither rates nor a list of factors.")
    if not np.isfinite(array).all():
        raise ValueError("NaN or infinite values.")
    return np.array(array, float, order="C")
