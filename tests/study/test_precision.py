"""Draws until a precision is reached."""

import shutil
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from support import StudyFolder

import ztpdist
from ztpdist.report.study.page import write_report
from ztpdist.study.run.progress import Progress, describe_plan
from ztpdist.study.store.gather import gather
from ztpdist.study.store.merge import merge

pytestmark = pytest.mark.usefixtures("blank_figures")

DESIGN = {"shape": [4, 3], "rank": 1, "beta": [1, 60], "alpha": 100, "fraction": [0.5, 0.9]}
RULE = {"precision": 0.1, "at_least": 4, "at_most": 15}
CHECKS = [4, 5, 7, 9, 12, 15]


def written(folder, rule=RULE, **keys):
    keys = {"methods": ["constant", "rank_one"], "experiments": {"a": DESIGN}} | keys
    return folder.write(draws=rule, replicates=1, **keys)


def draws(folder):
    return (folder.results("a").status != "not_asked").sum(["draw", "replicate"]).squeeze()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = written(StudyFolder(tmp_path_factory.mktemp("precise")))
    folder.fit()
    return folder


@pytest.fixture
def again(finished, here):
    shutil.copytree(finished.folder, here.folder, dirs_exist_ok=True)
    return here


def test_each_setting_stops_at_the_first_check_that_all_its_methods_pass(finished):
    cells = pd.read_csv(finished.output / "a.csv")
    assert len(cells) == len(finished.fitted)
    for _, rows in cells.groupby(["beta", "fraction"]):
        errors = rows.pivot_table("relative_error", "draw", "method")
        assert errors.notna().all(axis=None)
        passed = (n for n in CHECKS if (stats.sem(errors[:n]) <= 0.1 * errors[:n].mean()).all())
        assert len(errors) == next(passed, 15)
    assert len({*draws(finished).values.flat}) > 1


def test_a_stop_and_workers_change_nothing(finished, again):
    with closing(sqlite3.connect(again.output / "cells.sqlite")) as db, db:
        db.execute("DELETE FROM cells WHERE key < '8'")
    assert "last published" in gather(again.load())[0]
    write_report(again.load())
    written(again, cluster={"memory": "2G"})
    ztpdist.run_study("study.yaml", cores=2)
    xr.testing.assert_equal(*(f.results("a").relative_error for f in (again, finished)))


def test_tightening_only_adds_draws_and_loosening_fits_nothing(finished, again):
    written(again, RULE | {"precision": 0.07}).fit()
    added = draws(again) - draws(finished)
    assert added.min() == 0
    assert len(again.fitted) == added.sum() > 0
    written(again).fit()
    assert not again.fitted
    xr.testing.assert_equal(again.results("a"), finished.results("a"))


def test_cells_load_merge_and_are_reported_with_their_draws(again):
    counts = draws(again).sel(estimator="constant")
    most, least = (counts.isel(at(...)) for at in (counts.argmax, counts.argmin))
    cell = {"estimator": "constant", "draw": most.item() - 1}
    assert ztpdist.load_cell("results", "a", beta=most.beta, fraction=most.fraction, **cell)
    with pytest.raises(ValueError, match="needed fewer draws"):
        ztpdist.load_cell("results", "a", beta=least.beta, fraction=least.fraction, **cell)
    assert Progress.read(merge(["results"], "joined", 0)).done == draws(again).sum()
    write_report(again.load())
    table = pd.read_csv("results/tables/a/draws.csv")
    assert table.draws.tolist() == draws(again).values.ravel().tolist()
    page = (again.output / "report.html").read_text()
    assert page.count("not reached") == (table.relative_mcse > 0.1).sum() > 0
    assert "pairs missing" not in page


def test_a_method_that_fails_holds_no_setting_back(here):
    (here.folder / "lab.py").write_text("def f(counts): 1 / 0\ndef one(): return 1\n")
    rule = RULE | {"metric": "one"}
    written(here, rule, methods=["constant", "lab:f"], metrics="lab:one").fit()
    assert (draws(here) == 4).all()
    assert len(here.fitted) == 32


def test_the_dry_run_gives_a_range_and_learns_from_finished_cells(again):
    assert "0 to 0 core-hours" in describe_plan(again.load())
    more = written(again, 30)
    with closing(sqlite3.connect(again.output / "cells.sqlite")) as db, db:
        db.execute("UPDATE cells SET seconds = 100")
    progress = Progress.read(more.load())
    least, likely, most = progress.seconds_left
    assert likely == pytest.approx(100 * progress.pending)
    assert likely / 2 < least < likely < most < 2 * likely
    shutil.rmtree(again.output)
    assert "32 pending" in (plan := describe_plan(written(again).load()))
    assert "up to about 88 more cells" in plan
