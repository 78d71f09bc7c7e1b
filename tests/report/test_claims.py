"""Each claim can hold, fail, or be left uncovered."""

import pandas as pd

from ztpdist.report.study.claims import judge
from ztpdist.study.config.study import Study

GRID = {"size": [50, 100], "beta": [0.01, 1], "alpha": [1, 5], "fraction": [0.1, 1]}


def verdicts(error, failed=0, **experiments):
    groups = Study.load(overrides={"experiments": experiments or {"a": GRID}}).replicates
    rows = [
        {"group": g, "mean": error(g), "fits": 3, "failed": failed, "pending": 0} for g in groups
    ]
    return [verdict.verdict for verdict in judge([pd.DataFrame(rows)])]


def like_the_paper(group):
    truth = group.setting
    oracle = 1 / (truth.shape[0] * group.fraction**0.5)
    gap = 1.2 + 1 / (truth.alpha * truth.beta**0.1)
    return {"oracle": oracle, "ztp": oracle * gap, "poisson": oracle + 1 - group.fraction}[
        group.method.plain
    ]


def test_results_like_the_papers_hold_and_their_opposite_fails():
    def opposite(group):
        truth = group.setting
        oracle = truth.shape[0] * group.fraction
        gap = 0.5 if truth.alpha == 1 else 9 * truth.beta * truth.shape[0]
        ztp = oracle * gap if truth.beta == 1 or group.fraction == 1 else 0.01
        return {"oracle": oracle, "ztp": ztp, "poisson": 0.1}[group.method.plain]

    assert verdicts(like_the_paper) == ["holds"] * 11
    assert verdicts(opposite).count("fails") >= 10


def test_no_claim_rests_on_a_mean_with_failures_or_on_another_generator():
    assert not verdicts(like_the_paper, failed=1)
    for other in ({"generator": "gamma"}, {"sampling": "runs"}, {"noise": "nb"}):
        assert not verdicts(like_the_paper, a=GRID | other)


def test_an_unrelated_experiment_uncovers_nothing():
    extra = {"size": 100, "beta": 0.5, "alpha": [1, 5], "fraction": 0.3}
    assert verdicts(like_the_paper, a=GRID, b=extra) == ["holds"] * 11
