"""A likelihood is a family of true counts, seen through a dropout.

never lost      P(x) = f(x | m)
truncated       P(x) = f(x | m) / (1 - f(0 | m)), for x >= 1
independent     P(x) = (1 - s) f(x | m) + s [x = 0]
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ztpdist.model.dropouts import DROPOUTS, NEVER, Dropout
from ztpdist.model.families import FAMILIES, Family, Parameter, Terms
from ztpdist.model.special import Values
from ztpdist.tags import stored_as

RATE_SHIFT = 1e-10
"""A fit evaluates likelihoods at rate + RATE_SHIFT, so they stay finite where factors reach 0.
The value is that of López, Dunlavy and Lehoucq, section 2.2."""


@stored_as("likelihood")
@dataclass(frozen=True)
class Likelihood:
    """Its parameters are the dropout's, and then the family's."""

    family: Family
    dropout: Dropout = NEVER

    @property
    def name(self) -> str:
        prefix = next(name for name, kind in DROPOUTS.items() if type(kind) is type(self.dropout))
        own = next(name for name, family in FAMILIES.items() if family == self.family)
        return prefix + (self.family.initials or own) if prefix else own

    @property
    def title(self) -> str:
        return f"{self.dropout.title} {self.family.title}".strip()

    @property
    def threshold(self) -> int:
        """Counts below this are left out of a fit."""
        return self._used.least

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (*self.dropout.parameters, *self.family.parameters)

    @property
    def names(self) -> set[str]:
        return {spec.name for spec in self.parameters}

    def named(self, values: Sequence[float]) -> dict[str, float]:
        return {spec.name: value for spec, value in zip(self.parameters, values, strict=True)}

    def ordered(self, named: Mapping[str, float]) -> tuple[float, ...]:
        return tuple(named[spec.name] for spec in self.parameters)

    def split(self, values: Sequence[Values]) -> tuple[Sequence[Values], Sequence[Values]]:
        """The dropout's parameters, and the family's."""
        return values[: len(self.dropout.parameters)], values[len(self.dropout.parameters) :]

    def share_lost(self, values: Sequence[float]) -> float:
        return self.dropout.share(*self.split(values)[0])

    def overdispersion(self, rate: Values, values: Sequence[float]) -> np.ndarray:
        return self.family.overdispersion(rate, *self.split(values)[1])

    def terms(self, rate: Values, count: Values, at_risk: Values, *parameters: Values) -> Terms:
        """The part of -log P that depends on the rate. `at_risk` is False for trusted cells."""
        own, rest = self.split(parameters)
        return self.dropout.terms(self._used.terms(rate, count, *rest), rate, count, at_risk, *own)

    def count_terms(self, count: np.ndarray, *parameters: float) -> Terms:
        """The part that does not."""
        own, rest = self.split(parameters)
        terms = self._used.count_terms(count, *rest)
        return terms._replace(by_parameters=(0.0,) * len(own) + terms.by_parameters)

    def negative_log(
        self, rate: Values, count: Values, *parameters: float, trusted: np.ndarray | None = None
    ) -> np.ndarray:
        """-log P(count | rate), cell by cell."""
        rate, count = np.asarray(rate, float), np.asarray(count, float)
        with np.errstate(all="ignore"):  # np.where computes the branch that it discards
            value = self.terms(
                rate, count, True if trusted is None else ~trusted, *parameters
            ).value
        return value + self.constant(count, *parameters)

    def constant(self, count: np.ndarray, *parameters: float) -> np.ndarray:
        """The value of `count_terms`."""
        return self._used.constant(count, *self.split(parameters)[1])

    @cached_property
    def _used(self) -> Family:
        used = self.dropout.used(self.family)
        if used is None:
            raise ValueError(f"There is no {self.title} likelihood with these options.")
        return used


POISSON = Likelihood(FAMILIES["poisson"])

LIKELIHOODS = {
    likelihood.name: likelihood
    for dropout in DROPOUTS.values()
    for likelihood in (Likelihood(family, dropout) for family in FAMILIES.values())
    if dropout.used(likelihood.family)
}
"""Every pair that fits together. Each is a method of `fit` and of studies."""
