"""Pairs of labels that cannot occur together, and the cells that they rule out.

For each two modes, a set of pairs is impossible if it has no count, and chance would not have left
it so. Three sets are tried:

- the pairs that have no known cell, such as a site and another site's region;
- for two modes with the same labels, each label with itself, such as a move from a zone to itself;
- for two modes of dates, the lags outside those seen, such as a report before the onset.

A site with no row in some year is a gap, not an impossible pair. So where a mode is time, the first
set counts only if one mode fixes the other, as a date does its year.
"""

import itertools
import math

import numpy as np

from ztpdist.data.cells import cell_keys, unravel
from ztpdist.data.counts import Counts, cell_set
from ztpdist.data.labels import Labels, calendar_parts
from ztpdist.data.time_modes import unit_of

MOST_CELLS = 2**26
"""Impossible cells are listed, at 20 bytes each, so larger tensors are not searched."""

_SURPRISE = math.log(10_000)  # The odds against chance, as a logarithm.
# By Good and Turing's estimate, about as many pairs are unseen by chance as are seen only once.
_SEEN_ONCE = 0.02
_SAMPLE = 20_000


def impossible_cells(counts: Counts) -> tuple[Counts | None, list[str]]:
    """The set of cells that cannot exist, and the reasons in words."""
    labels = counts.labels or Labels.default(counts.shape)
    units = [unit_of(labels, mode) for mode in range(len(counts.shape))]
    known = counts.take(~np.isnan(counts.values))
    if counts.partial is not None:
        coords = np.hstack([known.coords, counts.partial.coords])
        values = np.r_[known.values, np.ones(counts.partial.coords.shape[1])]
        known = Counts(counts.shape, coords, values, counts.rest_is_zero)
    ruled_out, reasons = np.zeros((1,) * len(counts.shape), bool), []
    finest_first = sorted(
        (mode for mode, size in enumerate(counts.shape) if size > 1),
        key=lambda mode: (-counts.shape[mode], units[mode] != "date"),
    )
    for a, b in itertools.combinations(finest_first, 2):
        never = _impossible_pairs(known, labels, a, b, units)
        if never is not None and never.any():
            sizes = [size if mode in (a, b) else 1 for mode, size in enumerate(counts.shape)]
            ruled_out = ruled_out | (never if a < b else never.T).reshape(sizes)
            row, column = np.argwhere(never)[0]
            example = labels.text(labels.values[a][[row]]) + labels.text(labels.values[b][[column]])
            reasons.append(
                f"{never.sum():,} pairs of {labels.modes[a]} and {labels.modes[b]}, "
                f"such as {' and '.join(example)}"
            )
    if not reasons:
        return None, []
    flat = np.flatnonzero(np.broadcast_to(ruled_out, counts.shape))
    return cell_set(counts.shape, unravel(flat, counts.shape)), reasons


def _impossible_pairs(
    known: Counts, labels: Labels, a: int, b: int, units: list[str | None]
) -> np.ndarray | None:
    """A matrix of the labels of the mode `a` by those of `b`, which has no more of them."""
    is_fixed, never = _fixes(known, a, b), None
    if known.size > MOST_CELLS:
        if is_fixed and known.rest_is_zero and _is_no_chance(known, a, b):
            raise ValueError(
                f"the {labels.modes[a]} fixes the {labels.modes[b]}, so most cells cannot occur. "
                f"Drop {labels.modes[b]} from --modes, or give --absent zero or --absent unknown."
            )
        return None
    if is_fixed:
        never = _by_the_calendar(known, labels, a, b)
    if (
        never is None
        and len(known.values) < known.size
        and (is_fixed or not (units[a] or units[b]))
    ):
        never = _never_listed(known, a, b)
    if never is None and units[a] == units[b]:
        never = _by_their_difference(known, labels, a, b, units[a])
    return never


def _fixes(known: Counts, a: int, b: int) -> bool:
    """Whether each label of the mode `a` goes with only one of `b`. A sample mostly says no."""
    partner = np.zeros(known.shape[a], np.int32)
    for coords in (known.coords[:, :: len(known.values) // _SAMPLE + 1], known.coords):
        partner[coords[a]] = coords[b]
        if (partner[coords[a]] != coords[b]).any():
            return False
    return True


def _is_no_chance(known: Counts, a: int, b: int) -> bool:
    """Whether the labels of `a` that recur would seldom keep their partner in `b` by chance."""
    agree = np.sum((np.bincount(known.coords[b]) / len(known.values)) ** 2)
    recurring = len(known.values) - np.count_nonzero(np.bincount(known.coords[a]))
    return bool(recurring and -recurring * np.log(agree) > _SURPRISE)


def _pairs(cells: Counts, a: int, b: int) -> np.ndarray:
    """How many listed cells each pair of labels has."""
    shape = cells.shape[a], cells.shape[b]
    keys = cell_keys([cells.coords[a], cells.coords[b]], shape)
    return np.bincount(keys, minlength=math.prod(shape)).reshape(shape)


def _by_the_calendar(known: Counts, labels: Labels, a: int, b: int) -> np.ndarray | None:
    """Where `b` is a part of the date, which settles it for the dates with no row too."""
    dates, others = labels.values[a], labels.values[b]
    for part in calendar_parts(dates) if dates.dtype.kind == "M" else ():
        comparable = part.dtype.kind in others.dtype.kind.replace("i", "iu")
        if comparable and np.array_equal(part[known.coords[a]], others[known.coords[b]]):
            return part[:, None] != others
    return None


def _never_listed(known: Counts, a: int, b: int) -> np.ndarray | None:
    pairs = _pairs(known, a, b)
    of_a, of_b = pairs.sum(axis=1), pairs.sum(axis=0)
    never = (pairs == 0) & np.outer(of_a > 0, of_b > 0)
    seen_once = np.count_nonzero((pairs == 1) & np.outer(of_a > 1, of_b > 1))
    if not never.any() or seen_once > _SEEN_ONCE * min(never.sum(), np.count_nonzero(pairs)):
        return None
    # Each cell after a pair's first could have fallen on an empty pair instead.
    recurring, missed = (pairs - 1).clip(0).sum(axis=1), never @ of_b / of_b.sum()
    return never if -recurring @ np.log1p(-missed) > _SURPRISE else None


def _by_their_difference(
    known: Counts, labels: Labels, a: int, b: int, unit: str | None
) -> np.ndarray | None:
    own, other = labels.values[a], labels.values[b]
    if own.dtype.kind != other.dtype.kind or not (known.values > 0).any():
        return None
    is_lagged = bool(unit) and own.dtype.kind in "iM"
    if not is_lagged and 2 * len(set(own.tolist()) & set(other.tolist())) <= len(own):
        return None
    first = known.take(slice(_SAMPLE))
    if not is_lagged and first.values[own[first.coords[a]] == other[first.coords[b]]].any():
        return None
    counted = _pairs(known.take(known.values > 0), a, b) > 0
    if is_lagged:
        lags = own[:, None] - other
        never = (lags < lags[counted].min()) | (lags > lags[counted].max())
    else:
        never = own[:, None] == other
    empty_elsewhere = (np.count_nonzero(~counted[~never]) + 1) / (np.count_nonzero(~never) + 2)
    is_surprising = -never.sum() * np.log(empty_elsewhere) > _SURPRISE
    return never if is_surprising and not counted[never].any() else None
