"""Rows that are absent inside a bin."""

import numpy as np
import pandas as pd
import pytest

from ztpdist import read_counts


def table(step="h", days=140, mean=40):
    times = pd.date_range("2024-01-01", pd.Timestamp("2024") + pd.Timedelta(days=days), freq=step)
    rows = pd.DataFrame(
        {"time": np.tile(times[:-1], 2), "site": np.repeat(["A", "B"], len(times) - 1)}
    )
    return rows.assign(n=np.random.default_rng(0).poisson(mean, len(rows)))


@pytest.mark.parametrize(
    ("step", "unit", "days", "gap"),
    [
        ("h", "day", 140, ("2024-02-06 07:00", "2024-02-06 18:00")),
        ("15min", "hour", 30, ("2024-01-16 07:15", "2024-01-16 07:30")),
        ("D", "month", 182, ("2024-04-06", "2024-04-20")),
        ("MS", "year", 1827, ("2026-03-01", "2026-08-01")),
    ],
)
def test_absent_rows_are_as_blank_ones(step, unit, days, gap):
    rows = table(step, days)
    lost = (rows.site == "B") & rows.time.between(*gap)
    absent, blank = (
        read_counts(given, f"time:{unit},site", "n")
        for given in (rows[~lost], rows.assign(n=rows.n.mask(lost)))
    )
    assert np.array_equal(absent.to_numpy(), blank.to_numpy(), equal_nan=True)
    assert absent.partial.blanks.counted == blank.partial.blanks.counted
    assert absent.partial.blanks.share == pytest.approx([0.5], abs=0.04)
    assert read_counts(rows[~lost], f"time:{unit},site", "n", absent="zero").partial is None


SCHEDULES = {
    "opening hours": lambda t: t.hour.isin(range(8, 18)),
    "short Saturdays": lambda t: (t.hour >= 8) & (t.hour < np.where(t.day_of_week == 5, 13, 18)),
    "weekdays": lambda t: t.day_of_week < 5,
    "longer from March": lambda t: (t.hour >= 8) & (t.hour < np.where(t.month >= 3, 21, 17)),
    "begins at noon": lambda t: (t.day_of_year > 10) | ((t.day_of_year == 10) & (t.hour >= 12)),
}


@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
@pytest.mark.parametrize("unit", ["day", "week"])
def test_a_schedule_lacks_nothing(schedule, unit):
    rows = table()
    rows = rows[(rows.site == "A") | schedule(rows.time.dt)]
    assert read_counts(rows, f"time:{unit},site", "n").partial is None


def test_zeros_that_are_not_listed_and_the_skipped_hour_lack_nothing():
    rows = table(mean=2)
    assert read_counts(rows[rows.n > 0], "time:day,site", "n").partial is None
    rows = table()
    assert read_counts(rows[rows.time != "2024-03-31 02:00"], "time:day,site", "n").partial is None
