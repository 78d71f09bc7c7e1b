"""Sums over the slices of one mode, in one pass and with no temporary arrays."""

import numpy as np

from ztpdist.engine.kernel.compiling import array, compiled


def _tally(index: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    listed = unknown = positive = total = 0.0
    for cell in range(len(index)):
        at, value = np.uint32(index[cell]), values[cell]
        listed, unknown = listed + 1, unknown + (value != value)
        positive, total = positive + (value > 0), total + (value if value > 0 else 0)
        if (
            cell + 1 == len(index) or index[cell + 1] != at
        ):  # A run of one index stays in registers.
            sums[at, 0] += listed
            sums[at, 1] += unknown
            sums[at, 2] += positive
            sums[at, 3] += total
            listed = unknown = positive = total = 0.0


_TYPES = (array(np.int32), array(float), array(float, 2, writable=True))


def tally(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """For each slice: its listed, unknown and positive cells, and its total count."""
    sums = np.zeros((size, 4))
    compiled(_tally, *_TYPES)(
        np.ascontiguousarray(index, np.int32), np.ascontiguousarray(values), sums
    )
    return sums.T.copy()
