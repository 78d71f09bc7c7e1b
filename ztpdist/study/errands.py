"""What a worker is sent for some cells. The dispatcher need not know what that holds."""

from __future__ import annotations

import time
import uuid
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ztpdist.engine.stopping import FitWarning
from ztpdist.model.simulation import Setting
from ztpdist.results.packed import is_intact
from ztpdist.study.cells import NUMERICS, Cell, Group, Study
from ztpdist.study.data import DataSetting
from ztpdist.study.measure import measure, reason_for, rescore
from ztpdist.study.metrics import Metric
from ztpdist.study.output import Output
from ztpdist.study.problems import Problem, Tensor
from ztpdist.study.records import FAILED, Record, Records

# Nothing is known of what a user's function costs, so an errand ends early past any of these.
_MOST_SECONDS, _MOST_SECONDS_TO_WARM_UP, _MOST_BYTES = 4, 15, 2**25


@dataclass(frozen=True, eq=False)
class Errand:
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
    fitted: dict[Cell, Record]


def carry_out(errand: Errand, client: Any = None) -> list[Record]:
    """A record for each of the first cells: for all of them, unless that would take too long."""
    if errand.numerics != NUMERICS:
        raise RuntimeError("This worker has another version of ztpdist. Restart the cluster.")
    records: list[Record] = []
    deadline, held = time.monotonic() + _MOST_SECONDS_TO_WARM_UP, 0
    problems: dict[tuple[Any, ...], Problem] = {}
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The record says it.
        for cell in errand.cells:
            records.append(_record(errand, cell, problems, client))
            held += len(records[-1].fit or b"")
            deadline = min(deadline, time.monotonic() + _MOST_SECONDS)
            if held > _MOST_BYTES or time.monotonic() > deadline:
                break
    return records


def _record(errand: Errand, cell: Cell, problems: dict[Any, Problem], client: Any) -> Record:
    group, scores, stored = cell.group, errand.scores.get(cell.group, {}), errand.fitted.get(cell)
    try:
        if (shared := (group.problem, cell.replicate)) not in problems:
            problems.clear()
            tensor = _tensor(errand.tensors, errand.run, group.setting, group.setting.content)
            problems[shared] = Problem(tensor, cell)
        if stored:
            return rescore(cell, problems[shared], scores, stored)
        return measure(cell, problems[shared], scores, errand.keep_fits, client)
    except Exception as error:
        if client is not None and type(error).__module__.startswith("distributed"):
            raise  # The cluster's fault, which the dispatcher retries.
        return _failure(cell, reason_for(error), scores, stored)


@lru_cache(maxsize=2)
def _tensor(folder: Path, run: str, setting: Setting | DataSetting, content: int) -> Tensor:
    return Tensor(folder, setting)


def _failure(cell: Cell, reason: str, scores: dict[str, Metric], stored: Record | None) -> Record:
    if stored is None:
        return Record.failure(cell.group.key, cell.replicate, reason)
    return stored.with_scores(dict.fromkeys(stored.lacks(scores), reason))._replace(fit=None)


class Errands:
    def __init__(self, study: Study, records: Records) -> None:
        self._study, self._records = study, records
        self._tensors, self._run = Output(study.output).tensors.absolute(), uuid.uuid4().hex

    def of(self, cells: list[Cell]) -> Errand:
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
        return Errand(self._tensors, self._run, NUMERICS, keep_fits, cells, scores, fitted)

    def failure(self, cell: Cell, reason: str) -> Record:
        """The record of a cell that no worker brought back. It keeps what it had."""
        return _failure(cell, reason, self._study.scores.get(cell.group, {}), self._finished(cell))

    def _finished(self, cell: Cell) -> Record | None:
        record = self._records.one(cell.group.key, cell.replicate)
        return record if record and record.status != FAILED else None
