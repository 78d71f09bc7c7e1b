"""The public data of the outage benchmarks, the gaps put into it, and the baselines."""

import argparse
from pathlib import Path

import common  # noqa: F401
import numpy as np
import pandas as pd
import scipy.io
import xarray as xr

import ztpdist


def arguments(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, metavar="DATA", help="see docs/accuracy.md")
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--repeats", type=int, default=4, help="of each pattern of gaps")
    parser.add_argument(
        "--years", type=int, nargs=2, default=(2023, 2022), help="Auckland's, Münster's"
    )
    args = parser.parse_args()
    for name in args.parts or parts:
        print(f"\n## {name}", flush=True)
        parts[name](args)


def auckland(folder, year):
    path = folder / f"auckland_pedestrians_{year}.csv.gz"
    counts = ztpdist.read_counts(path, "date,hour", wide="site", ignore="year")
    return counts.to_xarray().transpose("site", ...)


def hourly_years(folder, years):
    """A year of each city as a table of hours by sites, and the sites with no long fault."""
    counts = auckland(folder, years[0])
    table = counts.stack(time=("date", "hour")).to_pandas().T
    table.index = pd.date_range(counts.date.values[0], periods=len(table), freq="h", name="time")
    bicycles = pd.read_csv(folder / "muenster_2020_2023.csv.gz", index_col=0, parse_dates=True)
    bicycles = bicycles.loc[str(years[1])].resample("h").sum(min_count=4)
    found = {}
    for name, own in (("Auckland", table), ("Münster", bicycles)):
        own = own.dropna(axis=1, how="all").rename_axis(index="time", columns="site")
        found[name] = own, own.columns[(own.resample("D").sum() > 0).mean() > 0.95].tolist()
    return found


def labelled(table):
    return xr.DataArray(table)


def hangzhou(folder):
    tensor = scipy.io.loadmat(folder / "hangzhou_metro.mat")["tensor"]
    return xr.DataArray(tensor.astype(float), dims=("station", "day", "slot"))


def diseases(folder, **options):
    path = folder / "us_contagious_diseases.csv"
    return ztpdist.read_counts(path, "disease,state,year", "count", **options)


def portal(folder):
    """Plot x species x month, and whether the trapping record lacks each plot and month."""
    surveys = pd.read_csv(folder / "portal_surveys.csv", keep_default_na=False)
    surveys["date"] = pd.to_datetime(surveys[["year", "month"]].assign(day=1))
    modes = ["plot_id", "species_id", "date"]
    counts = ztpdist.read_counts(surveys[modes], "plot_id,species_id,date:month").to_xarray()
    record = pd.read_csv(folder / "portal_trapping.csv.gz").query("sampled == 1")
    trapped = set(zip(record["plot"], record.year, record.month, strict=True))
    months = counts.date.to_index()
    untrapped = [
        [(p, m.year, m.month) not in trapped for m in months] for p in counts.plot_id.values
    ]
    return counts, np.broadcast_to(np.array(untrapped)[:, None], counts.shape)


def whole_days_of_zeros(counts):
    """The few lines of pandas: flag each site's days with no count."""
    return (np.nansum(counts, axis=2, keepdims=True) == 0) & (counts == 0)
