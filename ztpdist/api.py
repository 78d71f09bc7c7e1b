"""`fit` and `complete_matrix`, which build an estimator and run it on any array."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ztpdist.data.chunked import has_unknown_cells, loaded
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts
from ztpdist.data.states import with_states
from ztpdist.estimators import METHODS, Estimator, Run

if TYPE_CHECKING:
    from ztpdist.estimators.nuclear_norm import MatrixFit
    from ztpdist.results.fit import Fit

_WORTH_THREADS = 30_000  # With fewer cells, they only queue for the interpreter's lock.


def fit(
    counts: object,
    rank: int | None = None,
    method: str | Estimator = "auto",
    *,
    mask: object = None,
    exposure: object = None,
    trusted: object = None,
    structural: object = None,
    **options: Any,
) -> Fit:
    """Estimate the rates behind counts whose zeros cannot be trusted.

    The counts are a tensor, which is an array with two or more modes, such as site and date. A cell
    is one label of each mode. If a mode is time, the default method finds outages and other faults
    along it. Otherwise it fits a sum of a few components, and finds single lost cells.

    Args:
        counts: The result of `read_counts`, or an array of NumPy, xarray, pandas, SciPy, sparse,
            pyttb, AnnData, Zarr or Dask. NaN is unknown.
        rank: The number of components. By default it is chosen on held-out cells.
        method: `auto` chooses among `poisson`, the negative binomials `nb` and `bnb`, and their
            forms with false zeros, `zip`, `zinb` and `zibnb`. Each of those can be named instead.
            `ztp` and `ztnb` leave all zeros out, and `oracle` is `poisson` within a `mask`.
        mask: True where a cell is used.
        exposure: What multiplies each cell's rate, such as effort. 0 or NaN makes a cell unknown.
            This and the next two may leave out modes by name, or give them size 1.
        trusted: True where a zero is known to be true.
        structural: True where no count is possible.
        time: The time modes from coarse to fine, by name or axis, or False for none. By default
            they are recognised from their labels.
        known: Your decisions, as a table or a file in the form of `Fit.events` or `Fit.outages`.
        covariates: A table indexed by time, or a file, of what moves the counts, such as weather.
        holidays: A country's code, with its region's if you like: "DE" or "DE-NW".
        false_share: The share of cells that were lost one by one, if you know it. With 0, every
            recorded count is taken as true.
        dispersion: That of the negative binomial, if you know it.
        threshold: For `ztp`, the least count to trust. It is 1 by default.
        prior: The strength of the prior on the factors, or "auto" to choose it. `poisson`,
            `oracle` and `ztp` have none by default.
        infer_structural: Whether to look for closures and impossible cells. It is True by default.
        bounds: The least and the greatest rate, for a method with a rank and no prior.
        init: A start, which is a factor matrix for each mode, an earlier fit or a pyttb ktensor.
        restarts: How many starts to try. By default one, or three after a search.
        seed: Fixes the random starts and the held-out cells. It is 0 by default.
        ftol: The solver stops when the objective falls by less than this share in a step.
        gtol: It also stops when the scaled gradient is shorter than this.
        max_iterations: It stops after so many steps at the latest.
        reference: Factors, such as the true ones, at which to report the objective too.
        threads: All cores by default, unless the counts are few. It does not change the result.
        client: A Dask client to run on. The result does not depend on its workers.
        progress: Whether to show progress, once the fit has taken a second.

    Returns:
        A `Fit`, whose `rates`, `totals`, `events` and `factors` are the usual results.

    Example:
        >>> import pandas as pd, ztpdist
        >>> days = pd.date_range("2025-01-01", periods=60, name="date")
        >>> table = pd.DataFrame({"north": 100, "south": 50}, days).rename_axis(columns="site")
        >>> table = table.add(days.day % 5, axis=0)
        >>> table.loc["2025-02-01":"2025-02-10", "north"] = 0
        >>> ztpdist.fit(table).events()[["site", "start", "end", "kind", "action"]]
            site      start        end    kind   action
        0  north 2025-02-01 2025-02-10  outage  replace
    """
    run = Run(**{name: options.pop(name) for name in vars(Run()) if name in options})
    estimator = method if isinstance(method, Estimator) else METHODS[method]
    estimator = estimator.with_options(**options, **({} if rank is None else {"rank": rank}))
    data = as_counts(counts, mask)
    if isinstance(data, Counts) and data.partial is not None and not data.nonzeros:
        raise ValueError(
            "Every cell with a count also has a blank or suppressed row, so none is known. Keep "
            "what tells its rows apart as a mode: date:hour for date:day, say."
        )
    if estimator.needs_mask and mask is None and not has_unknown_cells(data):
        raise ValueError(f"The {estimator.name} needs a mask of the cells to trust.")
    if not (exposure is None and trusted is None and structural is None):
        data = with_states(loaded(data), exposure, trusted, structural)
    estimator.check_shape(data.shape)
    if run.threads is None and math.prod(data.shape) < _WORTH_THREADS:
        run = replace(run, threads=1)
    return estimator.fit(data, run)  # type: ignore[return-value]


def complete_matrix(
    counts: object,
    mask: object = None,
    p: float | None = None,
    delta: float | str | None = None,
    **options: Any,
) -> MatrixFit:
    """Estimate a matrix of rates from some of its counts, by the method of McRae and Davenport.

    With Y the counts and zeros where they are unobserved, the estimate is the non-negative M of
    least nuclear norm for which ||Y - p M|| <= delta. It needs memory for about 16 such matrices.

    Args:
        counts: A matrix of counts. NaN is unobserved.
        mask: True where an entry is observed.
        p: The chance that an entry is observed. By default, the share of those that are.
        delta: By default, an estimate of the noise's norm. Or a number, or "theorem" for the
            paper's rule, which takes the options `C` and `epsilon`.
        options: Those two, and the solver's `tolerance` and `max_iterations`.

    Returns:
        An estimate with `rates`, `predict`, `status` and `converged`, as a `Fit` has. It also has
        `delta`, whether it is `feasible`, and its `optimality_gap`.

    Example:
        >>> import ztpdist
        >>> drawn = ztpdist.simulate((80, 60), rank=2, generator="gamma", alpha=20, fraction=0.5)
        >>> completed = ztpdist.complete_matrix(drawn.counts, mask=drawn.mask)
        >>> completed.rates().shape, completed.feasible
        ((80, 60), True)
    """
    estimator = METHODS["nuclear"].with_options(p=p, delta=delta, **options)
    data = as_counts(counts, mask)
    estimator.check_shape(data.shape)
    return estimator.fit(data, Run())  # type: ignore[return-value]
