"""What a user must be told about a finished fit."""

from __future__ import annotations

from collections.abc import Iterator

from ztpdist.model.counts import Labels
from ztpdist.solve.result import Fit
from ztpdist.solve.stopping import Status

_SHOWN = 5


def cautions(fit: Fit) -> Iterator[str]:
    if fit.status == Status.ITERATION_LIMIT:
        yield f"The fit had not converged after {fit.iterations} iterations. Raise max_iterations."
    if fit.status == Status.LINE_SEARCH_FAILED:
        yield (
            f"The fit did not converge: a line search failed after {fit.iterations} iterations. "
            "Try another seed, a lower rank or a looser ftol."
        )
    labels = fit.labels or Labels.default(fit.shape)
    for mode, values, empty in zip(labels.modes, labels.values, fit.empty_slices, strict=True):
        if len(empty):
            names = ", ".join(map(str, values[empty[:_SHOWN]])) + ", ..." * (len(empty) > _SHOWN)
            yield (
                f"{len(empty):,} of the slices along {mode} have no usable cell ({names}). "
                "They were given the mean of the other slices."
            )
