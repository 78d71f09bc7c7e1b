"""Writes counters.csv and june.csv: simulated hourly counts, with outages recorded as zeros."""

from pathlib import Path

from ztpdist.model.counters import counters

SITES = ["Bridge", "Campus", "Harbour", "High Street", "Market", "Museum", "Park", "Station"]
OUTAGES = [
    ("Market", "2025-03-24 09:00", "2025-04-11 15:00"),
    ("Station", "2025-04-29 17:00", "2025-05-02 10:00"),
    ("Park", "2025-05-20 06:00", "2025-05-31 23:00"),
    ("Bridge", "2025-03-12 07:00", "2025-03-12 13:00"),
    (SITES, "2025-04-17 10:00", "2025-04-17 18:00"),
    ("Campus", "2025-06-10 13:00", "2025-06-13 09:00"),
]

true = counters(len(SITES), days=120, seed=7).assign_coords(site=SITES)
table = true.to_series().unstack("site")
when = table.index.get_level_values("date") + table.index.get_level_values("hour").to_numpy("m8[h]")
print(f"Before June, the true total is {table[when < '2025-06'].sum(axis=None):,}.")
for sites, start, end in OUTAGES:
    table.loc[(when >= start) & (when <= end), sites] = 0
table[when < "2025-06"].to_csv(Path(__file__).with_name("counters.csv"))
table[when >= "2025-06"].to_csv(Path(__file__).with_name("june.csv"))
