"""Rough costs, for ordering and batching cells and for estimates. No result depends on them."""

import math
from collections import defaultdict
from typing import NamedTuple

from ztpdist.estimators.low_rank import LowRank
from ztpdist.estimators.nuclear_norm import NuclearNorm
from ztpdist.model.simulation import Setting
from ztpdist.results.packed import MOST_BYTES
from ztpdist.study.config.cells import Group
from ztpdist.study.config.data import DataSetting
from ztpdist.study.store.output import keeps_dense_rates

WORKER_BYTES = 400e6
RESULT_BYTES = 900

# How far off a time may be, as a factor either way: once cells of the same setting and method have
# finished, for any other cell of ours, and where a user's function makes it a guess.
_MEASURED, _MODELLED, _GUESSED = 1.5, 4.0, 20.0


class Pace:
    """The seconds that some cells have taken, for each one that was expected."""

    def __init__(self) -> None:
        self.ratio, self.measured = 1.0, False
        self._spent = self._expected = 0.0

    def observe(self, spent: float, expected: float) -> None:
        self._spent, self._expected = self._spent + spent, self._expected + expected
        self.ratio, self.measured = self._spent / self._expected, True


class Seconds(NamedTuple):
    least: float
    likely: float
    most: float


class Paces:
    """What finished cells say of the time of others: those most like them first."""

    def __init__(self) -> None:
        self._paces: dict[object, Pace] = defaultdict(Pace)

    def of_method(self, group: Group) -> Pace:
        return self._paces[group.method_name]

    def observe(self, group: Group, spent: float, cells: int = 1) -> None:
        for kind in (group.method_name, group.design):
            self._paces[kind].observe(spent, cells * seconds(group))

    def seconds(self, group: Group) -> Seconds:
        """For one cell."""
        pace, doubt = self._paces[group.design], _MEASURED
        if not pace.measured:
            pace, setting = self.of_method(group), group.setting
            own = group.method.plugins or (
                isinstance(setting, Setting) and setting.generator.version
            )
            doubt = _GUESSED if own and not pace.measured else _MODELLED
        likely = pace.ratio * seconds(group)
        return Seconds(likely / doubt, likely, likely * doubt)


def seconds(group: Group) -> float:
    """On one core of a recent machine. `benchmarks/study_cost.py` checks it.

    A search for the prior or the rank was measured to slow down with the fourth root of the rates.
    """
    searches = isinstance(group.estimator, LowRank) and group.estimator.searches
    return group.cost.seconds * (max(1, group.setting.mean_rate / 10) ** 0.25 if searches else 1)


def can_spread(group: Group) -> bool:
    """Whether a fit can leave its entries on several workers."""
    return group.estimator.spreads and isinstance(group.setting, Setting)


def disk(setting: Setting | DataSetting) -> float:
    count_bytes = (2 + math.log2(1 + 2 * setting.mean_rate) / 2) / 8
    dense = isinstance(setting, Setting) and keeps_dense_rates(setting)
    return math.prod(setting.shape) * (count_bytes + 7 * dense) + 50e3


def stored_fit(group: Group, dense: bool = False) -> float:
    """The bytes of one fit: as factors, unless it is known or said to be `dense`."""
    shape = group.setting.shape
    if dense or isinstance(group.estimator, NuclearNorm):
        return 500 + 8 * math.prod(shape) if 8 * math.prod(shape) <= MOST_BYTES else 0
    return 1000 + 8 * (group.method.rank or 5) * sum(shape)
