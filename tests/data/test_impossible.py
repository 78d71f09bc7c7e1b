"""Cells that cannot exist are structural, and no others are."""

import itertools

import numpy as np
import pandas as pd
import pytest

from ztpdist import fit, read_counts

DAYS = pd.date_range("2023-12-01", periods=60)


def crossed(mean=30, seed=0, **modes):
    table = pd.DataFrame(itertools.product(*modes.values()), columns=list(modes))
    return table.assign(n=np.random.default_rng(seed).poisson(mean, len(table)))


def impossible(table, **options):
    counts = read_counts(table, [name for name in table if name != "n"], "n", **options)
    return 0 if counts.structural is None else len(counts.structural.values)


@pytest.mark.parametrize("third", [{"date": DAYS[:12]}, {"kind": list("abcdefghijkl")}])
@pytest.mark.parametrize("mean", [2, 30])
def test_sites_in_regions_and_with_their_own_directions(third, mean):
    table = crossed(mean, site=range(6), region=range(3), **third)
    assert impossible(table[table.site // 2 == table.region]) == 12 * 12
    table = crossed(mean, site=range(6), direction=range(4), **third)
    table = table[table.site // 3 == table.direction // 2]
    assert impossible(table) == 12 * 12
    assert impossible(table, absent="unknown") == 0


def test_a_year_beside_the_date():
    table = crossed(site="ab", date=DAYS)
    assert impossible(table.assign(year=table.date.dt.year)) == 2 * 60


def test_a_reporting_triangle():
    table = crossed(onset=DAYS, report=DAYS)
    table = table[(table.report - table.onset).dt.days.between(0, 6)]
    assert impossible(table) == 60 * 60 - len(table)


@pytest.mark.parametrize("listed", [True, False])
def test_no_move_from_a_zone_to_itself(listed):
    table = crossed(start="abcdef", end="abcdef")
    table.loc[table.start == table.end, "n"] = 0
    table = table if listed else table[table.n > 0]
    counts = read_counts(table, "start,end", "n")
    assert np.array_equal(counts.structural.to_numpy(), np.eye(6))
    assert fit(counts).totals().total[0] == pytest.approx(table.n.sum(), rel=0.001)


def test_a_site_with_no_row_in_some_year_is_a_gap():
    table = crossed(site=range(6), year=range(2010, 2020), kind=range(20))
    assert impossible(table[(table.site != 2) | (table.year != 2014)]) == 0


def test_rows_absent_at_random_rule_nothing_out():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(2, [25, 25, 8])
        table = crossed(
            rng.choice([1, 30]), seed, **dict(zip("abc", map(range, sizes), strict=True))
        )
        table = table[rng.random(len(table)) < rng.choice([0.1, 0.5, 0.9, 0.97])]
        assert table.empty or impossible(table) == 0, seed
