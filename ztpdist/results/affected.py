"""The cells along time whose totals could differ from what was recorded."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ztpdist.results.events import Events
from ztpdist.results.imputation import Imputation

type Spread = tuple[np.ndarray, np.ndarray | float]


@dataclass(frozen=True, eq=False, kw_only=True)
class AffectedCells(Imputation):
    """One reading of the events, as vectors. Most cells are sound, so this is far the smaller form.

    Attributes:
        mask: True for these cells in the tensor.
        series: Each one's row of the timeline, and `step` its column.
        owners: The event that it is in, or -1.
        unknown: The share of it that has no value, whether or not that is filled.
        probability: That it is a false zero.
        unfounded: Whether its series has no positive count.
        outside: Whether it only completes the first or the last day or year.
        chosen: For each event, whether this reading replaces it.
        spread: As `Errors.spread`.
        size_variance: That of the logarithm of a series' mean count.
    """

    mask: np.ndarray
    series: np.ndarray
    step: np.ndarray
    owners: np.ndarray
    unknown: np.ndarray
    probability: np.ndarray
    unfounded: np.ndarray
    outside: np.ndarray
    events: Events
    chosen: np.ndarray
    spread: Callable[[AffectedCells, np.ndarray, int, float], Spread]
    size_variance: Callable[[], float]

    def reading(self, chosen: np.ndarray) -> AffectedCells:
        """With these events replaced, and the others kept."""
        acted = np.append(chosen, True)[self.owners]
        weighed = np.append(self.events.replace, True)[self.owners]
        weighed &= (self.owners < 0) | (self.probability > 0) & (self.counts == 0)
        lost = np.where(weighed, self.probability, 1.0) * (acted & ~np.isnan(self.counts))
        blanks = self.blanks._replace(share=self.unknown * acted)
        return replace(self, lost=lost, blanks=blanks, chosen=chosen)

    def in_tensor(self, values: np.ndarray, rest: float = 0) -> np.ndarray:
        """A vector of these cells as a tensor, with `rest` in the other cells."""
        tensor = np.zeros(self.mask.shape, values.dtype)  # Untouched zeros take no memory.
        if rest:
            tensor.fill(rest)
        tensor[self.mask] = values
        return tensor

    @property
    def _unfounded(self) -> np.ndarray:  # type: ignore[override]
        return self.unfounded

    def _size_variance(self) -> float:
        return self.size_variance()

    def _spread(self, groups: np.ndarray, count: int, level: float) -> Spread:
        return self.spread(self, groups, count, level)

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        events, opened = self.events, self.events.open & self.chosen
        flags = {
            "includes an open run": opened,
            "includes an undecided event": events.undecided & ~opened,
            "leaves out time out of service": (events.kind == "out_of_service") & ~self.chosen,
            "includes time out of service": (events.kind == "out_of_service") & self.chosen,
        }
        return [
            *super()._doubts(observed),
            *((text, np.append(flag, False)[self.owners]) for text, flag in flags.items()),
            ("takes the zeros at an end as outside the record", self.outside & (self.counts == 0)),
        ]
