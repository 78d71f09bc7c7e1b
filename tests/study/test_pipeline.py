"""Real Snakemake runs of small studies."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from support import ROOT, StudyFolder

import ztpdist
from ztpdist.study.config.study import Study
from ztpdist.study.store.tensors import DamagedTensor, StoredTensor, ensure_tensors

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
    assert small.relative_error.dims == (
        "estimator",
        "size",
        "beta",
        "alpha",
        "fraction",
        "replicate",
    )
    assert set(shaped.relative_error.dims) == {
        "estimator",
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
    assert cells.true_objective.sel(estimator="oracle").item() == pytest.approx(
        own.reference_objective
    )
    (path,) = finished.output.glob("tensors/uniform-14x14x14-r2-b1-*")
    assert np.array_equal(zarr.open_array(path / "counts")[:], problem.true_counts)
    assert np.array_equal(zarr.open_array(path / "rates")[:], problem.rates())


def test_reports(finished):
    page = (finished.output / "report.html").read_text()
    assert page.count("data:image/png") == 5
    assert not re.search(r"""(src|href)="(?!data:|#)""", page)
    assert (finished.output / "figures/small.pdf").read_bytes().startswith(b"%PDF")
    finished.run("--report", "snakemake.html", cores=None)
    assert "small.png" in (finished.folder / "snakemake.html").read_text()
    assert "Nothing to be done" in finished.run(snakemake=True)
    assert "nothing to do" in finished.run()


def test_extending_fits_only_new_cells_and_any_order_of_work_agrees(finished, here):
    shutil.copytree(finished.output, here.output)
    here.write(replicates=3, experiments={"small": SMALL | {"fraction": [0.7, 1, 0.4]}})
    assert "54 cells: 24 done, 0 failed, 30 pending" in here.run("--dry-run")
    here.fit()
    assert len(here.fitted) == 30
    old, new = finished.results("small"), here.results("small")
    xr.testing.assert_equal(old, new.sel(fraction=old.fraction, replicate=old.replicate))

    shutil.rmtree(here.output)  # One method alone shares its counts with no other.
    here.write(replicates=2, methods="ztp", experiments={"small": SMALL}).fit()
    xr.testing.assert_equal(
        *(d.relative_error.sel(estimator="ztp") for d in (old, here.results("small")))
    )


def test_a_module_repairs_damaged_records_and_results(finished, study):
    shutil.copytree(finished.output, study.output)
    study.write(replicates=2, experiments={"small": SMALL})
    next((study.output / "small.zarr/relative_error").glob("0*")).unlink()
    database = study.output / "cells.sqlite"
    database.write_bytes(database.read_bytes()[:6000])
    (documented,) = re.findall(
        r"```snakemake\n(.*?)```", (ROOT / "docs/studies.md").read_text(), re.S
    )
    (study.folder / "Snakefile").write_text(documented.replace("vary_beta", "small"))

    def snakemake():
        command = [sys.executable, "-m", "snakemake", "--cores", "2"]
        run = subprocess.run(command, cwd=study.folder, capture_output=True, text=True, timeout=300)
        assert run.returncode == 0, run.stderr
        return run.stderr

    assert "cells.sqlite.damaged-1" in snakemake()
    assert (study.folder / "lines.txt").read_text().strip() == "25"
    xr.testing.assert_equal(*(f.results("small").relative_error for f in (study, finished)))
    assert "Nothing to be done" in snakemake()


def test_other_peoples_files_are_left_alone(finished, study):
    study.output.mkdir()
    (study.output / "report.html").write_text("mine")
    study.write(experiments={"a": SMALL})
    assert "did not make" in study.run(ok=False, snakemake=True)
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


def test_a_run_ignores_the_users_profile_and_takes_any_path(tmp_path):
    study = StudyFolder(tmp_path / "it's 100% & more", "my results")
    study.write(replicates=1, methods="constant", experiments={"a": {"size": 4, "fraction": 1}})
    (study.folder / "config.yaml").write_text("executor: none-such\n")
    (study.folder / "a $python").symlink_to(sys.prefix)
    python = study.folder / "a $python" / Path(sys.executable).relative_to(sys.prefix)
    command = [python, "-m", "snakemake", "-s", ROOT / "Snakefile", "--configfile", "study.yaml"]
    subprocess.run([*command, "--until", "generate"], cwd=study.folder, check=True)
    assert list(study.output.glob("tensors/*.zarr"))
    assert not study.saved()
    subprocess.run(
        [python, "-m", "ztpdist", "run", "study.yaml", "--cores", "1"],
        cwd=study.folder,
        env=os.environ | {"SNAKEMAKE_PROFILE": str(study.folder)},
        check=True,
    )
    assert study.results("a").relative_error.notnull().all()
