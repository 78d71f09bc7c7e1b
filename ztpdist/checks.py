"""Checks on arguments that several entry points share."""

import difflib
from collections.abc import Collection
from numbers import Integral
from typing import Any

MAX_RANK = 1000


def check_whole(name: str, value: Any, least: int, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise ValueError(f"{name} is {value:,}, above the limit of {most:,}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. {suggest(str(value), choices)}")
    return value


def tails(level: float) -> list[float]:
    """The cumulative probabilities at the two ends of a central interval."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}.")
    return [(1 - level) / 2, (1 + level) / 2]


def suggest(word: str, known: Collection[str]) -> str:
    """A sentence with the nearest known word, if one is near, and then all of them."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.5)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}The choices are {', '.join(known)}."


def require_memory(needed: float, what: str) -> None:
    """Refuse a request that cannot fit, before the operating system kills the process for it."""
    if needed < 2**28:
        return
    import psutil

    available = psutil.virtual_memory().available
    if needed > available:
        raise ValueError(
            f"{what} needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available."
        )
