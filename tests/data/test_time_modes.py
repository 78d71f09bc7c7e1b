import pandas as pd
import pytest

from ztpdist.data.labels import Labels
from ztpdist.data.time_modes import time_modes

TAGS = [f"T{n:02}" for n in range(12)]
FINNISH = "tammi helmi maalis huhti touko kesä heinä elo syys loka marras joulu"


@pytest.mark.parametrize(
    ("name", "values", "is_time"),
    [
        ("ear_tag", TAGS, False),
        ("ear_tag", range(12), False),
        ("tag", range(12), False),
        ("reaction time", ["fast", "slow", *"abcdefgh"], False),
        ("period", ["Jurassic", "Triassic", *"abcdefgh"], False),
        ("stay_days", range(12), False),
        ("plot id", range(2001, 2013), False),
        ("birth cohort", range(2001, 2013), False),
        ("vuosi", range(2001, 2013), True),
        ("kuukausi", FINNISH.split(), True),
        ("column", [f"{hour}:00-{hour}:59" for hour in range(24)], True),
        ("viikko", [f"2020-W{week:02}" for week in range(1, 13)], True),
        ("x", [f"{year}Q{n}" for year in (2020, 2021) for n in range(1, 5)], True),
        ("week", [f"week {n}" for n in range(12)], True),
        ("study day", range(12), True),
    ],
)
def test_the_labels_decide(name, values, is_time):
    assert bool(time_modes(Labels((name,), (pd.Index(list(values)).to_numpy(),)))) == is_time
