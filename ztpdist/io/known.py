"""What a user has decided, in the form of `events.csv` or `outages.csv`."""

import re
from collections.abc import Collection
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.data.guidance import KnownEvents
from ztpdist.data.time import Timeline
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions
from ztpdist.io.reading import opened
from ztpdist.io.tables import columns, dates
from ztpdist.io.writing import GUARD

_ENDS = ("start", "end")
_DECISIONS = ("kind", "action", "probability")


class KnownFile(NamedTuple):
    """A file whose dates are written as the counts' are."""

    path: str
    date_order: str | None


def read_known(
    source: Any, timeline: Timeline, span: np.ndarray, kinds: Collection[str]
) -> KnownEvents:
    """An empty label means all, and an empty time that end of the record's `span` of columns."""
    source, order = source if isinstance(source, KnownFile) else (source, None)
    if not isinstance(source, str | PathLike):
        source = pd.DataFrame(source)
    labels, options = timeline.labels, ReadOptions.of(modes=_ENDS, date_order=order)
    modes = [labels.modes[mode] for mode in timeline.series_modes]
    with opened(source, options) as sheet:
        if not isinstance(sheet, Sheet):
            raise ValueError("known events must be a table with the columns start and end.")
        wanted = [f"{mode}_label" if sheet.matches(f"{mode}_label") else mode for mode in modes]
        own = [*_ENDS, *filter(sheet.matches, _DECISIONS)]
        loaded = sheet.load(positions := [sheet.position(name) for name in (*wanted, *own)])
        names = [*range(len(modes)), *own]
        texts = pd.DataFrame(
            {n: columns.texts(loaded[at]) for n, at in zip(names, positions, strict=True)},
            loaded.index,
        ).reindex(columns=[*range(len(modes)), *_ENDS, *_DECISIONS], fill_value="")
        texts = texts[(texts != "").any(axis=1)]

        where = np.full((len(texts), len(modes)), -1)
        for n, mode in enumerate(modes):
            given = (texts[n] != "").to_numpy()
            plain = texts[n][given].str.replace(GUARD, "", regex=True)
            where[given, n] = labels.index(mode, plain.to_numpy(str))
        start, stop = _columns(texts[list(_ENDS)], timeline, span, options).T
        if (empty := start >= stop).any():
            first, last = labels.text(timeline.moment_at(span - [0, 1]))
            raise ValueError(
                f"row {texts.index[empty.argmax()]:,} matches no time in the counts, which run "
                f"from {first} to {last}."
            )
        kind = _choices(texts["kind"], kinds)
        action = _choices(texts["action"], ("replace", "keep"))
        written = texts["probability"].mask(action != "", "").replace("", "1")
        chances = pd.to_numeric(written.str.replace(",", "."), errors="coerce")
        if (bad := ~chances.between(0, 1)).any():
            raise ValueError(
                f"row {bad.idxmax():,} has the probability {written[bad.idxmax()]!r}. "
                "Give 1 for an outage, and 0 for zeros that are true."
            )
    replace = (chances >= 0.5).to_numpy(bool) & (action != "keep")
    return KnownEvents(where, start, stop, kind, replace, action != "")


def _choices(column: pd.Series, choices: Collection[str]) -> np.ndarray:
    words = np.array([text.strip().casefold().replace(" ", "_") for text in column], str)
    for word in set(words.tolist()) - {""}:
        check_choice(str(column.name), word, choices)
    return words


def _columns(
    ends: pd.DataFrame, timeline: Timeline, span: np.ndarray, options: ReadOptions
) -> np.ndarray:
    """For each row, the first column from its start, and the one after its end."""
    real, texts = timeline.columns >= 0, pd.Series(ends.to_numpy().T.ravel(), dtype=object)
    order, blank = np.argsort(timeline.columns[real]), (ends == "").to_numpy().T
    places, moments = timeline.columns[real][order], timeline.moments[real][order]
    if moments.dtype.kind == "M":
        times = pd.DatetimeIndex(dates.parse(texts, "start or end", options))
        # An end with no clock time stands for its whole day, month or year.
        units = (
            "s"
            if ":" in t
            else "Y"
            if t.isdigit() and len(t) == 4
            else "M"
            if dates.is_month(t)
            else "D"
            for t in texts[len(ends) :]
        )
        lasts = [
            time.astype(f"M8[{unit}]") + np.array(1, f"m8[{unit}]") - np.timedelta64(1, "s")
            for time, unit in zip(times.to_numpy()[len(ends) :], units, strict=True)
        ]
        spans = np.array([times[: len(ends)].to_numpy("M8[s]"), lasts], "M8[s]")
        found = np.array(
            [np.searchsorted(moments, spans[0]), np.searchsorted(moments, spans[1], "right")]
        )
    else:
        known = {_bare(str(moment)): at for at, moment in enumerate(moments.tolist())}
        if strange := [text for text in texts if text and _bare(text) not in known]:
            raise ValueError(f"{strange[0]!r} is no time in the counts, as {moments[0]} is.")
        spans = np.array([known.get(_bare(text), 0) for text in texts], int).reshape(2, -1)
        found = spans + np.array([[0], [1]])
    if (backward := (spans[1] < spans[0]) & ~blank.any(axis=0)).any():
        raise ValueError(f"row {ends.index[backward.argmax()]:,} ends before it starts.")
    return np.where(blank, span[:, None], np.append(places, timeline.steps)[found]).T


def _bare(text: str) -> str:
    return re.sub(r"[\s()']|\.0$", "", text).casefold()
