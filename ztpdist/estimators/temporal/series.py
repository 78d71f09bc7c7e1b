"""The series that are judged, and the counts in them that are plainly out of line."""

from dataclasses import dataclass, replace

import numpy as np

from ztpdist.data.cells import last_where, stretches, sums_by

_FAR = 8  # At first, a count is left out if it is so many times more or less than a usual one.
_MOVES = 8  # It must also be so many ordinary moves away, as some populations boom and crash.
_NEAR = 2  # And it must come within two steps of a count that is no further off than this.
_NOISE = 4  # Fewer counts than this are no difference.


@dataclass(frozen=True, eq=False)
class Series:
    """Matrices by series and step.

    Attributes:
        usable: True where a count was due and has a value, which may be right.
        judged: Those of them that the model is to judge, since nobody has.
        blank: True where a count was due and has no value.
        impossible: True where the labels allow no count, so that none can even arrive late.
        places: For each series, its index in each mode that is not time.
        at_risk: False where a zero is known to be true.
        day: The steps in a day.
        single: False where each row is the sum of several series.
    """

    counts: np.ndarray
    exposure: np.ndarray
    usable: np.ndarray
    judged: np.ndarray
    blank: np.ndarray
    closed: np.ndarray
    impossible: np.ndarray
    at_risk: np.ndarray
    places: np.ndarray
    day: int
    single: bool = True

    def rows(self, rows: np.ndarray | slice) -> Series:
        return replace(self, **{n: a[rows] for n, a in vars(self).items() if np.ndim(a)})

    def without(self, cells: np.ndarray) -> Series:
        """With cells left out, whose fault has been found in a sum of series."""
        masks = ("usable", "judged", "blank")
        return replace(self, **{name: vars(self)[name] & ~cells for name in masks})

    def daily(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.reshape(len(matrix), -1, self.day).sum(axis=2)

    def by_step(self, daily: np.ndarray) -> np.ndarray:
        return np.repeat(daily, self.day, axis=1)


def far_out(series: Series) -> np.ndarray:
    """The cells that the first fit leaves out, so that no level follows a gross fault."""
    cells = series.counts * series.judged, series.exposure * series.judged
    far = _far_out(*cells, series.day)
    if series.day > 1:
        whole = series.daily(series.judged | series.closed) == series.day
        counts, exposure = (series.daily(matrix) * whole for matrix in cells)
        far |= series.by_step(_far_out(counts, exposure, 1)) & series.judged
    return far


def _far_out(counts: np.ndarray, exposure: np.ndarray, day: int) -> np.ndarray:
    """The counts that are suddenly far from their series' usual one at that time of day.

    An epidemic or a season gets there by degrees, and a lockdown is shared by most series.
    """
    shape, seen = (len(counts), -1, day), exposure > 0
    positive, exposure = (counts > 0).reshape(shape), exposure.clip(1e-30).reshape(shape)
    logs = np.log(counts.reshape(shape).clip(1) / exposure) * positive
    size = logs.sum((1, 2), keepdims=True) / positive.sum((1, 2), keepdims=True).clip(1)
    hour = ((logs - size) * positive).sum((0, 1)) / positive.sum((0, 1)).clip(1)
    usual = (logs.sum(1, keepdims=True) + size + hour) / (positive.sum(1, keepdims=True) + 1)
    usual = (np.exp(usual) * exposure).reshape(counts.shape)
    excess = np.where(seen, np.log((counts + 0.5) / (usual + 0.5)), 0)
    before, after = last_where(seen), seen.shape[1] - 1 - last_where(seen[:, ::-1])[:, ::-1]

    def least_beside(values: np.ndarray) -> np.ndarray:
        padded = np.pad(values, ((0, 0), (0, 1)), constant_values=np.inf)
        return np.minimum(*(np.take_along_axis(padded, at, axis=1) for at in (before, after)))

    pairs = (counts[:, 1:] > 0) & (counts[:, :-1] > 0)
    moves = np.abs(np.diff(excess)[pairs]) if pairs.any() else np.zeros(1)
    far, limit = np.zeros(usual.shape, bool), max(np.log(_FAR), _MOVES * np.median(moves))
    for way in (-1, 1):
        side = (way * excess > limit) & (np.abs(counts - usual) > _NOISE)
        runs = stretches(side, ~seen | ~side & (way * excess > 0) & (counts <= 1))
        # A fault seldom begins with its step, so one step between may be half way.
        near = least_beside(np.minimum(way * excess, least_beside(way * excess))) < np.log(_NEAR)
        sudden = np.append(sums_by(runs, near) > 0, False)[runs]
        shared = (side & (counts > 0)).sum(0) > np.maximum(positive.sum(0).ravel() / 2, 1)
        far |= sudden & ~shared
    return far
