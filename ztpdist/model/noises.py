"""Noise: how counts are drawn from the true rates. Every built-in distribution is one."""

from functools import partial
from numbers import Real
from types import SimpleNamespace
from typing import Self

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.counts import MAX_COUNT
from ztpdist.model.families import FAMILIES, Family
from ztpdist.model.returned import as_numbers
from ztpdist.plugins import Options, Plugin
from ztpdist.plugins.loader import Declaration, PluginLoader, Reference


class NoiseFunction(Plugin):
    """Its function returns a count for each rate."""

    kind = "noise"
    offered = ("rates", "shape", "rng")

    @classmethod
    def find(cls, reference: Reference, options: Options, loader: PluginLoader) -> Self:
        if reference.is_own:
            return super().find(reference, options, loader)
        return cls.of_family(reference.use, options)

    @classmethod
    def of_family(cls, name: str, options: Options) -> Self:
        """A parameter that is not given has the value from which a fit starts its search."""
        family = FAMILIES[check_choice("noise", name, FAMILIES)]
        values = {parameter.name: parameter.start for parameter in family.parameters}
        declaration = Declaration(("rates", "rng", *values), (), takes_any=False)
        noise = cls(use=name, function=partial(_draw, family), declaration=declaration)
        given = noise.with_options(values | options).options
        for option, _, low, high, _ in family.parameters:
            value = given[option]
            if isinstance(value, bool) or not (isinstance(value, Real) and low <= value <= high):  # type: ignore[operator]
                raise ValueError(
                    f"The {option} of the noise {name} must be from {low:g} to {high:g}, "
                    f"not {value!r}."
                )
        return noise.with_options({option: float(value) for option, value in given.items()})

    @property
    def is_poisson(self) -> bool:
        return self.use == "poisson"

    def draw(self, rates: np.ndarray, seed: int | list[int]) -> np.ndarray:
        result = self.call(SimpleNamespace(rates=rates, shape=rates.shape), seed)
        if isinstance(result, np.ndarray) and not self.version:
            return result
        with self.reading_result():
            counts = as_numbers(result, "counts")
            if counts.shape != rates.shape:
                raise ValueError(
                    f"counts of shape {counts.shape}, for rates of shape {rates.shape}."
                )
            if (bad := (counts < 0) | (counts > MAX_COUNT) | (counts % 1 != 0)).any():
                raise ValueError(f"{counts[bad][0]:g}, which is no count.")
        return counts.astype(np.int64)


def _draw(
    family: Family, rates: np.ndarray, rng: np.random.Generator, **parameters: float
) -> np.ndarray:
    return family.draw(rng, rates, *(parameters[spec.name] for spec in family.parameters))
