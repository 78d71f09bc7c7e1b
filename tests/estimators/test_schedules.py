"""Only what was due is filled, whatever the schedule and the layout of the file."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from series import steady, traffic

import ztpdist

LAYOUTS = ["zeros", "blanks", "no rows"]


def total_of(counts, silent, layout):
    """The first site's, from a long table in which the silent cells are written in this way."""
    table = counts.where(~silent, 0 if layout == "zeros" else np.nan).to_series()
    table = (table.dropna() if layout == "no rows" else table).reset_index(name="n")
    fit = ztpdist.fit(ztpdist.read_counts(table, "site,date", "n"))
    return fit.totals("site").set_index("site").total["A"]


def drawn_schedule(rng, dates):
    """True where a site is closed: on some weekdays, at night, and before its hours changed."""
    closed = dates.day_of_week.isin(rng.choice(7, rng.integers(0, 3), replace=False))
    closed &= dates.normalize() != rng.choice(dates.normalize()[closed | ~closed.any()])
    if dates.hour.any():
        later = dates > dates[len(dates) // 2]
        closes = rng.integers(16, 21) + later * rng.integers(-2, 3)
        closed |= (dates.hour < rng.integers(5, 10)) | (dates.hour > closes)
    return closed


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(LAYOUTS), st.sampled_from("Dh"), st.integers(1, 4))
def test_a_complete_record_gains_nothing_and_its_outage_is_filled(seed, layout, step, sites):
    rng, days = np.random.default_rng(seed), {"D": 150, "h": 70}[step]
    counts = traffic(sites, days, seed, step, level=rng.uniform(30, 300))
    dates = counts.date.to_index()
    closed = np.array([drawn_schedule(rng, dates) for _ in range(sites)])
    true = counts.values[0, ~closed[0]].sum()
    assert total_of(counts, closed, layout) == pytest.approx(true, rel=0.01)

    start = dates[0] + pd.Timedelta(days=rng.integers(10, days - 25))
    silent = closed.copy()
    silent[0] |= (start <= dates) & (dates < start + pd.Timedelta(days=rng.integers(5, 15)))
    lost = true - counts.values[0, ~silent[0]].sum()
    assert total_of(counts, silent, layout) == pytest.approx(true, abs=0.3 * lost)


def test_a_series_is_filled_outside_its_service_only_on_request():
    true = traffic(4, 120)
    counts = true.copy()
    counts[0, :50] = np.nan
    fit = ztpdist.fit(counts)
    assert fit.events()[["site", "kind", "action"]].values.tolist() == [
        ["A", "out_of_service", "keep"]
    ]
    own, whole = (fit.totals("site", extrapolate=wanted).iloc[0] for wanted in (False, True))
    assert (own.total, own.measured) == (own.observed, 1)
    assert own.daily == pytest.approx(float(true[0, 50:].mean()))
    assert whole.total == pytest.approx(float(true[0].sum()), rel=0.03)
    assert whole.measured == pytest.approx(own.observed / whole.total)


def test_the_hour_that_the_clocks_skip_gets_nothing():
    counts = traffic(3, 100, step="h").drop_sel(date="2024-03-31 02:00")
    assert ztpdist.fit(counts).totals().total[0] == pytest.approx(float(counts.sum()), abs=1)


def test_the_same_gap_in_two_years_is_left_to_a_person():
    true = steady(pd.date_range("2022-01-01", "2023-12-31"))
    counts = true.copy()
    counts[0, counts.date.dt.month == 8] = 0
    totals = ztpdist.fit(counts).totals("site").iloc[0]
    assert totals.low == totals.observed
    assert totals.high > 0.998 * true[0].sum()
    assert "undecided" in totals.note


def test_days_that_do_not_exist_are_no_outage():
    coords = {"site": range(4), "year": [2023], "month": range(1, 7), "day": range(1, 32)}
    counts = xr.DataArray(np.random.default_rng(0).poisson(50, (4, 1, 6, 31)), coords)
    counts[:, 0, 1, 28:] = counts[:, 0, [3, 5], 30] = 0
    assert ztpdist.fit(counts).totals().total[0] == pytest.approx(counts.sum())


def test_dates_with_no_row_are_filled_and_weekends_are_not():
    true = steady(pd.date_range("2024-01-01", periods=90))
    fit = ztpdist.fit(true.drop_isel(date=range(35, 50)))
    assert fit.totals().total[0] == pytest.approx(float(true.sum()), rel=0.01)
    assert fit.events().kind.tolist() == ["blank"]
    weekdays = true[:, true.date.dt.weekday < 5]
    fit = ztpdist.fit(weekdays)
    assert (fit.totals().total[0], fit.shape) == (weekdays.sum(), weekdays.shape)


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize("unit", ["week", "month"])
def test_nothing_is_filled_outside_the_record(unit, fill):
    dates = pd.date_range("2019-04-01", "2023-09-01", freq={"week": "W-THU", "month": "MS"}[unit])
    table = steady(dates).to_series().reset_index(name="n")
    table["year"], table["month"] = table.date.dt.year, table.date.dt.month_name()
    table["week"] = table.date.dt.isocalendar().week.astype(int)
    counts = table.set_index(["site", "year", unit]).n.to_xarray().fillna(fill)
    fit = ztpdist.fit(counts.sel(year=slice(2022)))
    assert fit.totals().total[0] == pytest.approx(table.n[table.year < 2023].sum(), rel=1e-3)
    checked = fit.check(counts.sel(year=[2023]))
    assert checked.totals().total[0] == pytest.approx(table.n[table.year == 2023].sum(), rel=1e-3)


def test_a_closure_that_comes_back_each_year_is_no_outage():
    counts = steady(pd.date_range("2021-01-01", "2024-03-31"))
    counts[0, counts.date.dt.month.isin([11, 12, 1, 2])] = 0
    counts[:, counts.date.dt.strftime("%m-%d") == "12-25"] = 0
    counts.loc["B", "2022-06-01":"2022-06-30"] = 0
    fit = ztpdist.fit(counts.loc[:, :"2023-09-30"])
    assert fit.outages()[["site", "cells"]].values.tolist() == [["B", 30]]
    assert fit.check(counts.loc[:, "2023-10-01":]).outages().empty


def test_a_known_closure_covers_blank_cells_and_whole_months():
    counts = steady(pd.date_range("2024-01-01", periods=120))
    counts[0, :60], counts[1, 40:50] = np.nan, 0
    rows = [("A", "", "29/02/2024"), ("B", "01/02/2024", "2024-02")]
    known = [dict(zip(("site", "start", "end"), row, strict=True), probability=0) for row in rows]
    table = ztpdist.fit(counts, known=known).totals(0)
    assert (table.total == table.observed).all()


@pytest.mark.parametrize(("end", "fill"), [("10-31", 0), ("04-30", 0), ("12-31", np.nan)])
def test_a_gap_that_joins_a_yearly_closure_is_filled_in_season_alone(end, fill):
    true = steady(pd.date_range("2020-01-01", "2023-12-31"))
    true[0, ~true.date.dt.month.isin(range(4, 11))] = 0
    counts = true.copy()
    counts.loc["A", "2022-04-01" : f"2022-{end}"] = fill
    added = (ztpdist.fit(counts).completed() - counts.fillna(0))[0]
    assert float(added.sum()) == pytest.approx(int((true - counts.fillna(0)).sum()), rel=0.1)
    assert added[true[0] == 0].sum() < 1


def test_a_check_finds_a_site_that_fails_to_reopen():
    counts = steady(pd.date_range("2020-01-01", "2023-04-30"))
    counts[:, ~counts.date.dt.month.isin(range(4, 11))] = counts[0, -30:] = 0
    found = ztpdist.fit(counts[:, :-61]).check(counts[:, -61:]).outages()
    assert found[["site", "cells"]].values.tolist() == [["A", 30]]


def test_the_last_months_of_a_year_can_be_called_lost():
    coords = {"site": list("AB"), "year": range(2019, 2024), "month": range(1, 13)}
    counts = xr.DataArray(np.random.default_rng(0).poisson(100, (2, 5, 12)), coords)
    counts[:, -1, 6:] = 0
    assert "outside the record" in ztpdist.fit(counts).totals("year").note[4]
    for end, total in (("2023-12", 2400), ("", 1200)):
        known = [{"site": "", "start": "2023-05", "end": end}]
        assert ztpdist.fit(counts, known=known).totals("year").total[4] == pytest.approx(total, 0.1)


@pytest.mark.parametrize("step", ["3D", "6D", "7h"])
def test_any_even_schedule_fits(step):
    counts = steady(pd.date_range("2024-01-01", periods=120, freq=step))
    counts[1, 50:60] = 0
    assert ztpdist.fit(counts).outages().cells.tolist() == [10]


def test_a_channel_with_no_count_is_noted():
    rates = np.array([[50, 5], [8, 70], [30, 30], [90, 10]])[:, :, None] * np.ones(60)
    counts = xr.DataArray(1.0 * np.random.default_rng(0).poisson(rates), dims=("a", "b", "day"))
    counts[0, 0], counts[1, 0] = np.nan, 0
    fit = ztpdist.fit(counts)
    totals, whole = fit.totals("a"), fit.totals("a", extrapolate=True)
    assert totals.total.values == pytest.approx(totals.observed, abs=1)
    assert totals.note.str.contains("out of service").tolist() == [True, True, False, False]
    assert whole.low[0] < 55 * 60 < whole.high[0]
