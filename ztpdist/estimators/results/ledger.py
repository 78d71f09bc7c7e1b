"""The analyst's answers: what was down, and what the totals are with the losses put back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri

from ztpdist.checks import tails
from ztpdist.data.cells import runs_of
from ztpdist.data.groups import Grouping
from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline, paint
from ztpdist.estimators.results.errors import GapErrors, Pieces, interval

if TYPE_CHECKING:
    import pandas as pd

OUTAGE_COLUMNS = ("start", "end", "cells", "probability", "lost", "low", "high", "open")


@dataclass(frozen=True, eq=False, kw_only=True)
class Ledger(ABC):
    """Dense tensors of what was counted and what was not.

    Attributes:
        counts: NaN where unknown.
        expected: The mean true count. NaN where the exposure is unknown.
        lost: For each zero, the probability that it is false.
    """

    labels: Labels
    labelled: bool
    counts: np.ndarray
    expected: np.ndarray
    lost: np.ndarray
    timeline: Timeline | None = None

    @cached_property
    def missing(self) -> np.ndarray:
        """The probability that a cell's count is not in the data."""
        return np.where(np.isnan(self.counts), 1.0, self.lost)

    @cached_property
    def added(self) -> np.ndarray:
        return np.nan_to_num(self.missing * self.expected)

    def false_zero_probability(self) -> Any:
        return self._labelled(
            np.where(np.isnan(self.counts), np.nan, self.lost), "false_zero_probability"
        )

    def completed(self) -> Any:
        return self._labelled(
            np.nan_to_num(self.counts)
            + self.missing * np.where(self.missing > 0, self.expected, 0),
            "completed",
        )

    def sums(self, groups: np.ndarray, count: int, level: float = 0.9) -> np.ndarray:
        """The observed and corrected totals of groups of cells, and the ends of their intervals."""
        used = groups >= 0
        observed, added = (
            np.bincount(groups[used], np.nan_to_num(a[used]), count)
            for a in (self.counts, self.added)
        )
        return observed + np.vstack([0 * added, added, self._interval(groups, added, level)])

    def _labelled(self, array: np.ndarray, name: str) -> Any:
        return self.labels.attach(array, name) if self.labelled else array

    def totals(self, by: Sequence[str] | str | None = None, level: float = 0.9) -> pd.DataFrame:
        grouping = Grouping(self.labels, by)
        observed, total, low, high = self.sums(grouping.index, grouping.count, level)
        table = {"observed": observed.astype(np.int64), "total": total, "low": low, "high": high}
        notes = np.full(grouping.count, "", object)
        for text, cells in self._doubts(observed[grouping.index]):
            notes[np.bincount(grouping.index[cells], minlength=len(notes)) > 0] += f"; {text}"
        return grouping.table(table | {"note": [note[2:] for note in notes]})

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        raise ValueError(
            "Outages are runs along time, and this fit has no time mode. Use the default method, "
            "and name the time modes with time= or --time."
        )

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """Notes, each with the cells that call for it. `observed` is that of each cell's group."""
        return [
            ("rests on no known count", (observed == 0) & (self.added > 0) & (self.missing > 0.5)),
            (
                "includes a series with no known count",
                (observed > 0) & self._unfounded & (self.missing > 0.5),
            ),
            ("leaves out cells of unknown exposure", np.isnan(self.expected)),
        ]

    @cached_property
    def _unfounded(self) -> np.ndarray:
        """True in the slices that have no positive count."""
        positive = self.counts > 0
        blank = (~positive.any(others, keepdims=True) for others in self._across_slices)
        return reduce(np.logical_or, blank, np.zeros(positive.shape, bool))

    def _interval(self, groups: np.ndarray, added: np.ndarray, level: float) -> np.ndarray:
        """Around what is added to each group. Cells of the group -1 are left out."""
        variance, multiplier = self._spread(groups, len(added), level)
        # A series with no count could be as large or as small as any other.
        blind = self._unfounded & (groups >= 0)
        if blind.any():
            shares = np.bincount(groups[blind], self.added[blind], len(added))
            variance = variance + np.expm1(self._size_variance()) * shares**2
        return interval(added, variance, multiplier)

    def _size_variance(self) -> float:
        """That of the logarithm of a slice's mean count, in the mode where it is greatest."""
        known, counts = ~np.isnan(self.counts), np.nan_to_num(self.counts)
        means = (counts.sum(others) / known.sum(others).clip(1) for others in self._across_slices)
        return max(np.log(m[m > 0]).var() + 1 / np.count_nonzero(m) for m in means if not m.all())

    @property
    def _across_slices(self) -> list[tuple[int, ...]]:
        """For each mode that is not time, all the other modes."""
        modes, time = range(self.counts.ndim), self.timeline.modes if self.timeline else ()
        return [tuple(n for n in modes if n != mode) for mode in modes if mode not in time]

    @abstractmethod
    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, Any]:
        """The variance of what is added to each group, and the half-width in deviations."""


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainLedger(Ledger):
    """For counts that are lost one by one.

    Attributes:
        variances: Of each true count.
        parameters: How many each slice has.
        drift: The relative variance that all the lost cells' rates share.
    """

    variances: np.ndarray
    parameters: int
    drift: float

    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, Any]:
        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups.ravel(), np.nan_to_num(values).ravel(), count)

        chance, mean = self.missing, self.expected
        variance = sums(chance * (self.variances + (1 - chance) * mean**2))
        variance += self.drift * sums(self.lost * mean) ** 2
        # Each slice's own level moves all that is added in it together.
        information = np.nan_to_num((1 - chance) * mean**2 / self.variances.clip(1e-300))
        for mode, size in enumerate(mean.shape):
            others = tuple(n for n in range(mean.ndim) if n != mode)
            along = np.arange(size).reshape([-1 if n == mode else 1 for n in range(mean.ndim)])
            keys, part = np.unique(groups * size + along, return_inverse=True)
            added, due = (np.bincount(part.ravel(), a.ravel()) for a in (self.added, information))
            whole = information.sum(others)[keys % size] + 1
            free = 1 + (self.parameters - 1) * (1 - due / whole)  # A part of a slice is less sure.
            variance += np.bincount(keys // size, added**2 * free / whole, count)
        return variance, ndtri(tails(level)[1])


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedLedger(Ledger):
    """For counts along time.

    Attributes:
        events: A row for each outage, as for `paint`.
        drift: As for `PlainLedger`, for the zeros outside the outages.
        continues: Whether these counts follow others, which gave each series its level.
    """

    timeline: Timeline
    events: np.ndarray
    errors: GapErrors
    drift: float
    continues: bool = False

    @cached_property
    def owners(self) -> np.ndarray:
        """The outage that each cell was lost in, or -1."""
        timeline = self.timeline
        owners = paint(self.events, (*timeline.series_shape, timeline.steps))
        return np.where(self.lost > 0.5, timeline.unfold(owners.reshape(-1, timeline.steps)), -1)

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        import pandas as pd

        timeline, owners, count = self.timeline, self.owners, len(self.events)
        own, columns = owners >= 0, {}
        cells, chances, lost = (
            np.bincount(owners[own], a, count) for a in (None, self.lost[own], self.added[own])
        )
        for mode, at in zip(timeline.series_modes, self.events.T, strict=False):
            name, values = self.labels.modes[mode], self.labels.values[mode]
            labels = pd.Series(values[at], dtype=object if (at < 0).any() else None)
            columns[f"{name}_label" if name in OUTAGE_COLUMNS else name] = labels.where(
                at >= 0, None
            )
        start, stop = self.events[:, -2:].T
        touches = np.bincount(owners[own], timeline.unfold(self._open)[own], count)
        results = (
            *(timeline.moment_at(start), timeline.moment_at(stop - 1)),
            *(cells, chances / cells.clip(1), lost, *self._interval(owners, lost, level)),
            touches > 0.5 * cells,
        )
        table = pd.DataFrame(columns | dict(zip(OUTAGE_COLUMNS, results, strict=True)))
        return table.iloc[self.largest_first].reset_index(drop=True)

    @cached_property
    def largest_first(self) -> np.ndarray:
        """The events that have a cell of their own, in the order of `outages`."""
        own = self.owners >= 0
        lost = np.bincount(self.owners[own], self.added[own], len(self.events))
        return np.argsort(-lost, kind="stable")[: np.count_nonzero(lost)]

    @cached_property
    def _unfounded(self) -> np.ndarray:
        return np.zeros(self.counts.shape, bool) if self.continues else super()._unfounded

    @cached_property
    def _folded(self) -> tuple[np.ndarray, ...]:
        """As matrices: what is added, its deviation from doubt that it was lost, and lone zeros."""
        added, chance = (self.timeline.fold(a, 0) for a in (self.added, self.missing))
        lone = self.timeline.fold((self.owners < 0) & (self.lost > 0), False)
        return added, np.sqrt((1 - chance) / chance.clip(1e-300)) * added, lone

    @cached_property
    def _gaps(self) -> np.ndarray:
        """As a matrix. A gap goes on through the cells in it that could have no count."""
        gaps, idle = (
            self.timeline.fold(self.missing > 0.5, False),
            self.timeline.fold(~(self.expected > 0), True),
        )
        return gaps | idle

    @cached_property
    def _open(self) -> np.ndarray:
        """As a matrix: True in the gaps with no count before them, or none after."""
        counted = self.timeline.fold(self.counts > 0, False)
        inside = np.logical_or.accumulate(counted, axis=1) | self.continues
        inside &= np.logical_or.accumulate(counted[:, ::-1], axis=1)[:, ::-1]
        _, start, stop = runs_of(self._gaps)
        edge = np.zeros(counted.shape, bool)
        edge[self._gaps] = np.repeat((start == 0) | (stop == counted.shape[1]), stop - start)
        return edge & ~inside & (counted.any(axis=1, keepdims=True) | self.continues)

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        edge = self.timeline.unfold(self._open) & (self.added > 0)
        return [*super()._doubts(observed), ("includes an open run", edge)]

    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, Any]:
        group, (added, doubt, lone) = self.timeline.fold(groups, -1), self._folded
        used = (added > 0) & (group >= 0)
        cells = np.flatnonzero(used & self._gaps)
        pieces, piece = Pieces.of(self._gaps, cells, group.flat[cells], added.flat[cells])
        owner = np.zeros(len(pieces.cells), int)
        owner[piece] = group.flat[cells]
        variance, parts = self.errors.of_sums(pieces, owner, count)
        variance += np.bincount(
            owner, np.bincount(piece, doubt.flat[cells], len(owner)) ** 2, count
        )
        rest, lone = used & ~self._gaps, used & lone
        variance += np.bincount(group[rest], doubt[rest] ** 2 + added[rest], count)
        variance += self.drift * np.bincount(group[lone], added[lone], count) ** 2
        return variance, self.errors.multipliers(parts, level)
