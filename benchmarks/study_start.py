"""A study of one tiny fit, and an edit that refits four cells, over a process that only imports.

Each is timed in turn, several times, by the CPU time of all its processes and by the clock.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from ztpdist.study.pipeline import SNAKEFILE

REPEATS = 3
IMPORTS = "import snakemake.api, distributed, numba, xarray, zarr, matplotlib.figure"
BARE_IMPORTS = "import snakemake, distributed, numba, xarray, zarr, matplotlib"
TINY = "replicates: 1\nmethods: ztp\nexperiments: {a: {size: 10, rank: 2, fraction: 0.8}}\n"
OWN = TINY.replace("1\nmethods: ztp", "4\nmethods: [ztp, 'lab:fit']\noutput: edited")
COMMANDS = {
    "ztpdist run": ["-m", "ztpdist", "run", "--cores", "2"],
    "snakemake": ["-m", "snakemake", "-s", SNAKEFILE, "--cores", "2", "--configfile"],
}


def seconds(*arguments):
    used, started = sum(os.times()[2:4]), time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return sum(os.times()[2:4]) - used, time.perf_counter() - started


def edit():
    Path("lab.py").write_text(f"def fit(counts):\n    return counts + {time.time() % 1}\n")


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    Path("tiny.yaml").write_text(TINY)
    Path("own.yaml").write_text(OWN)
    edit()
    seconds(*COMMANDS["ztpdist run"], "own.yaml")  # It also compiles the kernels.
    times = defaultdict(list)
    for _ in range(REPEATS):
        times["imports"].append(seconds("-c", BARE_IMPORTS))
        times["imports, with snakemake.api and Figure"].append(seconds("-c", IMPORTS))
        for name, command in COMMANDS.items():
            shutil.rmtree("results", ignore_errors=True)
            times[f"{name}: one tiny fit"].append(seconds(*command, "tiny.yaml"))
            edit()
            times[f"{name}: an edit"].append(seconds(*command, "own.yaml"))
    for name, found in times.items():
        cpu, clock = np.median(found, axis=0)
        ratios = np.median(np.divide(found, times["imports"]), axis=0)
        print(f"{name}: CPU {cpu:.1f} s (x{ratios[0]:.1f}), clock {clock:.1f} s (x{ratios[1]:.1f})")
