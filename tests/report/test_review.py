"""The round of a review in a real browser: look, decide, save and fit again."""

import shlex
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ztpdist
from ztpdist.cli import main
from ztpdist.report import review
from ztpdist.report.verdict import judge

HALVED = '=Ring, "Süd" $$x$$'
FIT = "fit counts.csv --modes date --wide site --totals site,date:year --change date:year --out out"


@pytest.fixture(scope="module")
def true():
    rng, dates = np.random.default_rng(1), pd.date_range("2022", "2024-01-31", name="date")
    weather = rng.lognormal(0, 0.2, (len(dates), 1)) * np.linspace(1, 1.2, len(dates))[:, None]
    counts = rng.poisson(weather * [900, 400, 300, 500, 600])
    return pd.DataFrame(counts, dates, pd.Index([HALVED, "Park", "Quay", "a", "b"], name="site"))


@pytest.fixture(scope="module")
def seen(true):
    seen = true.copy()
    seen.loc["2023-03-01":"2023-06-30", HALVED] //= 2
    seen.loc["2023-12-10":, "Park"] = seen.loc["2022-05-01":"2022-05-09", "Quay"] = 0
    return seen


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, seen):
    with chdir(folder := tmp_path_factory.mktemp("review")):
        seen[:"2023"].to_csv("counts.csv")
        assert main(FIT.split()) == 0
    return folder


@pytest.fixture
def page(browser, fitted, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(fitted, tmp_path / "own"))
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto((tmp_path / "own/out/report.html").as_uri())
    page.wait_for_selector("html.drawn")
    yield page
    page.close()
    assert not errors


def reload(page):
    page.reload()
    page.wait_for_selector("html.drawn")


def choice(page, site, value):
    return page.locator(".card", has_text=site).first.locator(f"[value={value}]")


def total(page, site, year):
    row = page.locator("#totals tr", has_text=site).filter(has_text=f"{year}-01-01")
    return int(row.locator("td").nth(3).inner_text().replace(",", ""))


def save_and_fit(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save decisions").press("Enter")
    download.value.save_as(download.value.suggested_filename)
    assert main(shlex.split(page.inner_text("#save-section pre"))[1:]) == 0
    reload(page)
    return ztpdist.load_fit("out")


def test_a_fault_is_replaced_by_keyboard_and_the_yearly_change_comes_right(page, true):
    real = true[:"2023"].resample("YS").sum()
    assert "passed every check" not in page.inner_text(".box")
    assert page.inner_text(".card h3").startswith(f"{HALVED}: low, 2023-03-01")
    assert total(page, HALVED, 2023) < 0.9 * real[HALVED].iloc[1]

    choice(page, HALVED, "replace").press("Space")
    choice(page, "Park", "out_of_service").press("Space")
    reload(page)
    assert choice(page, HALVED, "replace").is_checked()
    assert total(page, HALVED, 2023) == pytest.approx(real[HALVED].iloc[1], rel=0.01)
    assert total(page, "Park", 2023) == true.Park["2023":"2023-12-09"].sum()

    change = save_and_fit(page).change("date:year", "site").set_index("site").change
    assert change.values == pytest.approx(real.pct_change().iloc[1][change.index], abs=0.015)
    assert "passed every check" in page.inner_text(".box")
    assert page.inner_text("#save-section pre").count("--known") == 1

    # A browser that remembers nothing still saves the decisions of earlier rounds.
    first = pd.read_csv("known.csv")
    page.evaluate("localStorage.clear()")
    reload(page)
    save_and_fit(page)
    pd.testing.assert_frame_equal(pd.read_csv("known.csv"), first)


def test_a_stretch_of_ones_own_is_zoomed_marked_and_undone(page, true):
    page.get_by_label("site").select_option("Quay")
    page.locator("#viewer-chart").scroll_into_view_if_needed()
    box = page.locator("#viewer-chart").bounding_box()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()
    page.wait_for_function("document.forms.mark.end.value.startsWith('2023')")

    page.fill("[name=start]", "1 May 2022")
    page.press("[name=start]", "Enter")
    assert "written like 2022-01-01" in page.inner_text("#mark-error")
    page.fill("[name=start]", "2022-04-20")
    page.fill("[name=end]", "2022-05")
    page.press("[name=end]", "Enter")
    assert page.inner_text("#shown") == "Showing 2022-04-20 to 2022-05-31."

    filled, recorded = total(page, "Quay", 2022), pd.read_csv("counts.csv").Quay[:365].sum()
    page.get_by_role("button", name="Keep it").click()
    assert total(page, "Quay", 2022) == pytest.approx(recorded, abs=20)
    page.get_by_role("button", name="Undo").click()
    assert total(page, "Quay", 2022) == filled
    page.get_by_role("button", name="Replace it").click()
    reload(page)
    assert total(page, "Quay", 2022) == pytest.approx(true.Quay["2022"].sum(), rel=0.005)
    [own] = save_and_fit(page).events().query("site == 'Quay'").itertuples()
    assert (own.start, own.end) == (pd.Timestamp("2022-04-20"), pd.Timestamp("2022-05-31"))
    assert page.locator("#decisions li").count() == 1


def test_decisions_carry_over_to_a_longer_record_but_not_to_other_counts(page, seen):
    choice(page, HALVED, "replace").check()
    choice(page, "Park", "out_of_service").check()
    for counts, carried in ((seen * 2, False), (seen, True)):
        counts.to_csv("counts.csv")
        assert main([*FIT.split(), "--overwrite"]) == 0
        reload(page)
        assert choice(page, HALVED, "replace").is_checked() == carried
        assert choice(page, "Park", "out_of_service").is_checked() == carried
    assert total(page, "Park", 2024) == 0


def test_it_reads_without_scripts_and_prints_its_charts(browser, page):
    plain = browser.new_page(java_script_enabled=False)
    plain.goto(page.url)
    assert total(plain, "Park", 2023) == total(page, "Park", 2023)
    assert "far below its own past" in plain.inner_text("body")
    assert "Save decisions" not in plain.inner_text("body")
    plain.close()

    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert page.locator(".card .printed").first.evaluate("image => image.naturalWidth") > 500
    assert not page.locator("#viewer").is_visible()


def test_counts_too_large_for_the_page_are_drawn_coarser(page, monkeypatch):
    choice(page, HALVED, "replace").check()
    exact = total(page, HALVED, 2023)
    monkeypatch.setattr(review, "_BYTES", 4000)
    ztpdist.save_fit(ztpdist.load_fit("out"), "out", True, totals="site,date:year")
    reload(page)
    assert page.evaluate("JSON.parse(document.getElementById('review-data').text).width") > 1
    choice(page, HALVED, "replace").check()
    assert total(page, HALVED, 2023) == exact


def test_a_total_that_rests_on_zeros_says_so(true):
    orders = true[:200].where(np.random.default_rng(0).random((200, 5)) < 0.3, 0)
    for share, doubted in ((None, True), (0, False)):
        checks = judge(ztpdist.fit(xr.DataArray(orders), 1, false_share=share)).checks
        assert any("--false-share 0" in text for _, text in checks) == doubted
