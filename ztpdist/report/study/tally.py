"""How many of the cells in a report are done. A cell that experiments share counts once."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ztpdist.study.config.cells import Cell, Group
from ztpdist.study.config.sweep import Sweep
from ztpdist.study.run.progress import describe_tally
from ztpdist.study.store.database import FAILED, PENDING


@dataclass
class Tally:
    done: int = 0
    pending: int = 0
    seconds: float = 0.0
    failures: list[tuple[Cell, str]] = field(default_factory=list)
    versions: set[str] = field(default_factory=set)
    _counted: dict[Group, int] = field(default_factory=dict)

    @property
    def failed(self) -> int:
        return len(self.failures)

    def include(self, sweep: Sweep, dataset: xr.Dataset) -> None:
        self.versions.update(dataset.attrs.get("fitted_by", ()))
        names = ("status", "reason", "seconds")
        columns = (dataset[name].to_numpy().reshape(-1, sweep.replicates) for name in names)
        for group, status, reason, seconds in zip(sweep.groups, *columns, strict=True):
            if group is None or (first := self._counted.get(group, 0)) >= sweep.replicates:
                continue
            self._counted[group] = sweep.replicates
            failed = first + np.flatnonzero(status[first:] == FAILED)
            pending = int(np.sum(status[first:] == PENDING))
            self.failures += [(Cell(group, int(at)), reason[at]) for at in failed]
            self.pending += pending
            self.done += sweep.replicates - first - pending - len(failed)
            self.seconds += np.nansum(seconds[first:])

    def __str__(self) -> str:
        return describe_tally(self.done, self.failed, self.pending)
