"""The cells that a fit uses, as objectives over all of them or over a training part.

Only Poisson has a closed form for all its zeros at once. The other likelihoods visit every zero
while that is affordable. Past that, they visit the zeros to which a pilot fit gives the highest
rates, and charge each remaining zero as if it had their mean rate. A zero's cost is concave in its
rate, so this never charges too little: no fit can gain by hiding mass among the unvisited zeros.
It is exact where their rates are tiny or equal, and otherwise understates the false share.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.counts import Counts
from ztpdist.engine.kernel.likelihood_pass import cell_losses
from ztpdist.engine.lbfgsb import FitProblem, Solution
from ztpdist.engine.margins import MarginStats
from ztpdist.engine.objective import Evaluation, Objective
from ztpdist.engine.placement import Placement, Threads
from ztpdist.engine.starts import random_start
from ztpdist.engine.stopping import Stopping
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import POISSON, RATE_SHIFT, Likelihood
from ztpdist.model.priors.gamma import Gamma

ALWAYS_VISITED = 2**22
VISITED_PER_POSITIVE = 300
MOST_VISITED = 2**26
"""All zeros are visited in a tensor of up to ALWAYS_VISITED cells, and up to MOST_VISITED if it
has no more than VISITED_PER_POSITIVE cells for each positive count."""

FOLDS = 5  # The usual choice: each fit then sees most of the cells.

_POSITIVES_FOR_ALL_FOLDS, _CELLS_FOR_ALL_FOLDS = 15_000, 1_000_000  # See `folds`.
_TOP_ZEROS_PER_POSITIVE = 3  # Which keeps the cost in step with the positive counts.
_PILOT_RANK = 8  # The kernels take up to eight components at the cost of one.
_BYTES_PER_CELL = 110  # The lists of cells, and their layouts for the folds and the whole.
_SCORED_AT_ONCE = 2**17  # A megabyte for each temporary array.


class Fold(NamedTuple):
    """A training part, the cells that it holds out, and which listed cells it keeps, if any are."""

    objective: Objective
    held: Counts
    keep: np.ndarray | None = None


class TrainingCells:
    """`exact` is False if some zeros are not visited. `counts` lists the cells that are."""

    def __init__(self, counts: Counts, placement: Placement, rng: np.random.Generator) -> None:
        self._placement, self._unvisited = placement, None
        self.margins = MarginStats.of(counts)
        self.margins.require_counts()
        self.exact = not counts.rest_is_zero or visits_all_zeros(counts)
        if not self.exact:
            counts = counts.also_listing(self._likeliest_cells(counts, rng))
            self._unvisited_cells = float(counts.size - len(counts.values))
            # Poisson's objective for a tensor of zeros is the sum of its rates.
            zeros = counts.but(values=np.full(len(counts.values), np.nan), exposure=None)
            self._unvisited = Objective(zeros, placement)
            counts = counts.but(rest_is_zero=False)
        require_memory(
            _BYTES_PER_CELL * (counts.size - counts.unknown), "Visiting every known cell"
        )
        self.counts = counts.with_rest_listed()

    @property
    def all_listed(self) -> bool:
        """Whether `counts` has every known cell."""
        return self.exact

    def objective(self, keep: np.ndarray | None = None) -> Objective:
        """The objective of all the cells, or of a random part of them."""
        counts = self.counts if keep is None else self.counts.take(keep)
        if self._unvisited is None:
            return Objective(counts, self._placement, costly=True)
        return _WithUnvisited(counts, self, 1.0 if keep is None else float(keep.mean()))

    def folds(self, rng: np.random.Generator) -> list[Fold]:
        """Training parts, each with the cells that it holds out.

        One is enough if it holds many positive counts, and all there is time for if it is large.
        """
        counts, positive = self.counts, self.counts.values > 0
        folds = rng.integers(FOLDS, size=len(positive), dtype=np.int8)
        if (positives := int(positive.sum())) < _POSITIVES_FOR_ALL_FOLDS:  # Each part needs some.
            folds[positive] = rng.permutation(positives) % FOLDS
        wanted = min(_POSITIVES_FOR_ALL_FOLDS // positives, _CELLS_FOR_ALL_FOLDS // len(folds))
        chosen = [folds == fold for fold in range(min(max(wanted, 1), FOLDS))]
        return [Fold(self.objective(~held), counts.take(held), ~held) for held in chosen]

    def score(
        self, held: Counts, likelihood: Likelihood, solution: Solution, threads: Threads
    ) -> tuple[np.ndarray, float, float]:
        """-log P for each held-out cell, and the squared error and sum of the expected counts.

        The unvisited zeros' share of the loss is spread over the cells.
        """
        rates, losses = rates_and_losses(held, likelihood, solution, threads)
        if self._unvisited is not None:
            rest = self.unvisited(solution.stack, likelihood, solution.parameters, np.float64)
            losses += rest.value / len(self.counts.values)
        kept = 1 - likelihood.share_lost(solution.parameters)
        return losses, float(np.square(kept * rates - held.values).sum()), kept * float(rates.sum())

    def unvisited(
        self, stack: np.ndarray, likelihood: Likelihood, parameters: Sequence[float], dtype: type
    ) -> Evaluation:
        assert self._unvisited is not None
        total, by_stack, _ = self._unvisited(stack, POISSON, (), dtype)
        cells = self._unvisited_cells
        each = likelihood.terms(max(total / cells, RATE_SHIFT), 0.0, True, *parameters)
        by_parameters = cells * np.array(each.by_parameters, float)
        return Evaluation(cells * float(each.value), float(each.by_rate) * by_stack, by_parameters)

    def _likeliest_cells(self, counts: Counts, rng: np.random.Generator) -> np.ndarray:
        problem = FitProblem(Objective(counts, self._placement), POISSON, Gamma(0.3))
        start = random_start(self.margins, _PILOT_RANK, rng)
        pilot = problem.solve(start, (), Stopping(ftol=1e-5, max_iterations=60))
        model = CPModel.from_stack(pilot.stack, counts.shape)
        return model.greatest_cells((1 + _TOP_ZEROS_PER_POSITIVE) * counts.nonzeros)


class _WithUnvisited(Objective):
    def __init__(self, visited: Counts, cells: TrainingCells, share: float) -> None:
        super().__init__(visited, cells._placement)
        self._cells, self._share = cells, share
        whole = cells.margins
        used, exposure = ([share * sums for sums in part] for part in (whole.used, whole.exposure))
        self.margins = replace(self.margins, used=used, exposure=exposure, rest_is_zero=True)

    def __call__(
        self,
        stack: np.ndarray,
        likelihood: Likelihood,
        parameters: Sequence[float] = (),
        dtype: type = np.float64,
        valued: bool = True,
    ) -> Evaluation:
        visited = super().__call__(stack, likelihood, parameters, dtype, valued)
        rest = self._cells.unvisited(stack, likelihood, parameters, dtype)
        return Evaluation(
            visited.value + self._share * rest.value,
            visited.gradient + self._share * rest.gradient,
            visited.by_parameters + self._share * rest.by_parameters,
        )


def rates_and_losses(
    cells: Counts, likelihood: Likelihood, solution: Solution, threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    """Each listed cell's expected count, and -log P of its count."""
    model, (rates, losses) = (
        CPModel.from_stack(solution.stack, cells.shape),
        np.empty((2, len(cells.values))),
    )

    def score(span: slice) -> None:
        part = cells.take(span)
        rates[span] = part.expected(model)
        losses[span] = cell_losses(likelihood, rates[span], part, solution.parameters)

    cuts = np.linspace(
        0, len(rates), 2 * math.ceil(len(rates) / (2 * _SCORED_AT_ONCE)) + 1, dtype=int
    )
    threads.run([partial(score, slice(*span)) for span in itertools.pairwise(cuts)])
    return rates, losses


def visits_all_zeros(counts: Counts) -> bool:
    affordable = min(VISITED_PER_POSITIVE * counts.nonzeros, MOST_VISITED)
    return counts.size <= max(ALWAYS_VISITED, affordable, 4 * len(counts.values))
