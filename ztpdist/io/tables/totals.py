"""Labels and columns that are the sum of others, found by arithmetic.

A sum is believed if chance would seldom give it, or if its name says so too.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import arithmetic, columns, dates
from ztpdist.io.words import LIKE_A_TOTAL, MEAN, TOTAL

# How surprising a sum must be, as the log of the odds against chance.
_SURE, _DOUBTFUL = np.log(1000), np.log(100)
_GRID = 500_000


def total_rows(
    frame: pd.DataFrame,
    header: list[str],
    at_modes: list[int],
    at_others: list[int],
    values: np.ndarray,
    gone: np.ndarray,
    options: ReadOptions,
    notes: list[str],
) -> np.ndarray:
    """`gone`, and the rows that sum others along a mode or a column that is summed over."""
    coded = {at: columns.distinct(frame[at]) for at in at_modes if frame[at].dtype.kind != "M"}

    def context(
        without: int, rows: np.ndarray | slice = slice(None), kind: str = "u8"
    ) -> np.ndarray:
        """A number for each row's labels in the other modes."""
        return columns.hashed(frame.iloc[rows], sorted({*at_modes} - {without}), kind)

    for at in at_others:
        if (
            frame[at].dtype.kind != "M"
            and frame[at].iloc[:: len(frame) // 5000 + 1].nunique() < 1000
        ):
            coded[at] = columns.distinct(frame[at])
    out = gone.copy()
    for at, (codes, texts) in coded.items():
        if options.keeps(header[at]):
            continue
        grid, listed, order = _grid(codes, len(texts), partial(context, at), values, out)
        names = [texts[code] for code in order]
        found = order[sums(grid, names, options, notes, listed)].tolist()
        for code in (c for c, t in enumerate(texts) if TOTAL.fullmatch(t) and not options.keeps(t)):
            # It may hold more than is listed. But "total" is also a word that word counts have.
            sizes = np.nansum(values, axis=1)
            own, rest = sizes[(codes == code) & ~out], sizes[(codes != code) & ~out]
            if len(own) and len(rest) and own.sum() >= rest.max() > 0 and own.mean() >= rest.mean():
                found.append(code)
        if not found:
            continue
        rows = np.isin(codes, found) & ~out
        if at not in at_modes:  # A total is all there is of a cell that lists no parts.
            rows[rows] = pd.Index(context(at, rows)).isin(context(at, ~rows & ~out))
        if rows.any():
            shown = ", ".join(repr(texts[code]) for code in list(dict.fromkeys(found))[:10])
            notes.append(
                f"{rows.sum():,} rows whose {header[at] or 'name'} is {shown} are totals, "
                "and were left out. --keep reads them."
            )
        out |= rows
    return out


def sums(
    grid: np.ndarray,
    names: Sequence[str],
    options: ReadOptions,
    notes: list[str],
    listed: np.ndarray | None = None,
) -> list[int]:
    """The rows of `grid` that are sums of others, or their mean. NaN is unknown, and the order is
    the file's."""
    suppressed = bool(_bound(options))
    rows = np.flatnonzero(~np.isnan(grid).all(axis=1) | suppressed).tolist()
    grid = grid[:, :: grid.size // _GRID + 1] if listed is None and grid.shape[1] > 500 else grid
    means = [at for at in rows if MEAN.search(names[at]) and _may_go(names[at], options)]
    while True:  # Again with those that are only named like a mean, as they are parts.
        left = [at for at in rows if at not in means]
        found, doubtful = _sums_among(left, grid, names, options, listed, len(rows) < len(grid))
        parts = grid[[at for at in left if at not in found]]
        true = [at for at in means if _is_mean(grid[at], parts)]
        if true == means:
            break
        means = true
    notes += [
        f"{name!r} is the sum of others, or nearly, perhaps by chance, and was kept. "
        "If it is a total, leave it out with --ignore or --where."
        for name in sorted(doubtful)
    ]
    return found + means


def _bound(options: ReadOptions) -> int:
    return max((most for _, most in columns.bounds(options).values()), default=0)


def _may_go(name: str, options: ReadOptions) -> bool:
    return not (options.keeps(name) or dates.YEAR.fullmatch(name) or dates.is_date(name))


def _is_mean(row: np.ndarray, parts: np.ndarray) -> bool:
    if len(parts) < 2:
        return False
    mean = parts.mean(axis=0)
    return bool((mean > 2).any() and (np.abs(row - mean)[mean > 2] <= 1).all())


def _sums_among(
    left: list[int],
    grid: np.ndarray,
    names: Sequence[str],
    options: ReadOptions,
    listed: np.ndarray | None,
    has_blanks: bool,
) -> tuple[list[int], set[str]]:
    """The rows that are sums, and the names of those that may be."""

    def may_go(at: int) -> bool:
        return _may_go(names[at], options)

    bound, found = _bound(options), list[int]()
    while len(left) + has_blanks > 2:  # A grand total shows once the subtotals are gone.
        sure, doubtful = set(), set()
        own = None if listed is None else listed[left]
        for place, surprise, rivals in arithmetic.candidates(grid[left], own, bound):
            if not may_go(at := left[place]):
                continue
            if surprise - rivals > _SURE or LIKE_A_TOTAL.search(names[at]):
                sure.add(at)
            elif surprise - max(rivals, 0) > _DOUBTFUL:
                doubtful.add(names[at])
        whole = np.nansum(grid[left])
        if (
            not sure
            and (found or has_blanks)
            and not np.isclose(np.nansum(grid[found], axis=1), whole).any()
        ):
            # A subtotal may have one part, besides blank ones. A grand total would vouch for both.
            equal = np.flatnonzero(arithmetic.twins(grid[left]) > _SURE + np.log(len(left)))
            sure = {
                left[place] for place in equal if place - 1 not in equal and may_go(left[place])
            }
            sure = sure if len(sure) <= len(grid) - len(left) else set()
        if not sure:
            return found, doubtful | {names[at] for at in _margins(grid, left) if may_go(at)}
        found += sorted(sure)
        left = [at for at in left if at not in sure]
    return found, set()


def _margins(grid: np.ndarray, rows: list[int]) -> list[int]:
    """The first or last of many rows, if it is everywhere about as large as the others together."""
    known = np.nan_to_num(grid[rows])
    return [
        rows[end]
        for end in ((0, -1) if len(rows) > 4 else ())
        if known[end].min() > 20 and np.allclose(known.sum(axis=0) / known[end], 2, atol=0.3)
    ]


def _grid(
    codes: np.ndarray, size: int, context: Callable, values: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Labels by a sample of the contexts: the counts, which have a row, and the labels' codes."""
    values = values[:, :: values.shape[1] // 200 + 1]
    most = int(np.clip(_GRID // (size * values.shape[1]), 4, 1000))
    picked = pd.unique(context(slice(None, None, len(codes) // 20_000 + 1)))
    picked = picked[:: len(picked) // most + 1]
    slots = np.zeros(2**16, bool)  # A quick sieve, ahead of the exact one.
    slots[picked.astype(np.uint16)] = True
    rows = np.flatnonzero(slots[context(kind="u2")] & ~out)
    place = pd.Index(picked).get_indexer(context(rows))
    rows, place = rows[place >= 0], place[place >= 0]
    label, order = pd.factorize(codes[rows])
    grid = np.zeros((len(order), len(picked), values.shape[1]))
    listed = np.zeros(grid.shape, bool)
    np.add.at(grid, (label, place), values[rows].clip(0, 2**53))
    listed[label, place] = True
    shape = len(order), len(picked) * values.shape[1]
    return grid.reshape(shape), listed.reshape(shape), order
