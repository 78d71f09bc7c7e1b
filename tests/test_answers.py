"""Totals, known outages and checks of newer counts, from Python and from the command line."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import ROOT

import ztpdist
from ztpdist.cli import main
from ztpdist.model.counters import counters, outages

SITES = ["=1+1", "<b>bold", "NA", "@x", "plain"]
READ = ["--modes", "date,hour", "--wide", "site"]


def wide(counts):
    return counts.to_series().unstack("site")[list(counts.site.values)]


@pytest.fixture(scope="module")
def true():
    return counters(5, 90, seed=2).assign_coords(site=SITES)


@pytest.fixture(scope="module")
def seen(true):
    seen = true.astype(float)
    seen[0, 10:14] = seen[1, 55:60] = seen[3, 70:73] = 0
    seen[2, 30] = np.nan
    return seen


@pytest.fixture(scope="module")
def fit(seen):
    return ztpdist.fit(seen[:, :60])


@pytest.fixture(scope="module")
def folder(tmp_path_factory, seen):
    folder = tmp_path_factory.mktemp("answers")
    wide(seen[:, :60]).astype("Int64").sample(frac=1, random_state=0).to_csv(folder / "counts.csv")
    wide(seen[::-1, 60:]).astype("Int64").to_csv(folder / "later.csv")
    command = ["fit", str(folder / "counts.csv"), *READ, "--totals", "site,date:month"]
    assert main([*command, "--out", str(folder / "out")]) == 0
    return folder


def test_totals_are_sums_of_the_completed_counts(fit, seen):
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


def test_where_nothing_is_missing_the_four_figures_agree(true):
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


def test_check_finds_what_began_and_what_goes_on(fit, seen, true):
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


def test_check_takes_plain_arrays_and_logs(seen):
    plain = ztpdist.fit(seen.values[:, :60], time=[1, 2])
    assert plain.check(seen.values[:, 60:]).outages().mode_0[0] == 3
    with pytest.raises(ValueError, match="in all but axis 1"):
        plain.check(seen.values[:4, 60:])

    days = (seen.fillna(1).sum("hour") // 40).astype(int).to_series()
    log = days.index.repeat(days).to_frame(index=False)
    old, new = log[log.date < "2025-05-10"], log[(log.date >= "2025-05-10") & (log.site != "plain")]
    fit = ztpdist.fit(ztpdist.read_counts(old, "site,date:day"))
    assert "plain" in fit.check(ztpdist.read_counts(new, "site,date:day")).outages().site.tolist()


def test_check_names_new_labels(fit, seen):
    with pytest.raises(ValueError, match="no site labelled new"):
        fit.check(seen[:, 60:].assign_coords(site=[*SITES[:4], "new"]))


def test_the_completed_file_is_the_users_own_with_the_gaps_filled(folder, true):
    given, done = (
        pd.read_csv(folder / name, keep_default_na=False, dtype=str)
        for name in ("counts.csv", "out/completed.csv")
    )
    assert [name.lstrip("'") for name in done] == [*given, "filled"]
    marks = done.pop("filled").str.lstrip("'").str.split("; ")
    filled = np.array([[name in names for name in given] for names in marks])
    assert (done.values == given.values)[~filled].all()
    assert set(given.values[filled]) == {"0", ""}
    assert done["'=1+1"].astype(int).sum() == pytest.approx(int(true[0, :60].sum()), rel=0.01)


def test_a_saved_fit_keeps_its_answers(folder):
    direct = ztpdist.fit(ztpdist.read_counts(folder / "counts.csv", "date,hour", wide="site"))
    loaded = ztpdist.load_fit(folder / "out")
    pd.testing.assert_frame_equal(loaded.outages(), direct.outages())
    pd.testing.assert_frame_equal(
        loaded.totals("site,date:month"), direct.totals("site,date:month")
    )
    xr.testing.assert_allclose(loaded.completed(), direct.completed())
    written = pd.read_csv(folder / "out/totals.csv", keep_default_na=False)
    assert written.total.values == pytest.approx(direct.totals("site,date:month").total, abs=0.06)
    assert set(written.site) == {"'=1+1", "<b>bold", "NA", "'@x", "plain"}


def test_a_reviewed_list_is_fed_back(folder, tmp_path, capsys):
    reviewed = pd.read_csv(folder / "out/outages.csv", keep_default_na=False).head(2)
    reviewed.loc[reviewed.site == "<b>bold", "probability"] = 0
    counted = pd.DataFrame([{"site": "plain", "start": "03/20/2025", "end": "03/21/2025"}])
    pd.concat([reviewed, counted]).to_csv(tmp_path / "known.csv", sep=";", index=False)
    command = ["fit", str(folder / "counts.csv"), *READ, "--known"]
    assert main([*command, str(tmp_path / "known.csv"), "--out", str(tmp_path / "out")]) == 0
    fit = ztpdist.load_fit(tmp_path / "out")
    assert (fit.outages().site[0], fit.outages().probability[0]) == ("=1+1", 1)
    assert fit.completed().sel(site="<b>bold")[56:].sum() == 0
    totals = fit.totals("site").set_index("site")
    assert totals.total["plain"] == pytest.approx(totals.observed["plain"], rel=1e-3)

    own = ["--out", str(folder / "out"), "--overwrite"]
    assert main([*command, str(folder / "out/outages.csv"), *own]) == 1
    assert "is an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"site": "nowhere"}, "no site labelled nowhere"),
        ({"start": "2025-04-09"}, "ends before it starts"),
        ({"probability": "yes"}, "probability 'yes'"),
    ],
)
def test_a_wrong_known_outage_is_named(seen, row, cause):
    known = pd.DataFrame([{"site": "NA", "start": "2025-04-01", "end": "2025-04-02"} | row])
    with pytest.raises(ValueError, match=cause):
        ztpdist.fit(seen, known=known)


def test_check_reads_a_file_as_the_fit_did(folder, tmp_path, capsys, true):
    command = ["check", str(folder / "out"), str(folder / "later.csv"), "--out", str(tmp_path)]
    assert main(command) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out)).site[0] == "'@x"
    done = pd.read_csv(tmp_path / "completed.csv")
    assert done["'@x"].sum() == pytest.approx(int(true[3, 60:].sum()), rel=0.03)
    assert main(command) == 1


def test_the_shipped_example_gives_its_outages():
    counts = ztpdist.read_counts(ROOT / "examples/counters.csv", "date,hour", wide="site")
    assert set(ztpdist.fit(counts).outages().site[:5]) == {
        "Market",
        "Park",
        "Station",
        "Bridge",
        None,
    }


def test_auckland_as_published(shared_data, tmp_path):
    path = shared_data / "auckland_pedestrians_2019.csv.gz"
    assert main(["fit", str(path), *READ, "--ignore", "year", "--out", str(tmp_path)]) == 0
    first = pd.read_csv(tmp_path / "outages.csv").iloc[0]
    assert (first.site, first.start, first.open) == ("107 Quay Street", "2019-04-01 00:00:00", True)


@pytest.mark.parametrize("options", [{}, {"rank": 2, "method": "poisson"}])
def test_a_bin_with_a_blank_row_keeps_what_its_other_rows_counted(tmp_path, options):
    times = pd.date_range("2024-01-01", periods=60 * 24, freq="h")
    truth = np.random.default_rng(3).poisson([20, 40, 30], (len(times), 3))
    truth[24 * 30 : 24 * 31, 0] *= 10  # A festival, which no model would predict.
    table = pd.DataFrame(truth, columns=list("abc"), dtype=float).assign(time=times)
    table.loc[[24 * 30 + 3, 24 * 55], "a"] = np.nan
    reading = {"modes": ["time:day"], "wide": "site"}
    counts = ztpdist.read_counts(table, **reading)
    ztpdist.save_fit(ztpdist.fit(counts, **options), tmp_path, source=table, reading=reading)
    fit = ztpdist.load_fit(tmp_path)

    ledgers = [fit]
    if not options:
        ledgers.append(fit.check(ztpdist.read_counts(table[24 * 50 :], **reading)))
    for ledger, rows in zip(ledgers, (table, table[24 * 50 :]), strict=False):
        totals = ledger.totals("site").set_index("site")
        assert totals.observed.to_dict() == rows[list("abc")].sum().to_dict()
        assert totals.total.a - totals.observed.a == pytest.approx(20 * rows.a.isna().sum(), 0.35)
        assert float(ledger.completed().sum()) == pytest.approx(totals.total.sum())
    written = pd.read_csv(tmp_path / "completed.csv")
    assert written.a[table.a.isna()].between(12, 28).all()
    assert written.a[table.a.notna()].tolist() == table.a.dropna().tolist()


@pytest.mark.filterwarnings("ignore:.*no usable cell")
@pytest.mark.parametrize("options", [{}, {"rank": 1, "method": "poisson"}])
def test_suppressed_counts_are_filled_within_their_bound(tmp_path, options):
    true = np.random.default_rng(0).poisson([1, 9, 30], (80, 3))
    table = pd.DataFrame(np.where(true < 10, "<10", true.astype(str)), columns=list("abc"))
    table["date"] = pd.date_range("2024-01-01", periods=80)
    reading = {"modes": "date", "wide": "site", "missing": ["<10"]}
    fit = ztpdist.fit(ztpdist.read_counts(table, **reading), **options)
    ztpdist.save_fit(fit, tmp_path, source=table, reading=reading)
    assert pd.read_csv(tmp_path / "completed.csv")[list("abc")].values[true < 10].max() < 10
    totals = ztpdist.load_fit(tmp_path).totals("site")
    assert (totals.high - totals.low).tolist() == (9 * (true < 10).sum(axis=0)).tolist()
    assert totals.total[1] == pytest.approx(true[:, 1].sum(), rel=0.1)
    assert totals.note.str.contains("suppressed").tolist() == [True, True, False]


def test_one_series_with_thousands_marks_is_completed_in_plain_digits(tmp_path):
    true = np.random.default_rng(0).poisson(1500, 60)
    seen = true * (np.arange(60) // 5 != 4)
    dates = pd.date_range("2024-01-01", periods=60).strftime("%d.%m.%Y")
    rows = (f"{date};" + f"{n:,}".replace(",", ".") for date, n in zip(dates, seen, strict=True))
    (file := tmp_path / "one.csv").write_text("\n".join(["date;n", *rows]))
    reading = ["--modes", "date", "--count", "n", "--decimal", ","]
    assert main(["fit", str(file), *reading, "--out", str(tmp_path / "out")]) == 0
    written = pd.read_csv(tmp_path / "out/completed.csv")
    assert written.n[seen > 0].tolist() == true[seen > 0].tolist()
    assert written.n.sum() == pytest.approx(true.sum(), rel=0.01)


def test_blank_rows_get_their_usual_share_and_suppressed_ones_stay_in_range(tmp_path):
    rng, ages = np.random.default_rng(0), ["young", "adult", "old"]
    index = pd.MultiIndex.from_product([["A", "B"], range(2000, 2020), ages])
    table = pd.Series(rng.poisson(np.tile([3, 15, 500], 40)), index, object)
    table["A", 2005, "adult"] = table["A", 2010, "old"] = None
    table["A", 2010, "young"], table["B", 2003, "adult"] = "<5", "10-19"
    table = table.rename_axis(["site", "year", "age"]).reset_index(name="n")
    reading = {"modes": "site,year", "count": "n", "missing": "<5,10-19"}
    fit = ztpdist.fit(ztpdist.read_counts(table, **reading))
    ztpdist.save_fit(fit, tmp_path, source=table, reading=reading)
    filled = pd.read_csv(tmp_path / "completed.csv").query("filled").n.to_numpy()
    assert ((filled >= [10, 0, 450, 10]) & (filled <= [25, 4, 550, 19])).all()
    with pytest.raises(ValueError, match="Every cell with a count also has a blank"):
        ztpdist.fit(ztpdist.read_counts(table.assign(n=[None, 1, 2] * 40), **reading))
