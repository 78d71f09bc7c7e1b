"""Reading large tables beside pandas, and `ztpdist fit` on a vast sparse tensor."""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

import ztpdist

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=10**7)
parser.add_argument("--tensor", help="a .tns file to fit instead, such as SPLATT's med.tns")
args = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    if args.tensor:
        command = [sys.executable, "-m", "ztpdist", "fit", args.tensor, "--out", scratch]
        seconds = common.timed(subprocess.run, command, check=True)[1]
        print(
            f"{seconds:.0f} s, peak "
            f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3:.0f} MB"
        )
        sys.exit()

    rng, path = np.random.default_rng(0), Path(scratch) / "events.csv"
    times = np.datetime64("2020-01-01", "s") + rng.integers(0, 3 * 365 * 86400, args.rows)
    log = {
        "time": times,
        "site": rng.integers(0, 300, args.rows),
        "species": pa.array([f"species {n}" for n in range(500)]).take(
            rng.zipf(1.3, args.rows) % 500
        ),
        "year": times.astype("datetime64[Y]").astype(int) + 1970,
    }
    pyarrow.csv.write_csv(pa.table(log), path)
    table = Path(scratch) / "counts.csv"
    cells = np.unravel_index(np.arange(args.rows), (args.rows // 10**5 + 1, 200, 500))
    long = dict(zip(("year", "site", "species"), cells, strict=True))
    pyarrow.csv.write_csv(pa.table(long | {"n": rng.poisson(3, args.rows)}), table)
    for file, *options in (
        (path, "site,species,year"),
        (path, "site,species,time:week"),
        (table, "site,species,year", "n"),
    ):
        pairs = [  # Single runs differ by a third.
            (
                common.timed(pd.read_csv, file)[1],
                common.timed(ztpdist.read_counts, file, *options)[1],
            )
            for _ in range(5)
        ]
        bare, seconds = np.median(pairs, axis=0)
        print(
            f"{file.name} {options[0]}: {seconds:.1f} s, "
            f"pandas.read_csv {bare:.1f} s, ratio {seconds / bare:.2f}"
        )
