"""Like-for-like change, which a series that begins or ends does not move.

A unit is one series at one time into the period, such as a site on the 40th day of the year. Over
the units that are in service in at least two of the periods compared, the counts follow

    E count[unit, period] = size[unit] * index[period]

which is fitted by Poisson's likelihood. With two periods, the ratio of their indices is that of the
sums over the units that both have. With all the periods of a yearly survey it is the imputed index
of TRIM's model 3, with effects of site and year, as R's rtrim gives it.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ztpdist.data.cells import sums_by
from ztpdist.data.groups import Grouping, entries_of
from ztpdist.data.labels import Labels
from ztpdist.results.imputation import Imputation
from ztpdist.results.timed_imputation import TimedImputation

if TYPE_CHECKING:
    import pandas as pd

_SWEEPS, _TOLERANCE = 5000, 1e-9  # Of the index. Sites that overlap well need a few dozen sweeps.
_DRAWS, _SMALL = 24, 0.01  # They give a margin to within 15%, from steps small enough to be linear.


def like_for_like(
    filled: TimedImputation, period: str, by: Sequence[str] | str | None, base: object, level: float
) -> pd.DataFrame:
    """See `Fit.change`."""
    timeline, labels = filled.timeline, filled.labels
    periods, grouping = Grouping(labels, [period]), Grouping(labels, [*entries_of(by), period])
    *others, along = map(labels.position, grouping.labels)
    if along != timeline.modes[0]:
        raise ValueError(
            f"The change is along {labels.modes[timeline.modes[0]]}, not {labels.modes[along]}."
        )
    if set(others) & set(timeline.modes):
        raise ValueError("by takes only modes that are not time.")

    columns = np.flatnonzero(timeline.labelled)
    number = timeline.fold(periods.index, -1)[0, columns]
    groups = timeline.fold(grouping.index, -1)[:, columns[0]] // periods.count
    serving, slot = _units(filled, period, periods, number)
    series = np.arange(len(groups))[:, None]

    def totals(used: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The sums over the `used` units, with each period's put in one of `rows`."""
        cells = np.zeros((len(groups), timeline.steps), int)
        own = groups[:, None] * periods.count + rows[number] + 1
        cells[:, columns] = own * used[series, number, slot]
        return _with_margins(filled, timeline.unfold(cells) - 1, grouping.count, level)

    each = np.arange(periods.count)
    if base is None:
        in_order = number[np.sort(np.unique(number, return_index=True)[1])]
        before, after = np.full((2, periods.count), -1)
        before[in_order[1:]], after[in_order[:-1]] = in_order[:-1], in_order[1:]
        paired = serving & serving[:, before] & (before >= 0)[:, None]
        new, old = totals(paired, each), totals(paired[:, after] & (after >= 0)[:, None], after)
        ratio, (low, high) = _ratio(new[0], old[0]), _interval(new, old)
    else:
        before = np.full(periods.count, first := periods.place(base))
        new = totals(serving & (serving.sum(axis=1, keepdims=True) > 1), each)
        old = np.repeat(new[:, first :: periods.count], periods.count, axis=1)
        units = np.full((len(groups), timeline.steps), -1)
        units[:, columns] = np.ravel_multi_index((series, number, slot), serving.shape)
        units = timeline.unfold(units + 1) - 1
        _, counts, least, most = Imputation.sums(filled, units, serving.size, level)
        counts, margins = counts.reshape(serving.shape), (most - least).reshape(serving.shape) / 2
        central = _index(counts, serving, groups, first)
        direct = _ratio(_interval(new, old), _ratio(new[0], old[0]), 1)
        with np.errstate(divide="ignore"):
            widths = np.hypot(
                np.log(direct), _linked_margin(counts, margins, serving, groups, first)
            )
        # As in TRIM, a series that was not counted in a period has no say in that period's index.
        counted = sums_by(units, filled.missing < 0.5, serving.size).reshape(serving.shape)
        ratio = _index(counts, serving & counted.any(axis=2, keepdims=True), groups, first)
        ratio = np.where(np.isnan(ratio), central, ratio)
        low, high = central * np.exp(widths * [[-1], [1]])
        low, high = np.minimum(low, ratio), np.maximum(high, ratio)
    low, high = np.where(np.resize(before == each, grouping.count), ratio, [low, high])

    whole = np.bincount(grouping.index.ravel(), (filled.kept + filled.added).ravel())
    notes = np.where(new[0] < 0.999 * whole, "leaves out what the other period lacks", "")
    notes = np.where(np.isnan(ratio), "nothing to compare with", notes)
    table = grouping.table({"change": ratio - 1, "low": low - 1, "high": high - 1, "note": notes})
    return table[np.resize(before >= 0, grouping.count)].reset_index(drop=True)


def _units(
    filled: TimedImputation, period: str, periods: Grouping, number: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """What is in service, by series, period and slot, and the slot of each labelled column.

    A slot is a stretch of the time into a period, in which no series begins or ends. A shorter
    period's last step stands for the days that it lacks, unless the record cuts it short.
    """
    timeline, [(name, starts)] = filled.timeline, periods.labels.items()
    columns = np.flatnonzero(timeline.labelled)
    step, cut = 1.0, [False, False]
    if timeline.times is not None and starts.dtype.kind == "M" and len(columns) > 1:
        times = timeline.times[columns]
        into, usual = (times - starts[number]).astype("m8[s]"), np.median(np.diff(times))
        beyond = times[[0, -1]] + usual * np.array([-1, 1.1])  # Months differ by a tenth.
        cut = [
            Grouping(Labels((name,), (np.array(pair),)), [period]).count == 1
            for pair in zip(times[[0, -1]], beyond, strict=True)
        ]
        into, step = into.astype(float), usual / np.timedelta64(1, "s")
    else:
        into = columns - columns[np.unique(number, return_index=True)[1]][number]
    slots, slot = np.unique(into, return_inverse=True)

    in_service = timeline.fold(filled.in_service, False)[:, columns]
    serving = np.zeros((len(in_service), periods.count, len(slots)), bool)
    for at in np.unique(number):
        own = np.flatnonzero(number == at)
        nearest = np.searchsorted(into[own], slots - step / 2).clip(max=len(own) - 1)
        serving[:, at] = in_service[:, own[nearest]]
    serving[:, number[0], slots < into[0] - step / 2] &= not cut[0]
    serving[:, number[-1], slots > into[-1] + step / 2] &= not cut[1]
    begins = np.r_[True, np.diff(serving, axis=2).any(axis=(0, 1))]
    return serving[:, :, begins], (np.cumsum(begins) - 1)[slot]


def _index(counts: np.ndarray, used: np.ndarray, groups: np.ndarray, base: int) -> np.ndarray:
    """For each group and period, by iterative proportional fitting. NaN where no chain of units
    links a period to the base."""
    from scipy import sparse

    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    of_units = (counts * used).sum(axis=1)
    weights = (used & ((of_units > 0) & (used.sum(axis=1) > 1))[:, None]).astype(float)
    of_periods = members @ (counts * weights).sum(axis=2)

    def by_unit(values: np.ndarray) -> np.ndarray:
        return np.einsum("spu,sp->su", weights, values[groups])

    def by_period(values: np.ndarray) -> np.ndarray:
        return members @ np.einsum("spu,su->sp", weights, values)

    index, linked = np.ones(of_periods.shape), np.zeros(of_periods.shape, bool)
    linked[:, base] = True
    while (further := (by_period(by_unit(linked)) > 0) & ~linked).any():
        linked |= further
    for _ in range(_SWEEPS):
        last, index = index, _ratio(of_periods, by_period(_ratio(of_units, by_unit(index), 0)), 0)
        if np.allclose(index, last, _TOLERANCE, 0):
            break
    return _ratio(np.where(linked, index, np.nan), index[:, [base]]).ravel()


def _linked_margin(
    counts: np.ndarray, margins: np.ndarray, used: np.ndarray, groups: np.ndarray, base: int
) -> np.ndarray:
    """That of the index's logarithm from the counts that link a period to the base.

    It is what errors of these `margins` do to the index beyond what they do to the two totals.
    """

    def beyond(counts: np.ndarray) -> np.ndarray:
        totals = np.zeros((groups.max() + 1, used.shape[1]))
        np.add.at(totals, groups, (counts * (used & (used.sum(1, keepdims=True) > 1))).sum(axis=2))
        return _ratio(_index(counts, used, groups, base), _ratio(totals, totals[:, [base]]).ravel())

    rng, central = np.random.default_rng(0), beyond(counts)
    drawn = (counts + _SMALL * margins * rng.choice([-1, 1], used.shape) for _ in range(_DRAWS))
    moves = [_ratio(beyond(other.clip(0)), central, 1) - 1 for other in drawn]
    return np.nan_to_num(np.sqrt(np.mean(np.square(moves), axis=0))) / _SMALL


def _with_margins(
    filled: TimedImputation, cells: np.ndarray, count: int, level: float
) -> np.ndarray:
    """Totals, the ends of their intervals, and those with both readings of undecided events."""
    _, total, *chance = Imputation.sums(filled, cells, count, level)
    return np.array([total, *chance, *filled.sums(cells, count, level)[2:]])


def _interval(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    """That of the ratio of two totals, whose margins combine as those of logarithms.

    Their errors are independent, but both may have an undecided event read the other way.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        ours, theirs = np.log(new[1:3] / new[0]), np.log(old[2:0:-1] / old[0])
        shared = np.abs(ours) + np.abs(theirs) - np.hypot(ours, theirs)
        return new[3:] / old[:2:-1] * np.exp(np.nan_to_num(shared, posinf=0) * [[1], [-1]])


def _ratio(above: np.ndarray, below: np.ndarray, otherwise: float = np.nan) -> np.ndarray:
    return np.divide(above, below, np.full(above.shape, float(otherwise)), where=below > 0)
