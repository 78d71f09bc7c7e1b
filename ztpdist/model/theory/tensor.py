"""López, Dunlavy and Lehoucq's guarantees for Poisson and zero-truncated tensor completion."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import gammainc

from ztpdist.checks import check_choice
from ztpdist.model.families.poisson import Poisson


def kappa(beta: float) -> float:
    """(1.7): the factor by which ZTP's bound on the squared error exceeds the Oracle's."""
    if not beta >= 0:
        raise ValueError(f"beta must be at least 0, not {beta}.")
    if beta < 1e-20:
        return 5 / beta if beta else math.inf
    # Over e^beta, the denominator is an incomplete gamma function, in which nothing cancels.
    return float((beta - 4 * math.expm1(-beta)) / (2 * gammainc(2, beta)))


def size_condition(shape: Sequence[int]) -> bool:
    """Whether the shortest mode is long enough for the theorems."""
    return min(shape) >= (len(shape) - 1) * math.log2(max(shape)) ** 2 + 1


def error_bound(
    method: str,
    shape: Sequence[int],
    rank: int,
    beta: float,
    alpha: float,
    trusted_cells: float,
    fit_rank: int | None = None,
    nonnegative: bool = True,
) -> float:
    """The bound on the *squared* relative error: Theorem A.1 for `ztp`, A.2 for `oracle`.

    It holds with probability over 1 - 2 / `trusted_cells`, for an estimate within [beta, alpha]
    that is at least as likely as the truth. `nonnegative=False` is for the general CP rank.
    """
    check_choice("method", method, ("oracle", "ztp"))
    if not (0 <= beta <= alpha and 1 <= trusted_cells <= math.prod(shape)):
        raise ValueError("The bound needs 0 <= beta <= alpha, and from 1 to all cells trusted.")
    if beta**3 == 0:
        return math.inf
    power = 1 if nonnegative else 1.5 * (len(shape) - 1)
    ranks = rank**power + (fit_rank or rank) ** power
    tail = alpha * (math.e**2 - 2) + 3 * math.log2(trusted_cells)
    bound = (
        128 * alpha * (alpha + 1) / beta**3 * tail * ranks * math.sqrt(sum(shape) / trusted_cells)
    )
    return bound * kappa(beta) if method == "ztp" else bound


def sample_complexity(shape: Sequence[int], rank: int) -> float:
    """I R^2 log2(I)^2 for the longest mode I: the order of the trusted cells needed."""
    return max(shape) * rank**2 * math.log2(max(shape)) ** 2


def poisson_kl(p: Any, q: Any) -> Any:
    """The KL divergence of Poisson(q) from Poisson(p)."""
    return Poisson().terms(np.asarray(q, float), np.asarray(p, float)).value


def ztp_kl(p: Any, q: Any) -> Any:
    """(A.7): the same for the zero-truncated distributions.

    By the chain rule it is the Poisson divergence, less that of the event "the count is zero",
    over the chance that it is not.
    """
    p, q = np.asarray(p, float), np.asarray(q, float)
    seen_p, seen_q = -np.expm1(-p), -np.expm1(-q)
    of_event = np.exp(-p) * (q - p) + seen_p * np.log(seen_p / seen_q)
    direct = (poisson_kl(p, q) - of_event) / seen_p
    # At tiny rates that cancels, but then only the chance of a 2 matters.
    return np.where(np.maximum(p, q) < 1e-7, poisson_kl(p, q) / 2, direct)[()]
