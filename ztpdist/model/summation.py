"""Quantiles and variances of any count distribution, by summing its probabilities.

The sum visits every count near zero and near the mean. Further out it takes steps of 1%, and
interpolates the logarithm of the probability between them.
"""

from collections.abc import Callable

import numpy as np

Mass = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""P(count | rate), for arrays of rates and counts."""

_STEPS = np.concatenate([np.arange(100), np.round(100 * 1.01 ** np.arange(3300))])
_NEGLIGIBLE = 1e-9
_RATES_AT_ONCE, _NODES, _EXACT_UP_TO = 64, 256, 100


def quantiles(mass: Mass, rates: np.ndarray, levels: list[float]) -> np.ndarray:
    """They rise with the rate, so rates between two with the same quantile need no sum.

    Nor do those between two whose quantiles are large and close. They are interpolated, and may be
    off by one.
    """
    distinct, inverse = np.unique(rates, return_inverse=True)
    found = np.full((len(levels), len(distinct)), np.nan)
    summed, unsettled = np.zeros(0, int), np.flatnonzero(~np.isnan(distinct))
    while len(unsettled):
        nodes = unsettled
        if len(nodes) > _NODES:  # Evenly both among the rates and over their range.
            ends = np.maximum(distinct[nodes[[0, -1]]], 1e-12)
            spaced = np.searchsorted(distinct[nodes], np.geomspace(ends[0], ends[1], _NODES // 2))
            ranked = np.linspace(0, len(nodes) - 1, _NODES // 2).astype(int)
            nodes = nodes[np.union1d(ranked, spaced.clip(max=len(nodes) - 1))]
        for part in np.array_split(nodes, -(-len(nodes) // _RATES_AT_ONCE)):
            found[:, part] = _crossings(mass, distinct[part], levels)
        summed, unsettled = np.union1d(summed, nodes), np.setdiff1d(unsettled, nodes, True)
        steps, reached = np.diff(np.ceil(found[:, summed])), found[:, summed[:-1]]
        changes = (steps > np.where(reached > _EXACT_UP_TO, 0.05 * reached, 0)).any(axis=0)
        unsettled = unsettled[changes[np.searchsorted(summed, unsettled) - 1]]
    for row in found if len(summed) else ():
        row[:] = np.interp(distinct, distinct[summed], row[summed])
    found[:, np.isnan(distinct)] = np.nan
    return np.ceil(found).clip(0)[:, inverse.reshape(rates.shape)] + 0.0  # Not -0.


def variances(mass: Mass, rates: np.ndarray) -> np.ndarray:
    nodes = np.geomspace(np.min(rates), np.max(rates) * 1.001, _RATES_AT_ONCE)
    counts, spans = _spans(mass, nodes)
    middles = counts - (np.diff(counts, prepend=-1) - 1).clip(0) / 2
    at_nodes = np.sum(spans * np.square(middles - nodes[:, None]), axis=1)
    return np.exp(np.interp(np.log(rates), np.log(nodes), np.log(at_nodes)))


def _crossings(mass: Mass, rates: np.ndarray, levels: list[float]) -> list[np.ndarray]:
    """Where the cumulative probability, joined by lines between counts, reaches each level."""
    counts, spans = _spans(mass, rates)
    rows, cumulative, widths = np.arange(len(rates)), spans.cumsum(1), np.diff(counts, prepend=-1)
    found = []
    for level in levels:
        at = rows, (cumulative >= np.minimum(level, cumulative[:, -1:])).argmax(axis=1)
        found.append(counts[at] - widths[at] * (cumulative[at] - level) / spans[at])
    return found


def _spans(mass: Mass, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each rate, rising counts, and the probability above the one before and up to each."""
    rates, centres = rates[:, None], np.round(rates[:, None])
    far = 30 * 2.0 ** np.arange(45)
    reach = far[(mass(rates, centres + far) * far < _NEGLIGIBLE).all(axis=0).argmax()]
    below, above = _STEPS[centres.max() / 2 + 1 >= _STEPS], _STEPS[reach >= _STEPS]
    counts = np.sort(np.hstack([below + 0 * centres, centres - below, centres + above]).clip(0))
    heights = np.maximum(mass(rates, counts), 1e-300)
    widths = np.diff(counts, prepend=-1)
    # A geometric series, down from each count to just above the one before.
    fall = np.diff(np.log(heights), prepend=0) / widths.clip(1)
    fall = np.where((np.abs(fall) < 1e-12) | (widths < 2), 1e-12, fall)
    spans = heights * np.expm1(-fall * widths) / np.expm1(-fall)
    return counts, spans / spans.sum(axis=1, keepdims=True)
