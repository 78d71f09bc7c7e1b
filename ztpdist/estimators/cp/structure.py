"""Structural zeros: whole fibres, such as one species on one plot, that can have no count.

A model of false zeros would explain such a fibre as all lost, and its rates would run away.
"""

from __future__ import annotations

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts, cell_set

_LEAST_EVIDENCE = 20.0
"""The log-likelihood that the impossible fibres of a mode must gain before any is believed."""

_LEAST_POSTERIOR = 0.8

_FEWEST_FIBRES = 10
"""A few empty fibres are more likely outages, and are too few to make the rates run away."""


def impossible_cells(counts: Counts, log_chance_of_zero: np.ndarray) -> Counts | None:
    """The cells of the empty fibres that chance does not explain.

    `counts` lists every known cell, and the log chances are a fitted model's, false zeros
    included. Along each mode, a fibre is impossible with some probability, estimated here.
    """
    found = []
    for mode, length in enumerate(counts.shape):
        others = [n for n in range(len(counts.shape)) if n != mode]
        sizes = [counts.shape[n] for n in others]
        keys = cell_keys(counts.coords[others], sizes)
        if counts.size // length > 4 * len(keys):  # Nearly all unknown: fibres are too short.
            continue
        log_empty = np.bincount(keys, log_chance_of_zero)
        empty = (np.bincount(keys, counts.values) == 0)[log_empty < 0]
        fibres = np.flatnonzero(log_empty < 0)[empty]
        impossible = _posteriors(log_empty[fibres], int((~empty).sum())) > _LEAST_POSTERIOR
        impossible &= impossible.sum() >= _FEWEST_FIBRES
        corners = np.repeat(unravel(fibres[impossible], sizes), length, axis=1)
        found.append(np.insert(corners, mode, np.tile(np.arange(length), impossible.sum()), axis=0))
    if not any(cells.size for cells in found):
        return None
    return cell_set(counts.shape, np.concatenate(found, axis=1))


def _posteriors(log_empty: np.ndarray, occupied: int) -> np.ndarray:
    """For each empty fibre, the probability that it is impossible."""
    shares = np.geomspace(1e-4, 0.95, 60)
    evidence = [
        np.sum(np.logaddexp(np.log(share), np.log1p(-share) + log_empty) - log_empty)
        + occupied * np.log1p(-share)
        for share in shares
    ]
    if max(evidence) < _LEAST_EVIDENCE:
        return np.zeros(len(log_empty))
    share = shares[np.argmax(evidence)]
    return share / (share + (1 - share) * np.exp(log_empty))
