"""How often the 90% intervals of totals cover the truth, and how well `check` does."""

import common
import numpy as np
import outage_data as data

import ztpdist
from ztpdist.data.inputs import as_counts
from ztpdist.model.counters import counters, outages


def coverage(name, cases, groupings):
    """Each case is the true counts, and True where they are then recorded as zero."""
    hits = {by: [] for by in groupings}
    for counts, lost in cases:
        lost = lost & counts.notnull().values
        # What is unknown in the real data has no true count, so it is kept out of the totals.
        fit = ztpdist.fit(counts.where(~lost, 0), structural=counts.isnull())
        for by in groupings:
            table = fit.totals(by)
            true, touched = (
                sums(cells, by) for cells in (counts.fillna(0), counts.copy(data=lost))
            )
            inside = (table.low - 0.5 <= true) & (true <= table.high + 0.5)
            hits[by] += inside[touched > 0].tolist()
    for by, found in hits.items():
        print(f"{name}, by {by}: {np.mean(found):.1%} of {len(found):,}", flush=True)


def sums(cells, by):
    modes = [entry.partition(":")[0] for entry in by.split(",")]
    cells = cells.sum([mode for mode in cells.dims if mode not in modes]).transpose(*modes)
    return (cells.resample(date="MS").sum() if ":month" in by else cells).values.ravel()


def with_gaps(counts, args, longest, each, series=None):
    """`each` gaps in each series, of 1 to `longest` days or other steps of the second mode."""
    steps = counts.shape[2] if series is None else 1
    for repeat in range(args.repeats):
        rng = np.random.default_rng([args.seed, repeat])
        shape = series or counts.shape
        parts = []
        for _ in range(shape[0]):
            lengths = np.exp(rng.uniform(0, np.log(longest), each)) * steps
            parts.append(
                outages(
                    (1, *shape[1:]), sorted(lengths.round().astype(int))[::-1], rng.integers(2**32)
                )
            )
        yield counts, np.concatenate(parts) > 0


def auckland(args):
    cases = with_gaps(data.auckland(args.data, 2023), args, 30, 4)
    coverage("Auckland 2023", cases, ["site,date:month", "site"])


def hangzhou(args):
    cases = with_gaps(data.hangzhou(args.data), args, 12, 1)  # Its 25 days are one month.
    coverage("Hangzhou", cases, ["station", "station,day"])


def simulated(args):
    cases = (
        list(with_gaps(counters(20, 180, args.seed + n), args, 30, 3))[n]
        for n in range(args.repeats)
    )
    coverage("Simulated counters", cases, ["site,date:month", "site"])
    drawn = (
        ztpdist.simulate(
            (30, 20, 15), rank=3, generator="gamma", alpha=6, fraction=0.7, seed=args.seed + n
        )
        for n in range(5 * args.repeats)
    )
    cases = ((as_counts(p.true_counts).to_xarray(), ~p.mask) for p in drawn)
    coverage("Cells lost one by one, with no time", cases, ["mode_0", "mode_0,mode_1"])


def portal(args):
    counts, untrapped = data.portal(args.data)
    counts = counts.isel(date=~untrapped.any((0, 1)))  # Only those months have a true total.
    shape = (counts.shape[0], 1, counts.shape[2])
    coverage("Portal", with_gaps(counts, args, 12, 3, shape), ["plot_id", "plot_id,species_id"])


def diseases(args):
    counts = data.diseases(args.data).to_xarray().transpose("state", ...)
    counts = counts.sel(disease=["Measles", "Pertussis", "Polio"], year=slice(1938, 1955))
    shape = (counts.shape[0], 1, counts.shape[2])
    coverage("Diseases, 1938 to 1955", with_gaps(counts, args, 4, 1, shape), ["state,disease"])


def check(args):
    counts = data.auckland(args.data, 2023)
    ztpdist.fit(counts[:4, :60], threads=1).check(counts[:4, 60:90])  # Loads the compiled kernels.
    _, whole = common.timed(ztpdist.fit, counts)
    fit, month = ztpdist.fit(counts.loc[:, :"2023-11-30"]), counts.loc[:, "2023-12-01":].fillna(0)
    flagged, seconds = [], []
    for repeat in range(args.repeats):
        lost = outages(month.shape, [168, 48, 24], args.seed + repeat) > 0
        checked, spent = common.timed(fit.check, month.where(~lost, 0))
        found = lost & (checked.false_zero_probability().values > 0.5)
        flagged.append(month.values[found].sum() / month.values[lost].sum())
        seconds.append(spent)
    print(
        f"December takes {np.median(seconds):.2f} s, {np.median(seconds) / whole:.2f} of the "
        f"year's fit, and {np.mean(flagged):.1%} of the lost counts are flagged"
    )


parts = (auckland, hangzhou, simulated, portal, diseases, check)
data.arguments(__doc__, {part.__name__: part for part in parts})
