"""Whole Snakemake runs: scaling with workers, the cost of orchestration, and a billion cells."""

import argparse
import itertools
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from ruamel.yaml import YAML

from ztpdist.study.config.cells import Cell
from ztpdist.study.run.inputs import CachedTensor, SampledCounts
from ztpdist.study.run.measure import measure
from ztpdist.study.store.replay import stored_study

ROOT = Path(__file__).parents[1]


def run(folder, config, cores):
    """Seconds in all, in dispatch and in fits, and the peak memory of each kind of process."""
    folder.mkdir(exist_ok=True)
    YAML().dump(config | {"output": "out"}, folder / "study.yaml")
    command = [sys.executable, "-m", "snakemake", "-s", ROOT / "Snakefile", "--quiet", "all"]
    command += ["--cores", str(cores), "--configfile", "study.yaml"]
    started, peaks = time.perf_counter(), {}
    process = psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError, TypeError):
            for member in (process, *process.children(recursive=True)):
                words = member.cmdline()
                kind = "worker" if "--multiprocessing-fork" in words else "snakemake"
                kind = (
                    words[words.index("ztpdist.cli.steps") + 3]
                    if "ztpdist.cli.steps" in words
                    else kind
                )
                status = Path(f"/proc/{member.pid}/status").read_text()
                peak = int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 // 10**6
                peaks[kind] = max(peaks.get(kind, 0), peak)
        time.sleep(0.3)
    if process.returncode:
        sys.exit(f"The run failed. Its logs are in {folder}.")
    log = (folder / "out/logs/fit.log").read_text()
    dispatch, fitting = map(float, re.findall(r"took ([\d.]+) s, for ([\d.]+) s", log)[-1])
    return time.perf_counter() - started, dispatch, fitting, peaks


def workers(folder):
    config = YAML(typ="safe").load(ROOT / "config.yaml")
    times = {}
    for cores in (1, 2):
        whole, times[cores], fitting, _ = run(folder / str(cores), config, cores)
        busy = fitting / (cores * times[cores])
        print(
            f"{cores} workers: run {whole:.0f} s, fits "
            f"{times[cores]:.1f} s, {busy:.1%} of it fitting"
        )
    tables = [
        [pd.read_csv(p).relative_error for p in sorted(folder.glob(f"{n}/out/*.csv"))]
        for n in times
    ]
    same = all(one.equals(two) for one, two in zip(*tables, strict=True))
    print(f"Speed-up {times[1] / times[2]:.2f}. Errors identical: {same}")


def orchestration(folder, cells=400_000):
    """The constant baseline is the cheapest fit, so it leaves orchestration nowhere to hide."""
    tiny = {"size": 4, "order": 2, "rank": 1, "beta": 4, "alpha": 8, "fraction": [0.7, 0.8, 0.9, 1]}
    config = {"replicates": cells // 4, "methods": "constant", "experiments": {"tiny": tiny}}
    whole, dispatch, _, peaks = run(folder, config, 2)
    spent, bare = sum(os.times()[2:4]) / cells, bare_cell(folder / "out")
    print(f"Run {whole:.0f} s, dispatch {dispatch:.0f} s. CPU time a cell, in all processes:")
    print(f"{spent * 1e3:.2f} ms, of which {(spent - bare) * 1e3:.2f} ms is orchestration")
    print(f"Peak MB {peaks}, {sum(p.is_file() for p in folder.rglob('*'))} files")
    print(f"Rerun {run(folder, config, 2)[0]:.1f} s")


def bare_cell(output, replicates=3000):
    """CPU seconds to sample, fit and score a cell in a plain loop, storing nothing."""
    groups = stored_study(output).replicates
    tensor = CachedTensor(output / "tensors", next(iter(groups)).setting)
    started = time.process_time()
    for cell in itertools.starmap(Cell, itertools.product(groups, range(replicates))):
        measure(cell, SampledCounts(tensor, cell), {}, keep_fit=False, client=None)
    return (time.process_time() - started) / (len(groups) * replicates)


def billion(folder):
    config = {
        "replicates": 1,
        "methods": "ztp",
        "experiments": {"big": {"size": 1000, "fraction": 0.01}},
    }
    results = []
    for name, cluster in (("one worker", {}), ("spread over two", {"spread_above": 10**6})):
        (folder / "out/cells.sqlite").unlink(missing_ok=True)  # The tensor is kept.
        whole, _, fitting, peaks = run(
            folder,
            config | {"cluster": cluster, "experiments": {name[:3]: config["experiments"]["big"]}},
            2,
        )
        row = pd.read_csv(folder / f"out/{name[:3]}.csv").iloc[0]
        results.append((row.relative_error, row.objective, row.iterations))
        print(
            f"{name}: run {whole:.0f} s, fit {fitting:.0f} s, {row.status}, "
            f"error {row.relative_error:.4f}, peak MB {peaks}"
        )
    print(f"Identical: {results[0] == results[1]}")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (workers, orchestration, billion)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=cases)
    with tempfile.TemporaryDirectory() as scratch:
        cases[parser.parse_args().case](Path(scratch))
