"""Every built-in method and metric, in one small study. A new one of either joins it."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from support import StudyFolder

import ztpdist
from ztpdist.estimators import METHODS, Run
from ztpdist.results.packed import pack, unpack
from ztpdist.study.metrics import METRICS

PROBLEM = {"shape": [12, 10], "rank": 1, "beta": 3, "alpha": 9, "fraction": 0.8}


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("all"))
    np.save(data := folder.folder / "x.npy", ztpdist.simulate(**PROBLEM).true_counts)
    experiments = {
        "a": PROBLEM | {"methods": list(METHODS), "metrics": list(METRICS)},
        "b": {"data": str(data), "fraction": 0.8, "methods": "constant"},
    }
    folder.write(replicates=1, solver={"delta": "noise"}, experiments=experiments).fit()
    return folder


@pytest.mark.parametrize("name", METRICS)
def test_a_metric_is_described_and_measures_something(everything, name):
    results = everything.results("a")
    assert not set(results.status.values.ravel()) & {"failed", "pending"}
    values = results[name] if name in results else everything.results("b")[name]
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
    from scipy.stats import poisson

    rates = ztpdist.load_cell(everything.output, "a", estimator="poisson").rates()
    counts, truth = np.arange(100)[:, None, None], ztpdist.simulate(**PROBLEM).rates()
    overlap = np.sqrt(poisson.pmf(counts, rates) * poisson.pmf(counts, truth)).sum(axis=0)
    found = everything.results("a").hellinger.sel(estimator="poisson").item()
    assert found == pytest.approx(1 - overlap.mean())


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
