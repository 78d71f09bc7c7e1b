"""Minimise ||Z||_* over Z >= 0 with ||Y - Z|| <= delta.

ADMM keeps one copy of Z for the nuclear norm and one for the ball, and makes them agree on a
non-negative matrix. Its steps may be inexact, since only a duality gap ends it.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ztpdist.estimators.matrix.spectral import Excess, Shrinker, operator_norm

_RELAXATION = 1.8  # ADMM converges for any value below 2, and usually fastest near there.
_STEP = 0.3  # It changes the number of iterations, and not the answer.
_CHECK_EVERY = 10  # A duality gap needs exact decompositions, which a step does not.


class MatrixSolution(NamedTuple):
    """`excess` is ||Y - Z|| / delta - 1 or 0, and `gap` how far ||Z||_* may be from the least."""

    matrix: np.ndarray
    rank: int
    nuclear_norm: float
    excess: float
    gap: float
    iterations: int


def minimise(
    data: np.ndarray, delta: float, tolerance: float, max_iterations: int
) -> MatrixSolution:
    if data.shape[0] < data.shape[1]:
        turned = minimise(np.ascontiguousarray(data.T), delta, tolerance, max_iterations)
        return turned._replace(matrix=turned.matrix.T)
    if not delta:  # The ball is one point.
        values = scipy.linalg.svdvals(data)
        return MatrixSolution(
            data, int((values > 1e-10 * values[0]).sum()), values.sum(), 0.0, 0.0, 0
        )
    shrunk = Shrinker()(data, delta)
    if shrunk.matrix.min() >= -1e-11 * data.max():
        # The optimum without Z >= 0 is feasible, so it is the optimum.
        return MatrixSolution(
            shrunk.matrix.clip(0), len(shrunk.values), shrunk.values.sum(), 0.0, 0.0, 0
        )
    return _split(data, delta, shrunk, tolerance, max_iterations)


def _split(
    data: np.ndarray, delta: float, start: Excess, tolerance: float, max_iterations: int
) -> MatrixSolution:
    step = _STEP * min(delta, start.values.max())
    low_rank, outside = Shrinker(), Shrinker()
    # The closed form is a fixed point but for Z >= 0, with these as the copies' scaled multipliers.
    left, _, right = np.linalg.svd(start.matrix @ _row_space(start), full_matrices=False)
    push = step * (left @ right) @ _row_space(start).T
    for_norm, for_ball = start.matrix - push, start.matrix + push
    due = 0.0
    for iteration in range(1, max_iterations + 1):
        mean = (for_norm + for_ball) / 2
        agreed = np.maximum(mean, 0)
        small = low_rank(2 * agreed - for_norm, step)
        reflected = 2 * agreed - for_ball
        beyond = outside(data - reflected, delta)
        for_norm += _RELAXATION * (small.matrix - agreed)
        for_ball += _RELAXATION * (reflected + beyond.matrix - agreed)
        if (iteration % _CHECK_EVERY == 0 and iteration >= due) or iteration == max_iterations:
            solution = _certify(data, delta, step, agreed, 2 * (agreed - mean), small, beyond)
            if max(solution.excess, solution.gap) <= tolerance:
                break
            due = 1.15 * iteration
    return solution._replace(iterations=iteration)


def _row_space(start: Excess) -> np.ndarray:
    sketch = np.random.default_rng(0).normal(size=(len(start.matrix), len(start.values)))
    return np.linalg.qr(start.matrix.T @ sketch)[0]


def _certify(
    data: np.ndarray,
    delta: float,
    step: float,
    agreed: np.ndarray,
    lift: np.ndarray,
    small: Excess,
    beyond: Excess,
) -> MatrixSolution:
    """Any W and N >= 0 bound the optimum below by (<W, Y> - delta ||W||_*) / ||W + N||."""
    norm = float(scipy.linalg.svdvals(agreed, check_finite=False).sum())
    dual = np.vdot(beyond.matrix, data) - delta * beyond.values.sum()
    lower = dual / max(operator_norm(beyond.matrix + lift), 1e-300)
    excess = max(operator_norm(data - agreed) / delta - 1, 0.0)
    return MatrixSolution(
        agreed, len(small.values), norm, excess, abs(norm - lower) / max(norm, 1e-300), 0
    )
