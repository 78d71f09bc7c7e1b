"""Each series' own drifting level: how far it lies above or below an expectation, gaps included."""

import math
from functools import partial

import numpy as np
from scipy import fft

from ztpdist.engine.placement import Placement

_SERIES_TOGETHER = 128  # Their covariance is learnt. More would cost more for each cell.
_FEWEST_SHARERS = 16
_ROUNDS, _STEPS = 4, 10
_FURTHEST = 10.0  # From the expectation, as a logarithm.
_MEMORY, _LONGEST_MEMORY = 1 / 30, 4  # Of the median level: a share of the record, and cycles.


def median_level(counts: np.ndarray, weights: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A weighted running median of whole cycles, which follows a step and ignores a festival.

    The arrays have the shape (series, cycles, steps in a cycle), here and below.
    """
    observed, due = (np.sum(weights * a, axis=2, dtype=float) for a in (counts, expected))
    cycles, level = observed.shape[1], np.ones(observed.shape)
    lags, memory = np.abs(np.arange(-cycles, cycles)), np.clip(_MEMORY * cycles, 1, _LONGEST_MEMORY)
    kernel = fft.rfft(fft.ifftshift((1 + lags / (2 * memory)) ** -4.0))
    seen = weights.mean(axis=2)
    for _ in range(5):
        mean = due * level
        trust = (
            seen / (np.abs(observed - mean) + 0.04 * mean + np.sqrt(mean) + 0.5) * np.sqrt(level)
        )
        pair = fft.irfft(fft.rfft([trust * observed, trust * due], 2 * cycles) * kernel)[
            ..., :cycles
        ]
        level = (pair[0].clip(0) + 0.05) / (pair[1].clip(0) + 0.05)
    return level[:, :, None]


def shared_level(counts: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """What makes the expected totals meet the counted ones, at each step, over the series that
    share a label. The arrays have an axis for each series mode, and then one for time."""
    modes, level = range(counts.ndim - 1), np.ones(counts.shape)
    for mode in modes:
        members = tuple(n for n in modes if n != mode or len(modes) == 1)
        if math.prod(counts.shape[n] for n in members) >= _FEWEST_SHARERS:
            observed, due = (a.sum(members, keepdims=True) for a in (counts, expected * level))
            # Only as far as the totals differ by more than Poisson's noise.
            excess = np.minimum(((observed - due) ** 2 - due) / (due + 5) ** 2, 4)
            prior = max(np.square(due / (due + 5)).sum(), 1) / max(excess.sum(), 1e-9)
            level *= (observed + prior) / (due + prior)
    return level


def smooth_level(
    counts: np.ndarray,
    weights: np.ndarray,
    expected: np.ndarray,
    period: float,
    placement: Placement,
) -> np.ndarray:
    """The mean of a Gaussian process on the logarithm, whose spectrum is learnt from the data.

    `period` is a season's length in cycles, or 0.
    """
    parts = np.array_split(np.arange(len(counts)), -(-len(counts) // _SERIES_TOGETHER))
    tasks = [partial(_smooth, counts[p], weights[p], expected[p], period) for p in parts]
    return np.exp(np.concatenate(placement.run(tasks)))


class _Spectrum:
    """Coordinates in which the process is uncorrelated: principal components across the series,
    and cosines across and within the cycles. Neighbouring coordinates share a variance."""

    def __init__(self, residuals: np.ndarray, weights: np.ndarray, period: float) -> None:
        series, cycles, steps = residuals.shape
        weighted, flat = (a.reshape(series, -1) for a in (residuals * weights, weights))
        shared = flat @ flat.T
        covariance = weighted @ weighted.T / (shared + 0.02 * shared.mean() + 1e-9)
        self._across = np.linalg.eigh(covariance)[1][:, ::-1].copy()
        self._bands = [_octaves(series), _octaves(cycles), _octaves(steps)]
        if period:
            spacing = 2 * cycles / period
            off_peak = np.abs((np.arange(cycles) + spacing / 2) % spacing - spacing / 2)
            beyond = np.arange(cycles) > spacing / 2
            for band, width in ((100, 4 * (spacing > 16)), (101, 1.01)):
                self._bands[1][beyond & (off_peak < width)] = band
            self._bands[1] = np.unique(self._bands[1], return_inverse=True)[1]
        self._members = [np.eye(band.max() + 1, dtype=np.float32)[band] for band in self._bands]

    def of(self, cells: np.ndarray) -> np.ndarray:
        mixed = (self._across.T @ cells.reshape(len(cells), -1)).reshape(cells.shape)
        return fft.dctn(mixed, axes=self._axes(cells), norm="ortho", overwrite_x=True)

    def cells(self, coordinates: np.ndarray) -> np.ndarray:
        mixed = fft.idctn(coordinates, axes=self._axes(coordinates), norm="ortho")
        return (self._across @ mixed.reshape(len(mixed), -1)).reshape(mixed.shape)

    def pooled(self, coordinates: np.ndarray) -> np.ndarray:
        for members in self._members:
            coordinates = np.tensordot(coordinates, members, (0, 0))
        return coordinates

    def spread(self, bands: np.ndarray) -> np.ndarray:
        for axis in (2, 1, 0):
            bands = bands.take(self._bands[axis], axis)
        return bands

    def solve(
        self,
        deviations: np.ndarray,
        precision: np.ndarray,
        right: np.ndarray,
        start: np.ndarray,
        steps: int,
    ) -> np.ndarray:
        """Conjugate gradients, in units of the prior's deviations. Stopping early only shrinks."""

        def apply(vector: np.ndarray) -> np.ndarray:
            return vector + deviations * self.of(precision * self.cells(deviations * vector))

        inverse = 1 / (1 + deviations**2 * precision.mean())
        solution, residual = start.copy(), right - apply(start)
        direction, size = np.zeros_like(start), 1.0
        for _ in range(steps):
            guided, last = inverse * residual, size
            if not (size := float(np.vdot(residual, guided))) > 1e-5 * residual.size:
                break
            direction = guided + size / last * direction
            moved = apply(direction)
            length = size / float(np.vdot(direction, moved))
            solution += length * direction
            residual -= length * moved
        return solution

    @staticmethod
    def _axes(array: np.ndarray) -> tuple[int, ...]:
        return (1, 2) if array.shape[2] > 1 else (1,)


def _smooth(
    counts: np.ndarray, weights: np.ndarray, expected: np.ndarray, period: float
) -> np.ndarray:
    """Penalised quasi-likelihood, with MacKay's updates of the variances."""
    cycles = counts.shape[1]
    padding = (0, 0), (0, fft.next_fast_len(cycles, real=True) - cycles), (0, 0)
    counts, weights, expected = (
        np.pad(a.astype(np.float32), padding) for a in (counts, weights, expected)
    )
    if not weights.any():
        return np.zeros(counts[:, :cycles].shape, np.float32)
    expected = expected.clip(1e-4, 1e15)
    level = np.log((counts + 3) / (expected + 3)) * (weights > 0)
    clear = weights * expected / (expected + 30)
    scale = _scales(level**2 - expected / (expected + 3) ** 2, clear)
    spectrum, target = _Spectrum(level / scale, clear, period), level / scale
    white = max(float(np.vdot(clear, target**2) / clear.sum()), 1e-3)
    precision = weights / (1 / (expected * scale**2) + white)
    sizes, typical = spectrum.pooled(np.ones_like(counts)), float(precision.mean())
    power = spectrum.pooled(spectrum.of(precision * target) ** 2) / sizes / typical
    variances, white = np.maximum(power - 1, 0.1) / (2 * typical), 0.3 * white
    signs = np.random.default_rng(0).integers(0, 2, counts.shape).astype(np.float32) * 2 - 1
    coordinates, probe = np.zeros_like(counts), signs / 2

    for remaining in range(_ROUNDS, -1, -1):
        deviations = spectrum.spread(np.sqrt(variances))
        right, steps = (
            deviations * spectrum.of(precision * target),
            _STEPS * (1 if remaining else 2),
        )
        solution = spectrum.solve(deviations, precision, right, coordinates / deviations, steps)
        coordinates = solution * deviations
        level = (spectrum.cells(coordinates) * scale).clip(-_FURTHEST, _FURTHEST)
        if not remaining:
            break
        probe = spectrum.solve(deviations, precision, signs, probe, _STEPS)
        learnt = np.maximum(sizes - spectrum.pooled(signs * probe), 1e-3 * sizes)
        variances *= ((spectrum.pooled(solution**2) + 1) / (learnt + 1)).clip(0.1, 10)

        mean = expected * np.exp(level)
        excess = (counts - mean) / (mean + 3)
        # Far above its mean, a count would make Newton's step overshoot.
        excess = (np.minimum(excess, 1) + np.log(excess.clip(1))) * (1 + 3 / mean) / scale
        noise, left = 1 / (mean * scale**2), max(1 - learnt.sum() / weights.sum(), 0.1)
        precision = weights / (noise + white)
        ratio = np.vdot(precision, excess**2 / (noise + white)) / precision.sum() / left
        white *= float(np.clip(ratio, 0.3, 3)) ** 1.5
        precision, target = weights / (noise + white), level / scale + excess
    return level[:, :cycles]


def _scales(variances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How much more than usual each series varies, and each step of the cycle."""
    usual = max(float(np.vdot(weights, variances) / weights.sum()), 1e-3)
    relative = weights * np.minimum(variances / usual, 25)
    by_series, by_step = (
        ((relative.sum(axes, keepdims=True) + 20) / (weights.sum(axes, keepdims=True) + 20)).clip(
            0.2
        )
        for axes in ((1, 2), (0, 1))
    )
    return np.sqrt(by_series * by_step)


def _octaves(size: int) -> np.ndarray:
    return np.frexp(np.arange(size))[1].astype(int)
