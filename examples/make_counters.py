"""Writes counters.csv, june.csv and weather.csv: simulated hourly counts, with faults."""

from pathlib import Path

import numpy as np
import pandas as pd

from ztpdist.model.counters import counters

SITES = ["Bridge", "Campus", "Harbour", "High Street", "Market", "Museum", "Park", "Station"]
# Each with the share of the counts that is still recorded.
FAULTS = [
    ("Market", "2025-03-24 09:00", "2025-04-11 15:00", 0),
    ("Station", "2025-04-29 17:00", "2025-05-02 10:00", 0),
    ("Park", "2025-05-20 00:00", "2025-06-30 23:00", 0),
    ("Bridge", "2025-03-12 07:00", "2025-03-12 13:00", 0),
    (SITES, "2025-04-17 10:00", "2025-04-17 18:00", 0),
    ("Harbour", "2025-04-21 00:00", "2025-05-11 23:00", 0.5),
    ("Campus", "2025-06-10 13:00", "2025-06-13 09:00", 0),
]

folder, rng = Path(__file__).parent, np.random.default_rng(7)
dry = counters(len(SITES), days=120, seed=7).assign_coords(site=SITES)
rain = (rng.exponential(4, 120) * (rng.random(120) < 0.3)).round(1)
pd.Series(rain, dry.date.to_index(), name="rain_mm").to_csv(folder / "weather.csv")
table = dry.copy(data=rng.binomial(dry, np.exp(-0.05 * rain)[:, None])).to_series().unstack("site")
when = table.index.get_level_values("date") + table.index.get_level_values("hour").to_numpy("m8[h]")
print("The true totals:", table.groupby(when.to_period("M")).sum(), sep="\n")
for sites, start, end, share in FAULTS:
    hit = (when >= start) & (when <= end)
    table.loc[hit, sites] = rng.binomial(table.loc[hit, sites], share)
table[when < "2025-06"].to_csv(folder / "counters.csv")
table[when >= "2025-06"].to_csv(folder / "june.csv")
