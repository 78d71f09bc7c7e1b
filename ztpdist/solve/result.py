"""A fitted CP model, and what it says about the zeros."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.model import zeros
from ztpdist.model.counts import Counts, Labels, cell_set
from ztpdist.model.cp import CPModel
from ztpdist.model.inputs import restrict
from ztpdist.model.states import without
from ztpdist.solve.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd

_LISTS_ZEROS_UP_TO = 2**24


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Estimate):
    """A fitted non-negative CP model. Its rates are for one unit of exposure.

    Attributes:
        method: The likelihood that was fitted. After `auto`, the one that it chose.
        parameters: That likelihood's, by name.
        prior: The strength of the prior, or 0 for maximum likelihood.
        threshold: Counts below this were left out.
        objective: The negative log-likelihood of the cells used, constants included.
        reference_objective: Its value at the `reference` given to `fit`.
        evaluations: How often it was evaluated, over all restarts.
        empty_slices: For each mode, the indices that had no usable cell.
        counts: The data, unless it was read chunk by chunk.
        structural: The impossible cells, stated or inferred. Their rate is 0.
        stability: The mean factor match score between this fit and the other restarts'.
        exact: False if the zeros were too many to visit.
    """

    model: CPModel
    method: str
    objective: float
    evaluations: int
    parameters: Mapping[str, float] = field(default_factory=dict)
    prior: float = 0.0
    threshold: int = 0
    reference_objective: float | None = None
    empty_slices: tuple[np.ndarray, ...] = ()
    counts: Counts | None = None
    structural: Counts | None = None
    trials: Sequence[Mapping[str, Any]] = ()
    stability: float | None = None
    exact: bool = True

    @property
    def weights(self) -> np.ndarray:
        """The total rate of each component, heaviest first."""
        return self._normalized[0]

    @property
    def factors(self) -> list[np.ndarray]:
        """A matrix for each mode, whose columns match `weights` and sum to 1."""
        return self._normalized[1]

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
            return max(1 - self._data.total / self.total, 0.0)
        return self.parameters.get("false_share", 0.0)

    @property
    def total(self) -> float:
        """The sum of the expected counts over the known cells."""
        return float(self.slice_totals[0].sum())

    @cached_property
    def slice_totals(self) -> list[np.ndarray]:
        """For each mode, `total` slice by slice."""
        whole = [factor @ self.weights for factor in self.factors]
        if self.counts is None:
            return whole
        cells = without(self.counts, self.structural)
        if cells.rest_is_zero:  # Only the cells that differ from an ordinary zero need a visit.
            cells = cells.take(np.isnan(cells.values) | (cells.exposure is not None))
        known = np.where(np.isnan(cells.values), 0, cells.expected(self.model))
        change = known - cells.rest_is_zero * self.model.at(cells.coords)
        return [
            cells.rest_is_zero * total + np.bincount(index, change, len(total))
            for total, index in zip(whole, cells.coords, strict=True)
        ]

    def false_zero_probability(self) -> Any:
        """For each zero, the probability that its count was lost. Other known cells have 0."""
        cells = self._data.with_rest_listed()
        probability = replace(cells, values=self._lost(cells, self.expected(cells)))
        return self._labelled(probability.to_numpy(), "false_zero_probability")

    def completed(self) -> Any:
        """The counts, with each zero and each unknown cell replaced by its expected true count.

        Where a cell has no exposure, that is for one unit of it, as in `interval`.
        """
        cells, completed = self._data.with_rest_listed(), self._dense_rates()
        if self._data.exposure is not None:
            completed[tuple(self._data.coords)] *= self._data.exposure
        expected = self.expected(cells)
        completed[tuple(cells.coords)] = cells.values + self._lost(cells, expected) * expected
        return self._labelled(completed, "completed")

    def interval(self, *cells: Any, level: float = 0.9, **labels: Any) -> tuple[Any, Any]:
        """A prediction interval for the true count at chosen cells, as for `predict`, or at all."""
        if cells or labels:
            coords, shape = self._cells(cells, labels)
            expected = self._rates_at(coords) * self._exposure_at(coords)
            low, high = zeros.interval(expected.reshape(shape), self.spread, level)
            return low[()], high[()]
        expected = self._dense_rates()
        if self.counts is not None and self.counts.exposure is not None:
            expected[tuple(self.counts.coords)] *= self.counts.exposure
        low, high = zeros.interval(expected, self.spread, level)
        return self._labelled(low, "lower"), self._labelled(high, "upper")

    def describe_cells(self, *cells: Any, level: float = 0.9, **labels: Any) -> pd.DataFrame:
        """A row for each chosen cell: its labels, count, expected count, interval and, if it is a
        zero, the probabilities that it is false and that it hides a positive count."""
        import pandas as pd

        chosen = restrict(self._data, self._cells(cells, labels)[0].astype(np.int32))
        expected = self.expected(chosen)
        lost = np.where(np.isnan(chosen.values), np.nan, self._lost(chosen, expected))
        lower, upper = zeros.interval(expected, self.spread, level)
        results = {
            "count": chosen.values,
            "probability_false": lost,
            "probability_positive": lost * (1 - zeros.chance_of_zero(expected, self.spread)),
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
            raise ValueError(f"There are {self._data.zeros:,} zeros, too many to list. Give top.")
        cells = self.cells_to_inspect(top or 0)
        cells = cells.take(zeros.is_suspect(cells))
        expected = self.expected(cells)
        order = np.argsort(-expected, kind="stable")[:top]  # The probability rises with this.
        return self.describe_cells(*cells.coords[:, order[expected[order] > 0]])

    def cells_to_inspect(self, zeros_wanted: int) -> Counts:
        """Every known cell or, where they are too many, some with the highest rates."""
        if not self._too_many_zeros:
            return self._data.with_rest_listed()
        likeliest = self.model.greatest_cells(2 * (zeros_wanted + len(self._data.values)))
        return restrict(self._data, cell_set(self.shape, likeliest).coords).with_rest_listed()

    def relative_error(self, truth: CPModel) -> float:
        error = super().relative_error(truth)
        if self.structural is None:
            return error
        fitted, true = (model.at(self.structural.coords) for model in (self.model, truth))
        return math.sqrt(
            max(error**2 + np.sum(fitted * (2 * true - fitted)) / truth.inner(truth), 0)
        )

    @property
    def spread(self) -> zeros.Spread:
        return zeros.Spread(self.dispersion, self.burstiness)

    @property
    def _too_many_zeros(self) -> bool:
        return self._data.rest_is_zero and self._data.size > _LISTS_ZEROS_UP_TO

    @property
    def _data(self) -> Counts:
        if self.counts is None:
            raise ValueError("This fit read its counts chunk by chunk, and did not keep them.")
        return self.counts

    @cached_property
    def _normalized(self) -> tuple[np.ndarray, list[np.ndarray]]:
        return self.model.normalized()

    def _dense_rates(self) -> np.ndarray:
        rates = self.model.dense()
        if self.structural is not None:
            rates[tuple(self.structural.coords)] = 0
        return rates

    def _rates_at(self, coords: np.ndarray) -> np.ndarray:
        rates = self.model.at(coords)
        return rates if self.structural is None else rates * (self.structural.locate(coords) < 0)

    def _exposure_at(self, coords: np.ndarray) -> Any:
        if self.counts is None or self.counts.exposure is None:
            return 1.0
        return restrict(self.counts, coords).exposure

    def expected(self, cells: Counts) -> np.ndarray:
        """The mean true count of each listed cell, its exposure included."""
        return self._rates_at(cells.coords) * (1 if cells.exposure is None else cells.exposure)

    def _lost(self, cells: Counts, expected: np.ndarray) -> np.ndarray:
        lost = zeros.chance_lost(expected, self.spread, self.false_share)
        return np.where(zeros.is_suspect(cells) & (expected > 0), lost, 0.0)

    def __repr__(self) -> str:
        chosen = {"prior": self.prior, **self.parameters, "stability": self.stability}
        details = "".join(f", {name} {value:.3g}" for name, value in chosen.items() if value)
        return (
            f"<Fit {self.method}, shape {self.shape}, rank {self.rank}{details}, "
            f"{self.status} after {self.iterations} iterations>"
        )
