"""Several files as one table, rows that were loaded twice, and logs."""

import numpy as np
import pandas as pd
import pytest

from ztpdist import read_counts
from ztpdist.cli import main


@pytest.fixture
def folder(tmp_path, daily):
    (folder := tmp_path / "exports").mkdir()
    (folder / "README.txt").write_text("Counts by month")
    (folder / "03.csv").write_text(daily.loc["2024-03"].to_csv() + "\nSource: the city,,,\n")
    daily.loc["2024-04"].iloc[:, ::-1].rename(columns=str.upper).to_csv(folder / "04.csv", sep=";")
    daily.loc["2024-05"].to_excel(folder / "05.xlsx")
    return folder


def test_a_folder_a_list_and_a_pattern(folder, daily):
    for source in (folder, sorted(folder.glob("0*")), f"{folder}/0*", [folder, folder / "04.csv"]):
        counts = read_counts(source, "date", wide="site")
        assert np.array_equal(counts.to_numpy(), daily)
    assert "row 31 of 03.csv" in counts.notes[0]
    by_file = read_counts(folder, "file,date", wide="site")
    assert by_file.labels.values[0].tolist() == ["03", "04", "05"]


def test_a_site_that_one_file_lacks_is_unknown_there(folder, daily):
    daily.loc["2024-05"].drop(columns="Park").to_excel(folder / "05.xlsx")
    assert read_counts(folder, "date", wide="site").unknown == 2


def test_a_fault_names_its_file(folder):
    (folder / "06.csv").write_text("date,North\n2024-06-01,3\n2024-06-02,many\n")
    with pytest.raises(ValueError, match=r"row 3 of 06\.csv, column 'North'"):
        read_counts(folder, "date", wide="site")
    (folder / "06.csv").write_text("day,North\n2024-06-01,3\n")
    with pytest.raises(ValueError, match=r"06\.csv: there is no column 'date'"):
        read_counts(folder, "date", wide="site")


def test_exports_that_overlap(folder, daily):
    daily.loc["2024-04-29":].to_csv(folder / "06.csv")
    with pytest.raises(ValueError, match=r"4 rows repeat.*06\.csv.*--repeats once"):
        read_counts(folder, "date:month", wide="site")
    assert read_counts(folder, "date:month", wide="site", repeats="once").total == daily.sum().sum()
    (daily.loc["2024-04-29":] + 1).to_csv(folder / "06.csv")
    with pytest.raises(ValueError, match="earlier file, with other counts"):
        read_counts(folder, "date", wide="site", repeats="once")


@pytest.mark.parametrize("extra", [None, "Unnamed: 0", "loaded"])
def test_rows_loaded_twice(rows, extra):
    table = pd.concat([rows, rows[10:24]], ignore_index=True)
    table = table.assign(**{extra: table.index // 180}) if extra else table
    with pytest.raises(ValueError, match="14 rows repeat"):
        read_counts(table, "site,date", "n")
    assert read_counts(table, "site,date", "n", repeats="once").total == rows.n.sum()
    assert read_counts(table, "site,date", "n", repeats="sum").total == table.n.sum()


def test_repeats_are_found_in_a_long_table():
    cells = np.unravel_index(np.arange(600_000), (1000, 600))
    table = pd.DataFrame({"a": cells[0], "b": cells[1], "n": 1 + np.arange(600_000) % 7})
    with pytest.raises(ValueError, match="200 rows repeat"):
        read_counts(pd.concat([table, table[5000:5200]]), "a,b", "n")


def test_counts_that_are_equal_by_chance_are_summed(rows):
    other = rows.assign(n=np.random.default_rng(1).poisson(rows.n))
    assert (other.n == rows.n).any()
    for table in (
        pd.concat([rows, other]),
        pd.concat([rows.assign(sex="F"), other.assign(sex="M")]),
    ):
        assert read_counts(table, "site,date", "n").total == table.n.sum()


def test_a_subtotal_with_the_label_of_its_one_part():
    a, b, c, d, e = np.random.default_rng(0).poisson(50, (5, 10))
    index = pd.Index(["N", "a", "b", "Berlin", "Berlin", "S", "d", "e"], name="area")
    wide = pd.DataFrame([a + b, a, b, c, c, d + e, d, e], index, range(2010, 2020))
    long = wide.reset_index().melt("area", var_name="year", value_name="n")
    levelled = long.assign(level=[1, 2, 2, 1, 2, 1, 2, 2] * 10)
    for counts in (
        read_counts(wide, "area", wide="year"),
        read_counts(long, "area,year", "n"),
        read_counts(levelled, "area,year", "n"),
    ):
        assert np.array_equal(counts.to_numpy(), [c, a, b, d, e])


@pytest.mark.parametrize("blank", ["in", "out"])
def test_a_total_beside_a_blank_direction_and_their_status(daily, blank):
    table = daily[["North"]].assign(**{"in": daily.North, "out": daily.North, blank: np.nan})
    table = table.assign(**{"in-status": 4, "out-status": 0})
    assert read_counts(table, "date", wide="site").total == daily.North.sum()


def test_muenster_as_published(shared_data):
    path = shared_data / "formats/muenster_2023-11.csv"
    assert read_counts(path, "Datetime", wide="site").total == 78_364


@pytest.mark.parametrize("numbers", ["in order", "shuffled", "scattered"])
def test_a_log_of_one_series_is_counted_and_its_numbers_are_not(numbers):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024") + pd.to_timedelta(np.sort(rng.integers(0, 10**5, 400)), "min")
    log = pd.DataFrame({"date": times, "kind": "call"})
    assert read_counts(log, "date:day").total == 400
    log["ticket"] = {
        "in order": np.arange(400) + 7000,
        "shuffled": rng.permutation(400),
        "scattered": rng.integers(0, 10**6, 400),
    }[numbers]
    with pytest.raises(ValueError, match="ticket"):
        read_counts(log, "date:day")
    assert read_counts(log, "date:day", ignore="ticket").total == 400
    twice = pd.concat([log, log[:50]])
    assert read_counts(twice, "date:day", ignore="ticket", repeats="once").total == 400


def test_a_later_file_is_read_as_the_fitted_one_was(daily, tmp_path, capsys):
    """01/05/2024 alone does not show its order."""
    totals = daily.cumsum().rename(index=lambda day: f"{day:%d/%m/%Y}")
    (
        totals[:30].to_csv(first := tmp_path / "a.csv"),
        totals[30:58].to_csv(second := tmp_path / "b.csv"),
    )
    totals[58:].to_csv(later := tmp_path / "later.csv")
    reading, out = ["--modes", "date", "--wide", "site", "--cumulative"], tmp_path / "out"
    assert main(["fit", str(first), str(second), *reading, "--rank", "1", "--out", str(out)]) == 0
    assert main(["inspect", str(later), *reading]) == 1
    assert "--date-order" in capsys.readouterr().err
    assert main(["check", str(out), str(later), "--out", str(tmp_path / "checked")]) == 0
    assert "2024-05-02" in (tmp_path / "checked/completed.csv").read_text()


def test_a_study_takes_the_same_options(folder, daily):
    from ztpdist.study.config.data import DataSetting
    from ztpdist.study.config.schema import Data

    daily.cumsum().to_csv(path := folder / "totals.csv")
    data = Data(file=[str(path)], modes="date", cumulative="true", repeats="once")
    assert DataSetting.of(data.model_dump(exclude_none=True), 0).counts.total == daily.sum().sum()


def test_a_log_by_day_with_a_column_of_numbers():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 28, 200), "D")
    log = pd.DataFrame({"date": days, "ticket": rng.integers(0, 10**6, 200)})
    with pytest.raises(ValueError, match="--ignore ticket"):
        read_counts(log, "date:day")
