"""Structural zeros: whole fibres, such as one species on one plot, that can have no count.

A model of false zeros would explain such a fibre as all lost, and its rates would run away. Each
fibre along a mode is impossible with a probability q, which is estimated by maximum likelihood:

    P(impossible | the fibre is empty) = q / (q + (1 - q) P(empty under the fitted model))
"""

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts, cell_set

# Far above chance, since a fibre that is wrongly ruled out gets no count at all.
_LEAST_EVIDENCE = 20.0  # The log-likelihood that a mode's impossible fibres must gain together.
_LEAST_POSTERIOR = 0.8

_FEWEST_FIBRES = 10
"""A few empty fibres are more likely outages, and are too few to make the rates run away."""


def has_empty_fibres(counts: Counts) -> bool:
    """Whether there could be enough to look at. It is far quicker than looking."""
    if counts.size > 8 * len(counts.values):
        return True
    positive = np.zeros(counts.size, bool)
    positive[cell_keys(counts.coords, counts.shape)] = counts.values > 0
    occupied = (positive.reshape(counts.shape).any(mode) for mode in range(len(counts.shape)))
    return any(np.count_nonzero(~fibres) >= _FEWEST_FIBRES for fibres in occupied)


def impossible_cells(counts: Counts, log_chance_of_zero: np.ndarray) -> Counts | None:
    """The cells of the empty fibres that chance does not explain.

    `counts` lists every known cell, and the log chances are a fitted model's, false zeros included.
    """
    found = []
    for mode, length in enumerate(counts.shape):
        if counts.size // length > 4 * len(counts.values):  # Nearly all unknown: too short.
            continue
        sizes = np.delete(counts.shape, mode).tolist()
        keys = cell_keys(np.delete(counts.coords, mode, axis=0), sizes)
        log_empty = np.bincount(keys, log_chance_of_zero)
        empty = (np.bincount(keys, counts.values) == 0)[log_empty < 0]
        fibres = np.flatnonzero(log_empty < 0)[empty]
        fibres = fibres[_believed_impossible(log_empty[fibres], int((~empty).sum()))]
        corners = np.repeat(unravel(fibres, sizes), length, axis=1)
        found.append(np.insert(corners, mode, np.tile(np.arange(length), len(fibres)), axis=0))
    if not any(cells.size for cells in found):
        return None
    return cell_set(counts.shape, np.concatenate(found, axis=1))


def _believed_impossible(log_empty: np.ndarray, occupied: int) -> np.ndarray:
    """Which empty fibres, given the log chance that each is so, and the number that are not."""
    shares = np.geomspace(1e-4, 0.95, 60)
    evidence = [
        np.sum(np.logaddexp(np.log(share), np.log1p(-share) + log_empty) - log_empty)
        + occupied * np.log1p(-share)
        for share in shares
    ]
    if max(evidence) < _LEAST_EVIDENCE:
        return np.zeros(len(log_empty), bool)
    share = shares[np.argmax(evidence)]
    believed = share / (share + (1 - share) * np.exp(log_empty)) > _LEAST_POSTERIOR
    return believed & (believed.sum() >= _FEWEST_FIBRES)
