"""A cell's fit as bytes: a checksum, a line of JSON, and the arrays that the line describes.

It is no pickle, so reading another person's results runs none of their code. The counts are left
out, since the study can draw them again.
"""

from __future__ import annotations

import json
import math
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ztpdist.estimators import Estimator
from ztpdist.parts import Part
from ztpdist.results.estimate import Estimate

MOST_BYTES = 2**27 + 2**20
"""A larger fit, which is dense rates of over 2^24 cells, is not stored."""

_HOMES = (
    "ztpdist.data.",
    "ztpdist.model.",
    "ztpdist.engine.",
    "ztpdist.estimators.",
    "ztpdist.results.",
)
_COUNTS = "source"


def pack(fit: Estimate) -> bytes | None:
    arrays: list[np.ndarray] = []
    line = json.dumps(_encode(fit, arrays), separators=(",", ":")).encode()
    if sum(array.nbytes for array in arrays) > MOST_BYTES:
        return None
    body = b"".join([line, b"\n", *(array.tobytes() for array in arrays)])
    return zlib.crc32(body).to_bytes(4) + body


def is_intact(packed: bytes | None) -> bool:
    return isinstance(packed, bytes) and packed[:4] == zlib.crc32(packed[4:]).to_bytes(4)


def unpack(packed: bytes, counts: Any = None) -> Estimate:
    if not is_intact(packed):
        raise ValueError("The stored fit is damaged.")
    line, _, data = packed[4:].partition(b"\n")
    start = 0

    def decode(value: Any) -> Any:
        nonlocal start
        if isinstance(value, list):
            return [*map(decode, value)]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        if tag == "array":
            array = np.frombuffer(data, content[0], math.prod(content[1]), start)
            start += array.nbytes
            return array.reshape(content[1]).copy()
        if tag == "tuple":
            return tuple(decode(content))
        if tag == "dict":
            return {decode(key): decode(item) for key, item in content}
        kind = _class(tag)
        if issubclass(kind, Enum):
            return kind(content)
        given = {name: decode(item) for name, item in content.items()}
        if issubclass(kind, Estimate):
            given[_COUNTS] = counts
        return kind(**{name: given[name] for name in _fields(kind) if name in given})

    return decode(json.loads(line))


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    kind: Any = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": [value.dtype.str, value.shape]}
    if isinstance(value, np.generic):
        return _encode(value.item(), arrays)
    name = f"{kind.__module__}:{kind.__name__}"
    if isinstance(value, Enum):
        return {name: value.value}
    if is_dataclass(value) or hasattr(value, "_fields"):
        kept = (n for n in _fields(kind) if not (n == _COUNTS and isinstance(value, Estimate)))
        return {name: {field: _encode(getattr(value, field), arrays) for field in kept}}
    if isinstance(value, Mapping):
        return {"dict": [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | np.ndarray):
        items = [_encode(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    raise TypeError(f"A fit that holds a {kind.__name__} cannot be stored. Set factors: false.")


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    return getattr(kind, "_fields", None) or tuple(f.name for f in fields(kind) if f.init)


def _class(name: str) -> Any:
    """Only the package's own plain values may be named."""
    module, _, attribute = name.replace("estimators.results", "results").partition(":")
    try:
        kind = getattr(import_module(module), attribute) if module.startswith(_HOMES) else None
    except (ImportError, AttributeError):
        kind = None
    plain = isinstance(kind, type) and kind.__module__.startswith(_HOMES)
    plain = plain and (is_dataclass(kind) or issubclass(kind, Enum | tuple))  # type: ignore[arg-type]
    if not plain or issubclass(kind, Part | Estimator):  # type: ignore[arg-type]
        raise ValueError(f"The stored fit holds a {name}, which this ztpdist does not know.")
    return kind
