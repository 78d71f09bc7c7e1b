import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ztpdist
from ztpdist import theory

rates = st.floats(1e-4, 30)


def test_figures_that_the_paper_states():
    assert theory.kappa(1) ** 0.5 == pytest.approx(2.584, abs=5e-4)
    assert theory.size_condition((82,) * 3)
    assert not theory.size_condition((81,) * 3)
    assert theory.sample_complexity((64, 10), 3) == 64 * 9 * 36


@pytest.mark.parametrize("beta", [1e-30, 1e-15, 1e-8, 1e-3, 1, 50, 1e4])
def test_kappa_keeps_its_digits(beta):
    with mp.workdps(150):
        b = mp.mpf(beta)
        exact = ((4 + b) * mp.e**b - 4) / (2 * (mp.e**b - b - 1))
    assert theory.kappa(beta) == pytest.approx(float(exact), rel=1e-12)


@given(rates, rates)
def test_divergences_match_scipy_and_obey_lemmas_a3_and_a5(p, q):
    first, second = (stats.poisson.logpmf(np.arange(200), rate) for rate in (p, q))
    assert theory.poisson_kl(p, q) == pytest.approx(np.exp(first) @ (first - second), 1e-7, 1e-12)
    first, second = first[1:] - stats.poisson.logsf(0, p), second[1:] - stats.poisson.logsf(0, q)
    assert theory.ztp_kl(p, q) == pytest.approx(np.exp(first) @ (first - second), 1e-7, 1e-11)

    beta, alpha = sorted((p, q))
    assert theory.poisson_kl(p, q) >= (p - q) ** 2 / (2 * alpha) - 1e-14
    floor = (np.expm1(beta) - beta) / (2 * alpha * np.expm1(beta)) * (p - q) ** 2
    assert -np.expm1(-p) * theory.ztp_kl(p, q) >= floor - 1e-14


def test_tensor_bounds_scale_as_the_theorems_say():
    def bound(method="oracle", rank=4, beta=1, **options):
        return theory.error_bound(method, (100,) * 3, rank, beta, 2.5, 2**16, **options)

    # (A.5) by hand: 128 * 8.75 * (13.4726 + 48) * 8 * 17.3205 / 256
    assert bound() == pytest.approx(37265.8, rel=1e-5)
    assert bound("ztp") / bound() == pytest.approx(2.584**2, rel=1e-3)
    assert bound(fit_rank=12) == pytest.approx(2 * bound())
    assert bound(nonnegative=False) == pytest.approx(16 * bound())
    assert bound(beta=0.5) == pytest.approx(8 * bound())


def test_sigma_is_the_spread_of_simulated_noise():
    rng = np.random.default_rng(0)
    truth, p = rng.gamma(2, size=(6, 4)), 0.3
    draws = rng.poisson(truth, (100_000, 6, 4)) * (rng.random((100_000, 6, 4)) < p)
    variances = draws.var(axis=0)
    spread = variances.sum(0).max() ** 0.5 + variances.sum(1).max() ** 0.5
    assert p**0.5 * theory.sigma(truth, p) == pytest.approx(spread, rel=0.02)


@given(
    st.sampled_from(["uniform", "sparse", "block_missing"]), st.floats(0.2, 1), st.integers(0, 99)
)
def test_rule_4_makes_the_truth_feasible_and_then_bound_5_holds(generator, p, seed):
    problem = ztpdist.simulate(
        (30, 20), rank=2, generator=generator, alpha=40, fraction=p, sampling="bernoulli", seed=seed
    )
    truth = problem.rates()
    noise = np.linalg.norm(problem.counts - p * truth, 2)
    assert noise < theory.delta_rule(theory.sigma(truth, p), truth.max(), truth.shape, p)
    estimate = ztpdist.complete_matrix(problem.counts, p=p, delta=noise).rates()
    assert np.linalg.norm(estimate - truth) <= theory.matrix_error_bound(2, noise, p)


@given(st.integers(1, 5), st.integers(20, 60), st.floats(0.03, 1), st.floats(1, 50))
def test_lower_bounds_lie_under_the_rate_of_a_member_of_their_class(rank, side, p, greatest):
    shape = (rank * side,) * 2
    member = ztpdist.simulate(
        shape, rank=rank, generator="block_variance", beta=greatest, alpha=greatest
    )
    rate = theory.matrix_error_rate(rank, theory.sigma(member.rates(), p), p)
    variance = theory.variance_lower_bound(shape, rank, greatest, p)
    missing = theory.missing_lower_bound(shape, rank, greatest, p)
    assert variance.applies
    assert missing.applies
    assert rate / 50 < variance.value + missing.value**0.5 < rate
    assert missing.value >= (1 - p) / (64 * p) * rank * side * greatest**2


def test_conditions_and_the_matching_regime():
    assert not theory.variance_lower_bound((100, 100), 5, 1e-3, 0.5).applies
    assert not theory.missing_lower_bound((100, 100), 5, 1, 0.02).applies
    assert not theory.missing_lower_bound((101, 100), 5, 1, 0.5).applies
    assert theory.matching_regime((1000, 1000), 5, 100) == pytest.approx(0.034539, rel=1e-4)
    assert theory.matching_regime((1000, 1000), 5, 1) > 1
