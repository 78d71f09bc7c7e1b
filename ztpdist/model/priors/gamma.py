"""The default prior: each entry x of a factor has a gamma distribution about its column's mean.

    penalty = strength x sum over the entries of (x / mean - log(x / mean) - 1)

That is minus the log-density of log x, up to a constant, for a gamma whose shape is `strength`. In
effect each entry has that many more counts, which favour an even column.
"""

from dataclasses import dataclass

import numpy as np

from ztpdist.model.priors import PRIORS, Penalty, Prior, column_means


class Gamma(Prior):
    """About each column's own mean, so the terms x / mean - 1 cancel."""

    def penalty(self, stack: np.ndarray, logs: np.ndarray, sizes: np.ndarray) -> Penalty:
        means = column_means(stack, sizes)
        value = self.strength * (sizes @ np.log(means).sum(axis=1) - logs.sum())
        return Penalty(value, (self.strength / means).repeat(sizes, axis=0), -self.strength)

    def curvature(self, stack: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        means = column_means(stack, sizes).repeat(sizes, axis=0)
        return self.strength * np.maximum(stack / means, 1)


@dataclass(frozen=True, eq=False)
class UnevenGamma(Gamma):
    """With its own added `counts` for each entry, about `strength`. For the bootstrap."""

    counts: np.ndarray

    def penalty(self, stack: np.ndarray, logs: np.ndarray, sizes: np.ndarray) -> Penalty:
        means, added = column_means(stack, sizes), column_means(self.counts, sizes)
        value = sizes @ (added * np.log(means)).sum(axis=1) - np.vdot(self.counts, logs)
        return Penalty(value, (added / means).repeat(sizes, axis=0), -self.counts)


@dataclass(frozen=True, eq=False)
class AnchoredGamma(Prior):
    """About given `means`, one for each entry. For new rows beside factors that are fixed."""

    means: np.ndarray

    def penalty(self, stack: np.ndarray, logs: np.ndarray, sizes: np.ndarray) -> Penalty:
        value = self.strength * np.sum(stack / self.means - logs + np.log(self.means) - 1)
        return Penalty(value, self.strength / self.means, -self.strength)


PRIORS.add("gamma", Gamma)
