"""Finding and filling outages, on simulated series whose losses are known."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from series import daily, steady

import ztpdist
from ztpdist.estimators.temporal import blocks
from ztpdist.model.counters import counters, outages


def flagged(fit):
    return np.asarray(fit.false_zero_probability()) > 0.5


@pytest.fixture(scope="module")
def true():
    return counters(8, 70, seed=1)


def test_outages_of_any_length_are_found_and_filled(true):
    gaps = outages(true.shape, [240, 24, 7], seed=0)
    fit = ztpdist.fit(true.where(gaps == 0, 0))
    assert fit.time == ("date", "hour")
    assert fit.losses == ["outages of one site"]
    found, lost = flagged(fit), gaps > 0
    assert true.values[lost & found].sum() > 0.99 * true.values[lost].sum()
    assert found[~lost].mean() < 0.002

    real, ours = (np.bincount(gaps.ravel(), a.values.ravel()) for a in (true, fit.completed()))
    usual = true.where(~lost).groupby("date.weekday").mean().sel(weekday=true.date.dt.weekday)
    theirs = np.bincount(gaps.ravel(), usual.transpose(*true.dims).values.ravel())
    errors = [np.abs(filled - real)[1:].sum() for filled in (ours, theirs)]
    assert errors[0] < 0.8 * errors[1]


def test_gaps_given_as_nan_are_filled_like_those_found(true):
    lost = outages(true.shape, [200], seed=1) > 0
    given, found = (ztpdist.fit(true.where(~lost, fill)) for fill in (np.nan, 0))
    assert given.outages().lost.sum() < 1e-3 * true.sum()
    assert given.totals("site").total.values == pytest.approx(found.totals("site").total, rel=0.01)


def test_a_blackout_and_an_open_run_are_named(true):
    counts = true.copy()
    counts[:, 20, 9:15] = counts[2, 50:] = counts[5, :4] = 0
    table = ztpdist.fit(counts).outages()
    assert list(table) == [
        "site",
        "start",
        "end",
        "cells",
        "probability",
        "lost",
        "low",
        "high",
        "open",
    ]
    assert table.lost.is_monotonic_decreasing
    rows = table.head(3).fillna({"site": "all"}).set_index("site")
    assert rows.open.to_dict() == {"site 3": True, "site 6": True, "all": False}
    day = true.date.values[20]
    assert list(rows.loc["all", ["start", "end"]]) == [
        day + np.timedelta64(h, "h") for h in (9, 14)
    ]
    assert rows.cells["all"] == 8 * 6
    assert rows.low["all"] * 0.8 < true[:, 20, 9:15].sum() < rows.high["all"] * 1.2


def test_the_data_chooses_the_unit_that_fails():
    rng = np.random.default_rng(0)
    rates = (
        rng.gamma(0.7, 1.3, (12, 14, 1)) * (rng.random((12, 14, 1)) < 0.7) * rng.gamma(9, 1 / 9, 96)
    )
    lost = np.broadcast_to(outages((12, 1, 96), [4, 2, 1], seed=0) > 0, rates.shape)
    counts = xr.DataArray(rng.poisson(rates) * ~lost, dims=("plot", "species", "month"))
    fit, possible = ztpdist.fit(counts), rates > 0
    assert "outages of one plot" in fit.losses
    assert flagged(fit)[lost & (rates > 0.3)].mean() > 0.85
    assert flagged(fit)[~lost & possible].mean() < 0.02
    assert fit.outages().species.isna().mean() > 0.9
    assert fit.completed().values[~possible].sum() < 1


def test_lone_losses_are_not_called_outages_and_may_differ_by_series(true):
    draws = np.random.default_rng(0).random(true.shape)
    even = ztpdist.fit(true * (draws > 0.4))
    assert even.losses == ["single cells"]
    assert even.false_share == pytest.approx(0.4, abs=0.02)
    uneven = ztpdist.fit(true * (draws > np.linspace(0, 0.5, 8)[:, None, None]))
    assert "differs by series" in uneven.losses[-1]
    assert uneven.totals("site").total.values == pytest.approx(true.sum(("date", "hour")), rel=0.02)


@pytest.mark.parametrize(("rank", "rates", "most"), [(3, (1, 6), 1.1), (8, (100, 200), 2.5)])
def test_low_rank_counts_lose_little_by_having_a_time_mode(rank, rates, most):
    drawn = {"generator": "gamma", "beta": rates[0], "alpha": rates[1], "fraction": 0.6}
    problem = ztpdist.simulate((20, 15, 40), rank=rank, **drawn)
    timed, plain = (ztpdist.fit(problem.counts, time=time) for time in (2, False))
    assert (timed.time, plain.time) == (("mode_2",), ())
    assert problem.relative_error(timed) < most * problem.relative_error(plain)


@pytest.mark.parametrize("kind", ["winter", "night", "closed on Sundays", "a fall"])
def test_true_zeros_are_left_alone(kind, true):
    rng, days = np.random.default_rng(3), np.arange(365)
    if kind == "winter":
        season = (0.3 - np.cos(2 * np.pi * (days + rng.normal(0, 9, (10, 1))) / 365)).clip(0) ** 2
        counts = daily(
            rng.poisson(rng.lognormal(4, 1, (10, 1)) * season * rng.gamma(9, 1 / 9, 365))
        )
    else:
        counts = true.copy()
        if kind == "night":
            counts[:3, :, :8] = counts[:3, :, 20:] = 0
        elif kind == "a fall":
            counts[1, 40:] = rng.binomial(counts[1, 40:], 0.03)
        else:
            counts[2, 6::7] = 0
    fit = ztpdist.fit(counts)
    assert fit.totals("site").total.values == pytest.approx(fit.totals("site").observed, rel=0.01)


def test_an_outage_is_still_found_among_seasonal_zeros():
    rng, days = np.random.default_rng(1), np.arange(365)
    season = (0.3 - np.cos(2 * np.pi * days / 365)).clip(0) ** 2
    counts = daily(rng.poisson(rng.lognormal(4, 0.5, (8, 1)) * season))
    counts[3, 170:190] = 0
    table = ztpdist.fit(counts).outages()
    assert (table.site[0], table.cells[0]) == (3, 20)
    assert table.lost[1:].sum() < 0.05 * table.lost[0]


def test_small_counts_after_large_ones_are_not_inflated():
    rng, years = np.random.default_rng(0), np.arange(60)
    falls = np.exp(-0.35 * (years - np.array([[20], [30], [38]])).clip(0, 26))[:, None]
    rates = rng.lognormal(9, 1, (3, 30, 1)) * falls * rng.gamma(2, 0.5, (3, 30, 60))
    counts = xr.DataArray(rng.poisson(rates), dims=("disease", "state", "year"))
    late = ztpdist.fit(counts).rates()[0, :, 46:].sum() / counts[0, :, 46:].sum()
    assert 0.5 < late < 2


def test_threads_and_a_named_method(true):
    counts = true[:4, :30].where(outages((4, 30, 24), [30], seed=0) == 0, 0)
    one, two = (ztpdist.fit(counts, threads=n) for n in (1, 2))
    assert np.array_equal(one.rates(), two.rates())
    plain = ztpdist.fit(counts, 2, "zip")
    assert np.array_equal(plain.rates(), ztpdist.fit(counts.values, 2, "zip").rates())
    with pytest.raises(ValueError, match="no time mode"):
        plain.outages()


@pytest.mark.parametrize(
    ("shape", "time"),
    [((1, 40), 1), ((2, 9), 1), ((30, 24), [0, 1]), ((3, 2, 12, 4), [2, 3]), ((5, 3), 1)],
)
@pytest.mark.parametrize("rate", [0.5, 40])
def test_small_records_get_sane_answers(shape, time, rate):
    counts = np.random.default_rng(0).poisson(rate, shape).astype(float)
    counts.flat[3] = np.nan
    totals = ztpdist.fit(counts, time=time).totals().iloc[0]
    assert totals.observed <= totals.low <= totals.total <= totals.high
    assert totals.total == pytest.approx(totals.observed + rate, rel=0.35)


@pytest.mark.parametrize(
    ("time", "cause"), [("dat", "Did you mean 'date'"), (3, "no axis 3"), ([1, "date"], "twice")]
)
def test_a_wrong_time_mode_is_named(true, time, cause):
    with pytest.raises(ValueError, match=cause):
        ztpdist.fit(true, time=time)


def test_one_lost_step_is_an_outage_in_a_fit_and_in_a_check():
    counts = steady(pd.date_range("2024-01-01", periods=130))
    clean = ztpdist.fit(counts[:, :100])
    counts[2, 110] = 0
    for found in (ztpdist.fit(counts), clean.check(counts[:, 100:]), clean.check(counts[2:, 100:])):
        assert found.outages()[["site", "cells"]].values.tolist() == [["C", 1]]
    table = counts[:2, 100:].to_pandas().T.reset_index()
    assert clean.check(ztpdist.read_counts(table, "date", wide="site")).outages().empty
    with pytest.raises(ValueError, match="every 24 hours"):
        clean.check(counts[:, 100::7])


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.tz_localize("Europe/Paris"),
        lambda d: d.to_period(),
        lambda d: d.date,
        lambda d: d.astype(str),
    ],
)
def test_every_kind_of_date_is_time(convert):
    table = steady(pd.date_range("2024-01-01", periods=60)).to_pandas().T.rename_axis(None)
    table.iloc[20:30, 1] = 0
    fit = ztpdist.fit(table.set_axis(convert(table.index)))
    assert fit.outages().start[0] == pd.Timestamp("2024-01-21")
    assert len(fit.totals("row:month")) == 2


def test_species_that_come_and_go_are_not_filled_in(shared_data):
    counts = ztpdist.read_counts(shared_data / "portal_surveys.csv", "plot_id,species_id,year")
    assert ztpdist.fit(counts).totals().total[0] < 1.02 * counts.total


@pytest.mark.parametrize("kind", ["an epidemic", "overdispersed", "weekdays"])
@pytest.mark.parametrize("sites", [1, 3])
def test_a_few_clean_series_gain_nothing(kind, sites):
    rng, days = np.random.default_rng(5), np.arange(365)
    rates = {
        "an epidemic": 0.02 + 80 * np.exp(-(((days - 180) / 25) ** 2)),
        "overdispersed": rng.gamma(1, 5, (sites, 365)),
        "weekdays": 50 * (days[:21] % 7 < 5),
    }[kind]
    counts = daily(rng.poisson(rates * np.ones((sites, 1))))
    assert ztpdist.fit(counts).totals().total[0] == pytest.approx(int(counts.sum()), rel=0.01)


def test_lone_losses_in_one_series_are_still_found():
    rng, days = np.random.default_rng(5), np.arange(365)
    true = rng.poisson(0.02 + 80 * np.exp(-(((days[None] - 180) / 50) ** 2)))
    fit = ztpdist.fit(daily(true * (rng.random(365) > 0.3)))
    assert fit.totals().total[0] == pytest.approx(true.sum(), rel=0.05)


def test_sure_losses_are_found_however_rare_and_in_a_check_however_common():
    counts = daily(np.random.default_rng(0).poisson(1000, (30, 200)))
    counts[0, 100] = counts[:10, 172::4] = counts[4:, 173::4] = 0
    fit = ztpdist.fit(counts[:, :170])
    assert fit.outages().cells.tolist() == [1]
    assert np.array_equal(flagged(fit.check(counts[:, 170:])), counts[:, 170:] == 0)


def test_irregular_visits_can_be_checked():
    days = np.r_[np.random.default_rng(0).integers(3, 22, 50), 20, 18, 21, 15, 19, 21].cumsum()
    counts = steady(pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    counts[1, -3:] = 0
    assert ztpdist.fit(counts[:, :50]).check(counts[:, 50:]).outages().cells.tolist() == [3]


def test_trusted_zeros_hide_no_outage_beside_them():
    counts = steady(pd.date_range("2024-01-01", periods=200))
    trusted = xr.zeros_like(counts, bool)
    counts[0, 50:100], trusted[0, 50:80] = 0, True
    table = ztpdist.fit(counts, trusted=trusted).outages()
    assert (table.cells.tolist(), table.lost[0]) == ([20], pytest.approx(20 * 50, rel=0.1))


def test_a_blackout_at_the_end_allows_for_the_drift_that_all_share():
    level = np.exp(np.random.default_rng(0).normal(0, 0.03, (20, 210)).cumsum(axis=1))
    covered = []
    for rates in level[:10]:
        true = np.random.default_rng(1).poisson(200 * rates, (4, 210))
        totals = ztpdist.fit(daily(true * (np.arange(210) < 180))).totals().iloc[0]
        covered.append(totals.low <= true.sum() <= totals.high)
    assert sum(covered) >= 7


def test_a_site_seen_for_two_days_gets_the_weekends_of_the_others():
    week = np.where(np.arange(28) % 7 < 5, 40, 16)[:, None] * np.ones((6, 1, 24))
    counts = xr.DataArray(np.random.default_rng(0).poisson(week), dims=("site", "day", "hour"))
    counts[0, 2:] = 0
    assert ztpdist.fit(counts).totals("site").total[0] == pytest.approx(week[0].sum(), rel=0.05)


def test_blocks_of_series_give_the_same_answers_on_any_workers(monkeypatch):
    monkeypatch.setattr(blocks, "_CELLS", 1000)
    monkeypatch.setattr(blocks, "_FEWEST_SERIES", 4)
    true = counters(12, 30, seed=3)
    counts = true.where(outages(true.shape, [40], seed=0) == 0, 0)
    counts[:, 20, 8:18] = 0
    with Client(processes=False, protocol="inproc://", dashboard_address=None) as client:
        fits = [
            ztpdist.fit(counts, **how)
            for how in ({"threads": 1}, {"threads": 2}, {"client": client})
        ]
    for fit in fits[1:]:
        pd.testing.assert_frame_equal(fit.events(), fits[0].events(), check_exact=True)
    assert fits[0].outages().site.isna().sum() == 1
    assert fits[0].totals("site").total.values == pytest.approx(true.sum(("date", "hour")), 0.02)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::ztpdist.FitWarning")
def test_any_ragged_record_gets_finite_and_ordered_totals(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 5, 2), rng.integers(4, 50), rng.choice([1, 6]))
    exposure = rng.choice([0, 0.5, 1, 40], shape) if rng.random() < 0.5 else None
    rates = rng.lognormal(rng.uniform(-1, 9), rng.uniform(0, 3), (*shape[:2], 1, 1))
    rates = rates * np.exp(rng.normal(0, rng.uniform(0, 0.8), shape[2:]).cumsum(axis=0))
    counts = rng.poisson(rates * (1 if exposure is None else exposure)).astype(float)
    for fill in (0, np.nan):
        counts[rng.random(shape) < rng.choice([0, 0.3])] = fill
        counts[rng.integers(shape[0]), :, : rng.integers(shape[2])] = fill
    assume((counts > 0).sum() > 8)
    fit = ztpdist.fit(counts, time=[2, 3], exposure=exposure)
    totals = fit.totals(0)
    assert np.isfinite(totals.high).all() and np.isfinite(fit.rates()).all()
    assert ((totals.low <= totals.total + 1e-6) & (totals.total <= totals.high + 1e-6)).all()
    assert np.isfinite(fit.events().expected).all()


def test_lost_zeros_do_not_drag_down_the_levels_of_real_counts(shared_data):
    true = ztpdist.read_counts(shared_data / "montreal_bikes_2012.csv", "date").to_xarray()
    seen = true * (np.random.default_rng(0).random(true.shape) < 0.5)
    fits = ztpdist.fit(seen), ztpdist.fit(seen.dropna(seen.dims[1]), 1, "ztp")
    ours, theirs = (np.square(fit.rates() - true).where(seen == 0).sum() ** 0.5 for fit in fits)
    assert ours < 0.7 * theirs
