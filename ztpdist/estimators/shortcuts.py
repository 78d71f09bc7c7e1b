"""`fit` and `complete_matrix`: the short ways to build an estimator and run it on any array."""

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
    counts: Any,
    rank: int | None = None,
    method: str | Estimator = "auto",
    *,
    mask: Any = None,
    exposure: Any = None,
    trusted: Any = None,
    structural: Any = None,
    **options: Any,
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
        options: The method's, which `CPOptions` and `Auto` list (`time` among them), and these:
        known: Decisions, as a table or a file in the form of `Fit.events` or `Fit.outages`.
        covariates: A table indexed by time, or a file, of what moves the counts, such as weather.
        init: A start, as one factor matrix for each mode or an earlier fit.
        seed: Fixes the random starts and the held-out cells. It is 0 by default.
        threads: All cores by default, unless the counts are few. It does not change the result.
        client: A Dask client whose workers hold the data. The result does not depend on it.
        reference: Factors, such as the true ones, at which to report the objective too.
        progress: Whether to show progress, once the fit has taken a second.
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
    counts: Any,
    mask: Any = None,
    p: float | None = None,
    delta: float | str | None = None,
    **options: Any,
) -> MatrixFit:
    """The non-negative M of least nuclear norm with ||Y - p M|| <= delta, for zero-filled counts Y.

    Args:
        counts: A matrix of counts. NaN is unobserved.
        mask: True where an entry is observed.
        p: See `NuclearNorm`, as for `delta` and the other options.
    """
    estimator = METHODS["nuclear"].with_options(p=p, delta=delta, **options)
    data = as_counts(counts, mask)
    estimator.check_shape(data.shape)
    return estimator.fit(data, Run())  # type: ignore[return-value]
