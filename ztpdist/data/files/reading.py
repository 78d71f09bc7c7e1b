"""`read_counts`: from a file of any supported kind to labelled counts."""

from __future__ import annotations

import csv
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ztpdist.checks import check_choice
from ztpdist.data.counts import Counts, Labels
from ztpdist.data.files import arrays, columns, dates, sheets, tensor_text
from ztpdist.data.files.options import ReadOptions
from ztpdist.data.files.tables import TableOptions, counts_from_table
from ztpdist.data.inputs import is_instance


def read_counts(
    source: Any, modes: Sequence[str] | str | None = None, count: str | None = None, **more: Any
) -> Counts:
    """Read counts from a file, a folder or a pandas DataFrame, with the `ReadOptions`."""
    given = ReadOptions.of(modes=modes, count=count, **more)
    names, absent, name, encoding = list(given.modes), given.absent, given.name, given.encoding
    wide, exposure, index_base = given.wide, given.exposure, given.index_base
    options = TableOptions(
        names, count, wide, exposure, absent or "zero", given.date_order, given.decimal
    )
    if is_instance(source, "pandas.DataFrame"):
        return counts_from_table(sheets.from_frame(source, options.columns), options)
    path = Path(os.path.expanduser(source))
    try:
        if not path.exists():
            raise ValueError("there is no such file.")
        counts = arrays.read(path, name or count) or tensor_text.read(path, index_base, encoding)
        if counts is None:
            return counts_from_table(sheets.read(path, options.columns, name, encoding), options)
        if exposure or wide:
            raise ValueError("--exposure and --wide name a table's columns, and this is an array.")
        counts = _with_modes(counts, names)
        return replace(counts, rest_is_zero=False) if absent == "unknown" else counts
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None


def read_cells(
    fit: Any, file: str | None, typed: list[str] | None, date_order: str | None
) -> dict[str, np.ndarray]:
    """The labels of the cells that a table's rows name, or texts such as "2,DM,1990"."""
    labels = fit.labels or Labels.default(fit.shape)
    modes = list(labels.modes)
    if file is None:
        rows = list(csv.reader(typed or (), skipinitialspace=True))
        if any(len(row) != len(modes) for row in rows):
            raise ValueError(f"Each --cell needs a label for each of {', '.join(modes)}.")
        frame, positions = pd.DataFrame(rows, range(1, len(rows) + 1)), list(range(len(modes)))
    else:
        sheet = sheets.read(Path(file), modes, None, None)
        positions = [sheet.position(mode) for mode in modes]
        frame = sheet.load(positions)[positions]
    for at in positions:
        codes, texts = columns.distinct(frame[at])
        frame[at] = np.array(texts, object)[codes]
    frame = frame[(frame != "").any(axis=1)]
    return {
        mode: (
            dates.parse(frame[at], mode, date_order) if known.dtype.kind == "M" else frame[at]
        ).to_numpy()
        for mode, at, known in zip(modes, positions, labels.values, strict=True)
    }


def _with_modes(counts: Counts, names: list[str]) -> Counts:
    labels = counts.labels or Labels.default(counts.shape)
    if not names:
        return replace(counts, labels=labels)
    if len(set(names)) != len(names) or len(names) != len(counts.shape):
        raise ValueError(
            f"its shape is {counts.shape}, so it needs {len(counts.shape)} distinct modes."
        )
    if not set(names) & set(labels.modes):
        return replace(counts, labels=Labels(tuple(names), labels.values))
    order = [labels.modes.index(check_choice("mode", name, labels.modes)) for name in names]
    return Counts(
        np.take(counts.shape, order).tolist(),
        counts.coords[order],
        counts.values,
        rest_is_zero=counts.rest_is_zero,
        labels=Labels(tuple(names), tuple(labels.values[mode] for mode in order)),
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
