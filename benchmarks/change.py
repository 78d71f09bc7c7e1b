"""How often the 90% intervals of `change` cover, where sites open, close and fail.

The truth is worked out apart, from the counts that the sites had while they were in service.

    python benchmarks/change.py [--seed N] [--networks N]
"""

import argparse

import common  # noqa: F401
import numpy as np
import pandas as pd
import statsmodels.api as sm
import xarray as xr

import ztpdist
from ztpdist.model.counters import outages


def network(rng, times, sites, size, shock, drift):
    """Sites with their own trends, which share the seasons and the weather."""
    shape, along = (len(times), sites), np.linspace(0, 1, len(times))[:, None]
    logs = rng.normal(np.log(size), 0.7, sites) + along * rng.normal(0.1, 0.15, sites)
    logs += rng.normal(0, drift, shape).cumsum(axis=0) + rng.normal(0, shock, shape)
    logs += rng.normal(0, 0.2, (len(times), 1)) * rng.uniform(0.7, 1.3, sites)
    if isinstance(times, pd.DatetimeIndex):
        logs -= np.cos(times.day_of_year.values / 58.1)[:, None] * rng.uniform(0.2, 0.5, sites)
        logs -= (times.day_of_week >= 5)[:, None] * rng.uniform(0, 0.6, sites)
    true = pd.DataFrame(rng.poisson(np.exp(logs)), times, dtype=float).rename_axis(columns="site")
    for site in range(sites // 2):  # A quarter open late, and a quarter close early.
        edge = int(rng.uniform(0.2, 0.8) * len(times))
        true.iloc[slice(edge) if site % 2 else slice(edge, None), site] = np.nan
    return true


def failing(true, lengths, seed, zeros):
    """Each site has a gap of each length. At every other site they may be written as zeros."""
    seen = true.copy()
    for site, counts in true.items():
        counts = counts.dropna()
        own = [length for length in lengths if 3 * length < len(counts)]
        lost = outages((1, len(counts)), own, seed * 100 + site)[0] > 0
        seen.loc[counts.index[lost], site] = 0 if zeros and site % 4 < 2 else np.nan
    return seen


def matched(true):
    """Each year against the one before, over the days of each site that both have."""
    days = true.set_index([true.index.year, true.index.day_of_year]).stack().unstack(0)
    pairs = (days[[year - 1, year]].dropna().sum().values for year in days.columns[1:])
    return [now / then - 1 if then else np.nan for then, now in pairs]


def index(true):
    """From a Poisson regression on site and year."""
    rows = true.stack().dropna().rename("n").reset_index()
    fit = sm.GLM.from_formula("n ~ C(site) + C(year)", rows, family=sm.families.Poisson()).fit()
    return np.expm1([0, *fit.params.filter(like="year")])


def cases(seed):
    rng, dates = np.random.default_rng(seed), pd.date_range("2021", "2023-12-31", name="date")
    true = network(rng, dates, 12, 400, 0.08, 0.006)
    fit = ztpdist.fit(xr.DataArray(failing(true, [90, 30, 7, 2], seed, zeros=True)), rank=1)
    yield "Daily, the network by year", fit.change("date:year"), matched(true)
    each = [change for site in true for change in matched(true[[site]])]
    yield "Daily, each site by year", fit.change("date:year", "site"), each
    true = network(rng, pd.RangeIndex(2001, 2021, name="year"), 40, 30, 0.15, 0.05)
    fit = ztpdist.fit(xr.DataArray(failing(true, [3, 1, 1], seed, zeros=False)), rank=1)
    yield "Yearly surveys, with a base", fit.change("year", base=2001), index(true)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--networks", type=int, default=60)
    args = parser.parse_args()
    rows = pd.concat(
        table.assign(case=name, true=truth)
        for seed in range(args.seed, args.seed + args.networks)
        for name, table, truth in cases(seed)
    )
    # Where nothing is missing, the change is exact and has no interval to judge.
    error = (rows.change - rows.true).abs()
    rows = rows.assign(error=error, covered=rows.true.between(rows.low, rows.high))[error > 1e-9]
    rows["width"] = rows.high - rows.low
    summary = {"covered": ["mean", "size"], "error": "median", "width": "median"}
    print(rows.groupby("case", sort=False).agg(summary).round(4).to_string())
