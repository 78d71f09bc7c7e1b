"""From the exposure of a table's rows to that of its cells, absent ones included."""

import itertools

import numpy as np

from ztpdist.data.cells import cell_keys
from ztpdist.data.counts import Counts


def with_row_exposure(
    counts: Counts,
    coords: np.ndarray,
    exposure: np.ndarray,
    events: bool,
    notes: list[str],
) -> Counts:
    """The rows of a long table add their exposures. Those of an event log repeat their cell's."""
    cell = counts.locate(coords)
    own = np.bincount(cell, exposure) / (np.bincount(cell) if events else 1)
    absent = counts.size - len(own) if counts.rest_is_zero else 0
    if absent:
        if not events and len(cell) > len(own):
            raise ValueError(
                "rows that share a cell add their exposures, but rows with no count seem to be "
                "left out, and their exposure with them. Add those rows with a count of 0."
            )
        # Nothing but the absent rows can be the zeros, so they need an exposure too.
        everywhere = counts.with_rest_listed() if not np.isnan(counts.values).any() else None
        if (
            everywhere is None
            or (shared := _shared_exposure(counts, own, everywhere.coords)) is None
        ):
            raise ValueError(
                "cells with no row are zeros, but their exposure does not follow from the other "
                "rows. Add rows for them with a count of 0, or give --absent unknown."
            )
        counts, own = everywhere, shared
    if unexposed := int(np.count_nonzero(~(own > 0) & ~np.isnan(counts.values))):
        notes.append(f"{unexposed:,} cells have an exposure of 0 or none, and are unknown.")
    values = np.where(own > 0, counts.values, np.nan)
    return counts.but(values=values, exposure=own, rest_is_zero=False)


def _shared_exposure(counts: Counts, own: np.ndarray, coords: np.ndarray) -> np.ndarray | None:
    """The exposure at `coords`, if some of the modes settle it, as a town does a population."""
    order = len(counts.shape)
    for modes in (
        list(c) for k in range(1, order) for c in itertools.combinations(range(order), k)
    ):
        sizes = [counts.shape[mode] for mode in modes]
        keys, table = cell_keys(counts.coords[modes], sizes), np.full(np.prod(sizes), np.nan)
        table[keys] = own
        if len(np.unique(keys)) < len(keys) and np.allclose(table[keys], own, equal_nan=True):
            return table[cell_keys(coords[modes], sizes)]
    return None
