"""What the formats that hold arrays share."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts, unwritten_value
from ztpdist.io.numerals import without_codes
from ztpdist.io.options import ReadOptions

if TYPE_CHECKING:
    import xarray as xr


def counts_of(array: Any, options: ReadOptions) -> Counts:
    if options.missing and hasattr(array, "tocoo"):
        array = array.tocoo()
        array.data = without_codes(array.data, options)
    elif options.missing:
        values = without_codes(np.asarray(array), options)
        values = np.ma.masked_equal(values, fill) if (fill := unwritten_value(array)) else values
        array = array.copy(data=values) if hasattr(array, "dims") else values
    return loaded(as_counts(array))


def choose[T](candidates: Mapping[str, T], name: str | None) -> T:
    if name is not None:
        return candidates[check_choice("variable", name, candidates)]
    if not candidates:
        raise ValueError("it holds no array with two or more modes.")
    if len(candidates) > 1:
        raise ValueError(f"it holds the arrays {', '.join(candidates)}. Choose one with --name.")
    return next(iter(candidates.values()))


def coordinates(data: xr.Dataset, array: xr.DataArray) -> dict[Hashable, xr.Variable]:
    """A mode that is only numbered takes the names in a variable beside it, as stations do."""
    found = {}
    for mode in array.dims:
        beside = [one for one in data.variables.values() if one.dims == (mode,)]
        names = [one for one in beside if one.dtype.kind in "OSUT" or "cf_role" in one.attrs]
        names = [one for one in names if len(set(one.values.tolist())) == one.size]
        own = array[mode].variable
        if names and own.dtype.kind in "iu" and "units" not in own.attrs:
            own = max(names, key=lambda one: "cf_role" in one.attrs)
        if own.dtype.kind in "OS":
            texts = [
                t.decode(errors="replace").strip() if isinstance(t, bytes) else t
                for t in own.values
            ]
            own = own.to_base_variable().copy(data=np.array(texts, object))
        found[mode] = own.load()
    return found


def decoded(array: xr.DataArray, scaled: bool) -> xr.DataArray:
    """With its times as labels, and without the rounding error of a scale such as 0.1."""
    import xarray as xr

    for mode in array.indexes:
        with suppress(ValueError):  # "months since" has no length, and stays a number.
            alone = xr.Dataset(coords={mode: array[mode].variable})
            times = xr.decode_cf(alone, decode_timedelta=False).indexes[mode]
            other_calendar = isinstance(times, xr.CFTimeIndex)
            array = array.assign_coords(
                {mode: times.strftime("%Y-%m-%d %H:%M") if other_calendar else times}
            )
    return array.round(3) if scaled else array
