"""What a user knows about cells besides their counts: exposure, true zeros, impossible cells."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from ztpdist.model.checks import require_memory
from ztpdist.model.counts import Counts, cell_set, unravel
from ztpdist.model.inputs import cells_where, conform, restrict


def with_states(
    counts: Counts, exposure: Any, trusted: Any, structural: Any
) -> tuple[Counts, Counts | None]:
    """The counts with those states, and the set of structurally impossible cells.

    Each argument may leave out modes by name, or give them size 1.
    """

    def conformed(array: Any, name: str) -> Any:
        return conform(array, counts.shape, counts.labels, name, stretch=True)

    if exposure is not None:
        array = conformed(
            np.ma.filled(exposure.astype(float), np.nan) if np.ma.isMA(exposure) else exposure,
            "exposure",
        )
        require_memory(60 * counts.size, f"An exposure for each cell of shape {counts.shape}")
        counts = restrict(counts, unravel(np.arange(counts.size), counts.shape))
        counts = with_exposure(counts, np.asarray(array, float).ravel())
    if trusted is not None:
        cells = cell_set(counts.shape, cells_where(conformed(trusted, "trusted"), "trusted"))
        counts = also_listing(counts, cells.coords)
        counts = replace(counts, trusted=cells.locate(counts.coords) >= 0)
    if structural is None:
        return counts, None
    cells = cell_set(counts.shape, cells_where(conformed(structural, "structural"), "structural"))
    positive = counts.take((cells.locate(counts.coords) >= 0) & (counts.values > 0))
    if len(positive.values):
        raise ValueError(
            f"The cell {tuple(positive.coords[:, 0].tolist())} is marked structural, which means "
            f"impossible, but has a count of {positive.values[0]:g}."
        )
    return counts, cells


def with_exposure(counts: Counts, exposure: np.ndarray) -> Counts:
    """A cell with no exposure, or an unknown one, says nothing about its rate: it is unknown."""
    if np.any(bad := (exposure < 0) | np.isinf(exposure)):
        cell = tuple(counts.coords[:, bad.argmax()].tolist())
        raise ValueError(f"The exposure at {cell} is negative or infinite: {exposure[bad][0]:g}.")
    exposed = exposure > 0
    values = np.where(exposed, counts.values, np.nan)
    return replace(counts, values=values, exposure=np.where(exposed, exposure, 1.0))


def also_listing(counts: Counts, coords: np.ndarray) -> Counts:
    """The same tensor, with these cells among the listed ones."""
    if not counts.rest_is_zero:
        return counts
    union = cell_set(counts.shape, np.concatenate([counts.coords, coords], axis=1))
    return replace(restrict(counts, union.coords), rest_is_zero=True)


def without(counts: Counts, cells: Counts | None) -> Counts:
    """The same tensor, with these cells unknown."""
    if cells is None:
        return counts
    counts = also_listing(counts, cells.coords)
    return replace(counts, values=np.where(cells.locate(counts.coords) < 0, counts.values, np.nan))
