"""Tables of covariates, as people save them."""

import numpy as np
import pandas as pd
import pytest

from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.io.covariates import at_steps, read_covariates

HOURS = pd.date_range("2024-01-01", periods=72, freq="h").to_numpy()
TIMELINE = Timeline.of(Labels(("site", "time"), (np.array(["a", "b"]), HOURS)))


def by_step(source):
    return at_steps(read_covariates(source, TIMELINE), TIMELINE).iloc[:, 0].to_numpy()


@pytest.mark.parametrize(
    "written",
    [("-1.5", "1,200.25"), ("−1,5", "1.200,25"), ("(1.5)", "1 200.25"), ("1,5-", "1200,25")],
)
def test_a_days_number_holds_for_its_hours_however_it_is_written(tmp_path, written):
    rows = zip(("2024-01-01", "2024-01-02", "2024-01-03"), (*written, "7"), strict=True)
    (file := tmp_path / "weather.csv").write_text("date;heat\n" + "\n".join(map(";".join, rows)))
    assert by_step(file).tolist() == np.repeat([-1.5, 1200.25, 7], 24).tolist()


def test_a_column_named_like_a_mode_gives_each_series_its_own():
    table = pd.DataFrame(
        {"Site": ["b", "a"] * 3, "heat": [10, 1, 20, 2, 30, 3]}, HOURS[::24].repeat(2)
    )
    assert by_step(table).tolist() == np.repeat([1, 2, 3, 10, 20, 30], 24).tolist()


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "a column of times"), ("date,x\n2031-01-01,1\n2031-01-02,2", "no value")],
)
def test_covariates_that_say_nothing_are_refused(tmp_path, text, cause):
    (file := tmp_path / "weather.csv").write_text(text)
    with pytest.raises(ValueError, match=cause):
        by_step(file)
