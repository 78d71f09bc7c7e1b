"""The default estimator on two cores against one, and on 10^8 cells in a Zarr store."""

import resource
import sys
import tempfile

import common
import numpy as np
import zarr

import ztpdist
from ztpdist.data.chunked import regions
from ztpdist.model.counters import counters, outages

if sys.argv[1:] == ["chunked"]:
    problem = ztpdist.simulate(size=465, rank=3, generator="gamma", fraction=0.6, seed=41)
    chunks = problem.chunked()
    with tempfile.TemporaryDirectory() as folder:
        stored = zarr.create_array(
            folder, shape=chunks.shape, dtype="u2", chunks=problem.setting.grid.chunk
        )
        for region in regions(chunks.edges):
            stored[region] = chunks.read(region).to_numpy()
        fit, seconds = common.timed(ztpdist.fit, stored)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{fit}: error {problem.relative_error(fit):.4f}, {seconds:.0f} s, {peak:.0f} MB at most")
    sys.exit()

hourly = counters(40, 365, seed=41)
for name, counts in {
    "the paper's tensor": ztpdist.simulate(fraction=0.5, seed=41).counts,
    "gamma factors": ztpdist.simulate(generator="gamma", fraction=0.5, seed=41).counts,
    "40 counters for a year": hourly.where(outages(hourly.shape, [400, 30], 41) == 0, 0),
}.items():
    ztpdist.fit(counts)  # Loads the compiled kernels.
    runs = [common.timed(ztpdist.fit, counts, threads=n) for n in (1, 2) * 5]
    (one, two, *_), seconds = zip(*runs, strict=True)
    slow, fast = np.median(np.reshape(seconds, (-1, 2)), axis=0)
    same = np.array_equal(one.rates(), two.rates())
    print(
        f"{name}: {slow:.2f} s and {fast:.2f} s, {slow / fast:.2f} times; the same answer: {same}"
    )
