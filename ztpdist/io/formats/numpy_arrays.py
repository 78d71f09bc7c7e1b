"""NumPy's files, and SciPy's sparse ones."""

from pathlib import Path

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.arrays import choose, counts_of
from ztpdist.io.formats.text import kind
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts:
    from scipy.sparse import load_npz

    if kind(path) == ".npy":
        return counts_of(np.load(path, mmap_mode="r"), options)
    with np.load(path) as content:
        if {"format", "shape", "data"} <= set(content):
            return counts_of(load_npz(path), options)
        arrays = {key: array for key, array in content.items() if array.ndim > 1}
    return counts_of(choose(arrays, options.variable), options)


FORMATS.add("numpy", Format(read, (".npy", ".npz")))
