"""Both reports in a real browser, wide and narrow."""

import tarfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import ROOT

import ztpdist
from ztpdist.cli import main
from ztpdist.model.counters import counters, outages

HOSTILE = "</script><img src=x onerror=alert(1)><b>"


def few_sites(folder):
    true = counters(3, 40, seed=0).assign_coords(site=[HOSTILE, "=1+1", "x" * 200])
    ztpdist.save_fit(
        ztpdist.fit(true.where(outages(true.shape, [50], 0) == 0, 0)), folder, title=HOSTILE
    )
    return folder


def many_sites(folder):
    rng, dates = np.random.default_rng(0), pd.date_range("2024", periods=24, freq="MS")
    counts = rng.poisson(rng.lognormal(4, 1, (800, 1)), (800, 24))
    counts[::40, 8:13] = 0
    fit = ztpdist.fit(xr.DataArray(counts, {"site": range(800), "date": dates}), rank=1)
    ztpdist.save_fit(fit, folder)
    return folder


def no_time(folder):
    ztpdist.save_fit(ztpdist.fit(ztpdist.simulate(size=9, alpha=9, fraction=0.7).counts), folder)
    return folder


def a_study(folder):
    with tarfile.open(ROOT / "tests/released/format-1.tar.xz") as stores:
        stores.extractall(folder, filter="data")
    assert main(["report", "study.yaml"]) == 0
    return folder / "results"


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (few_sites, HOSTILE),
        (many_sites, "This page has"),
        (no_time, "zeros look false"),
        (a_study, "matrix"),
    ],
)
def test_a_report_stands_alone_and_fits_the_window(browser, tmp_path, monkeypatch, make, says):
    monkeypatch.chdir(tmp_path)
    path = make(tmp_path) / "report.html"
    assert path.stat().st_size < 3e6
    for width in (1280, 380):
        page, requests = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda request, seen=requests: seen.append(request.url))
        page.goto(path.as_uri())
        if is_review := make in (few_sites, many_sites):
            page.wait_for_selector("html.drawn")
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert says in page.inner_text("body")
        assert not page.query_selector("b, [onerror]")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        images = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.height])")
        assert page.query_selector("canvas") if is_review else images
        assert all(pixels > 0 and height < 2500 for pixels, height in images)
        page.close()
