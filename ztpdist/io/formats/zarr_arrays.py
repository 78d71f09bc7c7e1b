"""Zarr arrays and groups, with xarray's labels where they have them."""

import warnings
from pathlib import Path

from ztpdist.data.counts import Counts
from ztpdist.data.inputs import unwritten_value
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.arrays import choose, coordinates, counts_of, decoded
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts:
    return counts_of(_opened(path, options.variable), options)


def _opened(path: Path, name: str | None) -> object:
    import xarray as xr
    import zarr

    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        array, group = node, path.resolve().parent
        name = path.resolve().name
    else:
        with warnings.catch_warnings(action="ignore"):
            array, group = choose({key: a for key, a in node.arrays() if a.ndim > 1}, name), path
        name = array.basename
    labelled = "_ARRAY_DIMENSIONS" in array.attrs or getattr(
        array.metadata, "dimension_names", None
    )
    if not labelled or not any((group / marker).exists() for marker in ("zarr.json", ".zgroup")):
        return array
    data = xr.open_zarr(group, consolidated=False, decode_cf=False)
    if array.metadata.zarr_format == 2 and array.fill_value == 0:
        data[name].attrs.pop("_FillValue", None)  # xarray would take Zarr's default for unknown.
    if fill := unwritten_value(array):  # In format 3, xarray takes it for a count.
        data[name].attrs.setdefault("_FillValue", fill)
    if "scale_factor" in array.attrs:  # A whole one would make xarray unpack NaN to integers.
        data[name].attrs["scale_factor"] = float(data[name].attrs["scale_factor"])
    data = xr.decode_cf(data, decode_times=False, decode_timedelta=False)
    named = data[name].assign_coords(coordinates(data, data[name]))
    return decoded(named, "scale_factor" in array.attrs)


FORMATS.add("zarr", Format(read, markers=("zarr.json", ".zarray", ".zgroup")))
