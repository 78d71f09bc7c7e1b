"""From the cells that are in each regime to a list of events."""

import numpy as np

from ztpdist.data.cells import last_where, stretches, sums_by
from ztpdist.estimators.temporal.record import Record
from ztpdist.estimators.temporal.regimes import POSSIBLE, Regime, Stretch
from ztpdist.results.events import Events

_SURE = 0.9  # Below this probability, an event is for a person to decide.


class EventList:
    """`owners` has the event of each cell, or -1. A later event takes cells from an earlier one."""

    def __init__(self, record: Record) -> None:
        self.record, self.owners = record, np.full(record.counts.shape, -1, np.int32)
        self._parts: list[Events] = []
        self._count = 0

    def add(
        self,
        kind: str | np.ndarray,
        numbers: np.ndarray,
        probability: np.ndarray | float = 0.0,
        replace: np.ndarray | bool = False,
        undecided: np.ndarray | bool = False,
    ) -> None:
        """`numbers` has each cell's event among these, or -1. The rest are by event."""
        row, column = np.nonzero(numbers >= 0)
        own = numbers[row, column]
        count = int(own.max(initial=-1)) + 1
        places = np.array(
            [*np.unravel_index(row, self.record.timeline.series_shape or (1,)), column]
        )
        least, most = np.full((len(places), count), 2**31), np.zeros((len(places), count), int)
        for place, low, high in zip(places, least, most, strict=True):
            np.minimum.at(low, own, place)
            np.maximum.at(high, own, place)
        modes = len(self.record.timeline.series_shape)
        where = np.where(least == most, least, -1)[:modes].T
        details = (
            np.broadcast_to(a, count) for a in (kind, probability, replace, undecided, False)
        )
        self._parts.append(Events(where, least[-1], most[-1] + 1, *details))
        self.owners[row, column] = own + self._count
        self._count += count

    def add_regime(
        self,
        regime: Regime,
        rows: np.ndarray,
        unit: np.ndarray,
        chances: np.ndarray,
        expected: np.ndarray,
        cells: np.ndarray,
    ) -> None:
        """`chances` has a row for each number in `unit`, and the others one for each of `rows`.

        Only `cells` are taken.
        """
        record = self.record
        runs = stretches(chances > POSSIBLE, np.zeros(chances.shape, bool))
        peak = np.zeros(runs.max() + 2)
        np.maximum.at(peak, runs[runs >= 0], chances[runs >= 0])
        numbers = np.where(chances >= peak[runs] / 2, runs, -1)[unit]
        numbers = np.where(cells, numbers, -1)
        own = numbers >= 0
        numbers[own] = np.unique(numbers[own], return_inverse=True)[1]
        chances, counts = chances[unit], record.counts[rows]
        probability = sums_by(numbers, chances * expected) / sums_by(numbers, expected).clip(1e-300)

        order = np.argsort(numbers[own], kind="stable")
        cuts = np.flatnonzero(np.diff(numbers[own][order])) + 1
        greatest = np.where(own, 0, counts).max(axis=1)[np.nonzero(own)[0]]
        parts = (np.split(a[order], cuts) for a in (counts[own], expected[own], greatest))
        wrong = [
            regime.replaces(Stretch(counts, mean, most[0], record.timeline.day))
            for counts, mean, most in zip(*parts, strict=True)
            if len(counts)
        ]
        replace = np.array(wrong, bool) & (probability > 0.5)
        undecided = regime.doubtful & (~replace | (probability < _SURE))
        whole = np.full(record.counts.shape, -1, np.int32)
        whole[rows] = numbers
        self.add(regime.name, whole, probability * regime.doubtful, replace, undecided)

    def events(self, due: np.ndarray, dark: np.ndarray, stated: int) -> Events:
        """All of them. The last `stated` ones are a person's, and so are in no doubt.

        A run of silence is open if nothing is counted beyond it, and in doubt then or if it is
        mostly whole days in which no series counts.
        """
        record, owners, events = self.record, self.owners, Events.joined(self._parts)
        counted = record.reported & ~np.append(events.replace, False)[owners]
        beyond = (last_where(counted) < 0) | (last_where(counted[:, ::-1])[:, ::-1] < 0)
        cells = sums_by(owners, due, self._count)
        opened, blackout = (
            sums_by(owners, due & a, self._count) > cells / 2 for a in (beyond, dark)
        )
        unseen = events.replace & (blackout | opened & (events.kind != "blank"))
        undecided = (events.undecided | unseen) & (np.arange(self._count) < self._count - stated)
        return events._replace(undecided=undecided, open=opened)
