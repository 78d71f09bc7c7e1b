"""Names for a tensor's modes and indices."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.tags import stored_as

if TYPE_CHECKING:
    import xarray as xr

type Tensor = np.ndarray | xr.DataArray
"""A dense result, which has labels if the counts had."""


@stored_as("labels")
@dataclass(frozen=True)
class Labels:
    """The name of each mode, and the label of each index along it."""

    modes: tuple[str, ...]
    values: tuple[np.ndarray, ...]

    @classmethod
    def default(cls, shape: Sequence[int]) -> Labels:
        return cls(tuple(f"mode_{n}" for n in range(len(shape))), tuple(map(np.arange, shape)))

    @staticmethod
    def text(values: np.ndarray) -> list[str]:
        """Labels for people to read: dates show no more than they hold."""
        if values.dtype.kind == "M":
            unit: Any = "D" if (values == values.astype("datetime64[D]")).all() else "m"
            return [text.replace("T", " ") for text in np.datetime_as_string(values, unit)]
        return [str(value) for value in values]

    def position(self, mode: str | int) -> int:
        """That of a mode, by its axis or by its name in any letter case."""
        if isinstance(mode, Integral) and not isinstance(mode, bool):
            if not -len(self.modes) <= int(mode) < len(self.modes):
                raise ValueError(
                    f"There is no axis {mode}: the counts have {len(self.modes)} modes."
                )
            return int(mode) % len(self.modes)
        mode = str(mode).strip()
        folded = [name.casefold() for name in self.modes]
        if mode not in self.modes and folded.count(mode.casefold()) == 1:
            return folded.index(mode.casefold())
        return self.modes.index(check_choice("mode", mode, self.modes))

    def index(self, mode: str, wanted: Any) -> np.ndarray:
        """The positions of some labels along a mode."""
        import pandas as pd

        known, flat = pd.Index(self.values[self.modes.index(mode)]), np.ravel(wanted)
        if not known.is_unique:
            raise ValueError(f"The labels of {mode} repeat, so give indices instead.")
        found = known.get_indexer(flat.tolist() if flat.dtype.kind == "U" else flat)
        if (found < 0).any() and known.dtype.kind in "iuf":
            found = known.get_indexer(pd.to_numeric(flat, errors="coerce"))
        if (found < 0).any() and (texts := pd.Index(self.text(known.to_numpy()))).is_unique:
            found = np.where(found < 0, texts.get_indexer(self.text(flat)), found)  # 7 for "7"
        if (found < 0).any() and (
            texts := pd.Index(map(plain, self.text(known.to_numpy())))
        ).is_unique:
            found = np.where(found < 0, texts.get_indexer([*map(plain, self.text(flat))]), found)
        if (found < 0).any():
            missing, example = self.text(flat[[found.argmin()]]) + self.text(known.to_numpy()[:1])
            raise ValueError(f"There is no {mode} labelled {missing}. The first is {example}.")
        return found.reshape(np.shape(wanted))

    def region(self, part: Labels) -> tuple[np.ndarray, ...]:
        """The index of the cells that have some of these labels, in the same order of modes."""
        places = (
            np.arange(len(own)) if own is wanted else self.index(mode, wanted)
            for mode, own, wanted in zip(self.modes, self.values, part.values, strict=True)
        )
        return np.ix_(*places)

    def attach(self, array: np.ndarray, name: str) -> xr.DataArray:
        import xarray as xr

        coords = dict(zip(self.modes, self.values, strict=True))
        return xr.DataArray(array, coords=coords, dims=self.modes, name=name)


def as_times(values: np.ndarray) -> np.ndarray:
    """Labels that are dates of any kind, or ISO dates as text, as the clock showed them."""
    if values.dtype.kind not in "OU" or not len(values):
        return values
    first = values[0]
    spelled = isinstance(first, str) and re.match(r"\d{4}-\d\d-\d\d", first)
    if not (spelled or isinstance(first, date) or hasattr(first, "to_timestamp")):
        return values
    import pandas as pd

    try:
        times = pd.DatetimeIndex([getattr(value, "start_time", value) for value in values.tolist()])
    except ValueError, TypeError:
        return values
    return times.tz_localize(None).to_numpy()


def plain(label: str) -> str:
    """A label without what a slip in typing changes: letter case, spaces and a final stop."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".,;")


def calendar_parts(times: np.ndarray) -> list[np.ndarray]:
    """What another mode or column may repeat of these dates: the year, the weekday and so on."""
    import pandas as pd

    at = pd.DatetimeIndex(times)
    parts = [at.year, at.quarter, at.month, at.day, at.day_of_year, at.day_of_week, at.hour]
    starts = [at.to_period(unit).start_time for unit in "YMWD"]
    iso = at.isocalendar().to_numpy(int).T
    return [np.asarray(part) for part in (*parts, *starts, *iso)]


def words(given: Any) -> tuple[str, ...]:
    """A list as it is, and one text as a row of CSV: `a,b` is two words and `"a,b"` one."""
    if isinstance(given, str):
        given = next(csv.reader([given], skipinitialspace=True))
    return tuple(str(word).strip() for word in (given if isinstance(given, Iterable) else [given]))
