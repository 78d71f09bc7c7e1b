"""`ztpdist fit`, `inspect` and `predict`, and what they leave on disk."""

import io
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import pyttb
import xarray as xr

import ztpdist
from ztpdist.cli import main

SITES = ["=1+1", "<script>alert(1)</script>", "NA", "$x^$", *"abcdefgh"]
MODES = ["--modes", "site/plot,component,day", "--count", "n"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    counts = ztpdist.simulate((12, 8, 15), rank=2, alpha=12, fraction=0.7).counts
    coords = {
        "site/plot": SITES,
        "component": range(8),
        "day": pd.date_range("2020-01-01", periods=15),
    }
    xr.DataArray(counts, coords, name="n").to_series().to_csv(folder / "counts.csv")
    assert main(["fit", str(folder / "counts.csv"), *MODES, "--out", str(folder / "out")]) == 0
    return folder


def test_the_saved_model_is_the_python_fit_for_every_reader(folder):
    direct = ztpdist.fit(ztpdist.read_counts(folder / "counts.csv", MODES[1], "n"))
    loaded = ztpdist.load_fit(folder / "out")
    xr.testing.assert_allclose(loaded.rates(), direct.rates())
    xr.testing.assert_allclose(loaded.false_zero_probability(), direct.false_zero_probability())
    pd.testing.assert_frame_equal(loaded.scores, direct.scores)
    with warnings.catch_warnings(action="error"):
        plain = xr.open_zarr(folder / "out/model.zarr")
    assert sorted(plain["site_plot"].values) == sorted(SITES)
    assert np.allclose(
        pyttb.import_data(str(folder / "out/model.ktensor")).full().data, direct.model.dense()
    )


def test_labels_stay_text(folder):
    page = (folder / "out/report.html").read_text()
    assert "<script>alert" not in page
    assert "filled in" in page
    for name in ("suspects", "factor_site_plot"):
        labels = set(pd.read_csv(folder / f"out/{name}.csv", keep_default_na=False)["site/plot"])
        assert labels == {"'=1+1", *SITES[1:]}


def test_predict_and_inspect(folder, capsys):
    wanted = float(ztpdist.load_fit(folder / "out").rates().loc["NA", 3, "2020-01-14"])
    (folder / "cells.csv").write_text("Day;site/plot;component\n14/01/2020;NA;3\n\n")
    for how in (["--cell", "NA,3,2020-01-14"], ["--cells", str(folder / "cells.csv")]):
        assert main(["predict", str(folder / "out"), *how]) == 0
        assert pd.read_csv(io.StringIO(capsys.readouterr().out)).expected.tolist() == pytest.approx(
            [wanted]
        )
    assert main(["predict", str(folder / "out"), "--cell", "zz,3,2020-01-14"]) == 1
    assert "no site/plot labelled zz" in capsys.readouterr().err
    assert main(["inspect", str(folder / "counts.csv"), *MODES]) == 0
    assert "shape: 12 x 8 x 15" in capsys.readouterr().out


def test_nothing_is_overwritten_unasked(folder, tmp_path, capsys):
    command = ["fit", str(folder / "counts.csv"), *MODES, "--rank", "1", "--method", "ztp", "--out"]
    (tmp_path / "report.html").write_text("mine")
    assert main([*command, str(tmp_path), "--overwrite"]) == 1
    assert (tmp_path / "report.html").read_text() == "mine"

    out = shutil.copytree(folder / "out", tmp_path / "out")
    (out / "notes.txt").write_text("mine")
    assert main([*command, str(out)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main([*command, str(out), "--overwrite"]) == 0
    assert ztpdist.load_fit(out).method == "ztp"
    assert (out / "notes.txt").exists()
    assert not (out / "scores.csv").exists()


def test_a_damaged_or_newer_store_is_refused(folder, tmp_path):
    store = shutil.copytree(folder / "out/model.zarr", tmp_path / "model.zarr")
    (store / "weights/0").unlink()
    with pytest.raises(ValueError, match="damaged"):
        ztpdist.load_fit(tmp_path)
    attributes = store / ".zattrs"
    attributes.write_text(
        attributes.read_text().replace('"ztpdist_format": 3', '"ztpdist_format": 99')
    )
    with pytest.raises(ValueError, match="newer ztpdist"):
        ztpdist.load_fit(tmp_path)


def test_a_study_on_a_data_file_beside_the_other_kinds_of_experiment(folder, study):
    data = {"file": str(folder / "counts.csv"), "modes": MODES[1].split(","), "count": "n"}
    matrix = {
        "shape": [40, 20],
        "rank": 2,
        "alpha": 20,
        "fraction": [0.5, 0.9],
        "sampling": "bernoulli",
    }
    experiments = {
        "mine": {
            "data": data,
            "rank": 2,
            "fraction": 0.5,
            "methods": ["poisson", "oracle", "auto", "constant"],
        },
        "matrix": matrix
        | {
            "generator": "block_missing",
            "methods": ["nuclear", "rank_one"],
            "solver": {"delta": "noise"},
        },
    }
    study.write(replicates=1, experiments=experiments).run()
    mine = study.results("mine").squeeze()
    assert study.results("mine").relative_error.dims == ("estimator", "fraction", "replicate")
    assert mine.total_ratio.sel({"estimator": "poisson"}).item() == pytest.approx(0.5, abs=0.05)
    assert mine.relative_error.sel({"estimator": "oracle"}) < mine.relative_error.sel(
        {"estimator": "poisson"}
    )
    nuclear = study.results("matrix").sel({"estimator": "nuclear"})
    assert (nuclear.relative_error < nuclear.error_bound).all()
    assert "<td>2 of 2</td>" in (study.output / "report.html").read_text()
