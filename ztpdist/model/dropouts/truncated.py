"""Zeros that are left out of the fit, whatever caused them."""

from dataclasses import dataclass

from ztpdist.model.dropouts import DROPOUTS, Dropout
from ztpdist.model.families import Family
from ztpdist.tags import stored_as


@stored_as("dropout.truncated")
@dataclass(frozen=True)
class Truncated(Dropout):
    """No count below `least` is trusted."""

    title = "zero-truncated"
    least: int = 1

    def used(self, family: Family) -> Family | None:
        return family.truncated(self.least)


DROPOUTS.add("zt", Truncated())
