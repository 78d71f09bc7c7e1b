"""The review in a real browser. It needs Playwright, and Chromium on the PATH.

python benchmarks/review.py page        its size and speed, with 200 sites and a year of hours
python benchmarks/review.py round DATA  a fault in Münster is replaced, saved and fitted again
"""

import shlex
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import common
import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import ztpdist
from ztpdist.cli import main
from ztpdist.model.counters import counters, outages

SITE = "Warendorfer Straße"


def opened(browser):
    """The page, and the seconds until its controls work, until it has charts, and of CPU time."""
    page = browser.new_page()
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    page.add_init_script(
        "new MutationObserver(changes => changes.forEach(({target}) => target.tagName == 'HTML' &&"
        "performance.mark('state'))).observe(document, {subtree: true, attributeFilter: ['class']})"
    )
    page.goto(Path("out/report.html").resolve().as_uri(), wait_until="commit")
    page.wait_for_function("performance.getEntriesByName('state').length > 1", polling=100)
    used = {row["name"]: row["value"] for row in session.send("Performance.getMetrics")["metrics"]}
    marks = page.evaluate("performance.getEntriesByName('state').map(m => m.startTime / 1000)")
    return page, [*marks[:2], used["ProcessTime"]]


def size_and_speed(browser):
    true = counters(200, 365, seed=5)
    seen = true.where(outages(true.shape, [300, 24], 5) == 0, 0)
    seen[::5, 200:240] //= 2
    fit = ztpdist.fit(seen, rank=2)
    _, saving = common.timed(ztpdist.save_fit, fit, "out", totals="site,date:month")
    print(
        f"Saved in {saving:.1f} s. The page has {Path('out/report.html').stat().st_size:,} bytes."
    )
    times = []
    for _ in range(5):
        page, seconds = opened(browser)
        _, choosing = common.timed(page.locator("[value=replace]").first.dispatch_event, "click")
        times.append([*seconds, choosing])
        page.close()
    print("Median seconds: controls, charts, CPU time, a choice:", np.median(times, 0).round(2))


def round_in_muenster(browser, data):
    options = "--modes Datetime --wide site --change Datetime:year --out out"
    main(["fit", str(data / "muenster_2020_2023.csv.gz"), *options.split()])
    before, (page, _) = pd.read_csv("out/change.csv"), opened(browser)
    for card in page.locator(".card", has_text=f"{SITE}: low").all()[:2]:
        print("Replacing", card.locator("h3").inner_text())
        card.locator("[value=replace]").check()
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("known.csv")
    main(shlex.split(page.inner_text("#save-section pre"))[1:])

    # That file leaves a dead direction blank, so there the fault needs no decision. One that
    # is still dead at the end counts as out of service, and has to be extrapolated.
    both = ztpdist.read_counts(
        data / "muenster_2020_2023_directions.csv.gz", "Datetime", wide="way"
    )
    totals = ztpdist.fit(both).totals(["way", "Datetime:year"], extrapolate=True)
    wanted = totals[totals.way.str.startswith(SITE)].groupby("Datetime").total.sum().pct_change()
    print("From the directions:", wanted.values[1:].round(4))
    for name, table in (("Before", before), ("After", pd.read_csv("out/change.csv"))):
        print(f"{name} the review:", table.change[table.site == SITE].values)


if __name__ == "__main__":
    data = [Path(folder).resolve() for folder in sys.argv[2:]]
    with tempfile.TemporaryDirectory() as folder, chdir(folder), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        {"page": size_and_speed, "round": round_in_muenster}[sys.argv[1]](browser, *data)
