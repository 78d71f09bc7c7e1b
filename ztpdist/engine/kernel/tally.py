"""Sums over the slices of one mode, in one pass and with no temporary arrays."""

from __future__ import annotations

import numba
import numpy as np

from ztpdist.engine.kernel.compiling import compiled


def _tally(index: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for cell in range(len(index)):
        at, value = np.uint32(index[cell]), values[cell]
        sums[at, 0] += 1
        sums[at, 1] += value != value
        sums[at, 2] += value > 0
        sums[at, 3] += value if value > 0 else 0


_TYPES = (
    numba.types.Array(numba.int32, 1, "A", readonly=True),
    numba.types.Array(numba.float64, 1, "A", readonly=True),
    numba.float64[:, ::1],
)


def tally(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """For each slice: its listed, unknown and positive cells, and its total count."""
    sums = np.zeros((size, 4))
    compiled(_tally, *_TYPES)(index.astype(np.int32, copy=False), values, sums)
    return sums.T.copy()
