"""Like-for-like change, against sums in pandas and a Poisson regression in statsmodels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import ztpdist


def network(dates, sites=4, seed=0):
    rng = np.random.default_rng(seed)
    growth = np.exp(np.linspace(0, 1, len(dates))[:, None] * rng.normal(0.2, 0.1, sites))
    counts = rng.poisson(rng.uniform(100, 400, sites) * growth)
    return pd.DataFrame(counts, pd.Index(dates, name="date"), dtype=float).rename_axis(
        columns="site"
    )


def fitted(table, **options):
    return ztpdist.fit(xr.DataArray(table), rank=1, **options)


@pytest.mark.parametrize(
    ("step", "last", "unit"),
    [("D", "2021-02-28", "month"), ("D", "2021-12-31", "year"), ("MS", "2022-12-01", "year")],
)
def test_with_nothing_missing_it_is_the_ratio_of_the_totals(step, last, unit):
    table = network(pd.date_range("2020", last, freq=step))
    fit, sums = fitted(table), table.resample(f"{unit[0].upper()}S").sum()
    change = fit.change(f"date:{unit}", by="site")
    assert change.change.values == pytest.approx(sums.pct_change()[1:].T.values.ravel())
    assert change.low.values == pytest.approx(change.high)
    assert (change.note == "").all()
    index = fit.change(f"date:{unit}", base=sums.index[1]).change + 1
    assert index.values == pytest.approx(sums.sum(axis=1) / sums.iloc[1].sum())


@pytest.mark.parametrize("last", ["2022-03-10", "2022-12-05"])
def test_only_what_both_years_have_is_compared(last):
    table = network(pd.date_range("2021-02-01", last))
    table.loc[:"2021-02-20", 0] = table.loc["2022-02-15":, 1] = np.nan
    known = pd.DataFrame({"site": [0, 1], "start": ["", "2022-02-15"], "end": ["2021-02-20", ""]})
    fit = fitted(table, known=known.assign(kind="out_of_service", action="keep"))
    days = table.set_index([table.index.year, table.index.day_of_year]).stack().unstack(0).dropna()
    [row] = fit.change("date:year").itertuples()
    assert row.change == pytest.approx(days[2022].sum() / days[2021].sum() - 1)
    assert row.note == "leaves out what the other period lacks"


def test_a_site_that_opens_does_not_move_it():
    table = network(pd.date_range("2021", "2022-12-31"))
    table.loc[:"2021-12-31", 0] = np.nan
    fit = fitted(table)
    assert fit.change("date:year").change[0] == pytest.approx(
        fitted(table.drop(columns=0)).change("date:year").change[0]
    )
    assert fit.change("date:year", "site").note[0] == "nothing to compare with"


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_with_a_base_it_is_the_imputed_index_of_the_site_and_year_model(seed):
    api = pytest.importorskip("statsmodels.api")
    rng, table = np.random.default_rng(seed), network(range(2001, 2017), 12, seed)
    starts = rng.permutation([0, 0, 0, *rng.integers(0, 10, 8), 9])
    since = np.arange(16)[:, None] - starts
    table = table.where((since >= 0) & (since < 9) & (rng.random(table.shape) > 0.1))
    table = table.rename_axis(index="year").dropna(how="all")

    rows = table.stack().rename("n").reset_index()
    model = api.GLM.from_formula(
        "n ~ C(site) + C(year)", rows.dropna(), family=api.families.Poisson()
    )
    imputed = rows.n.fillna(model.fit().predict(rows)).groupby(rows.year).sum()
    change = fitted(table, false_share=0).change("year", base=2003).set_index("year")
    assert change.change[imputed.index].values + 1 == pytest.approx(imputed / imputed[2003], 1e-5)
    assert ((change.low <= change.change) & (change.change <= change.high)).all()


def test_the_interval_holds_both_readings_of_a_halved_stretch():
    true = network(pd.date_range("2021", "2022-12-31"), 6)
    seen = true.copy()
    seen.loc["2022-05-01":"2022-07-31", 0] //= 2
    row = fitted(seen).change("date:year", "site").iloc[0]
    recorded, real = (t[0].resample("YS").sum().pct_change().iloc[1] for t in (seen, true))
    assert row.change == pytest.approx(recorded)
    assert recorded + 0.1 < real < row.high < real + 0.05


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["site"], "along date, not site"), (["date:year", None, 1990], "no date labelled 1990")],
)
def test_a_wrong_period_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(network(pd.date_range("2020", periods=36, freq="MS"))).change(*arguments)
