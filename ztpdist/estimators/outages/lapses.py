"""Runs of true zeros that look like outages: a species dies out, or a season ends.

An outage strikes whatever the level, and a lapse comes only out of low counts. So if runs are
commoner beside low counts than low counts are, the surplus are lapses.
"""

import numpy as np

from ztpdist.data.cells import running_sums, runs_of

_COUNTS = np.geomspace(0.5, 300, 40)
_ODDS = np.concatenate(
    [
        np.zeros((1, len(_COUNTS))),
        *(np.outer(np.geomspace(2, 1e4, 8), np.exp(-_COUNTS / scale)) for scale in (2, 6, 20)),
    ]
)
"""The hypotheses: for each count beside a run, the odds that the run is a lapse."""
_UNSTEADY = 1.0  # The spread of a series' log counts at which lapses are as likely as not.
_LENGTHS = (1, 10)  # In windows. Short, middling and long runs are judged apart.


def no_lapse(counts: np.ndarray, known: np.ndarray, off: np.ndarray, window: int) -> np.ndarray:
    """For each zero, the chance that its run is no lapse, if it is either that or an outage.

    A run is judged by the counts in the `window` steps on its higher side.
    """
    steps, zero = counts.shape[1], counts == 0
    sums, seen = (running_sums(a, float) for a in (counts, known))

    def beside(row: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        sides = ((start - window).clip(0), start), (stop, (stop + window).clip(max=steps))
        means = [
            (sums[row, b] - sums[row, a]) / (seen[row, b] - seen[row, a]).clip(1) for a, b in sides
        ]
        return np.searchsorted(_COUNTS[:-1], window * np.maximum(*means))

    rows, starts, stops = runs_of(zero)
    lengths, chances = stops - starts, np.ones(counts.shape, np.float32)
    if not len(rows):
        return chances
    weights = np.maximum.reduceat(off[zero], np.cumsum(lengths) - lengths)
    found, kinds = beside(rows, starts, stops), np.searchsorted(_LENGTHS, lengths / window)
    row, step = (index[:: 1 + counts.size // 100_000] for index in np.nonzero(~zero))
    usual = (1 + _ODDS) @ np.bincount(
        usual_bins := beside(row, step + 1, step), minlength=len(_COUNTS)
    )
    by_run, odds = np.ones(len(rows)), 0.15 + (_spread(row, usual_bins) / _UNSTEADY) ** 4
    prior = np.log(np.append(1, np.full(len(_ODDS) - 1, odds / (len(_ODDS) - 1))))
    for kind in np.unique(kinds):
        these = kinds == kind
        runs = np.bincount(found[these], weights[these], len(_COUNTS))
        scores = prior + np.log1p(_ODDS) @ runs - runs.sum() * np.log(usual)
        belief = np.exp(scores - scores.max())
        by_run[these] = (belief / belief.sum() @ (1 / (1 + _ODDS)))[found[these]]
    chances[zero] = np.repeat(by_run, lengths)
    return chances


def _spread(rows: np.ndarray, bins: np.ndarray) -> float:
    """How widely the logarithm of a series' counts ranges about its own mean."""
    logs = np.log(_COUNTS[bins])
    return float(np.std(logs - (np.bincount(rows, logs) / np.bincount(rows).clip(1))[rows]))
