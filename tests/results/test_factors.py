"""Factors with labels, loadings for new samples, and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import optimize, sparse, stats
from support import gamma_tensor

import ztpdist
from ztpdist.cli import main
from ztpdist.model.cp import CPModel, matched_components

SHAPE = (60, 12, 10)


def labelled(counts):
    names = {"sample": "s", "gene": "g", "tissue": "t"}
    sizes = zip(names.items(), counts.shape, strict=True)
    coords = {mode: [f"{letter}{k}" for k in range(size)] for (mode, letter), size in sizes}
    return xr.DataArray(counts, coords)


@pytest.fixture(scope="module")
def drawn():
    counts, truth = gamma_tensor(SHAPE, 3, 8, 0.3)
    return labelled(counts), truth


@pytest.fixture(scope="module")
def fit(drawn):
    return ztpdist.fit(drawn[0][:48], 3)


def test_the_labelled_factors_multiply_out_to_the_rates(fit):
    parts = fit.to_xarray()
    product = parts.factor_sample * parts.factor_gene * parts.factor_tissue * parts.weights
    xr.testing.assert_allclose(product.sum("component"), fit.rates())
    assert parts.component.values.tolist() == [1, 2, 3]


def test_a_mode_may_be_called_component():
    counts = xr.DataArray(gamma_tensor((8, 9), 2, 20)[0], dims=["component", "site"])
    fit = ztpdist.fit(counts, 2, "poisson")
    assert fit.to_xarray().factor_mode_component.shape == fit.transform(counts).shape == (8, 2)


@pytest.mark.parametrize("method", ["poisson", "ztp", "zip", "zinb"])
def test_transform_gives_the_fitted_samples_their_own_loadings(drawn, method):
    fit = ztpdist.fit(drawn[0], 3, method, infer_structural=False)
    parts = fit.to_xarray()
    own = parts.factor_sample * parts.weights
    xr.testing.assert_allclose(fit.transform(drawn[0], "sample"), own, rtol=0.01, atol=1)


def test_transform_maximises_scipys_likelihood():
    counts = gamma_tensor((40, 30), 3, 5)[0]
    fit = ztpdist.fit(counts[1:], 3, "poisson")
    best = optimize.minimize(
        lambda loadings: -stats.poisson(fit.factors[1] @ loadings).logpmf(counts[0]).sum(),
        np.full(3, 50.0),
        bounds=[(1e-9, None)] * 3,
        tol=1e-13,
    )
    assert np.allclose(fit.transform(counts[:1]), best.x, atol=0.02)


def test_new_samples_are_nearly_as_good_as_in_a_joint_fit(drawn, fit):
    counts, truth = drawn
    rates = CPModel((fit.transform(counts[48:], "sample").values, *fit.factors[1:])).dense()
    joint = ztpdist.fit(counts, 3).rates().values[48:]
    ours, theirs = (np.linalg.norm(found - truth.dense()[48:]) for found in (rates, joint))
    assert ours < 1.15 * theirs


def test_transform_matches_labels_and_takes_each_sample_alone(drawn, fit):
    new = drawn[0][48:]
    loadings = fit.transform(new, "sample")
    assert loadings["sample"].values.tolist() == new["sample"].values.tolist()

    def same(other, wanted=loadings):
        xr.testing.assert_allclose(other, wanted, rtol=1e-2, atol=0.5)

    same(fit.transform(new[:, ::-1].transpose("tissue", "sample", "gene"), "sample"))
    same(fit.transform(new[:1], "sample"), loadings[:1])
    same(fit.transform(new[:, 2:], "sample"), fit.transform(new.where(new.gene.isin(new.gene[2:]))))
    assert fit.transform(new, exposure=2).values.sum() == pytest.approx(
        loadings.values.sum() / 2, rel=0.03
    )
    unknown = fit.transform(new.where(new["sample"] != "s50"))
    assert unknown.isnull().all("component").values.tolist() == [k == 2 for k in range(12)]


def test_an_anndata_in_memory_is_fitted_and_transformed():
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(sparse.csr_matrix(gamma_tensor((40, 30), 2, 5)[0]))
    data.var_names = [f"gene {k}" for k in range(30)]
    fit = ztpdist.fit(data, 2, "poisson")
    loadings = fit.transform(data[5:8, ::-1], "cell")
    assert loadings.cell.values.tolist() == ["5", "6", "7"]
    assert np.allclose(loadings, fit.factors[0][5:8] * fit.weights, atol=0.05)


def test_a_label_that_a_log_lacks_is_a_zero():
    counts = pd.DataFrame(gamma_tensor((30, 6), 2, 4)[0], columns=list("abcdef"))
    counts.loc[0] = [5, 0, 3, 0, 0, 2]
    cells = counts.rename_axis(index="text", columns="word").stack()
    log = cells.index.repeat(cells).to_frame(index=False)
    fit = ztpdist.fit(ztpdist.read_counts(log, "text,word"), 2, "poisson")
    new = ztpdist.read_counts(log[log.text == 0], "word,text")
    assert np.allclose(fit.transform(new, "text"), fit.factors[0][0] * fit.weights, atol=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda new: new.values[:, 1:], r"need \(any, 12, 10\)"),
        (lambda new: new.rename(gene="protein"), "have modes"),
        (lambda new: new.assign_coords(gene=["x", *new.gene.values[1:]]), "no gene labelled x"),
        (lambda new: 0 * new, "no positive count"),
    ],
)
def test_transform_names_what_does_not_match(drawn, fit, change, message):
    with pytest.raises(ValueError, match=message):
        fit.transform(change(drawn[0][48:]))


def test_intervals_cover_about_nine_in_ten_true_entries(recwarn):
    covered = []
    for seed in range(3):
        counts, truth = gamma_tensor((30, 20, 15), 3, 10, 0.3, seed)
        fit = ztpdist.fit(counts, 3, "zip", prior=0.7)
        found, factors = fit.bootstrap(40), truth.normalized()[1]
        order = matched_components(CPModel(tuple(fit.factors)), CPModel(tuple(factors)))[0]
        for n, factor in enumerate(factors):
            low, high = (found[f"factor_mode_{n}_{end}"].values for end in ("low", "high"))
            covered += ((low <= factor[:, order]) & (factor[:, order] <= high)).ravel().tolist()
        assert (found.recurrence == 1).all()
    assert 0.85 < np.mean(covered) < 0.95
    assert not recwarn


def test_a_component_too_many_is_named():
    fit = ztpdist.fit(gamma_tensor((30, 20, 15), 2, 10)[0], 3, "poisson")
    with pytest.warns(ztpdist.FitWarning, match=r"of the draws: .*3 \("):
        found = fit.bootstrap(20)
    assert found.recurrence[2] < 0.5


def test_the_bootstrap_is_the_same_on_threads_and_on_workers(fit):
    alone = fit.bootstrap(12, threads=1)
    xr.testing.assert_identical(fit.bootstrap(12, threads=2), alone)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=2, threads_per_worker=1, **loopback) as client:
        xr.testing.assert_identical(fit.bootstrap(12, client=client), alone)
    assert not fit.bootstrap(12, seed=1).equals(alone)


@pytest.mark.parametrize("options", [{"draws": 1}, {"level": 90}, {"seed": -1}, {"threads": 0}])
def test_the_bootstrap_checks_its_arguments(fit, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        fit.bootstrap(**options)


def test_the_command_line_writes_and_draws_the_intervals(drawn, tmp_path):
    table, out = tmp_path / "counts.csv", tmp_path / "out"
    drawn[0].to_dataframe("n").to_csv(table)
    options = ["--modes", "sample,gene,tissue", "--count", "n", "--rank", "3", "--bootstrap", "5"]
    assert main(["fit", str(table), *options, "--out", str(out)]) == 0
    genes, fit = pd.read_csv(out / "factor_gene.csv"), ztpdist.load_fit(out)
    assert np.allclose(genes.component_2_high, fit.bootstrap(5).factor_gene_high[:, 1])
    assert pd.read_csv(out / "weights.csv").recurrence.tolist() == [1, 1, 1]
    assert "90% intervals, from 5 refits" in (out / "report.html").read_text()
    with pytest.raises(ValueError, match="this fit's bootstrap"):
        ztpdist.save_fit(fit, tmp_path / "other", intervals=2 * fit.bootstrap(2))


def test_along_time_the_bootstrap_leaves_the_outages_out(tmp_path):
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=90)
    counts = rng.poisson(np.outer([100, 200, 300], np.ones(90)))
    counts[0, 20:50] = 0
    fit = ztpdist.fit(xr.DataArray(counts, {"site": list("abc"), "date": days}), 1)
    ztpdist.save_fit(fit, tmp_path, intervals=(intervals := fit.bootstrap(20)))
    assert "from 20 refits" in (tmp_path / "report.html").read_text()
    found = intervals.sel(site="a", component=1)
    assert 0.14 < found.factor_site_low < found.factor_site < found.factor_site_high < 0.19  # 1 / 6


@pytest.mark.filterwarnings("ignore::ztpdist.FitWarning", "error::RuntimeWarning")
@settings(max_examples=10)
@given(
    st.sampled_from([(6, 5), (1, 30), (12, 1, 7), (4, 3, 5), (3, 4, 2, 5)]),
    st.sampled_from(["auto", "poisson", "ztp", "zip", "ztnb"]),
    st.sampled_from([0.7, 5, 1e5]),
    st.sampled_from(["", "mask", "exposure"]),
    st.integers(0, 99),
)
def test_any_small_fit_has_loadings_and_ordered_intervals(shape, method, mean, state, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean * rng.lognormal(size=shape)) * (rng.random(shape) < 0.8)
    states = {"mask": rng.random(shape) < 0.9, "exposure": rng.uniform(0.5, 2, shape)}
    options = {state: states[state]} if state else {}
    assume(np.sum(counts * states["mask"] > 1) >= 5)
    fit = ztpdist.fit(counts, method=method, max_iterations=200, **options)
    found = fit.bootstrap(3)
    assert (found.factor_mode_1_low <= found.factor_mode_1_high).all()
    assert np.isfinite(found.weights_high).all()
    totals = fit.totals("mode_0")
    assert ((totals.low <= totals.total + 1e-6) & (totals.total <= totals.high + 1e-6)).all()
    if fit.pair_levels is None:
        loadings = fit.transform(counts, -1, **options)
        assert loadings.shape == (shape[-1], fit.rank)
        assert (loadings.dropna(loadings.dims[0]) >= 0).all()
