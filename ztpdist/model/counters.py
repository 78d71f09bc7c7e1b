"""Simulated hourly counters, with outages: a problem like an analyst's, whose answer is known."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ztpdist.data.labels import Labels

if TYPE_CHECKING:
    import xarray as xr


def counters(sites: int, days: int, seed: int, busiest: float = 150) -> xr.DataArray:
    """Each site mixes commuters and strollers, shares the weather, and drifts on its own."""
    rng, hours = np.random.default_rng(seed), np.arange(24)
    dates = np.datetime64("2025-03-03") + np.arange(days)

    def bump(centre: float, width: float) -> np.ndarray:
        return np.exp(-(((hours - centre) / width) ** 2) / 2)

    weekend = (np.arange(days) % 7 >= 5)[:, None]
    commuters = (bump(8, 1.2) + bump(17, 1.5) + 0.3 * bump(13, 4)) * np.where(weekend, 0.2, 1)
    strollers = bump(14, 3.5) * np.where(weekend, 1.4, 0.7)
    mix, size = rng.uniform(0.1, 0.9, (sites, 1, 1)), rng.lognormal(0, 0.6, (sites, 1, 1))
    weather = np.exp(rng.normal(0, 0.2, (days, 1)) * (1.5 - mix))
    drift = np.exp(rng.normal(0, 0.015, (sites, days, 1)).cumsum(axis=1))
    noise = rng.gamma(400, 1 / 400, (sites, days, 1)) * rng.gamma(50, 1 / 50, (sites, days, 24))
    rates = busiest * size * (mix * commuters + (1 - mix) * strollers + 0.005) * weather * drift
    names = np.array([f"site {n + 1}" for n in range(sites)], object)
    labels = Labels(("site", "date", "hour"), (names, dates.astype("datetime64[s]"), hours))
    return labels.attach(rng.poisson(rates * noise), "count")


def outages(shape: Sequence[int], lengths: Sequence[int], seed: int) -> np.ndarray:
    """Numbers the cells of outages from 1. Each series, along the first mode, gets one of each
    length that there is room for, at any step."""
    rng, numbers = np.random.default_rng(seed), np.zeros(shape, int).reshape(shape[0], -1)
    for row, series in enumerate(numbers):
        for k, length in enumerate(lengths):
            margin = 1 + min(length, len(series) // 50)
            for start in rng.integers(margin, len(series) - length - margin, 30):
                if not series[start - margin : start + length + margin].any():
                    series[start : start + length] = 1 + row * len(lengths) + k
                    break
    return numbers.reshape(shape)
