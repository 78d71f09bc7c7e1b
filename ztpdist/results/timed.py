"""A fit along time, which knows of outages and of each series' own level."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ztpdist.data.blanks import Blanks
from ztpdist.data.counts import Counts
from ztpdist.data.time import Timeline
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.results.errors import GapErrors
from ztpdist.results.fit import Fit
from ztpdist.results.timed_ledger import TimedLedger
from ztpdist.tags import stored_as


@stored_as("timed_fit")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TimedFit(Fit):
    """Its `factors` are the low-rank part alone. Its rates have the levels too.

    Attributes:
        levelled: The rates.
        lost: For each zero, the probability that it is false.
        events: As in `TimedLedger`, as are `errors` and `drift`.
        uneven: Whether cells are lost one by one at a rate that differs by series.
    """

    timeline: Timeline
    levelled: np.ndarray
    lost: np.ndarray
    events: np.ndarray
    errors: GapErrors
    uneven: bool
    drift: float

    @property
    def time(self) -> tuple[str, ...]:
        return tuple(self.timeline.labels.modes[mode] for mode in self.timeline.modes)

    @property
    def losses(self) -> list[str]:
        names = [self.timeline.labels.modes[mode] for mode in self.timeline.series_modes]
        owners = self.ledger.owners
        units = np.unique(self.events[np.unique(owners[owners >= 0]), :-2] >= 0, axis=0)
        found = [
            f"outages of one {' and '.join(np.compress(unit, names))}"
            if unit.any()
            else ("blackouts" if math.prod(self.timeline.series_shape) > 1 else "outages")
            for unit in units
        ]
        if self.lone_share > 1e-3:
            found.append("single cells" + ", at a rate that differs by series" * self.uneven)
        return found

    @cached_property
    def false_share(self) -> float:
        possible = ~np.isnan(self.ledger.counts) & (self.levelled > 0)
        return float(self.lost.sum() / possible.sum())

    @cached_property
    def slice_totals(self) -> list[np.ndarray]:
        known = np.where(np.isnan(self.ledger.counts), 0, self.ledger.expected)
        return [known.sum(tuple(set(range(known.ndim)) - {mode})) for mode in range(known.ndim)]

    @cached_property
    def ledger(self) -> TimedLedger:
        counts = self.data.to_numpy()
        return TimedLedger(
            labels=self.timeline.labels,
            labelled=self.labels is not None,
            counts=counts,
            blanks=Blanks.of(counts, self.data.partial),
            expected=self._dense_expected(),
            lost=self.lost,
            timeline=self.timeline,
            events=self.events,
            errors=self.errors,
            drift=self.drift,
        )

    def check(self, later: Any, **states: Any) -> Any:
        from ztpdist.estimators.outages.checking import check

        return check(self, later, **states)

    def chance_lost(self, cells: Counts) -> np.ndarray:
        return self.lost[tuple(cells.coords)]

    def relative_error(self, truth: CPModel) -> float:
        return relative_error(DenseModel(self.levelled, self.rank), truth)

    def _interval(self, expected: np.ndarray, level: float) -> np.ndarray:
        """The likelihood's spread is that about the low-rank part, not about the levels."""
        return self.errors.of_cells(expected, level)

    def _dense_rates(self) -> np.ndarray:
        return self.levelled.copy()

    def _rates_at(self, coords: np.ndarray) -> np.ndarray:
        return self.levelled[tuple(coords)]
