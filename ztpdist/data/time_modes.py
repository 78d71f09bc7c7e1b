"""Which modes are time, and in what unit.

The labels decide. Dates, years, clock times and the names of months are time under any name. Other
numbers are time only under the name of a unit, such as `hour`. Other words never are.
"""

import math
import re
from collections.abc import Sequence
from datetime import date

import numpy as np

from ztpdist.data import vocabulary
from ztpdist.data.labels import Labels, as_times
from ztpdist.data.vocabulary import UNITS

type TimeModes = str | int | Sequence[str | int] | None

FEWEST_STEPS = 8
WEEK = re.compile(r"(?i)(\d{4})[- ]?W(\d\d?)")

_SPELLINGS = {
    "quarter": re.compile(r"(?i)\d{4}[- ]?Q[1-4]"),
    "week": WEEK,
    "slot": re.compile(r"(?i)([01]?\d|2[0-4]):[0-5]\d(:\d\d)? ?([ap]m)?( ?[-–] ?\d\d?:\d\d.*)?"),
}


def time_modes(labels: Labels, time: TimeModes = None) -> tuple[int, ...]:
    """The time modes, from coarse to fine. `time` names or numbers them, and False is none."""
    if time is False:
        return ()
    if time is None or time is True:
        modes = recognised(labels)
        if math.prod(len(labels.values[mode]) for mode in modes) >= FEWEST_STEPS:
            return modes
        if time is None:
            return ()
        raise ValueError(f"No mode looks like time. Name it among {', '.join(labels.modes)}.")
    given = time.split(",") if isinstance(time, str) else np.ravel(np.array(time, object))
    modes = tuple(
        labels.position(m.partition(":")[0] if isinstance(m, str) and m not in labels.modes else m)
        for m in given
    )
    if len(set(modes)) < len(modes):
        raise ValueError(f"time names a mode twice: {time!r}.")
    units = [unit_of(labels, mode) for mode in modes]
    if all(units):  # Their order is then known.
        modes = tuple(
            mode for unit in UNITS for mode, own in zip(modes, units, strict=True) if own == unit
        )
    return modes


def named_unit(name: str) -> str | None:
    """Also in `sample_date` and `hour of day`, but not in `birth year`, `ear_tag` or `day_type`."""
    words = _words(name)
    if len(words) == 1:
        return next((unit for unit, names in UNITS.items() if words[0] in names.split()), None)
    if not words or is_not_when(name):
        return None
    word = words[0] if "of" in words else words[-1]
    return word if word in UNITS else "date" if word in ("datetime", "timestamp") else None


def unit_of(labels: Labels, mode: int) -> str | None:
    """The unit of time that a mode's labels are in, if any."""
    name, values = labels.modes[mode], as_times(labels.values[mode])
    if values.dtype.kind == "M":
        return "date"
    named, not_when = named_unit(name), is_not_when(name)
    if values.dtype.kind in "iufm":
        return named or ("year" if _are_years(values) and not not_when else None)
    texts = [str(value) for value in values[:1000]]
    shapes = {re.sub(r"\d+", "0", text) for text in texts}
    if named and len(shapes) == 1 and "0" in shapes.pop():  # Such as `week 3` or `2010-11`.
        return named
    if not_when and not named:
        return None
    for unit, spelling in _SPELLINGS.items():
        if all(map(spelling.fullmatch, texts)):
            return unit
    for unit, kind in (("month", vocabulary.MONTHS), ("day", vocabulary.WEEKDAYS)):
        # Jan and May could be people.
        if (1 if named else 5) <= len(texts) <= 12 and vocabulary.places(texts, kind):
            return unit
    return None


def is_not_when(name: str) -> bool:
    """Whether a name says that its numbers are no times of counting, as `birth year` does."""
    return bool(vocabulary.NOT_WHEN & set(_words(name)))


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _are_years(values: np.ndarray) -> bool:
    """Whole numbers of the recent past, with few left out."""
    if values.dtype.kind == "m" or len(values) < 2 or (values % 1 != 0).any():
        return False
    recent = values.min() >= 1800 and values.max() <= date.today().year + 1
    return bool(recent and np.ptp(values) < 2 * len(values))


def recognised(labels: Labels) -> tuple[int, ...]:
    """One mode for each unit. Dates settle the coarser ones, and weekdays need their weeks."""
    found: dict[str, int] = {}
    for mode in sorted(range(len(labels.modes)), key=lambda mode: len(labels.values[mode])):
        if unit := unit_of(labels, mode):
            found[unit] = mode
    if list(found) == ["day"] and labels.modes[found["day"]].casefold() in vocabulary.ALSO_ENGLISH:
        return ()
    unwanted = {"year", "quarter", "month", "week", "day"} if "date" in found else set()
    if "month" in found:
        unwanted |= {"quarter", "week"}
    weekdays = "day" in found and len(labels.values[found["day"]]) <= 7
    if weekdays and {"year", "month"} & set(found) and not {"week", "date"} & set(found):
        unwanted |= {"day", "hour", "minute", "slot"}
    return tuple(found[unit] for unit in UNITS if unit in found and unit not in unwanted)
