"""Which modes are time, and in what unit."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from ztpdist.data.labels import Labels, as_times

# From coarse to fine, in English, German, French, Spanish, Italian, Portuguese and Dutch.
UNITS = {
    "year": "year years yr jahr année annee año ano anno jaar",
    "quarter": "quarter quartal trimestre kwartaal",
    "month": "month months monat mois mes mese mês maand",
    "week": "week weeks epiweek woche semaine semana settimana",
    "date": "date dates datum fecha datetime timestamp period",
    "day": "day days doy weekday tag jour día dia giorno dag",
    "hour": "hour hours stunde heure hora ora uur",
    "minute": "minute minutes minuto minuut",
    "slot": "slot time timeslot zeit tijd",
}
FEWEST_STEPS = 8


def time_modes(labels: Labels, time: Any = None) -> tuple[int, ...]:
    """The time modes, from coarse to fine. `time` names or numbers them, and False is none."""
    if time is False:
        return ()
    if time is None or time is True:
        modes = _recognised(labels)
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


def _unit(name: str) -> str | None:
    """Also in `sample_date` and `hour of day`, but not in `birth year` or `day_type`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if not words or {"birth", "age", "travel", "lag", "model"} & set(words):
        return None
    word = words[0] if "of" in words else words[-1]
    return next((unit for unit, names in UNITS.items() if word in names.split()), None)


def unit_of(labels: Labels, mode: int) -> str | None:
    return "date" if as_times(labels.values[mode]).dtype.kind == "M" else _unit(labels.modes[mode])


def _recognised(labels: Labels) -> tuple[int, ...]:
    """One mode for each unit. Dates settle the coarser ones, and weekdays need their weeks."""
    found: dict[str, int] = {}
    for mode in sorted(range(len(labels.modes)), key=lambda mode: len(labels.values[mode])):
        if unit := unit_of(labels, mode):
            found[unit] = mode
    unwanted = {"year", "quarter", "month", "week", "day"} if "date" in found else set()
    if "month" in found:
        unwanted |= {"quarter", "week"}
    weekdays = "day" in found and len(labels.values[found["day"]]) <= 7
    if weekdays and {"year", "month"} & set(found) and not {"week", "date"} & set(found):
        unwanted |= {"day", "hour", "minute", "slot"}
    return tuple(found[unit] for unit in UNITS if unit in found and unit not in unwanted)
