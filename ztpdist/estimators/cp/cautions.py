"""What a user must be told about a finished fit."""

from collections.abc import Iterator

import numpy as np

from ztpdist.data.labels import Labels
from ztpdist.engine.margins import MarginStats
from ztpdist.engine.stopping import Status
from ztpdist.results.fit import Fit

_SHOWN = 5
_RUNAWAY = 1.5  # Sound fits have about 1, and those that ran away on real counts had 3 to 10.


def unconverged(fit: Fit) -> Iterator[str]:
    if fit.status == Status.ITERATION_LIMIT:
        yield f"The fit had not converged after {fit.iterations} iterations. Raise max_iterations."
    if fit.status == Status.LINE_SEARCH_FAILED:
        yield (
            f"The fit did not converge: a line search failed after {fit.iterations} iterations. "
            "Try another seed, a lower rank or a looser ftol."
        )


def cautions(fit: Fit, margins: MarginStats) -> Iterator[str]:
    yield from unconverged(fit)
    if fit.threshold and (message := _runaway(fit, margins)):
        yield message
    labels = fit.labels or Labels.default(fit.shape)
    for mode, values, empty in zip(labels.modes, labels.values, fit.empty_slices, strict=True):
        if len(empty):
            names = ", ".join(map(str, values[empty[:_SHOWN]])) + ", ..." * (len(empty) > _SHOWN)
            yield (
                f"{len(empty):,} of the slices along {mode} have no usable cell ({names}). "
                "They were given the mean of the other slices."
            )


def _runaway(fit: Fit, margins: MarginStats) -> str:
    """Whether a truncated fit has put its mass where nothing was counted.

    If cells are lost at random, every slice keeps the same share of its fitted total. The slices
    that hold most of the counts show that share best, and with it what the total should be.
    """
    if fit.threshold > 1:  # Small counts are missing from the margins's totals too.
        return ""
    fitted, shares = fit.slice_totals, []
    for observed, expected in zip(margins.totals, fitted, strict=True):
        kept = observed / np.maximum(expected, 1e-300)
        shares.append(np.quantile(kept, 0.5, weights=observed, method="inverted_cdf"))
    total, supported = fitted[0].sum(), margins.total / min(max(shares), 1)
    if total < _RUNAWAY * supported:
        return ""
    return (
        f"The {fit.method} fit has run away: its rates total {total:,.0f} over the known cells, "
        f"where {margins.total:,.0f} was counted and the well-counted slices suggest about "
        f"{supported:,.0f}. The default, method='auto', guards against this."
    )
