"""Newer counts of the same series, put after the older ones."""

import numpy as np

from ztpdist.data.blanks import Blanks, Partial
from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.labels import Labels
from ztpdist.data.states import on_labels
from ztpdist.data.time import Timeline


def appended(older: Counts, timeline: Timeline, newer: Counts) -> tuple[Counts, Timeline, Labels]:
    """The joint counts and their timeline, and the labels of every series at the newer times.

    Where both have a cell, the newer one stands.
    """
    if (newer.exposure is None) != (older.exposure is None):
        raise ValueError("The newer counts need an exposure if, and only if, the fit had one.")
    old, given = timeline.labels, _labels(older, timeline, newer)
    added, joint = list(old.values), list(old.values)
    for mode in timeline.modes:
        added[mode] = given.values[given.position(old.modes[mode])]
        joint[mode] = _union(old.values[mode], added[mode], old.modes[mode])
    part, whole = (Timeline(Labels(old.modes, tuple(v)), timeline.modes) for v in (added, joint))
    if (steps := {_step(part), _step(timeline)} - {0}) and max(steps) > 1.5 * min(steps):
        raise ValueError(
            f"The fit has a count every {_step(timeline):g} hours, and the newer counts "
            f"every {_step(part):g}."
        )
    try:
        # A series that is not in a log had no event.
        newer = on_labels(newer.but(labels=given), part.labels, zeros=newer.from_events)
    except ValueError as error:
        raise ValueError(
            f"The fit does not know all the newer labels. {error} Leave the new ones out, "
            "or fit the old and the new counts together."
        ) from None
    outside = part.outside(matrix := part.fold(newer.to_numpy()))
    inside = np.zeros(tuple(map(len, joint)), bool)
    inside[whole.labels.region(part.labels)] = ~part.unfold(np.broadcast_to(outside, matrix.shape))
    older, newer = (on_labels(c, whole.labels) for c in (older.but(labels=old), newer))
    return _where(inside, newer, older), whole, part.labels


def _where(condition: np.ndarray, first: Counts, second: Counts) -> Counts:
    """As `numpy.where`, with all that is known of each cell."""
    cells = unravel(np.arange(condition.size), condition.shape)
    parts = first.at(cells), second.at(cells)

    def chosen(name: str) -> np.ndarray | None:
        arrays = [getattr(part, name) for part in parts]
        if all(array is None for array in arrays):
            return None
        return np.where(condition.ravel(), *(False if a is None else a for a in arrays))

    impossible, partial = [], []
    for counts, wanted in ((first, condition), (second, ~condition)):
        if counts.structural is not None:
            impossible.append(counts.structural.coords[:, wanted[*counts.structural.coords]])
        if counts.partial is not None:
            coords, blanks = counts.partial
            partial.append([array[..., wanted[*coords]] for array in (coords, *blanks)])
    bins = [np.hstack(arrays) for arrays in zip(*partial, strict=True)]
    return parts[1].but(
        **{name: chosen(name) for name in ("values", "exposure", "trusted")},
        structural=cell_set(condition.shape, np.hstack(impossible)) if impossible else None,
        partial=Partial(bins[0], Blanks(*bins[1:])) if bins else None,
    )


def _step(timeline: Timeline) -> float:
    """In hours, if the times are known and mostly evenly spaced. Otherwise 0."""
    if timeline.stamps is None:
        return 0
    times = np.unique(timeline.stamps[~np.isnat(timeline.stamps)])
    if len(steps := np.diff(times) / np.timedelta64(1, "h")) < 2:
        return 0
    usual = float(np.median(steps))
    return usual if np.isclose(steps, usual, rtol=0.12).mean() > 0.6 else 0


def _labels(older: Counts, timeline: Timeline, newer: Counts) -> Labels:
    """With none of their own, newer counts follow straight on."""
    coarsest = timeline.modes[0]
    if len(newer.shape) != len(older.shape):
        raise ValueError(
            f"The fit has {len(older.shape)} modes, and the newer counts {len(newer.shape)}."
        )
    if newer.labels is not None and older.labels is not None:
        return newer.labels
    others = [np.delete(counts.shape, coarsest).tolist() for counts in (older, newer)]
    if older.labels is not None or others[0] != others[1]:
        raise ValueError(
            f"The newer counts have shape {newer.shape}. They need labels if the fit has them, "
            f"and otherwise its shape, {older.shape}, in all but axis {coarsest}."
        )
    return timeline.with_coarsest(older.shape[coarsest] + np.arange(newer.shape[coarsest])).labels


def _union(old: np.ndarray, new: np.ndarray, name: str) -> np.ndarray:
    kinds = [
        "number" if a.dtype.kind in "iuf" else {"M": "date"}.get(a.dtype.kind, "text")
        for a in (old, new)
    ]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"Each {name} is a {kinds[0]} in the fit, and a {kinds[1]} in the newer counts."
        )
    if kinds[0] == "text":
        return np.concatenate([old, new[~np.isin(new, old)]])
    return np.union1d(old, new)
