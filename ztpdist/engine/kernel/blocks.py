"""The blocked objective and gradient, for dense and for sparse cells.

Both kernels see the tensor as a matrix. A row is one index in each leading mode, a column one in
each of the others, and a rate is the dot product of two products of factor rows. Order and rank
are therefore ordinary loop bounds, and nothing is recompiled for them.

A block fits the first-level cache and takes three passes: rates, likelihood, gradient.

`factors` and `gradient` have shape (groups, indices, LANES): the stacked factors, with their
components in zero-padded groups of LANES. A table has a line for each mode on its side, with the
offset into a group of the factor row that each matrix row or column uses.
"""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from ztpdist.engine.kernel.compiling import REGISTER_BYTES, array, compiled, helper
from ztpdist.engine.kernel.likelihood_pass import run_pass
from ztpdist.engine.kernel.simd import (
    add_products,
    aligned,
    broadcast,
    eight_dots,
    fetch,
    fill,
    load,
    store,
    total,
    transpose,
    widened,
    zeros,
)

LANES = 8  # Singles in a register of 32 bytes.
REGISTER = REGISTER_BYTES // 4
TILE_ROWS, TILE_COLUMNS = 4 * REGISTER, 50  # Such a block fits the first-level cache.
BLOCK_CELLS = 2048  # So does this, and its offsets fit 16 bits.
SPARE = REGISTER
"""Scratch arrays are this much longer than needed, so that they can start on a cache line."""

Array = np.ndarray


@helper
def _expand(factors: Array, table: Array, first: int, count: int, products: Array) -> None:
    """Multiply out the factor rows of `count` table entries, one line of the table at a time.

    `products` has the layout (lines, groups, count, LANES), with the last line's first.
    """
    groups, lines = len(factors), len(table)
    for group in range(groups):
        source = group * factors.shape[1] * LANES
        for line in range(lines):
            at = line * table.shape[1] + first
            target = ((lines - 1 - line) * groups + group) * count * LANES
            for entry in range(count):
                row = load(factors, source + fetch(table, at + entry), LANES)
                if line:
                    row = row * load(products, target + (groups * count + entry) * LANES, LANES)
                store(products, target + entry * LANES, row)


@helper
def _contract(
    factors: Array,
    table: Array,
    first: int,
    count: int,
    products: Array,
    by: Array,
    gradient: Array,
) -> None:
    """The chain rule through `_expand`. It spends `by`, of layout (groups, count, LANES)."""
    groups, lines = len(factors), len(table)
    for group in range(groups):
        base, source = group * factors.shape[1] * LANES, group * count * LANES
        for line in range(lines - 1, 0, -1):
            at = line * table.shape[1] + first
            earlier = (lines - line) * groups * count * LANES + source
            for entry in range(count):
                row = base + fetch(table, at + entry)
                slope = load(by, source + entry * LANES, LANES)
                others = load(products, earlier + entry * LANES, LANES)
                store(by, source + entry * LANES, slope * load(factors, row, LANES))
                store(gradient, row, load(gradient, row, LANES) + slope * others)
        # Neighbours share their first index, and would queue to update its row in memory.
        row = base + fetch(table, first)
        pending = load(gradient, row, LANES)
        for entry in range(count):
            if base + fetch(table, first + entry) != row:
                store(gradient, row, pending)
                row = base + fetch(table, first + entry)
                pending = load(gradient, row, LANES)
            pending = pending + load(by, source + entry * LANES, LANES)
        store(gradient, row, pending)


def _dense(
    factors: Array,
    gradient: Array,
    rank: int,
    row_table: Array,
    column_table: Array,
    addresses: tuple[int, int, int],
    parameters: Array,
    sums: Array,
) -> None:
    """The cells have the layout (tiles of rows, columns, TILE_ROWS), with columns in pairs."""
    groups, columns, dtype = len(factors), column_table.shape[1], factors.dtype
    width, wide = groups * LANES, groups * LANES * TILE_ROWS
    right = np.empty(len(column_table) * width * columns, dtype)
    by_right = np.zeros(width * columns, dtype)
    left, by_left = np.empty(len(row_table) * wide, dtype), np.empty(wide, dtype)
    # The rows of a tile lie along the lanes. So does `spread`, which is by_right not yet summed.
    turned, by_turned, block = 0, wide, 2 * wide
    spread = block + TILE_COLUMNS * TILE_ROWS
    scratch = aligned(np.zeros(spread + rank * columns * REGISTER + SPARE, dtype))
    _expand(factors, column_table, 0, columns, right)

    for top in range(0, row_table.shape[1], TILE_ROWS):
        _expand(factors, row_table, top, TILE_ROWS, left)
        for at in range(0, wide, LANES * LANES):
            corner = at // (LANES * TILE_ROWS) * LANES * TILE_ROWS + at // LANES % TILE_ROWS
            transpose(left, at, LANES, scratch, turned + corner, TILE_ROWS)
        for r in range(rank):
            store(scratch, by_turned + r * TILE_ROWS, zeros(scratch, TILE_ROWS))

        for start in range(0, columns, TILE_COLUMNS):
            count = min(TILE_COLUMNS, columns - start)
            for column in range(0, count, 2):
                one = two = zeros(scratch, TILE_ROWS)
                for r in range(rank):
                    at = ((r >> 3) * columns + start + column) * LANES + (r & 7)
                    rows = load(scratch, turned + r * TILE_ROWS, TILE_ROWS)
                    one = one + broadcast(right, at, TILE_ROWS) * rows
                    two = two + broadcast(right, at + LANES, TILE_ROWS) * rows
                store(scratch, block + column * TILE_ROWS, one)
                store(scratch, block + (column + 1) * TILE_ROWS, two)

            first = top * columns + start * TILE_ROWS
            run_pass(addresses, scratch, block, first, count * TILE_ROWS, parameters, sums)

            for r in range(rank):
                at = ((r >> 3) * columns + start) * LANES + (r & 7)
                own = spread + (r * columns + start) * REGISTER
                rows = load(scratch, turned + r * TILE_ROWS, TILE_ROWS)
                by_rows = load(scratch, by_turned + r * TILE_ROWS, TILE_ROWS)
                for column in range(count):
                    slopes = load(scratch, block + column * TILE_ROWS, TILE_ROWS)
                    by_rows = by_rows + broadcast(right, at + column * LANES, TILE_ROWS) * slopes
                    so_far = load(scratch, own + column * REGISTER, REGISTER)
                    store(scratch, own + column * REGISTER, add_products(so_far, rows, slopes))
                store(scratch, by_turned + r * TILE_ROWS, by_rows)

        for at in range(0, wide, LANES * LANES):
            corner = at // (LANES * TILE_ROWS) * LANES * TILE_ROWS + at // LANES % TILE_ROWS
            transpose(scratch, by_turned + corner, TILE_ROWS, by_left, at, LANES)
        _contract(factors, row_table, top, TILE_ROWS, left, by_left, gradient)

    for r in range(rank):
        for column in range(columns):
            by_column = total(load(scratch, spread + (r * columns + column) * REGISTER, REGISTER))
            by_right[((r >> 3) * columns + column) * LANES + (r & 7)] = by_column
    _contract(factors, column_table, 0, columns, right, by_right, gradient)


def _sparse(
    factors: Array,
    gradient: Array,
    rank: int,
    row_table: Array,
    column_table: Array,
    blocks: Array,
    rows_at: Array,
    columns_at: Array,
    addresses: tuple[int, int, int],
    parameters: Array,
    sums: Array,
) -> None:
    """A line of `blocks` is a block's number of cells, its first row and its number of rows.

    `rows_at` and `columns_at` give each cell's offsets among its block's rows and all columns.
    """
    groups, columns, dtype = len(factors), column_table.shape[1], factors.dtype
    width = groups * LANES
    right = aligned(np.empty(len(column_table) * width * columns + SPARE, dtype))
    by_right = aligned(np.zeros(width * columns + SPARE, dtype))
    left = aligned(np.empty(len(row_table) * width * BLOCK_CELLS + SPARE, dtype))
    by_left = aligned(np.empty(width * BLOCK_CELLS + SPARE, dtype))
    block = aligned(np.empty(BLOCK_CELLS + SPARE, dtype))
    _expand(factors, column_table, 0, columns, right)

    for index in range(len(blocks)):
        cells, top, rows = blocks[index, 0], blocks[index, 1], blocks[index, 2]
        first = index * BLOCK_CELLS
        _expand(factors, row_table, top, rows, left)
        for group in range(groups):
            lefts, rights = group * rows * LANES, group * columns * LANES
            for cell in range(0, cells, LANES):
                rates = eight_dots(left, right, rows_at, columns_at, lefts, rights, first + cell)
                store(block, cell, rates + load(block, cell, LANES) if group else rates)

        run_pass(addresses, block, 0, first, cells, parameters, sums)

        for row in range(groups * rows):
            store(by_left, row * LANES, zeros(by_left, LANES))
        for group in range(groups):
            lefts, rights = group * rows * LANES, group * columns * LANES
            for cell in range(cells):
                row = lefts + fetch(rows_at, first + cell)
                column = rights + fetch(columns_at, first + cell)
                slope = broadcast(block, cell, LANES)
                by_row = load(by_left, row, LANES) + slope * load(right, column, LANES)
                by_column = load(by_right, column, LANES) + slope * load(left, row, LANES)
                store(by_left, row, by_row)
                store(by_right, column, by_column)
        _contract(factors, row_table, top, rows, left, by_left, gradient)
    _contract(factors, column_table, 0, columns, right, by_right, gradient)


def _add_all_rates(factors: Array, gradient: Array, spans: Array) -> float:
    """Return the sum of the rates in a box, and add its gradient. `spans` has each mode's rows.

    That sum is a product of column sums, so the zeros of a sparse tensor need no visit.
    """
    whole, sums = 0.0, np.empty((len(spans), LANES))
    others = np.empty(LANES, gradient.dtype)
    for group in range(len(factors)):
        base = group * factors.shape[1]
        for mode in range(len(spans)):
            column = fill(0.0, LANES)
            for row in range(base + spans[mode, 0], base + spans[mode, 1]):
                column = column + widened(load(factors, row * LANES, LANES))
            store(sums, mode * LANES, column)
        for mode in range(len(spans)):
            for lane in range(LANES):
                product = 1.0
                for other in range(len(spans)):
                    product *= 1.0 if other == mode else sums[other, lane]
                others[lane] = product
                whole += 0.0 if mode else product * sums[0, lane]
            slope = load(others, 0, LANES)
            for row in range(base + spans[mode, 0], base + spans[mode, 1]):
                store(gradient, row * LANES, load(gradient, row * LANES, LANES) + slope)
    return whole


@cache
def add_all_rates(dtype: type) -> Callable[[Array, Array, Array], float]:
    types = array(dtype, 3), array(dtype, 3, writable=True), array(np.int64, 2)
    return compiled(_add_all_rates, *types)


@cache
def kernel(dense: bool, dtype: type) -> Callable[..., None]:
    table = array(np.uint32, 2)
    head = (array(dtype, 3), array(dtype, 3, writable=True), numba.intp, table, table)
    tail = (numba.types.UniTuple(numba.intp, 3), array(float), array(float, writable=True))
    if dense:
        return compiled(_dense, *head, *tail)
    return compiled(_sparse, *head, array(np.int64, 2), array(np.uint16), array(np.uint32), *tail)
