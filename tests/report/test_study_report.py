"""A report's statistics against SciPy's, from the tidy table alone."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import StudyFolder

from ztpdist.report.study.figures import Plot, Styles, figures_of
from ztpdist.report.study.page import write_report
from ztpdist.report.study.summary import Summary
from ztpdist.report.study.tables import result_tables
from ztpdist.report.study.uncertainty import mean_with_interval, rounded

ODD = r"a_b & 50% <i>$\x"


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = StudyFolder(tmp_path_factory.mktemp("report"))
    design = {"size": 6, "rank": 1, "fraction": [0.6, 0.9]}
    folder.write(
        title="Mine & <b>",
        replicates=3,
        methods=["poisson", {"name": ODD, "use": "constant"}],
        experiments={"many": design | {"draws": 4}, "one": design},
    )
    write_report(folder.fit())
    return folder.output


@pytest.mark.parametrize(("experiment", "unit"), [("many", "draw"), ("one", "replicate")])
def test_intervals_are_over_the_independent_units(reported, experiment, unit):
    cells = pd.read_csv(reported / f"{experiment}.csv").query("fraction == 0.9")
    units = cells.pivot_table("relative_error", unit, "method")
    means, differences = (
        pd.read_csv(reported / f"tables/{experiment}/relative_error-{name}.csv")
        .query("fraction == 0.9")
        .set_index("method")
        .loc[ODD]
        for name in ("means", "differences")
    )
    assert means.standard_error == pytest.approx(stats.sem(units[ODD]))
    alone, paired = stats.ttest_1samp(units[ODD], 0), stats.ttest_rel(units[ODD], units["poisson"])
    assert (means.low, means.high) == pytest.approx(alone.confidence_interval())
    assert (differences.low, differences.high) == pytest.approx(paired.confidence_interval())
    assert differences.baseline == "poisson"


def test_the_page_says_what_its_bands_describe_and_names_stay_text(reported):
    many, one = (reported / "report.html").read_text().split('<h2 id="experiment-')[1:]
    assert "Monte Carlo standard error of 4 draws" in many
    assert "that tensor alone" in one
    assert "that tensor alone" not in many
    assert "<i>" not in many
    assert "<h1>Mine &amp; &lt;b&gt;</h1>" in (reported / "report.html").read_text()
    latex = (reported / "tables/many/relative_error-means.tex").read_text()
    assert r"fraction & Poisson & a\_b \& 50\% $<$i$>$\$\textbackslash{}x \\" in latex
    assert all(path.read_text().isascii() for path in reported.glob("tables/many/*.tex"))


def test_intervals_cover_when_replicates_share_most_of_their_noise():
    rng = np.random.default_rng(0)
    values = rng.gamma(8, size=(4000, 20, 1)) + 0.1 * rng.normal(size=(4000, 20, 5))
    found = mean_with_interval(values)
    assert 0.93 < ((found.low < 8) & (found.high > 8)).mean() < 0.96


def test_a_fit_that_runs_away_is_flagged(here):
    code = "def f(counts, rng):\n    return counts * (1000 if rng.random() < 0.2 else 1)"
    (here.folder / "lab.py").write_text(code)
    here.write(replicates=20, methods="lab:f", experiments={"a": {"size": 4, "fraction": 1}})
    (sweep,) = here.fit().sweeps
    errors = here.results("a").relative_error
    (row,) = result_tables(Summary(sweep, here.results("a")))[0].rows
    assert row[1][1] == f"{(errors > 100).sum().item()} ran away: median {errors.min().item():.3g}"


@pytest.mark.parametrize(
    ("mean", "error", "shown"),
    [
        (0.99999946, 5.4e-7, "0.99999946 0.00000054"),
        (0.123456, 0.0996, "0.12 0.10"),
        (-0.00004, 0.02, "0.000 0.020"),
        (123456.7, 2345.6, "123,500 2,300"),
        (1.2345e-7, 5.1e-9, "1.235e-7 0.051e-7"),
    ],
)
def test_a_mean_is_rounded_to_its_standard_error(mean, error, shown):
    assert rounded(error, mean + 1e-13, error) == shown.split()


@pytest.mark.parametrize(
    ("fractions", "means", "scales"),
    [
        ([0.01, 0.1, 1], [5, 1, 0.1], ("log", "log")),
        ([0.05, 0.9, 1], [1, 0.99, 0.98], ("linear", "linear")),
        ([0.2, 0.4, 0.6], [-1, 0.1, 50], ("linear", "linear")),
    ],
)
def test_axes_are_chosen_by_the_data(here, fractions, means, scales):
    here.write(
        replicates=1, methods="constant", experiments={"a": {"size": 5, "fraction": fractions}}
    )
    summary = Summary(here.fit().sweeps[0], here.results("a"))
    table = summary.errors.assign(mean=means, lowest=means, highest=means)
    (figure,) = figures_of(summary, Plot("x", "x", table), Styles())
    assert (figure.axes[0].get_xscale(), figure.axes[0].get_yscale()) == scales
