"""Installs outside the checkout. They download packages, so only .ci/run asks for them."""

import os
import re
import subprocess
import sys
import tomllib

import pytest
import xarray as xr
from ruamel.yaml import YAML
from support import ROOT


@pytest.mark.skipif(not os.environ.get("ZTPDIST_TEST_INSTALL"), reason="set ZTPDIST_TEST_INSTALL=1")
@pytest.mark.parametrize("source", [str(ROOT), f"git+file://{ROOT}"], ids=["wheel", "git"])
def test_an_installed_copy_runs_a_study_from_a_cold_cache(study, source):
    site = study.folder / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, source]
    subprocess.run(pip, check=True)
    study.write(replicates=4, experiments={"a": {"size": 9, "rank": 2, "fraction": [0.3, 1]}})
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, site / "bin/ztpdist", "run", "study.yaml", "--cores", "3"]
    subprocess.run(command, cwd=study.folder, env=environment, check=True)
    assert list(site.rglob("*.nbi")), "the installed copy was not the one that ran"
    assert xr.open_zarr(study.output / "a.zarr").relative_error.notnull().all()


def test_the_conda_environment_of_the_steps_has_the_packages_floors():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert all(">=" in requirement for requirement in declared)
    _python, *listed, _pip, rest = YAML().load(ROOT / "workflow/envs/steps.yaml")["dependencies"]
    assert {re.sub("-core|-base", "", package) for package in listed + rest["pip"]} == {
        re.sub(r"\[.*]", "", package).lower() for package in declared if "snakemake" not in package
    }
