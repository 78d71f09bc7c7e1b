"""One step of L-BFGS within a box, from an initial matrix with a block for each row of variables.

Rows lie side by side in tiles, one to a lane, so variables have the shape (tiles, width, TILE) and
blocks (tiles, width, width, TILE). Blocks are kept *swept* on the variables that are free: that
part of a block then holds its inverse, and one variable is fixed or freed by one more sweep.
"""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from ztpdist.engine.kernel.compiling import array, compiled, helper
from ztpdist.engine.kernel.simd import (
    Simd,
    aligned,
    broadcast,
    fetch,
    fill,
    greater,
    lesser,
    load,
    store,
    total,
    zeros,
)

TILE = 8  # Doubles in a cache line.

Array = np.ndarray


def on_cache_line(shape: tuple[int, ...]) -> Array:
    """Zeros. A vector that straddles two cache lines takes twice as long to load."""
    spare = np.zeros(math.prod(shape) + TILE)
    return spare[-spare.ctypes.data // 8 % TILE :][: math.prod(shape)].reshape(shape)


@helper
def _sweep(blocks: Array, free: Array, tile: int, k: int, chosen: Simd) -> None:
    """Fix variable k if it is free, or free it, in the lanes where `chosen` is 1."""
    width, one = blocks.shape[1], fill(1.0, TILE)
    pivots = (tile * width + k) * width * TILE
    diagonal = load(blocks, pivots + k * TILE, TILE)
    inverse = chosen / diagonal
    for r in range(width):
        row = (tile * width + r) * width * TILE
        if r != k:
            own = load(blocks, row + k * TILE, TILE)
            for s in range(0, width * TILE, TILE):
                share = own * inverse * load(blocks, pivots + s, TILE)
                store(blocks, row + s, load(blocks, row + s, TILE) - share)
            store(blocks, row + k * TILE, own * (one - chosen - inverse))
    for s in range(pivots, pivots + width * TILE, TILE):
        store(blocks, s, load(blocks, s, TILE) * (one - chosen + inverse))
    store(blocks, pivots + k * TILE, inverse + (one - chosen) * diagonal)
    was = load(free, (tile * width + k) * TILE, TILE)
    store(free, (tile * width + k) * TILE, was + chosen * (one - was - was))


@helper
def _solve(blocks: Array, free: Array, given: Array, out: Array) -> None:
    width = blocks.shape[1]
    for first in range(0, len(blocks) * width * TILE, width * TILE):
        for s in range(first, first + width * TILE, TILE):
            store(given, s, load(given, s, TILE) * load(free, s, TILE))
        for r in range(first, first + width * TILE, TILE):
            row = zeros(out, TILE)
            for s in range(0, width * TILE, TILE):
                row = row + load(blocks, r * width + s, TILE) * load(given, first + s, TILE)
            store(out, r, row * load(free, r, TILE))


@helper
def _shift(vector: Array, amount: float, rows: Array, along: int, against: int) -> float:
    """Add `amount` of one row to a vector, and return its dot product with another."""
    size, dot, times = rows.shape[1], zeros(vector, TILE), fill(amount, TILE)
    for at in range(0, size, TILE):
        moved = load(vector, at, TILE) + times * load(rows, along * size + at, TILE)
        store(vector, at, moved)
        dot = dot + moved * load(rows, against * size + at, TILE)
    return total(dot)


@helper
def _precondition(
    blocks: Array, free: Array, ties: Array, modes: Array, coupling: Array, given: Array, out: Array
) -> None:
    """Woodbury's identity: see `engine.curvature`. `given` is spent."""
    _solve(blocks, free, given, out)
    if not len(coupling):
        return
    width, size = blocks.shape[1], len(free)
    sums, pulls = aligned(np.zeros((len(coupling) + 1) * TILE)), np.zeros(coupling.shape[1])
    for tile in range(len(modes)):
        first, corner = tile * width * TILE, fetch(modes, tile) * width * width
        for r in range(width):
            moved = load(out, first + r * TILE, TILE) * load(ties, size + first + r * TILE, TILE)
            for a in range(width):
                at = (corner + r * width + a) * TILE
                store(sums, at, load(sums, at, TILE) + moved * load(ties, first + a * TILE, TILE))
    for k in range(len(coupling)):
        _shift(pulls, total(load(sums, k * TILE, TILE)), coupling, k, k)
    for tile in range(len(modes)):
        first, corner = tile * width * TILE, fetch(modes, tile) * width * width
        for r in range(width):
            pull, at = zeros(out, TILE), first + r * TILE
            for a in range(width):
                weight = broadcast(pulls, corner + r * width + a, TILE)
                pull = pull + weight * load(ties, first + a * TILE, TILE)
            store(given, at, load(given, at, TILE) - pull * load(ties, size + at, TILE))
    _solve(blocks, free, given, out)


def _step(
    blocks: Array,
    free: Array,
    ties: Array,
    modes: Array,
    coupling: Array,
    box: Array,
    history: Array,
    products: Array,
    pairs: int,
    length: float,
    reach: float,
    point: Array,
    gradient: Array,
    trial: Array,
) -> float:
    """Fill `trial`, and return the gradient's dot product with the way there.

    `history` is a ring of (step, change of gradient) pairs, of which `pairs` were ever added. A row
    of `products` has a pair's s'y, and its y'Py or 0 if that is still to be found. No variable
    moves further than `reach`.
    """
    width, size, memory = blocks.shape[1], len(point), len(products)
    work, way = aligned(np.zeros(size + TILE)), aligned(np.zeros(size + TILE))
    amounts, zero, one = np.zeros(memory), fill(0.0, TILE), fill(1.0, TILE)
    for tile in range(len(blocks)):
        for k in range(width):
            at = (tile * width + k) * TILE
            x, slope, was = load(point, at, TILE), load(gradient, at, TILE), load(free, at, TILE)
            can_fall = greater(load(box, at, TILE) < x, slope < zero)
            can_rise = greater(x < load(box, size + at, TILE), zero < slope)
            change = (can_fall * can_rise - was) * (one - was - was)
            if total(change):
                _sweep(blocks, free, tile, k, change)

    newest, kept = (pairs - 1) % memory, min(pairs, memory)
    if kept and products[newest, 1] == 0:
        _shift(work, 1.0, history, 2 * newest + 1, newest)
        _precondition(blocks, free, ties, modes, coupling, work, way)
        products[newest, 1] = _shift(way, 0.0, history, newest, 2 * newest + 1)
    curved, expected = 1e-300, 1e-300
    for age in range(min(kept, 3)):
        curved += products[(newest - age) % memory, 0]
        expected += products[(newest - age) % memory, 1]

    for at in range(0, size, TILE):
        store(work, at, load(gradient, at, TILE) * load(free, at, TILE))
    amount, last = 0.0, newest
    for age in range(kept):
        k = (newest - age) % memory
        amount = amounts[k] = _shift(work, -amount, history, 2 * last + 1, 2 * k) / products[k, 0]
        last = k
    _shift(work, -amount, history, 2 * last + 1, last)
    _precondition(blocks, free, ties, modes, coupling, work, way)
    scale, amount = curved / expected, 0.0  # `way` holds the direction over this scale.
    for age in range(kept - 1, -1, -1):
        k = (newest - age) % memory
        dot = _shift(way, amount, history, 2 * last, 2 * k + 1)
        amount, last = amounts[k] / scale - dot / products[k, 0], k
    _shift(way, amount, history, 2 * last, last)

    slopes, stride, limit = zero, fill(-length * scale, TILE), fill(reach, TILE)
    for tile in range(len(blocks)):
        first, last = tile * width * TILE, (tile + 1) * width * TILE
        for at in range(first, last, TILE):
            move = lesser(greater(stride * load(way, at, TILE), zero - limit), limit)
            store(trial, at, load(point, at, TILE) + move * load(free, at, TILE))
        # Where a variable stops at its bound, the rest of its row makes up for it.
        k = 0
        while k < width:
            at = first + k * TILE
            x = load(trial, at, TILE)
            inside = lesser(greater(x, load(box, at, TILE)), load(box, size + at, TILE))
            stops = ((x < inside) + (inside < x)) * load(free, at, TILE)
            if total(stops):
                push = stops * (inside - x) / load(blocks, at * width + k * TILE, TILE)
                for r in range(first, last, TILE):
                    share = load(free, r, TILE) * load(blocks, r * width + k * TILE, TILE)
                    store(trial, r, load(trial, r, TILE) + push * share)
                _sweep(blocks, free, tile, k, stops)
                k = -1
            store(trial, at, inside)
            k += 1
        for at in range(first, last, TILE):
            move = load(trial, at, TILE) - load(point, at, TILE)
            slopes = slopes + move * load(gradient, at, TILE)
    return total(slopes)


@cache
def step() -> Callable[..., float]:
    line, table = array(float, 1, writable=True), array(float, 2, writable=True)
    curvature = (array(float, 4, writable=True), line, table, array(np.uint32), table)
    numbers = (numba.intp, numba.float64, numba.float64)
    return compiled(_step, *curvature, table, table, table, *numbers, line, line, line)
