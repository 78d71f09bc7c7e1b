"""Rough costs, for ordering and batching cells and for estimates. No result depends on them."""

import math

from ztpdist.estimators.nuclear_norm import NuclearNorm
from ztpdist.model.simulation import Setting
from ztpdist.results.packed import MOST_BYTES
from ztpdist.study.config.cells import Group
from ztpdist.study.config.data import DataSetting
from ztpdist.study.store.output import DENSE_RATES_UP_TO

WORKER_BYTES = 400e6
RESULT_BYTES = 900


def listed_cells(group: Group) -> float:
    """About how many cells a fit holds in memory."""
    return group.cost.cells_held


def can_spread(group: Group) -> bool:
    """Whether a fit can leave its cells on several workers."""
    return group.estimator.spreads and isinstance(group.setting, Setting)


def seconds(group: Group) -> float:
    """On one core of a recent machine, usually within a factor of three."""
    return group.cost.seconds


def memory(group: Group) -> float:
    return group.cost.bytes


def disk(setting: Setting | DataSetting) -> float:
    cells = math.prod(setting.shape)
    count_bytes = (2 + math.log2(1 + 2 * setting.mean_rate) / 2) / 8
    dense = isinstance(setting, Setting) and cells <= DENSE_RATES_UP_TO
    return cells * (count_bytes + 7 * dense) + 50e3


def stored_fit(group: Group, dense: bool = False) -> float:
    """The bytes of one fit: as factors, unless it is known or said to be `dense`."""
    shape = group.setting.shape
    if dense or isinstance(group.estimator, NuclearNorm):
        return 500 + 8 * math.prod(shape) if 8 * math.prod(shape) <= MOST_BYTES else 0
    return 1000 + 8 * (group.method.rank or 5) * sum(shape)
