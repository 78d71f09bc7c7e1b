"""Other libraries' arrays as `Counts`. None of those libraries is imported to recognise one."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.cells import unravel
from ztpdist.data.chunked import ChunkedCounts, Region, loaded, regular_edges
from ztpdist.data.counts import Counts, cell_set, check_counts, check_shape
from ztpdist.data.features import GENES, numbered_apart, only_genes
from ztpdist.data.labels import Labels


def as_counts(data: Any, mask: Any = None) -> Counts | ChunkedCounts:
    """Check `data`, and make its cells unknown wherever `mask` is False."""
    data, labels = _unwrap(data)
    if mask is not None:
        mask = conform(mask, check_shape(data.shape), labels, "mask")
    if is_instance(data, "zarr.Array") or is_instance(data, "dask.array.Array"):
        return _from_chunks(data, mask, labels)
    if isinstance(data, ChunkedCounts) and mask is None:
        return data
    counts = _from_sparse(data)
    if counts is None and (mask is None or _from_sparse(mask) is None):
        return from_dense(data, mask).but(labels=labels)
    counts = (counts or from_dense(data, None)).but(labels=labels)
    if mask is None:
        return counts
    used = counts.at(cells_where(mask, "mask"))
    if counts.exposure is None:
        return used
    # A masked cell keeps its exposure, so that it can be filled.
    both = cell_set(counts.shape, np.concatenate([counts.coords, used.coords], axis=1)).coords
    return counts.at(both).but(values=used.at(both).values)


def conform(
    array: Any, shape: tuple[int, ...], labels: Labels | None, name: str, stretch: bool = False
) -> Any:
    """An array that goes with the counts, in their order of modes and labels.

    With `stretch`, it may leave out modes (by name) or give them size 1.
    """
    if is_instance(array, "pandas.DataFrame") or is_instance(array, "pandas.Series"):
        array = _from_pandas(array, name) if labels else array.to_numpy()
    if labels is not None and is_instance(array, "xarray.DataArray"):
        array = _align(array, labels, name, stretch)
    array = _unwrap(array)[0]
    given = tuple(int(size) for size in array.shape)
    stretches = stretch and (
        not given or (len(given) == len(shape) and all(g in (1, s) for g, s in zip(given, shape)))  # noqa: B905
    )
    if given != shape and not stretches:
        raise ValueError(f"The {name} has shape {given}, but the counts have shape {shape}.")
    return np.broadcast_to(array, shape) if given != shape else array


def cells_where(flags: Any, name: str) -> np.ndarray:
    """The coordinates of the True cells of a dense or sparse array, in C order."""
    listed = _from_sparse(flags)
    if listed is None:
        return unravel(np.flatnonzero(_booleans(flags, name)), flags.shape)
    return listed.take(_booleans(listed.values, name)).coords


def is_instance(thing: Any, name: str) -> bool:
    """`isinstance` by dotted name. A class whose module is not loaded can have no instances."""
    module, _, attribute = name.rpartition(".")
    return isinstance(thing, getattr(sys.modules.get(module), attribute, ()))


def _unwrap(data: Any) -> tuple[Any, Labels | None]:
    """Separate an array from its labels."""
    if isinstance(data, Counts | ChunkedCounts):
        return data, data.labels
    if is_instance(data, "anndata.AnnData"):
        return _unwrap(from_anndata(data))
    if is_instance(data, "pandas.Series") and data.index.nlevels > 1:
        return _unwrap(_from_long_series(data))
    if is_instance(data, "pandas.DataFrame"):
        return _unwrap(_from_pandas(data, "counts"))
    if is_instance(data, "xarray.DataArray"):
        values = tuple(data[mode].to_numpy() for mode in data.dims)
        return data.data, Labels(tuple(map(str, data.dims)), values)
    if is_instance(data, "pyttb.tensor"):
        return data.data, None
    if hasattr(data, "shape"):
        return data, None
    if isinstance(data, list | tuple | int | float):
        return np.asarray(data), None
    raise ValueError(
        f"Expected an array, not {type(data).__name__}. ztpdist.read_counts reads files."
    )


def from_anndata(
    data: Any, layer: str | None = None, keeps: Callable[[str], bool] = lambda kind: False
) -> Counts:
    """Cells by genes, from X or else the first layer that holds counts: X is often normalised."""
    data = data.to_memory() if data.isbacked else data
    layers = sorted(filter(None, data.layers), key=lambda name: "count" not in name.lower())
    found = {"X": (data.X, data.var), **{name: (data.layers[name], data.var) for name in layers}}
    found |= {} if data.raw is None else {"raw": (data.raw.X, data.raw.var)}
    found = {name: pair for name, pair in found.items() if pair[0] is not None}
    fault = "It is empty."
    for name in [check_choice("layer", layer, found)] if layer else found:
        matrix, genes = found[name]
        try:
            counts = loaded(as_counts(matrix))
        except ValueError as error:
            fault = f"In {name}: {error}"
            continue
        if len(found) > 1 and not layer:
            note = f"The counts are those of {name}. --name picks one of {', '.join(found)}."
            counts = counts.but(notes=(note,))
        names = numbered_apart(data.obs_names), numbered_apart(genes.index)
        kinds = np.asarray(genes.get("feature_types", [GENES] * len(genes)), str)
        return only_genes(counts, Labels(("cell", "gene"), names), kinds, keeps)
    raise ValueError(f"The AnnData holds no counts. {fault}")


def _from_pandas(table: Any, name: str) -> Any:
    import pandas as pd
    import xarray as xr

    if table.ndim == 1:
        return table.to_xarray()
    text = [
        column for column, kind in table.dtypes.items() if not pd.api.types.is_numeric_dtype(kind)
    ]
    if text:
        raise ValueError(
            f"The {name} table's column {text[0]!r} is not numeric. A DataFrame is read as a "
            "matrix; for a long table or an event log, use ztpdist.read_counts(table, modes=...)."
        )
    axes = zip(table.axes, ("row", "column"), strict=True)
    coords = [(axis.name or default, axis.to_numpy()) for axis, default in axes]
    return xr.DataArray(table.to_numpy(float, na_value=np.nan), coords=coords)


def _from_long_series(series: Any) -> Counts:
    index = series.index.remove_unused_levels()
    coords = np.array(index.codes)
    if (coords < 0).any():
        raise ValueError(f"Row {(coords < 0).any(axis=0).argmax()} of the Series has no label.")
    modes = tuple(f"mode_{n}" if name is None else str(name) for n, name in enumerate(index.names))
    labels = Labels(modes, tuple(level.to_numpy() for level in index.levels))
    return Counts(index.levshape, coords, series.to_numpy(float, na_value=np.nan), labels=labels)


def _align(array: Any, labels: Labels, name: str, stretch: bool) -> Any:
    missing = [mode for mode in labels.modes if mode not in array.dims]
    if set(array.dims) - set(labels.modes) or (missing and not stretch):
        raise ValueError(f"The {name} has modes {array.dims}, but the counts have {labels.modes}.")
    for mode, values in zip(labels.modes, labels.values, strict=True):
        if mode in array.indexes and not np.array_equal(array[mode].to_numpy(), values):
            found = array.indexes[mode].get_indexer(values)
            if (found < 0).any():
                raise ValueError(f"The {name} has no {mode} labelled {values[found.argmin()]}.")
            array = array.isel({mode: found})
    return array.expand_dims(missing).transpose(*labels.modes)


def _from_sparse(data: Any) -> Counts | None:
    if isinstance(data, Counts | ChunkedCounts):
        return loaded(data)
    if is_instance(data, "scipy.sparse.sparray") or is_instance(data, "scipy.sparse.spmatrix"):
        cells = data.tocoo()
        return Counts(data.shape, np.array(cells.coords), _numbers(cells.data))
    if is_instance(data, "sparse.SparseArray"):
        cells = data.asformat("coo")
        if cells.fill_value != 0 and not np.isnan(cells.fill_value):
            raise ValueError(f"A sparse array's fill value must be 0 or NaN: {cells.fill_value}.")
        rest_is_zero = bool(cells.fill_value == 0)
        return Counts(data.shape, cells.coords, _numbers(cells.data), rest_is_zero=rest_is_zero)
    if is_instance(data, "pyttb.sptensor"):
        coords = data.subs.reshape(-1, len(data.shape)).T.astype(np.int64)
        return Counts(data.shape, coords, data.vals.ravel())
    return None


def from_dense(data: Any, mask: Any = None, corner: Any = 0) -> Counts:
    """`corner` is where the array lies in a larger one, for messages."""
    shape, array = check_shape(data.shape), _numbers(data).ravel()
    listed = array != 0 if mask is None else _booleans(mask, "mask").ravel()
    flat = np.flatnonzero(listed)
    coords, values = unravel(flat, shape), array.take(flat)
    check_counts(values, coords, corner)
    return Counts.unchecked(
        shape=shape,
        coords=coords,
        values=values.astype(float, copy=False),
        rest_is_zero=mask is None,
    )


def _from_chunks(array: Any, mask: Any, labels: Labels | None) -> ChunkedCounts:
    shape = check_shape(array.shape)
    if isinstance(array.chunks[0], tuple):
        edges = tuple(tuple(np.unique(np.cumsum([0, *sizes])).tolist()) for sizes in array.chunks)
    else:
        edges = regular_edges(shape, array.chunks)
    if mask is not None and _from_sparse(mask) is not None:
        raise ValueError("The mask of a Zarr or Dask array must be a NumPy, Zarr or Dask array.")
    masked = mask is not None or np.ma.isMA(getattr(array, "_meta", None))
    all_known = array.dtype.kind != "f" and not masked and not unwritten_value(array)
    read = partial(_read_chunk, array, mask)
    return ChunkedCounts(edges, read, labels=labels, all_known=all_known)


def unwritten_value(array: Any) -> float | None:
    """What a Zarr array holds where nothing was written, unless that is 0, which is a count."""
    fill = array.fill_value if is_instance(array, "zarr.Array") else None
    return fill if fill and not np.isnan(fill) else None


def _read_chunk(array: Any, mask: Any, region: Region) -> Counts:
    chunk = array[region]
    chunk = chunk.compute() if hasattr(chunk, "compute") else chunk
    chunk = np.ma.masked_equal(chunk, fill) if (fill := unwritten_value(array)) else chunk
    if mask is None and (sparse := _from_sparse(chunk)) is not None:
        return sparse
    chunk = chunk.todense() if hasattr(chunk, "todense") else chunk
    corner = [span.start for span in region]
    return from_dense(chunk, None if mask is None else mask[region], corner)


def _numbers(data: Any) -> np.ndarray:
    array = np.asanyarray(data)
    if array.dtype.kind not in "buif":
        raise ValueError(f"Counts must be real numbers, not {array.dtype}. Use NaN for unknown.")
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.filled(array.astype(float), np.nan)
    return np.asarray(array)


def _booleans(flags: Any, name: str) -> np.ndarray:
    array = np.asarray(flags)
    if array.dtype != bool and not np.all((array == 0) | (array == 1)):
        raise ValueError(f"The {name} must hold only True and False, or 1 and 0.")
    return array.astype(bool, copy=False)
