"""Far above the series' own past and its peers."""

import numpy as np

from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, Regime, State, Stretch

_TIMES, _MORE = 3.0, 20.0  # A spike exceeds so many times the mean, by so many counts.
_RANGE = np.log(3000)  # Above that, every order of magnitude is as likely as another.
_BEYOND_ANY_CROWD = 30  # Times the series' greatest sound count.


class Spike(Regime):
    name = "spike"
    description = "The series is far above its own past and its peers: a fault, or a crowd."

    def states(self, seen: Evidence) -> list[State]:
        above = seen.counts > _TIMES * seen.mean + _MORE
        likelihood = seen.where_known(above / (_RANGE * seen.counts.clip(1)))
        return [seen.lasting(max(seen.day / 2, 1.5), likelihood)]

    def replaces(self, stretch: Stretch) -> bool:
        """A crowd goes home at night, and is only so many times larger than on any other day."""
        counts, expected = stretch.counts, stretch.expected
        all_night = stretch.day > 1 and len(counts) >= 0.9 * stretch.day
        quietest = expected <= np.quantile(expected, 0.25)
        if all_night and np.median(counts[quietest]) > _TIMES * expected.max():
            return True
        return bool(counts.max() > _BEYOND_ANY_CROWD * max(stretch.greatest, _MORE))


REGIMES.add("spike", Spike())
