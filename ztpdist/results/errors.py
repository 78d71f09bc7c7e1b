"""How far off the sums of filled cells may be."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ztpdist.checks import tails
from ztpdist.data.cells import runs_of
from ztpdist.tags import stored_as

_KEPT_ERRORS = 400
_SUMMED = 2 ** np.arange(8)


class Pieces(NamedTuple):
    """Parts of gaps. Each lies in one series and one gap, and holds `cells` cells.

    Attributes:
        span: Numbers the gaps' times, so that simultaneous gaps share one.
        reach: The whole gap's length, as a share of the record's.
        one_sided: Whether the gap touches an end of the record.
    """

    series: np.ndarray
    span: np.ndarray
    reach: np.ndarray
    one_sided: np.ndarray
    cells: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(
        cls, gaps: np.ndarray, cells: np.ndarray, groups: np.ndarray, expected: np.ndarray
    ) -> tuple[Pieces, np.ndarray]:
        """Cut some `cells` of the gaps, given as flat indices, by group. Also each cell's piece."""
        steps = gaps.shape[1]
        row, start, stop = runs_of(gaps)
        gap = np.searchsorted(row * steps + start, cells, side="right") - 1
        keys, piece = np.unique(groups.astype(np.int64) * len(row) + gap, return_inverse=True)
        gap = keys % max(len(row), 1)
        sums = np.bincount(piece, minlength=len(keys)), np.bincount(piece, expected, len(keys))
        row, start, stop = row[gap], start[gap], stop[gap]
        span, ends = start * (steps + 1) + stop, (start == 0) | (stop == steps)
        return cls(row, span, (stop - start) / steps, ends, *sums), piece

    def terms(self) -> np.ndarray:
        """What the relative variance of each one's sum may be made of."""
        drift = np.where(
            self.one_sided, 4.0, 1.0
        )  # A random walk's, against one tied at both ends.
        return np.array(
            [drift, drift * self.reach**0.5, self.cells**-0.7, 1 / (self.expected + 0.5)]
        )


@stored_as("gap_errors")
@dataclass(frozen=True, eq=False)
class GapErrors:
    """As measured on replayed gaps.

    Attributes:
        variances: The weight of each of `Pieces.terms`.
        correlations: Between errors in one series, at one time, and anywhere.
        sample: The sizes of the errors, in units of their deviations.
    """

    variances: np.ndarray
    correlations: np.ndarray
    sample: np.ndarray

    @classmethod
    def measured(cls, pieces: Pieces, totals: np.ndarray) -> GapErrors:
        errors = np.log((totals + 0.5) / (pieces.expected + 0.5))
        # Long gaps are few, and hold most of what is lost. A gap with no count due says nothing.
        weights = np.sqrt(pieces.cells) * (pieces.expected / (pieces.expected + 2)) ** 2
        weights *= weights.sum() / (weights @ weights + 1e-30)
        terms, variances = pieces.terms(), np.array([0.01, 0.02, 0.05, 1.0])
        for _ in range(40):  # Maximum likelihood under Student's t, as events make heavy tails.
            each = variances @ terms
            surprise = 5 * errors**2 / (4 * each + errors**2)
            shares = variances[:, None] * terms / each * weights
            variances *= (shares @ surprise + 0.5) / (shares.sum(axis=1) + 0.5)
        errors /= _log_deviation(variances @ terms)

        clipped, size = errors.clip(-3, 3) * np.sqrt(weights), weights @ errors.clip(-3, 3) ** 2
        correlations = []
        for keys in (pieces.series, pieces.span, 0 * pieces.span):
            both, pairs = (
                _cross_products(v, keys, 0 * keys, 1)[0] for v in (clipped, weights**0.5)
            )
            correlations.append(both / (pairs + 20) * (weights.sum() + 1e-9) / (size + 1e-9))
        anywhere = max(correlations[2], 0) + 0.5 / (weights.sum() + 5)
        correlations = [*np.subtract(correlations[:2], correlations[2]), anywhere]

        # A few errors from Student's t stand in where the replays are few.
        sizes = np.abs(np.append(errors, np.random.default_rng(0).standard_t(4, 50)))
        levels = (np.arange(_KEPT_ERRORS) + 0.5) / _KEPT_ERRORS
        weights = np.append(weights, np.full(50, 0.1))
        sample = np.quantile(sizes, levels, weights=weights, method="inverted_cdf")
        return cls(variances, np.clip(correlations, 0, 1), sample)

    def of_sums(
        self, pieces: Pieces, groups: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each group of pieces, and how many equal ones it is in effect made of."""
        deviations = np.sqrt(self.variances @ pieces.terms()) * pieces.expected
        deviations *= np.sqrt(1 + 0.5 / pieces.expected.clip(1e-9))
        own, fourth = (np.bincount(groups, deviations**power, count) for power in (2, 4))
        together = [
            _cross_products(deviations, keys, groups, count)
            for keys in (pieces.series, pieces.span, 0 * groups)
        ]
        return own + self.correlations @ together, own**2 / (fourth + 1e-300)

    def of_cells(self, expected: np.ndarray, level: float) -> np.ndarray:
        """An interval for single counts."""
        variance = expected * (
            self.variances[3] + (self.variances[0] + self.variances[2]) * expected
        )
        return interval(expected, variance, float(self.multipliers(np.ones(1), level)[0])).round()

    def multipliers(self, parts: np.ndarray, level: float) -> np.ndarray:
        """The half-width of a central interval for a sum of `parts` errors, in their deviations."""
        widths = np.quantile(self._sums, np.ptp(tails(level)), axis=0)
        return np.interp(np.log(parts.clip(1)), np.log(_SUMMED), widths)

    @cached_property
    def _sums(self) -> np.ndarray:
        rng = np.random.default_rng(0)
        draws = rng.choice(np.append(self.sample, -self.sample), (4000, _SUMMED[-1]))
        return np.abs(draws.cumsum(axis=1)[:, _SUMMED - 1]) / np.sqrt(_SUMMED)


def interval(added: np.ndarray, variance: np.ndarray, multiplier: np.ndarray | float) -> np.ndarray:
    """For a sum of counts, taken as log-normal."""
    width = multiplier * _log_deviation(variance / (added + 0.5) ** 2)
    return ((added + 0.5) * np.exp([-width, width]) - 0.5).clip(0)


def _log_deviation(relative_variance: np.ndarray) -> np.ndarray:
    return np.sqrt(np.log1p(relative_variance))


def _cross_products(
    values: np.ndarray, keys: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """For each group, the sum of the products of distinct values that share a key."""
    _, first, cluster = np.unique(
        keys.astype(np.int64) * count + groups, return_index=True, return_inverse=True
    )
    products = np.bincount(cluster, values) ** 2 - np.bincount(cluster, values**2)
    return np.bincount(groups[first], products, count).astype(float)
