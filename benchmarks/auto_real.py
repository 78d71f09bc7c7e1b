"""`auto` on real counts, with some cells set to zero, beside the best simple baseline.

DATA is a folder with the files that docs/accuracy.md credits. The word counts and the log of
name uses come from the sources of the running Python's standard library.
"""

import argparse
import re
import sysconfig
from pathlib import Path

import numpy as np
import outage_data
import pandas as pd

import ztpdist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, metavar="DATA")
parser.add_argument("--only", default="", help="names of data, separated by commas")
parser.add_argument("--seed", type=int, default=2027)
parser.add_argument("--lost", type=float, default=0.5, help="the share of cells set to zero")
parser.add_argument("--repeats", type=int, default=3)
args = parser.parse_args()


def from_sources(pattern, vocabulary):
    rows = [
        (path.name, word)
        for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*/*.py"))[::5][:250]
        for word in re.findall(pattern, path.read_text(errors="replace")[:5000])
    ]
    log = pd.DataFrame(rows, columns=["file", "word"])
    return ztpdist.read_counts(
        log[log.word.isin(log.word.value_counts().index[:vocabulary])], "file,word"
    )


DATASETS = {
    "Portal": ztpdist.read_counts(args.data / "portal_surveys.csv", "plot_id,species_id,year"),
    "disease": outage_data.diseases(args.data),
    "single-cell": ztpdist.read_counts(args.data / "pbmc_10x"),
    "bicycles": ztpdist.read_counts(args.data / "montreal_bikes_2012.csv", "date"),
    "words": from_sources(r"[a-z]{4,}", 1000),
    "calls": from_sources(r"(\w+)\(", 1500),
}
for name in args.only.split(",") if args.only else DATASETS:
    counts, rows = DATASETS[name], []
    real = counts.to_xarray()
    for seed in range(args.seed, args.seed + args.repeats):
        lost = (np.random.default_rng(seed).random(real.shape) < args.lost) & real.notnull().values
        seen, true = real.where(~lost, 0), real.values[lost]
        auto = ztpdist.fit(seen, threads=1)
        rates = {"auto": auto.rates(), "ZTP, rank 1": ztpdist.fit(seen, 1, "ztp").rates()}
        for rank in (1, 2, 3, 5, 8):
            plain = ztpdist.fit(seen, rank, "poisson").rates()
            rates[f"Poisson scaled up, rank {rank}"] = plain / (1 - args.lost)
        low, high = auto.interval(np.argwhere(lost))
        known = auto.imputation.sums(np.where(real.notnull(), 0, -1), 1)[2:, 0] / counts.total
        row = {
            n: np.linalg.norm(r.values[lost] - true) / np.linalg.norm(true)
            for n, r in rates.items()
        }
        rows.append(
            row
            | {
                "total": auto.total / counts.total,
                "low": known[0],
                "high": known[1],
                "covered": np.mean((low <= true) & (true <= high)),
            }
        )
    means = pd.DataFrame(rows).mean()
    best = means.iloc[1:-4].idxmin()
    print(
        f"{name} {real.shape}: error {means['auto']:.3f}, baseline {means[best]:.3f} ({best}), "
        f"total {means['total']:.2f} ({means['low']:.2f} to {means['high']:.2f}), "
        f"coverage {means['covered']:.3f}",
        flush=True,
    )
