"""Studies with a user's own estimators, generators, samplings and metrics."""

import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import StudyFolder

import ztpdist
from ztpdist.cli import main
from ztpdist.estimators import METHODS
from ztpdist.report.study.page import write_report
from ztpdist.study.run.progress import Progress, describe_plan
from ztpdist.study.store.database import open_database

pytestmark = pytest.mark.usefixtures("blank_figures")

LAB = """
import numpy as np

def smooth(counts, width=1):
    counts += width  # In place, which must harm no other method.
    return counts

def told(counts, mask, rank):
    return [np.full((n, rank), (counts[mask].mean() / rank) ** (1 / 3)) for n in counts.shape]

def rates(shape, alpha, rng):
    return rng.uniform(1, alpha, shape) + 0

def censor(true_counts, fraction):
    return true_counts < np.quantile(true_counts, fraction) + 1

def mae(rates, true_rates):
    return np.abs(rates - true_rates).mean()

def worst(fit, true_rates):
    return np.abs(fit.rates() - true_rates).max()
"""
STUDY = {
    "draws": 2,
    "replicates": 2,
    "methods": [
        {"name": "mine", "use": "lab:smooth", "width": [2, 3]},
        "ztp",
        {"name": "told", "use": "lab:told"},
    ],
    "metrics": [{"name": "mae", "use": "lab:mae"}],
    "experiments": {
        "a": {
            "size": 6,
            "rank": 2,
            "alpha": 6,
            "fraction": 0.7,
            "generator": ["uniform", "lab:rates"],
            "sampling": [{"use": "runs", "length": 2}, "lab:censor"],
        }
    },
}
CELL = {"generator": "lab:rates", "sampling": "lab:censor", "draw": 1, "replicate": 1}


def with_lab(folder, text=LAB):
    (folder.folder / "lab.py").write_text(text)
    return folder


def mark_fitted(folder):
    """With a time that no refit can have."""
    with open_database(folder.output / "cells.sqlite", write=True) as records:
        records.save(record.with_scores({"fit_seconds": -1}) for record in records)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = with_lab(StudyFolder(tmp_path_factory.mktemp("own"))).write(**STUDY)
    write_report(folder.fit())
    return folder


@pytest.fixture
def again(finished, here):
    shutil.copytree(finished.folder, here.folder, dirs_exist_ok=True)
    return here


def test_results_are_what_the_functions_give(again):
    results = again.results("a").squeeze()
    assert results.mae.dims == ("estimator", "width", "generator", "sampling", "draw", "replicate")
    assert (results.status.sel(estimator="ztp") == "converged").all()
    assert (results.status.drop_sel(estimator="ztp") == "unknown").all()
    drawn = ztpdist.simulate(size=6, rank=2, alpha=6, fraction=0.7, **CELL)
    cells, truth = results.sel(CELL), drawn.rates()
    for name, width, rates in (
        ("mine", 3, drawn.counts + 3),
        ("told", 2, drawn.true_counts[drawn.mask].mean()),
    ):
        cell = cells.sel(estimator=name, width=width)
        assert cell.mae == pytest.approx(np.abs(rates - truth).mean())
        assert cell.relative_error == pytest.approx(
            np.linalg.norm(rates - truth) / np.linalg.norm(truth)
        )
        fit = ztpdist.load_cell("results", "a", estimator=name, width=width, **CELL)
        assert fit.rates() == pytest.approx(rates)
    assert cells.cells_used.sel(estimator="ztp").values.tolist() == [(drawn.counts > 0).sum()] * 2
    assert f"numpy {np.__version__}" in cell.versions.item()
    assert "lab:told " in cell.versions.item()
    assert list(pd.read_csv("results/a.csv"))[:2] == ["method", "width"]
    assert "<strong>told</strong></td><td>yes" in (again.output / "report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "sent", "refitted"),
    [
        ("# In place", "# Here", 0, {}),
        ("counts += width", "counts += 2 * width", 32, {"mine": 32}),
        ("shape) + 0", "shape) + 1", 32, {"mine": 16, "ztp": 16, "told": 16}),
        ("fraction) + 1", "fraction) + 2", 32, {"mine": 16, "ztp": 16, "told": 16}),
        ("true_rates).mean()", "true_rates).sum()", 64, {}),
    ],
)
def test_an_edit_refits_its_cells_and_no_others(again, old, new, sent, refitted):
    before = again.results("a")
    mark_fitted(again)
    with_lab(again, LAB.replace(old, new)).fit()
    after = again.results("a")
    changed = (after.fit_seconds > 0).sum([*after.sizes.keys() - {"estimator"}])
    assert len(again.fitted) == sent
    assert +Counter(changed.to_series().to_dict()) == refitted
    if ".sum()" in new:
        assert after.mae.values == pytest.approx(6**3 * before.mae.values)


def test_options_are_swept_over_their_own_values(again):
    methods = [
        {"name": "renamed", "use": "lab:smooth", "width": [3]},
        {"name": "wide", "use": "lab:smooth", "width": [3, 9]},
    ]
    write_report(again.write(**STUDY | {"methods": methods}).fit())
    assert {cell.group.method.options["width"] for cell in again.fitted} == {9}
    status = again.results("a").status.sel(CELL).squeeze()
    assert status.values.tolist() == [["unknown", "not_asked"], ["unknown", "unknown"]]
    assert len(pd.read_csv("results/a.csv")) == 48


def test_a_built_ins_option_is_swept_even_if_its_name_is_taken(here):
    methods = [{"use": "ztp", "rank": [1, 2], "threshold": [1, 3]}]
    here.write(replicates=1, methods=methods, experiments={"a": {"size": 8, "fraction": 1}}).fit()
    cells, counts = here.results("a").squeeze(), ztpdist.simulate(size=8).counts
    assert cells.fitted_rank.sel(estimator_rank=2).values.tolist() == [2, 2]
    assert cells.cells_used.sel(threshold=3).values.tolist() == [(counts >= 3).sum()] * 2


def test_a_folder_replays_and_loads_without_the_users_files(again):
    (again.folder / "lab.py").unlink()
    fit = ztpdist.load_cell("results", "a", estimator="ztp", width=2, **CELL)
    assert fit.false_zero_probability().shape == (6, 6, 6)
    with pytest.raises(ValueError, match="Give estimator, width too"):
        ztpdist.load_cell("results", "a", **CELL)

    replay = StudyFolder(again.folder / "results", "../again")
    shutil.copy("results/replay.yaml", "results/study.yaml")
    replay.fit()
    timed = ["seconds", "fit_seconds"]
    xr.testing.assert_equal(*(f.results("a").drop_vars(timed) for f in (replay, again)))


def one_cell(here, code, **keys):
    experiment = {"size": 5, "rank": 1, "fraction": 0.8}
    experiment |= {key: keys.pop(key) for key in ("generator", "noise", "sampling") if key in keys}
    with_lab(here, f"import sys, numpy as np\n{code}\n")
    here.write(**{"replicates": 1, "methods": "constant", **keys}, experiments={"a": experiment})
    here.fit()
    return here.results("a").squeeze()


@pytest.mark.parametrize(
    ("key", "code", "reason"),
    [
        (
            "methods",
            "(counts): 1 / 0",
            "estimator lab:f raised ZeroDivisionError: .*lab.py, line 2",
        ),
        ("methods", "(counts): sys.exit(3)", "raised SystemExit: 3"),
        ("methods", "(counts): return counts[1:]", r"returned rates of shape \(4, 5, 5\)"),
        ("methods", "(counts): return counts * np.nan", "returned NaN"),
        ("methods", "(counts): pass", "returned None"),
        ("methods", "(counts): return [counts[0]] * 2", "returned factors of shapes"),
        ("generator", "(shape): return -np.ones(shape)", "generator lab:f returned negative"),
        ("generator", "(shape): raise KeyError('k')", "generator lab:f raised KeyError"),
        (
            "sampling",
            "(true_counts): return true_counts",
            "sampling lab:f returned an array of int",
        ),
        ("metrics", "(rates): return rates", "metric lab:f returned an array .* not a number"),
        ("metrics", "(rates): return np.inf", "metric lab:f returned an infinite value"),
        ("metrics", "(rates): return {'a': 'b'}", "returned a str as a, not a number"),
        ("metrics", "(rates): return {'../a': 1}", "returned the key '../a'"),
        ("methods", "(counts): return {'rate': counts}", "a dict with neither rates nor factors"),
        ("noise", "(rates): return rates", "noise lab:f returned .*, which is no count"),
        ("noise", "(rates): return rates[0] > 0", r"returned counts of shape \(5, 5\)"),
        ("noise", "(rates): 1 / 0", "noise lab:f raised ZeroDivisionError"),
    ],
)
def test_a_bad_function_fails_its_cells_with_a_reason(here, key, code, reason):
    cell = one_cell(here, f"def f{code}", **{key: "lab:f"})
    assert cell.status == "failed"
    assert cell.reason.str.contains(reason)
    assert cell.relative_error.notnull() == (key == "metrics")  # The fit outlives its metric.
    assert Progress.read(here.load()).failed == 1


@pytest.mark.parametrize(
    ("use", "code", "message"),
    [
        ("nowhere:f", "", "No module named 'nowhere'"),
        ("lab:smoth", "def smooth(counts): pass", "Did you mean 'smooth'"),
        ("lab:f", "def f(:", "SyntaxError"),
        ("lab:f", "import absent", r"No module named 'absent' \(lab.py, line 1\)"),
        ("lab.py:f", "", "without .py"),
        ("lab:f", "def f(X): pass", "needs 'X'"),
        ({"use": "lab:f", "w": {0: 5}}, "def f(w): pass", "keys .* must be text"),
        ({"use": "lab:f", "widht": 1}, "def f(width=1): pass", "Did you mean 'width'"),
    ],
)
def test_a_function_that_cannot_be_called_stops_the_run(here, capsys, use, code, message):
    with_lab(here, code).write(methods=[use], experiments={"a": {"size": 5, "fraction": 1}})
    assert main(["run", "study.yaml"]) == 1
    error = pd.Series(capsys.readouterr().err.splitlines())
    assert error.str.contains(message).tolist() == [True]
    assert not here.output.exists()


@pytest.mark.parametrize(
    "made",
    [
        "__import__('pyttb').ktensor(f, np.array([2.0]))",
        "__import__('tensorly').cp_tensor.CPTensor((np.array([2.0]), f))",
        "__import__('pyttb').ttensor(__import__('pyttb').tensor(np.full((1, 1, 1), 2.0)), f)",
        "__import__('tensorly').tucker_tensor.TuckerTensor((np.full((1, 1, 1), 2.0), f))",
        "{'factors': f, 'weights': [2]}",
        "type('Fit', (), {'rates': np.full((5, 5, 5), 2)})()",
        "type('Fit', (), {'rates': lambda self: np.full((5, 5, 5), 2)})()",
        "__import__('ztpdist').fit(np.full((5, 5, 5), 2), method='constant', mask=counts >= 0)",
    ],
)
def test_other_libraries_results_are_understood(here, made):
    one_cell(here, f"def f(counts):\n f = [np.ones((5, 1))] * 3\n return {made}", methods="lab:f")
    assert ztpdist.load_cell("results", "a").rates() == pytest.approx(2)


def test_a_metric_that_alters_the_fit_harms_no_other(here):
    code = f"{LAB}\ndef spoil(fit):\n    fit.factors[0][:] = 0\n    return 1"
    cell = one_cell(here, code, methods="lab:told", metrics=["lab:spoil", "lab:mae"])
    shutil.rmtree(here.output)
    assert cell.mae == one_cell(here, code, methods="lab:told", metrics="lab:mae").mae


def test_a_fixed_option_is_shown_at_its_own_value_alone(here):
    fixed, swept = ({"use": "lab:smooth", "width": w} for w in (2, [3, np.inf]))
    code = LAB.replace("+= width", "+= min(width, 9)")
    status = one_cell(here, code, methods=[fixed, swept]).status
    assert status.width.values.tolist() == [2, 3, np.inf]
    assert (status == "unknown").values.tolist() == [[True, False, False], [False, True, True]]
    write_report(here.load())


def test_paired_differences_say_how_many_pairs_are_missing(here):
    code = "def f(counts, rng):\n    assert rng.random() < 0.5\n    return counts"
    cells = one_cell(here, code, methods=["constant", "lab:f"], replicates=12)
    write_report(here.load())
    missing = f"{int((cells.status == 'failed').sum())} pairs missing"
    assert missing in (here.output / "report.html").read_text()


def test_a_report_after_an_edit_keeps_the_run_before_it(again, capsys):
    before = again.results("a").relative_error
    with_lab(again, LAB.replace("+= width", "+= 2 * width"))
    assert main(["report", "study.yaml"]) == 0
    assert "lab:smooth was edited" in capsys.readouterr().out
    again.output.rename("moved")
    assert main(["report", "moved/replay.yaml"]) == 0
    assert not again.output.exists()
    xr.testing.assert_equal(xr.open_zarr("moved/a.zarr").relative_error, before)


def test_global_random_numbers_are_repeatable(here):
    code = "def f(counts): return np.random.rand(*counts.shape)"
    first = one_cell(here, code, methods="lab:f", replicates=2).relative_error.values
    shutil.rmtree(here.output)
    assert first[0] != first[1]
    assert first[0] == one_cell(here, code, methods="lab:f").relative_error


def test_without_stored_fits_a_new_metric_refits(here):
    one_cell(here, LAB, factors=False)
    mark_fitted(here)
    with pytest.raises(ValueError, match="factors: false"):
        ztpdist.load_cell("results", "a")
    after = one_cell(here, LAB, factors=False, metrics="lab:worst")
    assert after.worst > 0
    assert after.fit_seconds > 0


def test_the_dry_run_counts_the_stored_fits(here):
    design = {
        "replicates": 1000,
        "methods": "ztp",
        "experiments": {"a": {"size": 500, "fraction": 1}},
    }
    assert "Stored fits are 61 MB" in describe_plan(here.write(**design).load())
    assert "Stored fits" not in describe_plan(here.write(**design, factors=False).load())


def test_a_data_file_serves_own_functions_and_replays_without_it(here):
    counts = np.random.default_rng(0).poisson(5, (6, 7)).astype(float)
    counts[0, 0] = np.nan
    np.save("x.npy", counts)
    code = (
        "import numpy as np\ndef f(counts, mask): return np.full(mask.shape, counts[mask].mean())\n"
        "def kept(mask): return mask.sum()"
    )
    experiment = {"data": "x.npy", "fraction": 0.5, "sampling": "fibres"}
    with_lab(here, code).write(
        replicates=1, draws=3, methods=["lab:f", "constant"], metrics="lab:kept",
        experiments={"a": experiment},
    ).fit()  # fmt: skip
    cells = here.results("a").squeeze()
    assert cells.relative_error[0] == pytest.approx(cells.relative_error[1].item())
    assert (cells.kept == cells.cells_used).all()

    (here.folder / "x.npy").unlink()
    replay = StudyFolder(here.folder / "results", "../again")
    shutil.copy("results/replay.yaml", "results/study.yaml")
    replay.fit()
    xr.testing.assert_equal(replay.results("a").squeeze().relative_error, cells.relative_error)


@pytest.mark.parametrize("along_time", [False, True])
def test_an_estimator_is_told_of_time_if_it_asks(here, monkeypatch, along_time):
    from dataclasses import dataclass

    @dataclass(frozen=True, kw_only=True)
    class Timed(type(METHODS["constant"])):
        time: object = None
        from_study = ("time",)

    monkeypatch.setitem(METHODS._added, "timed", Timed(name="timed", title=""))
    experiment = {"size": 4, "fraction": 0.5, "sampling": "runs" if along_time else "fibres"}
    (group,) = here.write(methods="timed", experiments={"a": experiment}).load().replicates
    assert group.estimator.time == ([2] if along_time else False)
