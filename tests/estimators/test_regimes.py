"""Faults that are not zeros, and a person's decisions about them."""

import numpy as np
import pandas as pd
import pytest
from series import traffic

import ztpdist

SPAN = slice(60, 90)


@pytest.fixture(scope="module")
def true():
    return traffic(6, 180)


def thinned(counts, share):
    return np.random.default_rng(1).binomial(counts.astype(int), share)


def of_first_site(fit):
    return fit.totals("site").iloc[0]


@pytest.mark.parametrize(
    ("kind", "recorded"),
    [
        ("outage", lambda counts: thinned(counts, 0.004)),
        ("outage", lambda counts: np.arange(30) == 11),
        ("blank", lambda counts: np.nan),
        ("stuck", lambda counts: 777),
        ("spike", lambda counts: 100 * counts),
    ],
    ids=["trickle", "a stray count", "blank", "stuck", "spike"],
)
def test_a_clear_fault_is_replaced(true, kind, recorded):
    counts = true.copy()
    counts[0, SPAN] = recorded(true.values[0, SPAN])
    fit = ztpdist.fit(counts)
    event, lost = fit.events().iloc[0], float(true[0, SPAN].sum())
    assert (event.site, event.kind, event.action) == ("A", kind, "replace")
    assert (event.start, event.end) == tuple(true.date.values[[60, 89]])
    assert event.expected == pytest.approx(lost, rel=0.08)
    assert of_first_site(fit).total == pytest.approx(float(true[0].sum()), rel=0.015)


def test_halved_counts_are_kept_within_a_wide_interval_until_a_person_decides(true, tmp_path):
    counts, whole = true.copy(), float(true[0].sum())
    counts[0, SPAN] = thinned(true.values[0, SPAN], 0.5)
    fit = ztpdist.fit(counts)
    events, totals = fit.events(), of_first_site(fit)
    assert events[["site", "kind", "action", "undecided"]].values.tolist() == [
        ["A", "low", "keep", True]
    ]
    assert totals.low == totals.total == totals.observed < 0.995 * whole < totals.high

    kept = of_first_site(ztpdist.fit(counts, known=events))
    assert kept.high == kept.observed
    events.assign(action="replace").to_csv(tmp_path / "known.csv", index=False)
    decided = ztpdist.fit(counts, known=tmp_path / "known.csv")
    assert of_first_site(decided).low > 1.05 * totals.observed
    assert of_first_site(decided).total == pytest.approx(whole, rel=0.015)
    assert not decided.events().undecided.any()


def test_a_fall_that_all_sites_share_is_no_fault(true):
    counts = true.copy()
    counts[:, SPAN] = thinned(true.values[:, SPAN], 0.15)
    totals = ztpdist.fit(counts).totals().iloc[0]
    assert totals.high == pytest.approx(totals.observed, rel=0.002)


def test_a_crowd_is_kept_and_a_spike_through_the_night_is_not():
    true = traffic(4, 50, step="h", level=40)
    counts = true.copy()
    counts[0, 24 * 20 + 12 : 24 * 20 + 18] *= 8
    counts[1, 24 * 30 : 24 * 32] = np.random.default_rng(0).poisson(900, 48)
    spikes = ztpdist.fit(counts).events().query("kind == 'spike'")
    assert spikes[["site", "action"]].values.tolist() == [["B", "replace"], ["A", "keep"]]


@pytest.mark.parametrize("silence", [0, np.nan])
def test_counts_that_arrive_late_are_not_added_twice(true, silence):
    counts = true.copy()
    counts[0, 70], counts[0, 60:70] = true[0, 60:71].sum(), silence
    fit = ztpdist.fit(counts)
    assert fit.events().kind[0] == "late"
    assert of_first_site(fit).total == pytest.approx(float(true[0].sum()), rel=1e-3)


def test_a_decision_about_no_cell_is_an_error(true):
    row = {"site": "A", "start": "2031-01-01", "end": "2031-02-01", "action": "replace"}
    with pytest.raises(ValueError, match="matches no time"):
        ztpdist.fit(true, known=[row])


def test_a_check_keeps_decisions_and_tells_new_events_from_old_ones(true):
    counts = true.copy()
    counts[0, 120:], counts[1, 160:170] = 0, thinned(true.values[1, 160:170], 0.3)
    counts[3, 100:150] = thinned(true.values[3, 100:150], 0.5)
    halved = {"site": "D", "start": true.date.values[100], "end": None, "action": "replace"}
    fit = ztpdist.fit(counts[:, :150], known=[halved])
    checked = fit.check(counts[:5, 150:])
    assert set(map(tuple, checked.events()[["site", "kind", "new"]].values)) == {
        ("A", "outage", False),
        ("B", "low", True),
        ("F", "out_of_service", True),
    }
    assert not fit.check(counts[:5, 150:], known=checked.events()).events().new.any()
    assert of_first_site(checked).total == pytest.approx(float(true[0, 150:].sum()), rel=0.08)


def test_a_site_that_was_called_out_of_service_stays_so_until_it_counts(true):
    counts = true.copy()
    counts[0, 100:160] = counts[0, 170:175] = 0
    start, end = true.date.values[[100, 119]]
    ended = [{"site": "A", "start": start, "end": end, "kind": "out_of_service", "action": "keep"}]
    checked = ztpdist.fit(counts[:, :120], known=ended).check(counts[:, 120:])
    assert checked.events()[["kind", "new"]].values.tolist() == [
        ["out_of_service", False],
        ["outage", True],
    ]
    totals = of_first_site(checked)
    assert totals.total - totals.observed == pytest.approx(float(true[0, 170:175].sum()), rel=0.2)


def test_covariates_fill_a_lone_counter_and_are_saved(tmp_path):
    rng, counts = np.random.default_rng(0), traffic(1, 200)
    sky = rng.choice(["sun", "Rain"], 200)
    weather = pd.DataFrame({"sky": sky, "heat": rng.normal(size=200)}, counts.date.to_index())
    true = (counts * np.exp(0.4 * weather.heat.values) * np.where(sky == "sun", 1, 0.3)).round()
    weather.iloc[::17] = None
    weather.to_csv(tmp_path / "weather.csv", sep=";", decimal=",")
    seen = true.where(np.arange(200) // 20 != 4)
    fits = [ztpdist.fit(seen, covariates=given) for given in (None, tmp_path / "weather.csv")]
    plain, told = (float(np.abs(fit.completed() - true).sum()) for fit in fits)
    assert told < 0.6 * plain
    ztpdist.save_fit(fits[1], tmp_path / "fit")
    again = ztpdist.load_fit(tmp_path / "fit").check(seen[:, 70:])
    assert again.completed().values == pytest.approx(fits[1].completed().values[:, 70:], rel=0.01)


def test_holidays_are_closures_only_if_they_are_named():
    counts = traffic(4, 170)
    counts.loc[:, ["2024-03-29", "2024-04-01", "2024-05-01", "2024-05-09", "2024-05-30"]] = 0
    unsure, told = (ztpdist.fit(counts, holidays=h).totals().iloc[0] for h in (None, "de-nw"))
    assert unsure.low == unsure.observed < 0.98 * unsure.high
    assert told.high == pytest.approx(told.observed)
    with pytest.raises(ValueError, match="region of DE"):
        ztpdist.fit(counts, holidays="DE-XY")
