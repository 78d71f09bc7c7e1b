"""Compilation with a disk cache that is safe for many workers starting at once."""

from __future__ import annotations

import types
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding


@cache
def compiled(function: Callable[..., Any], *argument_types: Any) -> Any:
    """`function`, compiled for exactly these types.

    numba keeps all variants of a function in one cache index, and two processes that add
    different variants at once can swap their code. A name for each variant avoids that. The name
    also covers this folder's source, as numba watches only the function's own file.
    """
    variant = f"{argument_types} {binding.get_host_cpu_features().flatten()} {_source_digest()}"
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{zlib.crc32(variant.encode()):08x}"
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit([argument_types], cache=True, **options)(copy)
    except (RuntimeError, OSError):  # No folder can take the cache, or the disk is full.
        return numba.njit([argument_types], **options)(copy)


@cache
def _source_digest() -> int:
    return zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))
