"""How many draws each setting needs for a precision, from the cells that are finished.

After n draws, a method's means over the replicates of each draw have the mean m and the standard
deviation s. The setting stops at the first n of `Precision.checks` where, for every method,

    s / sqrt(n) <= precision * |m|.

Only the first n draws decide on n, and the checks do not depend on the precision. So the outcome is
the same in whatever order cells finish, and a tighter precision only adds draws. The first check
waits for several draws, as a small s is then often mere luck (Chow and Robbins, 1965).
"""

import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ztpdist.study.config import cells
from ztpdist.study.config.cells import Group
from ztpdist.study.config.schema import Precision
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.store.database import PENDING, CellDatabase

_FORECAST_MARGIN = 2  # A variance from 10 normal draws is under half the true one in 12% of cases.


class Draws(NamedTuple):
    """Those that a setting is known to need, and about the most that it will."""

    needed: int
    likely_most: int


def with_needed_draws(sweep: Sweep, records: CellDatabase, numerics: int | None = None) -> Sweep:
    """The sweep with each setting's draws up to its first check that is passed or still open."""
    if sweep.precision is None:
        return sweep
    settings: dict[object, list[Group]] = defaultdict(list)
    for point in dict.fromkeys(filter(None, sweep.points)):
        settings[point.problem].append(point)
    draws = {
        problem: _draws(sweep, sweep.precision, methods, records, numerics or cells.NUMERICS)
        for problem, methods in settings.items()
    }
    found = [draws[point.problem] if point else Draws(1, 1) for point in sweep.points]
    needed, most = map(list, zip(*found, strict=True))
    return replace(sweep, draws_at=needed, most_draws_at=most)


def relative_standard_error(means: list[float]) -> float:
    """The Monte Carlo error of a mean over its size. With under two values, more would not help."""
    values = np.array([value for value in means if not math.isnan(value)])
    if len(values) < 2 or not (deviation := values.std(ddof=1)):
        return 0.0
    return (
        float(deviation / math.sqrt(len(values)) / abs(mean))
        if (mean := values.mean())
        else math.inf
    )


def _draws(
    sweep: Sweep, rule: Precision, methods: list[Group], records: CellDatabase, numerics: int
) -> Draws:
    wanted = [key for key in sweep.scores if key.startswith(f"{rule.metric}@")]
    stored_as = wanted[0] if wanted else rule.metric
    means: list[list[float]] = [[] for _ in methods]
    most = rule.at_most
    for count in rule.checks:
        for point, known in zip(methods, means, strict=True):
            for draw in range(len(known), count):
                key = sweep.group(point, draw).key_under(numerics)
                done = [
                    r for r in records.of(key, sweep.replicates) if r.outcome(wanted)[0] != PENDING
                ]
                if len(done) < sweep.replicates:
                    return Draws(count, max(count, most))
                values = [record.number(stored_as) for record in done]
                values = [value for value in values if not math.isnan(value)]
                known.append(math.fsum(values) / len(values) if values else math.nan)
        if (excess := max(map(relative_standard_error, means)) / rule.precision) <= 1:
            return Draws(count, count)
        most = math.ceil(min(_FORECAST_MARGIN * count * excess**2, rule.at_most))
    return Draws(rule.at_most, rule.at_most)
