"""A fit along time, which knows of faults, schedules and each series' own level."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.data.guidance import Guidance
from ztpdist.data.time import Timeline
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.results.fit import Fit
from ztpdist.results.timed_imputation import Reconstruction, TimedImputation
from ztpdist.tags import stored_as


@stored_as("timed_fit")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TimedFit(Fit):
    """Its `factors` are a low-rank summary of the sound counts. Its rates are the whole model's."""

    timeline: Timeline
    found: Reconstruction
    guidance: Guidance

    @property
    def time(self) -> tuple[str, ...]:
        return tuple(self.timeline.labels.modes[mode] for mode in self.timeline.modes)

    @property
    def losses(self) -> list[str]:
        names = [self.timeline.labels.modes[mode] for mode in self.timeline.series_modes]
        events, own = self.found.events, self.imputation.order
        outages = own[((events.kind == "outage") & events.replace)[own]]
        found = [
            f"outages of one {' and '.join(np.compress(unit, names))}"
            if unit.any()
            else ("blackouts" if math.prod(self.timeline.series_shape) > 1 else "outages")
            for unit in np.unique(events.where[outages] >= 0, axis=0)
        ]
        if self.lone_share > 1e-3:
            found.append("single cells" + ", at a rate that differs by series" * self.found.uneven)
        return found

    @property
    def lone_share(self) -> float:
        return self.found.lone_share

    @cached_property
    def false_share(self) -> float:
        filled = self.imputation
        possible = ~np.isnan(filled.counts) & (filled.expected > 0) & filled.in_service
        return float(filled.lost[filled.counts == 0].sum() / possible.sum())

    @cached_property
    def slice_totals(self) -> list[np.ndarray]:
        known = np.where(np.isnan(self.imputation.counts), 0, self.imputation.expected)
        return [known.sum(tuple(set(range(known.ndim)) - {mode})) for mode in range(known.ndim)]

    @cached_property
    def imputation(self) -> TimedImputation:
        return TimedImputation.of(self.data, self.timeline, self.found)

    def check(self, later: object, **states: Any) -> TimedImputation:
        from ztpdist.estimators.temporal.checking import check

        return check(self.data, self.imputation, self.guidance, later, **states)

    def chance_lost(self, cells: Counts) -> np.ndarray:
        chances = self.timeline.unfold(self.found.probability)[*cells.coords]
        return np.where(cells.values == 0, chances, 0).astype(float)

    def relative_error(self, truth: CPModel) -> float:
        return relative_error(DenseModel(self._dense_rates(), self.rank), truth)

    def _interval(self, expected: np.ndarray, level: float) -> np.ndarray:
        return self.found.errors.of_cells(expected, level)

    def _dense_rates(self) -> np.ndarray:
        return self.timeline.unfold(self.found.rates).astype(float)

    def _rates_at(self, coords: np.ndarray) -> np.ndarray:
        return self._dense_rates()[*coords]
