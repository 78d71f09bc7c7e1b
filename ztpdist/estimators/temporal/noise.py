"""How a sound count varies about its mean, and how often one is lost on its own.

count = 0                                     with the chance `share`
count ~ NegativeBinomial(mean, dispersion)    otherwise, and now and then with far more of it
dispersion = spread x the levels' own variance + burstiness / mean
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import kl_div

_WILD_SHARE, _WILD_DISPERSION = 0.03, 10.0  # Festivals and storms: one day in a month.
_LEAST_DISPERSION = 0.003  # A grid of levels cannot tell counts apart by less.
LEAST_SHARE = 0.02  # Fewer lone losses are each listed as an outage.
_SIGNIFICANT = 3.5  # Standard errors. A share that is less sure than this would invent counts.
_LEAST_LOG = -80  # Single precision holds no smaller chance, except slowly.
_AT_ZERO = 2 * np.pi * (1 / 6 + 1 / 42) - 1
_SIZE = 10  # Above this count, a deviance weighs an error by its share of the count.
_SAMPLE = 12_000
_STEPS = 5


def chance(counts: np.ndarray, mean: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
    """Of these counts, where none is lost. `mean` may have more axes than the others.

    The negative binomial is taken about its peak, where the mean is the count. That needs no
    large logarithms, so the precision of `mean` serves, even if it is single.
    """
    n, dispersion = (np.asarray(array, mean.dtype) for array in (counts, dispersion))
    total, root = np.zeros((), mean.dtype), _stirling(n)
    mean, least = mean.clip(1e-9, 1e18), n.clip(1e-9)
    for weight, wide in ((1 - _WILD_SHARE, 1), (_WILD_SHARE, _WILD_DISPERSION)):
        size = 1 / (np.minimum(wide * dispersion, dispersion + 1) + _LEAST_DISPERSION)
        both = n + size
        peak = weight * size / both * np.sqrt(_stirling(both) / (root * _stirling(size)))
        ratio = both / (mean + size)
        logs = size * np.log(ratio) + n * np.log(ratio * mean / least)
        total = total + peak * np.exp(logs.clip(_LEAST_LOG, 0))
    return total


def _stirling(x: np.ndarray) -> np.ndarray:
    """The square of x! over (x / e)^x. From 0.3 up it is right to 0.3%, and at 0 exactly."""
    return 2 * np.pi * (x + 1 / 6 + 1 / (72 * x + 42)) - (x == 0) * x.dtype.type(_AT_ZERO)


def deviance(counts: np.ndarray, mean: np.ndarray) -> float:
    """How far off a prediction is, by the negative binomial. Poisson's sees only large counts."""
    own, whole = (kl_div(counts + n, mean + n + 1e-9, dtype=float).sum() for n in (0, _SIZE))
    return float(own - whole)


@dataclass(frozen=True)
class Noise:
    """Maximum likelihood estimates, from predictions that did not see their own counts.

    Attributes:
        scale: What the predictions are multiplied by to be means.
        trial: The estimate of the share, even where it is too small or unsure to be used.
        variance: The relative variance of all that lone losses hide.
    """

    scale: float = 1.0
    spread: float = 1.0
    burstiness: float = 0.1
    share: float = 0.0
    trial: float = field(default=0.1, repr=False)
    variance: float = 0.0

    def dispersion(self, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        return self.spread * variance + self.burstiness / (mean + 0.05)

    def refitted(self, cells: list[np.ndarray], used: np.ndarray, share: float | None) -> Noise:
        """`cells` has the counts, their predictions, the levels' variances, and whether each can be
        lost. The `share` is estimated unless it is given."""
        at = np.flatnonzero(used)
        if len(at) > _SAMPLE:
            at = np.random.default_rng(0).choice(at, _SAMPLE, replace=False, shuffle=False)
        sample = [a[np.unravel_index(at, used.shape)].astype(float) for a in cells]
        if share is None and np.mean(np.append(sample[0], 1) == 0) > LEAST_SHARE:
            found, covariance = replace(self, share=self.trial)._maximised(sample, free=4)
            if found.share > max(LEAST_SHARE, _SIGNIFICANT * np.sqrt(covariance[3, 3])):
                slopes = np.array([1, 0, 0, 1 / found.share])
                return replace(found, trial=found.share, variance=slopes @ covariance @ slopes)
        return replace(self, share=share or 0.0, variance=0.0)._maximised(sample, free=3)[0]

    def by_series(self, cells: list[np.ndarray], used: np.ndarray) -> tuple[np.ndarray, bool]:
        """Each series' own share, as far as they differ beyond chance, and whether they do."""
        counts, predicted, variance, at_risk = cells
        mean = self.scale * predicted + 1e-9
        visible = (1 - chance(np.zeros(()), mean, self.dispersion(mean, variance))) * (
            used & at_risk
        )
        information = visible / (1 - (1 - self.share) * visible)
        total = (information * visible).sum(axis=1) + 1e-9
        own = 1 - (information * (counts > 0)).sum(axis=1) / total
        error = (1 - self.share) / total
        between = np.average((own - self.share) ** 2 - error, weights=total)
        if between < (0.1 * self.share) ** 2 + _SIGNIFICANT * np.sqrt(2 * len(own)) / total.sum():
            return np.full(len(own), self.share), False
        return (self.share + between / (between + error) * (own - self.share)).clip(0, 0.99), True

    def _maximised(self, cells: list[np.ndarray], free: int) -> tuple[Noise, np.ndarray]:
        """By the method of Berndt, Hall, Hall and Hausman. Also the estimates' covariance."""
        counts, predicted, variance, at_risk = cells

        def at(point: np.ndarray) -> Noise:
            scale, spread, burstiness = np.exp(point[:3])
            return replace(
                self, scale=scale, spread=spread, burstiness=burstiness, share=float(point[3])
            )

        def logs(point: np.ndarray) -> np.ndarray:
            noise, lost = at(point), point[3] * at_risk
            mean = noise.scale * predicted + 1e-9
            sound = chance(counts, mean, noise.dispersion(mean, variance))
            return np.log((1 - lost) * sound + lost * (counts == 0) + 1e-9 / (counts + 1))

        point = np.append(np.log([self.scale, self.spread, self.burstiness]), self.share)
        here = logs(point)
        for _ in range(_STEPS):
            scores = (
                np.array([logs(point + step) - here for step in 1e-5 * np.eye(4)[:free]]) / 1e-5
            )
            covariance = np.linalg.inv(scores @ scores.T + np.eye(free))
            step = np.append(covariance @ scores.sum(axis=1), 0)[:4]
            if step[:free] @ scores.sum(axis=1) < 0.5:
                break
            for length in np.array([1, 0.3, 0.1]) / max(np.abs(step).max() / 1.5, 1):
                trial = (point + length * step).clip([-3, -4, -6, 0], [3, 6, 12, 0.99])
                if (there := logs(trial)).sum() > here.sum():
                    point, here = trial, there
                    break
        return at(point), covariance
