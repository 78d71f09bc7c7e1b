"""The tables that `ztpdist fit` and `ztpdist check` write for counts along time."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import ROOT, odd_counters

import ztpdist
from ztpdist.cli import main

READ = ["--modes", "date,hour", "--wide", "site"]


def wide(counts):
    return counts.to_series().unstack("site")[list(counts.site.values)]


true, seen = odd_counters()
SITES = true.site.values.tolist()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    wide(seen[:, :60]).astype("Int64").sample(frac=1, random_state=0).to_csv(folder / "counts.csv")
    wide(seen[::-1, 60:]).astype("Int64").to_csv(folder / "later.csv")
    command = ["fit", str(folder / "counts.csv"), *READ, "--totals", "site,date:month"]
    assert main([*command, "--out", str(folder / "out")]) == 0
    return folder


def test_the_completed_file_is_the_users_own_with_the_gaps_filled(folder):
    given, done = (
        pd.read_csv(folder / name, keep_default_na=False, dtype=str)
        for name in ("counts.csv", "out/completed.csv")
    )
    assert [name.lstrip("'") for name in done] == [*given, "filled", "correction"]
    assert done.pop("correction").str.contains("<b>bold: outage, was 0").any()
    marks = done.pop("filled").str.lstrip("'").str.split("; ")
    filled = np.array([[name in names for name in given] for names in marks])
    assert (done.values == given.values)[~filled].all()
    assert set(given.values[filled]) == {"0", ""}
    again = ztpdist.read_counts(folder / "out/completed.csv", "date,hour", wide="site")
    assert again.labels.values[-1].tolist() == SITES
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


def test_check_reads_a_file_as_the_fit_did(folder, tmp_path, capsys):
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


def test_the_completed_file_adds_up_at_low_rates_and_reads_back(tmp_path):
    dates = pd.date_range("2024-01-01", periods=400)
    true = np.random.default_rng(0).poisson([0.3, 0.7, 50], (400, 3))
    table = pd.DataFrame(true, dates.strftime("%d.%m.%Y").rename("date"), list("abc"), "Int64")
    table.iloc[100:200, :2] = None
    table.drop(table.index[300:304]).to_csv(tmp_path / "in.csv")
    (tmp_path / "known.csv").write_text("site,start,end,action\nc,2024-02-01,2024-02-02,replace\n")
    command = ["fit", str(tmp_path / "in.csv"), "--modes", "date", "--wide", "site", "--out"]
    more = ["--totals", "site,date:month", "--known", str(tmp_path / "known.csv")]
    assert main([*command, str(tmp_path / "out"), *more]) == 0

    again = ztpdist.read_counts(tmp_path / "out/completed.csv", "date", wide="site")
    done = again.labels.attach(again.to_numpy(), "n")
    assert done.site.values.tolist() == list("abc")
    assert (done.date == dates).all()
    monthly = done.resample(date="MS").sum(skipna=False).T.values.ravel()
    assert monthly == pytest.approx(pd.read_csv(tmp_path / "out/totals.csv").total, abs=1.05)
    assert done[100:200, :2].sum("date").values == pytest.approx([30, 70], rel=0.3)
    written = pd.read_csv(tmp_path / "out/completed.csv", index_col="date").correction
    assert written["01.02.2024"] == f"c: outage, was {true[31, 2]}"
    assert written[table.index[300]] == "a: blank; b: blank; c: blank"


def test_the_options_reach_the_fit_and_its_files(tmp_path, capsys):
    days = true[:3].assign_coords(site=list("abc")).sum("hour").to_pandas().T.astype("Int64")
    days.iloc[:40, 0] = None
    days.to_csv(tmp_path / "days.csv")
    rain = pd.Series(np.arange(90) % 5, days.index, name="rain")
    rain.to_csv(tmp_path / "rain.csv")
    command = ["fit", str(tmp_path / "days.csv"), "--modes", "date", "--wide", "site"]
    command += ["--out", str(tmp_path / "out"), "--holidays", "DE-NW", "--extrapolate"]
    command += ["--covariates", str(tmp_path / "rain.csv"), "--change", "date:month", "--base"]
    assert main([*command, "1999"]) == 1
    assert "no date labelled 1999" in capsys.readouterr().err
    assert main([*command, "2025-05"]) == 0

    counts = ztpdist.read_counts(tmp_path / "days.csv", "date", wide="site")
    fit = ztpdist.fit(counts, holidays="DE-NW", covariates=rain.to_frame())
    totals, change, events, done = (
        pd.read_csv(tmp_path / f"out/{name}.csv")
        for name in ("totals", "change", "events", "completed")
    )
    assert totals.total.values == pytest.approx(fit.totals("site", extrapolate=True).total, abs=0.1)
    assert totals.total[0] > 1.5 * totals.observed[0]
    assert f"The total is {done[list('abc')].sum(axis=None):,}" in capsys.readouterr().out
    wanted = pd.concat(fit.change("date:month", by, "2025-05") for by in (None, "site"))
    assert change.change.values == pytest.approx(wanted.change, abs=1e-4, nan_ok=True)
    assert change.site.isna().sum() == 3
    assert events.kind[0] == "out_of_service"


def test_a_nightly_check_says_when_something_is_new(tmp_path, capsys):
    table = true.assign_coords(site=list("abcde")).to_series().reset_index()
    table["date"] = table.date.dt.strftime("%d/%m/%Y")
    day = np.arange(len(table)) // 24 % 90
    table[day < 60].to_csv(tmp_path / "old.csv", index=False)
    reading = ["--modes", "site,date,hour", "--count", "count"]
    assert main(["fit", str(tmp_path / "old.csv"), *reading, "--out", str(tmp_path / "out")]) == 0

    def check(rows, *more):
        rows.to_csv(tmp_path / "night.csv", index=False)
        capsys.readouterr()
        status = main(["check", str(tmp_path / "out"), str(tmp_path / "night.csv"), *more])
        return status, pd.read_csv(io.StringIO(capsys.readouterr().out))

    night = table[day == 60].copy()  # 02/05/2025, which alone could be 5 February.
    status, events = check(night, "--fail-on-new")
    assert (status, len(events)) == (0, 0)
    assert list(events)[:9] == "site start end cells probability lost low high open".split()  # noqa: SIM905

    night.loc[night.site == "b", "count"] = 77
    night = night[night.site != "a"]
    assert check(night)[0] == 0
    status, events = check(night, "--fail-on-new", "--out", str(tmp_path / "night"))
    assert status == 3
    assert dict(zip(events.site, events.kind, strict=True)) == {"a": "blank", "b": "stuck"}
    assert events.start.str.startswith("2025-05-02").all()
    done, totals = (pd.read_csv(tmp_path / f"night/{n}.csv") for n in ("completed", "totals"))
    assert done.groupby("site")["count"].sum().values == pytest.approx(totals.total, abs=1.05)
    assert check(night, "--fail-on-new", "--known", str(tmp_path / "night/events.csv"))[0] == 0
