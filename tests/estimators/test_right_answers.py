"""Inputs on which a fit could give a wrong number without a word."""

import dask.array as da
import numpy as np
import pytest
from scipy import stats

import ztpdist
from ztpdist.estimators import METHODS
from ztpdist.report.verdict import judge


@pytest.fixture(scope="module")
def problem():
    return ztpdist.simulate((14, 12, 10), rank=2, beta=1, alpha=6, fraction=0.7, seed=2)


def test_counts_may_come_in_any_order_and_with_repeats(problem):
    rng = np.random.default_rng(0)
    events = rng.permutation(
        np.repeat(np.argwhere(problem.counts), problem.counts[problem.counts > 0], 0)
    )
    counts = ztpdist.Counts(problem.counts.shape, events.T, np.ones(len(events)))
    fits = [ztpdist.fit(c, 2, "oracle", mask=problem.mask) for c in (counts, problem.counts)]
    assert np.array_equal(fits[0].rates(), fits[1].rates())


@pytest.mark.parametrize(
    ("coords", "values", "cause"),
    [
        ([[0, 3], [0, 1]], [1, 2], "outside the shape"),
        ([[0, 1], [0, -1]], [1, 2], "outside the shape"),
        ([[0, 1], [0, 1]], [1, -2], "negative"),
        ([[0, 1], [0, 1]], [1, 2.5], "fractional"),
        ([[0, 1], [0, 1]], [1], "values has shape"),
        ([[0, 1.5], [0, 1]], [1, 2], "integers"),
        ([[0, 0], [1, 1], [2, 2]], [1, 2], "a row for each"),
    ],
)
def test_counts_refuse_what_is_no_tensor(coords, values, cause):
    with pytest.raises(ValueError, match=cause):
        ztpdist.Counts((3, 3), np.array(coords), np.array(values))


@pytest.mark.parametrize("method", ["poisson", "oracle"])
def test_unknown_cells_past_the_first_chunk_count_as_in_numpy(problem, method):
    counts = problem.true_counts.astype(float)
    counts[7:, :9] = np.nan
    chunked = ztpdist.fit(da.from_array(counts, chunks=5), 2, method)
    assert chunked.total == pytest.approx(chunked.rates()[~np.isnan(counts)].sum())
    assert chunked.total == pytest.approx(np.nansum(counts), rel=1e-3)


def test_trusted_cells_do_not_dilute_the_false_share():
    rng, shape = np.random.default_rng(0), (30, 20, 20)
    true = rng.poisson(1.5, shape)
    checked = np.arange(30)[:, None, None] < 15  # Half of the sites never lose a count.
    counts = true * ((rng.random(shape) > 0.4) | checked)
    for trusted in (checked, checked & (counts == 0)):
        assert ztpdist.fit(counts, 1, "zip", trusted=trusted).false_share == pytest.approx(
            0.4, abs=0.03
        )

    counts = true * (kept := rng.random(shape) > 0.4)
    audited = kept & (counts == 0) & (rng.random(shape) < 0.7)
    fit = ztpdist.fit(counts, 1, "zip", trusted=audited)
    assert fit.false_share == pytest.approx(0.4, abs=0.03)
    assert not fit.false_zero_probability()[audited].any()


def test_a_share_given_as_zero_is_not_reported_as_found(problem):
    told = judge(ztpdist.fit(problem.counts, 2, "zip", false_share=0, prior=1))
    assert "was told to take all" in told.headline
    fewer_zeros = problem.true_counts + (np.arange(10) < 5)
    assert "no clear sign" in judge(ztpdist.fit(fewer_zeros, 2)).headline


def test_the_headline_counts_no_more_false_zeros_than_zeros():
    counts = np.full(4000, 50)
    counts[np.random.default_rng(0).permutation(4000)[:1163]] = 0
    fit = ztpdist.fit(counts.reshape(50, 80), 1, "zip", prior=1)
    assert judge(fit).headline == "About 1,163 of the 1,163 zeros look false."


def test_iterations_count_on_through_the_structural_refit():
    rng = np.random.default_rng(0)
    counts = rng.poisson(3, (15, 12, 40)) * (rng.random((15, 12, 1)) < 0.6)
    with pytest.warns(ztpdist.FitWarning):
        fit = ztpdist.fit(counts, 2, "zip", prior=1, max_iterations=3)
    assert fit.structural is not None
    assert 3 < fit.iterations < fit.evaluations


def test_completed_counts_share_one_unit(problem):
    exposure = np.full(problem.counts.shape, 50.0)
    exposure[0, 0, :2] = 0, np.nan
    counts = problem.counts.astype(float)
    counts[0, 0, 2] = np.nan
    fit = ztpdist.fit(counts, 2, "poisson", exposure=exposure)
    assert fit.completed()[0, 0, :3] == pytest.approx(
        [0, np.nan, 50 * fit.predict(0, 0, 2)], nan_ok=True
    )


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.filterwarnings("ignore:.*no usable cell")
def test_a_series_with_no_known_positive_count_is_named(problem, fill):
    counts = problem.counts.astype(float)
    counts[4] = fill
    fit = ztpdist.fit(counts, 2, "zip", prior=1)
    with pytest.warns(ztpdist.FitWarning, match=r"no known positive count \(mode_0 4\)"):
        fit.completed()
    assert any("mode_0 4" in text and not passed for passed, text in judge(fit).checks)


def test_truncation_refuses_counts_that_never_pass_the_threshold(problem):
    with pytest.raises(ValueError, match="No count is above 1"):
        ztpdist.fit(problem.counts.clip(0, 1), 2, "ztp")
    with pytest.raises(ValueError, match="No count is above 3"):
        ztpdist.fit(problem.counts.clip(0, 3), 2, "ztp", threshold=3)


@pytest.mark.parametrize("cells", [2, 3, 7])
def test_a_tuple_of_indices_means_what_it_does_to_numpy(problem, cells):
    fit = ztpdist.fit(problem.counts, 2, "ztp")
    index = tuple(axis[5 : 5 + cells] for axis in np.nonzero(problem.mask))
    assert fit.predict(index) == pytest.approx(fit.rates()[index])
    assert fit.predict(np.transpose(index)) == pytest.approx(fit.rates()[index])


def test_intervals_come_from_the_fitted_family():
    counts = stats.nbinom(1, 1 / 21).rvs((60, 50), random_state=0)  # Geometric, with a mean of 20.
    low, high = ztpdist.fit(counts, 1, "nb").interval()
    assert 0.88 < np.mean((low <= counts) & (counts <= high)) < 0.95


@pytest.mark.parametrize("name", list(METHODS))
def test_every_estimator_is_repeatable_and_near_the_counts(name):
    problem = ztpdist.simulate((30, 25), rank=1, beta=4, alpha=9, seed=3)
    estimator = METHODS[name]
    assert hash(estimator.with_options(**estimator.options)) == hash(estimator)
    first, again = (ztpdist.fit(problem.counts, method=name, mask=problem.mask) for _ in range(2))
    assert np.array_equal(first.rates(), again.rates())
    assert problem.relative_error(first) < 0.35
    with pytest.raises(ValueError, match="has no option 'colour'"):
        estimator.with_options(colour=1)
