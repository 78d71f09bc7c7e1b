"""Cells as columns of indices, and as single integers."""

import math
from collections.abc import Sequence

import numpy as np

_CELLS_AT_ONCE = 2**15


def cell_keys(coords: np.ndarray | Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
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
    for start in range(0, len(flat), _CELLS_AT_ONCE):  # Temporaries stay in the cache.
        part = slice(start, start + _CELLS_AT_ONCE)
        rest: np.ndarray = flat[part].astype(np.int32 if math.prod(shape) < 2**31 else np.int64)
        for mode in range(len(shape) - 1, 0, -1):
            above = rest // int(shape[mode])
            coords[mode, part] = rest - above * int(shape[mode])
            rest = above
        coords[0, part] = rest
    return coords


def looked_up(table: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`table[index]`, without NumPy's copy of the whole index in 64 bits."""
    found = np.empty(len(index), table.dtype)
    for start in range(0, len(index), _CELLS_AT_ONCE):
        part = slice(start, start + _CELLS_AT_ONCE)
        table.take(index[part], out=found[part], mode="wrap")
    return found


def runs_of(flags: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the start and the stop of each run of True in a matrix."""
    rows, edges = np.nonzero(np.diff(flags, axis=1, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]


def last_where(flags: np.ndarray) -> np.ndarray:
    """For each entry of a matrix, the last earlier column of its row that is True, or -1."""
    columns = np.where(flags[:, :-1], np.arange(flags.shape[1] - 1, dtype=np.int32), -1)
    return np.pad(np.maximum.accumulate(columns, axis=1), ((0, 0), (1, 0)), constant_values=-1)


def between_ends(flags: np.ndarray) -> np.ndarray:
    """True from the first True of each row to its last."""
    begun, left = (np.logical_or.accumulate(flags[:, ::way], axis=1) for way in (1, -1))
    return begun & left[:, ::-1]


def stretches(cells: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Number the runs of `cells` along each row from 0, with -1 elsewhere.

    A run goes on through the entries that are True in `between`.
    """
    numbers, row = np.full(cells.shape, -1, np.int32), np.nonzero(cells)[0]
    breaks = np.cumsum(~(cells | between), axis=1, dtype=np.int32)[cells] if len(row) else row
    begins = (np.diff(breaks, prepend=-1) != 0) | (np.diff(row, prepend=-1) > 0)
    numbers[cells] = np.cumsum(begins) - 1
    return numbers


def sums_by(numbers: np.ndarray, values: np.ndarray | float, count: int = 0) -> np.ndarray:
    """The sum of the values that have each number. Those with -1 are left out."""
    own = numbers >= 0
    return np.bincount(numbers[own], np.broadcast_to(values, own.shape)[own], count).astype(float)
