"""Running totals and negative corrections."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztpdist import read_counts
from ztpdist.cli import main


def one_series(values, **options):
    table = pd.DataFrame({"date": pd.date_range("2024", periods=len(values)), "n": values})
    return read_counts(table, "date", "n", **options)


def test_running_totals_are_refused_and_then_read_in_any_layout(daily, rows):
    totals = daily.cumsum()
    long = rows.assign(n=rows.groupby("site").n.cumsum()).sample(frac=1, random_state=0)
    across = totals.T.rename(columns=lambda day: f"{day:%m/%d/%y}").rename_axis("site")
    for table, options in (
        (totals, {"modes": "date", "wide": "site"}),
        (long, {"modes": "date,site", "count": "n"}),
        (across, {"modes": "day,site", "wide": "day"}),
    ):
        with pytest.raises(ValueError, match="--cumulative"):
            read_counts(table, **options)
        assert np.array_equal(read_counts(table, **options, cumulative=True).to_numpy(), daily)
        assert read_counts(table, **options, cumulative=False).total == totals.sum().sum()
    months = read_counts(long, "date:month,site", "n", cumulative=True)
    assert np.array_equal(months.to_numpy(), daily.resample("MS").sum())
    assert read_counts(across, "site", wide="day:week", cumulative=True).total == rows.n.sum()


def test_one_running_total_among_counts_is_named(daily):
    mixed = daily.assign(Park=daily.Park.cumsum())
    with pytest.raises(ValueError, match="'Park' hardly ever fall"):
        read_counts(mixed, "date", wide="site")
    with pytest.raises(ValueError, match="'North' often fall"):
        read_counts(mixed, "date", wide="site", cumulative=True)


def test_series_that_are_summed_over_are_told_apart(rows):
    late = rows[(rows.site != "Park") | (rows.date < "2024-04-01")]
    table = late.assign(n=late.groupby("site").n.cumsum(), new=late.n, year=2024)
    counts = read_counts(table, "date,year", "n", cumulative=True)
    assert np.array_equal(counts.values, late.groupby("date").n.sum())


@pytest.mark.parametrize(
    ("totals", "steps"),
    [
        ([None, 9, None, None, 30, 34, 40, None], [0, 9, 0, 0, 21, 4, 6, np.nan]),
        ([15, 29, 0, 0, 50, 54, 60, 66], [15, 14, 0, 0, 21, 4, 6, 6]),
        ([15, 29, 45, 60, 12, 30, 41, 55], [15, 14, 16, 15, 12, 18, 11, 14]),
        ([15, 29, 45, 4, 60, 70, 80, 95], [15, 14, 16, 0, 15, 10, 10, 15]),
        ([15, 29, 45, 42, 60, 70, 80, 95], [15, 14, 13, 0, 18, 10, 10, 15]),
        ([9000, 9004, 9010, 9011, 9020, 9022, 9030, 9031], [np.nan, 4, 6, 1, 9, 2, 8, 1]),
    ],
    ids=["blanks", "zeros", "restart", "typo", "correction", "meter"],
)
def test_running_totals_as_they_are_kept(totals, steps):
    counts = one_series(totals, cumulative=True)
    assert np.array_equal(counts.to_numpy()[0], steps, equal_nan=True)
    assert not counts.suspect.any()


def test_nothing_is_lost_between_two_running_totals(rows):
    table = rows.assign(n=rows.groupby("site").n.cumsum()).drop(range(10, 15))
    counts = read_counts(table, "date,site", "n", cumulative=True)
    assert (counts.total, counts.unknown, counts.trusted.sum()) == (rows.n.sum(), 0, 5)


@given(st.lists(st.integers(-20, 60), min_size=8, max_size=30))
def test_corrections_keep_the_total_and_only_lower_earlier_counts(values):
    values = np.array([700, *values])
    netted = one_series(values, cumulative=False, keep=[*map(str, range(-20, 0))]).to_numpy()[0]
    assert netted.sum() == values.sum() and (netted >= 0).all()
    assert (netted <= values.clip(0)).all() and (netted.cumsum() <= values.cumsum()).all()


@pytest.mark.parametrize("codes", [[-999, 7, 9], [-1, -1, -1]])
def test_a_code_is_no_correction(codes):
    values = [5000, 3, *codes, 8, 2, 6]
    with pytest.raises(ValueError, match=f"--keep={codes[0]}.*--missing={codes[0]}"):
        one_series(values)
    assert one_series(values, keep=str(codes[0])).total == sum(values)


def test_a_correction_needs_counts_before_it():
    with pytest.raises(ValueError, match="more than all the counts before"):
        one_series([2, -5, 9, 4, 7, 3, 8, 1])


def test_the_command_line_takes_the_option(daily, tmp_path, capsys):
    daily.cumsum().to_csv(path := tmp_path / "t.csv")
    for flag, table in ((["--cumulative"], daily), (["--cumulative", "false"], daily.cumsum())):
        assert main(["inspect", str(path), "--modes", "date", *flag]) == 0
        assert f"total: {table.sum().sum():,}" in capsys.readouterr().out


def test_canada_by_either_column(shared_data):
    path = shared_data / "canada_covid_cases.csv.gz"
    new = read_counts(path, "region,date", "value_daily")
    total = read_counts(path, "region,date", "value", cumulative=True)
    assert new.total == 4_895_059 and np.array_equal(new.values, total.values)
