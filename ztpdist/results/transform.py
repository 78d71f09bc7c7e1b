"""Loadings for new labels of one mode, with every other factor held as it was fitted.

    loadings = argmin over A >= 0 of  -log P(new counts | A, the other factors) + penalty(A)

The likelihood and its parameters are the fit's. The penalty is the fit's gamma prior, about the
means of the fitted loadings, so a label's result does not depend on the others that come with it.
"""

from typing import TYPE_CHECKING

import numpy as np

from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.labels import Labels
from ztpdist.data.states import trusting_regions
from ztpdist.engine.lbfgsb import FitProblem
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.engine.stopping import Stopping
from ztpdist.engine.training_cells import TrainingCells
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import POISSON
from ztpdist.model.priors.gamma import AnchoredGamma
from ztpdist.results.factors import FittedModel, dimensions, factor_dataset

if TYPE_CHECKING:
    import xarray as xr


def new_loadings(
    fitted: FittedModel,
    new: Counts,
    named: str | int,
    pair_levels: np.ndarray | None,
    structural: Counts | None,
) -> xr.DataArray:
    """See `Fit.transform`. The last two arguments are the fit's."""
    mode = fitted.labels.position(named)
    if pair_levels is not None and pair_levels.shape[mode] > 1:
        raise ValueError(
            f"In this fit each {fitted.labels.modes[mode]} has levels of its own, which loadings "
            "cannot hold. Fit with a rank, for a model that has only factors."
        )
    new, rows = _aligned(new, fitted.labels, mode)
    new = trusting_regions(new).without(new.structural).at_least(fitted.likelihood.threshold)
    shared = pair_levels
    if structural is not None:  # What no fitted label can have, no new one has.
        possible = ~structural.to_numpy().all(axis=mode, keepdims=True)
        shared = possible if shared is None else possible * shared
    if shared is not None:
        for n, at in enumerate(rows):
            shared = shared.take(at, axis=n) if shared.shape[n] > 1 else shared
        new = new.exposed(shared)

    weights, factors = fitted.model.normalized()
    typical = factors[mode].mean(axis=0) * weights
    factors = [factor[at] for factor, at in zip(factors, rows, strict=True)]
    factors[mode] = np.tile(typical, (new.shape[mode], 1))
    loadings = _solved(fitted, new, CPModel(tuple(factors)), mode)

    labels = Labels(
        (fitted.labels.modes[mode],), ((new.labels or Labels.default(new.shape)).values[mode],)
    )
    return factor_dataset(labels, weights, [loadings])[f"factor_{dimensions(labels)[0]}"].rename(
        "loading"
    )


def _solved(fitted: FittedModel, new: Counts, start: CPModel, mode: int) -> np.ndarray:
    likelihood, threads = fitted.likelihood, Threads()
    if not new.nonzeros:
        raise ValueError("The new counts have no positive count that this fit's method can use.")
    if likelihood == POISSON or likelihood.threshold:
        objective = Objective(new, threads)
    else:
        objective = TrainingCells(new, threads, np.random.default_rng(0)).objective()
    stack = start.stack()
    prior = AnchoredGamma(fitted.strength, stack + 1e-300) if fitted.strength else None
    frozen = [n for n in range(len(new.shape)) if n != mode]
    problem = FitProblem(objective, likelihood, prior, likelihood.names, frozen=frozen)
    solution = problem.solve(stack, fitted.parameters, Stopping())
    loadings = CPModel.from_stack(solution.stack, new.shape).factors[mode]
    return np.where(objective.margins.used[mode][:, None] > 0, loadings, np.nan)


def _aligned(new: Counts, known: Labels, mode: int) -> tuple[Counts, list[np.ndarray]]:
    """The counts in the fit's order of modes, and the fit's row for each of their labels."""
    rows = [np.arange(len(values)) for values in known.values]
    if new.labels is None or known.modes == Labels.default(new.shape).modes:
        sizes = [*map(len, rows)]
        if len(new.shape) != len(sizes) or any(np.delete(np.subtract(new.shape, sizes), mode)):
            wanted = ", ".join("any" if n == mode else str(size) for n, size in enumerate(sizes))
            raise ValueError(f"The new counts have shape {new.shape}, and need ({wanted}).")
        return new, rows
    if sorted(new.labels.modes) != sorted(known.modes):
        raise ValueError(f"The new counts have modes {new.labels.modes}, not {known.modes}.")

    order = [new.labels.modes.index(name) for name in known.modes]
    values, places = [new.labels.values[n] for n in order], []
    for n, name in enumerate(known.modes):
        places.append(np.arange(len(values[n])))
        if n == mode or np.array_equal(values[n], known.values[n]):
            continue
        if new.from_events:  # A label that a log lacks had no event, and its zeros count.
            places[n], values[n] = known.index(name, values[n]), known.values[n]
        else:
            rows[n] = known.index(name, values[n])

    def moved(coords: np.ndarray) -> np.ndarray:
        return np.array([at[coords[n]] for at, n in zip(places, order, strict=True)])

    shape = tuple(map(len, values))
    counts = Counts(
        shape,
        moved(new.coords),
        new.values,
        new.rest_is_zero,
        new.exposure,
        new.trusted,
        Labels(known.modes, tuple(values)),
        structural=new.structural and cell_set(shape, moved(new.structural.coords)),
    )
    return counts, rows
