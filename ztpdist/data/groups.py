"""Cells in groups, by some modes and by coarser time."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.labels import Labels, as_times, words

if TYPE_CHECKING:
    import pandas as pd

_PERIODS = {"hour": "h", "day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


class Grouping:
    """`by` has modes, or modes of dates with a unit, such as `date:month`.

    Attributes:
        labels: Those of each entry, by the name of its mode.
        index: For each cell, its group. Groups are every combination of the entries' labels.
    """

    def __init__(self, labels: Labels, by: Sequence[str] | str | None) -> None:
        shape = tuple(map(len, labels.values))
        self.labels: dict[str, np.ndarray] = {}
        index = np.zeros((1,) * len(shape), np.int64)
        for entry in entries_of(by):
            name, _, unit = (
                (entry, "", "")
                if entry in labels.modes or ":" not in str(entry)
                else entry.partition(":")
            )
            mode = labels.position(name)
            if labels.modes[mode] in self.labels:
                raise ValueError(f"by names {labels.modes[mode]} twice.")
            values, along = labels.values[mode], np.arange(shape[mode])
            if unit:
                values, along = _coarser(as_times(values), name, unit)
            self.labels[labels.modes[mode]] = values
            index = index * len(values) + along.reshape(
                [-1 if n == mode else 1 for n in range(len(shape))]
            )
        self.index, self.count = (
            np.broadcast_to(index, shape),
            math.prod(map(len, self.labels.values())),
        )

    def place(self, label: object) -> int:
        """That of one label of the first entry. A date, or a year, stands for its period."""
        import pandas as pd

        (name, values), *_ = self.labels.items()
        if values.dtype.kind == "M":
            time = pd.Timestamp(str(label)).to_datetime64()
            if values[0] <= time <= values[-1] + np.diff(values, prepend=values[0]).max() * 0.99:
                return int(np.searchsorted(values, time, "right")) - 1
        return int(Labels((name,), (values,)).index(name, label))

    def table(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        import pandas as pd

        grids = np.meshgrid(*self.labels.values(), indexing="ij")
        names = (f"{name}_label" if name in columns else name for name in self.labels)
        return pd.DataFrame(
            {name: grid.ravel() for name, grid in zip(names, grids, strict=True)} | dict(columns)
        )


def entries_of(by: Sequence[str] | str | None) -> Sequence[str]:
    if isinstance(by, str):
        return words(by)
    return np.ravel(np.array(() if by is None else by, object)).tolist()


def _coarser(values: np.ndarray, name: str, unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The first moment of each period, and the period of each label. Weeks start on Monday."""
    import pandas as pd

    period = _PERIODS[check_choice("unit of time", unit.strip().lower(), _PERIODS)]
    if values.dtype.kind != "M":
        raise ValueError(f"The labels of {name} are not dates, so it has no {unit}s.")
    return np.unique(
        pd.DatetimeIndex(values).to_period(period).start_time.to_numpy(), return_inverse=True
    )
