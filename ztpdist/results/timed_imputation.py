"""The events and the totals of counts along time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from ztpdist.data.blanks import Blanks
from ztpdist.data.cells import sums_by
from ztpdist.data.counts import Counts
from ztpdist.data.groups import Grouping
from ztpdist.data.time import Timeline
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
        self, filled: TimedImputation, groups: np.ndarray, count: int, level: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """The variance of what is added to each group, and the half-width in deviations."""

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
            expected=timeline.unfold(found.rates).astype(float) * counts.dense_exposure(),
            lost=np.zeros(()),
            timeline=timeline,
            found=found,
            owners=timeline.unfold(found.owners + 1) - 1,
            unknown=blanks.share,
            chosen=found.events.replace,
        ).reading(found.events.replace)

    def reading(self, chosen: np.ndarray) -> TimedImputation:
        """With these events replaced, and the others kept."""
        acted, probability = np.append(chosen, True)[self.owners], self._probability
        weighed = np.append(self.found.events.replace, True)[self.owners]
        weighed &= (self.owners < 0) | (probability > 0) & (self.counts == 0)
        lost = np.where(weighed, probability, 1) * (acted & ~np.isnan(self.counts))
        blanks = self.blanks._replace(share=self.unknown * acted)
        return replace(self, lost=lost, blanks=blanks, chosen=chosen)

    def extrapolated(self) -> TimedImputation:
        return self.reading(self.chosen | (self.found.events.kind == "out_of_service"))

    def false_zero_probability(self) -> Any:
        chances = self._probability * (self.counts == 0) + 0 * self.counts
        return self._labelled(chances, "false_zero_probability")

    def sums(self, groups: np.ndarray, count: int, level: float = 0.9) -> np.ndarray:
        """The intervals hold both readings of each undecided event."""
        sums = Imputation.sums(self, groups, count, level)
        for end, outer, reading in zip(
            (2, 3), (np.minimum, np.maximum), self._extremes, strict=True
        ):
            if reading is not self:
                sums[end] = outer(sums[end], Imputation.sums(reading, groups, count, level)[end])
        return sums

    def events(self, level: float = 0.9) -> pd.DataFrame:
        events, (recorded, *expected) = self.found.events, self._sums_of_events(level)
        action = np.where(self.chosen, "replace", "keep")
        columns = (events.kind, recorded.astype(np.int64), *expected, events.probability, action)
        return self._table(EVENT_COLUMNS, (*columns, events.open, events.undecided), self.order)

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        events, (_, *lost) = self.found.events, self._sums_of_events(level)
        cells = sums_by(self.owners, 1, len(self.chosen)).astype(np.int64)
        return self._table(
            OUTAGE_COLUMNS, (cells, events.probability, *lost, events.open), self.outage_order
        )

    @cached_property
    def order(self) -> np.ndarray:
        """The events that have a cell of their own, by how far they could move a total."""
        own = np.flatnonzero(sums_by(self.owners, 1, len(self.chosen)))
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
            self.owners, every.kept + every.added - self.blanks.counted, len(self.chosen)
        )

    @cached_property
    def in_service(self) -> np.ndarray:
        """False in the cells of a series that has not begun, or has ended."""
        idle = (self.found.events.kind == "out_of_service") & ~self.chosen
        return ~np.append(idle, False)[self.owners] & ~self._outside

    @property
    def _probability(self) -> np.ndarray:
        return self.timeline.unfold(self.found.probability).astype(float)

    @cached_property
    def _all_replaced(self) -> TimedImputation:
        return self.reading(np.ones(len(self.chosen), bool))

    @cached_property
    def _extremes(self) -> list[TimedImputation]:
        """The readings with the least and the greatest totals."""
        undecided = self.found.events.undecided
        ways = (np.where(undecided, way * self.moves > 0, self.chosen) for way in (-1, 1))
        return [self if (way == self.chosen).all() else self.reading(way) for way in ways]

    def _sums_of_events(self, level: float) -> np.ndarray:
        return Imputation.sums(self._all_replaced, self.owners, len(self.chosen), level)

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
        ends = timeline.moment_at(events.start[rows]), timeline.moment_at(events.stop[rows] - 1)
        results = [*ends, *(result[rows] for result in results)]
        return pd.DataFrame(columns | dict(zip(names, results, strict=True)))

    def _more_totals(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """`daily` is the sum of each series' own mean, as their times in service may differ."""
        timeline = self.timeline
        groups = timeline.fold(np.where(self.in_service, grouping.index, -1), -1)
        days = np.sort(groups.reshape(len(groups), -1, timeline.day), axis=2)
        first = (np.diff(days, axis=2, prepend=-1) > 0).reshape(groups.shape)
        rows = np.arange(len(groups))[:, None] * grouping.count
        keys, pairs = np.unique((rows + days.reshape(groups.shape))[first], return_inverse=True)
        lengths = np.bincount(pairs, np.broadcast_to(timeline.days_covered, first.shape)[first])
        own = np.where(groups < 0, -1, np.searchsorted(keys, rows + groups))
        totals = sums_by(own, timeline.fold(self.kept + self.added, 0), len(keys))
        daily = np.bincount(keys % grouping.count, totals / lengths, grouping.count)
        return {"daily": np.where(sums_by(groups, 1, grouping.count) > 0, daily, np.nan)}

    @cached_property
    def _outside(self) -> np.ndarray:
        matrix = self.timeline.fold(self.counts)
        outside = np.broadcast_to(self.timeline.outside(matrix), matrix.shape)
        return self.timeline.unfold(outside) & (self.owners < 0)

    @property
    def _across_slices(self) -> list[tuple[int, ...]]:
        return [self.timeline.modes]

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        events = self.found.events
        opened = events.open & self.chosen
        flags = {
            "includes an open run": opened,
            "includes an undecided event": events.undecided & ~opened,
            "leaves out time out of service": (events.kind == "out_of_service") & ~self.chosen,
            "includes time out of service": (events.kind == "out_of_service") & self.chosen,
        }
        return [
            *super()._doubts(observed),
            *((text, np.append(flag, False)[self.owners]) for text, flag in flags.items()),
            ("takes the zeros at an end as outside the record", self._outside & (self.counts == 0)),
        ]

    def _spread(
        self, groups: np.ndarray, count: int, level: float
    ) -> tuple[np.ndarray, np.ndarray | float]:
        return self.found.errors.spread(self, groups, count, level)
