"""Metrics: a fit and the truth in, a number out. Each module here adds its own to `METRICS`.

A built-in one says what it measures in its docstring, and returns None where it does not apply.
"""

import inspect
import math
from dataclasses import dataclass
from functools import cache, cached_property
from numbers import Real
from typing import Any

import numpy as np

from ztpdist.model.returned import describe_value
from ztpdist.model.samplings import seed_for
from ztpdist.plugins import Plugin
from ztpdist.registry import Registry

METRICS: Registry[Metric] = Registry("metric", __name__)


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

    def score(self, offer: Any, seed: int = 0) -> float | None:
        if not isinstance(offer.fit, self.only_for) or (self.needs_truth and offer.truth is None):
            return None
        value = self.call(offer, seed)
        if value is None and not self.version:
            return None
        if self.standard:
            return value.item() if isinstance(value, np.generic) else value
        with self.reading_result():
            if getattr(value, "shape", None) == ():
                value = value.item()
            if not isinstance(value, Real):
                raise ValueError(f"{describe_value(value)}, not a number.")
            if not math.isfinite(value):
                raise ValueError("NaN." if math.isnan(value) else "an infinite value.")
        return float(value)


@cache
def standard_metrics() -> dict[str, Metric]:
    return {name: metric for name, metric in METRICS.items() if metric.standard}
