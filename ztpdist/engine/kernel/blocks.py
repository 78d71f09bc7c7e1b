"""The blocked objective and gradient, for dense and for sparse cells.

Both kernels see the tensor as a matrix. A row is one index in each leading mode, a column one in
each of the others, and a rate is the dot product of two products of factor rows. Order and rank
are therefore ordinary loop bounds, and nothing is recompiled for them.

A block fits the first-level cache and takes three passes: rates, likelihood, gradient.

`factors` and `gradient` have shape (groups, indices, LANES): the stacked factors, with their
components in zero-padded groups of LANES. A table has a line for each mode on its side, with the
offset into a group of the factor row that each matrix row or column uses.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np

from ztpdist.engine.kernel.compiling import compiled
from ztpdist.engine.kernel.likelihood_pass import run_pass
from ztpdist.engine.kernel.simd import broadcast, eight_dots, load, store, total

LANES = 8
TILE_ROWS, TILE_COLUMNS = 64, 64
BLOCK_CELLS = 2048

Array = np.ndarray


@numba.njit(error_model="numpy")
def _expand(factors: Array, table: Array, first: int, count: int, products: Array) -> None:
    """Multiply out the factor rows of `count` table entries."""
    for group in range(len(factors)):
        source, target = group * factors.shape[1] * LANES, group * products.shape[1] * LANES
        for entry in range(count):
            at = np.uint64(first + entry)
            product = load(factors, source + table[0, at], LANES)
            for mode in range(1, len(table)):
                product = product * load(factors, source + table[mode, at], LANES)
            store(products, target + entry * LANES, product)


@numba.njit(error_model="numpy")
def _contract(
    factors: Array, table: Array, first: int, count: int, by_products: Array, gradient: Array
) -> None:
    """The chain rule through `_expand`."""
    for group in range(len(factors)):
        target, source = group * factors.shape[1] * LANES, group * by_products.shape[1] * LANES
        for entry in range(count):
            at = np.uint64(first + entry)
            before = load(by_products, source + entry * LANES, LANES)
            for mode in range(len(table)):
                term = before
                for later in range(mode + 1, len(table)):
                    term = term * load(factors, target + table[later, at], LANES)
                row = target + table[mode, at]
                store(gradient, row, load(gradient, row, LANES) + term)
                before = before * load(factors, row, LANES)


def _dense(
    factors: Array,
    gradient: Array,
    rank: int,
    row_table: Array,
    column_table: Array,
    counts: Array,
    exposure: Array,
    likelihood: int,
    settings: Array,
    sums: Array,
) -> None:
    """`counts` has the layout (tiles of rows, columns, TILE_ROWS)."""
    groups, columns, dtype = len(factors), column_table.shape[1], factors.dtype
    right = np.empty((groups, columns, LANES), dtype)
    by_right = np.zeros((groups, columns, LANES), dtype)
    left = np.zeros((groups, TILE_ROWS, LANES), dtype)
    turned = np.empty((rank, TILE_ROWS), dtype)
    by_turned = np.empty((rank, TILE_ROWS), dtype)
    block = np.empty(TILE_COLUMNS * TILE_ROWS, dtype)
    _expand(factors, column_table, 0, columns, right)

    for top in range(0, row_table.shape[1], TILE_ROWS):
        _expand(factors, row_table, top, TILE_ROWS, left)
        for r in range(rank):
            for row in range(TILE_ROWS):
                turned[r, row] = left[r // LANES, row, r % LANES]
                by_turned[r, row] = 0

        for start in range(0, columns, TILE_COLUMNS):
            width = min(TILE_COLUMNS, columns - start)
            for column in range(width):
                at = (start + column) * LANES
                rates = broadcast(right, at, TILE_ROWS) * load(turned, 0, TILE_ROWS)
                for r in range(1, rank):
                    scale = broadcast(
                        right, at + r // LANES * columns * LANES + r % LANES, TILE_ROWS
                    )
                    rates = rates + scale * load(turned, r * TILE_ROWS, TILE_ROWS)
                store(block, column * TILE_ROWS, rates)

            first = top * columns + start * TILE_ROWS
            run_pass(likelihood, block, counts, exposure, first, width * TILE_ROWS, settings, sums)

            for r in range(rank):
                at = (r // LANES * columns + start) * LANES + r % LANES
                by_rows = load(by_turned, r * TILE_ROWS, TILE_ROWS)
                for column in range(width):
                    scale = broadcast(right, at + column * LANES, TILE_ROWS)
                    by_rows = by_rows + scale * load(block, column * TILE_ROWS, TILE_ROWS)
                store(by_turned, r * TILE_ROWS, by_rows)
                rows = load(turned, r * TILE_ROWS, TILE_ROWS)
                for column in range(width):
                    by_column = total(rows * load(block, column * TILE_ROWS, TILE_ROWS))
                    by_right[r // LANES, np.uint64(start + column), r % LANES] += by_column

        for r in range(rank):
            for row in range(TILE_ROWS):
                left[r // LANES, row, r % LANES] = by_turned[r, row]
        _contract(factors, row_table, top, TILE_ROWS, left, gradient)
    _contract(factors, column_table, 0, columns, by_right, gradient)


def _sparse(
    factors: Array,
    gradient: Array,
    row_table: Array,
    column_table: Array,
    blocks: Array,
    rows_at: Array,
    columns_at: Array,
    counts: Array,
    exposure: Array,
    likelihood: int,
    settings: Array,
    sums: Array,
) -> None:
    """A line of `blocks` is a block's number of cells, its first row and its number of rows.

    `rows_at` and `columns_at` give each cell's offsets among its block's rows and all columns.
    """
    groups, columns, dtype = len(factors), column_table.shape[1], factors.dtype
    right = np.empty((groups, columns + 1, LANES), dtype)
    by_right = np.zeros((groups, columns + 1, LANES), dtype)
    right[:, columns] = 0  # The column of the cells that pad the last block.
    left = np.empty((groups, BLOCK_CELLS, LANES), dtype)
    by_left = np.empty((groups, BLOCK_CELLS, LANES), dtype)
    block = np.empty(BLOCK_CELLS, dtype)
    zero = load(by_right, 0, LANES)
    _expand(factors, column_table, 0, columns, right)

    for index in range(len(blocks)):
        cells, top, rows = blocks[index, 0], blocks[index, 1], blocks[index, 2]
        first = index * BLOCK_CELLS
        _expand(factors, row_table, top, rows, left)
        for group in range(groups):
            lefts, rights = left[group], right[group]
            for cell in range(0, cells, LANES):
                rates = eight_dots(lefts, rights, rows_at, columns_at, first + cell)
                store(block, cell, rates + load(block, cell, LANES) if group else rates)

        run_pass(likelihood, block, counts, exposure, first, cells, settings, sums)

        for group in range(groups):
            lefts, rights = left[group], right[group]
            by_lefts, by_rights = by_left[group], by_right[group]
            for row in range(rows):
                store(by_lefts, row * LANES, zero)
            for cell in range(cells):
                row, column = rows_at[np.uint64(first + cell)], columns_at[np.uint64(first + cell)]
                slope = broadcast(block, cell, LANES)
                by_row = load(by_lefts, row, LANES) + slope * load(rights, column, LANES)
                by_column = load(by_rights, column, LANES) + slope * load(lefts, row, LANES)
                store(by_lefts, row, by_row)
                store(by_rights, column, by_column)
        _contract(factors, row_table, top, rows, by_left, gradient)
    _contract(factors, column_table, 0, columns, by_right, gradient)


@cache
def kernel(dense: bool, dtype: type) -> Callable[..., None]:
    def array(element: Any, dimensions: int, readonly: bool = True) -> Any:
        return numba.types.Array(numba.from_dtype(np.dtype(element)), dimensions, "C", readonly)

    table, cells = array(np.uint32, 2), array(dtype, 1)
    head = (array(dtype, 3), array(dtype, 3, readonly=False))
    tail = (cells, cells, numba.intp, array(float, 1), array(float, 1, readonly=False))
    if dense:
        function = compiled(_dense, *head, numba.intp, table, table, *tail)
    else:
        layout = (array(np.int64, 2), array(np.uint16, 1), array(np.uint32, 1))
        function = compiled(_sparse, *head, table, table, *layout, *tail)
    return function
