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
    versions = {plugin.version for plugin in method.plugins}
    for plugin in method.plugins if not versions <= _called else ():
        plugin.preload()
    modules, used = len(sys.modules), time.process_time()
    first, compiling = _without_compiling(method, fit)
    cold = compiling > 0 or len(sys.modules) > modules or not versions <= _called
    _called.update(versions)
    # One of ours may have waited while another worker compiled. A user's may wait for a program.
    work = first.seconds if versions else time.process_time() - used - compiling
    return (
        _without_compiling(method, fit)[0]
        if may_repeat and cold and work < _REPEATED_UP_TO
        else first
    )


def _without_compiling(method: Method, fit: Callable[[], Estimate]) -> tuple[Timed, float]:
    """The fit, and the seconds that numba took to compile code or to load it."""
    compiling: list[float] = []
    with ExitStack() as stack:
        if isinstance(method.estimator, LowRank) or "numba" in sys.modules:  # It is slow to import.
            from numba.core.event import install_timer

            stack.enter_context(install_timer("numba:compiler_lock", compiling.append))
        started = time.perf_counter()
        found = fit()
        seconds = time.perf_counter() - started
    return Timed(found, seconds - sum(compiling)), sum(compiling)
