"""How true counts become false zeros. `Dropout.terms` is traced as `Family.terms` is."""

from dataclasses import dataclass
from typing import ClassVar

from ztpdist.model.families import Family, Parameter, Terms
from ztpdist.model.special import Values
from ztpdist.registry import Registry
from ztpdist.tags import stored_as


@stored_as("dropout.never")
@dataclass(frozen=True)
class Dropout:
    """As it stands, no count is ever lost."""

    title: ClassVar[str] = ""
    parameters: ClassVar[tuple[Parameter, ...]] = ()

    def used(self, family: Family) -> Family | None:
        """The distribution of the kept counts that a fit uses, or None if it is not known."""
        return family

    def terms(
        self, kept: Terms, rate: Values, count: Values, at_risk: Values, *own: Values
    ) -> Terms:
        """The terms of a recorded count, from those of one that was kept.

        `at_risk` is False for trusted cells. Derivatives by `own` parameters come first.
        """
        return kept

    def share(self, *own: float) -> float:
        """The chance that a cell is lost."""
        return 0.0


NEVER = Dropout()

DROPOUTS: Registry[Dropout] = Registry("dropout", __name__)
"""By the prefix that each gives to the name of a family."""
DROPOUTS.add("", NEVER)
