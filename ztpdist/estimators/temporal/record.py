"""The counts as matrices, with a row for each series and a column for each step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ztpdist.data.blanks import Partial
from ztpdist.data.counts import Counts
from ztpdist.data.time import Timeline


@dataclass(frozen=True, eq=False)
class Record:
    """What the file and its user say of each cell.

    Attributes:
        counts: 0 where unknown.
        exposure: 0 where it is not known.
        known: True where a cell has a value.
        silent: True for zeros and for blanks. A bin with some rows, or a bound, is neither.
        trusted: True where a zero is known to be true.
        impossible: True where no count can be.
        outside: True for the columns that only complete the first or the last day or year.
    """

    timeline: Timeline
    counts: np.ndarray
    exposure: np.ndarray
    known: np.ndarray
    silent: np.ndarray
    trusted: np.ndarray
    impossible: np.ndarray
    outside: np.ndarray

    @classmethod
    def of(cls, counts: Counts, timeline: Timeline) -> Record:
        def marked(some: Counts | Partial | None) -> np.ndarray:
            cells = np.zeros(counts.shape, bool)
            if some is not None:
                cells[*some.coords] = True
            return timeline.fold(cells, False)

        values = timeline.fold(counts.to_numpy())
        exposure = np.broadcast_to(np.float32(1), values.shape)
        if counts.exposure is not None:
            exposure = np.nan_to_num(timeline.fold(np.asarray(counts.dense_exposure())))
        partial = marked(counts.partial)
        return cls(
            timeline,
            np.nan_to_num(values),
            exposure,
            known=~np.isnan(values),
            silent=~(values > 0) & ~partial & (exposure > 0),
            trusted=marked(None if counts.trusted is None else counts.take(counts.trusted)),
            impossible=marked(counts.structural) | ~timeline.labelled,
            outside=timeline.outside(values),
        )

    @cached_property
    def places(self) -> np.ndarray:
        """For each series, its index in each mode that is not time."""
        shape = self.timeline.series_shape
        return np.indices(shape).reshape(len(shape), len(self.counts)).T

    @cached_property
    def reported(self) -> np.ndarray:
        """True where something was counted, even if its number is not known."""
        return ~self.silent & (self.exposure > 0)

    def by_day(self, matrix: np.ndarray) -> np.ndarray:
        """With an axis for the days, and one for the steps of a day."""
        return matrix.reshape(*matrix.shape[:-1], -1, self.timeline.day)

    def by_step(self, daily: np.ndarray) -> np.ndarray:
        return np.repeat(daily, self.timeline.day, axis=-1)

    def units(self, rows: np.ndarray) -> list[np.ndarray]:
        """The ways to number some series by what could fail together: all, one label, or each."""
        labels = self.places[rows].T
        ways = [np.unique(way, return_inverse=True)[1] for way in (0 * rows, *labels, rows)]
        return list({way.tobytes(): way for way in ways}.values())
