"""Where no count was due: outside a series' own schedule, or its time in service.

Each phase of the day, week or year is a hidden Markov chain from one cycle to the next. It is open,
seldom counted or closed, and now and then it changes. Zeros and blanks are the same evidence, and
a cycle with no count at all is none, since the whole series was down.
"""

from typing import NamedTuple

import numpy as np

from ztpdist.data.cells import last_where, stretches, sums_by
from ztpdist.data.clock import ends_month
from ztpdist.engine.kernel import chain
from ztpdist.estimators.temporal.record import Record

# For an open, a quiet and a closed phase: its chance of a count, over that of an open one, and how
# common each is taken to be until the series shows otherwise.
_COUNTED, _COMMON = np.array([1, 0.3, 0.02]), np.array([0.85, 0.05, 0.1])
_CHANGE = 3e-4  # The chance that a phase changes from one cycle to the next.
_TRICKLE = 0.05  # A cycle with less than this share of a usual one's counts was down.
_REPEATS = 3  # Silent cycles that make a schedule. Two leave it in doubt.
_UNLIKELY = 2e-3  # Silence that a sparse series has more often than this is no schedule.
_CELLS_AT_ONCE = 2**18
_NEVER_ZERO = 20  # A step at which all series together count so many is not silent by chance.
_FRINGE = 21  # Days by which a yearly closure may be longer in one year than in all.
_SHORT_END = 7  # Days. A longer blank at an end is no gap, unless gaps as long are common.


class Schedule(NamedTuple):
    """Matrices that are True in silent cells only.

    Attributes:
        closed: Outside the schedule.
        repeated: In a gap that two years share, which may or may not be a closure.
        idle: Before the series begins, after it ends, or in one that never counts.
        dark: By step alone, the whole days in which no series counts, which may be holidays.
    """

    closed: np.ndarray
    repeated: np.ndarray
    idle: np.ndarray
    dark: np.ndarray


def find_schedule(record: Record, holidays: np.ndarray, closures: bool = True) -> Schedule:
    """`holidays` is True for those days. Without `closures`, only the time in service is found."""
    timeline, reported = record.timeline, record.reported
    silent = record.silent & ~record.impossible & ~record.outside
    day, days = timeline.day, np.arange(timeline.days)
    week = next((int(p // day) for p in timeline.seasons if p == 7 * day), 0)
    closed, repeated = np.zeros((2, *silent.shape), bool)
    counts = np.maximum(record.counts, reported)
    daily = record.by_day(counts).sum(axis=2)
    live = daily > 0

    def silent_days(ignored: np.ndarray) -> np.ndarray:
        return record.by_day(silent & ~ignored).any(axis=2) & ~live

    if closures:
        if week:
            closed |= record.by_step(_shut(daily, silent_days(closed), *np.divmod(days, week))[0])
        for period in [day, week * day] if day > 1 else []:
            if period:
                phases = np.divmod(np.arange(timeline.steps), period)
                closed |= _shut(counts, silent & ~closed & record.by_step(live), *phases)[0]
        closed |= record.by_step(_on_holidays(live, silent_days(closed), holidays))
        closed |= _skipped_hours(record)
    idle = _out_of_service(record, silent & ~closed) & silent
    cut = _cut_months(record, silent_days(closed | idle))
    if closures and timeline.year:
        dates = np.unique(timeline.dates[::day], return_inverse=True)[1]
        years = np.append(0, np.cumsum(np.diff(dates) < 0))
        fringe = _FRINGE * timeline.year / day / 365
        yearly, twice = _each_year(daily, silent_days(closed | idle) & ~cut, years, dates, fringe)
        closed, repeated = closed | record.by_step(yearly), record.by_step(twice)
    dark = record.by_step(~live.any(axis=0) & ~cut.any(axis=0))
    return Schedule(closed & silent, repeated & silent & ~closed & ~idle, idle, dark)


def _shut(
    counted: np.ndarray, silent: np.ndarray, cycle: np.ndarray, phase: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Where the chain is closed, and has been so in enough cycles, or else in two."""
    rows = np.flatnonzero(counted.any(axis=1) & (silent.sum(axis=1) > 1))
    sure, twice = np.zeros((2, *counted.shape), bool)
    for some in np.array_split(rows, len(rows) * len(phase) // _CELLS_AT_ONCE + 1):
        repeats = _repeats(counted[some], silent[some], cycle, phase)
        sure[some], twice[some] = repeats >= _REPEATS, repeats == 2
    return sure, twice


def _repeats(
    counted: np.ndarray, silent: np.ndarray, cycle: np.ndarray, phase: np.ndarray
) -> np.ndarray:
    """Where the chain is closed, the number of cycles in which its phase has been. Elsewhere 0."""
    cells = np.zeros((2, len(counted), phase.max() + 1, cycle.max() + 1), np.float32)
    cells[0][:, phase, cycle], cells[1][:, phase, cycle] = counted, silent
    sums = cells[0].sum(axis=1, keepdims=True)
    usual = np.square(np.sqrt(sums).sum(2, keepdims=True) / (sums > 0).sum(2, keepdims=True))
    yes, no = (cells > 0) & (sums > _TRICKLE * usual)
    seen, shut = yes | no, np.zeros(yes.shape)
    common = np.tile(_COMMON, (len(counted), 1))
    for _ in range(3):
        share = (yes.sum((1, 2)) + 1) / ((seen * (1 - shut)).sum((1, 2)) + 2)
        chance = np.outer(_COUNTED, share.clip(max=0.999)).astype(np.float32)[..., None, None]
        likelihood = np.where(yes, chance, np.where(no, 1 - chance, 1))
        shut = _posterior(likelihood, common)
        closed = (shut * seen).sum((1, 2)) / seen.sum((1, 2)) + _COMMON[2] / yes.shape[1]
        common = np.column_stack([(1 - closed).clip(0.05), closed / 3, closed])
        common /= common.sum(axis=1, keepdims=True)
    repeats = (no & (shut > 0.5)).sum(axis=2, keepdims=True) * (shut > 0.5)
    by_chance = (1 - share[:, None, None]) ** repeats > _UNLIKELY
    repeats[by_chance & (repeats >= _REPEATS)] = 0
    return repeats[:, phase, cycle]


def _posterior(likelihood: np.ndarray, common: np.ndarray) -> np.ndarray:
    """The chance that each cell is closed. `likelihood` is by state, series, phase and cycle."""
    states, _, phases, cycles = shape = likelihood.shape
    likelihood = likelihood.reshape(states, -1, cycles, 1)
    leaving, rows = np.full(likelihood.shape[:3], _CHANGE, np.float32), likelihood.shape[1]
    entry, one_level = (
        np.repeat(common, phases, axis=0),
        (np.zeros((rows, 2)), np.ones((rows, 2, 1))),
    )
    found = np.empty_like(leaving), np.empty((rows, cycles)), np.zeros((2, rows, states))
    chain.smooth(likelihood, np.ones_like(likelihood), leaving, entry, *one_level, *found)
    return found[0].reshape(shape)[2]


def _each_year(
    daily: np.ndarray, silent: np.ndarray, years: np.ndarray, dates: np.ndarray, fringe: float
) -> tuple[np.ndarray, np.ndarray]:
    """A closure's dates move a little, so a gap that is nearly all closed is closed as a whole."""
    sure, twice = _shut(daily, silent, years, dates)
    gaps = stretches(silent, daily == 0)

    def whole_gaps(core: np.ndarray) -> np.ndarray:
        inside, rest = sums_by(gaps, core), sums_by(gaps, ~core)
        return np.append(rest <= np.minimum(fringe, inside / 3), False)[gaps]

    return sure | whole_gaps(sure), whole_gaps(sure | twice)


def _cut_months(record: Record, silent: np.ndarray) -> np.ndarray:
    """The last days of months, where many are silent all year round: exports often stop short."""
    timeline = record.timeline
    if timeline.times is None or timeline.days_covered[0] != 1:
        return np.zeros(silent.shape, bool)
    last = ends_month(timeline.times[:: timeline.day])
    alone = last & silent & ~np.roll(silent, 2, axis=1)
    return alone & (alone.sum(axis=1, keepdims=True) > last.sum() / 4)


def _on_holidays(live: np.ndarray, silent: np.ndarray, holidays: np.ndarray) -> np.ndarray:
    """A gap of holidays alone is a closure. So is any holiday, if most of them are."""
    gaps = stretches(silent, ~live)
    alone = np.append(sums_by(gaps, ~holidays) == 0, False)[gaps]
    usually = alone.sum(axis=1) > (live & holidays).sum(axis=1)
    return alone | holidays & usually[:, None]


def _skipped_hours(record: Record) -> np.ndarray:
    """Where the clocks go forward: a small hour of a spring weekend, silent in every series."""
    times, skipped = record.timeline.times, np.zeros(record.timeline.steps, bool)
    if times is None or record.timeline.day < 24:
        return skipped
    hours = times.astype("datetime64[h]").astype(np.int64)
    month = times.astype("datetime64[M]").astype(np.int64) % 12 + 1
    weekend = (hours // 24 + 3) % 7 >= 5  # 1 January 1970 was a Thursday.
    counted = hours[record.reported.any(axis=0)]
    likely = np.flatnonzero(weekend & (hours % 24 < 4) & np.isin(month, (3, 4, 9, 10)))
    before, own, after = (np.isin(hours[likely] + apart, counted) for apart in (-1, 0, 1))
    usual = np.tile(record.by_day(record.counts.sum(axis=0)).mean(axis=0), record.timeline.days)
    telling = (usual > _NEVER_ZERO) | ~record.known.any(axis=0)
    skipped[likely] = before & after & ~own & telling[likely]
    return skipped


def _out_of_service(record: Record, silent: np.ndarray) -> np.ndarray:
    """`silent` leaves out the closures. An end is a gap where chance explains most ends as long."""
    blank, valued = silent & ~record.known, record.reported | silent & record.known
    ends = np.array([last_where(valued) < 0, last_where(valued[:, ::-1])[:, ::-1] < 0]) & ~valued
    active = record.reported.any(axis=1)
    lengths = (ends & blank).sum(axis=2)
    inside = ~ends.any(axis=0) & (blank | valued) & active[:, None]
    gaps = sums_by(stretches(blank & inside, ~valued), 1)
    places = (inside.sum(axis=1) - 2).clip(0)
    sizes, which = np.unique(lengths, return_inverse=True)
    # How often so many steps in a row are blank inside the record, or would be if gaps were random.
    seen = [(gaps - n + 1).clip(0).sum() / max((places - n + 1).clip(0).sum(), 1) for n in sizes]
    by_chance = np.maximum(seen, (gaps.sum() / max(places.sum(), 1)) ** sizes)
    found = np.array([np.mean(lengths[:, active] >= size) for size in sizes])
    short = max(min(_SHORT_END * record.timeline.day, record.timeline.steps / 20), 1)
    ended = ((by_chance < found / 3) & (sizes > short))[which].reshape(lengths.shape)
    return (ends & ended[..., None]).any(axis=0) | ~active[:, None]
