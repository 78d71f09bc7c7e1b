"""The default prior."""

import numpy as np

from ztpdist.model.priors import PRIORS, Penalty, Prior, column_means


class Gamma(Prior):
    """Each entry has a gamma distribution about its column's mean.

    `strength` is the gamma's shape: in effect, that many counts that favour an even column.
    """

    def penalty(self, stack: np.ndarray, logs: np.ndarray, sizes: np.ndarray) -> Penalty:
        means = column_means(stack, sizes)
        value = self.strength * (sizes @ np.log(means).sum(axis=1) - logs.sum())
        return Penalty(value, np.repeat(self.strength / means, sizes, axis=0), -self.strength)

    def curvature(self, stack: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        means = np.repeat(column_means(stack, sizes), sizes, axis=0)
        return self.strength * np.maximum(stack / means, 1)


PRIORS.add("gamma", Gamma)
