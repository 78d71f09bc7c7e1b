"""How near a fit is to the truth."""

import math
from typing import NamedTuple

import numpy as np

from ztpdist.model import cp
from ztpdist.model.simulation import Truth, error_against
from ztpdist.results.estimate import Estimate
from ztpdist.study.metrics import Metric


class LostCounts(NamedTuple):
    """A data file's real counts, what a fit expects of them, and which were set to zero."""

    real: np.ndarray
    expected: np.ndarray
    lost: np.ndarray


@Metric.built_in(standard=True)
def relative_error(
    fit: Estimate, truth: Truth | None = None, held_out: LostCounts | None = None
) -> float:
    """||estimate - M|| / ||M|| in the Frobenius norm; for a data file, against the real counts in
    the entries set to zero."""
    if held_out is None:
        assert truth is not None
        return error_against(fit, truth)
    errors, real = (held_out.expected - held_out.real)[held_out.lost], held_out.real[held_out.lost]
    return math.sqrt(np.square(errors).sum() / np.square(real).sum())


@Metric.built_in(standard=True)
def factor_match_score(
    fit: Estimate, truth: Truth | None = None, weights: bool = False
) -> float | None:
    """Mean product of cosines between paired components; 1 is a perfect match."""
    if isinstance(fit.model, cp.CPModel) and isinstance(truth, cp.CPModel):
        return cp.factor_match_score(fit.model, truth, weights)
    return None


@Metric.built_in(standard=True)
def total_ratio(held_out: LostCounts | None = None) -> float | None:
    """Sum of the fitted rates over the known entries, over the real total."""
    if held_out is None:
        return None
    known = ~np.isnan(held_out.real)
    return held_out.expected[known].sum() / held_out.real[known].sum()
