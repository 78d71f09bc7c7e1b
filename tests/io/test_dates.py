"""More ways to write a time, and labels with slips in them."""

import numpy as np
import pandas as pd
import pytest
from babel.dates import format_date

from ztpdist import read_counts

LANGUAGES = "en de fr es it pt nl fi sv da pl cs hr hu ru tr el"
DAYS = pd.date_range("2016-01-05", periods=12, freq="31D")


def labels(texts, mode="when", **options):
    table = pd.DataFrame({mode.partition(":")[0]: list(texts), "site": "A", "n": 2})
    return read_counts(table, [mode, "site"], "n", **options).labels.values[0]


@pytest.mark.parametrize("language", LANGUAGES.split())
@pytest.mark.parametrize("form", ["d. MMMM y", "EEE d MMM y", "MMMM d, y"])
def test_months_in_many_languages(language, form):
    assert np.array_equal(labels(format_date(day, form, language) for day in DAYS), DAYS)


@pytest.mark.parametrize(
    "texts",
    [
        (DAYS - pd.Timestamp("1899-12-30")).days,
        DAYS.as_unit("s").asi8,
        DAYS.as_unit("ms").asi8,
        DAYS.strftime("%Y%m%d").astype(int),
        DAYS.strftime("%Y年%m月%d日"),
        DAYS.strftime("%a %d.%m.%Y"),
        DAYS.strftime("%d%b%Y").str.upper(),
        DAYS.strftime("%m/%d/%Y 12:00:00 AM"),
        DAYS.to_period("D"),
    ],
)
def test_dates_as_programs_write_them(texts):
    order = {"date_order": "mdy" if "/" in str(texts[0]) else "dmy"}
    assert np.array_equal(labels(texts, "date", **order), DAYS)


def test_numbers_under_another_name_are_no_dates():
    assert labels(range(45292, 45300), "plot").dtype.kind == "i"
    assert labels(["Set 1", "Set 2", "Set 3"]).tolist() == ["Set 1", "Set 2", "Set 3"]


@pytest.mark.parametrize(
    "texts", [DAYS.strftime("%d X%b %Y"), DAYS.strftime("%Y_%m_%d"), [*DAYS.astype(str), "soon"]]
)
def test_what_looks_like_dates_is_read_or_refused(texts):
    with pytest.raises(ValueError, match=r"is not a date.*--keep date"):
        labels(texts, "date")
    assert set(labels(texts, "date", keep="date")) == set(texts)


@pytest.mark.parametrize("day", ["2024-04-{}", "{}.04.2024"])
def test_hours_that_end_at_24(day):
    texts = [f"{day.format(n)} {hour:02}:00" for n in (13, 14) for hour in range(1, 25)]
    assert np.array_equal(labels(texts), pd.date_range("2024-04-13 01:00", periods=48, freq="h"))
    assert np.array_equal(labels(texts, "when:day"), pd.date_range("2024-04-13", periods=2))


def test_an_unknown_hour_is_no_25th():
    assert labels([*range(24), "n/a"], "hour").tolist() == list(range(24))
    assert np.array_equal(labels([*DAYS.astype(str), "NA"]), DAYS)
    assert "NA" in labels(["FI", "NA"], "country")


@pytest.mark.parametrize(
    "weeks",
    [{2015: 52, 2016: 52}, {2014: 53, 2015: 52}, {2015: 53, 2016: 52}, {2020: 52, 2021: 52}],
)
def test_no_week_is_made_up(weeks):
    texts = [f"{year}-W{week:02}" for year, last in weeks.items() for week in range(1, last + 1)]
    assert len(labels(texts, "week:week")) == len(texts)


@pytest.mark.parametrize("slip", ["PARK", "park.", "Pa rk"])
def test_a_slip_in_a_label_makes_no_series(rows, daily, slip):
    for where in ([70], range(60, 85)):
        typed = rows.assign(site=rows.site.mask(rows.index.isin(where), slip))
        assert np.array_equal(read_counts(typed, "date,site", "n").to_numpy(), daily)
    assert read_counts(typed, "date,site", "n", keep="site").shape == (60, 4)


def test_labels_with_rows_side_by_side_stay_apart(rows):
    genotypes = rows.replace({"North": "AA", "Park": "Aa", "South": "aa"})
    assert read_counts(genotypes, "date,site", "n").shape == (60, 3)


def test_remarks_are_no_series(daily):
    assert read_counts(daily.assign(Comments=np.nan), "date").shape == (60, 3)
    by_plot = daily.reset_index(drop=True).rename_axis("plot").assign(Other=np.nan)
    assert read_counts(by_plot, "plot").shape == (60, 3)


@pytest.mark.parametrize(
    ("texts", "name", "cause", "settled"),
    [
        (DAYS.strftime("%b-%y"), "when", "--date-format", {"date_format": "%b-%y"}),
        ([f"{n} Ionawr 2024" for n in range(1, 13)], "when", "not a date", {"keep": "when"}),
        ([*range(12), "unsure"], "hour", "'unsure' is no number", {"missing": "unsure"}),
    ],
)
def test_near_times_are_refused_until_settled(texts, name, cause, settled):
    with pytest.raises(ValueError, match=cause):
        labels(texts, name)
    assert len(labels(texts, name, **settled)) == 12


def test_a_run_of_date_numbers_under_an_unknown_name():
    with pytest.raises(ValueError, match="pvm:day"):
        labels(range(45292, 45322), "pvm")
    assert labels(range(45292, 45322), "pvm:day")[0] == np.datetime64("2024-01-01")
    assert labels(range(20100101, 20100109), "id").dtype.kind == "i"
