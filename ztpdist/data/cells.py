"""Cells as columns of indices, and as single integers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np


def cell_keys(coords: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """One integer for each cell, rising in C order: its flat index, if that fits in 62 bits."""
    keys, span = coords[0].astype(np.int64), int(shape[0])
    for index, size in zip(coords[1:], shape[1:], strict=True):
        if span * int(size) >= 2**62:
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys *= size
        keys += index
        span *= int(size)
    return keys


def unravel(flat: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`np.unravel_index` as one int32 array, at a fifth of its cost."""
    coords = np.empty((len(shape), len(flat)), np.int32)
    rest: np.ndarray = flat.astype(np.int32 if math.prod(shape) < 2**31 else np.int64)
    for mode in range(len(shape) - 1, 0, -1):
        above = rest // int(shape[mode])
        coords[mode] = rest - above * int(shape[mode])
        rest = above
    coords[0] = rest
    return coords
