"""A slab of the tensor, laid out for a kernel: what one thread or one Dask worker evaluates."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.blocks import BLOCK_CELLS, LANES, TILE_ROWS, add_all_rates, kernel
from ztpdist.engine.kernel.likelihood_pass import (
    BY_PARAMETERS,
    RATE_SUM,
    UNUSED,
    VALUE,
    VECTOR_BYTES,
    Variant,
    encoded,
    likelihood_pass,
)
from ztpdist.engine.margins import LISTED_COST
from ztpdist.model.cp import squarest_split
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood

_STRANDS = 32  # More than the updates that a core has under way at once.
_STORAGE = ((np.int8, 2**7), (np.int16, 2**15), (np.float32, 2**24))

Arrange = Callable[[np.ndarray, float, float], np.ndarray]
"""Puts the listed cells' values, one for the rest and one for padding, into a layout."""

type _Ready = tuple[Callable[..., None], tuple[int, int, int]]
"""A kernel, and the addresses of its likelihood pass, its counts and its exposures."""


class Point(NamedTuple):
    """Where to evaluate. This is all that travels to a worker.

    After the stacked factors comes a row of zeros, for the cells that only pad a layout.
    """

    likelihood: Likelihood
    parameters: np.ndarray
    rank: int
    factors: np.ndarray
    valued: bool

    @classmethod
    def at(
        cls,
        stack: np.ndarray,
        likelihood: Likelihood,
        parameters: Sequence[float],
        dtype: type,
        valued: bool,
    ) -> Point:
        indices, rank = stack.shape
        factors = np.zeros((-(-rank // LANES), indices + 1, LANES), dtype)
        for group in range(len(factors)):
            columns = stack[:, group * LANES : (group + 1) * LANES]
            factors[group, :-1, : columns.shape[1]] = columns
        return cls(likelihood, np.array(parameters, float), rank, factors, valued)


class ShardSums(NamedTuple):
    """A shard's sums (see `likelihood_pass`), and its gradient in the layout of `Point.factors`."""

    sums: np.ndarray
    gradient: np.ndarray


class Shard:
    """The cells of `slab`, which lies at `start` in a tensor of `shape`, with `lead` first.

    In a sparse layout, unlisted zeros are never visited: together they cost the sum of their
    rates, which comes from column sums. That is Poisson's cost; `usable` serves the others.
    """

    def __init__(self, slab: Counts, shape: Sequence[int], lead: int, start: np.ndarray) -> None:
        if np.isnan(slab.values).any() and (not slab.rest_is_zero or slab.unknown > slab.zeros):
            slab = slab.with_rest_listed()
        modes = [lead, *(mode for mode in range(len(shape)) if mode != lead)]
        sizes = [slab.shape[mode] for mode in modes]
        firsts = (np.cumsum([0, *shape[:-1]]) + start)[modes]
        self._spans = np.stack([firsts, firsts + sizes], axis=1)
        self._offsets, self._zero_row = firsts[:, None], sum(shape)

        codes = encoded(slab)
        greatest = np.fmax.reduce(slab.values, initial=0)
        storage = next((kind for kind, limit in _STORAGE if greatest + 2 <= limit), np.float64)
        coords = [slab.coords[mode] for mode in modes]
        split = min(range(1, len(sizes)), key=lambda at: _dense_work(sizes, at))
        self.dense = len(codes) * LISTED_COST > _dense_work(sizes, split) / 1.3
        self.closed_form = slab.rest_is_zero and not self.dense
        self._unlisted = float(slab.size - len(codes))
        arrange = (
            self._dense(coords, sizes, split)
            if self.dense
            else self._sparse(np.array(coords), sizes)
        )
        self._counts = arrange(codes.astype(storage), 0 if slab.rest_is_zero else UNUSED, UNUSED)
        self._exposure = (
            np.zeros(0) if slab.exposure is None else arrange(np.nan_to_num(slab.exposure), 1, 1)
        )
        self._flags = (
            storage,
            slab.exposure is not None,
            slab.trusted is not None,
            self.closed_form,
        )
        self._ready: dict[tuple[Likelihood, type, bool], _Ready] = {}
        self._exposures: dict[type, np.ndarray] = {}

    def __sizeof__(self) -> int:
        """Tells Dask that a shard is costly to move."""
        return sum(array.nbytes for array in (*self._layout, self._counts, self._exposure))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_ready": {}, "_exposures": {}}  # Addresses hold in one process only.

    def evaluate(self, point: Point) -> ShardSums:
        dtype: type = point.factors.dtype.type
        key = (point.likelihood, dtype, point.valued)
        run, addresses = self._ready.get(key) or self._prepare(*key)
        gradient = np.zeros(point.factors.shape, point.factors.dtype)
        sums = np.zeros(BY_PARAMETERS + len(point.parameters))
        run(point.factors, gradient, point.rank, *self._layout, addresses, point.parameters, sums)
        if self.closed_form:
            rates = add_all_rates(dtype)(point.factors, gradient, self._spans)
            sums[VALUE] += rates - sums[RATE_SUM] + RATE_SHIFT * self._unlisted
        return ShardSums(sums, gradient)

    def _prepare(self, likelihood: Likelihood, dtype: type, valued: bool) -> _Ready:
        exposure = self._exposures.setdefault(dtype, self._exposure.astype(dtype, copy=False))
        address = likelihood_pass(Variant(likelihood, dtype, *self._flags, valued))[0]
        ready = kernel(self.dense, dtype), (address, self._counts.ctypes.data, exposure.ctypes.data)
        return self._ready.setdefault((likelihood, dtype, valued), ready)

    def _dense(self, coords: Sequence[np.ndarray], sizes: list[int], split: int) -> Arrange:
        rows, columns = math.prod(sizes[:split]), math.prod(sizes[split:])
        padded = _round_up(rows, TILE_ROWS), _round_up(columns, 2)
        sides = unravel(np.arange(rows), sizes[:split]), unravel(np.arange(columns), sizes[split:])
        self._layout: tuple[np.ndarray, ...] = self._tables(*sides, padded)
        places = cell_keys(coords, sizes)

        def arrange(listed: np.ndarray, rest: float, padding: float) -> np.ndarray:
            plain = np.full(rows * columns, rest, listed.dtype)
            plain[places] = listed
            whole = np.full(padded, padding, listed.dtype)
            whole[:rows, :columns] = plain.reshape(rows, columns)
            return whole.reshape(-1, TILE_ROWS, padded[1]).swapaxes(1, 2).copy()

        return arrange

    def _sparse(self, coords: np.ndarray, sizes: list[int]) -> Arrange:
        cells = coords.shape[1]
        split = squarest_split(sizes, cells)
        row, row_coords = _number(coords[:split], sizes[:split])
        column, column_coords = _number(coords[split:], sizes[split:])
        by_row = np.argsort(row, kind="stable")

        # Neighbours share a row, and would queue to update its gradient. Weaving each block from
        # strands that lie far apart lets the updates overlap.
        padded = _round_up(cells, VECTOR_BYTES // 4)
        whole = padded // BLOCK_CELLS * BLOCK_CELLS
        slots = np.arange(padded)
        woven = [
            slots[:whole].reshape(-1, BLOCK_CELLS // _STRANDS, _STRANDS).transpose(0, 2, 1).ravel(),
            slots[whole:].reshape(-1, _STRANDS).T.ravel(),
        ]
        places = np.empty(cells, np.int64)
        places[by_row] = np.concatenate(woven)[:cells]

        starts = np.arange(0, cells, BLOCK_CELLS)
        tops, bottoms = row[by_row[starts]], row[by_row[(starts + BLOCK_CELLS).clip(max=cells) - 1]]
        blocks = np.stack([(padded - starts).clip(max=BLOCK_CELLS), tops, bottoms - tops + 1], 1)
        rows_at = np.zeros(padded, np.uint16)
        rows_at[places] = (row - tops[places // BLOCK_CELLS]) * LANES
        columns_at = np.full(padded, column_coords.shape[1] * LANES, np.uint32)
        columns_at[places] = column * LANES
        lengths = row_coords.shape[1], column_coords.shape[1] + 1
        self._layout = (
            *self._tables(row_coords, column_coords, lengths),
            blocks,
            rows_at,
            columns_at,
        )

        def arrange(listed: np.ndarray, rest: float, padding: float) -> np.ndarray:
            whole = np.full(padded, padding, listed.dtype)
            whole[places] = listed
            return whole

        return arrange

    def _tables(
        self, rows: np.ndarray, columns: np.ndarray, lengths: tuple[int, int]
    ) -> tuple[np.ndarray, ...]:
        sides = (rows + self._offsets[: len(rows)], columns + self._offsets[len(rows) :])
        tables = [
            np.full((len(s), n), self._zero_row * LANES, np.uint32)
            for s, n in zip(sides, lengths, strict=True)
        ]
        for table, side in zip(tables, sides, strict=True):
            table[:, : side.shape[1]] = side * LANES
        return tuple(tables)


def _dense_work(sizes: list[int], split: int) -> float:
    """In cells. Each row and each column costs as much as a run of them."""
    rows, columns = _round_up(math.prod(sizes[:split]), TILE_ROWS), math.prod(sizes[split:])
    return rows * columns + 25 * rows + 80 * columns


def _number(coords: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct columns of `coords` in C order: each one's number, and the columns."""
    keys, span = cell_keys(coords, sizes), math.prod(sizes)
    if span > 4 * len(keys):
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        return numbers, coords[:, firsts]
    present = np.zeros(span, bool)
    present[keys] = True
    return (np.cumsum(present) - 1)[keys], unravel(np.flatnonzero(present), sizes)


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step
