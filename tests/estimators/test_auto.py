"""The default estimator and its parts, on problems whose answers are known."""

import dask.array
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import ztpdist
from ztpdist.data.chunked import ChunkedCounts
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts
from ztpdist.engine import objective as objectives
from ztpdist.engine import training_cells, training_chunks
from ztpdist.engine.placement import Threads
from ztpdist.estimators.cp.share_bound import share_bound
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import LIKELIHOODS
from ztpdist.model.priors.gamma import Gamma
from ztpdist.report.verdict import judge

SHAPE = (30, 28, 26)


@pytest.fixture(scope="module")
def problem():
    return ztpdist.simulate(SHAPE, rank=3, generator="gamma", beta=3, alpha=3, fraction=0.6, seed=5)


@pytest.fixture(scope="module")
def auto(problem):
    return ztpdist.fit(problem.counts)


def test_auto_finds_the_rank_and_the_share_and_nears_the_oracle(problem, auto):
    assert (auto.method, auto.rank) == ("zip", 3)
    assert auto.false_share == pytest.approx(0.4, abs=0.02)
    assert auto.stability > 0.9
    assert auto.scores.chosen.sum() == 1
    oracle = ztpdist.fit(problem.counts, 3, "oracle", mask=problem.mask)
    assert problem.relative_error(auto) < 1.25 * problem.relative_error(oracle)
    assert np.array_equal(ztpdist.fit(problem.counts, threads=1).rates(), auto.rates())


def test_auto_beats_the_oracle_on_the_papers_generator():
    problem = ztpdist.simulate(SHAPE, fraction=0.3)
    oracle = ztpdist.fit(problem.counts, 5, "oracle", mask=problem.mask)
    assert problem.relative_error(ztpdist.fit(problem.counts)) < 0.7 * problem.relative_error(
        oracle
    )


def test_with_no_false_zeros_none_is_found(problem):
    result = ztpdist.fit(problem.true_counts)
    assert result.false_share < 0.01
    assert result.total == pytest.approx(problem.true_counts.sum(), rel=0.02)


def test_probabilities_are_calibrated_and_intervals_cover(problem, auto):
    zero = problem.counts == 0
    predicted, actual = auto.false_zero_probability()[zero], ~problem.mask[zero]
    for part in np.array_split(np.argsort(predicted), 5):
        assert predicted[part].mean() == pytest.approx(actual[part].mean(), abs=0.04)
    assert np.array_equal(auto.completed()[~zero], problem.counts[~zero])
    assert auto.completed().sum() == pytest.approx(problem.true_counts.sum(), rel=0.03)
    low, high = auto.interval()
    covered = (low <= problem.true_counts) & (problem.true_counts <= high)
    assert 0.87 < covered[~problem.mask & (problem.rates() > 10)].mean() < 0.95
    suspects = auto.suspects(50)
    assert suspects.probability_false.is_monotonic_decreasing
    assert not problem.mask[tuple(suspects.iloc[:, :3].to_numpy().T)].any()


@pytest.mark.parametrize("method", ["zinb", "ztnb", "auto"])
def test_dispersion_is_recovered(problem, method):
    counts = stats.nbinom(2, 1 / (1 + 0.5 * problem.rates())).rvs(random_state=0) * problem.mask
    result = ztpdist.fit(counts, 3, method)
    assert result.dispersion == pytest.approx(0.5, rel=0.15)
    assert result.false_share == pytest.approx(0.4, abs=0.04)


def test_rare_bursts_are_not_taken_for_false_zeros(problem):
    rates = problem.rates() / 30
    counts = stats.nbinom(rates / 3 + 1e-12, 1 / 4).rvs(random_state=0)
    assert ztpdist.fit(counts).total == pytest.approx(counts.sum(), rel=0.15)


def test_where_the_share_is_barely_identified_the_total_says_so(problem):
    rates = problem.rates() / 100
    counts = stats.nbinom(rates / 3 + 1e-12, 1 / 4).rvs(random_state=0)
    totals = (fit := ztpdist.fit(counts * problem.mask)).totals().iloc[0]
    assert any("may have been lost" in text for passed, text in judge(fit).checks if not passed)
    assert totals.low < counts.sum() < totals.high
    assert "barely identified" in totals.note
    told = ztpdist.fit(counts * problem.mask, false_share=0.4).totals().iloc[0]
    assert told.high < totals.high
    assert "barely identified" not in told.note


def test_where_rates_are_high_the_total_stays_narrow(problem, auto):
    totals = auto.totals().iloc[0]
    assert totals.high < 1.06 * totals.total
    assert not totals.note


@pytest.mark.parametrize("share", [0, 0.4])
def test_the_bound_on_the_share_holds_for_any_mixture_and_is_tight_for_poisson(share):
    rng, rates = np.random.default_rng(0), np.ones(200_000)
    kept = rng.random(len(rates)) >= share
    bound, error = share_bound(rates, rng.poisson(rates) * kept)
    assert abs(bound - share) < 3 * error < 0.05
    assert share_bound(rates, rng.poisson(rng.lognormal(0, 1, len(rates))) * kept)[0] > share


def test_given_parameters_stay_and_a_threshold_ignores_small_counts(problem):
    assert ztpdist.fit(
        problem.counts, 3, "zip", false_share=0.25, prior=1
    ).false_share == pytest.approx(0.25)
    assert ztpdist.fit(problem.counts, 3, false_share=0, dispersion=0, prior=1).method == "poisson"
    high = ztpdist.simulate(SHAPE, rank=2, beta=2, alpha=12)
    spoiled = np.where(high.counts < 3, 2 - high.counts, high.counts)
    result = ztpdist.fit(spoiled, 2, "ztp", threshold=3)
    assert result.cells_used == (high.counts >= 3).sum()
    assert high.relative_error(result) < 0.06


def test_exposure_scales_the_rates(problem):
    effort = xr.DataArray(np.geomspace(0.2, 20, 28), dims="b")
    counts = (
        np.random.default_rng(0).poisson(problem.rates() * effort.values[:, None]) * problem.mask
    )
    result = ztpdist.fit(xr.DataArray(counts, dims=list("abc")), 3, "zip", exposure=effort, prior=1)
    assert problem.relative_error(result) < 0.1
    assert result.total == pytest.approx(counts.sum() / 0.6, rel=0.05)
    gappy = ztpdist.fit([[np.nan, 50], [50, 50]], 1, "poisson", exposure=1000)
    assert gappy.completed()[0, 0] == pytest.approx(50, rel=0.01)


def test_the_five_states_are_kept_apart(problem):
    counts, trusted, structural = problem.counts.astype(float), *np.zeros((2, *SHAPE), bool)
    counts[0, 0, :4] = [7, 0, 0, np.nan]
    counts[1, 1], trusted[0, 0, 1], structural[1, 1] = 0, True, True
    result = ztpdist.fit(counts, 3, "zip", trusted=trusted, structural=structural, prior=1)
    probability = result.false_zero_probability()
    assert probability[0, 0, 0] == probability[0, 0, 1] == probability[1, 1].max() == 0
    assert probability[0, 0, 2] >= result.false_share
    assert np.isnan(probability[0, 0, 3])
    assert result.rates()[1, 1].max() == result.predict(1, 1, 5) == 0
    assert result.cells_used == counts.size - 1 - 26
    with pytest.raises(ValueError, match="marked structural"):
        ztpdist.fit(counts, structural=counts == 7)


def test_impossible_fibres_are_inferred():
    problem = ztpdist.simulate(SHAPE, rank=2, beta=1, alpha=6, fraction=0.6)
    possible = np.random.default_rng(0).random(SHAPE[:2]) > 0.3
    counts = problem.counts * possible[..., None]
    result = ztpdist.fit(counts)
    assert np.array_equal(result.rates().any(axis=2), possible)
    assert result.false_share == pytest.approx(0.4, abs=0.02)
    truth = problem.rates()
    assert problem.relative_error(result) == pytest.approx(
        np.linalg.norm(result.rates() - truth) / np.linalg.norm(truth)
    )


def test_a_runaway_ztp_fit_warns_and_a_sound_one_does_not(recwarn):
    ztpdist.fit(ztpdist.simulate(SHAPE, rank=2, alpha=8, fraction=0.2).counts, 2, "ztp")
    assert not recwarn
    counts = ztpdist.simulate(SHAPE, rank=2, alpha=8).counts
    counts[10:] *= np.random.default_rng(0).random((20, 28, 26)) < 0.05
    with pytest.warns(ztpdist.FitWarning, match="run away.*method='auto'"):
        ztpdist.fit(counts, 2, "ztp")


def test_the_prior_is_a_gamma_about_each_columns_mean():
    rng = np.random.default_rng(0)
    stack = rng.uniform(0.2, 2, (9, 2))

    def log_density(ratios):  # Of the logarithm of a gamma variable with mean 1.
        return stats.loggamma(3, loc=-np.log(3)).logpdf(np.log(ratios))

    expected = sum(
        (log_density(1) - log_density(f / f.mean(0))).sum() for f in (stack[:5], stack[5:])
    )
    found = Gamma(3.0).penalty(stack, np.log(stack), np.array([5, 4]))
    assert found.value == pytest.approx(expected)


def test_unvisited_zeros_give_nearly_the_exact_fit(monkeypatch):
    problem = ztpdist.simulate(
        (70, 60, 50), rank=3, generator="sparse", beta=0.1, alpha=0.1, fraction=0.6
    )
    exact = ztpdist.fit(problem.counts, 3, "zip", prior=0.3, restarts=2)
    monkeypatch.setattr(training_cells, "ALWAYS_VISITED", 0)
    monkeypatch.setattr(training_cells, "MOST_VISITED", 0)
    bounded = ztpdist.fit(problem.counts, 3, "zip", prior=0.3, restarts=2)
    assert (exact.exact, bounded.exact) == (True, False)
    assert bounded.false_share == pytest.approx(exact.false_share, abs=0.03)
    assert bounded.relative_error(exact.model) < 0.08

    objective = training_cells.TrainingCells(
        as_counts(problem.counts), Threads(1), np.random.default_rng(0)
    ).objective()
    stack, zip_ = exact.model.stack(), LIKELIHOODS["zip"]
    at = objective(stack, zip_, [exact.false_share])
    assert exact.objective <= at.value < 1.01 * exact.objective
    up, down = (
        objective(stack * s, zip_, [exact.false_share + s - 1]).value for s in (1.0001, 0.9999)
    )
    assert np.sum(at.gradient * stack) + at.by_parameters[0] == pytest.approx(
        (up - down) / 2e-4, rel=1e-3
    )


def test_a_vast_sparse_tensor_is_fitted_and_its_top_suspects_found():
    rng = np.random.default_rng(0)
    block = rng.poisson(6, (9, 8, 7)) * (rng.random((9, 8, 7)) < 0.8)
    coords = np.array(np.nonzero(block)) * 400
    result = ztpdist.fit(Counts((4000,) * 3, coords, block[block > 0]), 1, prior=0.01)
    assert result.false_share == pytest.approx(0.2, abs=0.08)
    top = result.suspects(int((block == 0).sum())).iloc[:, :3].to_numpy()
    assert {*map(tuple, top)} == {*map(tuple, np.argwhere(block == 0) * 400)}


def test_the_searched_rank_follows_the_non_zeros_of_a_vast_tensor():
    rng = np.random.default_rng(0)
    blocks = [rng.integers(0, 6, (3, 300)) + 6 * k for k in range(6)]
    counts = Counts((12_000,) * 3, np.concatenate(blocks, axis=1), np.ones(1800))
    assert ztpdist.fit(counts, method="poisson", prior=0.1).scores["rank"].max() == 2


def test_greatest_cells_of_one_component_are_exact():
    model = CPModel.from_stack(np.random.default_rng(0).gamma(1, size=(84, 1)), SHAPE)
    assert np.allclose(
        model.at(model.greatest_cells(1500)), np.sort(model.dense(), None)[::-1][:1500]
    )


def test_portal_with_half_its_cells_zeroed(shared_data):
    real = ztpdist.read_counts(
        shared_data / "portal_surveys.csv", "plot_id,species_id,year"
    ).to_numpy()
    lost = np.random.default_rng(7).random(real.shape) < 0.5
    result = ztpdist.fit(np.where(lost, 0, real))
    assert (
        np.linalg.norm((result.rates() - real)[lost]) / np.linalg.norm(real[lost]) < 0.75
    )  # 0.58 to 0.67 by seed
    assert 0.8 < result.total / real.sum() < 1.25


def test_single_cells_are_not_left_at_rank_one(shared_data):
    real = ztpdist.read_counts(shared_data / "pbmc_10x").to_numpy()
    result = ztpdist.fit(real * (np.random.default_rng(4).random(real.shape) >= 0.5))
    assert result.rank > 1
    assert 0.75 < result.total / real.sum() < 1.3


def test_large_chunked_counts_are_searched_where_they_lie(monkeypatch):
    problem = ztpdist.simulate((40, 30, 20), rank=2, generator="gamma", alpha=8, fraction=0.6)
    gathered, loads, load = ztpdist.fit(problem.counts), [], ChunkedCounts.load
    monkeypatch.setattr(training_chunks, "GATHERED_UP_TO", 5000)
    for module in (training_chunks, objectives):
        monkeypatch.setattr(module, "TILE_CELLS", 3000)
    monkeypatch.setattr(ChunkedCounts, "load", lambda self: loads.append(load(self)) or loads[-1])
    chunks = dask.array.from_array(problem.counts, chunks=(20, 15, 10))
    one, two = (ztpdist.fit(chunks, threads=n) for n in (1, 2))
    assert max(part.size for part in loads) == 3000
    assert np.array_equal(one.rates(), two.rates())
    assert (one.method, one.rank) == (gathered.method, gathered.rank)
    assert problem.relative_error(one) == pytest.approx(problem.relative_error(gathered), rel=0.1)
    assert one.completed().sum() == pytest.approx(problem.true_counts.sum(), rel=0.02)


@pytest.mark.parametrize("seed", range(2))
def test_a_nearly_total_loss_is_not_taken_for_bursts(seed):
    problem = ztpdist.simulate(size=60, beta=0.1, alpha=2.5, fraction=0.03, seed=seed)
    assert ztpdist.fit(problem.counts).false_share == pytest.approx(0.97, abs=0.01)


def test_overdispersed_counts_in_a_thin_matrix_are_not_taken_as_lost():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.3 * rng.lognormal(0, 0.5, (12, 1)) * rng.gamma(1, 1, (12, 900)))
    assert ztpdist.fit(counts).false_share < 0.05
