"""Running totals and negative corrections, as the counts of each step of time."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from ztpdist.data.time_modes import recognised, unit_of
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables.entries import Entries

_SAMPLE = 200_000
_RISES_PER_FALL = 10  # A total that starts anew each January has eleven. Counts have about one.
_FEWEST_STEPS, _FEWEST_RISES = 5, 7  # Counts rise seven times running once in 8! = 40,320.
_LONE_RISES = 30  # What one series among others needs, to be taken for a running total.
_LARGE = 10  # A smaller total may halve through a correction.


def as_steps(table: Entries, others: Iterable[np.ndarray], options: ReadOptions) -> Entries:
    """The table with no running total and no negative count, if it has a mode of time.

    `others` has codes for the columns that are summed over, which may tell series apart.
    """
    time = recognised(table.labels)
    if not time:
        if options.cumulative:
            raise ValueError("running totals need a mode of time. Add the date to --modes.")
        return table
    when = [table.times.get(mode, table.coords[mode]) for mode in time]
    modes = [  # A year beside the date starts no new series.
        mode
        for mode in range(len(table.coords))
        if mode not in time and unit_of(table.labels, mode) in (None, "date")
    ]
    which = [table.coords[mode] for mode in modes] or [np.zeros(len(table.values), np.int8)]
    if options.cumulative is None:
        _refuse_running_totals(table, which, when)
    if not options.cumulative and not (table.values < 0).any():
        return table
    _refuse_codes(table, options)
    if options.cumulative:
        which = _told_apart(table, which, when, others)
    order = np.lexsort([table.values < 0, *when[::-1], *which])
    series = pd.DataFrame(dict(enumerate(which))).groupby(list(range(len(which)))).ngroup()
    series = series.to_numpy()[order]
    steps, silent = pd.Series(table.values[order]), np.zeros(len(order), bool)
    if options.cumulative:
        steps, silent = _differences(steps, series, table, order)
    netted = _netted(steps, series, table, order)
    silent |= (netted == 0) & (steps != 0)
    if options.cumulative and not options.keeps("start"):
        netted = _without_opening_balances(netted, series, table)
    back = np.argsort(order)
    trusted = np.asarray(silent)[back] if silent.any() else None
    return replace(table, values=netted.to_numpy()[back], trusted=trusted)


def _moves(steps: pd.Series, series: np.ndarray) -> pd.DataFrame:
    """How often each series rises and falls. Those with one step throughout only number rows."""
    moves = pd.DataFrame({"rises": steps > 0, "falls": steps < 0, "steps": steps.notna()})
    by_series = steps.groupby(series)
    return moves.groupby(series).sum()[by_series.max() > by_series.min()]


def _refuse_running_totals(table: Entries, which: list[np.ndarray], when: list[np.ndarray]) -> None:
    finest = max(which, key=lambda index: index[:: len(index) // 1000 + 1].max())
    some = np.flatnonzero(finest <= int(finest.max()) * _SAMPLE // len(finest))[: 2 * _SAMPLE]
    sample = pd.DataFrame({"value": table.values[some], "entry": some})
    cells = sample.groupby([index[some] for index in (*which, *when)])
    cells = cells.agg(value=("value", "sum"), entry=("entry", "first"), known=("value", "count"))
    cells = cells[cells.known > 0]
    series = cells.groupby(level=list(range(len(which)))).ngroup().to_numpy()
    moves = _moves(cells.value.groupby(series).diff(), series)
    moves = moves[(moves.steps >= _FEWEST_STEPS) & (moves.rises + moves.falls >= 3)]
    rising = moves[moves.rises >= _RISES_PER_FALL * moves.falls]
    together = moves.rises.sum() >= max(_FEWEST_RISES, _RISES_PER_FALL * moves.falls.sum())
    if together or (rising.rises >= _LONE_RISES).any():
        column = table.column_of(cells.entry.iloc[np.argmax(series == rising.rises.idxmax())])
        raise ValueError(
            f"the values of {column!r} hardly ever fall, like running totals. If they are, give "
            "--cumulative. If each is a count of its own, give --cumulative false. "
            "--ignore leaves out a wide table's column."
        )


def _refuse_codes(table: Entries, options: ReadOptions) -> None:
    """-999, or the same negative number again and again, more likely stands for "not known"."""
    negative = np.flatnonzero(table.values < 0)
    values, firsts = np.unique(table.values[negative], return_index=True)
    for value, entry in zip(values, negative[firsts], strict=True):
        is_code = re.fullmatch("-99+", f"{value:.0f}") and (value < -99 or len(values) < 10)
        is_code = is_code or (len(values) == 1 and len(negative) > 2)
        if options.cumulative or (is_code and not options.keeps(f"{value:.0f}")):
            raise table.bad_count(entry, f"negative. If it is a correction, give --keep={value:g}")


def _told_apart(
    table: Entries, which: list[np.ndarray], when: list[np.ndarray], others: Iterable[np.ndarray]
) -> list[np.ndarray]:
    """`which`, and as few other columns as leave each series one value at a time."""
    unused = sorted(others, key=np.max, reverse=True)
    while (twice := pd.DataFrame(dict(enumerate([*which, *when]))).duplicated()).any():
        if not unused or 2 * unused[-1].max() > len(table.rows):
            raise ValueError(
                f"{table.place_of(twice.idxmax())}: this is a second running total for the same "
                "time. Add what tells them apart to --modes, or choose with --where."
            )
        which = [*which, unused.pop()]
    return which


def _differences(
    totals: pd.Series, series: np.ndarray, table: Entries, order: np.ndarray
) -> tuple[pd.Series, np.ndarray]:
    """Each step's count, and True for the blanks whose counts are in a later total."""
    known = totals.groupby(series)
    before, after = known.ffill().groupby(series).shift(), known.bfill().groupby(series).shift(-1)
    dips = (before >= _LARGE) & (2 * totals < before) & (after >= before)
    totals = totals.mask(dips | ((totals == 0) & (known.cummax() >= _LARGE)))
    before = totals.groupby(series).ffill().groupby(series).shift()
    moves = _moves(totals - before, series)
    if len(counts := moves[(moves.falls >= _LARGE) & (2 * moves.falls > moves.rises)]):
        column = table.column_of(order[np.argmax(series == counts.index[0])])
        raise ValueError(f"the values of {column!r} often fall, so they are not running totals.")
    anew = (before >= _LARGE) & (2 * totals < before)
    if anew.any():
        table.notes.append(
            f"The running totals start anew {anew.sum():,} times, where they fall by over half, "
            f"as in {table.place_of(order[anew.idxmax()])}."
        )
    silent = totals.isna() & totals.groupby(series).bfill().notna()
    return (totals - before.mask(anew).fillna(0)).mask(silent, 0), silent.to_numpy(copy=True)


def _netted(steps: pd.Series, series: np.ndarray, table: Entries, order: np.ndarray) -> pd.Series:
    """A negative count is taken off the latest counts before it."""
    if not (negative := steps < 0).any():
        return steps
    totals = steps.fillna(0).groupby(series).cumsum()
    if (totals < 0).any():
        fault = "negative, and more than all the counts before it"
        raise table.bad_count(order[(totals < 0).idxmax()], fault)
    table.notes.append(
        f"{negative.sum():,} negative corrections, {steps[negative].sum():,.0f} in all, were taken "
        "off the counts before them. The total is unchanged."
    )
    never_undone = totals[::-1].groupby(series[::-1]).cummin()[::-1]
    return (never_undone - never_undone.groupby(series).shift(fill_value=0)).mask(steps.isna())


def _without_opening_balances(steps: pd.Series, series: np.ndarray, table: Entries) -> pd.Series:
    """A first total that dwarfs every later step holds what was counted before the file begins."""
    first = steps.notna() & (steps.notna().groupby(series).cumsum() == 1)
    greatest = steps.mask(first).groupby(series).transform("max")
    if (opening := first & (steps > 5 * (greatest + _LARGE))).any():
        table.notes.append(
            f"{opening.sum():,} running totals begin far above zero, so their first counts are "
            f"unknown. --keep start reads those {steps[opening].sum():,.0f} as counts."
        )
    return steps.mask(opening)
