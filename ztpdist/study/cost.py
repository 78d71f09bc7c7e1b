"""Rough costs, for ordering and batching cells and for estimates. No result depends on them."""

from __future__ import annotations

import math

from ztpdist.model.simulation import Setting
from ztpdist.study.cells import TOLD_OMEGA, Group
from ztpdist.study.data import DataSetting

DENSE_RATES_UP_TO = 2**24
"""M is stored dense, besides its factors, up to this many cells."""

WORKER_BYTES = 400e6
RESULT_BYTES = 700


def listed_cells(group: Group) -> float:
    """About how many cells a fit holds in memory."""
    cells = math.prod(group.setting.shape)
    if group.method in TOLD_OMEGA:
        return cells * group.fraction
    if group.method in ("poisson", "ztp", "ztnb"):
        return cells * group.fraction * -math.expm1(-group.setting.mean_rate)
    return cells


def can_spread(group: Group) -> bool:
    """Whether a fit can leave its cells on several workers. A search needs them at hand."""
    plain = group.method in ("poisson", "oracle", "ztp", "rank_one") and group.fit_rank is not None
    return plain and isinstance(group.setting, Setting)


def seconds(group: Group) -> float:
    """On one core of a recent machine, usually within a factor of three."""
    shape, rank = group.setting.shape, group.fit_rank or 5
    cells, variables = math.prod(shape), rank * sum(shape)
    if group.method == "nuclear":
        return 5e-3 + 1e-6 * cells + 1e-9 * cells * min(shape)
    visited = min(3.2 * listed_cells(group), 1.4 * cells) * (1.5 if group.method == "ztp" else 1)
    evaluation = 1e-4 + 1.5e-7 * variables + 1e-9 * visited * max(1, rank / 8)
    evaluations = 12 if rank == 1 else min(30 + 10 * math.sqrt(variables), 400)
    search = 1 if group.fit_rank and group.method in ("poisson", "ztp", *TOLD_OMEGA) else 15
    return 1e-3 + 4e-8 * cells + search * (group.solver.restarts or 1) * evaluations * evaluation


def memory(group: Group) -> float:
    shape = group.setting.shape
    if group.method == "nuclear":
        return 130 * math.prod(shape)
    for_each_cell = 40 if can_spread(group) else 150
    return for_each_cell * listed_cells(group) + 500 * (group.fit_rank or 10) * sum(shape)


def disk(setting: Setting | DataSetting) -> float:
    cells = math.prod(setting.shape)
    count_bytes = (2 + math.log2(1 + 2 * setting.mean_rate) / 2) / 8
    return cells * (count_bytes + 7 * (cells <= DENSE_RATES_UP_TO)) + 50e3
