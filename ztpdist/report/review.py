"""The events that the report puts to a person, and the counts that its script draws."""

import base64
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import distribution
from typing import NamedTuple

import numpy as np
import pandas as pd

from ztpdist.data.groups import Grouping
from ztpdist.data.guidance import KnownEvents
from ztpdist.data.labels import Labels
from ztpdist.estimators.temporal.regimes import REGIMES
from ztpdist.results.events import Events
from ztpdist.results.timed_imputation import TimedImputation

MOST_ROWS = 2500  # Of a table: 200 sites by month. More would slow the page.
_UNDECIDED, _SETTLED = 300, 50  # The most that are listed.
_BYTES = 7e6  # For the counts. The library takes 1.5 MB, and the page stays under 10.
_CELLS = 2**22  # A browser unpacks so many in half a second.
_SEEN = {
    "blank": "There is no value where counts were due.",
    "closed": "Nothing was counted, as in a closure.",
    "out_of_service": "The series had not begun, or had ended.",
}


class Card(NamedTuple):
    """One event. `number` is its place among the model's, and `row` its row of `events`."""

    number: int
    place: str
    when: str
    seen: str
    row: Mapping[str, object]
    span: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Review:
    """`tables` are the folder's. The page shows these `rows` of the totals, by `grouping`."""

    filled: TimedImputation
    known: KnownEvents | None
    tables: Mapping[str, pd.DataFrame]
    grouping: Grouping
    rows: np.ndarray

    @cached_property
    def cards(self) -> list[Card]:
        """The undecided events and then the others, by how far they could move the total."""
        table, steps = self.tables["events"], self.filled.timeline.steps
        settled = table[~table.undecided & (table.kind != "closed")]
        listed = pd.concat([table[table.undecided][:_UNDECIDED], settled[:_SETTLED]])
        cards, events = [], self.filled.found.events
        for number, row in zip(
            self.filled.order[listed.index].tolist(), listed.to_dict("records"), strict=True
        ):
            start, stop = events.start[number], events.stop[number]
            first, last = self._times[start], self._times[stop - 1]
            seen = REGIMES[kind].description if (kind := row["kind"]) in REGIMES else _SEEN[kind]
            if events.stated[number]:
                seen = "You decided this."
            elif row["open"] and row["kind"] != "out_of_service":
                seen += " It reaches an end of the series, which may have been out of service."
            when = first if first == last else f"{first} to {last}"
            span = (100 * start / steps, 100 * (stop - start) / steps)
            cards.append(Card(number, self._place(events.where[number]), when, seen, row, span))
        return cards

    @property
    def ends(self) -> list[str]:
        return [*filter(None, self._times)][:: max(self.filled.timeline.labelled.sum() - 1, 1)]

    @property
    def libraries(self) -> list[str]:
        """BokehJS, found without importing Bokeh, which is slow."""
        folder = distribution("bokeh").locate_file("bokeh/server/static/js")
        files = (folder / f"{name}.min.js" for name in ("bokeh", "bokeh-api"))
        return [file.read_text("utf-8") for file in files]

    @property
    def data(self) -> dict[str, object]:
        """What record.js and decisions.js read."""
        filled, timeline = self.filled, self.filled.timeline
        events, groups = filled.found.events, timeline.fold(self.grouping.index, -1)
        by_step = np.where(timeline.labelled, groups[0], -1)
        first = timeline.labelled.argmax()
        change = self.tables.get("change", pd.DataFrame())[:MOST_ROWS]
        return {
            "modes": [*self.tables["events"].columns[: len(self._labels)]],
            "labels": self._labels,
            "times": _packed("\n".join(self._times).encode()),
            "dated": timeline.times is not None,
            "day": timeline.day,
            **self._planes(),
            "events": [
                _span(events, card.number)
                | {"open": card.row["open"], "undecided": card.row["undecided"]}
                | {"action": card.row["action"], "by": by}
                for card, by in zip(self.cards, self._effects(), strict=True)
            ],
            "known": [
                _span(self.known, n) | {"replace": bool(replace), "hasAction": bool(stated)}
                for n, (replace, stated) in enumerate(zip(*self.known[4:6], strict=True))
            ]
            if self.known
            else [],
            "seriesGroup": (groups[:, first] - groups[0, first]).tolist(),
            "stepGroup": _packed(by_step.astype("<i4").tobytes()),
            "rows": self.rows.tolist(),
            "totals": self.tables["totals"].total[self.rows].tolist(),
            "total": self.tables["totals"].total.sum(),
            "change": change.filter(["change", "low", "high"]).to_json(orient="values"),
        }

    def _effects(self) -> list[list[tuple[int, float]]]:
        """For each card, what the other action adds to each group of the totals."""
        filled, count = self.filled, self.grouping.count
        other, card = filled.reading(~filled.chosen), np.full(len(filled.chosen) + 1, -1)
        card[[own.number for own in self.cards]] = range(len(self.cards))
        own = card[filled.owners] >= 0
        moved = pd.Series((other.kept + other.added - filled.kept - filled.added)[own])
        sums = moved.groupby(card[filled.owners[own]] * count + self.grouping.index[own]).sum()
        effects: list[list[tuple[int, float]]] = [[] for _ in self.cards]
        for key, amount in zip(sums.index.tolist(), sums.round(3).tolist(), strict=True):
            effects[key // count].append((key % count, amount))
        return effects

    def _planes(self) -> dict[str, object]:
        """Matrices by series and step. Where they are too large, each `width` steps are summed."""
        filled, timeline = self.filled, self.filled.timeline
        counted, day = filled.blanks.counted, timeline.day
        tensors = {
            "recorded": np.where(np.isnan(filled.counts) & (counted == 0), np.nan, counted),
            "expected": np.nan_to_num(filled.expected),
            "added": filled.kept + filled.added - counted,
        }
        widths = [n for n in range(1, day) if day % n == 0] + [day * 2**n for n in range(30)]
        for width in (n for n in widths if counted.size / n <= _CELLS):
            planes, starts = {}, np.arange(0, timeline.steps, width)
            for name, tensor in tensors.items():
                matrix = timeline.fold(tensor.astype("<f4"), np.nan if name == "recorded" else 0)
                sums = np.add.reduceat(np.nan_to_num(matrix), starts, axis=1)
                sums[np.logical_and.reduceat(np.isnan(matrix), starts, axis=1)] = np.nan
                if name != "recorded":  # Estimates keep two and a half digits.
                    sums = ((sums.view("<u4") + 2**15) & 0xFFFF0000).view("<f4")
                planes[name] = _packed(sums.reshape(-1, 1).view(np.uint8).T.tobytes())
            if sum(map(len, planes.values())) <= _BYTES or len(starts) == 1:
                break
        return planes | {"width": width}

    def _place(self, where: np.ndarray) -> str:
        timeline = self.filled.timeline
        names = (self.filled.labels.modes[mode] for mode in timeline.series_modes)
        return (
            ", ".join(
                texts[at] if re.search(r"[^\W\d]", texts[at]) else f"{name} {texts[at]}"
                for name, texts, at in zip(names, self._labels, where, strict=True)
                if at >= 0
            )
            or "All series"
        )

    @cached_property
    def _labels(self) -> list[list[str]]:
        values = self.filled.labels.values
        return [Labels.text(values[mode]) for mode in self.filled.timeline.series_modes]

    @cached_property
    def _times(self) -> list[str]:
        """For each step. Empty where no label falls on it."""
        timeline = self.filled.timeline
        times = np.full(timeline.steps, "", object)
        times[timeline.labelled] = Labels.text(
            timeline.moment_at(np.flatnonzero(timeline.labelled))
        )
        return [text.replace("\n", " ") for text in times]


def _span(events: Events | KnownEvents, at: int) -> dict[str, object]:
    return {name: getattr(events, name)[at].tolist() for name in ("where", "start", "stop", "kind")}


def _packed(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 2)).decode()
