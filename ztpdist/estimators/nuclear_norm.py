"""McRae and Davenport's nuclear-norm estimator, their program (1).

    minimise ||M||_*  over M >= 0  with  ||Y - p M|| <= delta

Y is the counts with zeros where they were not observed, p the share observed, ||.||_* the sum of
the singular values and ||.|| the greatest of them.
"""

import math
import warnings
from dataclasses import dataclass
from numbers import Real

import numpy as np

from ztpdist.checks import check_whole, require_memory
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.engine.stopping import FitWarning, Status
from ztpdist.estimators import METHODS, Cost, Estimator, Run, Size
from ztpdist.model.cp import CPModel, DenseModel
from ztpdist.model.theory.matrix import delta_rule, spread
from ztpdist.results.estimate import Estimate
from ztpdist.tags import stored_as

_WORKING_MATRICES = 16  # Copies of the matrix that the solver and its decompositions hold.
_SIGN_DRAWS = 5  # The norm of a large random matrix varies little, so a few are enough.
_RULES = (None, "auto", "noise", "theorem")


@stored_as("matrix_fit")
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


@dataclass(frozen=True, kw_only=True)
class NuclearNorm(Estimator):
    """The non-negative M of least nuclear norm with ||Y - p M|| <= delta, for zero-filled counts Y.

    Attributes:
        p: The chance that an entry is observed. By default, the share that are.
        delta: By default, an estimate of the noise's operator norm. Or a number, "theorem" for the
            paper's rule (4) with `C` and `epsilon`, or "noise" for that norm at `Run.reference`.
        tolerance: The constraint excess and optimality gap at which to stop.
    """

    p: float | None = None
    delta: float | str | None = None
    C: float = 1.0
    epsilon: float = 0.05
    tolerance: float = 5e-4
    max_iterations: int = 5000

    needs_mask = True
    from_study = ("p", "delta")

    def __post_init__(self) -> None:
        p, delta, tolerance = self.p, self.delta, self.tolerance
        check_whole("max_iterations", self.max_iterations, 1)
        if not ((p is None or (isinstance(p, Real) and 0 < p <= 1)) and 0 < tolerance < 1):
            raise ValueError(
                f"p must be in (0, 1] and tolerance in (0, 1), not {p!r} and {tolerance!r}."
            )
        if not (0 <= float(delta) < math.inf if isinstance(delta, Real) else delta in _RULES):
            raise ValueError(f"delta must be None, 'theorem' or a number from 0 up, not {delta!r}.")

    def check_shape(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2:
            raise ValueError(f"nuclear is for matrices, with two modes, not for shape {shape}.")

    def cost(self, size: Size) -> Cost:
        cells = size.cells
        return Cost(5e-3 + 1e-6 * cells + 1e-9 * cells * min(size.shape), 130 * cells, cells)

    def fit(self, counts: Counts | ChunkedCounts, run: Run) -> MatrixFit:
        from ztpdist.estimators.matrix.admm import minimise

        data = loaded(counts)
        if data.exposure is not None:
            raise ValueError("The nuclear-norm estimator takes no exposure. Use fit.")
        require_memory(
            8 * _WORKING_MATRICES * data.size, f"Completing a matrix of shape {data.shape}"
        )
        observed = data.size - data.unknown
        if not observed:
            raise ValueError("There is no usable cell: all are unknown or masked.")
        p = observed / data.size if self.p is None else self.p

        filled = np.nan_to_num(data.to_numpy())
        delta = self._radius(filled, p, run.reference)
        solution = minimise(filled, delta, self.tolerance, self.max_iterations)
        converged = max(solution.excess, solution.gap) <= self.tolerance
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
            feasible=solution.excess <= self.tolerance,
        )
        for message in _cautions(result, ~np.isnan(data.to_numpy())):
            warnings.warn(message, FitWarning, stacklevel=3)
        return result

    def _radius(self, filled: np.ndarray, p: float, truth: CPModel | DenseModel | None) -> float:
        from ztpdist.estimators.matrix.spectral import operator_norm

        if isinstance(self.delta, Real):
            return float(self.delta)
        if self.delta == "noise":
            if truth is None:
                raise ValueError("delta 'noise' needs the true rates, which only a simulation has.")
            return operator_norm(filled - p * truth.dense())
        variances = p * filled + (1 - p) * filled**2  # Unbiased for each entry of Y - p M.
        if self.delta == "theorem":
            sigma = spread(variances) / math.sqrt(p)
            return delta_rule(sigma, filled.max(), filled.shape, p, self.epsilon, self.C)
        # Random signs erase the signal and keep the variances, which set the noise's norm.
        rng, deviations = np.random.default_rng(0), np.sqrt(variances)
        signs = (rng.integers(0, 2, filled.shape, np.int8) * 2 - 1 for _ in range(_SIGN_DRAWS))
        return float(np.mean([operator_norm(deviations * sign) for sign in signs]))


def _cautions(result: MatrixFit, observed: np.ndarray) -> list[str]:
    messages = []
    if not result.converged:
        messages.append(
            f"The solver had not converged after {result.iterations} iterations: the gap is "
            f"{result.optimality_gap:.1e} and the constraint excess {result.constraint_excess:.1e}."
        )
    if not result.objective:
        messages.append(
            f"The estimate is zero, because delta ({result.delta:.4g}) is at least the operator "
            "norm of the counts."
        )
    if empty := sum(int((~observed.any(axis)).sum()) for axis in (0, 1)):
        messages.append(f"{empty:,} rows or columns have no usable cell, and their rates are 0.")
    return messages


METHODS.add("nuclear", NuclearNorm(name="nuclear", title="Nuclear norm"))
