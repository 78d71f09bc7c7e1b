"""A finished cell's fit, from its output folder."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.chunked import ChunkedCounts
from ztpdist.data.counts import Counts
from ztpdist.engine.stopping import FitWarning
from ztpdist.model.generators import DEFAULTS
from ztpdist.plugins import PluginFailed
from ztpdist.results.estimate import Estimate
from ztpdist.results.packed import unpack
from ztpdist.study.config.axes import label
from ztpdist.study.config.cells import Cell
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.run.inputs import CachedTensor, SampledCounts
from ztpdist.study.store.database import FAILED, open_database
from ztpdist.study.store.masks import stored_mask
from ztpdist.study.store.output import Output
from ztpdist.study.store.published import as_fitted
from ztpdist.study.store.replay import stored_study
from ztpdist.study.store.tensors import DamagedTensor


def load_cell(output: str | Path, experiment: str, **where: object) -> Estimate:
    """The fit of one cell of a study, as its estimator returned it. No code in the folder is run.

    Args:
        output: The study's output folder.
        experiment: The experiment's name.
        where: A value for each dimension of its results that has several, `replicate` included.

    Returns:
        The fit, with the counts that it was given. If the folder lacks those, a warning says so,
        and the fit still has its rates and factors.
    """
    study = stored_study(output)
    sweeps = {sweep.name: sweep for sweep in study.sweeps}
    sweep, folder = sweeps[check_choice("experiment", experiment, sweeps)], Output(study.output)
    with open_database(folder.database) as records:
        sweep, numerics, _ = as_fitted(sweep, records)
        cell = _cell(sweep, where)
        place = cell.group.key_under(numerics), cell.replicate
        record, packed, mask = records.one(*place), records.fit(*place), stored_mask(records, cell)
    if record is None:
        raise ValueError(f"{cell} has not been fitted yet.")
    if record.status == FAILED:
        raise ValueError(f"{cell} failed. {record.reason}")
    if packed is None:
        raise ValueError(
            f"{cell} has no stored fit. It was fitted with factors: false or by an earlier "
            "release, or its dense rates were too large."
        )

    def counts() -> Counts | ChunkedCounts | None:
        if mask or not cell.group.sampling.version:
            with suppress(DamagedTensor, PluginFailed):
                problem = SampledCounts(
                    CachedTensor(folder.tensors, cell.group.setting), cell, mask
                )
                return problem.given(cell.group.estimator.needs_mask)
        warnings.warn(
            f"{folder.folder} does not hold the counts of {cell}, so this fit has its rates but no "
            f"totals. `ztpdist run {folder.replay}` stores them. That runs the folder's code.",
            FitWarning,
            stacklevel=2,
        )
        return None

    return unpack(packed, counts)


def _cell(sweep: Sweep, where: dict[str, object]) -> Cell:
    axes: dict[str, Sequence[object]] = {**sweep.axes, "replicate": range(sweep.replicates)}
    where = {"estimator" if name == "method" else name: value for name, value in where.items()}
    for name, value in where.items():
        if (name, str(value)) != ("draw", "0") and name not in DEFAULTS:
            check_choice("dimension", name, axes)
    if lacking := [name for name, values in axes.items() if len(values) > 1 and name not in where]:
        raise ValueError(f"{sweep.name} has several cells there. Give {', '.join(lacking)} too.")
    *point, replicate = (
        _position(name, values, where[name]) if name in where else 0
        for name, values in axes.items()
    )
    group = sweep.groups[np.ravel_multi_index(point, [*map(len, sweep.axes.values())])]
    if group is None:
        raise ValueError(
            "The study does not ask for that cell: its function lists other values, "
            "or its setting needed fewer draws."
        )
    return Cell(group, replicate)


def _position(name: str, values: Sequence[object], wanted: object) -> int:
    wanted = np.asarray(wanted).item() if getattr(wanted, "ndim", None) == 0 else wanted
    wanted = label(tuple(wanted) if isinstance(wanted, list) else wanted)
    for at, value in enumerate(map(label, values)):
        if isinstance(value, Real) and isinstance(wanted, Real):
            if math.isclose(value, wanted, rel_tol=1e-12):
                return at
        elif value == (str(wanted).lower() if isinstance(wanted, bool) else str(wanted)):
            return at
    shown = ", ".join(str(label(value)) for value in values[:20]) + ", ..." * (len(values) > 20)
    raise ValueError(f"{name} is never {wanted!r}. Its values are {shown}.")
