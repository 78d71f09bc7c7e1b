"""`fit`, the entry to every CP estimator: it checks the arguments and builds the result."""

from __future__ import annotations

import math
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any

import numpy as np

from ztpdist.model.checks import MAX_RANK, check_choice, check_whole, require_memory
from ztpdist.model.chunked import loaded
from ztpdist.model.counts import Counts
from ztpdist.model.cp import CPModel
from ztpdist.model.generators import factor_range
from ztpdist.model.inputs import as_counts, has_unknown_cells
from ztpdist.model.likelihoods import LIKELIHOODS, Likelihood, TruncatedPoisson
from ztpdist.model.states import with_states
from ztpdist.solve.cautions import cautions
from ztpdist.solve.lbfgsb import BYTES_PER_VARIABLE
from ztpdist.solve.placement import Cluster, Threads
from ztpdist.solve.recipe import Recipe
from ztpdist.solve.result import Fit
from ztpdist.solve.starts import fill_empty_slices, given_start
from ztpdist.solve.stopping import FitWarning, Stopping

METHODS = ("auto", "oracle", *LIKELIHOODS)
MAX_THRESHOLD = 50

_PAPERS = ("poisson", "oracle", "ztp")
# Where scores are close, the earlier wins.
_AUTO = ("poisson", "zip", "bnb", "zibnb", "nb", "zinb")
_RESTARTS_AFTER_SEARCH = 3


def fit(
    counts: Any,
    rank: int | None = None,
    method: str = "auto",
    *,
    mask: Any = None,
    exposure: Any = None,
    trusted: Any = None,
    structural: Any = None,
    infer_structural: bool = True,
    prior: float | str | None = None,
    false_share: float | None = None,
    dispersion: float | None = None,
    threshold: int | None = None,
    init: Any = None,
    seed: int | None = 0,
    restarts: int | None = None,
    bounds: tuple[float, float] | None = None,
    ftol: float = Stopping.ftol,
    gtol: float = Stopping.gtol,
    max_iterations: int = Stopping.max_iterations,
    threads: int | None = None,
    client: Any = None,
    reference: Any = None,
    progress: bool = False,
) -> Fit:
    """Estimate the low-rank rates behind a count tensor.

    Args:
        counts: Any array of counts with two or more modes. NaN is unknown.
        rank: The number of components. By default it is chosen on held-out cells.
        method: `auto` chooses among `poisson`, `nb`, `bnb` and their zero-inflated forms
            `zip`, `zinb` and `zibnb`. The paper's estimators are
            `poisson`, which takes every zero as true, `oracle`, the same within a mask, and `ztp`,
            which leaves all zeros out. `ztnb` does that with the negative binomial.
        mask: True where a cell is used.
        exposure: What multiplies each cell's rate, such as effort. 0 or NaN makes a cell unknown.
        trusted: True where a zero is known to be true.
        structural: True where no count is possible.
        infer_structural: Whether zero-inflated methods look for more such cells.
        prior: The strength of the prior on the factors, or "auto" to choose it on held-out cells.
            By default the paper's methods have none, and the others "auto".
        false_share: The share of cells that were lost, if it is known.
        dispersion: The negative binomial's, if it is known.
        threshold: For `ztp`, the least count to trust. It is 1 by default.
        init: A start, as one factor matrix for each mode or an earlier fit.
        seed: Fixes the random starts and the held-out cells.
        restarts: How many starts to try, `init` among them: 1, or 3 after a search.
        bounds: (beta, alpha), to box the factors so that every rate stays in that range.
        ftol: See `Stopping`, as for `gtol` and `max_iterations`.
        threads: All cores by default. The result does not depend on it.
        client: A Dask client whose workers hold the data. The result does not depend on it.
        reference: Factors, such as the true ones, at which to report the objective too.
        progress: Whether to show progress, once the fit has taken a second.
    """
    given = _given_parameters(false_share, dispersion)
    likelihoods = _likelihoods(check_choice("method", method, METHODS), given, threshold)
    strength = _strength(prior, method)
    stopping = Stopping(ftol, gtol, max_iterations)
    rank = None if rank is None else check_whole("rank", rank, 1, MAX_RANK)
    pool = Threads(None if threads is None else check_whole("threads", threads, 1))

    data, impossible = as_counts(counts, mask), None
    if method == "oracle" and mask is None and not has_unknown_cells(data):
        raise ValueError("The oracle needs a mask of the cells to trust.")
    if trusted is not None and any(kind.threshold for kind in likelihoods.values()):
        raise ValueError(f"The method {method!r} leaves out every zero, so none can be trusted.")
    if not (exposure is None and trusted is None and structural is None):
        data, impossible = with_states(loaded(data), exposure, trusted, structural)
    start = None if init is None else given_start(init, data.shape, rank)
    rank = rank if start is None else start.shape[1]
    require_memory(
        BYTES_PER_VARIABLE * (rank or 8) * sum(data.shape), f"A fit of shape {data.shape}"
    )
    searches = rank is None or strength is None or len(likelihoods) > 1
    if searches or any(kind.parameters and not kind.threshold for kind in likelihoods.values()):
        data = loaded(data)
    if restarts is None:
        restarts = _RESTARTS_AFTER_SEARCH if searches else 1

    with _progress_bar(progress) as tick:
        outcome = Recipe(
            likelihoods=likelihoods,
            rank=rank,
            strength=strength,
            given={name: value for name, value in given.items() if value},
            infer_structural=infer_structural,
            start=start,
            restarts=check_whole("restarts", restarts, 1),
            box=None
            if bounds is None
            else _box(bounds, len(data.shape), rank, searches or strength),
            stopping=stopping,
            rng=np.random.default_rng(None if seed is None else check_whole("seed", seed, 0)),
            placement=pool if client is None else Cluster(client),
            threads=pool,
            progress=tick,
        ).run(data, impossible)

    best, objective, likelihood = (
        outcome.solution,
        outcome.problem.objective,
        outcome.problem.likelihood,
    )
    model, at_reference = CPModel.from_stack(best.stack, data.shape), None
    if reference is not None:
        at_reference = objective(
            given_start(reference, data.shape, None), likelihood, best.parameters
        )
    result = Fit(
        model=model,
        status=best.status,
        iterations=best.iterations,
        cells_used=round(objective.survey.cells),
        labels=data.labels,
        method=outcome.candidate.method if method == "auto" else method,
        parameters=likelihood.named(best.parameters),
        prior=outcome.candidate.strength,
        threshold=likelihood.threshold,
        objective=best.objective,
        reference_objective=at_reference and at_reference.value,
        evaluations=objective.evaluations,
        empty_slices=fill_empty_slices(model, objective.survey),
        counts=data if isinstance(data, Counts) else None,
        structural=outcome.structural,
        trials=outcome.scores,
        stability=outcome.stability,
        exact=outcome.exact,
    )
    for message in cautions(result, objective.survey):
        warnings.warn(message, FitWarning, stacklevel=2)
    return result


def _given_parameters(false_share: Any, dispersion: Any) -> dict[str, float]:
    given = {}
    for name, value, limit in (("false_share", false_share, 1), ("dispersion", dispersion, 1e6)):
        if value is not None:
            if not (isinstance(value, Real) and 0 <= float(value) < limit):
                raise ValueError(f"{name} must be at least 0 and below {limit:g}, not {value!r}.")
            given[name] = float(value)
    return given


def _likelihoods(method: str, given: dict[str, float], threshold: Any) -> dict[str, Likelihood]:
    """The candidates. A parameter given as 0 asks for the likelihood that lacks it."""
    if threshold is not None and method != "ztp":
        raise ValueError(f"threshold applies to the method 'ztp', not to {method!r}.")

    if method == "auto":
        if given.get("dispersion") == 0:  # No extra variance of either kind.
            given = given | {"burstiness": 0}
        return {
            name: LIKELIHOODS[name]
            for name in _AUTO
            if all((key in LIKELIHOODS[name].names) == bool(value) for key, value in given.items())
        }
    own = LIKELIHOODS["poisson" if method == "oracle" else method]
    if stray := set(given) - own.names:
        raise ValueError(f"The method {method!r} has no {stray.pop()}.")
    wanted = (own.threshold, {name for name in own.names if given.get(name, 1)})
    if (own.threshold, own.names) != wanted:
        own = next(kind for kind in LIKELIHOODS.values() if (kind.threshold, kind.names) == wanted)
    if threshold is not None and check_whole("threshold", threshold, 1, MAX_THRESHOLD) > 1:
        own = TruncatedPoisson(int(threshold))
    return {method: own}


def _strength(prior: Any, method: str) -> float | None:
    if prior is None:
        return 0.0 if method in _PAPERS else None
    if isinstance(prior, Real) and 0 <= float(prior) < math.inf:
        return float(prior)
    if prior != "auto":
        raise ValueError(f"prior must be 'auto' or a number from 0 up, not {prior!r}.")
    return None


def _box(bounds: Any, order: int, rank: int | None, adapts: object) -> tuple[float, float]:
    if np.shape(bounds) != (2,) or not (0 <= bounds[0] <= bounds[1] and bounds[1] > 0):
        raise ValueError(f"bounds must be (beta, alpha) with 0 <= beta <= alpha, not {bounds!r}.")
    if rank is None or adapts:
        raise ValueError("bounds needs a rank and a method with no prior, such as 'ztp'.")
    return factor_range(order, rank, *bounds)


@contextmanager
def _progress_bar(shown: bool) -> Iterator[Callable[[str], None]]:
    """A search's length is not known beforehand, so this counts up and names the stage."""
    if not shown:
        yield lambda stage: None
        return
    from tqdm import tqdm

    form, interval = "{n:,} evaluations [{elapsed}{postfix}]", 0.2 if sys.stderr.isatty() else 10
    with tqdm(bar_format=form, delay=1, leave=False, mininterval=interval, miniters=1) as bar:

        def tick(stage: str) -> None:
            bar.set_postfix_str(stage, refresh=False)
            bar.update()

        yield tick
