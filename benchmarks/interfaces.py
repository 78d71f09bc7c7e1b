"""Seconds for each feature through each interface, on one core, on small and on large counters."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import pandas as pd
from ruamel.yaml import YAML

import ztpdist
from ztpdist.model.counters import counters, outages

ROOT = Path(__file__).resolve().parents[1]
READ = {"modes": "date,hour", "wide": "site"}


def seconds(*command, **environment):
    options = {"env": os.environ | environment, "check": True, "capture_output": True}
    return common.timed(subprocess.run, [sys.executable, "-m", *map(str, command)], **options)[1]


def measure(sites, days):
    true = counters(sites, days + 30, seed=53)
    table = true.where(outages(true.shape, [300, 30], 53) == 0, 0).to_series().unstack("site")
    table.iloc[: days * 24].to_csv("year.csv")
    table.iloc[days * 24 :].to_csv("month.csv")
    row, options = {}, ["--modes", READ["modes"], "--wide", READ["wide"]]

    def python(name, function, *arguments, **more):
        result, row[f"Python: {name}"] = common.timed(function, *arguments, **more)
        return result

    counts = python("read_counts", ztpdist.read_counts, "year.csv", **READ)
    python("fit, ztp at rank 5", ztpdist.fit, counts, 5, "ztp", threads=1)
    fit = python("fit", ztpdist.fit, counts, threads=1)
    python("outages", fit.outages)
    python("totals by site and month", fit.totals, "site,date:month")
    python(
        "save_fit, with the report",
        ztpdist.save_fit,
        fit,
        "saved",
        True,
        source="year.csv",
        reading=READ,
    )
    python("load_fit", ztpdist.load_fit, "saved")
    python("check of a month", fit.check, ztpdist.read_counts("month.csv", **READ))
    command = ["ztpdist", "fit", "year.csv", *options, "--cores", 1, "--out", "out", "--overwrite"]
    row["ztpdist inspect"] = seconds("ztpdist", "inspect", "year.csv", *options)
    row["ztpdist fit"] = seconds(*command)
    row["  its peak memory, MB"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3
    row["ztpdist fit, compiling first"] = seconds(
        *command, NUMBA_CACHE_DIR=f"{Path.cwd()}/cache{sites}"
    )
    row["ztpdist check"] = seconds("ztpdist", "check", "out", "month.csv")
    row["ztpdist predict"] = seconds("ztpdist", "predict", "out", "--cell", "2025-03-04,8,site 1")

    experiment = {"data": {"file": "year.csv", **READ}, "fraction": 0.9, "sampling": "runs"}
    study = {"output": f"study{sites}", "replicates": 1, "methods": "auto"}
    YAML().dump(study | {"experiments": {"mine": experiment}}, Path("study.yaml"))
    command = ["snakemake", "-s", ROOT / "Snakefile", "--cores", 1, "--configfile", "study.yaml"]
    row["snakemake: a study of that one fit"] = seconds(*command)
    row["snakemake: again, with nothing to do"] = seconds(*command)
    return row


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    warm = counters(4, 40, seed=0)
    ztpdist.save_fit(ztpdist.fit(warm), "saved")  # Loads the kernels and the libraries.
    sizes = ((8, 90), (20, 365), (200, 365))
    columns = {f"{sites} sites, {days} days": measure(sites, days) for sites, days in sizes}
    print(pd.DataFrame(columns).round(2).to_string())
