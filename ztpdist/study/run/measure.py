"""One cell in, one record out. This is what runs on the workers."""

import json
import math
import platform
import time
from collections.abc import Mapping
from functools import cache, partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from ztpdist import __version__
from ztpdist.estimators import Run
from ztpdist.estimators.own import NotStored, OwnFit
from ztpdist.model.cp import CPModel
from ztpdist.model.simulation import Truth
from ztpdist.plugins import PluginFailed
from ztpdist.results.packed import pack, unpack
from ztpdist.study.config.cells import NUMERICS, Cell, Group
from ztpdist.study.metrics import Metric, Score, standard_metrics
from ztpdist.study.run.inputs import MetricArguments, SampledCounts
from ztpdist.study.run.timing import timed_fit
from ztpdist.study.store.database import (
    FAILED,
    NOT_ASKED,
    PENDING,
    RETURNED,
    CellRecord,
    versions_id,
)

if TYPE_CHECKING:
    from distributed import Client


def measure(
    cell: Cell,
    problem: SampledCounts,
    scores: Mapping[str, Metric],
    keep_fit: bool,
    client: Client | None,
) -> CellRecord:
    group, started = cell.group, time.perf_counter()
    counts = problem.given(group.estimator.needs_mask, in_chunks=client is not None)
    run = Run(
        seed=group.start_seed(cell.replicate),
        reference=_reference(group, problem),
        threads=1,
        client=client,
    )
    fitting, sampled = partial(group.estimator.fit, counts, run), time.perf_counter()
    fit, fit_seconds = timed_fit(group.method, fitting, may_repeat=client is None)
    fitted = time.perf_counter()

    offer = MetricArguments(problem, cell, fit)
    standard = {name: metric.score(offer) for name, metric in standard_metrics().items()}
    measures: dict[str, object] = {n: value for n, value in standard.items() if value is not None}
    if not math.isfinite(measures["relative_error"]):  # type: ignore[arg-type]
        raise ArithmeticError("The error is not finite.")
    if isinstance(fit, OwnFit) and fit.numbers:
        measures[RETURNED] = fit.numbers
    packed = pack(fit) if keep_fit else None  # Before a user's metric can alter it.
    versions = _versions(group)
    measures |= {"fit_seconds": fit_seconds, "versions": versions_id(versions)}
    # A user's estimator may have a word of its own that means something else to a study.
    status = "estimator_" * (fit.status in (FAILED, PENDING, NOT_ASKED)) + str(fit.status)
    record = CellRecord(group.key, cell.replicate, status, "", None, json.dumps(measures))
    if scores:
        record = _scored(record, cell, offer, scores)
    mask = problem.mask_to_store if packed else None
    seconds = (sampled - started) + fit_seconds + (time.perf_counter() - fitted)
    return record._replace(seconds=seconds, fit=packed, versions=versions, mask=mask)


def rescore(
    cell: Cell, problem: SampledCounts, scores: Mapping[str, Metric], stored: CellRecord
) -> CellRecord:
    """Add the scores that a record lacks, from its stored fit. This may raise `NotStored`."""
    fit = unpack(stored.fit or b"", lambda: problem.given(cell.group.estimator.needs_mask))
    lacking = {key: scores[key] for key in stored.lacks(scores)}
    return _scored(stored, cell, MetricArguments(problem, cell, fit), lacking)._replace(fit=None)


def _scored(
    record: CellRecord, cell: Cell, offer: MetricArguments, scores: Mapping[str, Metric]
) -> CellRecord:
    found: dict[str, Score | str] = {}
    for key, metric in scores.items():
        try:
            found[key] = metric.score(offer, cell.group.start_seed(cell.replicate))
        except Exception as error:
            if isinstance(cause := error.__cause__ or error, NotStored):
                raise cause from None
            found[key] = reason_for(error)
    return record.with_scores(found)


def reason_for(error: BaseException) -> str:
    return str(error) if isinstance(error, PluginFailed) else f"{type(error).__name__}: {error}"


def _reference(group: Group, problem: SampledCounts) -> Truth | None:
    """The truth, for an estimator that can use it: to report an objective, or to set a radius."""
    truth = problem.tensor.truth
    return truth if isinstance(truth, CPModel) or "delta" in group.estimator.from_study else None


def _versions(group: Group) -> str:
    own = {name: found for plugin in group.plugins for name, found in plugin.versions().items()}
    return ", ".join(f"{name} {found}" for name, found in (_our_versions() | own).items())


@cache
def _our_versions() -> dict[str, object]:
    return {
        "ztpdist": __version__,
        "numerics": NUMERICS,
        "python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "scipy", "numba")},
        "machine": platform.machine(),
    }
