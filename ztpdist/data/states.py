"""What a user knows about cells besides their counts: exposure, true zeros, impossible cells."""

from dataclasses import replace
from typing import Any

import numpy as np

from ztpdist.checks import require_memory
from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.inputs import cells_where, conform
from ztpdist.data.labels import Labels

_SHORTEST_REGION = 8  # A shorter fibre is often free of lost cells by chance.


def with_states(counts: Counts, exposure: Any, trusted: Any, structural: Any) -> Counts:
    """Each argument may leave out modes by name, or give them size 1."""

    def conformed(array: Any, name: str) -> Any:
        return conform(array, counts.shape, counts.labels, name, stretch=True)

    def marked(flags: Any, name: str) -> Counts:
        return cell_set(counts.shape, cells_where(conformed(flags, name), name))

    if exposure is not None:
        array = conformed(
            np.ma.filled(exposure.astype(float), np.nan) if np.ma.isMA(exposure) else exposure,
            "exposure",
        )
        require_memory(60 * counts.size, f"An exposure for each cell of shape {counts.shape}")
        everywhere = counts.at(unravel(np.arange(counts.size), counts.shape))
        counts = replace(everywhere, exposure=np.asarray(array, float).ravel())
    if trusted is not None:
        cells = marked(trusted, "trusted")
        counts = counts.also_listing(cells.coords)
        already = False if counts.trusted is None else counts.trusted
        counts = counts.but(trusted=(cells.locate(counts.coords) >= 0) | already)
    if structural is None:
        return counts
    cells = marked(structural, "structural")
    positive = counts.take((cells.locate(counts.coords) >= 0) & (counts.values > 0))
    if len(positive.values):
        raise ValueError(
            f"The cell {tuple(positive.coords[:, 0].tolist())} is marked structural, which means "
            f"impossible, but has a count of {positive.values[0]:g}."
        )
    if counts.structural is not None:
        cells = cell_set(counts.shape, np.hstack([cells.coords, counts.structural.coords]))
    return counts.but(structural=cells)


def trusting_regions(counts: Counts) -> Counts:
    """The same counts, trusting only the cells that were never at risk of being lost.

    Those are a region: the marks cover positive counts too, or all the zeros of a fibre. A zero
    marked on its own was picked for being a true zero. Leaving those out of the risk, or counting
    them as kept, would bias the share lost; counting them as any other zero does not.
    """
    if counts.trusted is None or (counts.trusted & (counts.values > 0)).any():
        return counts
    regional = np.zeros(len(counts.values), bool)
    for mode, length in enumerate(counts.shape):
        sizes = np.delete(counts.shape, mode).tolist()
        fibre = np.unique(cell_keys(np.delete(counts.coords, mode, 0), sizes), return_inverse=True)[
            1
        ]
        doubts = np.bincount(fibre, counts.suspect)
        doubts += counts.rest_is_zero * (length - np.bincount(fibre))
        marked = np.bincount(fibre, counts.trusted) > 0
        regional |= ((doubts == 0) & marked)[fibre] & (length >= _SHORTEST_REGION)
    return counts.but(trusted=regional)


def on_labels(counts: Counts, labels: Labels, zeros: bool = False) -> Counts:
    """The same counts along more labels, or in another order. New cells are unknown, or `zeros`."""
    if counts.labels is None or counts.labels is labels:
        return counts
    axes = [counts.labels.position(mode) for mode in labels.modes]
    own = Labels(labels.modes, tuple(counts.labels.values[axis] for axis in axes))
    places, shape = labels.region(own), tuple(map(len, labels.values))

    def moved(coords: np.ndarray) -> np.ndarray:
        return np.array([at.ravel()[coords[n]] for at, n in zip(places, axes, strict=True)])

    if counts.rest_is_zero != zeros:
        counts = counts.at(unravel(np.arange(counts.size), counts.shape))
    return replace(
        counts,
        shape=shape,
        coords=moved(counts.coords),
        rest_is_zero=zeros,
        labels=labels,
        structural=counts.structural and cell_set(shape, moved(counts.structural.coords)),
        partial=counts.partial and counts.partial._replace(coords=moved(counts.partial.coords)),
    )
