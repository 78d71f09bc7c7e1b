"""A colleague's folder is safe to open: only a run imports its code, and no write leaves it."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numcodecs
import numpy as np
import pytest
from support import ROOT, StudyFolder

import ztpdist
from ztpdist.cli import main
from ztpdist.plugins import PluginFailed
from ztpdist.report.study.page import write_report
from ztpdist.study.store.replay import described_study

pytestmark = pytest.mark.usefixtures("blank_figures")

MARKER = "open('imported', 'w').close()\n"
LAB = """
import functools
import numpy as np

def fit(counts, rank, *, mask, floor=0.5, **others):
    return np.full(counts.shape, counts[mask].mean() + floor)

def rates(shape, rng):
    return rng.uniform(1, 5, shape)

def censor(true_counts, rng):
    return (rng.random(true_counts.shape) < 0.8) & (true_counts < true_counts.max())

def worst(rates, true_rates):
    return np.abs(rates - true_rates).max()

wrapped = functools.partial(fit, floor=1)
"""
PROBLEM = {"shape": [5, 3, 3], "rank": 1, "fraction": 0.8}
OWN = {"generator": "lab:rates", "sampling": "lab:censor"}
STUDY = {
    "replicates": 2,
    "methods": ["poisson", "lab:fit"],
    "metrics": "lab:worst",
    "experiments": {"a": PROBLEM | OWN},
}
CELL = {"estimator": "poisson", "replicate": 1}


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("sent"))
    (folder.folder / "lab.py").write_text(MARKER + LAB)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder.folder)
        folder.write(**STUDY).fit()
        drawn = ztpdist.simulate(**PROBLEM, **OWN, replicate=1).counts
    (folder.folder / "imported").unlink()  # So the marker does fire on import.
    return folder, drawn


@pytest.fixture
def received(sent, here):
    shutil.copytree(sent[0].folder, here.folder, dirs_exist_ok=True)
    return here


@pytest.mark.parametrize("declared", [True, False], ids=["whole", "no functions.json"])
def test_only_a_run_imports_a_folders_code(received, sent, declared, capsys):
    if not declared:
        (received.output / "replay/functions.json").unlink()
    commands = [["status", study] for study in ("results", "results/replay.yaml", "study.yaml")]
    for command in (*commands, ["merge", "results", "--out", "joined"]):
        assert main(command) == 0
        assert "4 done, 0 failed, 0 pending" in capsys.readouterr().out
    assert main(["report", "results" if declared else "study.yaml"]) == 0
    assert received.results("a").worst.notnull().all()
    for folder in ("results", "joined"):
        counts = ztpdist.load_cell(folder, "a", **CELL).counts
        np.testing.assert_array_equal(counts.to_numpy(), sent[1])
    assert not Path("imported").exists()
    assert main(["run", "results/replay.yaml", "--dry-run"]) == 0
    assert Path("imported").exists()


def test_a_functions_text_declares_what_importing_it_would(received):
    shutil.rmtree(received.output)
    read = described_study("study.yaml")
    with pytest.raises(PluginFailed, match="only `ztpdist run`"):
        read.settings[0].draw_rates()
    assert read.loader.declarations == received.load().loader.declarations


def test_what_only_importing_shows_is_stored_by_a_run(received, capsys):
    received.write(**STUDY | {"methods": "lab:wrapped"})
    assert main(["status", "study.yaml"]) == 1
    assert "`ztpdist run` does that" in capsys.readouterr().err
    received.fit()
    Path("imported").unlink()
    for floor, tally in (("floor=1", "2 done"), ("floor=2", "0 done")):
        Path("lab.py").write_text(MARKER + LAB.replace("floor=1", floor))
        assert main(["status", "study.yaml"]) == 0
        assert tally in capsys.readouterr().out
    assert not Path("imported").exists()


def test_a_folder_of_format_2_gives_its_rates_and_says_what_stores_its_counts(here):
    with tarfile.open(ROOT / "tests/released/format-2.tar.xz") as stores:
        stores.extractall(here.folder, filter="data")
    with open("results/replay/lab.py", "a") as lab:
        lab.write(MARKER)
    with pytest.warns(ztpdist.FitWarning, match="`ztpdist run results/replay.yaml` stores them"):
        fit = ztpdist.load_cell(
            "results", "gaps", estimator="auto", sampling="lab:censor", replicate=1
        )
    np.testing.assert_allclose(fit.rates(), np.load("cells/censor.npz")["rates"])
    assert not Path("imported").exists()


def test_a_run_stores_missing_masks_and_refits_nothing(received, sent):
    write_report(received.load(), run="finished")
    with closing(sqlite3.connect(received.output / "cells.sqlite")) as db:
        db.executescript("DROP TABLE masks; PRAGMA user_version = 2")
    before = received.results("a").fit_seconds
    (draft := received.output / ".a.zarr.0123abcd.partial").mkdir()
    assert main(["run", "study.yaml", "--cores", "1"]) == 0
    counts = ztpdist.load_cell("results", "a", **CELL).counts
    np.testing.assert_array_equal(counts.to_numpy(), sent[1])
    assert received.results("a").fit_seconds.equals(before)
    assert not draft.exists()


@pytest.mark.parametrize(
    "name", [".ztpdist", "a.zarr", "cells.sqlite", "figures", "figures/time", "logs", "tensors"]
)
def test_nothing_is_written_through_a_link(received, name, capsys):
    link, outside = received.output / name, received.folder / "outside"
    link.parent.mkdir(exist_ok=True)
    link.rename(outside) if link.exists() else outside.mkdir()
    link.symlink_to(outside)
    before = {path: path.stat().st_mtime_ns for path in (outside, *outside.rglob("*"))}
    for command in ("report results", "run study.yaml", "merge results --out joined"):
        assert main(command.split()) == 1
        assert f"{name} is a symbolic link" in capsys.readouterr().err
    assert main(["status", "results"]) == 0
    assert ztpdist.load_cell("results", "a", **CELL).counts
    assert {path: path.stat().st_mtime_ns for path in (outside, *outside.rglob("*"))} == before


def test_links_in_place_of_whole_files_are_replaced(received):
    (outside := received.folder / "outside").mkdir()
    (outside / "mine.txt").write_text("mine")
    (received.output / "a.csv").unlink()
    for name in ("report.html", "a.csv"):
        (received.output / name).symlink_to(outside / "mine.txt")
    (received.output / "tables").symlink_to(outside)
    assert main(["report", "results"]) == 0
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"mine.txt": "mine"}


@pytest.mark.filterwarnings("ignore::ztpdist.FitWarning")
@pytest.mark.parametrize("store", ["a.zarr/relative_error", "tensors/*/rates", "tensors/*/counts"])
def test_no_array_of_a_study_is_unpickled(received, store, monkeypatch):
    (array,) = received.output.glob(store)
    shutil.rmtree(array)
    array.mkdir()
    layout = {"shape": [5, 3, 3], "chunks": [5, 3, 3], "dtype": "<f8", "order": "C"}
    codecs = {"compressor": None, "filters": [{"id": "pickle"}], "fill_value": -1}
    (array / ".zarray").write_text(json.dumps({"zarr_format": 2, **layout, **codecs}))
    (array / ".zattrs").write_text(json.dumps({"_ARRAY_DIMENSIONS": [*"ijk"]}))
    (array / "0.0.0").write_bytes(numcodecs.Pickle().encode(np.ones((5, 3, 3))))
    if "tensors" not in store:  # So that the report turns to the published results.
        for name in ("a.zarr/.zmetadata", ".ztpdist/stamp.json", "cells.sqlite"):
            (received.output / name).unlink()
    unpickled = []
    monkeypatch.setattr(numcodecs.Pickle, "decode", lambda *given: unpickled.append(given))
    main(["report", "results"])
    if "tensors" in store:
        ztpdist.load_cell("results", "a", **CELL)
    assert not unpickled


def test_a_folder_cannot_have_other_files_read_as_its_data(received, capsys):
    np.save("private.npy", np.ones((4, 4)))
    Path("results/replay.yaml").write_text("experiments: {a: {data: private.npy, fraction: 0.5}}")
    assert main(["status", "results"]) == 1
    assert "no tensor that a run stored" in capsys.readouterr().err


def test_a_folder_cannot_have_other_files_merged_as_its_own(received, capsys):
    Path("private.txt").write_text("mine")
    study = {"code": "..", "methods": {"use": "lab:fit", "files": "private.txt"}}
    Path("results/replay.yaml").write_text(json.dumps(study | {"experiments": {"a": PROBLEM}}))
    assert main(["merge", "results", "--out", "joined"]) == 1
    assert "needs the file private.txt" in capsys.readouterr().err
