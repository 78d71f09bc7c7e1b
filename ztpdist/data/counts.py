"""A count tensor as a list of cells: the one form that every estimator takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.blanks import Partial
from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.labels import Labels
from ztpdist.tags import stored_as

if TYPE_CHECKING:
    import xarray as xr

MAX_COUNT = 2**53
MAX_MODE_SIZE = 2**27

_AT_ONCE = 2**15


@stored_as("counts")
@dataclass(frozen=True, eq=False)
class Counts:
    """Listed cells, and one statement about all the rest.

    The cells may be given in any order. Repeats are summed, and so are their exposures.

    Attributes:
        shape: The size of each mode.
        coords: One column of indices for each listed cell. They are kept in C order.
        values: The listed counts. NaN is unknown.
        rest_is_zero: Whether the unlisted cells are zeros. Otherwise they are unknown.
        exposure: What multiplies each listed cell's rate. 0 or NaN makes its count unknown.
        trusted: True for the listed cells that are known not to have been lost.
        structural: The set of cells where no count is possible.
        labels: Names for the modes and their indices.
        notes: What a reader decided, or left out, in reading a file.
        rows_left_out: How many of the file's rows it could not use.
        from_events: Whether the file was a log, in which a label with no event does not appear.
        partial: What the file still says about some unknown cells.
        reading: The options of `read_counts` that read a later file in the same way: those that
            were given, and those that the file settled, such as the order of its dates.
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
    structural: Counts | None = None
    from_events: bool = False
    partial: Partial | None = None
    reading: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        shape, coords = check_shape(self.shape), np.asarray(self.coords)
        listed = {
            name: np.asarray(given, kind)
            for name, kind in (("values", float), ("exposure", float), ("trusted", bool))
            if (given := getattr(self, name)) is not None
        }
        _check_cells(shape, coords, listed)
        if self.labels is not None and tuple(map(len, self.labels.values)) != shape:
            raise ValueError(f"The labels do not have the sizes of the shape, {shape}.")
        cells = _in_order(shape, np.ascontiguousarray(coords, np.int32), listed)
        if "exposure" in cells:
            cells["values"] = np.where(cells["exposure"] > 0, cells["values"], np.nan)
        vars(self).update(cells, shape=shape)

    @classmethod
    def unchecked(cls, **fields: Any) -> Counts:
        """For cells that come from checked ones, and are in order."""
        counts = object.__new__(cls)
        vars(counts).update(fields)
        return counts

    def but(self, **changes: Any) -> Counts:
        """A copy with some fields changed, which is not checked again."""
        return Counts.unchecked(**vars(self) | changes)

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
        return self.but(
            coords=coords,
            values=self.values[which],
            exposure=None if self.exposure is None else self.exposure[which],
            trusted=None if self.trusted is None else self.trusted[which],
        )

    def at_least(self, threshold: int) -> Counts:
        """The same tensor with every count below `threshold` unknown."""
        if threshold == 0:
            return self
        return self.take(self.values >= threshold).but(rest_is_zero=False)

    def within(self, region: Sequence[slice]) -> Counts:
        """The tensor `self[region]`."""
        part = self
        for mode, span in enumerate(region):
            part = part._slab(mode, span.start, span.stop)
        return part

    def _slab(self, mode: int, start: int, stop: int) -> Counts:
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
        return part.but(shape=shape, coords=coords, labels=None, structural=None, partial=None)

    def with_rest_listed(self) -> Counts:
        """The same tensor with every known cell listed, and no other."""
        if not self.rest_is_zero:
            return self.take(~np.isnan(self.values))
        values = self.to_numpy().ravel()
        known = np.flatnonzero(~np.isnan(values))

        def spread(listed: np.ndarray | None, rest: Any) -> np.ndarray | None:
            return None if listed is None else self._dense(listed, rest).ravel()[known]

        return self.but(
            coords=unravel(known, self.shape),
            values=values[known],
            rest_is_zero=False,
            exposure=spread(self.exposure, 1.0),
            trusted=spread(self.trusted, False),
        )

    def at(self, coords: np.ndarray) -> Counts:
        """The counts at `coords`. Every other cell is unknown."""
        found = self.locate(coords)

        def pick(listed: np.ndarray | None, rest: Any) -> Any:
            return None if listed is None else np.append(listed, rest)[found]

        return self.but(
            coords=coords,
            values=pick(self.values, 0.0 if self.rest_is_zero else np.nan),
            rest_is_zero=False,
            exposure=pick(self.exposure, self._rest_exposure),
            trusted=pick(self.trusted, False),
        )

    def also_listing(self, coords: np.ndarray) -> Counts:
        """The same tensor, with those of these cells that are known among the listed ones."""
        if not self.rest_is_zero:
            return self
        union = cell_set(self.shape, np.concatenate([self.coords, coords], axis=1))
        return self.at(union.coords).but(rest_is_zero=True)

    def without(self, cells: Counts | None) -> Counts:
        """The same tensor, with this set of cells unknown."""
        if cells is None:
            return self
        counts = self.also_listing(cells.coords)
        return counts.but(values=np.where(cells.locate(counts.coords) < 0, counts.values, np.nan))

    def exposed(self, multipliers: np.ndarray) -> Counts:
        """The known cells, with their exposures times this array. A 0 there makes one unknown."""
        cells = self.with_rest_listed()
        more = np.broadcast_to(multipliers, self.shape)[*cells.coords].astype(float)
        exposure = more if cells.exposure is None else more * cells.exposure
        return cells.but(exposure=exposure).take(more > 0)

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

    def dense_exposure(self) -> np.ndarray | float:
        """NaN where it is not known."""
        return 1.0 if self.exposure is None else self._dense(self.exposure, self._rest_exposure)

    @property
    def suspect(self) -> np.ndarray:
        """True for the listed zeros that may be false."""
        zero = self.values == 0
        return zero if self.trusted is None else zero & ~self.trusted

    @property
    def _rest_exposure(self) -> float:
        return 1.0 if self.rest_is_zero else np.nan

    def _dense(self, listed: np.ndarray, rest: Any) -> np.ndarray:
        require_memory(8 * self.size, f"A dense tensor of shape {self.shape}")
        dense = np.full(self.shape, rest, listed.dtype)
        dense[tuple(self.coords)] = listed
        return dense


def cell_set(shape: Sequence[int], coords: np.ndarray) -> Counts:
    """A set of cells, as the tensor that is positive on them."""
    return Counts(tuple(shape), coords, np.ones(coords.shape[1]))


def _check_cells(shape: tuple[int, ...], coords: np.ndarray, listed: dict[str, np.ndarray]) -> None:
    if coords.ndim != 2 or len(coords) != len(shape):
        raise ValueError(
            f"coords needs a row for each of the {len(shape)} modes, not the shape {coords.shape}."
        )
    if coords.size and coords.dtype.kind not in "iu":
        raise ValueError(f"coords must be integers, not {coords.dtype}.")
    for name, array in listed.items():
        if array.shape != coords.shape[1:]:
            raise ValueError(f"{name} has shape {array.shape}, for {coords.shape[1]:,} cells.")
    if coords.size and (coords.min() < 0 or (coords.max(axis=1) >= shape).any()):
        outside = ((coords < 0) | (shape <= coords.T).T).any(axis=0)
        cell = tuple(coords[:, outside.argmax()].tolist())
        raise ValueError(f"The cell {cell} is outside the shape {shape}.")
    check_counts(listed["values"], coords)
    exposure = listed.get("exposure", np.zeros(0))
    if np.any(bad := (exposure < 0) | np.isinf(exposure)):
        cell = tuple(coords[:, bad.argmax()].tolist())
        raise ValueError(f"The exposure at {cell} is negative or infinite: {exposure[bad][0]:g}.")


def _in_order(
    shape: tuple[int, ...], coords: np.ndarray, listed: dict[str, np.ndarray]
) -> dict[str, np.ndarray]:
    keys, size = cell_keys(coords, shape), math.prod(shape)
    if np.all(keys[1:] > keys[:-1]):
        return listed | {"coords": coords}
    if len(listed) == 1 and size < 2**62 and np.all(listed["values"] == 1):
        # Events need only sorting, which is ten times as fast as ordering.
        (keys := keys.astype(np.min_scalar_type(-size))).sort()
        ends = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
        return {"coords": unravel(keys[ends], shape), "values": np.diff(ends, prepend=-1.0)}
    if len(listed) == 1 and size <= 2 * len(keys):  # A full table needs no sorting at all.
        present = np.zeros(size, bool)
        present[keys] = True
        sums = np.bincount(keys, listed["values"], size)
        if present.all():
            return {"coords": np.indices(shape, np.int32).reshape(len(shape), -1), "values": sums}
        return {"coords": unravel(np.flatnonzero(present), shape), "values": sums[present]}
    order = np.argsort(keys)
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    merged = {
        name: (np.logical_and if array.dtype == bool else np.add).reduceat(array[order], starts)
        for name, array in listed.items()
    }
    return merged | {"coords": coords.take(order[starts], 1)}


def check_shape(shape: Sequence[int]) -> tuple[int, ...]:
    shape = tuple(int(size) for size in shape)
    if len(shape) < 2:
        advice = " For a single series, add a mode of size 1." * len(shape)
        raise ValueError(f"Counts need at least two modes, but the shape is {shape}.{advice}")
    if not all(0 < size <= MAX_MODE_SIZE for size in shape):
        raise ValueError(f"Each mode needs 1 to {MAX_MODE_SIZE:,} indices; the shape is {shape}.")
    return shape


def first_bad_count(values: np.ndarray) -> tuple[int, str] | None:
    """The position of the first value that is no count, and what is wrong with it."""
    for start in range(0, len(values), _AT_ONCE):  # Temporaries stay in the cache.
        part = values[start : start + _AT_ONCE]
        bad = (part < 0) | (part > np.float64(MAX_COUNT))
        if part.dtype.kind == "f":
            bad |= np.floor(part) < part
        if bad.any():
            at = start + int(bad.argmax())
            break
    else:
        return None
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
