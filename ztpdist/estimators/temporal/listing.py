"""From the cells that are in each regime to a list of events."""

from collections.abc import Mapping

import numpy as np

from ztpdist.data.cells import between_ends, stretches, sums_by
from ztpdist.estimators.temporal.regimes import POSSIBLE, REGIMES, Regime, Stretch
from ztpdist.estimators.temporal.series import Series
from ztpdist.results.events import Events

_SURE = 0.9  # Below this probability, an event is for a person to decide.


class EventList:
    """The events of some series. A later one takes cells from an earlier one.

    Attributes:
        places: For each series, its index in each mode that is not time.
        owners: By series and step, the event of each cell, or -1.
    """

    def __init__(self, places: np.ndarray, steps: int) -> None:
        self.places, self.owners = places, np.full((len(places), steps), -1, np.int32)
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
        self._add((row, column), numbers[row, column], kind, probability, replace, undecided)

    def extend(self, other: EventList, rows: np.ndarray) -> None:
        """Take over the events of some of these series."""
        row, column = np.nonzero(other.owners >= 0)
        self.owners[rows[row], column] = other.owners[row, column] + self._count
        self._parts += other._parts
        self._count += other._count

    def add_faults(
        self,
        series: Series,
        unit: np.ndarray,
        chances: Mapping[str, np.ndarray],
        expected: np.ndarray,
    ) -> None:
        """Each regime's `chances`, and `expected`, have a row for each number in `unit`."""
        for name, own in chances.items():
            if (own > POSSIBLE).any():
                self._add_regime(REGIMES[name], series, unit, own, expected)

    def _add_regime(
        self,
        regime: Regime,
        series: Series,
        unit: np.ndarray,
        chances: np.ndarray,
        expected: np.ndarray,
    ) -> None:
        """An event is the part of a likely run that is at least half as likely as its peak."""
        runs = stretches(chances > POSSIBLE, np.zeros(chances.shape, bool))
        peak = np.zeros(runs.max() + 2, np.float32)
        np.maximum.at(peak, runs[runs >= 0], chances[runs >= 0])
        cells = series.judged
        if not regime.doubtful:  # What arrives late was blank, or seemed closed.
            cells = cells | series.blank | series.closed & ~series.impossible
        cells = cells & ((runs >= 0) & (chances >= peak[runs] / 2))[unit]
        row, column = np.nonzero(cells)
        numbers = np.unique(runs[unit[row], column], return_inverse=True)[1]
        chances, expected = chances[unit[row], column], expected[unit[row], column]
        probability = sums_by(numbers, chances * expected) / sums_by(numbers, expected).clip(1e-300)

        order = np.argsort(numbers, kind="stable")
        greatest = series.counts.max(axis=1, where=~cells, initial=0)
        places = np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []
        counts, greatest = series.counts[row, column], greatest[row]
        each = [Stretch(counts[at], expected[at], greatest[at[0]], series.day) for at in places]
        wrong, holds = (
            np.array([*map(ask, each)], bool) for ask in (regime.replaces, regime.explains)
        )
        replace = wrong & (probability > 0.5)
        undecided = regime.doubtful & (~replace | (probability < _SURE))
        details = (detail[holds] for detail in (probability * regime.doubtful, replace, undecided))
        own, numbers = holds[numbers], (np.cumsum(holds) - 1)[numbers]
        self._add((row[own], column[own]), numbers[own], regime.name, *details)

    def _add(
        self,
        cells: tuple[np.ndarray, np.ndarray],
        numbers: np.ndarray,
        *details: np.ndarray | str | float,
    ) -> None:
        """An event has a label in each mode where all its cells agree."""
        count, ends = int(numbers.max(initial=-1)) + 1, []
        for index in (*(place[cells[0]] for place in self.places.T), cells[1]):
            least, most = np.full(count, 2**31), np.zeros(count, int)
            np.minimum.at(least, numbers, index)
            np.maximum.at(most, numbers, index)
            ends.append([least, most])
        least, most = np.swapaxes(ends, 0, 1)
        where = np.where(least == most, least, -1)[:-1].T
        by_event = (np.broadcast_to(detail, count) for detail in (*details, False, False))
        self._parts.append(Events(where, least[-1], most[-1] + 1, *by_event))
        self.owners[cells] = numbers + self._count
        self._count += count

    def events(
        self, reported: np.ndarray, due: np.ndarray, dark: np.ndarray, stated: int
    ) -> Events:
        """All of them. The last `stated` ones are a person's, and so are in no doubt.

        A run of silence is open if nothing is counted beyond it, and in doubt then or if it is
        mostly whole days in which no series counts.
        """
        owners, events = self.owners, Events.joined(self._parts)
        counted = reported & ~np.append(events.replace, False)[owners]
        beyond = ~between_ends(counted)
        cells = sums_by(owners, due, self._count)
        opened, blackout = (
            sums_by(owners, due & a, self._count) > cells / 2 for a in (beyond, dark)
        )
        unseen = events.replace & (blackout | opened & (events.kind != "blank"))
        decided = np.arange(self._count) >= self._count - stated
        undecided = (events.undecided | unseen) & ~decided
        return events._replace(undecided=undecided, open=opened, stated=decided)
