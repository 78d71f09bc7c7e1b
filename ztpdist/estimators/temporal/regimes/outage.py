"""Zeros, or a trickle, where counts were due."""

import numpy as np

from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, Regime, State, Stretch

_STRAY = 1e-4  # The chance that a dead counter counts something at a step.
_TRICKLE = 0.004  # Its share of the true count, give or take as much again.


class Outage(Regime):
    name = "outage"
    shared = True

    def states(self, seen: Evidence) -> list[State]:
        stray = _STRAY * 0.5**seen.counts * seen.single
        dead = seen.where_known(np.where(seen.counts > 0, stray, 1))
        # With one length only, the level would absorb the long outages.
        states = [seen.lasting(n, dead) for n in np.geomspace(2, max(seen.steps / 6, 4), 3)]
        if seen.single:
            states.append(seen.lasting(15 * seen.day, seen.chance(_TRICKLE, 0.7)))
        return states

    def replaces(self, stretch: Stretch) -> bool:
        return True


REGIMES.add("outage", Outage())
