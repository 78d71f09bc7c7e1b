"""The default estimator, which is told neither the rank, the likelihood nor the false zeros."""

from __future__ import annotations

from ztpdist.estimators import METHODS
from ztpdist.estimators.low_rank import LowRank
from ztpdist.model.likelihoods import LIKELIHOODS


class Auto(LowRank):
    from_study = ("restarts", "bounds", "ftol", "gtol", "max_iterations")


_AMONG = tuple(LIKELIHOODS[name] for name in ("poisson", "zip", "bnb", "zibnb", "nb", "zinb"))

METHODS.add("auto", Auto(name="auto", title="auto", among=_AMONG))
