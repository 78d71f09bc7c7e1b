"""A saved fit: a versioned Zarr store that plain xarray opens.

`weights` and `factor_<mode>` are labelled for people. `load_fit` reads the serializer's tree, in
the attribute `fit`, and its arrays, whose names begin with `fit.`.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ztpdist import __version__
from ztpdist.data.labels import Labels
from ztpdist.io.folders import current
from ztpdist.io.writing import FORMAT_KEY, check_format, write_dataset
from ztpdist.io.zarr_store import UnsafeStore, open_dataset
from ztpdist.results.fit import Fit
from ztpdist.results.serializer import FORMAT, decode, encode
from ztpdist.results.variable_names import safe_names

STORE = "model.zarr"


def write_model(path: Path, fit: Fit, reading: Mapping[str, Any] | None = None) -> None:
    """`reading` is how the counts were read, for newer files to be read alike."""
    labels = fit.labels or Labels.default(fit.shape)
    names = safe_names(labels.modes)
    variables = {"weights": xr.Variable("component", fit.weights)}
    for name, factor, empty in zip(names, fit.factors, fit.empty_slices, strict=True):
        variables[f"factor_{name}"] = xr.Variable((name, "component"), factor)
        variables[f"empty_{name}"] = xr.Variable(name, np.isin(np.arange(len(factor)), empty))
    tree, arrays = encode(fit, left_out=fit.source if fit.counts is None else None)
    for name, array in arrays.items():
        own_axes = [f"{name}.axis_{n}" for n in range(array.ndim)]
        variables[name] = xr.Variable(names if array.shape == fit.shape else own_axes, array)

    coords = {
        name: values if values.dtype.kind in "biufMm" else np.array([*map(str, values)], object)
        for name, values in zip(names, labels.values, strict=True)
    }
    dataset = xr.Dataset(variables, {**coords, "component": np.arange(1, len(fit.weights) + 1)})
    dataset.attrs = {
        FORMAT_KEY: FORMAT,
        "ztpdist_version": __version__,
        "method": fit.method,
        **fit.parameters,
        "fit": json.dumps(tree),
        "reading": json.dumps(reading or {}, default=list),
    }
    write_dataset(path, dataset.assign_attrs(checksum=_checksum(dataset)))


def is_model(path: Path) -> bool:
    attributes = _attributes(path)
    return FORMAT_KEY in attributes and "checksum" in attributes


class Stored(NamedTuple):
    path: Path
    format: int
    reading: dict[str, Any]


def stored(folder: str | Path) -> Stored:
    folder = Path(folder).expanduser()
    path = folder if is_model(folder) else current(folder) / STORE
    if not is_model(path):
        raise ValueError(f"{folder} holds no fit: there is no {STORE} from ztpdist in it.")
    attributes = _attributes(path)
    return Stored(path, attributes[FORMAT_KEY], json.loads(attributes.get("reading", "{}")))


def load_fit(folder: str | Path) -> Fit:
    """Open a saved fit, from this release or an earlier one. No code in the folder is run.

    Args:
        folder: One that `save_fit` or `ztpdist fit` wrote, or the `model.zarr` in it.

    Returns:
        The fit with its counts, which answers as it did when it was saved.
    """
    path, version, _ = stored(folder)
    check_format(path, version, FORMAT)
    try:
        dataset = open_dataset(path).load()
        if version < 3:
            from ztpdist.results.migrations.saved_fits import migrate

            return migrate(dataset)
        if _checksum(dataset) != dataset.attrs["checksum"]:  # Zarr reads a lost chunk as its fill.
            raise ValueError("its arrays do not match their checksum")
        arrays = {str(name): array.to_numpy() for name, array in dataset.data_vars.items()}
        return decode(json.loads(dataset.attrs["fit"]), arrays)
    except UnsafeStore:
        raise
    except (OSError, ValueError, TypeError, RuntimeError, KeyError) as error:
        raise ValueError(f"{path} is damaged: {error}.") from error


def _attributes(path: Path) -> dict[str, Any]:
    file = path / ".zattrs"
    try:
        return json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError:
        raise ValueError(f"{path} is damaged: its attributes cannot be read.") from None


def _checksum(dataset: xr.Dataset) -> str:
    digest = hashlib.sha256(dataset.attrs["fit"].encode())
    for name in sorted(map(str, dataset.data_vars)):
        array = dataset[name].to_numpy()
        if array.dtype.kind == "f":  # A NaN may come back with other bits.
            array = np.where(np.isnan(array), np.nan, array)
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
