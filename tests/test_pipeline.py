"""Real Snakemake runs of small studies."""

import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from conftest import StudyFolder

import ztpdist
from ztpdist.study.cells import Study
from ztpdist.study.tensors import DamagedTensor, StoredTensor, ensure_tensors

SMALL = {"size": 14, "rank": 2, "beta": [0.01, 1], "fraction": [0.4, 1]}
SHAPED = {
    "shape": [[12, 9], [8, 7, 6]],
    "rank": 2,
    "fit_rank": [1, 2],
    "fraction": 0.8,
    "methods": "ztp",
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    study = StudyFolder(tmp_path_factory.mktemp("study"), "it's my $results")
    study.write(replicates=2, experiments={"small": SMALL, "shaped": SHAPED})
    strays = [study.folder / name for name in ("numpy.py", "random.py")]
    for stray in strays:
        stray.write_text("raise SystemExit('a stray module was imported')")
    run = study.cli("run", "study.yaml", "--cores", "2")
    assert run.returncode == 0, run.stderr
    return study


def test_datasets_have_the_promised_form(finished):
    with warnings.catch_warnings(action="error"):
        small, shaped = finished.results("small"), finished.results("shaped")
    assert small.relative_error.dims == ("method", "size", "beta", "alpha", "fraction", "replicate")
    assert set(shaped.relative_error.dims) == {
        "method",
        "shape",
        "fit_rank",
        "beta",
        "alpha",
        "fraction",
        "replicate",
    }
    assert (small.status == "converged").all()
    assert (small.objective < small.true_objective).all()
    assert small.attrs["numpy_version"] == np.__version__
    assert len(pd.read_csv(finished.output / "small.csv")) == 24
    assert {path.stem for path in finished.output.glob("*.zarr")} == {"small", "shaped"}


def test_a_cell_is_the_fit_that_a_user_would_make(finished):
    problem = ztpdist.simulate(size=14, rank=2, beta=1, fraction=0.4, replicate=1)
    cells = finished.results("small").sel(beta=1, fraction=0.4, replicate=1).squeeze()
    assert cells.cells_used.values.tolist() == [
        14**3,
        problem.mask.sum(),
        (problem.counts > 0).sum(),
    ]
    own = ztpdist.fit(problem.counts, 2, "oracle", mask=problem.mask, reference=problem.factors)
    assert cells.true_objective.sel({"method": "oracle"}).item() == pytest.approx(
        own.reference_objective
    )
    (path,) = finished.output.glob("tensors/uniform-14x14x14-r2-b1-*")
    assert np.array_equal(zarr.open_array(path / "counts")[:], problem.true_counts)
    assert np.array_equal(zarr.open_array(path / "rates")[:], problem.rates())


def test_reports(finished):
    page = (finished.output / "report.html").read_text()
    assert page.count("data:image/png") == 3
    assert not re.search(r"""(src|href)="(?!data:|#)""", page)
    assert (finished.output / "figures/small.pdf").read_bytes().startswith(b"%PDF")
    finished.run("--report", "snakemake.html", cores=None)
    assert "small.png" in (finished.folder / "snakemake.html").read_text()
    assert "Nothing to be done" in finished.run()


def test_extending_fits_only_new_cells_and_any_worker_count_agrees(finished, study, monkeypatch):
    shutil.copytree(finished.output, study.output)
    wider = SMALL | {"fraction": [0.7, 1, 0.4]}
    study.write(replicates=3, experiments={"small": wider})
    assert "54 cells: 24 done, 0 failed, 30 pending" in study.run("--dry-run")
    study.run()
    old, new = finished.results("small"), study.results("small")
    xr.testing.assert_equal(old, new.sel(fraction=old.fraction, replicate=old.replicate))

    monkeypatch.chdir(study.folder)
    alone = ztpdist.run_study(
        {"output": "one", "replicates": 3, "experiments": {"x": wider}}, cores=1
    )
    xr.testing.assert_equal(alone["x"].drop_vars("seconds"), new.drop_vars("seconds"))


def test_a_cell_that_raises_is_reported_and_tried_again(study):
    study.write(
        replicates=1,
        methods="ztp",
        experiments={"a": {"size": 8, "rank": 1, "fraction": [1e-9, 1]}},
    )
    for _ in range(2):
        log = study.run(ok=False)
        assert "1 done, 1 failed" in log
        assert "no usable cell" in log
        assert "/1 cells" in log or "/2 cells" in log
    assert study.results("a").status.values.ravel().tolist() == ["failed", "converged"]
    assert "1 failed</span>" in (study.output / "report.html").read_text()
    assert "1 failed" in study.cli("status", "study.yaml").stdout


def test_damaged_records_and_results_are_made_again(finished, study):
    shutil.copytree(finished.output, study.output)
    study.write(replicates=2, experiments={"small": SMALL, "shaped": SHAPED})
    next((study.output / "small.zarr/relative_error").glob("0*")).unlink()
    database = study.output / "cells.sqlite"
    database.write_bytes(database.read_bytes()[:6000])
    log = study.run()
    assert "cells.sqlite.damaged-1" in log
    assert "32 done" in log
    errors = (folder.results("small").relative_error for folder in (study, finished))
    xr.testing.assert_equal(*errors)


def test_other_peoples_files_are_left_alone(finished, study):
    study.output.mkdir()
    (study.output / "report.html").write_text("mine")
    study.write(experiments={"a": SMALL})
    assert "did not make" in study.run(ok=False)
    assert [path.read_text() for path in study.output.iterdir()] == ["mine"]

    shutil.copytree(finished.output, study.output, dirs_exist_ok=True)
    (study.output / "a.zarr").mkdir()
    refused = study.cli("run", "study.yaml")
    assert refused.returncode == 1
    assert refused.stderr.count("\n") == 1
    assert "a.zarr was not made by ztpdist" in refused.stderr


@pytest.mark.parametrize("damage", ["delete", "flip", "truncate", "metadata"])
def test_damaged_tensors_are_refused_and_then_regenerated(tmp_path, damage):
    (setting,) = Study.load(overrides={"experiments": {"a": {"size": 10, "fraction": 1}}}).settings
    ensure_tensors(tmp_path, [setting], 1)
    stored = StoredTensor(tmp_path, setting)
    before = stored.read("counts")
    chunk = stored.path / "counts/c/0/0/0"
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    {
        "delete": chunk.unlink,
        "flip": lambda: chunk.write_bytes(content),
        "truncate": lambda: chunk.write_bytes(b""),
        "metadata": lambda: (stored.path / "counts/zarr.json").write_text("{"),
    }[damage]()
    with pytest.raises(DamagedTensor):
        StoredTensor(tmp_path, setting).read("counts")
    assert ensure_tensors(tmp_path, [setting], 1) == 1
    assert np.array_equal(StoredTensor(tmp_path, setting).read("counts"), before)
