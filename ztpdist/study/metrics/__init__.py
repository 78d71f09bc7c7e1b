"""Metrics: a fit and the truth in, numbers out. Each module here adds its own to `METRICS`.

A built-in one says what it measures in its docstring, and returns None where it does not apply.
"""

import inspect
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Real
from typing import Protocol

import numpy as np

from ztpdist.model.returned import describe_value
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Truth
from ztpdist.plugins import Plugin
from ztpdist.registry import Registry
from ztpdist.results.estimate import Estimate

METRICS: Registry[Metric] = Registry("metric", __name__)
VARIABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
"""A variable of the results also names files."""

type Score = float | Mapping[str, float | None] | None
"""One number or several by name, each None where it does not apply."""


class Scored(Protocol):
    """It also has the rest of what a metric may ask for."""

    @property
    def fit(self) -> Estimate: ...

    @property
    def truth(self) -> Truth | None: ...


@dataclass(frozen=True, kw_only=True)
class Metric(Plugin):
    """A `standard` one is recorded for every cell whose fit is an instance of `only_for`, and any
    other where a study asks for it."""

    standard: bool = False
    only_for: type = object

    kind, built_ins = "metric", METRICS
    offered = (
        *("rates", "true_rates", "counts", "true_counts", "mask", "exposure", "fit", "rng"),
        *("truth", "fraction", "rate_range", "told_mask", "held_out"),
    )

    @property
    def description(self) -> str:
        if self.version:
            return f"The function {self}, version {self.version}"
        return " ".join((inspect.getdoc(self.function) or "").split()).rstrip(".")

    @cached_property
    def needs_truth(self) -> bool:
        return any(name in self.declaration.required for name in ("true_rates", "truth"))

    def key(self, name: str) -> str:
        """What its values are stored under."""
        return f"{name}@{seed_for(self.seeded_as, self.version) % 16**12:012x}"

    def is_recorded_as(self, name: str) -> bool:
        """Whether every cell has it under that name, even if the study does not ask."""
        return self.standard and name == self.use and not self.options

    def score(self, offer: Scored, seed: int = 0) -> Score:
        if not isinstance(offer.fit, self.only_for) or (self.needs_truth and offer.truth is None):
            return None
        value = self.call(offer, seed)
        if self.standard:  # It may pass on anything that a user's estimator returned.
            value = value.item() if isinstance(value, np.generic) else value
            return value if isinstance(value, int | float) else None
        if value is None and not self.version:
            return None
        with self.reading_result():
            if not isinstance(value, Mapping):
                return _number(value)
            for key in value:
                if not (isinstance(key, str) and VARIABLE_NAME.fullmatch(key)):
                    raise ValueError(
                        f"the key {key!r}. Use letters, digits and '_', from a letter."
                    )
            return {
                key: None if v is None else _number(v, f" as {key}") for key, v in value.items()
            }


def _number(value: object, where: str = "") -> float | None:
    if getattr(value, "shape", None) == ():
        value = np.asarray(value).item()
    if not isinstance(value, Real):
        raise ValueError(f"{describe_value(value)}{where}, not a number.")
    if math.isinf(value):
        raise ValueError(f"an infinite value{where}.")
    return None if math.isnan(value) else float(value)


@cache
def standard_metrics() -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.standard}
