"""The nuclear-norm estimator beside the bounds of McRae and Davenport."""

import numpy as np

from ztpdist.estimators.nuclear_norm import MatrixFit
from ztpdist.model.simulation import Truth
from ztpdist.model.theory import matrix as theory
from ztpdist.study.metrics import Metric

_of_matrix_fits = Metric.built_in(standard=True, only_for=MatrixFit)


@_of_matrix_fits
def delta(fit: MatrixFit) -> float:
    """Radius of the nuclear-norm program."""
    return fit.delta


@_of_matrix_fits
def noise_norm(counts: np.ndarray, true_rates: np.ndarray, fit: MatrixFit) -> float:
    """||Y - p M||; M is feasible where this is at most delta."""
    from ztpdist.estimators.matrix.spectral import operator_norm

    return operator_norm(counts - fit.p * true_rates)


@_of_matrix_fits
def error_bound(fit: MatrixFit, true_rates: np.ndarray, truth: Truth) -> float:
    """Bound (5) of McRae and Davenport, over ||M||."""
    return theory.matrix_error_bound(_rank(truth), fit.delta, fit.p) / truth_norm(true_rates)


@_of_matrix_fits
def predicted_rate(fit: MatrixFit, true_rates: np.ndarray, truth: Truth) -> float:
    """Their rate (3), over ||M||."""
    sigma = theory.sigma(true_rates, fit.p)
    return theory.matrix_error_rate(_rank(truth), sigma, fit.p) / truth_norm(true_rates)


@_of_matrix_fits
def truth_norm(true_rates: np.ndarray) -> float:
    """||M|| in the Frobenius norm."""
    return float(np.sqrt(np.square(true_rates).sum()))


@_of_matrix_fits
def optimality_gap(fit: MatrixFit) -> float:
    """Relative duality gap of the nuclear-norm solution."""
    return fit.optimality_gap


def _rank(truth: Truth) -> int:
    return truth.rank or int(np.linalg.matrix_rank(truth.dense()))
