"""The ways in which a count can be recorded wrongly. Each module here adds one to `REGIMES`.

A regime is one or more states of a hidden Markov chain. For each state it gives the chance of what
was recorded at every step. The chain learns how often each begins, and says where each holds.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from ztpdist.estimators.temporal.noise import chance
from ztpdist.registry import Registry

POSSIBLE = 0.2
"""A stretch that is at least this likely to be wrong is listed, and kept out of the fit."""

RARE = 2e-4
"""The prior chance that a state begins on a given day: once in fourteen years."""


@dataclass(frozen=True, eq=False)
class Evidence:
    """Some series, at one resolution. Arrays are by series, step and level.

    Attributes:
        known: True where a count was due, and has a value.
        absent: True where a value was due and is missing, or the schedule is closed.
        closed: True for the latter.
        level: The multiples of the series' usual count that its level can take.
        mean: That of a sound count, at each level. Closed steps have the one they would have.
        lost: The chance that a count is lost on its own.
        day: The steps in a day, or 1 where steps are longer.
        single: False where each row is the sum of several series.
    """

    counts: np.ndarray
    known: np.ndarray
    absent: np.ndarray
    closed: np.ndarray
    level: np.ndarray
    mean: np.ndarray
    dispersion: np.ndarray
    lost: np.ndarray
    day: int
    single: bool

    @property
    def steps(self) -> int:
        return self.counts.shape[1]

    @cached_property
    def sound(self) -> np.ndarray:
        """The chance of each count with no fault."""
        return self.chance(1.0)

    def chance(
        self, gain: np.ndarray | float, dispersion: float = 0.0, at: np.ndarray | None = None
    ) -> np.ndarray:
        """Of each count, if its mean is multiplied by `gain` and its dispersion raised.

        It is 1 but `at` the steps that are wanted, which by default are the known ones.
        """
        wanted = (self.known if at is None else at)[..., 0]
        counts, lost = self.counts[wanted], self.lost[wanted]
        kept = chance(
            counts,
            (self.mean * gain)[wanted],
            self.dispersion[wanted] + dispersion,
        )
        chances = np.ones(self.mean.shape, np.float32)
        chances[wanted] = (1 - lost) * kept + lost * (counts == 0)
        return chances

    def where_known(self, chances: np.ndarray) -> np.ndarray:
        return np.where(self.known, chances, 1)

    def lasting(self, steps: float, chances: np.ndarray, rarity: float = 1.0) -> State:
        """A state that may begin at any step, and lasts so many on average."""
        return State(chances, 1 / max(steps, 1), RARE / self.day / rarity)


class State(NamedTuple):
    """Each array broadcasts against those of `Evidence`.

    Attributes:
        likelihood: The chance of what was recorded.
        leaving: The chance that the state ends after this step.
        entry: The prior chance that it begins, given an opportunity.
        opportunity: How far each step is one.
    """

    likelihood: np.ndarray
    leaving: np.ndarray | float
    entry: float
    opportunity: np.ndarray | float = 1.0


class Stretch(NamedTuple):
    """What an event covers, and the sound steps of its series, as vectors."""

    counts: np.ndarray
    expected: np.ndarray
    greatest: float
    day: int


class Regime(ABC):
    name: ClassVar[str]
    """The `kind` of its events."""
    description: ClassVar[str]
    """A sentence that tells the report's reader what was seen."""
    by_day: ClassVar[bool] = False
    """Whether it is judged on daily sums, since the hours of a day share its weather."""
    shared: ClassVar[bool] = False
    """Whether it can strike many series at once. A fall that they all share is no fault."""
    doubtful: ClassVar[bool] = True
    """Whether the counts that it keeps may yet be wrong, so that a person must decide."""

    @abstractmethod
    def states(self, seen: Evidence) -> list[State]: ...

    def explains(self, stretch: Stretch) -> bool:
        """Whether the stretch still looks so, beside the expected counts of the last fit."""
        return True

    def replaces(self, stretch: Stretch) -> bool:
        """Whether the totals use the expected counts, unless a person says otherwise."""
        return False


REGIMES: Registry[Regime] = Registry("regime", __name__)
