"""Rough costs, for ordering and batching cells and for estimates. No result depends on them."""

from __future__ import annotations

import math

from ztpdist.model.simulation import Setting
from ztpdist.study.cells import Group

DENSE_RATES_UP_TO = 2**24
"""M is stored dense, besides its factors, up to this many cells."""

WORKER_BYTES = 400e6
RESULT_BYTES = 700


def listed_cells(group: Group) -> float:
    """About how many cells a fit holds in memory."""
    setting = group.setting
    nonzero = 1 if group.method == "oracle" else -math.expm1(-(setting.beta + setting.alpha) / 2)
    return math.prod(setting.shape) * group.fraction * nonzero


def seconds(group: Group) -> float:
    """On one core of a recent machine, usually within a factor of three."""
    cells, rank = math.prod(group.setting.shape), group.fit_rank
    variables = rank * sum(group.setting.shape)
    visited = min(3.2 * listed_cells(group), 1.4 * cells) * (1.5 if group.method == "ztp" else 1)
    evaluation = 1e-4 + 1.5e-7 * variables + 1e-9 * visited * max(1, rank / 8)
    evaluations = 12 if rank == 1 else min(30 + 10 * math.sqrt(variables), 400)
    return 1e-3 + 4e-8 * cells + group.solver.restarts * evaluations * evaluation


def memory(group: Group) -> float:
    return 40 * listed_cells(group) + 500 * group.fit_rank * sum(group.setting.shape)


def disk(setting: Setting) -> float:
    cells = math.prod(setting.shape)
    count_bytes = (2 + math.log2(1 + setting.alpha) / 2) / 8
    return cells * (count_bytes + 7 * (cells <= DENSE_RATES_UP_TO)) + 50e3
