"""Structural zeros: whole fibres, such as one species on one plot, that can have no count.

A model of false zeros would explain such a fibre as all lost, and its rates would run away.
"""

import math
from collections.abc import Sequence

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts, cell_set

LEAST_EVIDENCE = 20.0
"""The log-likelihood that the impossible fibres of a mode must gain before any is believed."""

_LEAST_POSTERIOR = 0.8

_FEWEST_FIBRES = 10
"""A few empty fibres are more likely outages, and are too few to make the rates run away."""


def has_empty_fibres(counts: Counts, spans: Sequence[tuple[int, ...]]) -> bool:
    """Whether there could be enough to look at. It is far quicker than looking."""
    if counts.size > 8 * len(counts.values):
        return True
    positive = np.zeros(counts.shape, bool)
    positive.flat[cell_keys(counts.coords, counts.shape)] = counts.values > 0
    return any(np.count_nonzero(~positive.any(span)) >= _FEWEST_FIBRES for span in spans)


def impossible_cells(
    counts: Counts, log_chance_of_zero: np.ndarray, spans: Sequence[tuple[int, ...]]
) -> Counts | None:
    """The cells of the empty fibres that chance does not explain.

    `counts` lists every known cell, and the log chances are a fitted model's, false zeros
    included. A fibre runs along all the modes of a span, and is impossible with some probability,
    estimated here.
    """
    found = []
    for span in spans:
        others = [n for n in range(len(counts.shape)) if n not in span]
        if not others:
            continue
        sizes, lengths = ([counts.shape[n] for n in modes] for modes in (others, span))
        length = math.prod(lengths)
        keys = cell_keys(counts.coords[others], sizes)
        if counts.size // length > 4 * len(keys):  # Nearly all unknown: fibres are too short.
            continue
        log_empty = np.bincount(keys, log_chance_of_zero)
        empty = (np.bincount(keys, counts.values) == 0)[log_empty < 0]
        fibres = np.flatnonzero(log_empty < 0)[empty]
        fibres = fibres[believed_impossible(log_empty[fibres], int((~empty).sum()), _FEWEST_FIBRES)]
        corners = np.repeat(unravel(fibres, sizes), length, axis=1)
        along = np.tile(unravel(np.arange(length), lengths), len(fibres))
        found.append(np.vstack([corners, along])[np.argsort([*others, *span])])
    if not any(cells.size for cells in found):
        return None
    return cell_set(counts.shape, np.concatenate(found, axis=1))


def believed_impossible(
    log_empty: np.ndarray, occupied: int, fewest: int, least: float = LEAST_EVIDENCE
) -> np.ndarray:
    """Which empty fibres, given the log chance that each is so, and the number that are not."""
    shares = np.geomspace(1e-4, 0.95, 60)
    evidence = [
        np.sum(np.logaddexp(np.log(share), np.log1p(-share) + log_empty) - log_empty)
        + occupied * np.log1p(-share)
        for share in shares
    ]
    if max(evidence) < least:
        return np.zeros(len(log_empty), bool)
    share = shares[np.argmax(evidence)]
    believed = share / (share + (1 - share) * np.exp(log_empty)) > _LEAST_POSTERIOR
    return believed & (believed.sum() >= fewest)
