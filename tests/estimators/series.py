"""Simulated series for the tests of the model along time."""

import numpy as np
import pandas as pd
import xarray as xr


def daily(values, start="2021-01-01"):
    dates = pd.date_range(start, periods=values.shape[-1])
    return xr.DataArray(values, {"site": range(len(values)), "date": dates})


def steady(dates, seed=0):
    counts = np.random.default_rng(seed).poisson([[50], [100], [150]], (3, len(dates)))
    return xr.DataArray(counts.astype(float), {"site": list("ABC"), "date": dates})


def traffic(sites, days, seed=0, step="D", level=300):
    """Sites that share their weather and their weekends, and at hourly steps their rush hours."""
    rng, each = np.random.default_rng(seed), pd.Timedelta("1D") // pd.Timedelta(f"1{step}")
    dates = pd.date_range("2024-01-01", periods=days * each, freq=step)
    shared = np.repeat(rng.lognormal(0, 0.15, days), each) * np.where(dates.day_of_week < 5, 1, 0.6)
    shared = shared * (1.1 - np.cos(2 * np.pi * (dates.hour - 2) / 24) if each > 1 else 1)
    rates = level * np.outer(rng.lognormal(0, 0.3, sites), shared)
    counts = rng.poisson(rates * rng.gamma(100, 0.01, rates.shape)).astype(float)
    return xr.DataArray(counts, {"site": list("ABCDEFGHIJ")[:sites], "date": dates})
