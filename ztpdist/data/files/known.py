"""Outages that a user already knows, in the form of `outages.csv`."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from ztpdist.data.files import columns, dates
from ztpdist.data.files.options import ReadOptions
from ztpdist.data.files.reading import opened
from ztpdist.data.files.sheets import Sheet
from ztpdist.data.time import Timeline

_ENDS = ("start", "end")


def read_known(source: Any, timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Events as in `TimedLedger`, and whether each one's zeros were lost or are true.

    An empty label means all of them, an empty time the record's own end, and an empty
    probability 1.
    """
    labels, options = timeline.labels, ReadOptions(modes=_ENDS)
    modes = [labels.modes[mode] for mode in timeline.series_modes]
    with opened(source, options) as sheet:
        if not isinstance(sheet, Sheet):
            raise ValueError("known outages must be a table with the columns start and end.")
        wanted = [f"{mode}_label" if sheet.matches(f"{mode}_label") else mode for mode in modes]
        wanted += [*_ENDS, *["probability"] * bool(sheet.matches("probability"))]
        loaded = sheet.load(positions := [sheet.position(name) for name in wanted])
        texts = pd.DataFrame(
            {n: columns.texts(loaded[at]) for n, at in enumerate(positions)}, loaded.index
        )
        texts = texts[(texts != "").any(axis=1)]

        events = np.full((len(texts), len(modes) + 2), -1)
        for n, mode in enumerate(modes):
            given = (texts[n] != "").to_numpy()
            plain = texts[n][given].str.replace(r"^'(?=\s*[-=+@])", "", regex=True)
            events[given, n] = labels.index(mode, plain.to_numpy(str))
        events[:, -2] = _columns(texts[len(modes)], timeline, "start")
        events[:, -1] = _columns(texts[len(modes) + 1], timeline, "end")
        if (backward := events[:, -1] < events[:, -2]).any():
            raise ValueError(f"row {texts.index[backward.argmax()]:,} ends before it starts.")
        written = texts.get(len(modes) + 2, pd.Series("", texts.index)).replace("", "1")
        chances = pd.to_numeric(written.str.replace(",", "."), errors="coerce")
        if (bad := ~chances.between(0, 1)).any():
            raise ValueError(
                f"row {bad.idxmax():,} has the probability {written[bad.idxmax()]!r}. "
                "Give 1 for an outage, and 0 for zeros that are true."
            )
    return events, (chances >= 0.5).to_numpy()


def _columns(texts: pd.Series, timeline: Timeline, side: str) -> np.ndarray:
    """The first column from each start, or the one after each end."""
    real, is_end, blank = timeline.columns >= 0, side == "end", (texts == "").to_numpy()
    order = np.argsort(timeline.columns[real])
    places, moments = timeline.columns[real][order], timeline.moments[real][order]
    if moments.dtype.kind == "M":
        times = dates.parse(texts, side, ReadOptions())
        if is_end:  # A date with no time stands for its whole day.
            times = times.where(texts.str.contains(":"), times + pd.Timedelta(days=1, seconds=-1))
        found = np.searchsorted(
            moments, times.to_numpy("datetime64[s]"), "right" if is_end else "left"
        )
    else:
        known = {_bare(str(moment)): at for at, moment in enumerate(moments.tolist())}
        for row, text in texts[~blank].items():
            if _bare(text) not in known:
                raise ValueError(
                    f"row {row:,}: {text!r} is no time in the counts, as {moments[0]} is."
                )
        found = np.array([known.get(_bare(text), 0) for text in texts], int) + is_end
    found = np.where(blank, len(places) * is_end, found)
    return np.append(places, timeline.steps)[found]


def _bare(text: str) -> str:
    return re.sub(r"[\s()']|\.0$", "", text).casefold()
