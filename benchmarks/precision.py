"""Draws until precise against a fixed number, on the grid of López, Dunlavy and Lehoucq.

The fixed study is fitted first. Studies with a precision then run in the same folder, where they
find their cells. For coverage, each setting's draws are resampled into many new studies, whose true
means are known, and the stopping rule is applied to each.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

import ztpdist
from ztpdist.report.study.uncertainty import mean_with_interval
from ztpdist.study.config.schema import Precision
from ztpdist.study.store.draws import relative_standard_error

PAPER = Path(__file__).parents[1] / "workflow/studies/paper.yaml"
SETTING = ["size", "beta", "alpha", "fraction"]
RESAMPLES = 500


def errors_of(draws, fractions, largest, output, cores):
    """For each setting, a table of the errors by draw and method."""
    config = YAML(typ="safe").load(PAPER) | {"draws": draws, "replicates": 1, "factors": False}
    for keys in config["experiments"].values():
        picks = (np.arange(fractions) + 0.5) * len(keys["fraction"]) / fractions
        keys["fraction"] = [keys["fraction"][int(pick)] for pick in picks]
        keys["size"] = [size for size in np.ravel(keys["size"]).tolist() if size <= largest]
    names = ztpdist.run_study(config | {"output": output}, cores)
    cells = pd.concat(pd.read_csv(Path(output, f"{name}.csv")) for name in names)
    return [
        rows.pivot_table("relative_error", "draw", "method") for _, rows in cells.groupby(SETTING)
    ]


def worst(table):
    return max(map(relative_standard_error, np.transpose(table)))


def coverage(table, rule, rng):
    """For each method, the share of resampled studies whose 95% interval holds the true mean."""
    hits = []
    for values in rng.choice(table, (RESAMPLES, rule.at_most)):
        passed = (count for count in rule.checks if worst(values[:count]) <= rule.precision)
        found = mean_with_interval(values[: next(passed, rule.at_most)].T[..., None])
        hits.append((found.low <= table.mean(0)) & (table.mean(0) <= found.high))
    return np.mean(hits, axis=0)


def main(draws, **grid):
    fixed = [table.to_numpy() for table in errors_of(draws, **grid)]
    reached, fits = max(map(worst, fixed)), sum(table.size for table in fixed)
    print(f"{draws} draws: {fits:,} fits, worst relative Monte Carlo error {reached:.3f}")
    for precision in (min(reached, 0.99), 0.02):
        rule = {"precision": precision, "at_most": draws}
        tables = [table.to_numpy() for table in errors_of(rule, **grid)]
        used, rng = sum(table.size for table in tables), np.random.default_rng(0)
        covered = np.ravel([coverage(table, Precision(**rule), rng) for table in fixed])
        print(
            f"Precision {precision:.3f}: {used:,} fits ({used / fits:.0%}), worst error "
            f"{max(map(worst, tables)):.3f}. Intervals cover {covered.mean():.1%}, and under 92% "
            f"for {np.sum(covered < 0.92)} of {covered.size} means (least {covered.min():.0%})."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--fractions", type=int, default=3, help="evenly spaced among its 24")
    parser.add_argument("--largest", type=int, default=100, help="200 doubles the time")
    parser.add_argument("--cores", type=int)
    with tempfile.TemporaryDirectory() as scratch:
        parser.add_argument("--output", default=scratch, help="a folder in which to keep the fits")
        main(**vars(parser.parse_args()))
