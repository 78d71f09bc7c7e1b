"""A slab of the tensor, laid out for a kernel: what one thread or one Dask worker evaluates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.blocks import BLOCK_CELLS, LANES, TILE_ROWS, kernel
from ztpdist.engine.kernel.likelihood_pass import (
    BY_PARAMETERS,
    RATE_SUM,
    UNUSED,
    VALUE,
    VECTOR_BYTES,
    likelihood_pass,
)
from ztpdist.model.cp import squarest_split
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood

DENSE_ABOVE = 0.45
"""The share of a slab's cells that must be listed for a visit to all of them to be faster."""

_STRANDS = 32


@dataclass(frozen=True)
class Point:
    """Where to evaluate. This is all that travels to a worker."""

    likelihood: Likelihood
    parameters: tuple[float, ...]
    rank: int
    factors: np.ndarray

    @classmethod
    def at(
        cls, stack: np.ndarray, likelihood: Likelihood, parameters: Sequence[float], dtype: type
    ) -> Point:
        indices, rank = stack.shape
        factors = np.zeros((-(-rank // LANES), indices, LANES), dtype)
        for group, target in enumerate(factors):
            columns = stack[:, group * LANES : (group + 1) * LANES]
            target[:, : columns.shape[1]] = columns
        return cls(likelihood, tuple(parameters), rank, factors)


class Partial(NamedTuple):
    """A shard's sums (see `likelihood_pass`), and its gradient in the layout of `Point.factors`."""

    sums: np.ndarray
    gradient: np.ndarray


class Shard:
    """The cells of `slab`, which starts at index `start` of mode `lead` in a tensor of `shape`.

    In a sparse layout, unlisted zeros are never visited: together they cost the sum of their
    rates, which comes from column sums. That is Poisson's cost; `usable` serves the others.
    """

    def __init__(self, slab: Counts, shape: Sequence[int], lead: int, start: int) -> None:
        if not slab.rest_is_zero or slab.unknown > slab.zeros:
            slab = slab.with_rest_listed()
        modes = [lead, *(mode for mode in range(len(shape)) if mode != lead)]
        sizes = [slab.shape[mode] for mode in modes]
        firsts = np.cumsum([0, *shape])[modes]
        firsts[0] += start
        self.spans = [slice(first, first + size) for first, size in zip(firsts, sizes, strict=True)]
        self._offsets = firsts[:, None]

        codes = slab.values
        self.trusting = slab.trusted is not None
        if slab.trusted is not None:
            codes = np.where(slab.trusted, -1 - codes, codes)
        coords = slab.coords if lead == 0 else slab.coords[modes]
        split = squarest_split(sizes)
        padded = _round_up(math.prod(sizes[:split]), TILE_ROWS) * math.prod(sizes[split:])
        self.dense = len(codes) > DENSE_ABOVE * padded
        self.closed_form = slab.rest_is_zero and not self.dense
        self._unlisted = float(slab.size - len(codes))
        if self.dense:
            places, blank = self._lay_out_dense(coords, sizes, split, slab.rest_is_zero)
        else:
            places, blank = self._lay_out_sparse(coords, sizes)

        exact_in_single = not np.any(slab.values >= 2**24)
        counts = blank if exact_in_single else blank.astype(float)
        counts[places] = codes
        self.exposed = slab.exposure is not None
        exposure = np.ones(len(counts) if self.exposed else 0)
        if self.exposed:
            exposure[places] = slab.exposure
        self._cells = (counts, exposure)
        self._cells_by_dtype: dict[type, list[np.ndarray]] = {}

    def __sizeof__(self) -> int:
        """Tells Dask that a shard is costly to move."""
        return sum(array.nbytes for array in (*self._layout, *self._cells))

    def evaluate(self, point: Point) -> Partial:
        dtype: Any = point.factors.dtype.type
        if dtype not in self._cells_by_dtype:
            self._cells_by_dtype[dtype] = [a.astype(dtype, copy=False) for a in self._cells]
        gradient = np.zeros_like(point.factors)
        sums = np.zeros(BY_PARAMETERS + len(point.parameters))
        kernel(self.dense, dtype)(
            point.factors,
            gradient,
            *((point.rank,) if self.dense else ()),
            *self._layout,
            *self._cells_by_dtype[dtype],
            likelihood_pass(
                point.likelihood, dtype, self.exposed, self.trusting, self.closed_form
            ).address,
            np.array(point.parameters, float),
            sums,
        )
        if self.closed_form:
            unlisted = self._add_all_rates(point.factors, gradient) - sums[RATE_SUM]
            sums[VALUE] += unlisted + RATE_SHIFT * self._unlisted
        return Partial(sums, gradient)

    def _add_all_rates(self, factors: np.ndarray, gradient: np.ndarray) -> float:
        """Return the sum of the slab's rates, and add its gradient."""
        sums = [np.einsum("gil->gl", factors[:, span], dtype=float) for span in self.spans]
        for mode, span in enumerate(self.spans):
            others = math.prod(sums[:mode] + sums[mode + 1 :])
            gradient[:, span] += np.asarray(others, gradient.dtype)[:, None]
        return float(np.sum(math.prod(sums)))

    def _lay_out_dense(
        self, coords: np.ndarray, sizes: list[int], split: int, rest_is_zero: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = math.prod(sizes[:split]), math.prod(sizes[split:])
        all_rows = np.arange(_round_up(rows, TILE_ROWS)).clip(max=rows - 1)
        self._layout: tuple[np.ndarray, ...] = self._tables(
            unravel(all_rows, sizes[:split]), unravel(np.arange(columns), sizes[split:])
        )
        blank = np.full((len(all_rows) // TILE_ROWS, columns, TILE_ROWS), UNUSED, np.float32)
        if rest_is_zero:
            blank[:-1] = blank[-1, :, : (rows - 1) % TILE_ROWS + 1] = 0
        row = cell_keys(coords[:split], sizes[:split])
        column = cell_keys(coords[split:], sizes[split:])
        return (row // TILE_ROWS * (columns - 1) + column) * TILE_ROWS + row, blank.ravel()

    def _lay_out_sparse(self, coords: np.ndarray, sizes: list[int]) -> tuple[np.ndarray, ...]:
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
        self._layout = (*self._tables(row_coords, column_coords), blocks, rows_at, columns_at)
        return places, np.full(padded, UNUSED, np.float32)

    def _tables(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        sides = (rows + self._offsets[: len(rows)], columns + self._offsets[len(rows) :])
        return tuple((side * LANES).astype(np.uint32, order="C") for side in sides)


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
