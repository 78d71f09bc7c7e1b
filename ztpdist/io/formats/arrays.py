"""Files that hold an array, each decoded by its format's own library."""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts, from_anndata, unwritten_value
from ztpdist.io.formats import ten_x
from ztpdist.io.formats.text import kind, open_bytes
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables.columns import without_codes

if TYPE_CHECKING:
    import xarray as xr


def read(path: Path, options: ReadOptions) -> Counts | None:
    """None if this is some other kind of file."""
    name = options.name or options.count
    if path.is_dir():
        if any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup")):
            return _counts(_zarr(path, name), options)
        found = {file.name: file for file in sorted(path.glob("*.mtx*")) if kind(file) == ".mtx"}
        if not found:
            return None
        path = _choose(found, name if len(found) > 1 else None)
    if kind(path) == ".npy":
        return _counts(np.load(path, mmap_mode="r"), options)
    if kind(path) == ".npz":
        return _counts(_npz(path, name), options)
    if kind(path) == ".mtx":
        from scipy.io import mmread

        with open_bytes(path) as stream:
            counts = _counts(mmread(stream, spmatrix=False), options)
        return ten_x.with_side_labels(counts, path, options)
    if kind(path) == ".h5ad":
        try:
            from anndata import read_h5ad
        except ImportError:
            raise ValueError("reading it needs anndata: pip install 'ztpdist[anndata]'.") from None
        return from_anndata(read_h5ad(path), options.name, options.keeps)
    if kind(path) == ".mat":
        return _matlab(path, name, options)
    if kind(path) in (".nc", ".nc4", ".netcdf", ".cdf"):
        return _netcdf(path, name, options)
    return None


def _counts(array: Any, options: ReadOptions) -> Counts:
    if options.missing and hasattr(array, "tocoo"):
        array = array.tocoo()
        array.data = without_codes(array.data, options)
    elif options.missing:
        values = without_codes(np.asarray(array), options)
        values = np.ma.masked_equal(values, fill) if (fill := unwritten_value(array)) else values
        array = array.copy(data=values) if hasattr(array, "dims") else values
    return loaded(as_counts(array))


def _choose(candidates: Mapping[str, Any], name: str | None) -> Any:
    if name is not None:
        return candidates[check_choice("variable", name, candidates)]
    if not candidates:
        raise ValueError("it holds no array with two or more modes.")
    if len(candidates) > 1:
        raise ValueError(f"it holds the arrays {', '.join(candidates)}. Choose one with --name.")
    return next(iter(candidates.values()))


def _npz(path: Path, name: str | None) -> Any:
    from scipy.sparse import load_npz

    with np.load(path) as content:
        if {"format", "shape", "data"} <= set(content):
            return load_npz(path)
        return _choose({key: array for key, array in content.items() if array.ndim > 1}, name)


def _netcdf(path: Path, name: str | None, options: ReadOptions) -> Counts:
    import dask.array
    import netCDF4
    import xarray as xr

    with xr.open_dataset(path, engine="netcdf4", decode_times=False, decode_coords="all") as data:
        array = _choose({str(key): one for key, one in data.items() if one.ndim > 1}, name)
        coords = _coordinates(data, array)
    with netCDF4.Dataset(path) as data:  # It knows what an unwritten part holds. xarray does not.
        stored = dask.array.from_array(
            data[str(array.name)], lock=True, meta=np.empty(0), asarray=False
        )
        values = stored.map_blocks(lambda x: np.ma.filled(x.astype(float), np.nan), dtype=float)
        whole = xr.DataArray(values, coords, array.dims)
        return _counts(_decoded(whole, "scale_factor" in array.encoding), options)


def _zarr(path: Path, name: str | None) -> Any:
    import xarray as xr
    import zarr

    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        array, group = node, path.resolve().parent
        name = path.resolve().name
    else:
        with warnings.catch_warnings(action="ignore"):
            array, group = _choose({key: a for key, a in node.arrays() if a.ndim > 1}, name), path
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
    named = data[name].assign_coords(_coordinates(data, data[name]))
    return _decoded(named, "scale_factor" in array.attrs)


def _coordinates(data: xr.Dataset, array: xr.DataArray) -> dict[Hashable, xr.Variable]:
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


def _decoded(array: Any, scaled: bool) -> Any:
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


def _matlab(path: Path, name: str | None, options: ReadOptions) -> Counts:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        content = loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise ValueError("it is a version 7.3 MAT-file. Save it again with save -v7.") from None
    except (MatReadError, IndexError, TypeError) as error:
        raise ValueError(f"it is not a readable MAT-file: {error}.") from None
    if {"subs", "vals", "size"} <= set(content):
        return _toolbox_object(content, options)
    chosen = _choose(dict(_tensors({k: v for k, v in content.items() if k[:2] != "__"})), name)
    return (_toolbox_object if isinstance(chosen, dict) else _counts)(chosen, options)


def _tensors(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays and Tensor Toolbox objects, within structs too."""
    for name, value in variables.items():
        if value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            if "size" in fields and ("subs" in fields or "data" in fields):
                yield prefix + name, fields
            else:
                inner = {key: field for key, field in fields.items() if hasattr(field, "dtype")}
                yield from _tensors(inner, f"{prefix}{name}.")
        elif value.dtype.kind in "buif" and sum(size > 1 for size in value.shape) > 1:
            yield prefix + name, value


def _toolbox_object(fields: Mapping[str, Any], options: ReadOptions) -> Counts:
    shape = fields["size"].ravel().astype(int)
    if "subs" not in fields:
        return _counts(fields["data"].reshape(shape, order="F"), options)
    indices = fields["subs"].reshape(-1, len(shape)).astype(np.int64) - 1
    if ((indices < 0) | (indices >= shape)).any():
        raise ValueError(f"its subs are not all between 1 and the size, {shape.tolist()}.")
    return Counts(tuple(shape), indices.T, without_codes(fields["vals"].ravel(), options))
