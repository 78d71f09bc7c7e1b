"""Silence, and then its counts in one report. Nothing is lost."""

import numpy as np

from ztpdist.data.cells import last_where
from ztpdist.estimators.temporal.regimes import RARE, REGIMES, Evidence, Regime, State

_WAITS = (3, 30)  # Steps. A weekend and a backlog.
_FEWEST = 5  # A smaller report is what any quiet spell ends in.
_CARRIED = 0.03  # The prior chance that a blank or a closure is made up for in the next report.


class Late(Regime):
    name = "late"
    description = "A silence ends in one report that holds its counts."
    doubtful = False
    shared = True

    def states(self, seen: Evidence) -> list[State]:
        report = seen.known & (seen.counts > 0)
        zero, blank = seen.known & ~report, seen.absent & ~seen.closed
        last = last_where(report[..., 0])[..., None]
        after_report = last == np.arange(seen.steps)[:, None] - 1
        reported = np.logical_or.accumulate(report[:, ::-1], axis=1)[:, ::-1]

        def carrying(cells: np.ndarray) -> np.ndarray:
            """The chance of each step, if a report holds its own counts and those of `cells`."""
            mean = seen.mean[..., :1]
            running = np.cumsum(np.where(cells | report, mean, 0), axis=1, dtype=float)
            owed = running - np.where(last < 0, 0, np.take_along_axis(running, last, axis=1))
            waited = (seen.counts >= _FEWEST) & report & ~after_report
            chances = seen.chance(owed / mean.clip(1e-30), at=waited)
            return np.where(report, chances * waited, reported)

        due = carrying(zero | blank)
        waits = [np.where(report, 1 / wait, 1 - zero / wait) for wait in _WAITS]
        return [
            *(State(due * wait, report, RARE / seen.day, zero | report) for wait in waits),
            State(due, report, _CARRIED, after_report & blank),
            State(carrying(zero | seen.absent), report, _CARRIED, after_report & seen.closed),
        ]


REGIMES.add("late", Late())
