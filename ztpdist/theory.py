"""Both papers' theory, under one name."""

from ztpdist.model.theory.matrix import (
    delta_rule,
    matching_regime,
    matrix_error_bound,
    matrix_error_rate,
    missing_lower_bound,
    sigma,
    variance_lower_bound,
)
from ztpdist.model.theory.tensor import (
    error_bound,
    kappa,
    poisson_kl,
    sample_complexity,
    size_condition,
    ztp_kl,
)

__all__ = [
    "delta_rule",
    "error_bound",
    "kappa",
    "matching_regime",
    "matrix_error_bound",
    "matrix_error_rate",
    "missing_lower_bound",
    "poisson_kl",
    "sample_complexity",
    "sigma",
    "size_condition",
    "variance_lower_bound",
    "ztp_kl",
]
