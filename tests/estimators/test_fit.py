import pickle
import subprocess
import sys

import dask.array
import numpy as np
import pandas as pd
import pytest
import pyttb
import scipy.sparse
import sparse
import xarray as xr
import zarr
from distributed import Client
from pyttb.gcp.handles import Objectives
from pyttb.gcp.optimizers import LBFGSB
from scipy import stats

import ztpdist
from ztpdist.model.cp import CPModel, factor_match_score


@pytest.fixture(scope="module")
def problem():
    return ztpdist.simulate((14, 12, 10), rank=2, beta=1, alpha=12, fraction=0.7, seed=3)


@pytest.mark.parametrize("method", ["poisson", "oracle", "ztp"])
@pytest.mark.parametrize("shape", [(70, 60), (20, 18, 16), (10, 9, 8, 8)])
def test_equal_quality_with_pyttb(method, shape):
    gaps, ratios = [], []
    for seed in range(5):
        truth = ztpdist.simulate(shape, rank=3, beta=0.5, alpha=15, fraction=0.6, seed=seed)
        used = {"poisson": None, "oracle": truth.mask, "ztp": truth.counts > 0}[method]
        start = [
            np.random.default_rng([seed, n]).uniform(0.5, 1.5, (s, 3)) for n, s in enumerate(shape)
        ]
        theirs = pyttb.gcp_opt(
            pyttb.tensor(truth.counts.astype(float)),
            3,
            Objectives.ZT_POISSON if method == "ztp" else Objectives.POISSON,
            LBFGSB(),
            init=pyttb.ktensor([factor.copy() for factor in start]),
            mask=None if used is None else pyttb.tensor(used.astype(float)),
            printitn=0,
        )[0]
        mask = truth.mask if method == "oracle" else None
        ours = ztpdist.fit(truth.counts, 3, method, mask=mask, init=start, reference=theirs)
        assert ours.converged
        gaps.append((ours.objective - ours.reference_objective) / (3 * sum(shape)))
        errors = [np.linalg.norm(m - truth.rates()) for m in (ours.rates(), theirs.full().data)]
        ratios.append(errors[0] / errors[1])
    assert np.median(gaps) <= 0.01
    assert np.median(ratios) <= 1.03


def test_rank_one_poisson_is_the_independence_model(problem):
    result = ztpdist.fit(problem.counts, 1, "poisson", ftol=1e-14)
    assert np.allclose(result.rates(), stats.contingency.expected_freq(problem.counts), rtol=1e-4)
    assert result.objective == pytest.approx(
        -stats.poisson.logpmf(problem.counts, result.rates()).sum()
    )
    assert np.allclose(pyttb.ktensor(result.factors, result.weights).full().data, result.rates())


@pytest.mark.parametrize("method", ["poisson", "ztp"])
def test_huge_counts_are_fitted_to_their_own_noise(method):
    truth = ztpdist.simulate((12, 11, 10), rank=2, beta=1e7, alpha=1e9, seed=1)
    result = ztpdist.fit(truth.counts, 2, method, reference=truth.factors)
    assert result.converged
    assert result.objective < result.reference_objective
    assert truth.relative_error(result) < 1e-4


def test_every_kind_of_array_gives_the_same_fit(problem, tmp_path):
    counts = problem.counts
    expected = ztpdist.fit(counts, 2, "ztp").rates()
    stored = zarr.create_array(tmp_path / "x.zarr", data=counts, chunks=(5, 7, 4))
    series = xr.DataArray(counts, dims=list("abc")).to_series()
    for given in (
        counts.tolist(),
        np.asfortranarray(counts, np.float32),
        np.ma.masked_equal(counts, 0),
        np.where(counts > 0, counts, np.nan),
        xr.DataArray(counts),
        series[series > 0].sample(frac=1, random_state=0),
        scipy.sparse.coo_array(counts),
        sparse.COO(counts),
        pyttb.tensor(counts.astype(float)),
        pyttb.tensor(counts.astype(float)).to_sptensor(),
        stored,
        dask.array.from_array(counts, chunks=6),
    ):
        assert np.array_equal(ztpdist.fit(given, 2, "ztp").rates(), expected), type(given)


def test_nan_is_unknown_and_masked_cells_are_never_read(problem):
    expected = ztpdist.fit(problem.counts, 2, "oracle", mask=problem.mask)
    assert expected.cells_used == problem.mask.sum()
    for counts, mask in (
        (np.where(problem.mask, problem.counts, np.nan), None),
        (np.where(problem.mask, problem.counts, -9), problem.mask.astype(int)),
        (sparse.COO(problem.counts), sparse.COO(problem.mask)),
    ):
        assert np.allclose(
            ztpdist.fit(counts, 2, "poisson", mask=mask).rates(), expected.rates(), 1e-2
        )


def test_labels_survive_and_a_labelled_mask_is_aligned(problem):
    coords = {
        "site": list("abcdefghijklmn"),
        "taxon": np.arange(12) * 10,
        "day": pd.date_range("2020", periods=10),
    }
    counts, mask = (xr.DataArray(a, coords) for a in (problem.counts, problem.mask))
    shuffled = mask.transpose("day", "site", "taxon").isel(site=slice(None, None, -1))
    result = pickle.loads(pickle.dumps(ztpdist.fit(counts, 2, "oracle", mask=shuffled)))
    rates = result.rates()
    assert np.array_equal(
        rates, ztpdist.fit(problem.counts, 2, "oracle", mask=problem.mask).rates()
    )
    wanted = float(rates.sel(site="c", taxon=30, day="2020-01-05"))
    assert result.predict(site="c", taxon=30, day="2020-01-05") == pytest.approx(wanted)
    assert result.predict([[2, 3, 4]]) == result.predict([2], [3], [4]) == pytest.approx([wanted])
    with pytest.raises(ValueError, match="no site labelled z"):
        result.predict(site="z", taxon=30, day="2020-01-05")
    with pytest.raises(ValueError, match="outside the shape"):
        result.predict([[14, 0, 0]])


def test_a_fit_over_two_workers_is_identical(tmp_path):
    truth = ztpdist.simulate((90, 130, 100), rank=2, alpha=9, fraction=0.6)
    stored = zarr.create_array(tmp_path / "x.zarr", data=truth.counts, chunks=(45, 50, 100))
    local = ztpdist.fit(truth.counts, 2, "ztp", threads=1, ftol=1e-5)
    loopback = {"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        for given in (stored, dask.array.from_zarr(stored)):
            spread = ztpdist.fit(given, 2, "ztp", client=client, ftol=1e-5)
            assert (spread.objective, spread.iterations) == (local.objective, local.iterations)
            assert np.array_equal(spread.model.stack(), local.model.stack())
        ran = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(ran.values()) > local.evaluations


def test_unfinished_fits_say_so(problem, monkeypatch):
    with pytest.warns(ztpdist.FitWarning, match="not converged after 3"):
        assert ztpdist.fit(problem.counts, 2, "ztp", max_iterations=3).status == "iteration_limit"

    from ztpdist.engine.objective import Objective

    honest = Objective.__call__

    def uphill(*arguments):
        result = honest(*arguments)
        return result._replace(gradient=-result.gradient)

    monkeypatch.setattr(Objective, "__call__", uphill)
    with pytest.warns(ztpdist.FitWarning, match="line search failed"):
        assert not ztpdist.fit(problem.counts, 2, "ztp").converged


def test_seeds_restarts_and_bounds(problem):
    first, again, other = (ztpdist.fit(problem.counts, 4, "ztp", seed=s) for s in (1, 1, 2))
    assert first.objective == again.objective != other.objective
    assert ztpdist.fit(problem.counts, 4, "ztp", seed=1, restarts=5).objective < first.objective
    assert ztpdist.fit(problem.counts, method="ztp", init=first).iterations < first.iterations
    boxed = ztpdist.fit(problem.counts, 4, "ztp", bounds=(4, 6)).rates()
    assert (
        first.rates().min() < 4 - 1e-9 < boxed.min() < boxed.max() < 6 + 1e-9 < first.rates().max()
    )


def test_an_empty_slice_is_filled_and_reported(problem):
    counts = problem.counts.copy()
    counts[:, 4] = 0
    with pytest.warns(ztpdist.FitWarning, match=r"along mode_1 have no usable cell \(4\)"):
        rates = ztpdist.fit(counts, 2, "ztp").rates()
    assert np.allclose(rates[:, 4], np.delete(rates, 4, axis=1).mean(axis=1))
    assert ztpdist.fit(counts, 2, "poisson").rates()[:, 4].max() < 1e-6


ONES = np.ones((3, 4))


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[1, -1], [2, 3]], {}, r"\(0, 1\) is negative"),
        ([[1, 1], [2.5, 3]], {}, r"\(1, 0\) is fractional"),
        ([[1, np.inf], [2, 3]], {}, "infinite"),
        ([1, 2, 3], {}, "two modes"),
        ([["a", "b"]], {}, "real numbers"),
        ("counts.csv", {}, "read_counts"),
        (0 * ONES, {}, "no usable cell"),
        (np.nan * ONES, {"method": "poisson"}, "no usable cell"),
        (ONES, {"mask": np.ones((4, 3), bool)}, r"mask has shape \(4, 3\)"),
        (ONES, {"mask": ONES / 2}, "only True and False"),
        (ONES, {"init": [np.ones((3, 3)), np.ones((4, 3))]}, "start of rank 2"),
        (ONES, {"init": [-np.ones((3, 2)), np.ones((4, 2))]}, "negative"),
        (ONES, {"method": "ztpp"}, "Did you mean 'ztp'"),
        (ONES, {"method": "oracle"}, "needs a mask"),
        (ONES, {"rank": 0}, "rank must be"),
        (ONES, {"bounds": (2, 1)}, "beta <= alpha"),
        (ONES, {"ftol": -1}, "ftol"),
    ],
)
def test_bad_input_names_its_cause(counts, options, message):
    with pytest.raises(ValueError, match=message):
        ztpdist.fit(counts, **{"rank": 2, "method": "ztp", **options})


def test_measures_agree_with_dense_arithmetic_and_pyttb(problem):
    result = ztpdist.fit(problem.counts, 2, "ztp")
    rates, truth = result.rates(), problem.rates()
    assert problem.relative_error(result) == pytest.approx(
        np.linalg.norm(rates - truth) / np.linalg.norm(truth)
    )
    assert result.model.rate_range() == pytest.approx((rates.min(), rates.max()))
    theirs = pyttb.ktensor(result.factors).score(
        pyttb.ktensor(problem.factors), weight_penalty=False
    )
    assert factor_match_score(result.model, CPModel(problem.factors)) == pytest.approx(theirs[0])


def test_fitting_loads_no_dask_zarr_or_matplotlib():
    code = (
        "import sys, ztpdist; ztpdist.fit([[1, 2], [3, 4]], 1, 'ztp');"
        "print({'dask', 'zarr', 'matplotlib', 'xarray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
