"""Gaps like the real ones, put where the counts are known, to see how well gaps are filled."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ztpdist.data.cells import runs_of
from ztpdist.engine.placement import Placement
from ztpdist.estimators.outages.finding import Record
from ztpdist.results.errors import GapErrors, Pieces

Predictions = Callable[[np.ndarray], Sequence[Callable[[], np.ndarray]]]
"""From True in the cells to hide, to tasks that give log rates: three to blend, and a plain fit."""

_SHARE = 0.18  # Of the cells, in one round.
_OF_ANY_LENGTH = 0.25  # Of those: for lengths that the data has few of, or later data may have.
_MOST_GAPS = 4000
_ENOUGH_GAPS, _MOST_ROUNDS, _AFFORDABLE_CELLS = 400, 6, 400_000
_SCALES = (np.positive, np.sqrt, np.log1p)  # Large counts matter, and so do small ones.
_BLENDS = np.array([(a, b, 8 - a - b) for a in range(9) for b in range(9 - a)], np.float32) / 8


class _Round(NamedTuple):
    pieces: Pieces
    piece: np.ndarray
    counts: np.ndarray
    logs: np.ndarray


def replay(
    record: Record,
    weights: np.ndarray,
    predictions: Predictions,
    rng: np.random.Generator,
    placement: Placement,
) -> tuple[np.ndarray | None, GapErrors]:
    """The best blend, or None if the plain fit does as well, and the errors of that choice.

    A lone zero may itself be lost, so `weights` count each cell by the chance that it is not.
    """
    gaps, rounds, first = (weights < 0.5) & ~record.closed, list[_Round](), 0
    for _ in range(min(max(_AFFORDABLE_CELLS // gaps.size, 1), _MOST_ROUNDS)):
        new = _like(gaps, record.counts.any(axis=1), record.timeline.cycle, rng)
        new[~(record.counts * ~new).any(axis=1)] = False  # A series keeps a count to go by.
        cells = np.flatnonzero(new & (weights > 0.01))
        scale = (record.exposure * weights).flat[cells]
        means = [found.flat[cells] + np.log(scale) for found in placement.run(predictions(new))]
        pieces, piece = Pieces.of(new | gaps | record.closed, cells, 0 * cells, scale)
        rounds.append(
            _Round(pieces, piece + first, record.counts.flat[cells], np.array(means, np.float32))
        )
        if (first := first + len(pieces.cells)) >= _ENOUGH_GAPS and np.median(pieces.cells) < 8:
            break
    by_round, *by_cell = zip(*rounds, strict=True)
    piece, counts, logs = (np.concatenate(parts, axis=-1) for parts in by_cell)

    blend = _best_blend(counts, logs[:-1], piece)
    blended, plain = np.exp(blend @ logs[:-1]), np.exp(logs[-1])
    helps = _is_better(counts, blended, plain, piece)
    totals, expected = (np.bincount(piece, a, first) for a in (counts, blended if helps else plain))
    pieces = Pieces(*map(np.concatenate, zip(*by_round, strict=True)))._replace(expected=expected)
    return blend if helps else None, GapErrors.measured(pieces, totals)


def _like(gaps: np.ndarray, active: Any, cycle: int, rng: np.random.Generator) -> np.ndarray:
    """True in the new gaps, which only `active` series get.

    Each copies a real gap's length and its place in the cycle, and a gap that several series
    share is shared by them again.
    """
    rows, steps = np.flatnonzero(active), gaps.shape[1]
    row, start, stop = runs_of(gaps[rows])
    spans, which = np.unique(start * (steps + 1) + stop, return_inverse=True)
    sharers, starts = np.bincount(which), spans // (steps + 1)
    lengths = (spans % (steps + 1) - starts).clip(max=max(steps // 4, 1))
    # Short gaps coincide by chance.
    expected = np.bincount(lengths, sharers)[lengths] * cycle ** (lengths >= cycle) / steps
    shared = sharers > np.minimum(2 + 3 * expected, 0.9 * len(rows))
    order = np.argsort(which, kind="stable")
    members = np.split(rows[row[order]], np.cumsum(sharers)[:-1])

    new = np.zeros(gaps.shape, bool)
    budget = _SHARE * len(rows) * steps
    weights = np.where(shared, 1, sharers) * lengths**0.3
    copies: Any = (
        rng.choice(len(spans), _MOST_GAPS, p=weights / weights.sum()) if len(spans) else []
    )
    spent = 0.0
    for copy in copies:
        own = members[copy] if shared[copy] else rows[rng.integers(len(rows), size=1)]
        first = (
            rng.integers(max((steps - lengths[copy]) // cycle, 1)) * cycle + starts[copy] % cycle
        )
        new[own, first : first + lengths[copy]] = True
        if (spent := spent + len(own) * lengths[copy]) > (1 - _OF_ANY_LENGTH) * budget:
            break
    for length in np.exp(rng.uniform(0, np.log(steps / 8 + 1), _MOST_GAPS)).astype(int):
        first = rng.integers(steps - length + 1)
        new[rows[rng.integers(len(rows))], first : first + length] = True
        if (spent := spent + length) > budget:
            break
    return new


def _best_blend(counts: np.ndarray, logs: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Weights for the rows of `logs`, the log means of some replayed counts.

    Blends are judged cell by cell, and by the totals of the gaps that `pieces` number. The better
    ones are averaged, as the very best on a few gaps is mostly luck.
    """
    if not len(counts):
        return _BLENDS.mean(axis=0)
    totals, lengths, losses = np.bincount(pieces, counts), np.bincount(pieces), []
    for blend in _BLENDS:
        means = np.exp(blend @ logs)
        by_cell = [np.square(scale(means) - scale(counts)).sum() for scale in _SCALES]
        by_gap = np.sqrt(lengths) @ np.abs(np.sqrt(np.bincount(pieces, means)) - np.sqrt(totals))
        losses.append((np.log(np.add(by_cell, 1e-9)).mean() + np.log(by_gap + 1e-9)) / 2)
    belief = np.exp((min(losses) - np.array(losses)) * min(len(totals), 100))
    return belief @ _BLENDS / belief.sum()


def _is_better(
    counts: np.ndarray, means: np.ndarray, rival: np.ndarray, pieces: np.ndarray
) -> bool:
    """Whether `means` beat the rival's by a standard error over the gaps, on some scale."""
    for scale in _SCALES[1:]:
        ours, theirs = (np.square(scale(m) - scale(counts)) for m in (means, rival))
        gains = np.bincount(pieces, theirs - ours)
        if gains.sum() > math.sqrt(gains @ gains):
            return True
    return False
