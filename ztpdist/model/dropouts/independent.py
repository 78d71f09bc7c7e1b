"""Cells that are lost one by one."""

from dataclasses import dataclass

import numpy as np

from ztpdist.model.dropouts import DROPOUTS, Dropout
from ztpdist.model.families import Parameter, Terms
from ztpdist.model.special import Values
from ztpdist.tags import stored_as


@stored_as("dropout.independent")
@dataclass(frozen=True)
class Independent(Dropout):
    """Each count is lost, and recorded as zero, with probability `false_share`."""

    title = "zero-inflated"
    parameters = (Parameter("false_share", start=0.2, low=1e-6, high=1 - 1e-5, is_share=True),)

    def terms(
        self, kept: Terms, rate: Values, count: Values, at_risk: Values, *own: Values
    ) -> Terms:
        (share,) = own
        stays, suspect = 1 - share, np.where(at_risk, count, 1) == 0
        void, positive = np.exp(-kept.value), -np.expm1(-kept.value)  # P(0) and 1 - P(0), at zeros
        over_seen = 1 / (share + stays * void)
        weight = np.where(suspect, stays * void * over_seen, 1)
        survived = kept.value + np.where(at_risk, np.log1p(share / stays), 0)
        return Terms(
            np.where(suspect, np.log1p(stays * positive * over_seen), survived),
            weight * kept.by_rate,
            (
                np.where(suspect, -positive * over_seen, np.where(at_risk, 1 / stays, 0)),
                *(weight * by for by in kept.by_parameters),
            ),
        )

    def share(self, *own: float) -> float:
        return own[0]


def chance_lost(share: float | np.ndarray, chance_of_zero: np.ndarray) -> np.ndarray:
    """The probability that a recorded zero is a lost count, by Bayes' rule."""
    return share / (share + (1 - share) * chance_of_zero)


DROPOUTS.add("zi", Independent())
