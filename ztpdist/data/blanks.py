"""What a file still says about a cell that is unknown: its other rows, or a bound such as <5."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_MISLED = 0.01  # The chance that a prediction says nothing of a suppressed count.


class Blanks(NamedTuple):
    """Arrays of one shape, with an entry for each cell.

    Attributes:
        counted: The sum of its rows that have a count.
        share: The share of its rows that have none.
        most: What those can hold together. It is infinite unless each has a bound.
    """

    counted: np.ndarray
    share: np.ndarray
    most: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, partial: Partial | None) -> Blanks:
        """Dense, for counts that are NaN where unknown."""
        unknown, most = np.isnan(counts), np.broadcast_to(np.inf, counts.shape)
        counted, share = np.where(unknown, 0, counts), unknown.astype(np.float32)
        if partial is not None:
            at, most = tuple(partial.coords), most.copy()
            counted[at], share[at], most[at] = partial.blanks
        return cls(counted, share, most)

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.most) & (self.share > 0)

    def filled(self, expected: np.ndarray) -> np.ndarray:
        """What the blank rows are expected to hold, from what whole cells are."""
        filled, bounded = self.share * np.where(self.share > 0, expected, 0), self.bounded
        if bounded.any():
            from scipy.special import pdtr

            mean, most = filled[bounded], self.most[bounded]
            below = mean * pdtr((most - 1).clip(0), mean) * (most > 0)
            filled[bounded] = (below + _MISLED * most / 2) / (pdtr(most, mean) + _MISLED)
        return filled


class Partial(NamedTuple):
    """The unknown cells of which something is known."""

    coords: np.ndarray
    blanks: Blanks
