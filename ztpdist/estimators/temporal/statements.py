"""The cells that a person's decisions apply to."""

from dataclasses import dataclass

import numpy as np

from ztpdist.data.guidance import KnownEvents
from ztpdist.estimators.temporal.listing import EventList
from ztpdist.estimators.temporal.record import Record
from ztpdist.estimators.temporal.regimes import REGIMES
from ztpdist.estimators.temporal.schedule import Schedule

KINDS_OF_SILENCE = ("blank", "closed", "out_of_service")


@dataclass(frozen=True, eq=False)
class Statements:
    """Matrices by series and step.

    Attributes:
        owners: The row of `known` that decides each cell, or -1. Later rows overrule earlier ones.
        opened: True where a count is said to have been due, whatever the schedule.
    """

    known: KnownEvents | None
    owners: np.ndarray
    replaced: np.ndarray
    opened: np.ndarray

    @classmethod
    def of(cls, known: KnownEvents | None, record: Record, schedule: Schedule) -> Statements:
        timeline, owners = record.timeline, np.full(record.counts.shape, -1, np.int32)
        if known is None:
            return cls(None, owners, owners >= 0, owners >= 0)
        shape = (*timeline.series_shape, timeline.steps)
        closed = schedule.closed | record.outside & record.silent
        matrices = owners, closed, schedule.repeated, record.silent, record.known, record.impossible
        for row, where in enumerate(known.where.tolist()):
            at = (
                *(slice(None) if n < 0 else n for n in where),
                slice(known.start[row], known.stop[row]),
            )
            own, shut, repeated, silent, valued, impossible = (
                m.reshape(shape)[at] for m in matrices
            )
            kind, replace = known.kind[row], known.replace[row]
            if kind == "closed" and (shut | repeated).any():  # One row stands for a schedule.
                cells = repeated if (repeated | shut).all() and repeated.any() else shut
            elif kind in KINDS_OF_SILENCE or not known.has_action[row]:
                cells = (silent | ~valued) & ~shut
            elif kind and REGIMES[kind].doubtful:
                cells = valued & ~shut  # The blanks in it are events of their own.
            else:
                cells = ~shut
            if replace and not kind:  # It is meant even where the record seemed to lack the time.
                cells = cells | shut & (shut.all() | record.outside[at[-1]])
            own[cells & ~impossible] = row
            if kind == "out_of_service" and not replace:  # It stays so until it counts again.
                later = (*at[:-1], slice(known.stop[row] - 1, None))
                counted = np.logical_or.accumulate(record.reported.reshape(shape)[later], axis=-1)
                owners.reshape(shape)[later][~counted] = row
        replaced = np.append(known.replace, False)[owners]
        return cls(known, owners, replaced, replaced & closed)

    @property
    def kept(self) -> np.ndarray:
        return (self.owners >= 0) & ~self.replaced

    @property
    def count(self) -> int:
        """How many events `add_to` adds."""
        return int(self.owners.max()) + 1

    def add_to(self, listed: EventList) -> None:
        if self.known is not None:
            kind, replace = self.known.kind[: self.count], self.known.replace[: self.count]
            kind = np.where(kind == "", np.where(replace, "outage", "closed"), kind)
            listed.add(kind, self.owners, 1.0 * replace, replace)
