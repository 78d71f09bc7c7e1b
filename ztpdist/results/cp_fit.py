"""A fitted CP model: its factors, its likelihood and what they expect of each cell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ztpdist.checks import tails
from ztpdist.data.chunked import ChunkedCounts, loaded
from ztpdist.data.counts import Counts
from ztpdist.model.cp import CPModel, DenseModel, relative_error
from ztpdist.model.dropouts.independent import chance_lost
from ztpdist.model.likelihoods import Likelihood
from ztpdist.results.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CPFit(Estimate):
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

    def overdispersion(self, expected: np.ndarray) -> np.ndarray:
        """The variance of a true count with this mean, over the mean, less 1."""
        return self.likelihood.family.overdispersion(expected, *self._family_parameters)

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
