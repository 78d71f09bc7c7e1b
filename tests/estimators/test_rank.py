"""The rank that the search chooses, and the levels of pairs that no low rank can hold."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import gamma_tensor

import ztpdist


def test_the_rank_is_right_at_any_scale_of_rates():
    cases = [(2, 5, 0.5), (4, 10_000, 0.25), (7, 300, 0.5), (9, 8000, 0), (13, 50, 0)]
    misses = [
        abs(ztpdist.fit(gamma_tensor((10, 20, 50), *case, seed)[0]).rank - case[0])
        for seed, case in enumerate(cases)
    ]
    assert sum(misses) <= 1


def test_the_scores_show_why():
    fit = ztpdist.fit(gamma_tensor((10, 20, 50), 5, 8000, peaks=3)[0])
    best = fit.scores.groupby("rank").score.min()
    assert fit.rank == 5
    assert best[4] > best[5] + 100
    assert best.index.max() > 5


@pytest.mark.parametrize("lost", [0.3, 0.8])
def test_zip_converges_about_as_fast_as_ztp_at_high_rates(lost):
    counts = gamma_tensor((20, 20, 50), 4, 8000, lost, peaks=3)[0]
    inflated, truncated = (ztpdist.fit(counts, 4, method) for method in ("zip", "ztp"))
    assert inflated.converged
    assert inflated.iterations < 3 * truncated.iterations
    assert inflated.false_share == pytest.approx(np.mean(counts == 0), abs=1e-3)


@pytest.fixture(scope="module")
def routes():
    rng = np.random.default_rng(0)
    rates = 20 * rng.lognormal(-0.5, 1, (25, 1, 24)) * rng.uniform(0.7, 1.3, (12, 1))
    counts = rng.poisson(rates) * (rng.random(rates.shape) < 0.5)
    return rates, counts, ztpdist.fit(xr.DataArray(counts, dims=["origin", "batch", "goal"]))


def test_pair_levels_beat_the_mean_of_each_pairs_positive_counts(routes):
    rates, counts, fit = routes
    means = counts.sum(1, keepdims=True) / (counts > 0).sum(1, keepdims=True).clip(1)
    assert np.linalg.norm(fit.rates() - rates) < 0.6 * np.linalg.norm(means - rates)
    assert fit.rank == 1
    assert fit.false_share == pytest.approx(0.5, abs=0.02)
    assert fit.totals().total[0] == pytest.approx(rates.sum(), rel=0.02)


def test_every_answer_has_the_pair_levels(routes, tmp_path):
    fit = routes[2]
    parts = fit.to_xarray()
    product = parts.factor_origin * parts.factor_batch * parts.factor_goal * parts.weights
    rates = (product.sum("component") * parts.pair_level).transpose(*fit.rates().dims)
    assert parts.pair_level.dims == ("origin", "goal")
    assert np.allclose(rates, fit.rates())
    assert fit.predict(3, 4, 5) == pytest.approx(rates[3, 4, 5])
    assert fit.total == pytest.approx(rates.sum())
    ztpdist.save_fit(fit, tmp_path / "out")
    assert np.array_equal(ztpdist.load_fit(tmp_path / "out").rates(), fit.rates())
    saved = pd.read_csv(tmp_path / "out/pair_levels.csv", index_col=["origin", "goal"])
    assert saved.pair_level[3, 5] == pytest.approx(fit.pair_levels[3, 0, 5])


def test_new_steps_share_the_pair_levels_and_new_origins_cannot(routes):
    rates, counts, fit = routes
    new = np.random.default_rng(1).poisson(rates[:, :2] * [[1], [3]])
    loadings = fit.transform(new, "batch").sum("component")
    assert np.allclose(loadings / (fit.factors[1][:2] * fit.weights).sum(1), [1, 3], rtol=0.06)
    with pytest.raises(ValueError, match="each origin has levels of its own"):
        fit.transform(counts[:2], "origin")


def test_a_given_rank_and_low_rank_counts_get_no_pair_levels(routes):
    assert ztpdist.fit(routes[1], 2).pair_levels is None
    assert ztpdist.fit(gamma_tensor((6, 20, 50), 5, 30, 0.3)[0]).pair_levels is None
