"""From the regimes' states to the probability of each regime at each step."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ztpdist.engine.kernel import chain
from ztpdist.engine.placement import Threads
from ztpdist.estimators.temporal.noise import chance
from ztpdist.estimators.temporal.regimes import REGIMES, Evidence, State

_GRID = np.arange(-22, 15)  # Levels, in units of their spacing. Falls go further than rises.
_SPACING = 0.15  # As a logarithm. It is wider for a series that drifts further in a day.
_JUMP = 5e-5  # The chance on any day that a level changes for good.

# A lapse is a run of true zeros, as when a species or an epidemic dies out. It begins at a zero
# with the chance _LAPSE x P(zero) ^ _QUIET, and so only from low counts. The powers were set on
# simulated surveys and on Portal, where a species can vanish from every plot at once.
_LAPSE = 0.05
_QUIET, _QUIET_FOR_SUMS = 4, 2
_STRAY = 0.03  # The rate at which single counts still turn up in a lapse.

_PRIOR_ENTRIES = 1.0  # How many of a series' own events it takes to match what the others say.

_PRIOR_TOGETHER = 0.05  # How many silences are taken to begin at a step at which none is seen.
_CLEAR = 8  # The power of a count's chance of being positive that says whether a zero stands out.
_ENTRIES_AT_ONCE = 2**17


class HiddenChain:
    """It keeps how often each state begins, for all rows together and for each.

    After `infer`, these are matrices by row and step:

    Attributes:
        chances: For each regime's name.
        level: The posterior level, which is near 0 where counts have died out.
    """

    chances: dict[str, np.ndarray]
    level: np.ndarray

    def __init__(self, rows: int, threads: Threads) -> None:
        self._rows, self._threads = rows, threads
        self._clear = np.zeros(rows)
        self._together: np.ndarray | None = None
        self._tally: np.ndarray | None = None

    def infer(
        self,
        evidence: Callable[[slice, np.ndarray], Evidence],
        steps: int,
        drift: np.ndarray | None,
    ) -> None:
        """`evidence` gives that of some rows at some levels. `drift` is the variance of each row's
        level from one step to the next, or None if the level is known."""
        size = max(_ENTRIES_AT_ONCE // (steps * (1 if drift is None else len(_GRID))), 1)
        blocks = [slice(first, first + size) for first in range(0, self._rows, size)]
        pooled = None if self._tally is None else self._clear @ self._tally
        tasks = [partial(self._block, evidence, rows, drift, pooled) for rows in blocks]
        chances, levels, tallies = zip(*self._threads.run(tasks), strict=True)
        self.chances = dict(zip(REGIMES, np.concatenate(chances, axis=1), strict=True))
        self.level, self._tally = np.concatenate(levels), np.concatenate(tallies, axis=1)
        if drift is not None:
            shared = [self.chances[name] for name, regime in REGIMES.items() if regime.shared]
            self._together = _together(np.sum(shared, axis=0))

    def _block(
        self,
        evidence: Callable[[slice, np.ndarray], Evidence],
        rows: slice,
        drift: np.ndarray | None,
        pooled: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = len(range(self._rows)[rows])
        walk, levels = _levels(count, None if drift is None else drift[rows])
        seen = evidence(rows, np.exp(levels[:, None, 1], dtype=np.float32))
        sound = [State(np.maximum(seen.sound, 1e-30), 1.0, 1.0)]
        if drift is not None:
            zero = seen.known & (seen.counts == 0)
            quiet = _QUIET if seen.single else _QUIET_FOR_SUMS
            natural = zero * ((seen.sound - seen.lost) / (1 - seen.lost)) ** quiet
            dormant = seen.where_known(_STRAY**seen.counts)
            sound.append(State(dormant, 1 / max(seen.steps / 10, 2), _LAPSE, natural))
        together = 1 if self._together is None else self._together[rows, :, None]
        own = [
            [
                state._replace(opportunity=state.opportunity * together) if regime.shared else state
                for state in regime.states(seen)
            ]
            for regime in REGIMES.values()
        ]
        # Only a row whose zeros would stand out can say how common faults are.
        mean = seen.mean[..., np.abs(levels[0, 1]).argmin(), None]
        clear = (1 - chance(np.zeros(()), mean, seen.dispersion)) ** _CLEAR * seen.known
        self._clear[rows] = clear.sum(axis=(1, 2)) / seen.known.sum(axis=(1, 2)).clip(1)
        states = [*sound, *(state for each in own for state in each)]

        likelihood, opportunity = np.empty((2, len(states), *seen.mean.shape), np.float32)
        leaving = np.empty((*likelihood.shape[:3], 1), np.float32)
        for k, state in enumerate(states):
            likelihood[k], leaving[k], _, opportunity[k] = state
            if np.ndim(state.leaving) == 0:  # It may have begun before the record did.
                opportunity[k, :, 0] /= max(state.leaving, 10 * state.entry)
        usual = np.array([state.entry for state in states])
        tally = np.zeros((2, count, len(states))) if self._tally is None else self._tally[:, rows]
        if pooled is not None:
            usual = _rate(pooled, usual)
        posterior, level = np.empty(likelihood.shape[:3], np.float32), np.empty(leaving.shape[1:3])
        for _ in range(2 if drift is not None and pooled is None else 1):
            entry, tally = _rate(tally, usual), np.zeros(tally.shape)
            given = likelihood, opportunity, leaving[..., 0], entry, walk, levels
            chain.smooth(*given, posterior, level, tally)

        starts = np.cumsum([len(sound), *map(len, own[:-1])])
        alive = 1 if drift is None else (1 - posterior[1]).clip(1e-3)
        return np.add.reduceat(posterior, starts), np.exp(level) * alive, tally


def _together(chances: np.ndarray) -> np.ndarray:
    """How much likelier than usual a silence is to begin at each step, from the other rows'."""
    begun = np.diff(chances, axis=1, prepend=chances[:, :1]).clip(0)
    others, free = begun.sum(axis=0) - begun, (1 - chances + begun).sum(axis=0) + 1
    rates = (others + _PRIOR_TOGETHER) / free
    return rates / rates.mean(axis=1, keepdims=True)


def _rate(tally: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """The posterior mean of entries over opportunities, under a gamma prior."""
    return ((tally[0] + _PRIOR_ENTRIES) / (tally[1] + _PRIOR_ENTRIES / usual)).clip(max=0.9)


def _levels(rows: int, drift: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The kernel's `walk` and `levels`. The values are logarithms."""
    if drift is None:
        return np.zeros((rows, 2)), np.tile([[1.0], [0.0]], (rows, 1, 1))
    spacing = np.sqrt(drift / 0.6).clip(_SPACING, 1)
    logs = spacing[:, None] * _GRID
    landing = np.tile((1 + (_GRID / 5) ** 2 / 3) ** -2, (rows, 1))  # Student's t.
    walk = np.column_stack([(drift / spacing**2).clip(max=0.6), np.full(rows, _JUMP)])
    return walk, np.stack([landing / landing.sum(axis=1, keepdims=True), logs], axis=1)
