"""The events and the totals of counts along time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from ztpdist.data.blanks import Blanks
from ztpdist.data.cells import sums_by
from ztpdist.data.counts import Counts
from ztpdist.data.groups import Grouping
from ztpdist.data.labels import Tensor
from ztpdist.data.time import Timeline
from ztpdist.results.affected import AffectedCells, Spread
from ztpdist.results.events import Events
from ztpdist.results.imputation import Imputation
from ztpdist.tags import stored_as

if TYPE_CHECKING:
    import pandas as pd

EVENT_COLUMNS = (
    *("start", "end", "kind", "recorded", "expected", "low", "high"),
    *("probability", "action", "open", "undecided"),
)
OUTAGE_COLUMNS = ("start", "end", "cells", "probability", "lost", "low", "high", "open")


class Errors(Protocol):
    """How far off what is filled in may be."""

    def spread(
        self,
        filled: TimedImputation,
        cells: AffectedCells,
        groups: np.ndarray,
        count: int,
        level: float,
    ) -> Spread:
        """The variance of what is added to each group of `cells`, and the half-width in deviations.

        The reading is that of `cells`, which are among those of `filled`.
        """

    def of_cells(self, expected: np.ndarray, level: float) -> np.ndarray:
        """The ends of an interval for single counts."""


@stored_as("reconstruction")
class Reconstruction(NamedTuple):
    """What the model along time found. The first three are matrices by series and step.

    Attributes:
        rates: For one unit of exposure. They are 0 where no count can be.
        probability: That a zero is false.
        owners: The event that each cell is in, or -1.
        lone_share: The share of the cells that are lost one by one.
        uneven: Whether that differs by series.
    """

    rates: np.ndarray
    probability: np.ndarray
    owners: np.ndarray
    events: Events
    errors: Errors
    lone_share: float
    uneven: bool


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedImputation(Imputation):
    """One reading of the events.

    Attributes:
        owners: The event that each cell is in, or -1.
        unknown: The share of each cell that has no value, whether or not it is filled.
        chosen: For each event, whether this reading replaces it.
    """

    timeline: Timeline
    found: Reconstruction
    owners: np.ndarray
    unknown: np.ndarray
    chosen: np.ndarray

    @classmethod
    def of(cls, counts: Counts, timeline: Timeline, found: Reconstruction) -> TimedImputation:
        values = counts.to_numpy()
        blanks = Blanks.of(values, counts.partial)
        return cls(
            labels=timeline.labels,
            labelled=counts.labels is not None,
            counts=values,
            blanks=blanks,
            expected=np.multiply(
                timeline.unfold(found.rates), counts.dense_exposure(), dtype=float
            ),
            lost=np.broadcast_to(0.0, values.shape),
            timeline=timeline,
            found=found,
            owners=timeline.unfold(found.owners + 1) - 1,
            unknown=blanks.share,
            chosen=found.events.replace,
        ).reading(found.events.replace)

    def reading(self, chosen: np.ndarray) -> TimedImputation:
        """With these events replaced, and the others kept."""
        cells = self.affected.reading(chosen)
        blanks = self.blanks._replace(share=cells.in_tensor(cells.blanks.share))
        other = replace(self, lost=cells.in_tensor(cells.lost), blanks=blanks, chosen=chosen)
        vars(other)["affected"] = replace(
            cells,
            spread=partial(self.found.errors.spread, other),
            size_variance=other._size_variance,
        )
        return other

    @cached_property
    def affected(self) -> AffectedCells:
        timeline, probability = self.timeline, self.timeline.unfold(self.found.probability)
        mask = (self.owners >= 0) | (probability > 0) | (self.unknown > 0)
        mask |= self._outside | self._unfounded
        series, step = timeline.place_of(np.nonzero(mask))
        return AffectedCells(
            labels=self.labels,
            labelled=False,
            counts=self.counts[mask],
            blanks=Blanks(*(tensor[mask] for tensor in self.blanks)),
            expected=self.expected[mask],
            lost=self.lost[mask],
            mask=mask,
            series=series,
            step=step,
            owners=self.owners[mask],
            unknown=self.unknown[mask],
            probability=probability[mask].astype(float),
            unfounded=self._unfounded[mask],
            outside=self._outside[mask],
            events=self.found.events,
            chosen=self.chosen,
            spread=partial(self.found.errors.spread, self),
            size_variance=self._size_variance,
        )

    def extrapolated(self) -> TimedImputation:
        return self.reading(self.chosen | (self.found.events.kind == "out_of_service"))

    def false_zero_probability(self) -> Tensor:
        chances = (
            self.timeline.unfold(self.found.probability) * (self.counts == 0) + 0 * self.counts
        )
        return self._labelled(chances, "false_zero_probability")

    def sums(self, groups: np.ndarray, count: int, level: float = 0.9) -> np.ndarray:
        """The intervals hold both readings of each undecided event."""
        cells, own = self._changeable(groups)
        sums = cells.sums(own, count, level)
        for end, outer, way in ((2, np.minimum, -1), (3, np.maximum, 1)):
            chosen = np.where(self.found.events.undecided, way * self.moves > 0, self.chosen)
            if (chosen != self.chosen).any():
                other = self.affected.reading(chosen).sums(own, count, level)
                sums[end] = outer(sums[end], other[end])
        counted = np.zeros(count + 1)
        np.add.at(counted, groups, self.blanks.counted)  # Unlike bincount, it copies neither.
        return sums + (counted[:-1] - sums[0])

    def events(self, level: float = 0.9) -> pd.DataFrame:
        events, (recorded, *expected) = self.found.events, self._sums_of_events(level)
        action = np.where(self.chosen, "replace", "keep")
        columns = (events.kind, recorded.astype(np.int64), *expected, events.probability, action)
        return self._table(EVENT_COLUMNS, (*columns, events.open, events.undecided), self.order)

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        events, (_, *lost) = self.found.events, self._sums_of_events(level)
        cells = sums_by(self.affected.owners, 1, len(self.chosen)).astype(np.int64)
        return self._table(
            OUTAGE_COLUMNS, (cells, events.probability, *lost, events.open), self.outage_order
        )

    @cached_property
    def order(self) -> np.ndarray:
        """The events that have a cell of their own, by how far they could move a total."""
        own = np.flatnonzero(sums_by(self.affected.owners, 1, len(self.chosen)))
        return own[np.argsort(-np.abs(self.moves[own]), kind="stable")]

    @property
    def outage_order(self) -> np.ndarray:
        events = self.found.events
        return self.order[((events.kind == "outage") & (events.probability > 0))[self.order]]

    @cached_property
    def moves(self) -> np.ndarray:
        """For each event, what replacing it adds."""
        every = self._all_replaced
        return sums_by(
            every.owners, every.kept + every.added - every.blanks.counted, len(self.chosen)
        )

    @cached_property
    def in_service(self) -> np.ndarray:
        """False in the cells of a series that has not begun, or has ended."""
        idle = (self.found.events.kind == "out_of_service") & ~self.chosen
        return ~np.append(idle, False)[self.owners] & ~self._outside

    @cached_property
    def daily_expected(self) -> np.ndarray:
        """By series and day."""
        matrix = self.timeline.fold(self.expected.astype(np.float32), 0)
        return (
            np.nan_to_num(matrix, copy=False)
            .reshape(len(matrix), -1, self.timeline.day)
            .sum(axis=2)
        )

    @cached_property
    def _all_replaced(self) -> AffectedCells:
        return self.affected.reading(np.ones(len(self.chosen), bool))

    def _sums_of_events(self, level: float) -> np.ndarray:
        return self._all_replaced.sums(self.affected.owners, len(self.chosen), level)

    def _changeable(self, groups: np.ndarray) -> tuple[Imputation, np.ndarray]:
        return self.affected, groups[self.affected.mask]

    def _table(
        self, names: Sequence[str], results: Sequence[np.ndarray], rows: np.ndarray
    ) -> pd.DataFrame:
        import pandas as pd

        timeline, events, columns = self.timeline, self.found.events, {}
        for mode, at in zip(timeline.series_modes, events.where[rows].T, strict=True):
            name, values = self.labels.modes[mode], self.labels.values[mode]
            at = at if len(values) > 1 else 0 * at
            labels = pd.Series(values[at], dtype=object if (at < 0).any() else None)
            columns[f"{name}_label" if name in names else name] = labels.where(at >= 0, None)
        ends = (
            timeline.moment_at(events.start[rows]),
            timeline.moment_at(events.stop[rows] - 1, last=True),
        )
        results = [*ends, *(result[rows] for result in results)]
        return pd.DataFrame(columns | dict(zip(names, results, strict=True)))

    def _more_totals(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """`daily` is the sum of each series' own mean, as their times in service may differ."""
        timeline, cells, labelled = self.timeline, self.affected, self.timeline.labelled
        # A cell's group is the sum of a number for its series and one for its time.
        of_series, of_step = timeline.parts_of(grouping.index)
        periods, period = np.unique(of_step, return_inverse=True)
        day = np.arange(timeline.steps) // timeline.day
        _, first, piece = np.unique(
            period * timeline.days + day, return_index=True, return_inverse=True
        )
        serving = timeline.fold(self.in_service, False) @ _indicators(piece, labelled)
        lengths = serving @ _indicators(period[first], timeline.days_covered[first])
        totals = timeline.fold(self.blanks.counted, 0) @ _indicators(period, 1.0 * labelled)
        moved = cells.kept + cells.added - cells.blanks.counted
        np.add.at(totals, (cells.series, period[cells.step]), moved)
        groups = np.where(lengths == 0, -1, of_series[:, None] + periods)
        daily = sums_by(groups, totals / np.where(lengths == 0, 1, lengths), grouping.count)
        return {"daily": np.where(sums_by(groups, 1, grouping.count) > 0, daily, np.nan)}

    @cached_property
    def _outside(self) -> np.ndarray:
        matrix = self.timeline.fold(self.counts.astype(np.float32))
        outside = np.broadcast_to(self.timeline.outside(matrix), matrix.shape)
        return self.timeline.unfold(outside) & (self.owners < 0)

    @property
    def _across_slices(self) -> list[tuple[int, ...]]:
        return [self.timeline.modes]

    def _spread(self, groups: np.ndarray, count: int, level: float) -> Spread:
        return self.found.errors.spread(
            self, self.affected, groups[self.affected.mask], count, level
        )


def _indicators(numbers: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """The matrix that sums, with these weights, the columns which have the same number."""
    return sparse.csc_array((weights, (np.arange(len(numbers)), numbers)))
