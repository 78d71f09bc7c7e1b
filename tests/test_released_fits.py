"""Fits that a release saved open whole, and answer as they did."""

import tarfile

import numpy as np
import pytest
from conftest import ROOT

import ztpdist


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
