"""The expected counts and the regimes of some series, each fitted in turn given the other."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ztpdist.data.cells import last_where
from ztpdist.engine.kernel.kalman import MEMORIES
from ztpdist.engine.placement import Threads
from ztpdist.estimators.temporal.calendar import Regressors
from ztpdist.estimators.temporal.expectation import Expectation
from ztpdist.estimators.temporal.hidden_chain import HiddenChain
from ztpdist.estimators.temporal.noise import Noise, chance
from ztpdist.estimators.temporal.regimes import POSSIBLE, REGIMES, Evidence
from ztpdist.estimators.temporal.series import Series, far_out
from ztpdist.model.dropouts.independent import chance_lost

_POOLED_DAYS = 10
_SETTLED = 0.002  # The share of the cells that may still change sides.
_USUAL_DISPERSION = 0.05  # A guess of about 20% a count, which stands if no fault is sought.
_PASSES = 3  # Updates of the daily variances in each round.

# How far each drift moves a level from day to day. Most of the quickest is taken as noise instead.
_MOVES = (1 - np.exp(-2 / np.array(MEMORIES))) * [0.25, 1, 1]


class FaultModel:
    """`share` is that of the cells which are lost one by one, or None to estimate it.

    Attributes:
        chances: For each regime's name, its probability at each step.
        lone: For each zero, the probability that it was lost on its own.
        weights: How far each cell counts in the fit.
        dispersion: That of a usual large count about its prediction.
    """

    def __init__(
        self,
        series: Series,
        groupings: Sequence[np.ndarray],
        regressors: Regressors,
        share: float | None,
        threads: Threads,
    ) -> None:
        self.series, self._share = series, share
        self.noise, self._daily_noise = Noise(), Noise()
        self.chances: dict[str, np.ndarray] = {}
        self.lone = np.zeros(series.counts.shape, np.float32)
        self.uneven = False
        self.dispersion = _USUAL_DISPERSION
        self._sway: np.ndarray | float = 1.0
        self._counts, self._rounds = series.counts, 0
        self.weights = (series.usable & ~far_out(series)).astype(np.float32)
        self.expectation = Expectation(
            series.counts, self.weights, series.exposure * ~series.closed, groupings, regressors
        )
        self._chains = [HiddenChain(len(series.counts), threads) for _ in range(2)]

    def refit(self) -> None:
        self.expectation.update(self._counts, self.weights * self._sway, _PASSES)

    def settle(self, most_rounds: int) -> None:
        """Fit and judge in turn, until the same cells are left out twice running."""
        for _ in range(most_rounds):
            before = self.weights
            self.refit()
            self.judge()
            if self._rounds > 1 and np.mean(np.abs(self.weights - before) > 0.5) < _SETTLED:
                return

    def left_out(self) -> tuple[np.ndarray, np.ndarray]:
        """The daily sums of the sound counts, and what each was expected to be without itself."""
        series, expectation, daily = self.series, self.expectation, self.expectation.daily
        predicted = np.exp((daily.offset + daily.posterior.left_out()[0]).clip(-40, 40))
        predicted *= series.daily(expectation.shares() * series.exposure * self.weights)
        return series.daily(self._counts * self.weights), predicted

    def rates(self) -> np.ndarray:
        """A level is a median, so a prediction is scaled to be right on average (Duan 1983)."""
        series, expectation, (counts, predicted) = self.series, self.expectation, self.left_out()
        # Each day has a like say, or the few largest would have it all.
        say = 1 / (predicted + predicted.mean(axis=1, keepdims=True) + 1)
        own = np.array([(counts * say).sum(axis=1), (predicted * say).sum(axis=1)])
        overall = own @ (predicted.mean(axis=1) + 1) + 1  # Large series matter most to a total.
        pooled = overall[0] / overall[1]
        scale = (own[0] + _POOLED_DAYS * pooled) / (own[1] + _POOLED_DAYS)
        unseen = 1 - expectation.seen * (series.day > 1)
        return expectation.rates() * series.by_step(scale[:, None] ** unseen).astype(np.float32)

    def judge(self) -> None:
        """Find the regimes by day, and then by step at the level that each day has."""
        series, daily = self.series, self.expectation.daily
        by_day, by_step = self._chains
        shares = self.expectation.shares() * series.exposure
        reference = np.exp((daily.offset + daily.posterior.regressed).clip(-40, 40))
        predicted = np.exp((daily.offset + daily.posterior.left_out()[0]).clip(-40, 40))
        seen, drift = self.expectation.seen, daily.own.drift
        variance = daily.variance + daily.peers.variance + self.expectation.partly * (seen > 1e-6)

        if series.day == 1:
            lost = self._refit_noise(predicted * shares, variance)
            sums = series.counts, series.judged, series.blank, series.closed, reference * shares
            noise = self.noise
        else:
            # What is at fault for part of a day is left out. A whole day is judged afresh.
            whole = series.by_step(series.daily(self.weights * series.counts) == 0)
            weights = series.judged * np.where(whole, 1, self.weights)
            counts, exposure = series.daily(series.counts * weights), series.daily(shares * weights)
            known, blank = exposure > 0, series.daily(series.blank) > 0
            closed = series.daily(series.closed) == series.day
            exposure = np.where(
                known, exposure, series.daily(shares * (~series.closed | series.by_step(closed)))
            )
            lost, sums = 0 * exposure, (counts, known, blank & ~known, closed, reference * exposure)
            noise = self._daily_noise = self._daily_noise.refitted(
                [counts, predicted * exposure, variance, known], known & (seen > 1e-6), 0.0
            )
        dispersion = noise.dispersion(sums[-1] / reference * predicted, variance)
        evidence = partial(self._evidence, *sums[:-1], noise.scale * sums[-1], dispersion, lost, 1)
        by_day.infer(evidence, reference.shape[1], drift @ _MOVES)
        mean = series.by_step(reference * by_day.level) * shares
        self.chances = {name: series.by_step(p) for name, p in by_day.chances.items()}

        variance = series.by_step(variance + self.expectation.shocks())
        if series.day > 1:
            lost = self._refit_noise(mean, variance)
        mean = self.noise.scale * mean + 1e-9
        dispersion = self.noise.dispersion(mean, variance)
        self.dispersion = self.noise.spread * float(np.mean(variance))
        if series.day > 1:
            cells = series.counts, series.judged, series.blank, series.closed, mean
            evidence = partial(self._evidence, *cells, dispersion, lost, series.day)
            by_step.infer(evidence, mean.shape[1], None)
            rest = 1 - sum(p for name, p in by_step.chances.items() if not REGIMES[name].by_day)
            for name, chances in by_step.chances.items():
                self.chances[name] = self.chances[name] * rest if REGIMES[name].by_day else chances
        self._weigh(mean, dispersion, lost)
        self._rounds += 1

    def _weigh(self, mean: np.ndarray, dispersion: np.ndarray, lost: np.ndarray) -> None:
        """Keep the faults out of the next fit. A late report counts for its own step alone."""
        series = self.series
        for name, chances in self.chances.items():
            if not (series.single or REGIMES[name].shared):
                chances[:] = 0
        faulty = reduce(np.add, self.chances.values())
        zeros = series.judged & (series.counts == 0) & (lost > 0)
        true_zero = chance(0 * mean[zeros], mean[zeros], dispersion[zeros])
        self.lone[zeros] = chance_lost(lost[zeros], true_zero) * (1 - faulty[zeros])
        self.lone[~zeros] = 0
        # Were such a zero true, it would be the dispersion's doing, and say little of the level.
        self._sway = 1 / (1 + self.lone * dispersion * mean) if zeros.any() else 1.0
        late = self.chances["late"] > 0.5
        reports = late & (series.counts > 0)
        self._counts = series.counts
        if reports.any():
            owed, last = np.cumsum(mean * late, axis=1, dtype=float), last_where(reports)
            owed -= np.where(last < 0, 0, np.take_along_axis(owed, last, axis=1))
            self._counts = np.where(reports, series.counts * mean / owed.clip(1e-9), series.counts)
        sound = series.usable & ((faulty < POSSIBLE) | ~series.judged | reports)
        self.weights = sound * (1 - self.lone)

    def _refit_noise(self, predicted: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Return each cell's chance of being lost on its own."""
        series = self.series
        zero = series.counts == 0
        if self._rounds:
            used = (self.weights + self.lone > 0) & (self._counts == series.counts)
        else:  # Until the runs are known, each gives only its first zero.
            used = ((self.weights > 0) | zero) & ~np.roll(zero, 1, axis=1)
        used = used & series.judged
        cells = [series.counts, predicted, variance, series.at_risk]
        self.noise = self.noise.refitted(cells, used, self._share)
        shares = np.full(len(zero), self.noise.share)
        if self.noise.share and self._share is None:
            shares, self.uneven = self.noise.by_series(cells, used)
        return (shares[:, None] * series.at_risk).astype(np.float32)

    def _evidence(
        self,
        counts: np.ndarray,
        known: np.ndarray,
        blank: np.ndarray,
        closed: np.ndarray,
        mean: np.ndarray,
        dispersion: np.ndarray,
        lost: np.ndarray,
        day: int,
        rows: slice,
        levels: np.ndarray,
    ) -> Evidence:
        counts, known, blank, closed, mean, dispersion, lost = (
            matrix[rows, :, None]
            for matrix in (counts, known, blank, closed, mean, dispersion, lost)
        )
        return Evidence(
            counts,
            known,
            blank | closed,
            closed,
            levels,
            mean.astype(np.float32) * levels,
            dispersion,
            lost,
            day,
            self.series.single,
        )
