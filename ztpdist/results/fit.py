"""The result of `fit`, and the answers that it gives."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.inputs import as_counts
from ztpdist.data.labels import Labels, Tensor
from ztpdist.data.states import with_states
from ztpdist.engine.stopping import FitWarning
from ztpdist.results.change import like_for_like
from ztpdist.results.cp_fit import CPFit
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
class Fit(CPFit):
    """The result of `fit`. Its rates are for one unit of exposure.

    With a time mode, the factors, the objective and the solver's status are those of the low-rank
    part, and the rates are those of the whole model.
    """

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

    def false_zero_probability(self) -> Tensor:
        """For each zero, the probability that its count was lost. Other known cells have 0."""
        return self.imputation.false_zero_probability()

    def completed(self) -> Tensor:
        """The counts, with the expected true count in place of whatever was lost or replaced.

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
        """The events of kind "outage", the largest first.

        Args:
            level: That of the intervals.

        Returns:
            Each one's labels, `start`, `end`, number of `cells` and `probability`, whether it is
            `open`, and the count that was `lost`, between `low` and `high`.
        """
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
            base: The period to compare all with, such as 2020. By default, the one before each.
            level: That of the intervals.

        Returns:
            A row for each period and group. A `change` of 0.05 is 5% more.
        """
        return like_for_like(self._along_time, period, by, base, level)

    def check(self, later: object, **states: Any) -> TimedImputation:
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
        """A prediction interval for the true count of single cells.

        Args:
            cells: Indices, as for `predict`. With none, and no labels, every cell is meant.
            level: That of the intervals.
            labels: Or labels, as for `predict`.

        Returns:
            The lower ends and the upper ends.
        """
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
        """All that the fit says of some cells, which are chosen as for `interval`.

        Returns:
            Each one's labels, its `count`, and its `expected` count between `lower` and `upper`. A
            zero also has the probabilities that it is false, and that it hides a positive count.
        """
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

        Args:
            top: How many to list, or None for all.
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

    @property
    def _too_many_zeros(self) -> bool:
        return self.data.rest_is_zero and self.data.size > _LISTS_ZEROS_UP_TO

    @property
    def _fitted(self) -> FittedModel:
        labels, values = (
            self.labels or Labels.default(self.shape),
            self.likelihood.ordered(self.parameters),
        )
        return FittedModel(
            self.model, labels, self.likelihood, values, self.prior, self.share_estimated
        )

    def __repr__(self) -> str:
        chosen = {"prior": self.prior, **self.parameters, "stability": self.stability}
        details = "".join(f", {name} {value:.3g}" for name, value in chosen.items() if value)
        return (
            f"<Fit {self.method}, shape {self.shape}, rank {self.rank}{details}, "
            f"{self.status} after {self.iterations} iterations>"
        )
