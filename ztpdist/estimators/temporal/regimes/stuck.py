"""One value over and over."""

import numpy as np

from ztpdist.data.cells import last_where, sums_by
from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, Regime, State, Stretch

_FEWEST = 6  # Fewer equal counts in a row may be one report that was shared out evenly.


class Stuck(Regime):
    name = "stuck"
    description = "One value comes over and over."

    def states(self, seen: Evidence) -> list[State]:
        counts, known = seen.counts[..., 0], seen.known[..., 0]
        last = last_where(known)
        again = (counts > 0) & (last >= 0) & (counts == np.take_along_axis(counts, last, axis=1))
        runs = np.cumsum(known & ~again).reshape(counts.shape) - 1
        runs = np.where(known, runs, -1)
        long = np.append(sums_by(runs, 1) >= _FEWEST, False)[runs][..., None]
        # It sticks at its last true count, or at any other.
        first = np.maximum(seen.sound, 0.01 / (seen.counts + 1))
        chances = seen.where_known(long * np.where(again[..., None], 1, first))
        return [seen.lasting(max(seen.day, 10), chances, 30)]

    def replaces(self, stretch: Stretch) -> bool:
        return len(stretch.counts) >= stretch.day / 4


REGIMES.add("stuck", Stuck())
