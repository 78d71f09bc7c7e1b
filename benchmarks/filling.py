"""Gaps of 1, 7 and 28 days in real hourly counts, filled by the default and by two baselines.

Each is told where the gaps are. A gap's error is the size of the logarithm of its filled total over
its true one.
"""

import numpy as np
import outage_data as data
import pandas as pd
from scipy import ndimage, stats
from sklearn.ensemble import HistGradientBoostingRegressor

import ztpdist
from ztpdist.model.counters import outages

DAYS = [28, 7, 7, 1, 1, 1, 1]


def regression(table, sites, weather):
    """Poisson's, on the site's hour of the week, the hour that all share, and the site's level."""
    counts, known = table.fillna(0), table.notna()
    week, shared, level = [table.index.day_of_week, table.index.hour], 1.0, 1.0

    def nearby(frame):
        days = frame.resample("D").transform("mean")
        kernel = np.exp(-np.abs(np.arange(-60, 61)) / 4)
        return ndimage.convolve1d(days[::24], kernel, axis=0, mode="constant").repeat(24, axis=0)

    for _ in range(8):
        sums = [a.groupby(week).transform("sum") + 1e-6 for a in (counts, known * shared * level)]
        usual = sums[0] / sums[1]
        if table.shape[1] > 2:
            due = (known * usual * level).sum(axis=1)
            shared = ((counts.sum(axis=1) + 0.1) / (due + 0.1)).to_numpy()[:, None]
        level = (nearby(counts) + 1e-9) / (nearby(known * usual * shared) + 1e-9)
    return usual * shared * level


def boosting(table, sites, weather):
    """scikit-learn's trees for each site, on the calendar, the other sites and the weather."""
    time, filled = table.index, table.copy()
    columns = [time.hour, time.day_of_week, time.day_of_year, np.arange(len(time))]
    if weather is not None:
        columns.append(pd.get_dummies(weather, dtype=float).reindex(time, method="ffill"))
    for site in sites:
        peers, known = table.drop(columns=site), table[site].notna()
        x = np.column_stack([*columns, peers, peers.resample("D").transform("mean")])
        trees = HistGradientBoostingRegressor(
            loss="poisson",
            max_iter=300,
            max_features=0.4 if peers.size else 1.0,
            early_stopping=False,
            random_state=0,
        )
        filled[site] = trees.fit(x[known], table[site][known]).predict(x)
    return filled


def default(table, sites, weather):
    return ztpdist.fit(data.labelled(table), covariates=weather).completed().to_pandas()


def race(name, table, sound, weather, args, repeats):
    table, rows = table.where(table.resample("D").transform("sum") > 0), []
    for repeat in range(repeats):
        sites = np.random.default_rng([args.seed, repeat]).permutation(sound)[:4]
        gaps = pd.DataFrame(0, table.index, table.columns)
        gaps[sites] = outages((len(sites), len(table)), 24 * np.array(DAYS), args.seed + repeat).T
        gaps *= table.notna()
        true = table.stack().groupby(gaps.stack()).sum().drop(0)
        for method in (regression, boosting, default):
            filled = method(table.mask(gaps > 0), sites, weather).stack().groupby(gaps.stack())
            errors = np.abs(np.log(filled.sum().drop(0) / true))
            rows += [(method.__name__, DAYS[(n - 1) % len(DAYS)], e) for n, e in errors.items()]
    errors = pd.DataFrame(rows, columns=[name, "days", "error"])
    means = 100 * errors.pivot_table("error", name, "days")
    means["mean"] = stats.gmean(means, axis=1)
    ratio = means["mean"].default / means["mean"].drop("default").min()
    print(
        means.round(1), f"{len(errors) // 3} gaps. Over the better baseline: {ratio:.2f}", sep="\n"
    )


def cities(args):
    for name, (table, sound) in data.hourly_years(args.data, args.years).items():
        race(name, table, sound, None, args, args.repeats)


def one_series(args):
    rentals, weather = (
        pd.read_csv(
            args.data / f"capital_bikeshare_2011{part}.csv.gz", index_col=0, parse_dates=True
        )
        for part in ("", "_weather")
    )
    table = (
        rentals.sum(axis=1).asfreq("h").to_frame("all").rename_axis(index="time", columns="site")
    )
    race("Washington", table, ["all"], weather, args, 4 * args.repeats)


data.arguments(__doc__, {part.__name__: part for part in (cities, one_series)})
