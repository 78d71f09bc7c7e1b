"""What a worker is sent for some cells. The dispatcher need not know what that holds."""

import time
import uuid
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from ztpdist.engine.stopping import FitWarning
from ztpdist.estimators.own import NotStored
from ztpdist.model.simulation import Setting
from ztpdist.results.packed import is_intact
from ztpdist.study.config.cells import NUMERICS, Cell, Group
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.study import Study
from ztpdist.study.metrics import Metric
from ztpdist.study.run.inputs import CachedTensor, SampledCounts
from ztpdist.study.run.measure import measure, reason_for, rescore
from ztpdist.study.store.database import FAILED, CellDatabase, CellRecord
from ztpdist.study.store.output import Output

if TYPE_CHECKING:
    from distributed import Client

# Nothing is known of what a user's function costs, so a task ends early past any of these.
_MOST_SECONDS, _MOST_SECONDS_TO_WARM_UP, _MOST_BYTES = 4, 15, 2**25


@dataclass(frozen=True, eq=False)
class Task:
    """Dask passes this on whole. It would search a list for futures, cell by cell.

    Attributes:
        run: Names this run, so that a long-lived worker uses nothing cached in an earlier one.
        fitted: The records, with their fits, of the cells that lack only scores.
    """

    tensors: Path
    run: str
    numerics: int
    keep_fits: bool
    cells: list[Cell]
    scores: dict[Group, dict[str, Metric]]
    fitted: dict[Cell, CellRecord]


def run_batch(task: Task, client: Client | None = None) -> list[CellRecord]:
    """A record for each of the first cells: for all of them, unless that would take too long."""
    if task.numerics != NUMERICS:
        raise RuntimeError("This worker has another version of ztpdist. Restart the cluster.")
    records: list[CellRecord] = []
    deadline, held = time.monotonic() + _MOST_SECONDS_TO_WARM_UP, 0
    problems: dict[object, SampledCounts] = {}
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The record says it.
        for cell in task.cells:
            records.append(_record(task, cell, problems, client))
            held += len(records[-1].fit or b"")
            deadline = min(deadline, time.monotonic() + _MOST_SECONDS)
            if held > _MOST_BYTES or time.monotonic() > deadline:
                break
    return records


def _record(
    task: Task, cell: Cell, problems: dict[object, SampledCounts], client: Client | None
) -> CellRecord:
    group, scores, stored = cell.group, task.scores.get(cell.group, {}), task.fitted.get(cell)
    try:
        if (shared := (group.problem, cell.replicate)) not in problems:
            problems.clear()
            tensor = _tensor(task.tensors, task.run, group.setting, group.setting.content)
            problems[shared] = SampledCounts(tensor, cell)
        if stored:
            with suppress(NotStored):
                return rescore(cell, problems[shared], scores, stored)
        return measure(cell, problems[shared], scores, task.keep_fits, client)
    except Exception as error:
        if client is not None and type(error).__module__.startswith("distributed"):
            raise  # The cluster's fault, which the dispatcher retries.
        return _failure(cell, reason_for(error), scores, stored)


@lru_cache(maxsize=2)
def _tensor(folder: Path, run: str, setting: Setting | DataSetting, content: int) -> CachedTensor:
    return CachedTensor(folder, setting)


def _failure(
    cell: Cell, reason: str, scores: dict[str, Metric], stored: CellRecord | None
) -> CellRecord:
    if stored is None:
        return CellRecord.failure(cell.group.key, cell.replicate, reason)
    return stored.with_scores(dict.fromkeys(stored.lacks(scores), reason))._replace(fit=None)


class TaskBuilder:
    def __init__(self, study: Study, records: CellDatabase) -> None:
        self._study, self._records = study, records
        self._tensors, self._run = Output(study.output).tensors.absolute(), uuid.uuid4().hex

    def of(self, cells: list[Cell]) -> Task:
        wanted, fitted, held = self._study.scores, {}, 0
        for count, cell in enumerate(cells if wanted else (), 1):
            if (stored := self._finished(cell)) and is_intact(
                fit := self._records.fit(*stored[:2])
            ):
                fitted[cell] = stored._replace(fit=fit)
                if (held := held + len(fit or b"")) > _MOST_BYTES:
                    cells = cells[:count]
                    break
        scores = {cell.group: wanted[cell.group] for cell in cells if cell.group in wanted}
        keep_fits = self._study.config.factors
        return Task(self._tensors, self._run, NUMERICS, keep_fits, cells, scores, fitted)

    def failure(self, cell: Cell, reason: str) -> CellRecord:
        """The record of a cell that no worker brought back. It keeps what it had."""
        return _failure(cell, reason, self._study.scores.get(cell.group, {}), self._finished(cell))

    def _finished(self, cell: Cell) -> CellRecord | None:
        record = self._records.one(cell.group.key, cell.replicate)
        return record if record and record.status != FAILED else None
