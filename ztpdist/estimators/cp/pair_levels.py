"""A level of its own for each pair of labels, such as each route of a network.

    rate[i, j, k] = level[i, j] x CP[i, j, k]        level ~ Gamma(shape a, mean 1)

A CP model needs a rank as high as a whole mode to hold such a table. As along time, each level is
shrunk towards the shared model by a variance that comes from the data:

    level = (a + the pair's counts) / (a + its expected counts)

with a at the maximum of the marginal likelihood, as in Poisson-gamma empirical Bayes. Lost
cells expect nothing, and overdispersed cells count for less. The CP model then takes the levels as
an exposure. With over three modes, a level may also belong to the labels of all modes but one.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ztpdist.data.cells import cell_keys
from ztpdist.data.counts import Counts
from ztpdist.engine.lbfgsb import Solution
from ztpdist.engine.objective import Objective
from ztpdist.engine.training_cells import Fold
from ztpdist.estimators.cp.validation import CrossValidation, Trial
from ztpdist.model.cp import CPModel
from ztpdist.model.dropouts.independent import chance_lost
from ztpdist.model.likelihoods import RATE_SHIFT, Likelihood

_SHAPES = np.geomspace(0.1, 1e4, 16)  # Steps of about 2, since the marginal likelihood is flat.
_ROUNDS = 3  # Of levels and the CP model in turn.


class _Levels(NamedTuple):
    """`table` has size 1 along the other modes. `evidence` is its gain in log-likelihood."""

    table: np.ndarray
    evidence: float


def may_hide_levels(trial: Trial, shape: tuple[int, ...]) -> bool:
    """Levels would show as extra variance, or as a rank that is high enough to hold their table."""
    overdispersed = bool(trial.candidate.likelihood.family.parameters)
    return len(shape) > 2 and (overdispersed or trial.rank > min(shape) / 2)


class PairLevels:
    """The levels of the `modes` with most evidence of them, about a trial of rank one."""

    def __init__(self, validation: CrossValidation, rank_one: Trial) -> None:
        self._validation, self._rank_one = validation, rank_one
        self._cells = cells = validation.cells.counts
        order = len(cells.shape)
        choices = [
            modes
            for size in sorted({2, order - 1})
            for modes in itertools.combinations(range(order), size)
            if math.prod(cells.shape[n] for n in modes) < len(cells.values) / 2
        ]
        found = _updated(cells, None, choices, rank_one.candidate.likelihood, rank_one.solutions[0])
        evidence = {(): 0.0} | {m: each.evidence for m, each in zip(choices, found, strict=True)}
        self.modes = max(evidence, key=evidence.__getitem__)

    def validation(self) -> CrossValidation:
        """The same folds, each with the levels of its own training cells as exposures."""
        folds = []
        for number, fold in enumerate(self._validation.folds):
            assert fold.keep is not None
            table = self._fitted(training := self._cells.take(fold.keep), self._rank_one, number)
            folds.append(Fold(self._objective(training, table), fold.held.exposed(table)))
        return replace(self._validation, folds=folds, trials={})

    def table(self, chosen: Trial) -> np.ndarray:
        """The levels from all the cells, about the model that was chosen with them."""
        table = self._fitted(self._cells, self._rank_one, 0)
        return self._fitted(self._cells, chosen, 0, table)

    def _fitted(
        self, cells: Counts, trial: Trial, fold: int, table: np.ndarray | None = None
    ) -> np.ndarray:
        candidate, fit = trial.candidate, trial.solutions[fold]
        for _ in range(_ROUNDS):
            if table is not None:
                objective = self._objective(cells, table)
                fit = self._validation.solve(objective, candidate, fit.stack, fit.parameters)
            table = _updated(cells, table, [self.modes], candidate.likelihood, fit)[0].table
        assert table is not None
        return table

    def _objective(self, cells: Counts, table: np.ndarray) -> Objective:
        return Objective(cells.exposed(table), self._validation.threads, costly=True)


def _updated(
    cells: Counts,
    table: np.ndarray | None,
    choices: Sequence[tuple[int, ...]],
    likelihood: Likelihood,
    fit: Solution,
) -> list[_Levels]:
    """One step of EM from the levels in `table`, for each choice of modes."""
    shared = cells.expected(CPModel.from_stack(fit.stack, cells.shape)) + RATE_SHIFT
    mean = shared if table is None else shared * np.broadcast_to(table, cells.shape)[*cells.coords]
    weight = 1 / (1 + likelihood.overdispersion(mean, fit.parameters))
    if share := likelihood.share_lost(fit.parameters):
        own = likelihood.split(fit.parameters)[1]
        zero = likelihood.family.chance_of_zero(mean[suspect := cells.suspect], *own)
        weight[suspect] *= 1 - chance_lost(share, zero)

    found = []
    for modes in choices:
        sizes = [size if n in modes else 1 for n, size in enumerate(cells.shape)]
        keys = cell_keys(cells.coords[list(modes)], [sizes[n] for n in modes])
        seen, due = (
            np.bincount(keys, weight * x, math.prod(sizes)) for x in (cells.values, shared)
        )
        gains = [
            np.sum(
                gammaln(a + seen) - gammaln(a) + a * np.log(a) - (a + seen) * np.log(a + due) + due
            )
            for a in _SHAPES
        ]
        a = _SHAPES[np.argmax(gains)]
        found.append(_Levels(((a + seen) / (a + due)).reshape(sizes), max(gains)))
    return found
