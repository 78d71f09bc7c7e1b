"""Faults that are not zeros, put into real counts, and real counts that are left as they are."""

import numpy as np
import outage_data as data
import pandas as pd

import ztpdist

# Each fault: its least and greatest days, and what it makes of the true counts.
FAULTS = {
    "trickle": (10, 40, lambda rng, true: rng.binomial(true, 0.005)),
    "halved": (14, 50, lambda rng, true: rng.binomial(true, rng.uniform(0.4, 0.55))),
    "spike": (1, 3, lambda rng, true: rng.poisson(15 * true.mean(), len(true))),
}


def with_faults(table, sites, rng):
    """The hourly table with two faults in each of these sites, and the kind of each cell's."""
    seen, kinds = table.copy(), pd.DataFrame("", table.index, table.columns)
    names = iter(rng.permutation(list(FAULTS) * len(sites)))
    for site in sites:
        for part in np.array_split(np.arange(240, len(table) - 240), 2):
            least, most, recorded = FAULTS[name := next(names)]
            hours = 24 * rng.integers(least, most + 1)
            when = table.index[rng.choice(part[: -hours - 240]) :][:hours]
            true = table.loc[when, site].dropna()
            seen.loc[true.index, site] = recorded(rng, true.to_numpy(int))
            kinds.loc[true.index, site] = name
    return seen, kinds


def by_month(fit, table):
    totals = fit.totals(["time:month", "site"]).set_index(["time", "site"])
    return totals.assign(true=table.resample("MS").sum().stack())


def put_in(args):
    rows, covered = [], []
    for name, (table, sound) in data.hourly_years(args.data, args.years).items():
        for repeat in range(args.repeats):
            rng = np.random.default_rng([args.seed, repeat])
            seen, kinds = with_faults(table, rng.permutation(sound)[: table.shape[1] // 2], rng)
            # What the real file lacks has no true count, so it is kept out of the totals.
            fit = ztpdist.fit(data.labelled(seen), structural=data.labelled(table.isna()))
            done = fit.completed().to_pandas()
            for kind in FAULTS:
                errors = (((a - table) * (kinds == kind)).sum().abs().sum() for a in (seen, done))
                rows.append((name, kind, *errors))
            months = by_month(fit, table)
            halved = (kinds == "halved").resample("MS").sum().stack() > 0
            covered += months.true.between(months.low - 0.5, months.high + 0.5)[halved].tolist()
    errors = pd.DataFrame(rows, columns=["data", "kind", "before", "after"])
    sums = errors.query("kind != 'halved'").groupby(["kind", "data"]).sum()
    print("The share of the error that is removed:", 1 - sums.after / sums.before, sep="\n")
    print(f"Intervals cover {np.mean(covered):.0%} of {len(covered)} months with halved counts")


def untouched(args):
    for name, (table, _) in data.hourly_years(args.data, args.years).items():
        fit = ztpdist.fit(data.labelled(table))
        moved = (fit.completed().to_pandas() - table).abs().sum().sum() / table.sum().sum()
        months = by_month(fit, table).query("total > 0")
        narrow = (months.high - months.low < 0.05 * months.total).mean()
        print(f"{name}: {moved:.2%} of the counts move, {narrow:.0%} of site-months are within 5%")


def canada(args):
    path = args.data / "canada_covid_cases.csv.gz"
    fit = ztpdist.fit(ztpdist.read_counts(path, "region,date", "value_daily"))
    totals = fit.totals("region")
    gains = totals.total / totals.observed - 1
    whole = totals.total.sum() / totals.observed.sum() - 1
    print(f"Canada gains {whole:.2%}, and a province at most {gains.abs().max():.2%}")


def lost_direction(args):
    path, site = args.data / "muenster_2020_2023.csv.gz", "Warendorfer Straße"
    fit = ztpdist.fit(ztpdist.read_counts(path, "Datetime", wide="site"))
    print(fit.events().query("site == @site").head(5).to_string(float_format="%.2f"))
    totals = fit.totals("site,Datetime:month")
    print(
        totals[(totals.site == site) & (totals.Datetime == "2023-11-01")].to_string(
            float_format="%.0f"
        )
    )


parts = (put_in, untouched, canada, lost_direction)
data.arguments(__doc__, {part.__name__: part for part in parts})
