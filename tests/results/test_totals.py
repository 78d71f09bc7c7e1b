"""Totals, known events and checks of newer counts."""

import numpy as np
import pandas as pd
import pytest
from support import odd_counters

import ztpdist
from ztpdist.model.counters import counters, outages

true, seen = odd_counters()
SITES = true.site.values.tolist()


@pytest.fixture(scope="module")
def fit():
    return ztpdist.fit(seen[:, :60])


def test_totals_are_sums_of_the_completed_counts(fit):
    table = fit.totals(["site", "date:month"])
    assert list(table)[:7] == ["site", "date", "observed", "total", "low", "high", "note"]
    for name, cells in (("observed", seen[:, :60]), ("total", fit.completed())):
        assert table[name].values == pytest.approx(
            cells.sum("hour").resample(date="MS").sum().values.ravel()
        )
    assert (
        (table.observed <= table.low) & (table.low <= table.total) & (table.total <= table.high)
    ).all()
    assert fit.totals().total.item() == pytest.approx(table.total.sum())
    assert fit.totals("site", level=0.5).high[0] < fit.totals("site").high[0]


def test_where_nothing_is_missing_the_four_figures_agree():
    table = ztpdist.fit(true[:, :20] + 1).totals("date:week")
    assert (table.observed == table[["total", "low", "high"]].T).all(axis=None)
    assert (table.note == "").all()


def test_totals_say_what_they_rest_on(fit):
    notes = fit.totals("site,date").set_index(["site", "date"]).note
    assert notes["NA"].iloc[30] == notes["=1+1"].iloc[11] == "rests on no known count"
    assert fit.totals("site").note.tolist() == ["", "includes an open run", "", "", ""]


@pytest.mark.parametrize(
    ("by", "cause"),
    [("sit", "Did you mean 'site'"), ("site:month", "not dates"), ("date:moon", "unit of time")],
)
def test_a_wrong_grouping_is_named(fit, by, cause):
    with pytest.raises(ValueError, match=cause):
        fit.totals(by)


def test_intervals_cover_about_nine_in_ten_totals():
    hits = []
    for seed in range(3):
        true = counters(16, 90, seed)
        lost = outages(true.shape, [300, 100, 24], seed) > 0
        table = ztpdist.fit(true.where(~lost, 0)).totals("site,date:month")
        real, touched = (
            a.sum("hour").resample(date="MS").sum().values.ravel()
            for a in (true, true.copy(data=lost))
        )
        hits += list(((table.low <= real) & (real <= table.high))[touched > 0])
    assert 0.82 < np.mean(hits) < 0.97


def test_intervals_without_a_time_mode_cover_too():
    hits = []
    for seed in range(6):
        problem = ztpdist.simulate(
            (25, 15, 10), rank=2, generator="gamma", alpha=6, fraction=0.7, seed=seed
        )
        table, real = (
            ztpdist.fit(problem.counts, 2, "zip", prior=0.5).totals("mode_0"),
            problem.true_counts.sum((1, 2)),
        )
        hits += list((table.low - 0.5 <= real) & (real <= table.high + 0.5))
    assert 0.84 < np.mean(hits) < 0.97


def test_check_finds_what_began_and_what_goes_on(fit):
    later = seen[:, 60:].copy()
    later[1] = 0
    checked = fit.check(later.transpose("hour", "site", "date")[:, ::-1])
    table = checked.outages().head(2)
    assert list(zip(table.site, table.open, strict=True)) == [("<b>bold", True), ("@x", False)]
    assert abs(table.start[1] - true.date.values[70]) < pd.Timedelta(hours=6)
    totals = checked.totals("site").set_index("site").total[SITES]
    assert totals.values == pytest.approx(true[:, 60:].sum(("date", "hour")), rel=0.25)
    assert checked.completed().sum() == pytest.approx(totals.sum())
    assert checked.false_zero_probability().sizes == later.sizes


def test_check_takes_plain_arrays_and_logs():
    plain = ztpdist.fit(seen.values[:, :60], time=[1, 2])
    assert plain.check(seen.values[:, 60:]).outages().mode_0[0] == 3
    with pytest.raises(ValueError, match="in all but axis 1"):
        plain.check(seen.values[:4, 60:])

    days = (seen.fillna(1).sum("hour") // 40).astype(int).to_series()
    log = days.index.repeat(days).to_frame(index=False)
    old, new = log[log.date < "2025-05-10"], log[(log.date >= "2025-05-10") & (log.site != "plain")]
    fit = ztpdist.fit(ztpdist.read_counts(old, "site,date:day"))
    assert "plain" in fit.check(ztpdist.read_counts(new, "site,date:day")).outages().site.tolist()


def test_check_names_new_labels(fit):
    with pytest.raises(ValueError, match="no site labelled new"):
        fit.check(seen[:, 60:].assign_coords(site=[*SITES[:4], "new"]))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"site": "nowhere"}, "no site labelled nowhere"),
        ({"start": "2025-04-09"}, "ends before it starts"),
        ({"probability": "yes"}, "probability 'yes'"),
    ],
)
def test_a_wrong_known_outage_is_named(row, cause):
    known = pd.DataFrame([{"site": "NA", "start": "2025-04-01", "end": "2025-04-02"} | row])
    with pytest.raises(ValueError, match=cause):
        ztpdist.fit(seen, known=known)
