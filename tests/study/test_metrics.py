"""Every built-in method and metric, in one small study. A new one of either joins it."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from scipy import stats
from support import StudyFolder

import ztpdist
from ztpdist.estimators import METHODS, Run
from ztpdist.model.cp import CPModel, factor_match_score
from ztpdist.results.packed import pack, unpack
from ztpdist.study.metrics import METRICS

PROBLEM = {"shape": [12, 10], "rank": 1, "beta": 3, "alpha": 9, "fraction": 0.8}
WITH_INTERVALS = """
def f(counts):
    ends = {"rates_low": 4, "rates_high": 6, "counts_low": counts + 3, "counts_high": 7}
    return {"rates": counts, **ends}
"""


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("all"))
    np.save(data := folder.folder / "x.npy", ztpdist.simulate(**PROBLEM).true_counts)
    (folder.folder / "lab.py").write_text(WITH_INTERVALS)
    experiments = {
        "a": PROBLEM | {"methods": [*METHODS, "lab:f"], "metrics": list(METRICS)},
        "b": {"data": str(data), "fraction": 0.8, "methods": "constant"},
    }
    folder.write(replicates=1, solver={"delta": "noise"}, experiments=experiments).fit()
    return folder


@pytest.mark.parametrize("name", METRICS)
def test_a_metric_is_described_and_measures_something(everything, name):
    results = everything.results("a")
    assert not set(results.status.values.ravel()) & {"failed", "pending"}
    values = results[name] if results[name].notnull().any() else everything.results("b")[name]
    assert len(values.attrs["description"]) > 10
    assert np.isfinite(values).any()
    assert not np.isinf(values).any()


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_fit_is_the_one_that_was_scored(everything, method):
    cell = everything.results("a").sel(estimator=method).squeeze()
    rates = ztpdist.load_cell(everything.output, "a", estimator=method).rates()
    truth = ztpdist.simulate(**PROBLEM).rates()
    assert cell.relative_error == pytest.approx(
        np.linalg.norm(rates - truth) / np.linalg.norm(truth)
    )
    assert cell.bias == pytest.approx(rates.sum() / truth.sum() - 1)
    assert cell.greatest_rate == pytest.approx(rates.max())


def test_the_hellinger_distance_is_that_of_the_two_laws(everything):
    rates = ztpdist.load_cell(everything.output, "a", estimator="poisson").rates()
    counts, truth = np.arange(100)[:, None, None], ztpdist.simulate(**PROBLEM).rates()
    overlap = np.sqrt(stats.poisson.pmf(counts, rates) * stats.poisson.pmf(counts, truth)).sum(
        axis=0
    )
    found = everything.results("a").hellinger.sel(estimator="poisson").item()
    assert found == pytest.approx(1 - overlap.mean())


def test_coverage_is_the_share_within_the_intervals(everything):
    results, drawn = everything.results("a").squeeze(), ztpdist.simulate(**PROBLEM)
    own, lost = results.sel(estimator="lab:f"), drawn.true_counts[~drawn.mask]
    assert own.rate_coverage == pytest.approx((abs(drawn.rates() - 5) <= 1).mean())
    assert own.coverage == pytest.approx(np.isin(lost, range(3, 8)).mean())
    assert (own.coverage_width, own.rate_coverage_width) == (4, 2)

    fit = ztpdist.load_cell(everything.output, "a", estimator="zip")
    low, high = stats.poisson.interval(0.9, fit.rates()[~drawn.mask])
    ours = results.sel(estimator="zip")
    assert ours.coverage == pytest.approx(((low <= lost) & (lost <= high)).mean())
    assert ours.total_low < ours.total == fit.totals().total.item() < ours.total_high
    assert ours.total_true == drawn.true_counts.sum()
    assert ours.rate_coverage.isnull()


@pytest.mark.parametrize("weights", [False, True])
def test_the_factor_match_score_is_pyttbs(weights):
    import pyttb

    rng = np.random.default_rng(0)
    truth = [rng.gamma(0.5, size=(size, 3)) for size in (9, 8, 7)]
    found = [(f + 0.1 * rng.random(f.shape))[:, ::-1] * rng.uniform(0.7, 1.4, 3) for f in truth]
    theirs = pyttb.ktensor(found).score(pyttb.ktensor(truth), weight_penalty=weights)[0]
    assert factor_match_score(CPModel(found), CPModel(truth), weights) == pytest.approx(theirs)


def test_the_radius_of_the_noise_makes_the_truth_feasible(everything):
    cell = everything.results("a").sel(estimator="nuclear").squeeze()
    assert cell.noise_norm == cell.delta
    assert cell.relative_error < cell.error_bound


def plain(value):
    if is_dataclass(value):
        return type(value), {
            field.name: plain(getattr(value, field.name)) for field in fields(value)
        }
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


@pytest.mark.parametrize("method", ["auto", "ztp", "nuclear"])
@pytest.mark.filterwarnings("ignore::ztpdist.FitWarning")
def test_packing_loses_nothing_and_notices_damage(method):
    counts = ztpdist.simulate(**PROBLEM).chunked(METHODS[method].needs_mask).load()
    packed = pack(fit := METHODS[method].fit(counts, Run()))
    np.testing.assert_equal(plain(unpack(packed, lambda: counts)), plain(fit))
    with pytest.raises(ValueError, match="damaged"):
        unpack(packed[:-1] + bytes([packed[-1] ^ 1]))
