"""`fit`, the entry to every CP estimator."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from ztpdist.model.checks import MAX_RANK, check_choice, check_whole, require_memory
from ztpdist.model.cp import CPModel
from ztpdist.model.generators import factor_range
from ztpdist.model.inputs import as_counts, has_unknown_cells
from ztpdist.model.likelihoods import Likelihood, Poisson, ZeroTruncatedPoisson
from ztpdist.solve.cautions import cautions
from ztpdist.solve.coordinates import NonNegative
from ztpdist.solve.lbfgsb import BYTES_PER_VARIABLE, Problem
from ztpdist.solve.objective import Objective
from ztpdist.solve.placement import place
from ztpdist.solve.result import Fit
from ztpdist.solve.starts import fill_empty_slices, given_start, random_start
from ztpdist.solve.stopping import FitWarning, Stopping

LIKELIHOODS: dict[str, Likelihood] = {
    "poisson": Poisson(),
    "oracle": Poisson(),
    "ztp": ZeroTruncatedPoisson(),
}


def fit(
    counts: Any,
    rank: int | None = None,
    method: str = "ztp",
    *,
    mask: Any = None,
    init: Any = None,
    seed: int | None = 0,
    restarts: int = 1,
    bounds: tuple[float, float] | None = None,
    ftol: float = Stopping.ftol,
    gtol: float = Stopping.gtol,
    max_iterations: int = Stopping.max_iterations,
    threads: int | None = None,
    client: Any = None,
    reference: Any = None,
) -> Fit:
    """Estimate the low-rank rates behind a count tensor.

    Args:
        counts: Any array of counts with two or more modes. NaN is unknown.
        rank: The number of components.
        method: `poisson` takes every zero as true, `oracle` is the same within a mask, and `ztp`
            leaves all zeros out.
        mask: True where a cell is used.
        init: A start, as one factor matrix for each mode or an earlier fit.
        seed: Fixes the random starts.
        restarts: How many starts to try, `init` among them. The best fit is kept.
        bounds: (beta, alpha), to box the factors so that every rate stays in that range.
        ftol: See `Stopping`, as for `gtol` and `max_iterations`.
        threads: All cores by default. The result does not depend on it.
        client: A Dask client whose workers hold the data. The result does not depend on it.
        reference: Factors, such as the true ones, at which to report the objective too.
    """
    likelihood = LIKELIHOODS[check_choice("method", method, LIKELIHOODS)]
    stopping = Stopping(ftol, gtol, max_iterations)
    check_whole("restarts", restarts, 1)
    rank = None if rank is None else check_whole("rank", rank, 1, MAX_RANK)
    rng = np.random.default_rng(None if seed is None else check_whole("seed", seed, 0))
    data = as_counts(counts, mask)
    if method == "oracle" and mask is None and not has_unknown_cells(data):
        raise ValueError("The oracle needs a mask of the cells to trust.")

    starts = [] if init is None else [given_start(init, data.shape, rank)]
    if starts:
        rank = starts[0].shape[1]
    elif rank is None:
        raise ValueError(f"The method {method!r} needs a rank.")
    require_memory(BYTES_PER_VARIABLE * rank * sum(data.shape), f"A fit of rank {rank}")
    box = None if bounds is None else _box(bounds, len(data.shape), rank)

    objective = Objective(data.at_least(likelihood.threshold), place(threads, client))
    survey = objective.survey
    starts += [random_start(survey, rank, rng) for _ in range(restarts - len(starts))]
    problem = Problem(objective, likelihood, lambda stack, _: NonNegative(stack, survey, box))
    solutions = [
        problem.solve(start.clip(*box) if box else start, (), stopping) for start in starts
    ]
    best = min(solutions, key=lambda solution: np.nan_to_num(solution.value, nan=np.inf))

    model = CPModel.from_stack(best.stack, data.shape)
    at_reference = None
    if reference is not None:
        at_reference = objective(given_start(reference, data.shape, None), likelihood).value
    result = Fit(
        model=model,
        status=best.status,
        iterations=best.iterations,
        cells_used=int(survey.cells),
        labels=data.labels,
        method=method,
        objective=best.objective,
        reference_objective=at_reference,
        evaluations=objective.evaluations,
        empty_slices=fill_empty_slices(model, survey),
    )
    for message in cautions(result):
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def _box(bounds: Any, order: int, rank: int) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not (0 <= bounds[0] <= bounds[1] and bounds[1] > 0):
        raise ValueError(f"bounds must be (beta, alpha) with 0 <= beta <= alpha, not {bounds!r}.")
    return factor_range(order, rank, *bounds)
