"""`read_counts`: from a file of any supported kind to labelled counts."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.data.counts import Counts
from ztpdist.data.inputs import from_anndata, is_instance
from ztpdist.data.labels import Labels
from ztpdist.io.formats import exports, read_file, read_sheet, sheets
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import columns, dates, zeros
from ztpdist.io.tables.table import read_table

if TYPE_CHECKING:
    from anndata import AnnData

type Source = exports.Source | Sequence[exports.Source] | pd.DataFrame | AnnData


def read_counts(
    source: Source,
    modes: Sequence[str] | str | None = None,
    count: str | None = None,
    **more: object,
) -> Counts:
    """Read labelled counts from an event log, a long or wide table, or a file of an array.

    Args:
        source: A file; a folder, list or pattern of tables; a DataFrame; or an AnnData.
        modes: The columns that label a cell. `date:month` puts dates into bins.
        count: The column of counts. Without it each row is one event, unless the table is wide.
        **more: `wide`, `cumulative`, `repeats` and the other options in docs/reading.md.

    Returns:
        The counts. Their `notes` say what was decided or left out, and their `reading` has the
        options that read a later file in the same way.

    Examples:
        >>> log = pd.DataFrame({"site": ["A", "A", "B"], "bird": ["owl", "owl", "tit"]})
        >>> read_counts(log, modes=["site", "bird"]).to_numpy().tolist()
        [[2.0, 0.0], [0.0, 1.0]]
    """
    options = ReadOptions.of(modes=modes, count=count, **more)
    with opened(source, options) as found:
        if isinstance(found, sheets.Sheet):
            counts = zeros.counts_of(read_table(found, options), found, options)
            counts = counts.but(notes=tuple(map(found.placed, counts.notes)))
        else:
            for name in ("exposure", "wide", "ignore", "where", "cumulative", "repeats"):
                if getattr(options, name):
                    raise ValueError(f"--{name} is for tables, and this is an array.")
            counts = _with_modes(found, list(options.modes))
            counts = counts.but(rest_is_zero=False) if options.absent == "unknown" else counts
    return counts.but(reading=options.resolved())


@contextmanager
def opened(source: Source, options: ReadOptions) -> Iterator[sheets.Sheet | Counts]:
    """A table, or an array's counts. An error raised while a file is open gets the file's name."""
    if isinstance(source, pd.DataFrame):
        yield sheets.from_frame(source)
        return
    if is_instance(source, "anndata.AnnData"):
        yield from_anndata(source, options.name, options.keeps)
        return
    files, tables = exports.paths(cast("exports.Source", source)), {}
    with ExitStack() as archives, exports.naming(files):
        for path in files:
            with exports.naming([path]):
                file, name = archives.enter_context(exports.unpacked(path, options.name))
                found = read_file(file, replace(options, name=name))
                if isinstance(found, sheets.Sheet):
                    tables[path] = found
                elif len(files) > 1:
                    raise ValueError("it is an array, and only tables are read together.")
        yield found if len(files) == 1 else exports.stacked(tables, options)


def read_cells(
    labels: Labels, file: str | None, typed: list[str] | None, date_order: str | None
) -> dict[str, np.ndarray]:
    """The labels of the cells that a table's rows name, or texts such as "2,DM,1990"."""
    modes, options = list(labels.modes), ReadOptions.of(date_order=date_order)
    if file is None:
        rows = list(csv.reader(typed or (), skipinitialspace=True))
        if any(len(row) != len(modes) for row in rows):
            raise ValueError(f"Each --cell needs a label for each of {', '.join(modes)}.")
        frame, positions = pd.DataFrame(rows, range(1, len(rows) + 1)), list(range(len(modes)))
    else:
        sheet = read_sheet(Path(file), ReadOptions(labels.modes))
        positions = [sheet.position(mode) for mode in modes]
        frame = sheet.load(positions)
    for at in positions:
        frame[at] = columns.texts(frame[at])
    frame = frame[(frame != "").any(axis=1)]
    return {
        mode: (
            dates.parse(frame[at], mode, options) if known.dtype.kind == "M" else frame[at]
        ).to_numpy()
        for mode, at, known in zip(modes, positions, labels.values, strict=True)
    }


def _with_modes(counts: Counts, names: list[str]) -> Counts:
    labels = counts.labels or Labels.default(counts.shape)
    if not names:
        return counts.but(labels=labels)
    if len(set(names)) != len(names) or len(names) != len(counts.shape):
        raise ValueError(
            f"its shape is {counts.shape}, so it needs {len(counts.shape)} distinct modes."
        )
    if not set(names) & set(labels.modes):
        return counts.but(labels=Labels(tuple(names), labels.values))
    order = [labels.modes.index(check_choice("mode", name, labels.modes)) for name in names]
    return Counts(
        tuple(counts.shape[mode] for mode in order),
        counts.coords[order],
        counts.values,
        rest_is_zero=counts.rest_is_zero,
        labels=Labels(tuple(names), tuple(labels.values[mode] for mode in order)),
        notes=counts.notes,
    )


def describe(counts: Counts) -> str:
    """How a file was read."""
    labels = counts.labels or Labels.default(counts.shape)
    lines = ["modes:"]
    for mode, values in zip(labels.modes, labels.values, strict=True):
        shown = labels.text(values if len(values) <= 4 else values[[0, 1, 2, -1]])
        shown[3:3] = ["..."] * (len(values) > 4)
        lines.append(f"  {mode} ({len(values):,}): {', '.join(shown)}")
    facts = {
        "non-zeros": counts.nonzeros,
        "total": round(counts.total),
        "zeros": counts.zeros,
        "unknown cells": counts.unknown,
        "rows left out": counts.rows_left_out,
    }
    lines.append(f"shape: {' x '.join(map(str, counts.shape))}")
    lines += [f"{name}: {number:,}" for name, number in facts.items()]
    return "\n".join([*lines, *(f"note: {note}" for note in counts.notes)])
