"""The regressors that are known beforehand: seasons, holidays and covariates."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ztpdist.checks import check_choice
from ztpdist.data.time import Timeline

if TYPE_CHECKING:
    import pandas as pd

_HARMONICS = 3  # Of a long season. The drifts follow whatever is sharper.
_LONGEST_LISTED = 13  # A season of up to this many days or months has a slope for each.
_PIECES = 5  # Of the line that is fitted to a numeric covariate.


class Calendar(NamedTuple):
    """Regressors by series, part of the day, day and number. All series may share the first axis.

    Attributes:
        kinds: For each regressor, a number. Those of one kind share a prior. The constant's is 0.
    """

    values: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, blocks: Sequence[np.ndarray]) -> Calendar:
        """Each block is a kind, and lacks the leading axes along which it does not vary."""
        shape = np.broadcast_shapes((1, 1, 1), *(block.shape[:-1] for block in blocks))
        whole = [np.broadcast_to(block, (*shape, block.shape[-1])) for block in blocks]
        kinds = np.repeat(np.arange(len(blocks)), [block.shape[-1] for block in blocks])
        return cls(np.concatenate(whole, axis=3, dtype=np.float32), kinds)

    def shared(self) -> Calendar:
        return Calendar(self.values.mean(axis=0, keepdims=True), self.kinds)

    def of_rows(self, count: int) -> Callable[[slice], np.ndarray]:
        """For a matrix whose rows run over the series, and within them over the parts."""
        flat = self.values.reshape(-1, *self.values.shape[2:])
        return lambda rows: flat[np.arange(count)[rows] % len(flat)]


class Regressors(NamedTuple):
    """Blocks for a `Calendar`.

    Attributes:
        short: By day: the constant, the weekdays or months, and the holidays.
        long: By day: the waves of the year.
        covariates: By series, day and step of the day.
    """

    short: list[np.ndarray]
    long: list[np.ndarray]
    covariates: list[np.ndarray]

    @classmethod
    def of(
        cls, timeline: Timeline, holidays: np.ndarray, covariates: pd.DataFrame | None
    ) -> Regressors:
        """`covariates` has a row for each step, either once or for each series in turn."""
        days = np.arange(timeline.days)
        short, long = [np.ones((len(days), 1))], []
        for period in (steps / timeline.day for steps in timeline.seasons):
            if 1 < period <= min(_LONGEST_LISTED, len(days)) and period == int(period):
                short.append(np.eye(int(period))[days % int(period)] - 1 / period)
            elif 2 * _HARMONICS < period <= 2 * len(days):
                orders = np.arange(1, _HARMONICS + 1)
                waves = np.exp(2j * np.pi * np.outer(days, orders) / period) / orders
                long += [np.hstack([w.real, w.imag]) for w in (waves[:, :1], waves[:, 1:])]
        if holidays.any():
            short.append(holidays[:, None].astype(float))
        blocks = [] if covariates is None else [_basis(c) for _, c in covariates.items()]
        shape = (-1, timeline.days, timeline.day)
        return cls(short, long, [b.reshape(*shape, b.shape[1]) for b in blocks if b.size])

    def of_series(self, series: np.ndarray | slice) -> Regressors:
        return self._replace(covariates=[c[series] if len(c) > 1 else c for c in self.covariates])

    def pooled(self) -> Regressors:
        """For sums of series."""
        return self._replace(covariates=[c.mean(axis=0, keepdims=True) for c in self.covariates])


def holiday_days(timeline: Timeline, code: str | None) -> np.ndarray:
    """True for the days that are public holidays in a country or region, such as "DE-NW"."""
    if code is None:
        return np.zeros(timeline.days, bool)
    import holidays

    if timeline.times is None:
        raise ValueError("holidays need a time mode whose labels are dates.")
    country, _, region = str(code).strip().upper().partition("-")
    regions = holidays.list_supported_countries()
    check_choice("country", country, regions)
    if region:
        region = {name.upper(): name for name in regions[country]}.get(region, region)
        check_choice(f"region of {country}", region, regions[country])
    days = timeline.times.astype("datetime64[D]")
    years = np.unique(days[timeline.labelled].astype("datetime64[Y]")).astype(int) + 1970
    dates = holidays.country_holidays(country, region or None, years.tolist())
    own = np.isin(days, np.array(list(dates), "datetime64[D]")) & (timeline.days_covered <= 1)
    return own.reshape(timeline.days, -1).any(axis=1)


def _basis(column: pd.Series) -> np.ndarray:
    """A broken line for numbers, and a slope for each word. A gap counts as the mean."""
    import pandas as pd

    known = column.notna().to_numpy()
    if column.dtype.kind in "iuf" and column.nunique() > 2:
        values = ((column - column.mean()) / column.std()).to_numpy(float)
        low, high = np.quantile(np.unique(values[known]), [0.02, 0.98])
        knots = np.linspace(low, high, _PIECES + 1)
        basis = values[:, None].clip(knots[:-1], knots[1:])
    else:
        basis = pd.get_dummies(column).to_numpy(float)
    return np.where(known[:, None], basis - basis[known].sum(axis=0) / max(known.sum(), 1), 0)
