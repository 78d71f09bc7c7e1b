"""What a worker is sent for some cells. The dispatcher need not know what that holds."""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ztpdist.study.cells import NUMERICS, Cell, Study
from ztpdist.study.measure import measure_batch
from ztpdist.study.output import Output
from ztpdist.study.records import Record, Records


@dataclass(frozen=True, eq=False)
class Errand:
    """Dask passes this on whole. It would search a list for futures, cell by cell."""

    tensors: Path
    run: str
    numerics: int
    cells: list[Cell]


def carry_out(errand: Errand, client: Any = None) -> list[Record]:
    """A record for each of the first cells: for all of them, unless that would take too long."""
    if errand.numerics != NUMERICS:
        raise RuntimeError("This worker has another version of ztpdist. Restart the cluster.")
    return measure_batch(errand.tensors, errand.run, errand.cells, client)


class Errands:
    def __init__(self, study: Study, records: Records) -> None:
        self._tensors, self._run = Output(study.output).tensors.absolute(), uuid.uuid4().hex

    def of(self, cells: list[Cell]) -> Errand:
        return Errand(self._tensors, self._run, NUMERICS, cells)

    def failure(self, cell: Cell, reason: str) -> Record:
        """The record of a cell that no worker brought back."""
        return Record.failure(cell.group.key, cell.replicate, reason)
