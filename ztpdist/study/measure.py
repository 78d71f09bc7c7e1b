"""One cell in, one record out. This is what runs on the workers."""

from __future__ import annotations

import json
import math
import time
import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from ztpdist.model.chunked import ChunkedCounts, Region
from ztpdist.model.counts import Counts
from ztpdist.model.cp import CPModel, factor_match_score, relative_error
from ztpdist.model.simulation import Setting, observe
from ztpdist.solve.fitting import fit
from ztpdist.solve.stopping import FitWarning
from ztpdist.study.cells import Cell
from ztpdist.study.records import Record
from ztpdist.study.tensors import StoredTensor

_IN_MEMORY_UP_TO = 2**24


def measure_batch(tensors: Path, run: str, cells: list[Cell], client: Any = None) -> list[Record]:
    """`run` names this run, so that a long-lived worker uses nothing it cached in an earlier one."""
    records = []
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The record says it.
        for cell in cells:
            try:
                records.append(_measure(cell, *_open(tensors, run, cell.group.setting), client))
            except Exception as error:
                if client is not None and type(error).__module__.startswith("distributed"):
                    raise  # The cluster's fault, which the dispatcher retries.
                reason = f"{type(error).__name__}: {error}"
                records.append(Record.failure(cell.group.key, cell.replicate, reason))
    return records


@lru_cache(maxsize=2)
def _open(
    tensors: Path, run: str, setting: Setting
) -> tuple[CPModel, Callable[[Region], np.ndarray]]:
    stored = StoredTensor(tensors, setting)
    if math.prod(setting.shape) <= _IN_MEMORY_UP_TO:
        return stored.truth(), stored.read("counts").__getitem__
    return stored.truth(), partial(stored.read, "counts")


def _measure(
    cell: Cell, truth: CPModel, read: Callable[[Region], np.ndarray], client: Any
) -> Record:
    started = time.perf_counter()
    group, setting, solver = cell.group, cell.group.setting, cell.group.solver
    omega = setting.omega(group.fraction, group.sampling, cell.replicate)
    chunks = ChunkedCounts(
        setting.grid.edges, partial(observe, read, omega, group.method == "oracle")
    )
    fits_in_memory = math.prod(setting.shape) <= _IN_MEMORY_UP_TO and client is None
    counts: Counts | ChunkedCounts = chunks.load() if fits_in_memory else chunks

    result = fit(
        counts,
        group.fit_rank,
        group.method,
        seed=group.start_seed(cell.replicate),
        bounds=(setting.beta, setting.alpha) if solver.bounded else None,
        reference=truth,
        threads=1,
        client=client,
        restarts=solver.restarts,
        ftol=solver.ftol,
        gtol=solver.gtol,
        max_iterations=solver.max_iterations,
    )
    least, greatest = result.model.rate_range()
    measures = {
        "relative_error": relative_error(result.model, truth),
        "factor_match_score": factor_match_score(result.model, truth),
        "objective": result.objective,
        "true_objective": result.reference_objective,
        "least_rate": least,
        "greatest_rate": greatest,
        "iterations": result.iterations,
        "cells_used": result.cells_used,
        "empty_slices": sum(map(len, result.empty_slices)),
    }
    if not math.isfinite(measures["relative_error"]):  # type: ignore[arg-type]
        raise ArithmeticError("The fitted rates are not finite.")
    seconds = time.perf_counter() - started
    return Record(group.key, cell.replicate, str(result.status), "", seconds, json.dumps(measures))
