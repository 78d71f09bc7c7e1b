"""Special functions for the families, in forms that lose no digits and that the kernels run."""

from typing import Any

import numpy as np
from scipy.special import digamma, gammaln

Values = Any
"""A NumPy array, a number, or the kernels' stand-in for an array."""


def truncation_lift(rate: Values) -> Values:
    """1 / (1 - e^-m) - 1 / m, which rises from 1/2 to 1."""
    square = rate * rate
    series = 1 / 2 + rate * (1 / 12 + square * (-1 / 720 + square * (1 / 30240)))
    nonzero = -np.expm1(-rate)
    return np.where(rate < 0.05, series, (rate - nonzero) / (rate * nonzero))


def log_ratio(top: Values, bottom: Values, difference: Values) -> Values:
    """log(top / bottom), accurate both near 1 and far from it."""
    size = np.log1p(np.maximum(difference, -difference) / np.minimum(top, bottom))
    return np.where(difference < 0, -size, size)


def stirling_parts(z: Values) -> tuple[Values, Values, Values]:
    """(a, b, slope) with `stirling_gap` = a - log(b) / 2 + a constant, in a form the kernels run.

    The series is taken at z + 4, where it is good to 1e-9, and stepped back down.
    """
    inverse, first = 1 / (z + 4), 1 / z
    square, step = inverse * inverse, np.log1p(4 * first)
    series = 1 / 12 + square * (
        -1 / 360 + square * (1 / 1260 + square * (-1 / 1680 + square / 1188))
    )
    slope = 1 / 12 + square * (-1 / 120 + square * (1 / 252 + square * (-1 / 240 + square / 132)))
    one, two, three = 1 - 3 * inverse, 1 - 2 * inverse, 1 - inverse  # (z + k) / (z + 4)
    product = one * two * three
    reciprocals = first + inverse * (one * two + three * (one + two)) / product
    return (
        series * inverse + (z + 1) * step,
        (z + 4) * product * product,
        step - reciprocals - inverse * (1 / 2 + slope * inverse),
    )


def stirling_slope(z: Any) -> np.ndarray:
    """The derivative of `stirling_gap`."""
    series = -(1 / 2 + (1 / 12 - (1 / 120 - 1 / (252 * z**2)) / z**2) / z) / z
    return np.where(z < 50, digamma(z) - np.log(z), series)


def stirling_gap(z: Any) -> np.ndarray:
    """log Gamma(z) - z log z + z, without the cancellation at large z."""
    series = np.log(2 * np.pi / z) / 2 + (1 / 12 - (1 / 360 - 1 / (1260 * z**2)) / z**2) / z
    return np.where(z < 50, gammaln(z) - z * np.log(z) + z, series)


def saturated_poisson(count: Any) -> np.ndarray:
    """-log Poisson(x | x)."""
    positive = np.maximum(count, 1)
    return np.where(count > 0, stirling_gap(positive) + np.log(positive), 0.0)
