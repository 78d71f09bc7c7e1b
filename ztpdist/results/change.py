"""Like-for-like change: two periods are compared where the same series was in service in both."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ztpdist.data.groups import Grouping, entries_of
from ztpdist.results.timed_imputation import TimedImputation

if TYPE_CHECKING:
    import pandas as pd


def like_for_like(
    filled: TimedImputation, period: str, by: Sequence[str] | str | None, base: object, level: float
) -> pd.DataFrame:
    """A step is matched with the one as far into the other period."""
    timeline, labels = filled.timeline, filled.labels
    periods = Grouping(labels, [period])
    (name, starts), *_ = periods.labels.items()
    if labels.position(name) != timeline.modes[0]:
        raise ValueError(f"The change is along {labels.modes[timeline.modes[0]]}, not {name}.")
    grouping = Grouping(labels, [*entries_of(by), period])
    if {labels.position(mode) for mode in grouping.labels} & set(timeline.modes[1:]):
        raise ValueError("by takes only modes that are not time.")

    number = timeline.fold(periods.index, -1)[0]
    columns = np.flatnonzero(number >= 0)
    in_order = number[columns][np.sort(np.unique(number[columns], return_index=True)[1])]
    if base is None:
        others = np.full(len(starts), -1)
        others[in_order[1:]] = in_order[:-1]
    else:
        others = np.full(len(starts), periods.place(base))
    into = _time_into(filled, columns, number[columns], starts)
    serving = timeline.fold(filled.in_service, False)
    groups = timeline.fold(grouping.index, -1)[:, columns[0]] // len(starts) * len(starts)

    # A cell has two roles: in its own period's change, and in those that compare with it.
    rounds = 1 if base is None else len(starts)
    now, then = np.full(serving.shape, -1), np.full((rounds, *serving.shape), -1, np.int32)
    for own in np.flatnonzero(others >= 0):
        pair = [number[columns] == p for p in (own, others[own])]
        for cells, (a, b) in zip((now, then[own % rounds]), (pair, pair[::-1]), strict=True):
            match = _nearest(into[a], into[b], columns[b], columns)
            both = serving[:, columns[a]] & serving[:, match] & (match >= 0)
            cells[:, columns[a]] = np.where(both, groups[:, None] + own, -1)

    def sums(cells: np.ndarray) -> np.ndarray:
        return filled.sums(timeline.unfold(cells + 1) - 1, grouping.count, level)[1:]

    new, old = sums(now), np.sum([*map(sums, then)], axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(old[0] > 0, new[0] / old[0], np.nan)
        falls, rises = (np.nan_to_num(np.log(a[1:] / a[0]), posinf=np.inf) for a in (new, old))
        low, high = ratio * np.exp([[-1], [1]] * np.hypot(falls, rises[::-1]))
    itself = np.resize(others == np.arange(len(starts)), grouping.count)
    low, high = np.where(itself, ratio, [low, high])

    whole = filled.sums(grouping.index, grouping.count, level)[1]
    notes = np.where(new[0] < 0.999 * whole, "leaves out what the other period lacks", "")
    notes = np.where(np.isnan(ratio), "nothing to compare with", notes)
    table = grouping.table({"change": ratio - 1, "low": low - 1, "high": high - 1, "note": notes})
    return table[np.resize(others >= 0, grouping.count)].reset_index(drop=True)


def _time_into(
    filled: TimedImputation, columns: np.ndarray, number: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """How far each column lies into its period."""
    times = filled.timeline.times
    if times is not None and starts.dtype.kind == "M":
        return (times[columns] - starts[number]) / np.timedelta64(1, "D")
    first = np.full(len(starts), columns[-1])
    np.minimum.at(first, number, columns)
    return columns - first[number]


def _nearest(
    wanted: np.ndarray, into: np.ndarray, own: np.ndarray, record: np.ndarray
) -> np.ndarray:
    """The columns of a period at these times into it, or -1 where the record does not reach.

    A shorter period's last step stands for the days that it lacks.
    """
    step = np.median(np.diff(into)) if len(into) > 1 else np.inf
    early = (own[0] == record[0]) & (wanted <= into[0] - step)
    late = (own[-1] == record[-1]) & (wanted > into[-1] + max(step, 0.1 * into[-1]))
    at = np.searchsorted(into, wanted - 0.5 * min(step, 1e9)).clip(max=len(own) - 1)
    return np.where(early | late, -1, own[at])
