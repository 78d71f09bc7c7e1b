"""The totals of counts that are lost one by one, and how sure they are."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from ztpdist.checks import require_memory, tails
from ztpdist.data.blanks import Blanks
from ztpdist.data.labels import Labels
from ztpdist.results.imputation import Imputation

if TYPE_CHECKING:
    from ztpdist.results.fit import Fit


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainImputation(Imputation):
    """For counts that are lost one by one.

    Attributes:
        variances: Of each true count.
        parameters: How many each slice has.
        drift: The relative variance that all the lost cells' rates share.
    """

    variances: np.ndarray
    parameters: int
    drift: float

    @classmethod
    def of(cls, fit: Fit) -> PlainImputation:
        require_memory(100 * fit.data.size, f"Totals over a tensor of shape {fit.shape}")
        expected, counts = fit.dense_expected(), fit.data.to_numpy()
        cells, lost = fit.data.with_rest_listed(), np.zeros(fit.shape)
        lost[*cells.coords] = fit.chance_lost(cells)
        return cls(
            labels=fit.labels or Labels.default(fit.shape),
            labelled=fit.labels is not None,
            counts=counts,
            blanks=Blanks.of(counts, fit.data.partial),
            expected=expected,
            lost=lost,
            variances=expected * (1 + fit.overdispersion(expected)),
            parameters=fit.rank,
            drift=shared_variance(fit),
        )

    def _spread(self, groups: np.ndarray, count: int, level: float) -> tuple[np.ndarray, float]:
        groups = np.where(groups < 0, count, groups)

        def sums(values: np.ndarray) -> np.ndarray:
            return np.bincount(groups.ravel(), np.nan_to_num(values).ravel(), count + 1)

        chance, mean = self.missing, self.expected
        variance = sums(chance * self.variances + self.doubt**2)
        variance += self.drift * sums(self.lost * mean) ** 2
        # Each slice's own level moves all that is added in it together.
        information = np.nan_to_num((1 - chance) * mean**2 / self.variances.clip(1e-300))
        for mode, size in enumerate(mean.shape):
            others = tuple(n for n in range(mean.ndim) if n != mode)
            along = np.arange(size).reshape([-1 if n == mode else 1 for n in range(mean.ndim)])
            keys, part = np.unique(groups * size + along, return_inverse=True)
            added, due = (np.bincount(part.ravel(), a.ravel()) for a in (self.added, information))
            whole = information.sum(others)[keys % size] + 1
            free = 1 + (self.parameters - 1) * (1 - due / whole)  # A part of a slice is less sure.
            variance += np.bincount(keys // size, added**2 * free / whole, count + 1)
        return variance[:-1], ndtri(tails(level)[1])


def shared_variance(fit: Fit) -> float:
    """The relative variance of all that lone false zeros hide, from doubt about their share."""
    share = fit.false_share
    if share < 1e-5:
        return 0.0
    cells = fit.data.with_rest_listed()
    expected, lost = fit.expected(cells), fit.chance_lost(cells)
    # Scores for the log odds of the share, and for the log of a factor on all the rates.
    by_scale = (cells.values - expected) / (1 + fit.overdispersion(expected)) * (1 - lost)
    scores = np.array([lost - share, by_scale])[:, expected > 0]
    gain = np.array([1 - share, 1])
    return float(min(gain @ np.linalg.solve(scores @ scores.T + 1e-6 * np.eye(2), gain), 3))
