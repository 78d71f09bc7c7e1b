"""Bayesian regression with drifting errors, by the Kalman filter and smoother.

For each row, with t running over its columns,

    z[t] = x[t] . beta + sum over j of u[j, t] + e[t]
    u[j, t] = decay[j] u[j, t - 1] + a shock, so that u[j] has the variance drift[j]
    e[t] ~ Normal(0, noise[t]),   beta[c] ~ Normal(0, prior[c])

The recursions are those of Durbin and Koopman, Time Series Analysis by State Space Methods,
sections 4.3 to 4.5, with the regressors filtered beside the data as in section 6.2.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ztpdist.engine.kernel.compiling import array, compiled, helper

Array = np.ndarray

MEMORIES = (2.5, 20.0, 400.0)
"""The steps in which each drift forgets: for days, a spell of weather, weeks, and over a year."""

DRIFTS = len(MEMORIES)

REGRESSED, FITTED, VARIANCE, SLOPE_VARIANCE, SCORE, INFORMATION = range(6)
"""For each cell: x . beta; the posterior mean and variance of z - e, and the part of that variance
that is due to beta; the slope and the curvature of the row's negative log-likelihood in z[t]."""


@helper
def _gains(noise: Array, drift: Array, decay: Array, spread: Array, precision: Array) -> None:
    """The covariance of each drift with the predicted sum, and the precision of the innovation."""
    covariance = np.zeros((DRIFTS, DRIFTS))
    for j in range(DRIFTS):
        covariance[j, j] = drift[j]
    for t in range(len(noise)):
        variance = noise[t]
        for j in range(DRIFTS):
            spread[t, j] = 0.0
            for k in range(DRIFTS):
                spread[t, j] += covariance[j, k]
            variance += spread[t, j]
        precision[t] = 1 / variance
        for j in range(DRIFTS):
            for k in range(DRIFTS):
                left = covariance[j, k] - spread[t, j] * spread[t, k] * precision[t]
                covariance[j, k] = left * decay[j] * decay[k]
            covariance[j, j] += drift[j] * (1 - decay[j] ** 2)


@helper
def _filter(columns: Array, decay: Array, spread: Array, precision: Array) -> None:
    """Replace each column by its innovations."""
    states = np.zeros((DRIFTS, columns.shape[1]))
    for t in range(len(columns)):
        row = columns[t]
        for j in range(DRIFTS):
            for c in range(len(row)):
                row[c] -= states[j, c]
        for j in range(DRIFTS):
            gain, kept = spread[t, j] * precision[t], decay[j]
            for c in range(len(row)):
                states[j, c] = kept * (states[j, c] + gain * row[c])


@helper
def _step_back(row: Array, scores: Array, decay: Array, spread: Array, precision: float) -> None:
    """Turn one step's innovations into residuals from the smoothed drifts."""
    before = 0.0
    for j in range(DRIFTS):
        kept, own = decay[j], spread[j]
        before += own
        for c in range(len(row)):
            scores[j, c] *= kept
            row[c] -= own * scores[j, c]
    for j in range(DRIFTS):
        for c in range(len(row)):
            scores[j, c] += precision * row[c]
    left = 1 - before * precision
    for c in range(len(row)):
        row[c] *= left


@helper
def _square(values: Array) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@helper
def _inverse_root(matrix: Array) -> Array:
    """The upper triangular R with R R' equal to the matrix's inverse."""
    size = len(matrix)
    lower, root = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            left = matrix[i, j]
            for k in range(j):
                left -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(max(left, 1e-12)) if i == j else left / lower[j, j]
        for j in range(i + 1):
            left = 1.0 * (i == j)
            for k in range(j, i):
                left -= lower[i, k] * root[j, k]
            root[j, i] = left / lower[i, i]
    return root


def _regress(
    z: Array,
    noise: Array,
    regressors: Array,
    prior: Array,
    drift: Array,
    cells: Array,
    shocks: Array,
    slopes: Array,
) -> None:
    """`noise` is infinite where z is unknown. `shocks` gets, for each drift, its squared shocks in
    units of their prior, and how many the data determine. `slopes` gets beta and its variance."""
    steps, size = regressors.shape[1:]
    decay = np.exp(-1 / np.array(MEMORIES))
    spread, precision = np.empty((steps, DRIFTS)), np.empty(steps)
    columns, weighted = np.empty((steps, size + 1)), np.empty((steps, size + 1))
    mixing, pull = np.zeros((size + 1, size + 1)), np.empty(DRIFTS)
    for s in range(len(z)):
        _gains(noise[s], drift[s], decay, spread, precision)
        for t in range(steps):
            for c in range(size):
                columns[t, c] = regressors[s, t, c]
            columns[t, size] = z[s, t]
        _filter(columns, decay, spread, precision)
        for t in range(steps):
            for c in range(size + 1):
                weighted[t, c] = columns[t, c] * precision[t]
        gram = np.dot(columns.T, weighted)
        for c in range(size):
            gram[c, c] += 1 / prior[s, c]
        root = _inverse_root(gram[:size, :size])

        # The columns become independent errors of beta, and the data's residual from beta.
        for c in range(size + 1):
            mixing[c, size] = 1.0 * (c == size)
        for k in range(size):
            along = 0.0
            for c in range(size):
                along += root[c, k] * gram[c, size]
            for c in range(size):
                mixing[c, k] = root[c, k]
                mixing[c, size] -= root[c, k] * along
        for c in range(size):
            slopes[0, s, c], slopes[1, s, c] = -mixing[c, size], _square(root[c])
        np.dot(columns, mixing, weighted)

        scores, curvature = np.zeros((DRIFTS, size + 1)), np.zeros((DRIFTS, DRIFTS))
        for t in range(steps - 1, -1, -1):
            row, before, known = weighted[t], 0.0, 0.0
            _step_back(row, scores, decay, spread[t], precision[t])
            for j in range(DRIFTS):
                pull[j] = 0.0
                for k in range(DRIFTS):
                    curvature[j, k] *= decay[j] * decay[k]
                    pull[j] += curvature[j, k] * spread[t, k]
                before += spread[t, j]
                known += spread[t, j] * pull[j]
            information = precision[t] * (1 + known * precision[t])
            for j in range(DRIFTS):
                for k in range(DRIFTS):
                    curvature[j, k] += information - (pull[j] + pull[k]) * precision[t]
                shock = drift[s, j] * (1 - decay[j] ** 2 * (t > 0))
                shocks[0, s, j] += shock * scores[j, size] ** 2
                shocks[1, s, j] += shock * (curvature[j, j] - _square(scores[j, :size]))
            regressed, unsure = 0.0, _square(row[:size])
            for c in range(size):
                regressed += regressors[s, t, c] * slopes[0, s, c]
            left = 1 - before * precision[t]
            cells[REGRESSED, s, t] = regressed
            cells[FITTED, s, t] = z[s, t] - row[size]
            cells[VARIANCE, s, t] = left * (before - left * known) + unsure
            cells[SLOPE_VARIANCE, s, t] = unsure
            cells[SCORE, s, t] = row[size] / noise[s, t]
            cells[INFORMATION, s, t] = information - unsure / noise[s, t] ** 2


def _errors(noise: Array, drift: Array, normals: Array, errors: Array) -> None:
    """Draws of the smoothed drifts' error, from the prior's draws less their own smoothing.

    `normals` has standard normal numbers for each drift and the noise, by step and draw.
    """
    steps, draws = errors.shape
    decay = np.exp(-1 / np.array(MEMORIES))
    spread, precision = np.empty((steps, DRIFTS)), np.empty(steps)
    _gains(noise, drift, decay, spread, precision)
    states, columns = np.zeros((DRIFTS, draws)), np.empty((steps, draws))
    for t in range(steps):
        deviation = np.sqrt(noise[t]) if precision[t] else 0.0
        for c in range(draws):
            errors[t, c] = columns[t, c] = deviation * normals[DRIFTS, t, c]
        for j in range(DRIFTS):
            shock = np.sqrt(drift[j] * (1 - decay[j] ** 2 * (t > 0)))
            for c in range(draws):
                states[j, c] = decay[j] * states[j, c] + shock * normals[j, t, c]
                columns[t, c] += states[j, c]
    _filter(columns, decay, spread, precision)
    scores = np.zeros((DRIFTS, draws))
    for t in range(steps - 1, -1, -1):
        _step_back(columns[t], scores, decay, spread[t], precision[t])
        for c in range(draws):
            errors[t, c] = columns[t, c] - errors[t, c]


@cache
def regress() -> Callable[..., None]:
    given = (array(float, 2), array(float, 2), array(np.float32, 3), *[array(float, 2)] * 2)
    return compiled(_regress, *given, *[array(float, 3, writable=True)] * 3)


@cache
def draw_errors() -> Callable[..., None]:
    given = (array(float), array(float), array(np.float32, 3))
    return compiled(_errors, *given, array(float, 2, writable=True))
