"""Zeros that keep to a calendar: each night, each Sunday, each winter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ztpdist.data.cells import running_sums, runs_of
from ztpdist.estimators.cp.structure import LEAST_EVIDENCE, believed_impossible
from ztpdist.estimators.outages.seasons import Season

_EVIDENCE_OF_WHOLE_DAYS = 4.0  # They are few, and do not fail together as hours do.
_DUE, _STRAYS = 8, 0.2  # The counts that a closure must forgo, and the share of them it may have.
_OVERHANG, _LEEWAY = 0.6, 0.15  # As shares of a closure's length.
_BY_CHANCE = 0.1


def repeated_zeros(
    counts: np.ndarray, known: np.ndarray, seasons: Sequence[Season], cycle: int, year: float
) -> np.ndarray:
    """True where a series is zero in every cycle, and too many are for chance: nights, Sundays."""
    closed = np.zeros(counts.shape, bool)
    for season in seasons:
        if season.period == 7 * cycle and season.period != year:
            days = (a.reshape(len(a), -1, cycle).sum(axis=2) for a in (counts, known & ~closed))
            sums, seen = days
            week = Season(7, sums.shape[1])
            shut = _empty_phases(sums, seen > 0, week, _EVIDENCE_OF_WHOLE_DAYS, apart=True)
            closed |= np.repeat(shut, cycle, axis=1)
        closed |= _empty_phases(counts, known & ~closed, season, LEAST_EVIDENCE, apart=False)
    return closed


def _empty_phases(
    counts: np.ndarray, known: np.ndarray, season: Season, least: float, apart: bool
) -> np.ndarray:
    """With `apart`, the chance of a zero comes from the other phases. In a short record, the
    closure's own zeros would make it look like chance."""
    cells, zeros = (season.sums(a.astype(float)) for a in (known, known & (counts == 0)))
    counted = season.sums(counts) > 0
    judged = counted if apart else np.ones_like(counted)
    trials = (cells - apart * counted) * judged  # One count is what put a phase among them.
    blank = ((zeros * judged).sum(1, keepdims=True) + 1) / (trials.sum(1, keepdims=True) + 2)
    log_empty = cells / season.width * np.log(blank.clip(max=1))
    active = (log_empty < 0) & counts.any(axis=1, keepdims=True) & (cells > apart)
    empty = active & ~counted
    occupied = int(active.sum() - empty.sum())
    empty[empty] = believed_impossible(log_empty[empty], occupied, 1, least)
    return empty[:, season.phase]


def yearly_closures(
    counts: np.ndarray, known: np.ndarray, dates: np.ndarray, cycle: int
) -> np.ndarray:
    """True in the runs with no count that come back on nearly the same dates, beyond chance.

    `dates` numbers each step's place in its year. A closure has a core, the dates that are silent
    in every year, and around it the days by which one year's began early or ended late. What
    reaches much further than in the other years is left to be found as an outage.
    """
    (series, steps), year = counts.shape, int(dates.max()) + 1
    counted, zero = counts > 0, known & (counts == 0)
    cores, lengths = _cores(counted, zero, dates, cycle)
    row, start, stop = runs_of(inside := cores[:, dates] >= 0)
    if not len(row):
        return inside
    core = cores[row, dates[start]]
    length, (zeros, strays) = lengths[core], (running_sums(a) for a in (zero, counted))
    size = zeros[row, stop] - zeros[row, start]
    begin, end = _around(~counted | inside, row, start)
    overhangs = np.array(
        [zeros[row, start] - zeros[row, begin], zeros[row, end] - zeros[row, stop]]
    )

    seen = known.sum(axis=1).clip(1)
    mean, busy = (counts.sum(axis=1) / seen)[row], (counted.sum(axis=1) / seen)[row]
    alike = (size >= length / 4) & (size * mean >= _DUE)
    alike &= strays[row, stop] - strays[row, start] <= _STRAYS * busy * size
    alike &= overhangs.sum(axis=0) <= _OVERHANG * length
    years = np.bincount(core, alike, len(lengths))[core]

    yearly = np.maximum(_rivals(~counted, zeros, row, length), years) * year / steps
    chance = np.minimum(yearly * np.maximum(0.1 * length, 1) / year, 1)
    believed = (years > 1) & (yearly * chance ** (years - 1).clip(0) < _BY_CHANCE)

    usual = np.bincount(core, alike * overhangs.sum(axis=0), len(lengths))[core] - alike * overhangs
    within = overhangs <= 4 * (usual + _LEEWAY * length) / (2 * years).clip(1)
    wider = np.where(within, [begin, end], [start, stop])
    marks = [
        _marked((series, steps), row[believed], *ends[:, believed])
        for ends in (np.array([start, stop]), wider)
    ]
    return (marks[0] & ~counted) | (marks[1] & zero)


def _cores(
    counted: np.ndarray, zero: np.ndarray, dates: np.ndarray, cycle: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each series and date, the number of its run of silent dates, or -1. Also their lengths.

    A run goes on through New Year, and through a stray count of up to a `cycle` in one year.
    """
    order = np.argsort(dates, kind="stable")
    starts = np.searchsorted(dates[order], np.arange(dates.max() + 1))
    busy, quiet = (np.add.reduceat(a[:, order], starts, axis=1, dtype=int) for a in (counted, zero))
    row, start, stop = runs_of(busy > 0)
    blamed = running_sums((busy > 1) | (quiet == 0))
    stray = (stop - start <= cycle) & (blamed[row, stop] == blamed[row, start])
    silent = (busy == 0) | _marked(busy.shape, row[stray], start[stray], stop[stray])
    opens = silent & ~np.roll(silent, 1, axis=1)
    numbers = np.cumsum(opens).reshape(opens.shape) - 1
    numbers = np.where(np.logical_or.accumulate(opens, axis=1), numbers, numbers[:, -1:])
    numbers[~silent | ~opens.any(axis=1, keepdims=True)] = -1
    return numbers, np.bincount(numbers[numbers >= 0])


def _rivals(
    silent: np.ndarray, zeros: np.ndarray, row: np.ndarray, length: np.ndarray
) -> np.ndarray:
    """How many of a row's runs are about this long, or longer. Any could fall on those dates."""
    rows, first, last = runs_of(silent)
    stride = silent.shape[1] + 1
    sizes = np.sort(rows * stride + zeros[rows, last] - zeros[rows, first])
    shortest, beyond = np.searchsorted(sizes, [row * stride + 0.7 * length, (row + 1) * stride])
    return beyond - shortest


def _around(flags: np.ndarray, row: np.ndarray, column: np.ndarray) -> tuple[Any, Any]:
    """The start and the stop of the run that holds each cell."""
    rows, starts, stops = runs_of(flags)
    steps = flags.shape[1]
    at = np.searchsorted(rows * steps + starts, row * steps + column, side="right") - 1
    return starts[at], stops[at]


def _marked(shape: Any, row: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
    edges = np.zeros((shape[0], shape[1] + 1), np.int32)
    np.add.at(edges, (row, start), 1)
    np.add.at(edges, (row, stop), -1)
    return np.cumsum(edges[:, :-1], axis=1) > 0
