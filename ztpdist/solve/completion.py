"""`complete_matrix`: McRae and Davenport's nuclear-norm estimator, their program (1)."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ztpdist.model.checks import check_whole, require_memory
from ztpdist.model.chunked import loaded
from ztpdist.model.cp import DenseModel
from ztpdist.model.inputs import as_counts
from ztpdist.model.matrix_theory import delta_rule, spread
from ztpdist.solve.estimate import Estimate
from ztpdist.solve.nuclear import minimise
from ztpdist.solve.spectral import operator_norm
from ztpdist.solve.stopping import FitWarning, Status

_WORKING_MATRICES = 16
_SIGN_DRAWS = 5


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MatrixFit(Estimate):
    """The solution of (1).

    Attributes:
        objective: The nuclear norm of the rates.
        constraint_excess: ||Y - p M|| / delta - 1, or 0 where the constraint holds.
        optimality_gap: How far `objective` may be from the least possible, as a share of it.
        feasible: Whether the excess is within the tolerance. The rates are never negative.
    """

    p: float
    delta: float
    objective: float
    constraint_excess: float
    optimality_gap: float
    feasible: bool

    def __repr__(self) -> str:
        return (
            f"<MatrixFit shape {self.shape}, rank {self.rank}, p {self.p:.3g}, delta "
            f"{self.delta:.4g}, gap {self.optimality_gap:.1e}, {self.status}>"
        )


def complete_matrix(
    counts: Any,
    mask: Any = None,
    p: float | None = None,
    delta: float | str | None = None,
    *,
    C: float = 1.0,
    epsilon: float = 0.05,
    tolerance: float = 5e-4,
    max_iterations: int = 5000,
) -> MatrixFit:
    """The non-negative M of least nuclear norm with ||Y - p M|| <= delta, for zero-filled counts Y.

    Args:
        counts: A matrix of counts. NaN is unobserved.
        mask: True where an entry is observed.
        p: The chance that an entry is observed. By default, the share that are.
        delta: By default, an estimate of the noise's operator norm. Or a number, or "theorem" for
            the paper's rule (4) with `C` and `epsilon`.
        tolerance: The constraint excess and optimality gap at which to stop.
    """
    data = loaded(as_counts(counts, mask))
    if len(data.shape) != 2:
        raise ValueError(f"complete_matrix needs two modes, not shape {data.shape}. Use fit.")
    if data.exposure is not None:
        raise ValueError("complete_matrix takes no exposure. Use fit.")
    require_memory(8 * _WORKING_MATRICES * data.size, f"Completing a matrix of shape {data.shape}")
    check_whole("max_iterations", max_iterations, 1)
    observed = data.size - data.unknown
    if not observed:
        raise ValueError("There is no usable cell: all are unknown or masked.")
    p = observed / data.size if p is None else p
    if not (isinstance(p, Real) and 0 < p <= 1 and 0 < tolerance < 1):
        raise ValueError(
            f"p must be in (0, 1] and tolerance in (0, 1), not {p!r} and {tolerance!r}."
        )

    filled = np.nan_to_num(data.to_numpy())
    delta = _choose_delta(filled, p, delta, epsilon, C)
    solution = minimise(filled, delta, tolerance, max_iterations)
    converged = max(solution.excess, solution.gap) <= tolerance
    result = MatrixFit(
        model=DenseModel(solution.matrix / p, solution.rank),
        status=Status.CONVERGED if converged else Status.ITERATION_LIMIT,
        iterations=solution.iterations,
        cells_used=observed,
        labels=data.labels,
        p=p,
        delta=delta,
        objective=float(solution.nuclear_norm / p),
        constraint_excess=solution.excess,
        optimality_gap=solution.gap,
        feasible=solution.excess <= tolerance,
    )
    for message in _cautions(result, filled, ~np.isnan(data.to_numpy())):
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def _choose_delta(filled: np.ndarray, p: float, delta: Any, epsilon: float, C: float) -> float:
    if isinstance(delta, Real) and 0 <= float(delta) < math.inf:
        return float(delta)
    variances = p * filled + (1 - p) * filled**2  # Unbiased for each entry of Y - p M.
    if isinstance(delta, str) and delta == "theorem":
        sigma = spread(variances) / math.sqrt(p)
        return delta_rule(sigma, filled.max(), filled.shape, p, epsilon, C)
    if delta is not None:
        raise ValueError(f"delta must be None, 'theorem' or a number from 0 up, not {delta!r}.")
    # Random signs erase the signal and keep the variances, which are what set the noise's norm.
    rng, deviations = np.random.default_rng(0), np.sqrt(variances)
    signs = (rng.integers(0, 2, filled.shape, np.int8) * 2 - 1 for _ in range(_SIGN_DRAWS))
    return float(np.mean([operator_norm(deviations * sign) for sign in signs]))


def _cautions(result: MatrixFit, filled: np.ndarray, observed: np.ndarray) -> list[str]:
    messages = []
    if not result.converged:
        messages.append(
            f"The solver had not converged after {result.iterations} iterations: the gap is "
            f"{result.optimality_gap:.1e} and the constraint excess {result.constraint_excess:.1e}."
        )
    if not result.objective:
        messages.append(
            f"The estimate is zero, because delta ({result.delta:.4g}) is at least the operator "
            f"norm of the counts ({operator_norm(filled):.4g})."
        )
    if empty := sum(int((~observed.any(axis)).sum()) for axis in (0, 1)):
        messages.append(f"{empty:,} rows or columns have no usable cell, and their rates are 0.")
    return messages
