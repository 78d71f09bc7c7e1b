"""What every format of tables gives: a header, and a way to load some of the columns."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from ztpdist.checks import suggest
from ztpdist.io.options import fold

ROW_NAMES = "row"  # What a first column with no header goes by.
ROWS_A_FILE = 10**12  # Among several files, each one's rows are numbered from a multiple of this.


@dataclass(frozen=True)
class Sheet:
    """`load` takes the positions of the columns needed, and gives a frame with positions for names.

    Its index is each row's number as the user would find it. `rows` says how many are enough.
    `placed` adds to a message which file each of its rows is in, if there are several.
    """

    header: list[str]
    load: Callable[..., pd.DataFrame]
    usual_decimal: str | None = "."
    placed: Callable[[str], str] = str

    def matches(self, name: str) -> list[int]:
        exact = [at for at, column in enumerate(self.header) if column == name]
        found = exact or [at for at, column in enumerate(self.header) if fold(column) == fold(name)]
        return found or [0] * (name == ROW_NAMES and self.header[:1] == [""])

    def position(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise ValueError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        if not found:
            raise ValueError(f"there is no column {name!r}. {suggest(name, self.names)}")
        return found[0]

    @property
    def names(self) -> list[str]:
        """For messages."""
        return [name or ROW_NAMES for at, name in enumerate(self.header[:60]) if name or not at]


def from_frame(frame: pd.DataFrame) -> Sheet:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    table = without_periods(frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True))
    levels = [name if isinstance(name, tuple) else (name,) for name in frame.columns]
    header = [" ".join(map(str, name)).strip() for name in levels]
    return Sheet(header, lambda needed, rows=None: table[list(needed)])


def without_periods(frame: pd.DataFrame) -> pd.DataFrame:
    for at in frame.columns:
        if isinstance(frame[at].dtype, pd.PeriodDtype):
            frame[at] = frame[at].dt.start_time
    return frame
