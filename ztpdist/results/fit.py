"""A fitted CP model, and what it says about the zeros."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import tails
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.inputs import as_counts
from ztpdist.data.labels import Labels
from ztpdist.data.states import with_states
from ztpdist.engine.stopping import FitWarning
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.model.dropouts.independent import chance_lost
from ztpdist.model.likelihoods import Likelihood
from ztpdist.results.change import like_for_like
from ztpdist.results.estimate import Estimate
from ztpdist.results.factors import FittedModel
from ztpdist.results.imputation import Imputation
from ztpdist.results.plain_imputation import PlainImputation
from ztpdist.results.timed_imputation import TimedImputation
from ztpdist.tags import stored_as

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from distributed import Client

_LISTS_ZEROS_UP_TO = 2**24


@stored_as("fit")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimate):
    """A fitted non-negative CP model. Its rates are for one unit of exposure.

    Attributes:
        method: The likelihood that was fitted. After `auto`, the one that it chose.
        likelihood: The same as an object.
        parameters: That likelihood's, by name.
        share_estimated: Whether the fit looked for false zeros, or was told how many there are.
        share_bound: The greatest share of lost cells that the held-out counts allow, whatever
            their distribution, and its standard error.
        prior: The strength of the prior, or 0 for maximum likelihood.
        objective: The negative log-likelihood of the cells used, constants included.
        reference_objective: Its value at the `reference` given to `fit`.
        evaluations: How often it was evaluated, over all restarts.
        empty_slices: For each mode, the indices that had no usable cell.
        source: The data, or the way to read it chunk by chunk.
        structural: The impossible cells, stated or inferred. Their rate is 0.
        pair_levels: If each pair of labels has a level of its own, what multiplies the CP model.
            It has size 1 along the other modes.
        stability: The mean factor match score between this fit and the other restarts'.
        exact: False if the zeros were too many to visit.
    """

    model: CPModel
    method: str
    likelihood: Likelihood
    objective: float
    evaluations: int
    parameters: Mapping[str, float] = field(default_factory=dict)
    prior: float = 0.0
    share_estimated: bool = False
    share_bound: tuple[float, float] | None = None
    reference_objective: float | None = None
    empty_slices: tuple[np.ndarray, ...] = ()
    source: Counts | ChunkedCounts | None = None
    structural: Counts | None = None
    trials: Sequence[Mapping[str, Any]] = ()
    pair_levels: np.ndarray | None = None
    stability: float | None = None
    exact: bool = True

    @property
    def counts(self) -> Counts | None:
        """The data, unless it was read chunk by chunk."""
        return self.source if isinstance(self.source, Counts) else None

    @property
    def threshold(self) -> int:
        """Counts below this were left out."""
        return self.likelihood.threshold

    @property
    def weights(self) -> np.ndarray:
        """The total rate of each component, heaviest first."""
        return self._normalized[0]

    @property
    def factors(self) -> list[np.ndarray]:
        """A matrix for each mode, whose columns match `weights` and sum to 1."""
        return self._normalized[1]

    def to_xarray(self) -> xr.Dataset:
        """The factors with the counts' labels.

        Returns:
            `weights` and a `factor_<mode>` for each mode, along `component`, which counts from 1.
            If each pair of labels has a level of its own, `pair_level` has those.
        """
        return self._fitted.dataset(self.pair_levels)

    def transform(
        self, new: object, mode: str | int = 0, *, mask: object = None, exposure: object = None
    ) -> xr.DataArray:
        """Loadings for new labels of one mode, such as new samples, with the other factors fixed.

        Args:
            new: Counts with the same modes. If both have labels, they are matched by name.
            mode: The mode of the new labels, by name or axis.
            mask: True where a cell is used.
            exposure: What multiplies each cell's rate.

        Returns:
            New labels by components, on the scale of `factor_<mode> * weights`: the count that
            each component is expected to give. A label with no usable cell has NaN.
        """
        from ztpdist.results.transform import new_loadings

        counts = with_states(loaded(as_counts(new, mask)), exposure, None, None)
        return new_loadings(self._fitted, counts, mode, self.pair_levels, self.structural)

    def bootstrap(
        self,
        draws: int = 100,
        level: float = 0.9,
        *,
        seed: int = 0,
        threads: int | None = None,
        client: Client | None = None,
    ) -> xr.Dataset:
        """Intervals for the factors, from refits to random halves of the cells.

        The rank and the prior's strength stay as they are. A warning names any component that
        seldom comes back.

        Args:
            draws: How many refits.
            level: That of the intervals.
            seed: Fixes the halves.
            threads: All cores by default. The result does not depend on it.
            client: A Dask client to run the refits on. Nor does the result depend on that.

        Returns:
            `to_xarray`, with a `_low` and a `_high` for the weights and for each factor.
            `recurrence` is the share of the refits that found each component again.
        """
        from ztpdist.results.bootstrap import factor_intervals

        cells = self._modelled_cells
        if self.time:  # Its factors leave out the events.
            cells = cells.exposed(self._along_time.owners < 0)
        intervals = factor_intervals(self._fitted, cells, draws, level, seed, threads, client)
        return self.to_xarray().assign(intervals.data_vars).assign_attrs(draws=draws, level=level)

    @property
    def scores(self) -> pd.DataFrame:
        """Each model that the search tried, with its held-out negative log-likelihood."""
        import pandas as pd

        return pd.DataFrame(list(self.trials))

    @property
    def dispersion(self) -> float:
        """A count's variance is its mean plus this times its mean squared."""
        return self.parameters.get("dispersion", 0.0)

    @property
    def burstiness(self) -> float:
        """A count's variance is its mean times one more than this."""
        return self.parameters.get("burstiness", 0.0)

    @property
    def false_share(self) -> float:
        """The share of the known, possible cells whose counts were lost and recorded as zero.

        A truncated likelihood has no such parameter, so it comes from the shortfall in the total.
        """
        if self.threshold:
            return max(1 - self.data.total / self.total, 0.0)
        return self.lone_share

    @property
    def lone_share(self) -> float:
        """The likelihood's chance that a cell is lost on its own."""
        return self.likelihood.share_lost(self.likelihood.ordered(self.parameters))

    @property
    def total(self) -> float:
        """The sum of the expected counts over the known cells."""
        return float(self.slice_totals[0].sum())

    @cached_property
    def slice_totals(self) -> list[np.ndarray]:
        """For each mode, `total` slice by slice."""
        return self.slice_totals_of(self.model)

    def slice_totals_of(self, model: CPModel) -> list[np.ndarray]:
        """The same for another CP model of these cells, such as one of this one's components."""
        if not isinstance(self.source, ChunkedCounts) or self.source.all_known:
            return model.slice_totals(self.counts and self._modelled_cells)
        totals = [np.zeros(size) for size in self.shape]
        for region, chunk in self.source.chunks():
            parts = model.part(region).slice_totals(chunk)
            for total, span, part in zip(totals, region, parts, strict=True):
                total[span] += part
        return totals

    def false_zero_probability(self) -> Any:
        """For each zero, the probability that its count was lost. Other known cells have 0."""
        return self.imputation.false_zero_probability()

    def completed(self) -> Any:
        """The counts, with each zero and each unknown cell replaced by its expected true count.

        A cell with an exposure of 0 has 0, and one whose exposure is not known has NaN.
        """
        if message := self.unfounded():
            warnings.warn(message, FitWarning, stacklevel=2)
        return self.imputation.completed()

    def events(self, level: float = 0.9) -> pd.DataFrame:
        """Everything that the model along time decided, the largest first.

        Args:
            level: That of the intervals.

        Returns:
            A row for each stretch, with its labels, `start`, `end` and `kind`. A label is empty
            where all were hit. `recorded` is its sum in the data, and `expected` the model's,
            between `low` and `high`. `probability` is that the record is wrong, and `action` says
            whether the totals `replace` or `keep` it. An `open` one touches an end of its series.
            An `undecided` one is for a person to judge: edit `action`, and give it as `known`.
        """
        return self._along_time.events(level)

    def outages(self, level: float = 0.9) -> pd.DataFrame:
        """The events of kind "outage", the largest first, with the expected count as `lost`."""
        return self._along_time.outages(level)

    def totals(
        self, by: Sequence[str] | str | None = None, level: float = 0.9, extrapolate: bool = False
    ) -> pd.DataFrame:
        """The counts that were `observed`, and their corrected `total`, between `low` and `high`.

        Args:
            by: Modes, or modes of dates with a unit, such as "date:month".
            level: That of the intervals.
            extrapolate: Whether to estimate each series outside its time in service too.

        Returns:
            A row for each group. `measured` is the share of `total` that was recorded and kept.
            Along time, `daily` is the mean for a day in service.
        """
        filled = self._along_time.extrapolated() if extrapolate else self.imputation
        return filled.totals(by, level)

    def change(
        self,
        period: str,
        by: Sequence[str] | str | None = None,
        base: object = None,
        level: float = 0.9,
    ) -> pd.DataFrame:
        """Like-for-like change, which a series that begins or ends does not move.

        Args:
            period: The time mode, with a unit if it holds dates, such as "date:year".
            by: Other modes, to give a change for each of their labels.
            base: The period to compare all with, such as 2020. By default, each one's last.
            level: That of the intervals.

        Returns:
            A row for each period and group. A `change` of 0.05 is 5% more.
        """
        return like_for_like(self._along_time, period, by, base, level)

    def check(self, later: Any, **states: Any) -> Any:
        """Judge newer counts of the same series, with this fit's counts, options and decisions.

        Args:
            later: The newer counts. They may lack some series, but have none that the fit lacks.
            states: `mask`, `exposure`, `trusted`, `structural`, `known` and `covariates`, as for
                `fit`.

        Returns:
            An object with `events`, `outages`, `totals`, `completed` and `false_zero_probability`,
            for every series at the newer times. An event is `new` unless it goes on from the fit.
        """
        raise ValueError(
            "Only a fit by the default method, with a time mode, can check newer counts."
        )

    @property
    def time(self) -> tuple[str, ...]:
        """The modes that were taken as time."""
        return ()

    @property
    def losses(self) -> list[str]:
        """The ways in which counts were found to be lost."""
        return ["single cells"] * (self.false_share > 1e-4)

    @cached_property
    def imputation(self) -> Imputation:
        return PlainImputation.of(self)

    @property
    def _along_time(self) -> TimedImputation:
        if not isinstance(self.imputation, TimedImputation):
            raise ValueError(
                "That needs a fit along time, and this one has no time mode. Use the default "
                "method, and name the time modes with time= or --time."
            )
        return self.imputation

    def overdispersion(self, expected: np.ndarray) -> np.ndarray:
        """The variance of a true count with this mean, over the mean, less 1."""
        return self.likelihood.family.overdispersion(expected, *self._family_parameters)

    def unfounded(self) -> str:
        """A sentence on the labels that have no known positive count, if there are any."""
        labels, data = self.labels or Labels.default(self.shape), self.data
        names = [
            f"{mode} {text}"
            for mode, values, index in zip(labels.modes, labels.values, data.coords, strict=True)
            if mode not in self.time
            for text in labels.text(np.delete(values, index[data.values > 0]))
        ]
        if not names:
            return ""
        return (
            f"{len(names):,} labels have no known positive count ({', '.join(names[:5])}"
            f"{', ...' * (len(names) > 5)}). What is filled in for them rests on the others alone."
        )

    def interval(self, *cells: Any, level: float = 0.9, **labels: Any) -> tuple[Any, Any]:
        """A prediction interval for the true count at chosen cells, as for `predict`, or at all."""
        if cells or labels:
            coords, shape = self._cells(cells, labels)
            expected = (
                self.expected(self.counts.at(coords)) if self.counts else self._rates_at(coords)
            )
            low, high = self._interval(expected.reshape(shape), level)
            return low[()], high[()]
        low, high = self._interval(self.dense_expected(), level)
        return self._labelled(low, "lower"), self._labelled(high, "upper")

    def describe_cells(self, *cells: Any, level: float = 0.9, **labels: Any) -> pd.DataFrame:
        """A row for each chosen cell: its labels, count, expected count, interval and, if it is a
        zero, the probabilities that it is false and that it hides a positive count."""
        import pandas as pd

        chosen = self.data.at(self._cells(cells, labels)[0].astype(np.int32))
        expected = self.expected(chosen)
        lost = np.where(np.isnan(chosen.values), np.nan, self.chance_lost(chosen))
        lower, upper = self._interval(expected, level)
        results = {
            "count": chosen.values,
            "probability_false": lost,
            "probability_positive": lost * (1 - self.chance_of_zero(expected)),
            "expected": expected,
            "lower": lower,
            "upper": upper,
        }
        names = self.labels or Labels.default(self.shape)
        columns = zip(names.modes, names.values, chosen.coords, strict=True)
        named = {f"{m}_label" if m in results else m: values[at] for m, values, at in columns}
        return pd.DataFrame(named | results)

    def suspects(self, top: int | None = 100) -> pd.DataFrame:
        """`describe_cells` for the zeros most likely to be false, the likeliest first.

        Where the zeros are too many to list, only those among the highest rates are looked at.
        """
        if top is None and self._too_many_zeros:
            raise ValueError(f"There are {self.data.zeros:,} zeros, too many to list. Give top.")
        cells = self.cells_to_inspect(top or 0)
        cells = cells.take(cells.suspect)
        expected = self.expected(cells)
        order = np.lexsort((-expected, -self.chance_lost(cells).round(6)))[:top]
        return self.describe_cells(*cells.coords[:, order[expected[order] > 0]])

    def cells_to_inspect(self, zeros_wanted: int) -> Counts:
        """Every known cell or, where they are too many, some with the highest rates."""
        if not self._too_many_zeros:
            return self.data.with_rest_listed()
        likeliest = self.model.greatest_cells(2 * (zeros_wanted + len(self.data.values)))
        return self.data.at(cell_set(self.shape, likeliest).coords).with_rest_listed()

    def relative_error(self, truth: CPModel) -> float:
        if self.pair_levels is not None:
            return relative_error(DenseModel(self._dense_rates(), self.rank), truth)
        error = super().relative_error(truth)
        if self.structural is None:
            return error
        fitted, true = (model.at(self.structural.coords) for model in (self.model, truth))
        return math.sqrt(
            max(error**2 + np.sum(fitted * (2 * true - fitted)) / truth.inner(truth), 0)
        )

    @property
    def _too_many_zeros(self) -> bool:
        return self.data.rest_is_zero and self.data.size > _LISTS_ZEROS_UP_TO

    @cached_property
    def data(self) -> Counts:
        """`counts`, for what cannot do without them. Chunked ones are read again, whole."""
        if self.source is None:
            raise ValueError("This fit read its counts chunk by chunk, and did not keep them.")
        return loaded(self.source)

    @property
    def _modelled_cells(self) -> Counts:
        """The counts as the CP model sees them: the possible ones, with any levels as exposures."""
        cells = self.data.without(self.structural)
        return cells if self.pair_levels is None else cells.exposed(self.pair_levels)

    @property
    def _fitted(self) -> FittedModel:
        labels, values = (
            self.labels or Labels.default(self.shape),
            self.likelihood.ordered(self.parameters),
        )
        return FittedModel(
            self.model, labels, self.likelihood, values, self.prior, self.share_estimated
        )

    @cached_property
    def _normalized(self) -> tuple[np.ndarray, list[np.ndarray]]:
        return self.model.normalized()

    def _dense_rates(self) -> np.ndarray:
        rates = self.model.dense()
        if self.pair_levels is not None:
            rates *= self.pair_levels
        if self.structural is not None:
            rates[tuple(self.structural.coords)] = 0
        return rates

    def _rates_at(self, coords: np.ndarray) -> np.ndarray:
        rates = self.model.at(coords)
        if self.pair_levels is not None:
            rates *= np.broadcast_to(self.pair_levels, self.shape)[*coords]
        return rates if self.structural is None else rates * (self.structural.locate(coords) < 0)

    def dense_expected(self) -> np.ndarray:
        return self._dense_rates() * (self.counts.dense_exposure() if self.counts else 1)

    def expected(self, cells: Counts) -> np.ndarray:
        """The mean true count of each listed cell, its exposure included."""
        return self._rates_at(cells.coords) * (1 if cells.exposure is None else cells.exposure)

    def chance_of_zero(self, expected: np.ndarray) -> np.ndarray:
        """The chance that a true count with this mean is zero."""
        return self.likelihood.family.chance_of_zero(expected, *self._family_parameters)

    def chance_lost(self, cells: Counts) -> np.ndarray:
        """For each listed cell, the probability that it is a zero whose count was lost."""
        expected, share = self.expected(cells), self.false_share
        if not share:
            return np.zeros_like(expected)
        lost = chance_lost(share, self.chance_of_zero(expected))
        return np.where(cells.suspect & (expected > 0), lost, 0.0)

    def _interval(self, expected: np.ndarray, level: float) -> np.ndarray:
        """The central interval, ends included. Counts are whole, so it covers `level` or more."""
        return self.likelihood.family.quantiles(expected, tails(level), *self._family_parameters)

    @property
    def _family_parameters(self) -> Sequence[float]:
        return self.likelihood.split(self.likelihood.ordered(self.parameters))[1]

    def __repr__(self) -> str:
        chosen = {"prior": self.prior, **self.parameters, "stability": self.stability}
        details = "".join(f", {name} {value:.3g}" for name, value in chosen.items() if value)
        return (
            f"<Fit {self.method}, shape {self.shape}, rank {self.rank}{details}, "
            f"{self.status} after {self.iterations} iterations>"
        )
