"""MAT-files up to version 7, with the Tensor Toolbox's objects."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ztpdist.data.counts import Counts
from ztpdist.io.formats import FORMATS, Format
from ztpdist.io.formats.arrays import choose, counts_of
from ztpdist.io.numerals import without_codes
from ztpdist.io.options import ReadOptions


def read(path: Path, options: ReadOptions) -> Counts:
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
    chosen = choose(
        dict(_tensors({k: v for k, v in content.items() if k[:2] != "__"})), options.variable
    )
    return (
        _toolbox_object(chosen, options) if isinstance(chosen, dict) else counts_of(chosen, options)
    )


def _tensors(variables: Mapping[str, np.ndarray], prefix: str = "") -> Iterator[tuple[str, object]]:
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


def _toolbox_object(fields: Mapping[str, np.ndarray], options: ReadOptions) -> Counts:
    shape = fields["size"].ravel().astype(int)
    if "subs" not in fields:
        return counts_of(fields["data"].reshape(shape, order="F"), options)
    indices = fields["subs"].reshape(-1, len(shape)).astype(np.int64) - 1
    if ((indices < 0) | (indices >= shape)).any():
        raise ValueError(f"its subs are not all between 1 and the size, {shape.tolist()}.")
    return Counts(tuple(shape), indices.T, without_codes(fields["vals"].ravel(), options))


FORMATS.add("matlab", Format(read, (".mat",)))
