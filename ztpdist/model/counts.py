"""A count tensor as a list of cells: the one form that every estimator takes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.model.checks import require_memory

if TYPE_CHECKING:
    import xarray as xr

MAX_COUNT = 2**53
MAX_MODE_SIZE = 2**27


@dataclass(frozen=True)
class Labels:
    """The name of each mode, and the label of each index along it."""

    modes: tuple[str, ...]
    values: tuple[np.ndarray, ...]

    @classmethod
    def default(cls, shape: Sequence[int]) -> Labels:
        return cls(tuple(f"mode_{n}" for n in range(len(shape))), tuple(map(np.arange, shape)))

    @staticmethod
    def text(values: np.ndarray) -> list[str]:
        """Labels for people to read: dates show no more than they hold."""
        if values.dtype.kind == "M":
            unit: Any = "D" if (values == values.astype("datetime64[D]")).all() else "m"
            return [text.replace("T", " ") for text in np.datetime_as_string(values, unit)]
        return [str(value) for value in values]

    def index(self, mode: str, wanted: Any) -> np.ndarray:
        """The positions of some labels along a mode."""
        import pandas as pd

        known, flat = pd.Index(self.values[self.modes.index(mode)]), np.ravel(wanted)
        if not known.is_unique:
            raise ValueError(f"The labels of {mode} repeat, so give indices instead.")
        found = known.get_indexer(flat.tolist() if flat.dtype.kind == "U" else flat)
        if (found < 0).any() and known.dtype.kind in "iuf":
            found = known.get_indexer(pd.to_numeric(flat, errors="coerce"))
        if (found < 0).any() and (texts := pd.Index(self.text(known.to_numpy()))).is_unique:
            found = np.where(found < 0, texts.get_indexer(self.text(flat)), found)  # 7 for "7"
        if (found < 0).any():
            missing, example = self.text(flat[[found.argmin()]]) + self.text(known.to_numpy()[:1])
            raise ValueError(f"There is no {mode} labelled {missing}. The first is {example}.")
        return found.reshape(np.shape(wanted))

    def attach(self, array: np.ndarray, name: str) -> xr.DataArray:
        import xarray as xr

        coords = dict(zip(self.modes, self.values, strict=True))
        return xr.DataArray(array, coords=coords, dims=self.modes, name=name)


@dataclass(frozen=True, eq=False)
class Counts:
    """Listed cells, and one statement about all the rest.

    Attributes:
        shape: The size of each mode.
        coords: One column of indices for each listed cell, in C order with no repeats.
        values: The listed counts. NaN is unknown.
        rest_is_zero: Whether the unlisted cells are zeros. Otherwise they are unknown.
        exposure: What multiplies each listed cell's rate. Unlisted cells have 1.
        trusted: True for the listed zeros that are known to be true.
        labels: Names for the modes and their indices.
        notes: What a reader decided, or left out, in reading a file.
        rows_left_out: How many of the file's rows it could not use.
    """

    shape: tuple[int, ...]
    coords: np.ndarray
    values: np.ndarray
    rest_is_zero: bool = True
    exposure: np.ndarray | None = None
    trusted: np.ndarray | None = None
    labels: Labels | None = None
    notes: tuple[str, ...] = ()
    rows_left_out: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nonzeros(self) -> int:
        return int(np.count_nonzero(self.values > 0))

    @property
    def total(self) -> float:
        return float(np.nansum(self.values))

    @property
    def unknown(self) -> int:
        unlisted = 0 if self.rest_is_zero else self.size - len(self.values)
        return int(np.count_nonzero(np.isnan(self.values))) + unlisted

    @property
    def zeros(self) -> int:
        return self.size - self.unknown - self.nonzeros

    def take(self, which: np.ndarray | slice) -> Counts:
        """Keep some listed cells. The others join the rest."""
        if isinstance(which, np.ndarray) and which.dtype == bool:
            if which.all():
                return self
            which = np.flatnonzero(which)
        coords = self.coords[:, which] if isinstance(which, slice) else self.coords.take(which, 1)
        return replace(
            self,
            coords=coords,
            values=self.values[which],
            exposure=None if self.exposure is None else self.exposure[which],
            trusted=None if self.trusted is None else self.trusted[which],
        )

    def at_least(self, threshold: int) -> Counts:
        """The same tensor with every count below `threshold` unknown."""
        if threshold == 0:
            return self
        return replace(self.take(self.values >= threshold), rest_is_zero=False)

    def slab(self, mode: int, start: int, stop: int) -> Counts:
        """The tensor `self[..., start:stop, ...]`."""
        if (start, stop) == (0, self.shape[mode]):
            return self
        index = self.coords[mode]
        if mode == 0:
            part = self.take(slice(*np.searchsorted(index, np.array([start, stop], index.dtype))))
        else:
            part = self.take((index >= start) & (index < stop))
        coords = part.coords.copy()
        coords[mode] -= start
        shape = (*self.shape[:mode], stop - start, *self.shape[mode + 1 :])
        return replace(part, shape=shape, coords=coords, labels=None)

    def with_rest_listed(self) -> Counts:
        """The same tensor with every known cell listed, and no other."""
        if not self.rest_is_zero:
            return self.take(~np.isnan(self.values))
        values = self.to_numpy().ravel()
        known = np.flatnonzero(~np.isnan(values))

        def spread(listed: np.ndarray | None, rest: Any) -> np.ndarray | None:
            return None if listed is None else self._dense(listed, rest).ravel()[known]

        return replace(
            self,
            coords=unravel(known, self.shape),
            values=values[known],
            rest_is_zero=False,
            exposure=spread(self.exposure, 1.0),
            trusted=spread(self.trusted, False),
        )

    def locate(self, coords: np.ndarray) -> np.ndarray:
        """The position of each cell in the list, or -1 where it is not listed."""
        listed = len(self.values)
        if listed == 0:
            return np.full(coords.shape[1], -1)
        keys = cell_keys(np.concatenate([self.coords, coords], axis=1), self.shape)
        found = np.searchsorted(keys[:listed], keys[listed:]).clip(max=listed - 1)
        return np.where(keys[found] == keys[listed:], found, -1)

    def expected(self, model: Any) -> np.ndarray:
        """The mean count that a model gives each listed cell: its rate times its exposure."""
        rates = model.at(self.coords)
        return rates if self.exposure is None else rates * self.exposure

    def to_numpy(self) -> np.ndarray:
        """The dense tensor, with NaN where a cell is unknown."""
        return self._dense(self.values, 0.0 if self.rest_is_zero else np.nan)

    def to_xarray(self) -> xr.DataArray:
        """The dense tensor with its labels."""
        return (self.labels or Labels.default(self.shape)).attach(self.to_numpy(), "counts")

    def _dense(self, listed: np.ndarray, rest: Any) -> np.ndarray:
        require_memory(8 * self.size, f"A dense tensor of shape {self.shape}")
        dense = np.full(self.shape, rest, listed.dtype)
        dense[tuple(self.coords)] = listed
        return dense


def from_cells(
    shape: Sequence[int], coords: np.ndarray, values: np.ndarray, **fields: Any
) -> Counts:
    """Counts from cells in any order. Repeats are summed, and so are their exposures."""
    shape = check_shape(shape)
    coords, values = np.asarray(coords), np.asarray(values, float)
    check_counts(values, coords)
    keys = cell_keys(coords, shape)
    counts = Counts(shape, np.ascontiguousarray(coords, np.int32), values, **fields)
    if np.all(keys[1:] > keys[:-1]):
        return counts
    plain = counts.exposure is None and counts.trusted is None and counts.size < 2**62
    if plain and np.all(values == 1):  # Events need only sorting, ten times as fast as ordering.
        listed, events = np.unique(
            keys.astype(np.min_scalar_type(-counts.size)), return_counts=True
        )
        return replace(counts, coords=unravel(listed, shape), values=events.astype(float))
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))

    def merge(listed: np.ndarray | None, how: np.ufunc) -> Any:
        return None if listed is None else how.reduceat(listed[order], starts)

    return replace(
        counts,
        coords=counts.coords.take(order[starts], 1),
        values=merge(values, np.add),
        exposure=merge(counts.exposure, np.add),
        trusted=merge(counts.trusted, np.logical_and),
    )


def cell_set(shape: Sequence[int], coords: np.ndarray) -> Counts:
    """A set of cells, as the tensor that is positive on them."""
    return from_cells(shape, coords, np.ones(coords.shape[1]))


def cell_keys(coords: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """One integer for each cell, rising in C order: its flat index, if that fits in 62 bits."""
    keys, span = coords[0].astype(np.int64), int(shape[0])
    for index, size in zip(coords[1:], shape[1:], strict=True):
        if span * int(size) >= 2**62:
            distinct, keys = np.unique(keys, return_inverse=True)
            span = len(distinct)
        keys *= size
        keys += index
        span *= int(size)
    return keys


def unravel(flat: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """`np.unravel_index` as one int32 array, at a fifth of its cost."""
    coords = np.empty((len(shape), len(flat)), np.int32)
    rest: np.ndarray = flat.astype(np.int32 if math.prod(shape) < 2**31 else np.int64)
    for mode in range(len(shape) - 1, 0, -1):
        above = rest // int(shape[mode])
        coords[mode] = rest - above * int(shape[mode])
        rest = above
    coords[0] = rest
    return coords


def check_shape(shape: Sequence[int]) -> tuple[int, ...]:
    shape = tuple(int(size) for size in shape)
    if len(shape) < 2:
        raise ValueError(f"Counts need at least two modes, but the shape is {shape}.")
    if not all(0 < size <= MAX_MODE_SIZE for size in shape):
        raise ValueError(f"Each mode needs 1 to {MAX_MODE_SIZE:,} indices; the shape is {shape}.")
    return shape


def first_bad_count(values: np.ndarray) -> tuple[int, str] | None:
    """The position of the first value that is no count, and what is wrong with it."""
    bad = (values < 0) | (values > MAX_COUNT) | (np.floor(values) < values)
    if not bad.any():
        return None
    at = int(bad.argmax())
    if np.isinf(values[at]):
        return at, "infinite"
    if values[at] < 0:
        return at, "negative"
    return at, "above the limit of 2^53" if values[at] > MAX_COUNT else "fractional"


def check_counts(values: np.ndarray, coords: np.ndarray, corner: Any = 0) -> None:
    if bad := first_bad_count(values):
        at, fault = bad
        raise ValueError(
            f"The count at {tuple((coords[:, at] + corner).tolist())} is {fault}: {values[at]:g}. "
            "Counts are whole numbers from 0 up, with NaN for unknown."
        )
