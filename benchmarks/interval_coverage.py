"""How often a report's 95% intervals, from 20 draws, cover the long-run mean.

Draws are independent, so one study with many is cut into many studies of 20.
"""

import argparse
import tempfile

import numpy as np

import ztpdist
from ztpdist.report.study.uncertainty import mean_with_interval

DRAWS = 20


def covered(values):
    """`values` are by draw and replicate. The long-run mean is that of all the draws."""
    found = mean_with_interval(values.reshape(-1, DRAWS, values.shape[1]))
    return ((found.low <= values.mean()) & (values.mean() <= found.high)).to_numpy()


def main(studies, size):
    design = {"size": size, "rank": 2, "beta": 1, "alpha": 6, "fraction": [0.4, 0.8]}
    config = {"draws": DRAWS * studies, "replicates": 2, "experiments": {"a": design}}
    with tempfile.TemporaryDirectory() as scratch:
        errors = ztpdist.run_study(config | {"output": scratch})["a"].relative_error.squeeze()
    series = {name: errors.sel(estimator=name) for name in errors.estimator.values}
    series["ztp - oracle"] = series["ztp"] - series["oracle"]
    hits = []
    for name, values in series.items():
        for fraction in design["fraction"]:
            hits.append(covered(values.sel(fraction=fraction).to_numpy()))
            print(f"{name}, fraction {fraction}: {hits[-1].sum()} of {studies}")
    print(f"In all: {np.mean(hits):.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--size", type=int, default=20, help="at 10, a few fits run away")
    main(**vars(parser.parse_args()))
