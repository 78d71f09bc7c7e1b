"""Means over a study's draws and replicates, with their Monte Carlo errors."""

import math
import warnings

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ztpdist.report.page import number

LEVEL = 0.95


def mean_with_interval(values: np.ndarray) -> pd.DataFrame:
    """A row for each point, from values by point, draw and replicate. NaN is left out.

    A draw's replicates share M and X, so with several draws the independent units are the draws'
    means. With one they are its replicates, and the interval is for that tensor alone.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Too few give NaN.
        units = np.nanmean(values, axis=2) if values.shape[1] > 1 else values[:, 0]
        count = np.count_nonzero(~np.isnan(units), axis=1)
        mean, deviation = np.nanmean(units, axis=1), np.nanstd(units, axis=1, ddof=1)
        deviation[deviation < 1e-9 * np.abs(mean)] = 0  # Only rounding.
        error = deviation / np.sqrt(count)
        reach = stdtrit(count - 1, (1 + LEVEL) / 2) * error
        columns = {"mean": mean, "standard_error": error, "low": mean - reach, "high": mean + reach}
        columns |= {"deviation": deviation, "units": count}
        columns |= {"least": np.nanmin(units, axis=1), "greatest": np.nanmax(units, axis=1)}
    return pd.DataFrame(columns)


def rounded(error: float, *values: float) -> list[str]:
    """The values, to the decimal place of their error's second significant digit."""
    if not 0 < error < math.inf:
        return [*map(number, values)]
    place = math.floor(math.log10(float(f"{error:.1e}"))) - 1
    magnitude = math.floor(math.log10(max(error, *map(abs, values))))
    power = 0 if -4 <= magnitude < 7 else magnitude
    suffix, decimals = f"e{power}" if power else "", max(power - place, 0)
    return [f"{round(value, -place) / 10**power:z,.{decimals}f}{suffix}" for value in values]
