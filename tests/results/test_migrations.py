"""Fits that a release saved open whole, and answer as they did."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import ztpdist
from ztpdist.cli import main
from ztpdist.results.packed import pack, unpack
from ztpdist.study.config import cells
from ztpdist.study.config.study import Study
from ztpdist.study.run.inputs import store_missing_masks


@pytest.mark.parametrize(
    "archive", sorted(ROOT.glob("tests/released/*.tar.xz")), ids=lambda p: p.name
)
def test_a_released_fit_gives_its_answers(archive, tmp_path):
    with tarfile.open(archive) as stores:
        stores.extractall(tmp_path, filter="data")
    answers, released = np.load(tmp_path / "answers.npz"), ztpdist.load_fit(tmp_path / "fitted")
    ztpdist.save_fit(released, tmp_path / "fitted", overwrite=True)
    for fit in (released, ztpdist.load_fit(tmp_path / "fitted")):
        known = ~np.isnan(answers["counts"])
        assert np.array_equal(fit.counts.to_numpy(), answers["counts"], equal_nan=True)
        assert fit.rates().values == pytest.approx(answers["rates"])
        assert fit.total == pytest.approx(answers["total"])
        assert fit.false_zero_probability().values == pytest.approx(
            answers["probability"], nan_ok=True
        )
        for found, name in zip(fit.interval(), ("low", "high"), strict=True):
            assert np.array_equal(found.values[known], answers[name][known])
        assert fit.labels.values[1].tolist() == ["=z", "w", "x", "y"]
        assert len(fit.scores) > 3


@pytest.fixture(scope="module")
def format_2(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    with tarfile.open(ROOT / "tests/released/format-2.tar.xz") as stores:
        stores.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module", params=["as released", "saved again"])
def along_time(request, format_2):
    folder = format_2 / "timed/fitted"
    if request.param == "saved again":
        ztpdist.save_fit(ztpdist.load_fit(folder), folder := format_2 / "timed/again")
    return folder


def assert_has_released_columns(table, file):
    released, found = pd.read_csv(file), pd.read_csv(io.StringIO(table.to_csv(index=False)))
    assert len(released)
    pd.testing.assert_frame_equal(found[released.columns], released)


def test_a_fit_along_time_keeps_its_totals_intervals_and_outages(format_2, along_time):
    fit, answers = ztpdist.load_fit(along_time), np.load(format_2 / "timed/answers.npz")
    assert_has_released_columns(fit.outages(), format_2 / "timed/outages.csv")
    totals = fit.totals("site,date:week", level=0.8)
    assert_has_released_columns(totals, format_2 / "timed/totals.csv")
    found = dict(zip(("low", "high"), fit.interval(), strict=True))
    found |= {"rates": fit.rates(), "completed": fit.completed()}
    found |= {"probability": fit.false_zero_probability()}
    for name, released in answers.items():
        np.testing.assert_allclose(found[name], released, err_msg=name)


def test_a_fit_along_time_still_checks_newer_counts(format_2, along_time, capsys):
    later = format_2 / "timed/later.csv"
    assert main(["check", str(along_time), str(later), "--modes=date,hour", "--wide=site"]) == 0
    largest = pd.read_csv(io.StringIO(capsys.readouterr().out)).iloc[0]
    table = pd.read_csv(later)
    assert largest.site == table.columns[4]  # The third series dies on the fourth day.
    assert largest.start[:10] == table.date.unique()[3]
    assert largest.open


def store_masks(folder):
    """As a run does, but it would also refit the cells if the numerics have changed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cells, "NUMERICS", 2)
        store_missing_masks(Study.load(folder / "results/replay.yaml"))


@pytest.mark.parametrize("sampling", ["runs", "lab:censor"])
def test_a_kept_fit_keeps_its_answers(format_2, sampling):
    if sampling == "lab:censor":
        store_masks(format_2)
    name = format_2 / "cells" / sampling.split(":")[-1]
    cell = {"estimator": "auto", "sampling": sampling, "replicate": 1}
    released = ztpdist.load_cell(format_2 / "results", "gaps", **cell)
    for fit in (released, unpack(pack(released), lambda: released.counts)):
        np.testing.assert_array_equal(fit.counts.to_numpy(), np.load(f"{name}.npz")["counts"])
        np.testing.assert_allclose(fit.rates(), np.load(f"{name}.npz")["rates"])
        assert_has_released_columns(fit.totals("mode_0"), f"{name}-totals.csv")
        if sampling == "runs":
            assert_has_released_columns(fit.outages(), f"{name}-outages.csv")


@pytest.mark.parametrize("experiment", ["small", "matrix", "mine"])
def test_every_kind_of_kept_fit_opens(format_2, experiment):
    table = pd.read_csv(format_2 / f"results/{experiment}.csv").drop_duplicates("method")
    for _, row in table.iterrows():
        where = row[row.index.intersection(["method", "beta", "fraction", "replicate"])]
        fit = ztpdist.load_cell(format_2 / "results", experiment, **where)
        assert (fit.status, fit.cells_used) == (row.status, row.cells_used)
        assert np.isfinite(fit.rates()).all()
