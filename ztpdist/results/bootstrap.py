"""Intervals for the factors, from refits to random halves of the cells.

A fit to half the cells varies about the whole fit as the whole fit varies about the truth. That is
the bootstrap in which each cell has the weight 0 or 2, and it needs no model of the counts'
variance. A prior acts as `strength` more counts for each entry, so those are drawn anew too, from
Gamma(strength). An entry that the data say nothing about then varies as its prior does.
"""

import warnings
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ztpdist.checks import check_whole, require_memory, tails
from ztpdist.data.counts import Counts
from ztpdist.data.states import trusting_regions
from ztpdist.engine.lbfgsb import FitProblem
from ztpdist.engine.placement import Cluster, Threads
from ztpdist.engine.stopping import FitWarning, Stopping
from ztpdist.engine.training_cells import TrainingCells
from ztpdist.model.cp import CPModel, matched_components
from ztpdist.model.priors.gamma import UnevenGamma
from ztpdist.results.factors import FittedModel, factor_dataset

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

SAME_COMPONENT = 0.9
"""The product of cosines from which a draw's component is the fit's. For three modes, that is
about 0.97 in each. Unrelated components with exponential entries have about 0.125."""

RECURS = 0.8
"""The share of the draws that must have a component, or a warning names it."""

_WEIGHT_RATIO = 2  # A component that dies keeps its shape, so its weight must be near too.
_DRAWS_AT_ONCE = 10  # They share the work of listing the cells.
_STOPPING = Stopping(ftol=1e-7, max_iterations=200)  # Far finer than the draws' spread.


def factor_intervals(
    fitted: FittedModel,
    cells: Counts,
    draws: int,
    level: float,
    seed: int,
    threads: int | None,
    client: Client | None,
) -> xr.Dataset:
    """What `Fit.bootstrap` adds to the factors. `cells` are those that were fitted."""
    check_whole("draws", draws, 2)
    check_whole("seed", seed, 0)
    if threads is not None:
        check_whole("threads", threads, 1)
    placement = Threads(threads) if client is None else Cluster(client)
    ends, model = tails(level), fitted.model
    require_memory(24 * draws * model.rank * sum(model.shape), f"A bootstrap of {draws:,} draws")
    cells = trusting_regions(cells).at_least(fitted.likelihood.threshold)
    batches = np.split(np.arange(draws), range(_DRAWS_AT_ONCE, draws, _DRAWS_AT_ONCE))
    results = placement.run([partial(_refits, fitted, cells, seed, batch) for batch in batches])

    weights, factors = model.normalized()
    reference, stacks, masses, found = CPModel(tuple(factors)), [], [], []
    for refit in (refit for result in results for refit in result):
        own_weights, own_factors = refit.normalized()
        order, congruence = matched_components(reference, CPModel(tuple(own_factors)))
        stacks.append(np.concatenate(own_factors)[:, order])
        masses.append(mass := own_weights[order])
        near = np.maximum(mass, weights) < _WEIGHT_RATIO * np.minimum(mass, weights)
        found.append(near & (congruence > SAME_COMPONENT))

    low, high = (
        factor_dataset(fitted.labels, mass, CPModel.from_stack(stack, model.shape).factors, suffix)
        for suffix, mass, stack in zip(
            ("_low", "_high"),
            np.quantile(masses, ends, axis=0, method="weibull"),
            np.quantile(stacks, ends, axis=0, method="weibull"),
            strict=True,
        )
    )
    recurrence = np.mean(found, axis=0)
    if len(rare := np.flatnonzero(recurrence < RECURS)):
        shares = ", ".join(f"{r + 1} ({recurrence[r]:.0%})" for r in rare)
        warnings.warn(
            f"These components recur in under {RECURS:.0%} of the draws: {shares}. Do not read "
            "them as patterns of their own. A lower rank may be steadier.",
            FitWarning,
            stacklevel=3,
        )
    return low.assign(high.data_vars).assign(recurrence=("component", recurrence))


def _refits(fitted: FittedModel, cells: Counts, seed: int, draws: np.ndarray) -> list[CPModel]:
    training = TrainingCells(cells, Threads(1), np.random.default_rng(seed))
    start, refits = fitted.model.stack(), []
    for draw in draws:
        rng = np.random.default_rng([seed, draw])
        keep, positive = rng.random(len(training.counts.values)) < 0.5, training.counts.values > 0
        keep[rng.choice(np.flatnonzero(positive))] = True  # No fit can do without one.
        prior = None
        if fitted.strength:  # Halved, as the cells are.
            prior = UnevenGamma(fitted.strength / 2, rng.gamma(fitted.strength, 0.5, start.shape))
        fixed = () if fitted.share_estimated else ("false_share",)
        problem = FitProblem(training.objective(keep), fitted.likelihood, prior, fixed)
        solution = problem.solve(start, fitted.parameters, _STOPPING, valued=False)
        refits.append(CPModel.from_stack(solution.stack, cells.shape))
    return refits
