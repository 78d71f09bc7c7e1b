"""`summarise` against statsmodels and SciPy, and its errors against repeated studies."""

import numpy as np
import pytest
import statsmodels.api as sm
import xarray as xr
from scipy import stats
from statsmodels.stats.proportion import proportion_confint
from statsmodels.tools import eval_measures

import ztpdist

DIMENSIONS = ("study", "draw", "replicate")


def studies(count, draws, replicates, shared=0.0):
    """Estimates of 2, with a bias of 0.3. Replicates share some of their noise."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(count, draws, replicates)) + shared * rng.normal(
        size=(count, draws, 1)
    )
    estimate = xr.DataArray(2.3 + noise, dims=DIMENSIONS)
    return xr.Dataset({"x": estimate, "low": estimate - 1.5, "high": estimate + 1.5})


@pytest.mark.parametrize("design", [(60, 1), (1, 60)])
def test_independent_fits_agree_with_statsmodels(design):
    results = studies(1, *design)
    results.x.values.flat[7] = np.nan
    x = np.delete(results.x.values, 7)
    found = ztpdist.summarise(results, "x", 2, "low", "high").squeeze()
    assert found.fits == 59
    assert found.bias == pytest.approx(eval_measures.bias(x, 2))
    assert found.bias_mcse == pytest.approx(stats.sem(x))
    assert found.empirical_se == pytest.approx(eval_measures.stde(x, 2, ddof=1))
    assert found.rmse == pytest.approx(eval_measures.rmse(x, 2))
    low, high = proportion_confint(np.sum(abs(x - 2) <= 1.5), 59, 2 * stats.norm.sf(1))
    assert found.coverage == pytest.approx((low + high) / 2)
    assert found.coverage_mcse == pytest.approx((high - low) / 2)


def test_replicates_of_a_draw_are_a_cluster():
    results = studies(1, 12, 5, shared=2)
    results.x[0, 3, :2] = np.nan
    x = results.x.to_series().dropna()
    clusters = {"groups": x.index.get_level_values("draw").to_numpy()}
    theirs = sm.OLS(x.values, np.ones(len(x))).fit(cov_type="cluster", cov_kwds=clusters)
    assert ztpdist.summarise(results, "x", 2).bias_mcse.item() == pytest.approx(theirs.bse[0])


@pytest.mark.parametrize(("replicates", "shared"), [(1, 0), (5, 1.5)])
@pytest.mark.parametrize("measure", ["bias", "empirical_se", "rmse", "coverage"])
def test_a_monte_carlo_error_is_the_spread_between_studies(measure, replicates, shared):
    found = ztpdist.summarise(studies(2000, 100, replicates, shared), "x", 2, "low", "high")
    assert found[f"{measure}_mcse"].mean() == pytest.approx(found[measure].std().item(), rel=0.06)


def test_the_truth_may_vary_and_mistakes_are_named():
    results = studies(2, 30, 1).assign_coords(study=[0.1, 0.3])
    found = ztpdist.summarise(results, results.x + results.study, true=2 + results.study)
    xr.testing.assert_allclose(found, ztpdist.summarise(results, "x", 2))
    assert found.coverage.isnull().all()
    assert (ztpdist.summarise(results, "x", "x").rmse_mcse == 0).all()
    with pytest.raises(ValueError, match="Did you mean 'low'"):
        ztpdist.summarise(results, "x", 2, "lo", "high")
    with pytest.raises(ValueError, match="both low and high"):
        ztpdist.summarise(results, "x", 2, low="low")
    with pytest.raises(ValueError, match="no dimension draw"):
        ztpdist.summarise(results.mean(["draw", "replicate"]), "x", 2)
