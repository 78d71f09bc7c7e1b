"""Far below the series' own past and its peers, but not dead: a lost direction, or a diversion."""

from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, Regime, State, Stretch

# The share of the counts that is left, and the variance of its logarithm from day to day.
_GAINS = ((0.55, 0), (0.47, 0), (0.4, 0), (0.32, 0.01), (0.22, 0.04), (0.11, 0.15), (0.04, 0.2))
_DAYS = 45
_BELOW = 0.7


class Low(Regime):
    name = "low"
    description = "The series is far below its own past and its peers: a fault, or a diversion."
    by_day = True

    def states(self, seen: Evidence) -> list[State]:
        gains = _GAINS if seen.day == 1 else ((0.15, 0.7),)
        # It is low for the series as a whole, and not only below a level that rose to meet it.
        return [
            seen.lasting(
                _DAYS * seen.day, seen.chance(gain, more) * (gain * seen.level < _BELOW), 2
            )
            for gain, more in gains
        ]

    def explains(self, stretch: Stretch) -> bool:
        return bool(stretch.counts.sum() < _BELOW * stretch.expected.sum())


REGIMES.add("low", Low())
