import numpy as np
import pandas as pd
import pytest

from ztpdist import read_counts


@pytest.fixture
def read(tmp_path):
    def from_text(text, *arguments, file="t.csv", **options):
        (tmp_path / file).write_text(text, encoding="utf-8")
        return read_counts(tmp_path / file, *arguments, **options)

    return from_text


@pytest.fixture
def daily():
    """Sixty days at three sites, as a wide table."""
    counts = np.random.default_rng(0).poisson([40, 75, 20], (60, 3))
    days = pd.date_range("2024-03-04", periods=60, name="date")
    return pd.DataFrame(counts, days, ["North", "Park", "South"])


@pytest.fixture
def rows(daily):
    return daily.reset_index().melt("date", var_name="site", value_name="n")
