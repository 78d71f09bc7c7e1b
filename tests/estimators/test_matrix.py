import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse
import xarray as xr

import ztpdist


@pytest.mark.parametrize(
    ("shape", "p", "share"), [((16, 12), 1, 0.3), ((11, 18), 0.7, 0.1), ((14, 14), 0.5, 0.1)]
)
def test_agrees_with_cvxpy_where_non_negativity_is_active(shape, p, share):
    problem = ztpdist.simulate(shape, rank=3, generator="sparse", alpha=10, fraction=p, seed=1)
    delta = share * np.linalg.norm(problem.counts - p * problem.rates(), 2)
    ours = ztpdist.complete_matrix(problem.counts, problem.mask, p, delta)
    assert ours.iterations > 0
    assert ours.converged
    assert ours.feasible

    rates = cp.Variable(shape, nonneg=True)
    program = cp.Problem(
        cp.Minimize(cp.normNuc(rates)), [cp.sigma_max(problem.counts - p * rates) <= delta]
    )
    optimum = program.solve(solver="SCS", eps=1e-7)
    assert np.linalg.norm(ours.rates(), "nuc") == pytest.approx(optimum, rel=1e-3)
    assert ours.objective * (1 - ours.optimality_gap) <= optimum * (1 + 1e-6)
    assert np.linalg.norm(problem.counts - p * ours.rates(), 2) <= delta * 1.001
    assert ours.rates().min() >= 0


def test_the_closed_form_is_taken_where_it_is_valid():
    counts = ztpdist.simulate((40, 30), alpha=30).counts
    left, values, right = np.linalg.svd(counts, full_matrices=False)
    result = ztpdist.complete_matrix(counts, delta=30)
    assert result.iterations == 0
    assert np.allclose(result.rates(), left * (values - 30).clip(0) @ right)


@pytest.mark.parametrize("generator", ["uniform", "gamma", "sparse"])
@pytest.mark.parametrize("p", [0.3, 1])
def test_the_default_delta_is_nearly_as_good_as_knowing_the_noise(generator, p):
    problem = ztpdist.simulate(
        (150, 120), generator=generator, alpha=8, fraction=p, sampling="bernoulli"
    )
    noise = np.linalg.norm(problem.counts - p * problem.rates(), 2)
    default, told = (
        ztpdist.complete_matrix(problem.counts, problem.mask, delta=d) for d in (None, noise)
    )
    assert default.p == problem.mask.mean()
    assert problem.relative_error(default) < 1.2 * problem.relative_error(told)


def test_inputs_and_results_follow_the_conventions_of_fit():
    problem = ztpdist.simulate((30, 20), alpha=20, fraction=0.6)
    expected = ztpdist.complete_matrix(problem.counts, problem.mask).rates()
    labelled = xr.DataArray(np.where(problem.mask, problem.counts, np.nan), dims=["a", "b"])
    result = ztpdist.complete_matrix(labelled)
    assert result.rates().dims == ("a", "b")
    assert np.array_equal(result.rates(), expected)
    assert result.predict(a=3, b=4) == expected[3, 4]
    assert np.array_equal(
        ztpdist.complete_matrix(scipy.sparse.csr_matrix(problem.counts), p=0.6).rates(), expected
    )


def test_doubtful_answers_are_said_so():
    counts = ztpdist.simulate((30, 20), generator="sparse").counts
    with pytest.warns(ztpdist.FitWarning, match="estimate is zero"):
        assert not ztpdist.complete_matrix(counts, delta="theorem", C=100).rates().any()
    with pytest.warns(ztpdist.FitWarning, match="not converged"):
        assert not ztpdist.complete_matrix(counts, delta=3, max_iterations=2).converged
    assert np.allclose(ztpdist.complete_matrix(counts, delta=0).rates(), counts)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        (np.ones((2, 2, 2)), {}, "two modes"),
        ([[1, -2]], {}, "negative"),
        ([[1, 2]], {"p": 0}, "p must"),
        ([[1, 2]], {"delta": -1}, "delta must"),
        ([[np.nan, np.nan]], {}, "no usable cell"),
    ],
)
def test_bad_input(counts, options, message):
    with pytest.raises(ValueError, match=message):
        ztpdist.complete_matrix(counts, **options)
