"""Files that hold an array: NumPy, MATLAB, MatrixMarket and 10x, Zarr and NetCDF."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts, Labels
from ztpdist.data.files.text import kind, open_bytes, open_text
from ztpdist.data.inputs import as_counts


def read(path: Path, name: str | None) -> Counts | None:
    """None if this is some other kind of file."""
    if path.is_dir():
        if any((path / marker).exists() for marker in ("zarr.json", ".zarray", ".zgroup")):
            return _counts(_zarr(path, name))
        matrix = _first(path, "matrix.mtx")
        return None if matrix is None else _matrix_market(matrix)
    if kind(path) == ".npy":
        return _counts(np.load(path, mmap_mode="r"))
    if kind(path) == ".mtx":
        return _matrix_market(path)
    if kind(path) == ".mat":
        return _matlab(path, name)
    if kind(path) in (".nc", ".nc4", ".netcdf", ".cdf"):
        import xarray as xr

        with xr.open_dataset(path, engine="netcdf4", chunks={}) as dataset:
            return _counts(_variable(dataset, name))
    return None


def _counts(array: Any) -> Counts:
    return loaded(as_counts(array))


def _choose(candidates: Mapping[str, Any], name: str | None) -> Any:
    if name is not None:
        return candidates[check_choice("variable", name, candidates)]
    if not candidates:
        raise ValueError("it holds no array with two or more modes.")
    if len(candidates) > 1:
        raise ValueError(f"it holds the arrays {', '.join(candidates)}. Choose one with --name.")
    return next(iter(candidates.values()))


def _variable(dataset: Any, name: str | None) -> Any:
    return _choose({str(key): array for key, array in dataset.items() if array.ndim > 1}, name)


def _zarr(path: Path, name: str | None) -> Any:
    import xarray as xr
    import zarr

    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        return node
    with warnings.catch_warnings(action="ignore"):
        array = _choose({key: a for key, a in node.arrays() if a.ndim > 1}, name)
    if "_ARRAY_DIMENSIONS" in array.attrs or getattr(array.metadata, "dimension_names", None):
        # xarray takes the fill value for unknown, and Zarr's default one is 0.
        masked = bool(array.fill_value != 0)
        return xr.open_zarr(path, consolidated=False, mask_and_scale=masked)[array.basename]
    return array


def _matlab(path: Path, name: str | None) -> Counts:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        content = loadmat(path, spmatrix=False)
    except NotImplementedError:
        raise ValueError("it is a version 7.3 MAT-file. Save it again with save -v7.") from None
    except (MatReadError, IndexError, TypeError) as error:
        raise ValueError(f"it is not a readable MAT-file: {error}.") from None
    if {"subs", "vals", "size"} <= set(content):
        return _toolbox_object(content)

    def is_tensor(value: Any) -> bool:
        if fields := value.dtype.names:
            return "size" in fields and ("subs" in fields or "data" in fields)
        return value.dtype.kind in "buif" and sum(size > 1 for size in value.shape) > 1

    chosen = _choose({k: v for k, v in content.items() if k[:2] != "__" and is_tensor(v)}, name)
    if chosen.dtype.names:
        return _toolbox_object({field: chosen[field].item() for field in chosen.dtype.names})
    return _counts(chosen)


def _toolbox_object(fields: Mapping[str, Any]) -> Counts:
    shape = fields["size"].ravel().astype(int)
    if "subs" not in fields:
        return _counts(fields["data"].reshape(shape, order="F"))
    indices = fields["subs"].reshape(-1, len(shape)).astype(np.int64) - 1
    if ((indices < 0) | (indices >= shape)).any():
        raise ValueError(f"its subs are not all between 1 and the size, {shape.tolist()}.")
    return Counts(shape, indices.T, fields["vals"].ravel())


def _matrix_market(path: Path) -> Counts:
    from scipy.io import mmread

    with open_bytes(path) as stream:
        counts = _counts(mmread(stream, spmatrix=False))
    prefix = path.name.removesuffix(".gz").removesuffix("matrix.mtx")
    genes = _first(path.parent, f"{prefix}features.tsv", f"{prefix}genes.tsv")
    cells = _first(path.parent, f"{prefix}barcodes.tsv")
    if genes is None or cells is None:
        return counts
    values = tuple(map(_side_labels, (genes, cells), counts.shape))
    return replace(counts, labels=Labels(("gene", "cell"), values))


def _side_labels(path: Path, size: int) -> np.ndarray:
    """A 10x file has an id and then a symbol. Symbols are used, with a number where one repeats."""
    import pandas as pd

    with open_text(path, "utf-8-sig") as stream:
        names = pd.Series([line.strip().split("\t")[:2][-1] for line in stream if line.strip()])
    if len(names) != size:
        raise ValueError(f"{path.name} has {len(names):,} labels, but the matrix needs {size:,}.")
    repeat = names.groupby(names).cumcount()
    return names.where(repeat == 0, names + " (" + (repeat + 1).astype(str) + ")").to_numpy(object)


def _first(folder: Path, *names: str) -> Path | None:
    paths = (folder / f"{name}{packed}" for name in names for packed in ("", ".gz"))
    return next((path for path in paths if path.exists()), None)
