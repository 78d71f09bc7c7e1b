"""The totals of counts that are lost one by one, and how sure they are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ztpdist.checks import require_memory, tails
from ztpdist.data.blanks import Blanks
from ztpdist.data.cells import sums_by
from ztpdist.data.labels import Labels
from ztpdist.results.cp_fit import CPFit
from ztpdist.results.imputation import Imputation

_MOST_LOST = 0.99  # Beyond this, a bound says nothing, and a total would be infinite.
_BARELY_IDENTIFIED = 1.1  # The highest share's total over the fitted one, from which it is noted.


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainImputation(Imputation):
    """For counts that are lost one by one.

    Attributes:
        variances: Of each true count.
        parameters: How many each slice has.
        drift: The relative variance that all the lost cells' rates share.
        share: The fitted share of lost cells, and `share_bound` the fit's bound on it.
        at_risk: True for the known cells that could have been lost.
    """

    variances: np.ndarray
    parameters: int
    drift: float
    share: float
    share_bound: tuple[float, float] | None
    at_risk: np.ndarray

    @classmethod
    def of(cls, fit: CPFit) -> PlainImputation:
        require_memory(100 * fit.data.size, f"Totals over a tensor of shape {fit.shape}")
        expected, counts = fit.dense_expected(), fit.data.to_numpy()
        cells, lost = fit.data.with_rest_listed(), np.zeros(fit.shape)
        lost[*cells.coords] = fit.chance_lost(cells)
        at_risk = ~np.isnan(counts) & (expected > 0)
        if cells.trusted is not None:
            at_risk[*cells.coords] &= ~cells.trusted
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
            share=fit.false_share,
            share_bound=fit.share_bound,
            at_risk=at_risk,
        )

    def _interval(self, groups: np.ndarray, added: np.ndarray, level: float) -> np.ndarray:
        """It reaches at least to what would be added if the highest share were the true one."""
        low, high = super()._interval(groups, added, level)
        if (highest := highest_share(self.share, self.share_bound, level)) > self.share:
            risked = np.where(self.at_risk, groups, -1)
            cells, zeros, counted = (
                sums_by(risked, values, len(added)) for values in (1, self.counts == 0, self.counts)
            )
            own = np.minimum(highest, zeros / cells.clip(1))  # A group can lose only its zeros.
            blank = sums_by(np.where(self.at_risk, -1, groups), self.added, len(added))
            most = counted * own / (1 - own) + blank * (1 - self.share) / (1 - highest)
            high = np.maximum(high, most)
        return np.array([low, high])

    def _doubts(self, observed: np.ndarray) -> list[tuple[str, np.ndarray]]:
        unsure = barely_identified(self.share, self.share_bound)
        note = "the share of lost cells is barely identified", self.at_risk & (self.counts == 0)
        return super()._doubts(observed) + ([note] if unsure else [])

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


def highest_share(share: float, bound: tuple[float, float] | None, level: float = 0.9) -> float:
    """The greatest share of lost cells that the counts allow, at an interval's upper end."""
    most, error = bound or (0.0, 0.0)
    return max(min(most + ndtri(tails(level)[1]) * error, _MOST_LOST), share)


def barely_identified(share: float, bound: tuple[float, float] | None) -> bool:
    return (1 - share) / (1 - highest_share(share, bound)) > _BARELY_IDENTIFIED


def shared_variance(fit: CPFit) -> float:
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
