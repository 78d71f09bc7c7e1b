"""When a fit stops, and how it says why."""

from dataclasses import dataclass
from enum import StrEnum
from numbers import Real

from ztpdist.checks import check_whole
from ztpdist.tags import stored_as


@stored_as("status")
class Status(StrEnum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration_limit"
    LINE_SEARCH_FAILED = "line_search_failed"


class FitWarning(UserWarning):
    """A fit finished, but something about it needs a look."""


@dataclass(frozen=True)
class Stopping:
    """Converged means that an iteration lowered the objective by less than `ftol` of itself, or
    that the projected gradient is shorter than `gtol`, with variables in units of standard errors.

    Without `exact_value`, the final objective may be summed in single precision.
    """

    ftol: float = 1e-9
    gtol: float = 1e-5
    max_iterations: int = 3000
    exact_value: bool = True

    def __post_init__(self) -> None:
        for name, tolerance in (("ftol", self.ftol), ("gtol", self.gtol)):
            if not (isinstance(tolerance, Real) and 0 <= tolerance < 1):
                raise ValueError(f"{name} must be at least 0 and below 1, not {tolerance!r}.")
        check_whole("max_iterations", self.max_iterations, 1)
