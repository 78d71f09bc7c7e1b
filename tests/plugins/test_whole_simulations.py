"""Defaults, noise, and all that an estimator or a metric may return."""

import shutil

import numpy as np
import pandas as pd
import pytest
from support import StudyFolder

import ztpdist
from ztpdist.report.study.page import write_report
from ztpdist.study.store.replay import stored_study

GENERATOR = """
import numpy as np

def rates(shape, rank=2, alpha=3.0, beta=30):
    return np.full(shape, alpha * beta + rank)

def plain(shape):
    return np.ones(shape)

def fit(counts, rank=7):
    return {"rates": counts, "given": rank}
"""


def fitted(here, code, experiment, **keys):
    (here.folder / "lab.py").write_text(code)
    experiments = {"a": {"shape": [5, 4], "fraction": 0.8} | experiment}
    here.write(**{"replicates": 1, "methods": "constant"} | keys, experiments=experiments).fit()
    return here.results("a")


@pytest.mark.parametrize(
    ("stated", "rate", "ranks"), [({}, 92, [2, 7]), ({"alpha": 1, "rank": 1}, 31, [1, 1])]
)
def test_a_functions_default_stands_unless_the_study_sets_that_key(here, stated, rate, ranks):
    results = fitted(
        here, GENERATOR, {"generator": "lab:rates"} | stated, methods=["ztp", "lab:fit"]
    )
    drawn = ztpdist.simulate((5, 4), fraction=0.8, generator="lab:rates", **stated)
    assert (drawn.rates() == rate).all()
    assert (ztpdist.load_cell("results", "a", estimator="lab:fit").rates() == drawn.counts).all()
    assert [results.fitted_rank.values.flat[0], results.given.values.flat[1]] == ranks
    assert "beta" not in results.coords
    assert ("alpha" in results.dims) == bool(stated)
    assert stored_study("results").replicates == here.load().replicates


def test_a_setting_that_nothing_uses_is_no_dimension_and_is_not_reported(here):
    results = fitted(here, GENERATOR, {"generator": "lab:plain", "beta": [5, 6]})
    assert not {"rank", "beta", "alpha"} & {*results.coords, *pd.read_csv("results/a.csv")}
    assert len(here.fitted) == 1
    write_report(stored_study("results"))
    page = (here.output / "report.html").read_text().partition('<h2 id="config">')[0]
    assert not any(word in page for word in ("beta ", "alpha ", "rank ", "López"))

    replay = (here.output / "replay.yaml").read_text()  # As release 0.2.0 would have written it.
    (here.output / "replay.yaml").write_text(replay.replace("beta: [5.0]", "beta: [5.0, 6.0]"))
    assert stored_study("results").size == 2


NOISE = """
def doubled(rates, rng, times=2):
    return times * rng.poisson(rates)

def lowest(true_rates, fraction):
    return true_rates <= __import__("numpy").quantile(true_rates, fraction)

def seen(true_counts, true_rates, mask):
    return {"sum": true_counts.sum(), "rate": true_rates.sum(), "top": true_rates[mask].max()}
"""


def test_noises_share_their_rates_and_a_sampling_may_depend_on_those(here):
    noises = ["poisson", {"use": "nb", "dispersion": [0.1, 1]}, "lab:doubled"]
    design = {"noise": noises, "sampling": "lab:lowest"}
    results = fitted(here, NOISE, design, metrics="lab:seen").squeeze()
    assert len(here.fitted) == 4
    assert results.rate.min() == results.rate.max()
    for noise in ("poisson", {"use": "nb", "dispersion": 1}, "lab:doubled"):
        drawn = ztpdist.simulate((5, 4), fraction=0.8, noise=noise, sampling="lab:lowest")
        cell = results.sel(noise="nb" if isinstance(noise, dict) else noise, dispersion=1)
        assert cell["sum"] == drawn.true_counts.sum()
        assert cell.top == np.sort(drawn.rates(), None)[15]

    write_report(here.load())
    table = (here.output / "tables/a/relative_error-means.tex").read_text().splitlines()[5:-2]
    labels = [row.split(" & ")[:2] for row in table]
    assert labels == [["poisson", "--"], ["nb", "0.1"], ["nb", "1"], ["lab:doubled", "--"]]

    fitted(here, NOISE.replace("times=2", "times=3"), design, metrics="lab:seen")
    assert [str(cell.group.setting.noise) for cell in here.fitted] == ["lab:doubled"]
    fitted(here, NOISE, {"sampling": "lab:lowest"})
    assert not here.fitted


RETURNS = """
import math, threading, time
import numpy as np

class Result:
    status = "Stalled"
    lock = threading.Lock()

    def __init__(self, counts):
        self.rates, self.share, self.trace = counts, 0.25, np.arange(3.0)
        self.iterations, self.objective, self.fraction, self.rank = 4, 2.5, 0.5, 3

    def twice(self):
        return 2 * self.share

def rich(counts):
    return Result(counts)

def gave_up(counts):
    return {"rates": counts, "status": "failed", "objective": [3, 2], "share": np.float32(0.5)}

def several(fit):
    share = getattr(fit, "share", math.nan)
    return {"share_low": share - 0.1, "share_high": share + 0.1, "share_true": 0.2, "seconds": 1}

def stored(fit):
    return fit.trace.sum() if hasattr(fit, "trace") else math.nan

def live(fit):
    return getattr(fit, "twice", lambda: math.nan)()
"""
METHODS = ["lab:rich", "lab:gave_up", "constant"]


@pytest.fixture(scope="module")
def returned(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("returned"))
    fitted(folder, RETURNS, {}, methods=METHODS, metrics="lab:several", replicates=3)
    write_report(folder.load())
    return folder


def test_what_an_estimator_and_a_metric_return_become_variables(returned):
    results = returned.results("a").isel(replicate=0).squeeze()
    assert results.status.values.tolist() == ["Stalled", "estimator_failed", "converged"]
    expected = {
        "share": [0.25, 0.5, np.nan],
        "share_low": [0.15, 0.4, np.nan],
        "iterations": [4, np.nan, 0],
        "objective": [2.5, np.nan, np.nan],
        "fitted_rank": [3, np.nan, 1],
        "fitted_fraction": [0.5, np.nan, np.nan],
        "several_seconds": [1, 1, 1],
    }
    table = pd.read_csv(returned.output / "a.csv").query("replicate == 0")
    for name, values in expected.items():
        np.testing.assert_allclose(results[name], values, err_msg=name)
        np.testing.assert_allclose(table[name], values, err_msg=name)


def test_the_report_has_bias_coverage_and_statuses(returned):
    tables = returned.output / "tables/a"
    assert pd.read_csv(tables / "share-bias.csv").bias[:2].tolist() == pytest.approx([0.05, 0.3])
    assert pd.read_csv(tables / "share-coverage.csv").coverage[:2].tolist() == [1, 0]
    assert pd.read_csv(tables / "statuses.csv").status[0] == "3 Stalled"
    assert "constant" not in (tables / "share-bias.tex").read_text().lower()
    assert (returned.output / "figures/metrics/share-coverage/a.pdf").exists()


def test_a_later_metric_refits_only_if_it_reads_what_could_not_be_stored(returned, here):
    shutil.copytree(returned.folder, here.folder, dirs_exist_ok=True)
    before = returned.results("a").fit_seconds
    results = fitted(here, RETURNS, {}, methods=METHODS, metrics="lab:stored", replicates=3)
    assert (results.stored.sel(estimator="lab:rich") == 3).all()
    assert results.fit_seconds.equals(before)
    results = fitted(here, RETURNS, {}, methods=METHODS, metrics="lab:live", replicates=3)
    assert (results.live.sel(estimator="lab:rich") == 0.5).all()
    assert (results.fit_seconds == before).squeeze().all("replicate").values.tolist() == [0, 1, 1]
    with pytest.raises(LookupError, match="cannot store"):
        ztpdist.load_cell("results", "a", estimator="lab:rich", replicate=0).twice()


WARMING = """
import functools, time
time.sleep(0.2)

@functools.cache
def table():
    time.sleep(0.3)

def fit(counts):
    table()
    time.sleep(0.01)
    return counts
"""


def test_fit_seconds_leave_out_warming_up(here):
    results = fitted(here, WARMING, {}, methods="lab:fit", replicates=2)
    assert 0.01 <= results.fit_seconds.min() <= results.fit_seconds.max() < 0.2
