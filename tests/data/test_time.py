"""The counts as series along time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline


@pytest.mark.parametrize(
    ("modes", "time", "first"),
    [
        (
            {"Hour": range(24), "site": "ab", "sample_date": pd.date_range("2020", periods=3)},
            (2, 0),
            "2020-01-01",
        ),
        (
            {"year": [2020, 2021], "month": range(1, 13), "day": range(1, 32)},
            (0, 1, 2),
            "2020-01-01",
        ),
        ({"Jahr": range(1990, 2000), "Ort": "ab"}, (0,), 1990),
        (
            {"date": pd.date_range("2020", periods=9), "time": ["1:00 PM", "9:30 AM"]},
            (0, 1),
            "2020-01-01 09:30",
        ),
        ({"birth year": range(1990, 2000), "day_type": "abcdefghi"}, None, None),
        ({"year": range(1990, 1993), "site": "abc"}, None, None),
    ],
)
def test_time_is_recognised_from_dates_and_names(modes, time, first):
    timeline = Timeline.of(
        Labels(tuple(modes), tuple(pd.Index(list(v)).to_numpy() for v in modes.values()))
    )
    assert (timeline and timeline.modes) == time
    if time:
        moment = timeline.moment_at(np.array([0]))[0]
        assert moment == (np.datetime64(first) if isinstance(first, str) else first)


@given(st.permutations(range(3)), st.integers(0, 99))
def test_folding_sorts_time_and_unfolding_undoes_it(order, seed):
    rng = np.random.default_rng(seed)
    coords = [
        ("site", np.arange(3)),
        ("date", rng.permutation(pd.date_range("2020", periods=12))[:10]),
        ("hour", rng.permutation(5)),
    ]
    names, values = zip(*(coords[n] for n in order), strict=True)
    tensor = Labels(names, values).attach(rng.random([len(v) for v in values]), "x")
    timeline = Timeline.of(Labels(names, values))
    matrix = timeline.fold(tensor.values)
    ordered = tensor.sortby(["date", "hour"]).transpose("site", "date", "hour").values
    assert np.array_equal(matrix[~np.isnan(matrix)], ordered.ravel())
    assert np.array_equal(timeline.unfold(matrix), tensor)


def test_a_column_with_no_label_is_named_from_inside_its_run():
    dates = pd.date_range("2024-01-01", periods=20).delete([7, 8]).to_numpy()
    timeline, gap = Timeline.of(Labels(("date",), (dates,))), np.array([7, 8])
    assert (timeline.moment_at(gap) == np.datetime64("2024-01-10")).all()
    assert (timeline.moment_at(gap, last=True) == np.datetime64("2024-01-07")).all()
