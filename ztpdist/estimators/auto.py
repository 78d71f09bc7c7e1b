"""The default estimator, which is told neither the rank, the likelihood nor the false zeros."""

import math
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.data.labels import Labels
from ztpdist.data.time import Timeline
from ztpdist.data.time_modes import TimeModes
from ztpdist.engine.stopping import FitWarning
from ztpdist.estimators import METHODS, Run
from ztpdist.estimators.low_rank import LowRank
from ztpdist.model.likelihoods import LIKELIHOODS

if TYPE_CHECKING:
    from ztpdist.results.fit import Fit

MAX_TIMED_CELLS = 2**27


@dataclass(frozen=True, kw_only=True)
class Auto(LowRank):
    """Where the counts have a time mode, it looks for outages and follows each series' level.

    Attributes:
        time: The time modes, from coarse to fine, by name or axis. By default they are recognised
            from their labels. False is none.
        holidays: A country's code, with its region's if wanted: "DE" or "DE-NW".
    """

    time: TimeModes = None
    holidays: str | None = None

    from_study = ("restarts", "bounds", "ftol", "gtol", "max_iterations", "time")

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.time, list):
            object.__setattr__(self, "time", tuple(self.time))

    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> Fit:
        timeline = Timeline.of(counts.labels or Labels.default(counts.shape), self.time)
        if timeline is not None and (cells := math.prod(counts.shape)) > MAX_TIMED_CELLS:
            message = f"Outages are sought in up to {MAX_TIMED_CELLS:,} cells, not {cells:,}."
            if self.time is not None:
                raise ValueError(f"{message} Take coarser time, or fewer series at once.")
            warnings.warn(f"{message} Only single lost cells are found.", FitWarning, stacklevel=3)
            timeline = None
        if timeline is None:
            if self.holidays is not None:
                raise ValueError("holidays need counts with a time mode.")
            return super().fit(counts, run)
        from ztpdist.estimators.temporal.recipe import fit_along_time

        return fit_along_time(self, loaded(counts), timeline, self.holidays, run)


_AMONG = tuple(LIKELIHOODS[name] for name in ("poisson", "zip", "bnb", "zibnb", "nb", "zinb"))

METHODS.add("auto", Auto(name="auto", title="auto", among=_AMONG))
