"""A sweep on hundreds of workers. Its estimator sleeps, so they can share one machine.

The scheduler, TLS, dispatcher and store are those of a SLURM run. To save memory, ten processes
hold all the workers. A second sweep loses one of the ten halfway.
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import tempfile
import threading
import time
from pathlib import Path

import dask
import psutil

from ztpdist.cluster.servers import PrivateWorker
from ztpdist.cluster.workers import connect
from ztpdist.study.config.study import Study
from ztpdist.study.run.dispatch import Dispatcher
from ztpdist.study.run.progress import Progress
from ztpdist.study.store.database import open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import ensure_tensors

PROCESSES = 10
SLEEPER = """
import time

def fit(counts, rng, seconds):
    time.sleep(seconds)
    return counts + rng.random(counts.shape)
"""


def host(count, address, security, settings):
    async def serve():
        options = {"nthreads": 1, "security": security, "memory_limit": 0, "host": "127.0.0.1"}
        workers = [await PrivateWorker(address, **options) for _ in range(count)]
        await asyncio.gather(*(worker.finished() for worker in workers))

    os.setsid()  # As a job of its own would be.
    logging.disable()
    # Each worker would otherwise measure the one process that they share, twice a second.
    with (
        dask.config.set(settings),
        dask.config.set({"distributed.admin.system-monitor.interval": "1h"}),
    ):
        asyncio.run(serve())


def sweep(name, count, cells_each, seconds, kill):
    fractions = [0.4, 0.6, 0.8, 1]
    config = {
        "output": name,
        "cluster": {"memory": "2G"},
        "replicates": count * cells_each // 16,
        "methods": {"use": "sleeper:fit", "seconds": seconds},
        "experiments": {"a": {"size": [8, 9, 10, 11], "rank": 2, "fraction": fractions}},
    }
    study = Study.load(overrides=config)
    output = Output(study.output)
    output.claim(["a"])
    ensure_tensors(output.tensors, study.settings, 1)
    progress = Progress.read(study)
    with (
        open_database(output.database, write=True) as records,
        connect(study.config.cluster, 0, output) as workers,
    ):
        client, spawn = workers.client, multiprocessing.get_context("spawn")
        joining = (client.scheduler.address, client.security, dask.config.config)
        hosts = [
            spawn.Process(
                target=host, args=(len(range(n, count, PROCESSES)), *joining), daemon=True
            )
            for n in range(PROCESSES)
        ]
        for process in hosts:
            process.start()
        client.wait_for_workers(count)
        if kill:
            threading.Timer(cells_each * seconds / 2, hosts[0].kill).start()
        started, used = time.perf_counter(), time.process_time()
        Dispatcher(progress, progress.unfinished, workers, records).run()
        elapsed, used = time.perf_counter() - started, time.process_time() - used
        memory = psutil.Process().memory_info().rss
        print(
            f"{name}: {study.size:,} cells in {elapsed:.1f} s, {workers.count} workers left.\n"
            f"  Inside the estimator {study.size * seconds / (count * elapsed):.1%} of the time.\n"
            f"  The driver used {used / elapsed:.0%} of a core and {memory / 1e6:.0f} MB, so its "
            f"ceiling is {study.size / used:,.0f} cells a second."
        )
        return {record[:2]: record.measured()["relative_error"] for record in records}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--cells-each", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--no-kill", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("sleeper.py").write_text(SLEEPER)
        size = (args.workers, args.cells_each, args.seconds)
        whole = sweep("whole", *size, kill=False)
        if not args.no_kill:
            print(f"Errors identical: {sweep('tenth-killed', *size, kill=True) == whole}")
