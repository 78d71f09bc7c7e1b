"""From counts with a time mode to the probability that each zero was lost in a run."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ztpdist.data.cells import runs_of, unravel
from ztpdist.data.counts import Counts
from ztpdist.data.time import Timeline, paint
from ztpdist.engine.placement import Placement
from ztpdist.estimators.outages.closures import repeated_zeros, yearly_closures
from ztpdist.estimators.outages.scan import Unit, scan, units
from ztpdist.estimators.outages.seasons import Season

_WINDOW = 3  # The steps beside a run that show its level, in a long record with no daily cycle.
_SURE = 4  # In log odds.


@dataclass(eq=False)
class Record:
    """The counts as matrices, with what is known or has been found about their zeros.

    Attributes:
        counts: 0 where unknown.
        exposure: 1 where it is 0 or unknown.
        closed: True where no count is possible.
        at_risk: False for trusted cells.
        off: The probability that a cell was lost in an outage.
        events: As in `TimedLedger`. The last `stated` ones are the user's.
        lone_zeros: How many other zeros stand out from their own series as lost.
    """

    timeline: Timeline
    counts: np.ndarray
    exposure: np.ndarray
    known: np.ndarray
    closed: np.ndarray
    at_risk: np.ndarray
    off: np.ndarray
    events: np.ndarray
    seasons: list[Season]
    stated: int = 0
    lone_zeros: int = 0

    @classmethod
    def of(cls, counts: Counts, timeline: Timeline) -> Record:
        trusted, structural = (timeline.fold(marked, False) for marked in cls.marks(counts))
        values = timeline.fold(counts.to_numpy())
        exposure = timeline.fold(np.broadcast_to(counts.dense_exposure(), counts.shape))
        return cls(
            timeline,
            np.nan_to_num(values),
            np.where(exposure > 0, exposure, 1),
            ~np.isnan(values),
            structural | timeline.outside(values),
            ~trusted,
            np.zeros(values.shape),
            np.zeros((0, len(timeline.series_modes) + 2), int),
            [Season(period, timeline.steps) for period in timeline.periods],
        )

    @staticmethod
    def marks(counts: Counts) -> np.ndarray:
        """Two tensors, that are True in the trusted and in the impossible cells."""
        marked = np.zeros((2, *counts.shape), bool)
        if counts.trusted is not None:
            marked[0, *counts.coords] = counts.trusted
        if counts.structural is not None:
            marked[1, *counts.structural.coords] = True
        return marked

    @property
    def usable(self) -> np.ndarray:
        return self.known & ~self.closed & (self.off <= 0.5)

    @property
    def suspect(self) -> np.ndarray:
        return self.known & ~self.closed & self.at_risk & (self.counts == 0)

    def told(self, table: Any) -> None:
        """Take the zeros in known outages as lost, or else as true. Later rows overrule earlier."""
        from ztpdist.io.known import read_known

        outside = self.timeline.outside(np.where(self.known, self.counts, np.nan))
        span = np.flatnonzero(~outside)[[0, -1]] + [0, 1]
        events, were_lost = read_known(table, self.timeline, span)
        rows = paint(events, (*self.timeline.series_shape, self.timeline.steps)).reshape(
            self.off.shape
        )
        lost = np.append(were_lost, False)[rows]
        self.closed &= ~(lost & outside)
        self.off[lost & self.suspect] = 1
        self.closed |= (rows >= 0) & ~lost & (self.counts == 0)
        self.events, self.stated = events[were_lost], int(were_lost.sum())

    def find_closures(self) -> None:
        timeline, free = self.timeline, self.off <= 0.5
        shape, seen = (*timeline.series_shape, timeline.steps), self.known & free
        for unit in units(timeline.series_shape) if timeline.year else ():
            members = tuple(set(range(len(shape) - 1)) - set(unit))
            sums, known = (
                a.reshape(shape).sum(members, keepdims=True) for a in (self.counts, seen)
            )
            counts, known = (a.reshape(-1, timeline.steps) for a in (sums, known > 0))
            day = timeline.cycle if timeline.cycle < timeline.year else 1
            shut = yearly_closures(counts, known, timeline.dates, day).reshape(sums.shape)
            self.closed |= np.broadcast_to(shut, shape).reshape(free.shape) & free
        calendar = (self.seasons, timeline.cycle, timeline.year)
        self.closed |= repeated_zeros(self.counts, self.usable, *calendar) & free

    def find_outages(
        self, placement: Placement, singles: bool = False, vouched: bool = False
    ) -> None:
        """With `singles`, a zero that was surely lost is an outage, however many there are.

        Trusted zeros that look like an outage are a closure, unless they are `vouched` for as
        ordinary counts.
        """
        timeline, suspect = self.timeline, self.suspect
        shape = (*timeline.series_shape, timeline.steps)
        window = timeline.cycle if timeline.cycle > 12 else min(1 + timeline.steps // 100, _WINDOW)
        exposure, events, at_risk = self.exposure * self.usable, [], self.at_risk | (not vouched)
        for unit, off, others in scan(
            self.counts,
            exposure,
            at_risk,
            shape[:-1],
            self.seasons,
            window,
            singles,
            placement,
        ):
            self.lone_zeros = others  # The last unit is the single series.
            if not (off > 0.5).any():
                continue
            members = tuple(n for n, size in enumerate(off.shape[:-1]) if size == 1)
            zeros, counted = (a.reshape(shape).any(members) for a in (suspect, self.counts > 0))
            cells = np.broadcast_to(off, shape).reshape(suspect.shape)
            self.off = 1 - (1 - self.off) * (1 - cells * suspect)
            self.closed |= (cells > 0.5) & ~self.at_risk & self.known & (self.counts == 0)
            events.append(_events(unit, off, zeros, counted))
        self.events = np.concatenate([*events, self.events])

    def dismiss(self, log_chances: np.ndarray) -> bool:
        """Give up the outages that lone losses explain, by these log chances of a zero.

        An outage must be likelier than its cells being zero one by one, given how rare it is.
        Return whether any was given up.
        """
        shape = (*self.timeline.series_shape, self.timeline.steps)
        owners = paint(self.events, shape).reshape(self.off.shape)
        own = (owners >= 0) & self.suspect
        evidence = -np.bincount(owners[own], log_chances[own], len(self.events)).astype(float)
        evidence[len(evidence) - self.stated :] = np.inf
        named = self.events[:, :-2] >= 0
        places = np.where(named, shape[:-1], 1).prod(axis=1) * shape[-1]
        unit, kept = named @ 2 ** np.arange(len(shape) - 1), np.ones(len(evidence), bool)
        for _ in range(20):
            kept &= evidence > np.log(places / np.bincount(unit, kept)[unit].clip(1)) + _SURE
        self.events = self.events[kept]
        self.off *= paint(self.events, shape).reshape(self.off.shape) >= 0
        return not kept.all()

    def as_counts(self, counts: Counts, used: np.ndarray | None = None) -> Counts:
        """These cells, or the usable ones, in the shape of the original `counts`."""
        timeline = self.timeline
        coords = unravel(
            np.flatnonzero(timeline.unfold(self.usable if used is None else used)), counts.shape
        )
        at = tuple(coords)
        return counts.but(
            coords=coords,
            values=timeline.unfold(self.counts)[at],
            rest_is_zero=False,
            exposure=None if counts.exposure is None else timeline.unfold(self.exposure)[at],
            trusted=None if counts.trusted is None else ~timeline.unfold(self.at_risk)[at],
            structural=None,
        )


def _events(unit: Unit, off: np.ndarray, zeros: Any, counted: Any) -> np.ndarray:
    """An outage runs from the first to the last likely lost zero between two counts."""
    steps = off.shape[-1]
    likely = np.flatnonzero((off.ravel() > 0.5) & zeros.ravel())
    row, start, _ = runs_of(~counted.reshape(-1, steps))
    stretch = np.searchsorted(row * steps + start, likely, side="right")
    firsts, lasts = (
        likely[np.flatnonzero(np.diff(stretch, **{end: -1}))] for end in ("prepend", "append")
    )
    where = unravel(firsts // steps, (1, *off.shape[:-1]))[1:]
    where[[mode for mode, size in enumerate(off.shape[:-1]) if size == 1 and mode not in unit]] = -1
    return np.vstack([where, firsts % steps, lasts % steps + 1]).T
