"""Finding and filling outages with the defaults alone, beside the best simple baselines."""

import numpy as np
import outage_data as data
import pandas as pd
import xarray as xr
from scipy import stats

import ztpdist
from ztpdist.model.counters import outages

# Chen, Lei, Saunier and Sun: the best MAPE and RMSE among their methods, which are told the mask.
PUBLISHED = {
    ("random", 0.3): (0.186, 24.95),
    ("random", 0.7): (0.203, 28.25),
    ("random", 0.9): (0.243, 34.44),
    ("station-days", 0.3): (0.199, 47.38),
    ("station-days", 0.7): (0.226, 41.83),
    ("blackout", 0.3): (0.219, 28.64),
}
HOURS = [720, 168, 168, 24, 24, 24, 24, 6, 6, 6]


def portal(args):
    counts, untrapped = data.portal(args.data)
    values = counts.values
    scored = (values == 0) & (values.sum(2, keepdims=True) >= 10)
    empty = np.broadcast_to(values.sum(1, keepdims=True) == 0, values.shape)
    fit = ztpdist.fit(counts)
    print(fit, fit.losses)
    for name, chances in (
        ("ztpdist", fit.false_zero_probability().values),
        ("no capture", 1.0 * empty),
    ):
        for truth, lost in (
            ("by the record", untrapped),
            ("and with no capture", untrapped & empty),
        ):
            false, true = chances[scored & lost], chances[scored & ~untrapped]
            area = stats.mannwhitneyu(false, true).statistic / false.size / true.size
            print(
                f"{name}, untrapped {truth}: AUC {area:.3f}, flagged {np.mean(false > 0.5):.1%}, "
                f"true zeros flagged {np.mean(true > 0.5):.1%}"
            )


def auckland(args):
    counts = data.auckland(args.data, 2019)
    dead = ztpdist.fit(counts).false_zero_probability().loc["107 Quay Street", "2019-04-01":]
    print(f"2019: {float((dead > 0.5).mean()):.1%} of the real outage is flagged")
    counts, found = data.auckland(args.data, 2023), []
    for repeat in range(args.repeats):
        gaps = outages(counts.shape, HOURS, args.seed + repeat) * counts.notnull().values
        seen, true = counts.where(gaps == 0, 0), counts.fillna(0).values
        fit = ztpdist.fit(seen)
        flags = fit.false_zero_probability().values > 0.5, data.whole_days_of_zeros(seen.values)
        found.append([true[(gaps > 0) & flagged].sum() / true[gaps > 0].sum() for flagged in flags])
    ours, theirs = np.mean(found, axis=0)
    print(f"2023: lost people in flagged cells {ours:.2%}, by whole days {theirs:.1%}")


def hangzhou(args):
    counts, ratios = data.hangzhou(args.data), []
    for (kind, rate), (their_mape, their_rmse) in PUBLISHED.items():
        draw = np.random.RandomState(1000).rand
        if kind == "random":
            kept = draw(80, 108, 25).transpose(0, 2, 1) > rate
        elif kind == "station-days":
            kept = draw(80, 25)[:, :, None] > rate
        else:
            kept = np.repeat(draw(25 * 108 // 6), 6).reshape(25, 108) > rate
        true, scored = counts.values, ~kept & (counts.values > 0)
        errors = (ztpdist.fit(counts * kept).completed().values - true)[scored]
        mape, rmse = np.mean(np.abs(errors) / true[scored]), np.sqrt(np.mean(errors**2))
        ratios.append(rmse / their_rmse)
        print(
            f"{kind} {rate}: {mape:.3f} / {rmse:.1f}, published {their_mape} / {their_rmse}",
            flush=True,
        )
    print(f"RMSE over the published, geometric mean: {stats.gmean(ratios):.3f}")


def nothing_invented(args):
    rng, days, hours = np.random.default_rng(args.seed), np.arange(730), np.arange(24)
    sizes = rng.lognormal(4, 1, (12, 1))
    winter = (
        sizes * (0.3 - np.cos(2 * np.pi * (days + rng.normal(0, 9, (12, 1))) / 365)).clip(0) ** 1.5
    )
    night = sizes * (0.5 - np.cos(2 * np.pi * (hours - rng.normal(3, 1, (12, 1))) / 24)).clip(0)
    dates = pd.date_range("2021", periods=730)
    winters = xr.DataArray(
        rng.poisson(winter * rng.gamma(8, 1 / 8, 730)), {"site": range(12), "date": dates}
    )
    nights = rng.poisson(night[:, None] * rng.gamma(8, 1 / 8, (90, 1)))
    for name, counts in {
        "Auckland 2023": data.auckland(args.data, 2023),
        "Hangzhou": data.hangzhou(args.data),
        "two winters": winters,
        "one winter": winters[:, 180:545],
        "nights": xr.DataArray(nights, dims=("site", "day", "hour")),
    }.items():
        gain = ztpdist.fit(counts).completed().where(counts.notnull()).sum() / counts.sum() - 1
        print(f"{name} gains {float(gain):.3%}", flush=True)

    counts = data.diseases(args.data, exposure="weeks_reporting")
    reported = counts.to_xarray()
    expected = (ztpdist.fit(counts).rates() * counts.dense_exposure()).where(reported.notnull())
    for disease, year in (("Measles", 1998), ("Polio", 1965), ("Smallpox", 1946)):
        real, fitted = (float(a.loc[disease, :, year:].sum()) for a in (reported, expected))
        print(f"{disease} from {year}: {real:,.0f} reported, {fitted:,.0f} fitted")


data.arguments(
    __doc__, {part.__name__: part for part in (portal, auckland, hangzhou, nothing_invented)}
)
