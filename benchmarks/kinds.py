"""Outages in simulated counts of many kinds and sizes, beside a regression that is told of them."""

import argparse

import common  # noqa: F401
import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats

import ztpdist


def drift(rng, shape, deviation, memory):
    keep = np.exp(-1 / memory)
    noise = rng.normal(0, deviation * np.sqrt(1 - keep**2), shape)
    noise[..., 0] = rng.normal(0, deviation, shape[:-1])
    return np.exp(signal.lfilter([1], [1, -keep], noise))


def bicycles(rng, sites):
    dates = pd.date_range("2021-03-01", periods=730)
    season = np.exp(-rng.uniform(0.6, 1.4, (sites, 1)) * np.cos(dates.day_of_year.values / 58.1))
    week = rng.uniform(0.5, 1.4, (sites, 1)) ** (dates.day_of_week.values > 4)
    weather = drift(rng, (1, 730), 0.35, 1.5) ** rng.uniform(0.7, 1.3, (sites, 1))
    return dates, 300 * season * week * weather * drift(rng, (sites, 730), 0.12, 60), 0.01, 30


def shops(rng, sites):
    dates = pd.date_range("2024-02-01", periods=70)
    return dates, 80 * (dates.day_of_week.values < 6) * drift(rng, (sites, 70), 0.1, 20), 0.03, 6


def influenza(rng, sites):
    weeks, rates = np.arange(260), 0.05
    for year in range(6):
        peak = 52 * year + 10 + rng.normal(0, 4) + rng.normal(0, 1, (sites, 1))
        height = 60 * rng.lognormal(0, 0.6) * rng.lognormal(0, 0.25, (sites, 1))
        rates = rates + height * np.exp(-(((weeks - peak) / 6) ** 2))
    return pd.date_range("2014-11-03", periods=260, freq="W-MON"), rates, 0.05, 8


def calls(rng, sites):
    dates = pd.date_range("2024-01-01", periods=24 * 42, freq="h")
    day = 0.05 + np.exp(-(((dates.hour.values - 13) / 4) ** 2))
    return dates, 3 * day * drift(rng, (sites, len(dates)), 0.2, 200), 0.05, 72


def surveys(rng, sites):
    dates = pd.date_range("2010-01-01", periods=120, freq="MS")
    season = np.exp(0.6 * np.cos(dates.month.values / 1.91)) * drift(rng, (1, 120), 0.3, 12)
    return dates, 6 * season * drift(rng, (sites, 120), 0.3, 24), 0.2, 8


def birds(rng, sites):
    years, trend = np.arange(30), rng.normal(0, 0.03) + rng.normal(0, 0.015, (sites, 1))
    rates = 25 * np.exp(trend * years) * drift(rng, (1, 30), 0.25, 2)
    return pd.date_range("1990", periods=30, freq="YS"), rates, 0.1, 3


def regression(counts):
    """Poisson's, on the site and the step. A step with no known count is like the average."""
    known, counts, by_step = ~np.isnan(counts), np.nan_to_num(counts), 1.0
    for _ in range(50):
        by_site = counts.sum(1, keepdims=True) / ((known * by_step).sum(1, keepdims=True) + 1e-9)
        by_step = (counts.sum(0) + 1e-9) / ((known * by_site).sum(0) + 1e-9)
    return by_site * by_step


def trial(kind, sites, seed):
    rng = np.random.default_rng([seed, sites])
    dates, rates, dispersion, length = kind(rng, sites)
    rates = rates * rng.lognormal(0, 0.6, (sites, 1))
    true = rng.poisson(rates * rng.gamma(1 / dispersion, dispersion, rates.shape))
    lost = np.zeros(true.shape, bool)
    for site in range(0, sites, 2):  # Where there is something to lose.
        weights = np.convolve(rates[site], np.ones(length), "valid")
        start = rng.choice(len(weights), p=weights / weights.sum())
        lost[site, start : start + length] = True

    def fit(counts):
        return ztpdist.fit(xr.DataArray(counts, {"site": range(sites), "date": dates}), threads=1)

    found, hit, missing = fit(true * ~lost), lost.any(axis=1), (true * lost).sum(axis=1)
    totals, theirs = found.totals("site"), regression(np.where(lost, np.nan, true)) * lost
    flagged = found.false_zero_probability().values > 0.5
    return {
        "kind": kind.__name__,
        "sites": sites,
        "invented": fit(true).totals().total[0] / true.sum() - 1,
        "found": true[lost & flagged].sum() / missing.sum(),
        "error": np.abs(totals.total - true.sum(axis=1)).sum() / missing.sum(),
        "regression": np.abs(theirs.sum(axis=1) - missing).sum() / missing.sum(),
        "covered": pd.Series(true.sum(axis=1)).between(totals.low, totals.high)[hit].mean(),
    }


KINDS = {kind.__name__: kind for kind in (bicycles, shops, influenza, calls, surveys, birds)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help=f"of {', '.join(KINDS)} (default: all)")
    parser.add_argument("--seed", type=int, default=700)
    parser.add_argument("--repeats", type=int, default=6)
    args = parser.parse_args()
    table = pd.DataFrame(
        trial(KINDS[name], sites, args.seed + repeat)
        for name in args.kinds or KINDS
        for sites in (1, 3, 20)
        for repeat in range(args.repeats)
    )
    for by in (["kind", "sites"], "kind", "sites"):
        means = table.groupby(by, sort=False).mean(numeric_only=True)
        means["most invented"] = table.groupby(by).invented.max()
        print(means.round(3).to_string(), end="\n\n")
    means = table.groupby(["kind", "sites"])[["error", "regression"]].mean()
    print(f"Error over the regression's: {stats.gmean(means.error / means.regression):.2f}")
