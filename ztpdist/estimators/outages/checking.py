"""Newer counts, judged against the last stretch of a fit."""

import math
from typing import Any

import numpy as np

from ztpdist.data.blanks import Blanks
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts, from_dense
from ztpdist.data.labels import Labels
from ztpdist.data.states import with_states
from ztpdist.data.time import Timeline
from ztpdist.engine.placement import Threads
from ztpdist.estimators.outages.filling import Filler
from ztpdist.estimators.outages.finding import Record
from ztpdist.estimators.outages.lone import lost_chances
from ztpdist.results.timed import TimedFit
from ztpdist.results.timed_ledger import TimedLedger

_CYCLES, _FEWEST_STEPS = 7, 56  # Of the fit, that go before the newer counts.


def check(
    fit: TimedFit, later: Any, mask: Any = None, known: Any = None, **states: Any
) -> TimedLedger:
    """The fit's completed counts go in front, as trusted, and the two are searched as one."""
    stated = [states.pop(name, None) for name in ("exposure", "trusted", "structural")]
    if states:
        raise ValueError(f"check has no option {next(iter(states))!r}.")
    counts = with_states(loaded(as_counts(later, mask)), *stated)
    if (counts.exposure is None) != (fit.data.exposure is None):
        raise ValueError("The newer counts need an exposure if, and only if, the fit had one.")
    new = _Newer(fit, counts)
    timeline = Timeline(new.joint_labels, fit.timeline.modes)
    record, threads = Record.of(new.joined(), timeline), Threads()
    if known is not None:
        record.told(known)
    never: Any = ~fit.timeline.fold(fit.levelled, 0).any(axis=1) & ~record.counts.any(axis=1)
    record.closed |= never[:, None]
    record.find_closures()
    record.find_outages(threads, singles=not fit.lone_share, vouched=True)

    filler = Filler(record, rank=0, prior=None, seed=0, placement=Threads(1))
    weights = record.usable.astype(float)
    if fit.lone_share:
        rough = np.exp(filler.predictions(weights * (1 - 0.9 * record.suspect))[-1]())
        weights *= 1 - lost_chances(record, fit, rough)[0]
    rates = np.exp(np.mean(threads.run(filler.predictions(weights)), axis=0, dtype=float))
    rates *= ~record.closed
    lost = lost_chances(record, fit, rates)[0]
    own, inside = new.timeline, ~new.outside
    return TimedLedger(
        labels=new.labels,
        labelled=fit.labels is not None,
        counts=new.values,
        blanks=new.blanks,
        expected=timeline.unfold(rates)[new.region] * new.exposure * inside,
        lost=timeline.unfold(lost)[new.region] * inside,
        timeline=own,
        events=new.events(record.events, timeline, own),
        errors=fit.errors,
        drift=fit.drift,
        earlier=fit.ledger,
    )


class _Newer:
    """Newer counts in the fit's order of modes, and where they lie after the last of its own."""

    def __init__(self, fit: TimedFit, counts: Counts) -> None:
        self._fit, old, time = fit, fit.timeline.labels, fit.timeline.modes
        given = _labels(fit, counts)
        axes = [given.position(mode) for mode in old.modes]
        values = [given.values[axis] for axis in axes]
        arrays = [counts.to_numpy(), np.broadcast_to(counts.dense_exposure(), counts.shape)]
        arrays += [*Blanks.of(arrays[0], counts.partial), *Record.marks(counts)]
        arrays = [array.transpose(axes) for array in arrays]
        for mode in fit.timeline.series_modes:
            try:
                at = old.index(old.modes[mode], values[mode])
            except ValueError as error:
                raise ValueError(
                    f"The fit does not know all the newer labels. {error} Leave the new ones out, "
                    "or fit the old and the new counts together."
                ) from None
            if counts.from_events:  # A series that is not in a log had no event.
                grow = [
                    (0, (len(old.values[mode]) - len(at)) * (n == mode)) for n in range(len(axes))
                ]
                arrays = [np.pad(a, grow, constant_values=n == 1) for n, a in enumerate(arrays)]
                at = np.append(at, np.setdiff1d(range(len(old.values[mode])), at))
            values[mode] = old.values[mode][at]
        self.labels = Labels(old.modes, tuple(values))
        self.values, self.exposure = arrays[:2]
        self.blanks, self._marks = Blanks(*arrays[2:6]), arrays[6:]
        self.timeline = own = Timeline(self.labels, time)
        matrix = own.fold(self.values)
        self.outside = own.unfold(np.broadcast_to(own.outside(matrix), matrix.shape))
        if (steps := {_step(own), _step(fit.timeline)} - {None}) and max(steps) > 1.5 * min(steps):
            raise ValueError(
                f"The fit has a count every {_step(fit.timeline):g} hours, and the newer counts "
                f"every {_step(own):g}."
            )

        joint = list(old.values)
        for mode in time:
            joint[mode] = _union(old.values[mode], values[mode], old.modes[mode])
        season = max(
            (p for p in fit.timeline.periods if _CYCLES * p <= fit.timeline.steps / 2), default=1
        )
        each = math.prod(len(joint[mode]) for mode in time[1:])
        wanted = math.ceil(max(_CYCLES * max(season, fit.timeline.cycle), _FEWEST_STEPS) / each)
        if fit.timeline.year and fit.structural is not None:  # Yearly closures need their years.
            wanted = len(joint[time[0]])
        newer = np.flatnonzero(np.isin(joint[time[0]], values[time[0]]))
        first = max(newer[0] - wanted, 0)
        joint[time[0]] = joint[time[0]][first : max(newer[-1] + 1, first + wanted + len(newer))]
        self.joint_labels = Labels(old.modes, tuple(joint))
        self.region = np.ix_(*map(_positions, joint, values, strict=True))

    def joined(self) -> Counts:
        fit, joint = self._fit, self.joint_labels.values
        kept = [
            np.flatnonzero(np.isin(a, b))
            for a, b in zip(fit.timeline.labels.values, joint, strict=True)
        ]
        source = np.ix_(*kept)
        target = np.ix_(
            *(
                _positions(j, v[k])
                for j, v, k in zip(joint, fit.timeline.labels.values, kept, strict=True)
            )
        )
        shape, ledger = tuple(map(len, joint)), fit.ledger
        values, exposure = np.full(shape, np.nan), np.ones(shape)
        trusted, structural = np.ones(shape, bool), np.zeros(shape, bool)
        filled = np.where(ledger.lost[source] > 0.5, np.nan, ledger.counts[source])
        values[target] = np.where(np.isnan(filled), np.round(ledger.expected[source]), filled)
        exposure[target] = np.broadcast_to(fit.data.dense_exposure(), fit.shape)[source]
        structural[target] = (fit.levelled[source] == 0) & ~(values[target] > 0)
        trusted &= ~structural  # An outage may begin unseen, in a closure.
        for whole, part in zip(
            (values, exposure, trusted, structural),
            (self.values, self.exposure, *self._marks),
            strict=True,
        ):
            whole[self.region] = np.where(self.outside, whole[self.region], part)
        exposed = None if fit.data.exposure is None else exposure
        return with_states(
            from_dense(values, ~np.isnan(values)),
            exposed,
            trusted,
            structural if structural.any() else None,
        )

    def events(self, events: np.ndarray, joint: Timeline, own: Timeline) -> np.ndarray:
        """The joint record's events that touch the newer counts, in their indices and columns."""
        sizes = [len(joint.labels.values[mode]) for mode in joint.modes]
        shared = joint.columns.reshape(sizes)[
            np.ix_(*(self.region[mode].ravel() for mode in joint.modes))
        ].ravel()
        order = np.argsort(shared)[(shared < 0).sum() :]
        ends = np.searchsorted(shared[order], events[:, -2:])
        keep, moved = ends[:, 0] < ends[:, 1], events.copy()
        moved[:, -2:] = own.columns[order][(ends - [0, 1]).clip(0, len(order) - 1)] + [0, 1]
        for column, mode in enumerate(joint.series_modes):
            place = np.full(len(joint.labels.values[mode]) + 1, -2)
            place[self.region[mode].ravel()], place[-1] = range(self.region[mode].size), -1
            moved[:, column] = place[events[:, column]]
        return moved[keep & (moved[:, :-2] > -2).all(axis=1)]


def _step(timeline: Timeline) -> Any:
    """In hours, if the times are known and mostly evenly spaced."""
    if timeline.stamps is None:
        return None
    times = np.unique(timeline.stamps[~np.isnat(timeline.stamps)])
    if len(steps := np.diff(times) / np.timedelta64(1, "h")) < 2:
        return None
    usual = np.median(steps)
    return usual if np.isclose(steps, usual, rtol=0.12).mean() > 0.6 else None


def _labels(fit: TimedFit, counts: Counts) -> Labels:
    """With none of their own, newer counts follow straight on."""
    old, coarsest = fit.timeline.labels, fit.timeline.modes[0]
    if len(counts.shape) != len(fit.shape):
        raise ValueError(
            f"The fit has {len(fit.shape)} modes, and the newer counts {len(counts.shape)}."
        )
    if counts.labels is not None and fit.labels is not None:
        return counts.labels
    sizes = zip(counts.shape, fit.shape, strict=True)
    if fit.labels is not None or any(a != b and n != coarsest for n, (a, b) in enumerate(sizes)):
        raise ValueError(
            f"The newer counts have shape {counts.shape}. They need labels if the fit has them, "
            f"and otherwise its shape, {fit.shape}, in all but axis {coarsest}."
        )
    values = list(old.values)
    values[coarsest] = fit.shape[coarsest] + np.arange(counts.shape[coarsest])
    return Labels(old.modes, tuple(values))


def _union(old: np.ndarray, new: np.ndarray, name: str) -> np.ndarray:
    kinds = [
        "number" if a.dtype.kind in "iuf" else {"M": "date"}.get(a.dtype.kind, "text")
        for a in (old, new)
    ]
    if kinds[0] != kinds[1]:
        raise ValueError(
            f"Each {name} is a {kinds[0]} in the fit, and a {kinds[1]} in the newer counts."
        )
    return (
        np.concatenate([old, new[~np.isin(new, old)]])
        if kinds[0] == "text"
        else np.union1d(old, new)
    )


def _positions(labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(labels)
    return order[np.searchsorted(labels[order], wanted)]
