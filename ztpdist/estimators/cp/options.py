"""The options of a CP fit, checked, and turned into the objects that the fit uses."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import ClassVar

import numpy as np

from ztpdist.checks import MAX_RANK, check_whole
from ztpdist.engine.stopping import Stopping
from ztpdist.estimators import Estimator, fixed
from ztpdist.model.dropouts import NEVER
from ztpdist.model.dropouts.truncated import Truncated
from ztpdist.model.likelihoods import POISSON, Likelihood
from ztpdist.model.priors import PRIORS, Prior
from ztpdist.model.priors.gamma import Gamma

MAX_THRESHOLD = 50  # The truncated Poisson's series grows with it, and is tested up to here.

_ZTP = Likelihood(POISSON.family, Truncated())


@dataclass(frozen=True, kw_only=True)
class CPOptions(Estimator):
    """Whatever is left open is chosen on held-out cells.

    Attributes:
        among: The likelihoods to choose from. Where scores are close, the earlier wins.
        rank: The number of components.
        prior: The strength of the gamma prior on the factors, a `Prior`, or "auto" or a prior's
            name to choose the strength. The paper's methods have none, and the others "auto".
        false_share: The share of cells that were lost, if it is known.
        dispersion: The negative binomial's, if it is known.
        threshold: For `ztp`, the least count to trust. It is 1 by default.
        infer_structural: Whether a model of false zeros looks for fibres that can have no count.
        restarts: How many starts to try, `init` among them: 1, or 3 after a search.
        bounds: (beta, alpha), to box the factors so that every rate stays in that range.
        ftol: See `Stopping`, as for `gtol` and `max_iterations`.
    """

    among: tuple[Likelihood, ...] = fixed()
    rank: int | None = None
    prior: float | str | Prior | None = None
    false_share: float | None = None
    dispersion: float | None = None
    threshold: int | None = None
    infer_structural: bool = True
    restarts: int | None = None
    bounds: tuple[float, float] | None = None
    ftol: float = Stopping.ftol
    gtol: float = Stopping.gtol
    max_iterations: int = Stopping.max_iterations

    from_study: ClassVar[tuple[str, ...]] = (
        "rank",
        "restarts",
        "bounds",
        "ftol",
        "gtol",
        "max_iterations",
    )

    def __post_init__(self) -> None:
        for name, most in (("rank", MAX_RANK), ("restarts", None), ("threshold", MAX_THRESHOLD)):
            if (value := getattr(self, name)) is not None:
                check_whole(name, value, 1, most)
        if not isinstance(self.infer_structural, bool | np.bool_):
            raise ValueError(f"infer_structural is true or false, not {self.infer_structural!r}.")
        _ = self.stopping, self.penalty, self.likelihoods
        if (bounds := self.bounds) is not None:
            if np.shape(bounds) != (2,) or not (0 <= bounds[0] <= bounds[1] and bounds[1] > 0):
                raise ValueError(
                    f"bounds must be (beta, alpha) with 0 <= beta <= alpha, not {bounds!r}."
                )
            if self.penalty[1] != 0 or len(self.likelihoods) > 1:
                raise ValueError("bounds needs a rank and a method with no prior, such as 'ztp'.")

    @property
    def stopping(self) -> Stopping:
        return Stopping(self.ftol, self.gtol, self.max_iterations)

    @cached_property
    def given(self) -> dict[str, float]:
        """The likelihood's parameters that are known."""
        given = {}
        for name, limit in (("false_share", 1), ("dispersion", 1e6)):
            if (value := getattr(self, name)) is not None:
                if not (isinstance(value, Real) and 0 <= float(value) < limit):
                    raise ValueError(
                        f"{name} must be at least 0 and below {limit:g}, not {value!r}."
                    )
                given[name] = float(value)
        return given

    @cached_property
    def likelihoods(self) -> tuple[Likelihood, ...]:
        """Those that suit the options. A parameter given as 0 asks for a likelihood without it."""
        if self.threshold is not None:
            if self.among != (_ZTP,):
                raise ValueError(f"threshold applies to the method 'ztp', not to {self.name!r}.")
            among = [replace(_ZTP, dropout=Truncated(int(self.threshold)))]
        else:
            among = list(self.among)
        for name, value in self.given.items():
            among = [likelihood for likelihood in among if name in likelihood.names]
            if not among:
                raise ValueError(f"The method {self.name!r} has no {name}.")
            if not value:
                among = [_without(name, likelihood) for likelihood in among]
        return tuple(dict.fromkeys(among))

    @cached_property
    def penalty(self) -> tuple[type[Prior], float | None]:
        """The kind of prior and its strength: 0 for none, and None if that is to be chosen."""
        prior = self.prior
        if prior is None:
            return Gamma, 0.0 if self.among in ((POISSON,), (_ZTP,)) else None
        if isinstance(prior, Prior):
            return type(prior), prior.strength
        if isinstance(prior, Real) and 0 <= float(prior) < math.inf:
            return Gamma, float(prior)
        if isinstance(prior, str) and (prior == "auto" or prior in PRIORS):
            return Gamma if prior == "auto" else PRIORS[prior], None
        raise ValueError(
            f"prior must be 'auto', a number from 0 up or one of {', '.join(PRIORS)}, "
            f"not {prior!r}."
        )

    @property
    def searches(self) -> bool:
        return self.rank is None or self.penalty[1] is None or len(self.likelihoods) > 1

    @property
    def spreads(self) -> bool:
        """It does if it need not visit the zeros: they are left out, or cost only their rates."""
        return not self.searches and (
            self.likelihoods[0].threshold > 0 or self.likelihoods == (POISSON,)
        )


def _without(parameter: str, likelihood: Likelihood) -> Likelihood:
    if any(spec.name == parameter for spec in likelihood.dropout.parameters):
        return replace(likelihood, dropout=NEVER)
    return replace(likelihood, family=POISSON.family)
