"""Newer counts, judged with a fit's own counts, options and decisions in front of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ztpdist.data.appending import appended
from ztpdist.data.blanks import Blanks
from ztpdist.data.cells import sums_by
from ztpdist.data.chunked import loaded
from ztpdist.data.counts import Counts
from ztpdist.data.guidance import Guidance, TableSource
from ztpdist.data.inputs import as_counts
from ztpdist.data.labels import Labels
from ztpdist.data.states import with_states
from ztpdist.data.time import Timeline
from ztpdist.estimators import Run
from ztpdist.estimators.temporal.fitting import reconstruct
from ztpdist.results.affected import AffectedCells, Spread
from ztpdist.results.timed_imputation import TimedImputation

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, kw_only=True)
class Checked(TimedImputation):
    """The newer counts' events and totals. `new` is False for one that was already known."""

    new: np.ndarray

    def events(self, level: float = 0.9) -> pd.DataFrame:
        return super().events(level).assign(new=self.new[self.order])


class Window(NamedTuple):
    """The cells of the `whole` record that have some of its labels."""

    whole: TimedImputation
    region: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, whole: TimedImputation, labels: Labels) -> Window:
        return cls(whole, whole.labels.region(labels))

    def spread(
        self,
        filled: TimedImputation,
        cells: AffectedCells,
        groups: np.ndarray,
        count: int,
        level: float,
    ) -> Spread:
        everywhere = np.full(self.whole.counts.shape, -1)
        everywhere[self.region] = cells.in_tensor(groups, -1)
        whole = self.whole.affected.reading(cells.chosen)
        return whole.spread(whole, everywhere[whole.mask], count, level)

    def of_cells(self, expected: np.ndarray, level: float) -> np.ndarray:
        return self.whole.found.errors.of_cells(expected, level)


def check(
    counts: Counts,
    fitted: TimedImputation,
    guidance: Guidance,
    later: object,
    *,
    mask: object = None,
    exposure: object = None,
    trusted: object = None,
    structural: object = None,
    known: TableSource | None = None,
    covariates: TableSource | None = None,
    **unknown: object,
) -> Checked:
    """`fitted` is what was found in `counts`, under `guidance`."""
    if unknown:
        raise ValueError(f"check has no option {next(iter(unknown))!r}.")
    newer = with_states(loaded(as_counts(later, mask)), exposure, trusted, structural)
    joined, joint, added = appended(counts, fitted.timeline, newer)
    if decided := guidance.known:
        moved = _columns_in(joint.without_gaps(), fitted.timeline)
        decided = decided._replace(start=moved[decided.start], stop=moved[decided.stop - 1] + 1)
    guidance = guidance._replace(known=decided)
    done = reconstruct(
        joined, joint, guidance, Run(known=known, covariates=covariates), lambda _: None
    )
    whole = TimedImputation.of(done.counts, done.timeline, done.found)

    # Dates between the newer ones that had no row belong to them too.
    coarsest = joint.modes[0]
    places = whole.labels.region(added)[coarsest].ravel()
    spanned = whole.labels.values[coarsest][places.min() : places.max() + 1]
    new = _is_new(whole, fitted) & ~done.found.events.stated
    return _within(whole, Timeline(added, joint.modes).with_coarsest(spanned), fitted.labelled, new)


def _within(whole: TimedImputation, timeline: Timeline, labelled: bool, new: np.ndarray) -> Checked:
    window, found = Window.of(whole, timeline.labels), whole.found
    events, region = found.events, window.region

    def cut(matrix: np.ndarray) -> np.ndarray:
        return timeline.fold(whole.timeline.unfold(matrix)[region], 0)

    columns = np.flatnonzero(timeline.labelled)
    ends = np.searchsorted(
        _columns_in(whole.timeline, timeline)[columns], [events.start, events.stop]
    )
    start, last = columns[(ends - [[0], [1]]).clip(0, len(columns) - 1)]
    own = found._replace(
        rates=cut(found.rates),
        probability=cut(found.probability),
        owners=cut(found.owners + 1) - 1,
        events=events._replace(start=start, stop=last + 1),
        errors=window,
    )
    tensors = ("counts", "expected", "lost", "owners", "unknown")
    return Checked(
        **{name: getattr(whole, name)[region] for name in tensors},
        blanks=Blanks(*(np.broadcast_to(a, whole.counts.shape)[region] for a in whole.blanks)),
        labels=timeline.labels,
        labelled=labelled,
        timeline=timeline,
        found=own,
        chosen=whole.chosen,
        new=new,
    )


def _is_new(whole: TimedImputation, fitted: TimedImputation) -> np.ndarray:
    """An event is not new if the fit had one of its kind in any of its cells. Nor is a schedule."""
    events, before = whole.found.events, fitted.found.events
    owners = whole.owners[whole.labels.region(fitted.labels)]
    kinds = np.unique(np.append(events.kind, before.kind), return_inverse=True)[1]
    now, then = np.split(kinds, [len(events.kind)])
    again = np.append(now, -1)[owners] == np.append(then, -2)[fitted.owners]
    return (sums_by(owners, again, len(now)) == 0) & ((events.kind != "closed") | events.undecided)


def _columns_in(whole: Timeline, part: Timeline) -> np.ndarray:
    """For each column of a timeline, its place in one that has more labels."""
    region = whole.labels.region(part.labels)
    sizes = [len(whole.labels.values[mode]) for mode in whole.modes]
    theirs = whole.columns.reshape(sizes)[np.ix_(*(region[m].ravel() for m in whole.modes))].ravel()
    order = np.argsort(part.columns)[np.count_nonzero(part.columns < 0) :]
    return np.interp(np.arange(part.steps), part.columns[order], theirs[order]).astype(int)
