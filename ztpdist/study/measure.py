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

from ztpdist.data.chunked import ChunkedCounts, Region, loaded, regions
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import from_dense
from ztpdist.engine.stopping import FitWarning
from ztpdist.estimators.matrix.spectral import operator_norm
from ztpdist.estimators.nuclear_norm import MatrixFit
from ztpdist.estimators.results.estimate import Estimate
from ztpdist.estimators.results.fit import Fit
from ztpdist.estimators.shortcuts import complete_matrix, fit
from ztpdist.model.cp import CPModel, factor_match_score
from ztpdist.model.simulation import Setting, observe
from ztpdist.model.theory import matrix as matrix_theory
from ztpdist.study.cells import TOLD_OMEGA, Cell
from ztpdist.study.data import DataSetting
from ztpdist.study.records import Record
from ztpdist.study.tensors import StoredTensor

_IN_MEMORY_UP_TO = 2**24

Measures = dict[str, Any]


def measure_batch(tensors: Path, run: str, cells: list[Cell], client: Any = None) -> list[Record]:
    """`run` names this run, so that a long-lived worker uses nothing cached in an earlier one."""
    records = []
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The record says it.
        for cell in cells:
            try:
                records.append(_measure(cell, tensors, run, client))
            except Exception as error:
                if client is not None and type(error).__module__.startswith("distributed"):
                    raise  # The cluster's fault, which the dispatcher retries.
                reason = f"{type(error).__name__}: {error}"
                records.append(Record.failure(cell.group.key, cell.replicate, reason))
    return records


def _measure(cell: Cell, tensors: Path, run: str, client: Any) -> Record:
    started, setting = time.perf_counter(), cell.group.setting
    if isinstance(setting, DataSetting):
        result, measures = _on_data(cell, StoredTensor(tensors, setting))
    else:
        result, measures = _on_simulation(cell, setting, *_open(tensors, run, setting), client)
    if not math.isfinite(measures["relative_error"]):
        raise ArithmeticError("The error is not finite.")
    measures["least_rate"], measures["greatest_rate"] = result.model.rate_range()
    measures |= {
        "iterations": result.iterations,
        "cells_used": result.cells_used,
        "fitted_rank": result.rank,
    }
    if isinstance(result, Fit):
        measures |= {
            "objective": result.objective,
            "empty_slices": sum(map(len, result.empty_slices)),
            "false_share": _false_share(cell, result),
        }
    if isinstance(result, MatrixFit):
        measures |= {
            name: getattr(result, name) for name in ("objective", "delta", "optimality_gap")
        }
    stored = json.dumps({name: value for name, value in measures.items() if value is not None})
    seconds = time.perf_counter() - started
    return Record(cell.group.key, cell.replicate, str(result.status), "", seconds, stored)


def _false_share(cell: Cell, result: Fit) -> float | None:
    told = cell.group.method in TOLD_OMEGA
    return None if told or (result.threshold and result.counts is None) else result.false_share


@lru_cache(maxsize=2)
def _open(
    tensors: Path, run: str, setting: Setting
) -> tuple[CPModel, Callable[[Region], np.ndarray]]:
    stored = StoredTensor(tensors, setting)
    if math.prod(setting.shape) <= _IN_MEMORY_UP_TO:
        return stored.truth(), stored.read("counts").__getitem__
    return stored.truth(), partial(stored.read, "counts")


def _on_simulation(
    cell: Cell, setting: Setting, truth: CPModel, read: Callable[[Region], np.ndarray], client: Any
) -> tuple[Estimate, Measures]:
    group = cell.group
    omega = setting.omega(group.fraction, group.sampling, cell.replicate)
    chunks = ChunkedCounts(
        setting.grid.edges, partial(observe, read, omega, group.method in TOLD_OMEGA)
    )
    small = math.prod(setting.shape) <= _IN_MEMORY_UP_TO and client is None
    counts: Counts | ChunkedCounts = chunks.load() if small else chunks

    if group.method == "nuclear":
        rates, p = truth.dense(), group.fraction
        noise = operator_norm(np.nan_to_num(loaded(counts).to_numpy()) - p * rates)
        delta = {"auto": None, "noise": noise}.get(str(group.solver.delta), group.solver.delta)
        matrix = complete_matrix(counts, p=p, delta=delta)
        norm, sigma = math.sqrt(truth.inner(truth)), matrix_theory.sigma(rates, p)
        return matrix, {
            "relative_error": matrix.relative_error(truth),
            "noise_norm": noise,
            "truth_norm": norm,
            "error_bound": matrix_theory.matrix_error_bound(setting.rank, matrix.delta, p) / norm,
            "predicted_rate": matrix_theory.matrix_error_rate(setting.rank, sigma, p) / norm,
        }
    bounds = (setting.beta, setting.alpha) if group.solver.bounded else None
    result = _estimate(cell, counts, bounds=bounds, reference=truth, client=client)
    return result, {
        "relative_error": result.relative_error(truth),
        "factor_match_score": factor_match_score(result.model, truth),  # type: ignore[arg-type]
        "true_objective": getattr(result, "reference_objective", None),
    }


def _on_data(cell: Cell, stored: StoredTensor) -> tuple[Estimate, Measures]:
    group, setting, real = cell.group, stored.setting, stored.read("counts")
    omega, kept = (
        setting.omega(group.fraction, group.sampling, cell.replicate),
        np.empty(real.shape, bool),
    )
    for region in regions(setting.grid.edges):
        kept[region] = omega.within(region)
    known = ~np.isnan(real)
    lost = known & ~kept
    if not real[lost].any():
        raise ValueError("No positive count was set to zero, so there is nothing to score.")
    counts = from_dense(np.where(lost, np.nan if group.method in TOLD_OMEGA else 0, real))
    exposure = stored.read("exposure") if getattr(setting, "exposed", False) else None
    if group.method == "nuclear":
        delta = None if group.solver.delta == "auto" else group.solver.delta
        result: Estimate = complete_matrix(counts, delta=delta)
    else:
        result = _estimate(cell, counts, exposure=exposure)
    expected = result.rates() * (1 if exposure is None else exposure)
    return result, {
        "relative_error": math.sqrt(
            np.square(expected - real)[lost].sum() / np.square(real[lost]).sum()
        ),
        "total_ratio": expected[known].sum() / real[known].sum(),
    }


def _estimate(cell: Cell, counts: Counts | ChunkedCounts, **options: Any) -> Estimate:
    group, solver = cell.group, cell.group.solver
    if group.method == "constant":
        return fit(counts, method="constant", exposure=options.get("exposure"))
    return fit(
        counts,
        group.fit_rank,
        group.method,
        seed=group.start_seed(cell.replicate),
        threads=1,
        restarts=solver.restarts,
        ftol=solver.ftol,
        gtol=solver.gtol,
        max_iterations=solver.max_iterations,
        **options,
    )
