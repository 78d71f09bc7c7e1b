"""What a file still says about a cell that is unknown: its other rows, or a bound such as <5."""

from typing import NamedTuple

import numpy as np

from ztpdist.tags import stored_as

_MISLED = 0.01  # The chance that a prediction says nothing of a suppressed count.


@stored_as("blanks")
class Blanks(NamedTuple):
    """Arrays of one shape, with an entry for each cell.

    Attributes:
        counted: The sum of its rows that have a count.
        share: The share of its rows that have none.
        least: What those hold together at least.
        most: And at most. It is infinite unless each has a bound.
    """

    counted: np.ndarray
    share: np.ndarray
    least: np.ndarray
    most: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray, partial: Partial | None) -> Blanks:
        """Dense, for counts that are NaN where unknown."""
        unknown = np.isnan(counts)
        least, most = (np.broadcast_to(end, counts.shape) for end in (0.0, np.inf))
        counted, share = np.where(unknown, 0, counts), unknown.astype(np.float32)
        if partial is not None:
            at, least, most = tuple(partial.coords), least.copy(), most.copy()
            counted[at], share[at], least[at], most[at] = partial.blanks
        return cls(counted, share, least, most)

    @property
    def bounded(self) -> np.ndarray:
        return np.isfinite(self.most) & (self.share > 0)

    def filled(self, expected: np.ndarray) -> np.ndarray:
        """What the blank rows are expected to hold, from what whole cells are."""
        filled, bounded = self.share * np.where(self.share > 0, expected, 0), self.bounded
        if bounded.any():
            from scipy.special import pdtr

            mean, least, most = filled[bounded], self.least[bounded], self.most[bounded]
            ends = np.array([least - 2, least - 1, most - 1, most])
            a, b, c, d = pdtr(ends.clip(0), mean) * (ends >= 0)
            inside = (mean * (c - a) + _MISLED * (least + most) / 2) / (d - b + _MISLED)
            filled[bounded] = np.where(np.isnan(inside), (least + most) / 2, inside)
        return np.maximum(filled, self.least)


@stored_as("partial")
class Partial(NamedTuple):
    """The unknown cells of which something is known."""

    coords: np.ndarray
    blanks: Blanks

    @classmethod
    def of(
        cls,
        coords: np.ndarray,
        cell: np.ndarray,
        values: np.ndarray,
        usual: np.ndarray | None,
        bounds: np.ndarray | None,
    ) -> Partial:
        """From rows: each one's place in `coords`, count, usual size, and least and most."""
        blank, size = np.isnan(values), coords.shape[1]
        if usual is None:
            from pandas import Series

            # A row's turn in its cell stands for its hour or its age group, and so for its size.
            known, turn = np.nan_to_num(values), Series(cell).groupby(cell).cumcount()
            sums, rows = np.bincount(turn, known), np.bincount(turn, ~blank)
            usual = ((sums + known.mean() + 1e-9) / (rows + 1))[turn]
        ends = np.array([0, np.inf]) if bounds is None else bounds
        counted = np.bincount(cell, np.nan_to_num(values), size)
        share = np.bincount(cell, blank * usual, size) / np.bincount(cell, usual, size).clip(1e-300)
        least, most = (np.bincount(cell, np.where(blank, end, 0), size) for end in ends)
        at = (share > 0) & (
            (counted > 0) | np.isfinite(most)
        )  # Zeros beside blanks may be lost too.
        return cls(coords[:, at], Blanks(counted[at], share[at], least[at], most[at]))
