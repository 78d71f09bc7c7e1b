"""The outages of counts along time, and how sure their totals are."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.data.cells import runs_of
from ztpdist.data.time import Timeline, paint
from ztpdist.results.errors import GapErrors, Pieces
from ztpdist.results.ledger import Ledger

if TYPE_CHECKING:
    import pandas as pd


OUTAGE_COLUMNS = ("start", "end", "cells", "probability", "lost", "low", "high", "open")


@dataclass(frozen=True, eq=False, kw_only=True)
class TimedLedger(Ledger):
    """For counts along time.

    Attributes:
        events: A row for each outage, as for `paint`.
        drift: As for `PlainLedger`, for the zeros outside the outages.
        earlier: The counts that these follow, if any, which gave each series its level.
    """

    timeline: Timeline
    events: np.ndarray
    errors: GapErrors
    drift: float
    earlier: TimedLedger | None = None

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
        cells, chances = (np.bincount(owners[own], a, count) for a in (None, self.lost[own]))
        lost = self._losses
        for mode, at in zip(timeline.series_modes, self.events.T, strict=False):
            name, values = self.labels.modes[mode], self.labels.values[mode]
            at = at if len(values) > 1 else 0 * at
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
        return np.argsort(-self._losses, kind="stable")[: np.count_nonzero(self._losses)]

    @cached_property
    def _losses(self) -> np.ndarray:
        own = self.owners >= 0
        return np.bincount(self.owners[own], self.added[own], len(self.events))

    @cached_property
    def _unfounded(self) -> np.ndarray:
        idle = np.nansum(self.expected, self.timeline.modes, keepdims=True) < 1
        return super()._unfounded & (idle | (self.earlier is None))

    @property
    def _across_slices(self) -> list[tuple[int, ...]]:
        return [self.timeline.modes]

    @cached_property
    def _dark_ends(self) -> np.ndarray:
        """True in the steps before the first count of any series, and after the last."""
        lit: Any = self.timeline.fold(self.blanks.counted > 0, False).any(axis=0)
        return (np.cumsum(lit) == 0) | (np.cumsum(lit[::-1])[::-1] == 0)

    def shared_drift(self, steps: int) -> float:
        """The relative variance of the level that all series share, over so many steps to come.

        Replayed gaps do not show it, as the other series or the far side give that level away.
        """
        cycle, cells = self.timeline.cycle, self.blanks.counted + self.added
        totals = self.timeline.fold(cells, 0).sum(axis=0)[~self._dark_ends]
        width = max(min(steps, len(totals) // 4) // cycle, 1) * cycle
        running = np.append(0, totals.cumsum())
        sums = running[width:] - running[:-width]
        if len(sums) <= width:
            return 0.0
        before, after = sums[:-width], sums[width:]
        changes = (2 * (after - before)) ** 2 - 4 * (before + after)  # Less Poisson's noise.
        variance = changes.sum() / (np.square(before + after).sum() + 1)
        return float(np.clip(variance * max(steps / width, 1), 0, 1))

    @cached_property
    def _folded(self) -> tuple[np.ndarray, ...]:
        """As matrices: what is added, its deviation from doubt that it was lost, and lone zeros."""
        added, doubt = (self.timeline.fold(a, 0) for a in (self.added, self.doubt))
        lone = self.timeline.fold((self.owners < 0) & (self.lost > 0), False)
        return added, doubt, lone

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
        inside = np.logical_or.accumulate(counted, axis=1) | bool(self.earlier)
        inside &= np.logical_or.accumulate(counted[:, ::-1], axis=1)[:, ::-1]
        _, start, stop = runs_of(self._gaps)
        edge = np.zeros(counted.shape, bool)
        edge[self._gaps] = np.repeat((start == 0) | (stop == counted.shape[1]), stop - start)
        return edge & ~inside & (counted.any(axis=1, keepdims=True) | bool(self.earlier))

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        unfold, in_run = self.timeline.unfold, np.isnan(self.counts) | (self.owners >= 0)
        skips = np.broadcast_to(self.timeline.skips > 0, self._open.shape)
        outside = self.timeline.outside(self.timeline.fold(self.counts))
        beyond = unfold(np.broadcast_to(outside, skips.shape)) & (self.counts == 0) & ~in_run
        return [
            *super()._doubts(observed),
            ("includes an open run", unfold(self._open) & in_run & (self.added > 0)),
            ("leaves out times that have no row", unfold(skips)),
            ("takes the zeros at an end as outside the record", beyond),
        ]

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
        if (dark := used & self._dark_ends).any():
            drift = (self.earlier or self).shared_drift(int(dark.any(axis=0).sum()))
            variance += drift * np.bincount(group[dark], added[dark], count) ** 2
        return variance, self.errors.multipliers(parts, level)
