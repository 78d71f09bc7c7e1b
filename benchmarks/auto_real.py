"""`auto` on real counts, with half the cells set to zero and with none.

DATA is a folder with the files that docs/performance.md credits. The word counts and the log of
name uses come from the sources of the running Python's standard library.
"""

import argparse
import re
import sysconfig
from pathlib import Path

import common
import numpy as np
import pandas as pd
from scipy import stats

import ztpdist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, metavar="DATA")
parser.add_argument("--seed", type=int, default=2027)
args = parser.parse_args()
DISEASE = (args.data / "us_contagious_diseases.csv", "disease,state,year")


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
    "disease": ztpdist.read_counts(*DISEASE, "count", absent="unknown"),
    "single-cell": ztpdist.read_counts(args.data / "pbmc_10x"),
    "bicycles": ztpdist.read_counts(args.data / "montreal_bikes_2012.csv", "date"),
    "words": from_sources(r"[a-z]{4,}", 1000),
    "calls": from_sources(r"(\w+)\(", 1500),
}
for name, counts in DATASETS.items():
    real = counts.to_numpy()
    lost = (np.random.default_rng(args.seed).random(real.shape) < 0.5) & ~np.isnan(real)
    seen = np.where(lost, 0, real)
    auto, seconds = common.timed(ztpdist.fit, seen, threads=1)
    plain = [ztpdist.fit(seen, rank, "poisson", threads=1) for rank in (1, 2, 3, 5, auto.rank)]
    errors = [
        np.linalg.norm((f.rates() - real)[lost]) / np.linalg.norm(real[lost])
        for f in (auto, *plain)
    ]
    low, high = auto.interval(np.argwhere(lost))
    print(
        f"{name} {real.shape}, {counts.nonzeros / counts.size:.1%} "
        f"non-zero: {auto.method} rank {auto.rank}, "
        f"error {errors[0]:.3f} (best plain Poisson {min(errors[1:]):.3f}), "
        f"total {auto.total / counts.total:.2f}, "
        f"coverage {np.mean((low <= real[lost]) & (real[lost] <= high)):.3f}, {seconds:.0f} s; "
        f"with none zeroed, total {ztpdist.fit(real, threads=1).total / counts.total:.2f}",
        flush=True,
    )

counts = DATASETS["disease"].to_numpy()
unreported = ztpdist.read_counts(*DISEASE, "weeks_reporting").to_numpy()[counts == 0] == 0
auto = ztpdist.fit(counts, threads=1)
for name, score in (
    ("auto", auto.rates()),  # The probability of being false rises with the rate.
    ("plain Poisson", ztpdist.fit(counts, auto.rank, "poisson", threads=1).rates()),
):
    false, true = score[counts == 0][unreported], score[counts == 0][~unreported]
    area = stats.mannwhitneyu(false, true).statistic / (len(false) * len(true))
    print(f"Ranking the disease table's recorded false zeros, {name}: area under ROC {area:.3f}")
