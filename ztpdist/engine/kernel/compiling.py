"""Compilation for this CPU, with a disk cache that is safe for many workers starting at once."""

import pickle
import shutil
import sys
import types
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import numba
import numpy as np
from filelock import FileLock
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher

from ztpdist.engine.kernel.cache_folder import cache_folder

CPU = numba.config.CPU_NAME or binding.get_host_cpu_name()
FEATURES = numba.config.CPU_FEATURES
if FEATURES is None:
    FEATURES = binding.get_host_cpu_features().flatten()

REGISTER_BYTES = 64 if "+avx512f" in FEATURES else 32
"""The widest vector. Narrower CPUs split these in two."""

_OPTIONS: dict[str, object] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_MOST_SECONDS_TO_WAIT = 120

helper = numba.njit(no_cpython_wrapper=True, **_OPTIONS)
"""For a function that only compiled code calls."""


def array(element: type, dimensions: int = 1, writable: bool = False) -> numba.types.Array:
    """The type of a contiguous array."""
    return numba.types.Array(numba.from_dtype(np.dtype(element)), dimensions, "C", not writable)


def compiled(function: Callable[..., object], *argument_types: numba.types.Type) -> Dispatcher:
    """`function`, compiled for exactly these types."""
    with global_compiler_lock:  # A study times this lock, to leave compiling out of a fit's time.
        return _compiled(function, argument_types)


@cache
def _compiled(
    function: Callable[..., object], argument_types: tuple[numba.types.Type, ...]
) -> Dispatcher:
    """numba keeps all variants of a function in one cache index, and two processes that add
    different variants at once can swap their code. A name for each variant avoids that. The name
    also covers all the source that a kernel is made from, as numba watches only its own file.
    """
    variant = f"{argument_types} {CPU} {FEATURES} {_source_digest()}"
    variant += f" {__file__} {sys.version_info[:2]} {numba.__version__}"
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{zlib.crc32(variant.encode()):08x}"
    if folder := cache_folder():
        with suppress(OSError, RuntimeError):  # The disk is full, or numba cannot use it.
            return _cached(copy, argument_types, folder / copy.__qualname__)
    return numba.njit([argument_types], nogil=True, **_OPTIONS)(copy)


def _cached(
    function: Callable[..., object], argument_types: tuple[numba.types.Type, ...], folder: Path
) -> Dispatcher:
    """The first process compiles while the others wait. Loading needs no turns."""
    with ExitStack() as stack:
        if not any(folder.glob("*/*.nbc")):
            with suppress(OSError, NotImplementedError):  # No locks here, or the holder is stuck.
                stack.enter_context(FileLock(f"{folder}.lock", timeout=_MOST_SECONDS_TO_WAIT))
            if any(folder.glob("*/*.nbc")):
                stack.close()
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
        finally:
            numba.config.CACHE_DIR = usual
        if not Path(kernel.stats.cache_path).is_relative_to(folder):
            raise OSError("numba chose a folder that others may write to.")
        try:
            kernel.compile(argument_types)
        except EOFError, pickle.UnpicklingError:  # A crash of the machine cut a file short.
            shutil.rmtree(folder, ignore_errors=True)
            kernel.compile(argument_types)
        kernel.disable_compile()
        return kernel


@cache
def _source_digest() -> int:
    here = Path(__file__)
    paths = [*here.parent.glob("*.py"), *here.parents[2].glob("model/**/*.py")]
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(paths)))
