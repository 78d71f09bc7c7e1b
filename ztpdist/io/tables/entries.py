"""A table once it is read: a value and a cell for each of its entries."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ztpdist.data.labels import Labels


@dataclass(frozen=True)
class Entries:
    """The entries are each kept row's value in the first count column, then in the second...

    Attributes:
        rows: The kept rows' numbers, as in the index of what the sheet loads.
        at_modes: The column that labels each mode, or None for the mode that the headers label.
        at_counts: The count columns. An event log has none.
        at_unused: The columns that the options say nothing about.
        coords: Each entry's cell.
        times: For each mode that is in bins, each entry's own time.
        ranges: Each entry's least and greatest count, if some are suppressed.
        trusted: True for the zeros whose counts are in other entries.
    """

    header: list[str]
    rows: pd.Index
    at_modes: list[int | None]
    at_counts: list[int]
    at_unused: list[int]
    coords: np.ndarray
    times: dict[int, np.ndarray]
    values: np.ndarray
    ranges: np.ndarray | None
    exposure: np.ndarray | None
    labels: Labels
    notes: list[str]
    left_out: int
    trusted: np.ndarray | None = None

    @property
    def least_and_most(self) -> np.ndarray | tuple[float, float]:
        """`ranges`, or the one range of every entry where none is suppressed."""
        return (0, np.inf) if self.ranges is None else self.ranges

    def column_of(self, entry: int) -> str:
        return self.header[self.at_counts[entry // len(self.rows)]]

    def place_of(self, entry: int) -> str:
        return f"row {self.rows[entry % len(self.rows)]:,}, column {self.column_of(entry)!r}"

    def bad_count(self, entry: int, fault: str) -> ValueError:
        value = self.values[entry]
        advice = (
            "If that is a thousands mark, give --decimal."
            if fault == "fractional"
            else f"If it stands for 'not known', give --missing={value:g}."
        )
        return ValueError(
            f"{self.place_of(entry)}: the count {value:g} is {fault}. {advice} "
            "--ignore leaves out a wide table's column."
        )
