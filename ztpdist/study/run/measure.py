"""One cell in, one record out. This is what runs on the workers."""

import json
import math
import platform
import time
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

from ztpdist import __version__
from ztpdist.estimators import Run
from ztpdist.model.cp import CPModel
from ztpdist.plugins import PluginFailed
from ztpdist.results.packed import pack, unpack
from ztpdist.study.config.cells import NUMERICS, Cell, Group
from ztpdist.study.metrics import Metric, standard_metrics
from ztpdist.study.run.inputs import MetricArguments, SampledCounts
from ztpdist.study.store.database import CellRecord, versions_id


def measure(
    cell: Cell, problem: SampledCounts, scores: Mapping[str, Metric], keep_fit: bool, client: Any
) -> CellRecord:
    group, started = cell.group, time.perf_counter()
    counts = problem.given(group.estimator.needs_mask, in_chunks=client is not None)
    run = Run(
        seed=group.start_seed(cell.replicate),
        reference=_reference(group, problem),
        threads=1,
        client=client,
    )
    sampled = time.perf_counter()
    fit = group.estimator.fit(counts, run)
    measures: dict[str, Any] = {"fit_seconds": time.perf_counter() - sampled}

    offer = MetricArguments(problem, cell, fit)
    for name, metric in standard_metrics().items():
        if (value := metric.score(offer)) is not None:
            measures[name] = value
    if not math.isfinite(measures["relative_error"]):
        raise ArithmeticError("The error is not finite.")
    packed = pack(fit) if keep_fit else None  # Before a user's metric can alter it.
    versions = _versions(group)
    measures["versions"] = versions_id(versions)
    record = CellRecord(group.key, cell.replicate, str(fit.status), "", None, json.dumps(measures))
    if scores:
        record = _scored(record, cell, offer, scores)
    mask = problem.mask_to_store if packed else None
    seconds = time.perf_counter() - started
    return record._replace(seconds=seconds, fit=packed, versions=versions, mask=mask)


def rescore(
    cell: Cell, problem: SampledCounts, scores: Mapping[str, Metric], stored: CellRecord
) -> CellRecord:
    """Add the scores that a record lacks, from its stored fit."""
    fit = unpack(stored.fit or b"", lambda: problem.given(cell.group.estimator.needs_mask))
    lacking = {key: scores[key] for key in stored.lacks(scores)}
    return _scored(stored, cell, MetricArguments(problem, cell, fit), lacking)._replace(fit=None)


def _scored(
    record: CellRecord, cell: Cell, offer: MetricArguments, scores: Mapping[str, Metric]
) -> CellRecord:
    found: dict[str, float | str | None] = {}
    for key, metric in scores.items():
        try:
            found[key] = metric.score(offer, cell.group.start_seed(cell.replicate))
        except Exception as error:
            found[key] = reason_for(error)
    return record.with_scores(found)


def reason_for(error: BaseException) -> str:
    return str(error) if isinstance(error, PluginFailed) else f"{type(error).__name__}: {error}"


def _reference(group: Group, problem: SampledCounts) -> Any:
    """The truth, for an estimator that can use it: to report an objective, or to set a radius."""
    truth = problem.tensor.truth
    return truth if isinstance(truth, CPModel) or "delta" in group.estimator.from_study else None


def _versions(group: Group) -> str:
    own = {name: found for plugin in group.plugins for name, found in plugin.versions().items()}
    return ", ".join(f"{name} {found}" for name, found in (_our_versions() | own).items())


@cache
def _our_versions() -> dict[str, Any]:
    return {
        "ztpdist": __version__,
        "numerics": NUMERICS,
        "python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "scipy", "numba")},
        "machine": platform.machine(),
    }
