import json
import shutil

import pytest
import xarray as xr
from support import StudyFolder

import ztpdist
from ztpdist.cli import main
from ztpdist.study.store.database import open_database
from ztpdist.study.store.merge import merge

pytestmark = pytest.mark.usefixtures("blank_figures")

LAB = "def f(counts, add):\n    return counts + add\n"


def made(folder, fraction, add=(1, 2), lab=LAB, **keys):
    study = StudyFolder(folder)
    (folder / "lab.py").write_text(lab)
    methods = ["constant", {"name": "mine", "use": "lab:f", "add": list(add)}]
    experiments = {"a": {"size": 5, "fraction": fraction}}
    study.write(replicates=2, methods=methods, experiments=experiments, **keys).fit()
    (folder / "lab.py").unlink()
    return study


def test_merged_parts_are_the_whole_study(here, capsys):
    whole = made(here.folder / "whole", [0.4, 0.6, 0.8])
    made(here.folder / "A", [0.4, 0.6])
    made(here.folder / "B", [0.6, 0.8], lab=LAB + "def unrelated(): pass\n")
    assert main(["merge", "A/results", "B/results", "--out", "results"]) == 0
    assert "18 cells: 18 done" in capsys.readouterr().out
    timed = ["seconds", "fit_seconds"]
    xr.testing.assert_equal(*(study.results("a").drop_vars(timed) for study in (here, whole)))
    shutil.rmtree("B")
    fit = ztpdist.load_cell("results", "a", estimator="mine", add=2, fraction=0.8, replicate=1)
    assert (fit.rates() == ztpdist.simulate(size=5, fraction=0.8, replicate=1).counts + 2).all()
    assert main(["merge", "A/results", "whole/results", "--out", "results"]) == 1


def test_what_neither_part_fitted_is_pending(here):
    parts = made(here.folder / "A", 0.4, add=[1]), made(here.folder / "B", 0.6, add=[2])
    merged = merge([part.output for part in parts], "results", 0)
    assert (merged.size, here.saved()) == (12, 8)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "disagrees with an earlier folder on .*fraction 0.4, replicate .: relative_error"),
        ({"seed": 1}, "another seed"),
        ({"solver": {"ftol": 1e-3}}, "its solver differs"),
        ({"lab": LAB.replace("+", "*")}, "another version of lab:f"),
    ],
)
def test_parts_that_disagree_are_refused(here, keys, message):
    parts = made(here.folder / "A", 0.4).output, made(here.folder / "B", 0.4, **keys).output
    with open_database(parts[1] / "cells.sqlite", write=True) as records:
        measured = (record := list(records)[-1]).measured()
        measured["relative_error"] *= 1.001
        records.save([record._replace(measures=json.dumps(measured))])
    with pytest.raises(ValueError, match=message):
        merge(parts, "results", 1e-9)
    assert {path.name for path in here.folder.iterdir()} == {"A", "B"}
    if not keys:
        assert merge(parts, "results", 0.01).size == 6
