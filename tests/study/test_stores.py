"""An output folder that is old, damaged or out of date never passes for a current one."""

import shutil
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import ztpdist
from ztpdist.cli import main
from ztpdist.study.config import cells
from ztpdist.study.pipeline import RunSpec
from ztpdist.study.run import progress
from ztpdist.study.store.database import CellRecord, open_database
from ztpdist.study.store.gather import gather
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import Output
from ztpdist.study.store.salvage import repair

pytestmark = pytest.mark.usefixtures("blank_figures")

TINY = {"replicates": 3, "methods": "constant", "experiments": {"a": {"size": 5, "fraction": 0.5}}}


@pytest.mark.parametrize(
    "archive", sorted(ROOT.glob("tests/released/*.tar.xz")), ids=lambda p: p.name
)
def test_a_released_folder_reports_its_results_under_new_numerics(
    archive, here, monkeypatch, capsys
):
    with tarfile.open(archive) as stores:
        stores.extractall(here.folder, filter="data")
    before = {path.stem: pd.read_csv(path) for path in here.output.glob("*.csv")}
    database = (here.output / "cells.sqlite").read_bytes()
    shutil.rmtree(here.output / "small.zarr")  # These two must come from the records.
    shutil.rmtree(here.output / "matrix.zarr")
    with open("counts.csv", "a") as table:  # As if the reader had changed.
        table.write("F,=z,2024-01-12,1,1\n")
    monkeypatch.setattr(cells, "NUMERICS", cells.NUMERICS + 1)

    assert main(["report", "study.yaml"]) == 0
    along_time = "gaps" in before
    assert len(before) == 3 + along_time
    for name, table in before.items():
        now = pd.read_csv(here.output / f"{name}.csv")
        pd.testing.assert_frame_equal(now[table.columns], table)
        errors = here.results(name).relative_error
        assert errors.dims[0] == "estimator"
        assert errors.values.ravel() == pytest.approx(table.relative_error)
    assert (here.output / "cells.sqlite").read_bytes() == database
    for text in (capsys.readouterr().out, (here.output / "report.html").read_text()):
        assert text.count("fitted by an earlier release") == 2 + along_time
        assert text.count("as they were last published") == 1
    total = sum(map(len, before.values()))
    assert f"{total} done, 0 failed, 0 pending" in (here.output / "report.html").read_text()

    if archive.name.startswith("format-1"):
        with pytest.raises(ValueError, match="no stored fit"):
            ztpdist.load_cell("results", "matrix", estimator="zip", replicate=0)

    here.fit()  # The store is upgraded, and keeps the old cells beside the new.
    assert here.saved() == 2 * total
    assert here.results("small").attrs["numerics_version"] == cells.NUMERICS


def test_a_store_from_a_newer_release_is_refused(here):
    here.write(**TINY).fit()
    with closing(sqlite3.connect(here.output / "cells.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ValueError, match="newer ztpdist"):
        repair(here.output / "cells.sqlite")


@pytest.mark.parametrize("change", ["chunk", "table", "record", "study"])
def test_any_change_makes_the_results_stale(here, change):
    study = here.write(**TINY).fit()
    assert Manifest.read(Output(here.output)).is_current(study)
    if change == "chunk":
        next((here.output / "a.zarr/relative_error").glob("0*")).unlink()
    elif change == "table":
        (here.output / "a.csv").write_text("")
    elif change == "record":
        with open_database(here.output / "cells.sqlite", write=True) as records:
            records.save([CellRecord.failure(next(iter(records)).key, 0, "")])
    else:
        study = here.write(**TINY | {"replicates": 2}).load()
    assert not Manifest.read(Output(here.output)).is_current(study)


@pytest.mark.parametrize("loss", ["emptied", "deleted", "partly"])
def test_lost_records_do_not_wipe_out_published_results(here, loss):
    study, database = here.write(**TINY).fit(), here.output / "cells.sqlite"
    table = (here.output / "a.csv").read_text()
    if loss == "partly":
        with closing(sqlite3.connect(database)) as db, db:
            db.execute("DELETE FROM cells WHERE replicate > 0")
    else:
        database.unlink() if loss == "deleted" else database.write_bytes(b"")
    assert "last published" in gather(study)[0]
    assert (here.output / "a.csv").read_text() == table
    if loss != "partly":
        with pytest.raises(ValueError, match="holds no cells"):
            gather(here.write(**TINY, seed=1).load())
        assert (here.output / "a.csv").read_text() == table


def test_another_seed_is_not_given_the_published_results(here):
    here.write(**TINY).fit()
    assert not gather(here.write(**TINY, seed=1).load())
    assert (here.results("a").status == "pending").all()


@pytest.mark.parametrize("damage", ["truncated", "holes", "header"])
def test_a_damaged_store_gives_up_what_is_readable(tmp_path, damage):
    rng, path = np.random.default_rng(0), tmp_path / "cells.sqlite"
    keys = [rng.bytes(16).hex() for _ in range(30)]
    saved = {
        CellRecord(key, replicate, "converged", "", 1.0, f'{{"mark": "{key}-{replicate}"}}')
        for key in keys
        for replicate in range(40)
    }
    with open_database(path, write=True) as records:
        records.save(sorted(saved, key=lambda record: (record.replicate, record.key)))
    assert not repair(path)
    content = bytearray(path.read_bytes())
    if damage == "truncated":
        del content[len(content) * 2 // 3 :]
    for page in {"holes": (9, 15, 16, 22), "header": (0,)}.get(damage, ()):
        content[page * 4096 : (page + 1) * 4096] = bytes(4096)
    path.write_bytes(content)

    assert "was damaged" in repair(path)
    assert (tmp_path / "cells.sqlite.damaged-1").read_bytes() == content
    with open_database(path) as records:
        kept = set(records)
    assert kept <= saved
    present = sum(record.measures.encode() in content for record in saved)
    assert damage == "header" or len(kept) > 0.85 * present


def test_data_that_changes_during_a_run_stops_it(here):
    np.save("x.npy", np.ones((4, 4)))
    study = here.write(experiments={"a": {"data": "x.npy", "fraction": 0.5}}).load()
    spec = RunSpec(study.config.to_json(), study.digest, "run", [])
    assert spec.study().size == study.size
    np.save("x.npy", 2 * np.ones((4, 4)))
    with pytest.raises(ValueError, match="changed during the run"):
        spec.study()


def test_a_study_that_the_disk_cannot_hold_is_refused(here, monkeypatch, capsys):
    here.write(experiments={"a": {"size": 200, "fraction": 0.5}})
    usage = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(progress.shutil, "disk_usage", lambda path: usage)
    assert main(["run", "study.yaml"]) == 1
    assert "1 MB is free" in capsys.readouterr().err
    assert not here.output.exists()


def test_no_false_zeros_found_is_a_share_of_zero(here):
    experiment = {"size": 8, "rank": 1, "beta": 6, "alpha": 9, "fraction": 1}
    here.write(replicates=1, methods=["auto", "oracle"], experiments={"a": experiment}).fit()
    assert np.array_equal(here.results("a").false_share.values.ravel(), [0, np.nan], equal_nan=True)
