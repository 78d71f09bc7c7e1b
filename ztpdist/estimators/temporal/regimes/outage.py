"""Zeros, or a trickle, where counts were due."""

import numpy as np

from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, Regime, State, Stretch

_STRAY = 1e-4  # The chance that a dead counter counts something at a step.
_TRICKLE = 0.004  # Its share of the true count, give or take as much again.
_HIGHEST = 20  # Times a series' usual level.


class Outage(Regime):
    name = "outage"
    description = "The counts fell to zero or to a trickle."
    shared = True

    def states(self, seen: Evidence) -> list[State]:
        stray = _STRAY * 0.5**seen.counts * seen.single
        dead = seen.where_known(np.where(seen.counts > 0, stray, 1))
        # With one length only, the level would absorb the long outages.
        states = [seen.lasting(n, dead) for n in np.geomspace(2, max(seen.steps / 6, 4), 3)]
        if seen.single:
            # Sound counts are no trickle of a level that is far above the series' own.
            trickle = seen.chance(_TRICKLE, 0.7) * (seen.level < _HIGHEST)
            states.append(seen.lasting(15 * seen.day, trickle))
        return states

    def replaces(self, stretch: Stretch) -> bool:
        return True


REGIMES.add("outage", Outage())
