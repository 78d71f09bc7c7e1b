"""The time of a fit, without what a worker pays only once: imports, compiling and first calls."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from ztpdist.estimators.low_rank import LowRank
from ztpdist.results.estimate import Estimate
from ztpdist.study.config.methods import Method

_REPEATED_UP_TO = 5.0
"""Seconds. Repeating a longer fit would cost each worker more than its warming up distorts it."""

_called: set[str] = set()


class Timed(NamedTuple):
    fit: Estimate
    seconds: float


def timed_fit(method: Method, fit: Callable[[], Estimate], may_repeat: bool) -> Timed:
    """A short fit that warmed the worker up is made again. Its seed makes it the same fit."""
    uncalled = [plugin for plugin in method.plugins if plugin.version not in _called]
    for plugin in uncalled:
        plugin.preload()
    modules, first = len(sys.modules), _without_compiling(method, fit)
    _called.update(plugin.version for plugin in uncalled)
    warmed_up = uncalled or len(sys.modules) > modules
    if may_repeat and warmed_up and first.seconds < _REPEATED_UP_TO:
        return _without_compiling(method, fit)
    return first


def _without_compiling(method: Method, fit: Callable[[], Estimate]) -> Timed:
    """The time that numba took to compile code, or to load it, is taken off."""
    compiling: list[float] = []
    with ExitStack() as stack:
        if isinstance(method.estimator, LowRank) or "numba" in sys.modules:  # It is slow to import.
            from numba.core.event import install_timer

            stack.enter_context(install_timer("numba:compiler_lock", compiling.append))
        started = time.perf_counter()
        found = fit()
        seconds = time.perf_counter() - started
    return Timed(found, seconds - sum(compiling))
