"""Compilation for this CPU, with a disk cache that is safe for many workers starting at once."""

from __future__ import annotations

import types
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import binding

CPU = numba.config.CPU_NAME or binding.get_host_cpu_name()
FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()

REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32
"""The widest vector. Narrower CPUs split these in two."""

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}

helper = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
"""For a function that only compiled code calls."""


def array(element: Any, dimensions: int = 1, writable: bool = False) -> Any:
    """The type of a contiguous array."""
    return numba.types.Array(numba.from_dtype(np.dtype(element)), dimensions, "C", not writable)


@cache
def compiled(function: Callable[..., Any], *argument_types: Any) -> Any:
    """`function`, compiled for exactly these types.

    numba keeps all variants of a function in one cache index, and two processes that add
    different variants at once can swap their code. A name for each variant avoids that. The name
    also covers this folder's source, as numba watches only the function's own file.
    """
    variant = f"{argument_types} {CPU} {FEATURES} {_source_digest()}"
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{zlib.crc32(variant.encode()):08x}"
    try:
        return numba.njit([argument_types], cache=True, nogil=True, **_OPTIONS)(copy)
    except (RuntimeError, OSError):  # No folder can take the cache, or the disk is full.
        return numba.njit([argument_types], nogil=True, **_OPTIONS)(copy)


@cache
def _source_digest() -> int:
    return zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))
