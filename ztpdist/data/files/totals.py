"""Labels and columns that are the sum of others, found by arithmetic.

A sum is believed if chance would seldom give it, or if its name says so too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ztpdist.data.files import columns, dates
from ztpdist.data.files.options import ReadOptions

TOTAL = re.compile(
    r"(?i)(grand |sub-?)?(total[set]?|totaal|totaux|sum)|(ins)?gesamt|summe|razem|ogółem|celkem"
    r"|yhteensä|összesen|toplam|итого|всего|[合总總小][計计]"
)
_HINT = re.compile(rf"(?i){TOTAL.pattern}(?!\w)|\b(all|alle|both|tous|todos|ensemble|suma|world)\b")
# How surprising a sum must be, as the log of the odds against chance.
_SURE, _NAMED, _DOUBTFUL = np.log(1000), np.log(5), np.log(100)
_MARGIN = np.log(20)
_GRID, _MOST_SOLVED = 500_000, 400


def total_rows(
    frame: pd.DataFrame,
    header: list[str],
    at_modes: list[int],
    at_others: list[int],
    values: np.ndarray,
    options: ReadOptions,
    notes: list[str],
) -> np.ndarray:
    """True for the rows that sum others, along a mode or along a column that is summed over."""
    coded = {at: columns.distinct(frame[at]) for at in at_modes if frame[at].dtype.kind != "M"}
    draws = {}  # A random number for each label. Their sum names a cell, and without one a fibre.
    for at in set(at_modes):
        if at in coded:
            numbers = np.random.default_rng(at).integers(2**64, size=len(coded[at][1]), dtype="u8")
            draws[at] = numbers, coded[at][0]
        else:
            draws[at] = pd.util.hash_array(frame[at].array.asi8), np.arange(len(frame))

    def context(without: int, rows: Any = slice(None), kind: str = "u8") -> np.ndarray:
        keys = np.zeros(len(out[rows]), kind)
        for numbers, codes in (draws[at] for at in draws if at != without):
            keys += numbers.astype(kind, copy=False)[codes[rows]]
        return keys

    for at in at_others:
        if (
            frame[at].dtype.kind != "M"
            and frame[at].iloc[:: len(frame) // 5000 + 1].nunique() < 1000
        ):
            coded[at] = columns.distinct(frame[at])
    out = np.zeros(len(frame), bool)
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
        if at not in draws:  # A total is all there is of a cell that lists no parts.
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
    """The rows of `grid` that are sums of others. NaN is unknown, and the order is the file's."""
    found: list[int] = []
    left = np.flatnonzero(~np.isnan(grid).all(axis=1))
    grid = grid[:, :: grid.size // _GRID + 1] if listed is None and grid.shape[1] > 500 else grid
    while len(left) > 2:  # A grand total shows once the subtotals are gone.
        sure, doubtful = set(), set()
        for at, surprise, rivals in _candidates(
            grid[left], None if listed is None else listed[left]
        ):
            name = names[left[at]]
            if options.keeps(name) or dates.YEAR.fullmatch(name) or dates.is_date(name):
                continue
            if surprise - rivals > _SURE or _HINT.search(name):
                sure.add(at)
            elif surprise - max(rivals, 0) > _DOUBTFUL:
                doubtful.add(name)
        if not sure:
            notes += [
                f"{name!r} equals the sum of others, perhaps by chance, and was kept. "
                "If it is a total, leave it out with --ignore or --where."
                for name in sorted(doubtful)
            ]
            break
        found += left[sorted(sure)].tolist()
        left = np.delete(left, sorted(sure))
    return found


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
    np.add.at(grid, (label, place), values[rows])
    listed[label, place] = True
    shape = len(order), len(picked) * values.shape[1]
    return grid.reshape(shape), listed.reshape(shape), order


def _candidates(grid: np.ndarray, listed: np.ndarray | None) -> Iterator[tuple[int, float, float]]:
    """Each row that is a sum, its surprise, and the log of how many such sums were tried."""
    size, known = len(grid), np.nan_to_num(grid)
    facts = np.stack([known, np.isnan(grid), known > 0])
    whole = known[:, complete] if (complete := ~facts[1].any(axis=0)).any() else known
    weights = whole.sum(axis=1)

    # All the others.
    at = int(known.sum(axis=1).argmax())
    own = grid[at] if listed is None else np.where(listed[at], grid[at], np.nan)
    if (surprise := _surprise(own, facts.sum(axis=1) - facts[:, at])) > _NAMED:
        # Few ordinary labels are as large as three others together, and stand where a margin does.
        yield at, float(surprise), -_MARGIN * (size > 3 and at in (0, size - 1))
    # Rows in exact proportion are made up, and some of them always add up.
    made_up = np.inf if np.allclose(whole * weights.sum(), np.outer(weights, whole.sum(0))) else 0

    # The run of rows just before, or just after.
    for order in (np.arange(size), np.arange(size)[::-1]):
        running, ends = np.r_[0, weights[order].cumsum()], np.arange(size)
        middles = (running[1:] + running[:-1]) / 2
        starts = np.minimum(np.searchsorted(middles, running[:-1] - weights[order]), ends)
        before = np.pad(facts[:, order].cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        surprises = _surprise(grid[order], before[:, :-1] - before[:, starts])
        found = np.flatnonzero(surprises > _NAMED)
        # Subtotals that share out the whole table, but for a grand total, vouch for each other.
        between = starts[found] - np.r_[0, found[:-1] + 1][: len(found)]
        tiled = len(found) > 1 and between.min() >= 0 and between.sum() + size - found[-1] <= 2
        for at in found.tolist():
            surprise = surprises[found].sum() if tiled else surprises[at]
            yield int(order[at]), float(surprise), np.log(2 * size) + made_up

    # Any rows, where there are enough numbers to solve for them.
    order = np.argsort(weights, kind="stable")[np.count_nonzero(weights == 0) :]
    if 2 < len(order) <= min(whole.shape[1], _MOST_SOLVED):
        system = whole[order, :: max(1, whole.shape[1] // (2 * size + 100))].T
        with threadpool_limits(1):  # Idle threads would spin for longer than this takes.
            rest = abs(np.diag(np.linalg.qr(system, mode="r")))
            free = rest > 1e-9 * np.linalg.norm(system, axis=0)
            if free.all() or not free.any():
                return
            parts = np.linalg.lstsq(system[:, free], system[:, ~free])[0].T > 0.5
        surprises = _surprise(grid[order[~free]], parts @ facts[:, order[free]])
        for at, surprise in zip(order[~free], surprises, strict=True):
            if surprise > _NAMED:
                yield int(at), float(surprise), size * np.log(2) + made_up


def _surprise(total: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """The log of the odds against counts matching their parts this well. A few slips are allowed.

    `parts` holds their sum, how many are unknown and how many are positive. Two Poisson counts
    with the same mean t are equal about once in sqrt(4 pi t) times.
    """
    summed, unknown, positive = parts
    wrong = np.where(unknown > 0, total < summed, abs(total - summed) > 0).sum(axis=-1)
    telling = (total == summed) & (positive > 1)
    odds = np.log1p(4 * np.pi * np.where(telling, total, 0)).sum(axis=-1) / 2
    right = telling.sum(axis=-1)
    return np.where(10 * wrong <= right, odds - wrong * np.log1p(right), 0)
