"""The default on a year of many hourly series from a Zarr store: its time and its memory."""

import argparse
import tempfile
import threading
import time

import common
import dask
import numpy as np
import psutil
import xarray as xr
from distributed import Client

import ztpdist
from ztpdist.model.counters import counters, outages

PART = 250


def write(path, sites):
    """Also return each site's true total."""
    totals = []
    for first in range(0, sites, PART):
        true = counters(min(PART, sites - first), 365, first)
        true = true.assign_coords(site=first + np.arange(len(true))).astype(np.int32)
        seen = true.where(outages(true.shape, [100, 10], first) == 0, 0).to_dataset()
        seen.to_zarr(path, consolidated=False, **({"append_dim": "site"} if first else {}))
        totals.append(true.sum(("date", "hour")))
    return np.concatenate(totals)


def watch(peaks):
    """The greatest memory of this process, and of any worker."""
    own = psutil.Process()
    while True:
        workers = [child.memory_info().rss for child in own.children(recursive=True)]
        np.maximum(peaks, [own.memory_info().rss, max(workers, default=0)], out=peaks)
        time.sleep(0.05)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--workers", type=int, help="of a Dask client, in place of threads")
    args = parser.parse_args()
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Dask's default returns freed arrays to the system at once, which halves the speed.
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    client = args.workers and Client(n_workers=args.workers, **local)
    with tempfile.TemporaryDirectory() as store:
        true, peaks = write(store, args.sites), np.zeros(2)
        ztpdist.fit(counters(4, 30, 0)).totals()  # Loads the compiled kernels.
        counts = xr.open_zarr(store, consolidated=False)["count"]
        before = psutil.Process().memory_info().rss
        threading.Thread(target=watch, args=[peaks], daemon=True).start()
        fit, seconds = common.timed(ztpdist.fit, counts, threads=args.threads, client=client)
        totals, more = common.timed(fit.totals, "site")
    print(
        f"{seconds:.1f} s and {more:.1f} s for the totals, which sum to {totals.total.sum():.3f} "
        f"and are off by {np.abs(totals.total / true - 1).mean():.3%}. "
        f"{(peaks[0] - before) / counts.size:.0f} bytes a cell, {peaks[1] / 1e9:.2f} GB a worker"
    )
