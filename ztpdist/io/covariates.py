"""What is known to move the counts, such as the weather: a table with a time for each row."""

from os import PathLike

import numpy as np
import pandas as pd

from ztpdist.data.guidance import TableSource
from ztpdist.data.labels import as_times
from ztpdist.data.time import Timeline
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions, fold
from ztpdist.io.reading import opened
from ztpdist.io.tables import columns, dates

MAX_WORDS = 100


def with_covariates(
    earlier: pd.DataFrame | None, source: TableSource | None, timeline: Timeline
) -> pd.DataFrame:
    """Those that a fit kept, and those of its newer counts. Either may be None."""
    newer = None if source is None else read_covariates(source, timeline)
    return pd.concat([newer, earlier])


def read_covariates(source: TableSource, timeline: Timeline) -> pd.DataFrame:
    """Indexed by time. A column that is named like a mode holds positions along that mode."""
    labels = timeline.labels
    if not isinstance(source, str | PathLike):
        source = pd.DataFrame(source)
        plain = isinstance(source.index, pd.RangeIndex) and source.index.name is None
        numbered = timeline.times is None and not any(map(labels.modes.__contains__, source))
        source = source if plain and not numbered else source.reset_index()
    series = {fold(labels.modes[mode]): labels.modes[mode] for mode in timeline.series_modes}
    options, table = ReadOptions.of(modes=["time"]), {}
    with opened(source, options) as sheet:
        if not isinstance(sheet, Sheet):
            raise ValueError("covariates must be a table with a column of times.")
        if len(sheet.header) < 2:
            raise ValueError("covariates need a column of times, and at least one of values.")
        loaded = sheet.load(range(len(sheet.header)))
        loaded = loaded[np.any([columns.texts(loaded[at]) != "" for at in loaded], axis=0)]
        own = [at for at, name in enumerate(sheet.header) if fold(name) not in series] or [0]
        names = {fold(labels.modes[timeline.modes[0]]), "time", "date"}
        when = next((at for at in own if fold(sheet.header[at]) in names), own[0])
        for at, name in enumerate(sheet.header):
            texts = pd.Series(columns.texts(loaded[at]))
            if at not in own:
                table[series[fold(name)]] = labels.index(series[fold(name)], texts.to_numpy(str))
            elif at != when:
                table[f"covariate {name}"] = _values(texts, name)
        if timeline.times is None:
            mode = labels.modes[timeline.modes[0]]
            index = pd.Index(as_times(labels.values[timeline.modes[0]])).astype(str)
            times = pd.Index(index.get_indexer(columns.texts(loaded[when])), name=mode)
        else:
            times = pd.DatetimeIndex(dates.parse(loaded[when], sheet.header[when], options))
    return pd.DataFrame(table, times)


def _values(texts: pd.Series, name: str) -> np.ndarray:
    """Numbers if most entries are, with any others as gaps. Otherwise words."""
    texts = texts.astype(object).mask(texts == "")
    digits = texts.str.normalize("NFKC").str.replace(r"[\s']", "", regex=True).str.replace("−", "-")
    digits = digits.str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)
    if digits.str.contains(r",(?:\d\d?|\d{4,})$").any():  # No thousands are written so.
        digits = digits.str.replace(".", "").str.replace(",", ".")
    numbers = pd.to_numeric(digits.str.replace(",", ""), errors="coerce").to_numpy(float)
    if np.isfinite(numbers).sum() >= 0.5 * texts.count():
        return np.where(np.isfinite(numbers), numbers, np.nan)
    if texts.nunique() > MAX_WORDS:
        raise ValueError(
            f"the covariate {name} has {texts.nunique():,} different words, and the limit is "
            f"{MAX_WORDS}. Leave it out, or group its words."
        )
    return texts.str.strip().str.casefold().to_numpy(object)


def at_steps(table: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
    """A row for each column of the timeline, either once or for each series in turn."""
    modes = [timeline.labels.modes[mode] for mode in timeline.series_modes]
    named = [mode for mode in modes if mode in table]
    if timeline.times is None:
        first = np.arange(len(timeline.labels.values[timeline.modes[0]]))
        places = np.zeros(timeline.steps + 1, int)
        places[timeline.columns] = np.repeat(first, len(timeline.columns) // len(first))
        wanted = pd.Index(places[:-1])
    else:
        wanted = pd.DatetimeIndex(timeline.times).to_series().ffill().bfill().pipe(pd.DatetimeIndex)
    if not named:
        found = _aligned(table, wanted)
    else:
        parts = {
            key: _aligned(part.drop(columns=named), wanted) for key, part in table.groupby(named)
        }
        series = np.indices(timeline.series_shape).reshape(len(modes), -1)
        keys = series[[modes.index(mode) for mode in named]].T.tolist()
        blank = pd.DataFrame(index=wanted)
        found = pd.concat([parts.get(tuple(key), blank) for key in keys])
    if found.isna().all(axis=None):
        raise ValueError("The covariates have no value at any time of the counts.")
    return found


def _aligned(table: pd.DataFrame, wanted: pd.Index) -> pd.DataFrame:
    """A row holds until its next is due. Rows that are finer than the counts are averaged."""
    table = table[table.index.notna()].sort_index(kind="stable")
    times = table.index.unique()
    if not isinstance(wanted, pd.DatetimeIndex) or len(times) < 2:
        return table[~table.index.duplicated()].reindex(wanted)
    own, step = times.to_series().diff().median(), wanted.to_series().diff().median()
    if own < step:
        table = table[(wanted[0] <= table.index) & (table.index < wanted[-1] + step)]
        table = table.set_axis(wanted[wanted.searchsorted(table.index, "right") - 1])
    ways = {name: "mean" if table[name].dtype.kind == "f" else "first" for name in table}
    table = table.groupby(level=0).agg(ways)
    # A gap of a row or two in a record of the weather is bridged.
    return table.ffill(limit=2).reindex(wanted, method="ffill", tolerance=3 * max(own, step))
