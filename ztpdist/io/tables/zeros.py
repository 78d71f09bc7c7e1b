"""A table's entries as counts, and what its cells with no row are. No zero is made up."""

from __future__ import annotations

import itertools
import math
import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtr

from ztpdist.data.blanks import Blanks, Partial
from ztpdist.data.cells import unravel
from ztpdist.data.counts import Counts
from ztpdist.io.formats.sheets import Sheet
from ztpdist.io.options import ReadOptions
from ztpdist.io.tables import columns, dates
from ztpdist.io.tables.exposure import with_row_exposure
from ztpdist.io.tables.table import Table
from ztpdist.io.tables.wide import NOT_COUNTS

_COUNT_NAME = re.compile(
    r"(?i)n|counts?|cases|freq(uency)?|abundance|number|value|total"
    r"|anzahl|fälle|nombre|effectif|cas|casos|cantidad|casi|aantal|antal|liczba"
)
_CHANCE, _MOST_LISTED, _SAMPLE = 1e-4, 2**25, 20_000


class Tie(NamedTuple):
    """One mode fixes another, as a date does the year. `index` is -1 where no row shows how."""

    by: int
    fixed: int
    index_of: np.ndarray


def listed(table: Table) -> Counts:
    shape = tuple(map(len, table.labels.values))
    return Counts(shape, table.coords, table.values, labels=table.labels)


def counts_of(table: Table, sheet: Sheet, options: ReadOptions) -> Counts:
    counts, notes = listed(table), list(table.notes)
    if not table.at_counts:
        _check_is_a_log(counts, table, sheet, options, notes)
    elif np.isnan(counts.values).any():
        if spoiled := np.nansum(table.values) - counts.total:
            notes.append(
                f"Counts totalling {spoiled:,.0f} share a cell with an empty count, which makes "
                "that cell unknown. Totals keep them, and fill only the empty ones."
            )
        if spoiled or table.ranges is not None:
            counts = counts.but(partial=_partly_known(counts, table))
    if options.count and table.at_unused and len(counts.values) < len(table.values):
        unused = ", ".join(sheet.header[at] for at in table.at_unused[:5])
        notes.append(f"Rows for the same cell were summed, whatever their {unused}.")
    absent, tied = counts.size - len(counts.values), []
    lists_zeros = options.is_wide or (table.values == 0).any()
    if options.absent == "unknown":
        counts = counts.but(rest_is_zero=False)
    elif absent and lists_zeros and (options.absent is None or table.exposure is not None):
        counts = counts.but(rest_is_zero=False)
        cause = "the table lists its zeros. --absent zero makes them zeros"
        cause = cause if table.exposure is None else "they have no exposure"
        notes.append(f"{absent:,} cells have no row, and are unknown because {cause}.")
    elif absent and options.absent is None:
        tied = ties(counts)
    if table.exposure is not None:
        counts = with_row_exposure(counts, table.coords, table.exposure, not table.at_counts, notes)
    if tied:
        counts = _only_possible(counts, tied, table.labels.modes, notes)
    return counts.but(
        notes=tuple(notes), rows_left_out=table.left_out, from_events=not table.at_counts
    )


def _partly_known(counts: Counts, table: Table) -> Partial:
    cell, blank = counts.locate(table.coords), np.isnan(table.values)
    values, turn = np.nan_to_num(table.values), pd.Series(cell).groupby(cell).cumcount()
    # A row's turn in its cell stands for its hour or its age group, and so for its usual size.
    usual = (np.bincount(turn, values) + values.mean() + 1e-9) / (np.bincount(turn, ~blank) + 1)
    counted, share = (
        np.bincount(cell, values),
        np.bincount(cell, blank * usual[turn]) / np.bincount(cell, usual[turn]),
    )
    least, most = (np.bincount(cell, np.where(blank, end, 0)) for end in table.least_and_most)
    at = (share > 0) & ((counted > 0) | np.isfinite(most))  # Zeros beside blanks may be lost too.
    return Partial(counts.coords[:, at], Blanks(counted[at], share[at], least[at], most[at]))


def ties(counts: Counts) -> list[Tie]:
    """The modes that another fixes in every listed cell, by the calendar or beyond chance."""
    assert counts.labels is not None
    found: list[Tie] = []
    sample = counts.coords[:, :: len(counts.values) // _SAMPLE + 1]
    for by, fixed in itertools.permutations(range(len(counts.shape)), 2):
        if counts.shape[fixed] == 1 or any(tie.fixed in (by, fixed) for tie in found):
            continue
        index = np.full(counts.shape[by], -1)
        for coords in (sample, counts.coords):
            index[coords[by]] = coords[fixed]
            if (index[coords[by]] != coords[fixed]).any():
                break
        else:
            own, other, seen = counts.labels.values[by], counts.labels.values[fixed], index >= 0
            for part in dates.calendar(own) if own.dtype.kind == "M" else ():
                if part.dtype.kind in other.dtype.kind.replace("i", "iu") and np.array_equal(
                    part[seen], other[index[seen]]
                ):
                    index = np.where(np.isin(part, other), np.searchsorted(other, part), -1)
                    found.append(Tie(by, fixed, index))
                    break
            else:
                agree = np.sum((np.bincount(coords[fixed]) / coords.shape[1]) ** 2)
                if agree ** (coords.shape[1] - seen.sum()) < _CHANCE:
                    found.append(Tie(by, fixed, index))
    # A mode that fixes others may be fixed itself, so it comes first.
    return sorted(found, key=lambda tie: -counts.shape[tie.by])


def possible(coords: np.ndarray, tied: list[Tie]) -> np.ndarray:
    allowed = np.ones(coords.shape[1], bool)
    for by, fixed, index in tied:
        allowed &= index[coords[by]] == coords[fixed]
    return allowed


def _only_possible(
    counts: Counts, tied: list[Tie], modes: tuple[str, ...], notes: list[str]
) -> Counts:
    said = " and ".join(f"the {modes[by]} fixes the {modes[fixed]}" for by, fixed, _ in tied)
    free = [1 if any(t.fixed == n for t in tied) else size for n, size in enumerate(counts.shape)]
    if math.prod(free) > _MOST_LISTED:
        raise ValueError(
            f"{said}, so most cells cannot occur. Drop {modes[tied[0].fixed]} from --modes, "
            "or give --absent zero or --absent unknown."
        )
    notes.append(
        f"In every row {said}, so other pairs are unknown. --absent zero makes them zeros."
    )
    coords = unravel(np.arange(math.prod(free)), free)
    for by, fixed, index in tied * len(tied):
        coords[fixed] = index[coords[by]]
    coords = coords[:, (coords >= 0).all(axis=0)]
    return counts.at(coords[:, np.lexsort(coords[::-1])])


def _check_is_a_log(
    counts: Counts, table: Table, sheet: Sheet, options: ReadOptions, notes: list[str]
) -> None:
    """Events fall unevenly. Rows that are spread evenly over the cells are a table of something."""
    rows, cells, size = len(table.values), len(counts.values), float(counts.size)
    # Pearson's test within each label of the longest mode, which may be as fine as a timestamp.
    index = counts.coords[np.argmax(counts.shape)]
    each, squares = np.bincount(index, counts.values), np.bincount(index, counts.values**2)
    across, seen = size / max(counts.shape), each > 0
    scatter = across * (squares[seen] / each[seen]).sum() - rows + 2 * size / rows
    even = chdtr(seen.sum() * (across - 1), scatter) < _CHANCE or rows == cells > 0.7 * size
    single = rows <= 1.1 * cells
    found = [at for at in table.at_unused if _COUNT_NAME.fullmatch(sheet.header[at])]
    at_modes = [at for at in table.at_modes if at is not None]
    if (even or single) and table.at_unused:
        head = sheet.load(sorted({*table.at_unused, *at_modes}), _SAMPLE).head(_SAMPLE)
        head = head[head.index.isin(table.rows[:_SAMPLE])]
        keys = [columns.distinct(head[at])[0] for at in at_modes]
        whole = [
            at
            for at in table.at_unused
            if _could_be_counts(
                columns.numbers(head[at], "", options, ".", strict=False), sheet.header[at], keys
            )
        ]
        named = [at for at in whole if at in found]
        found = named or whole or found
        if named or (whole and even):
            names = [sheet.header[at] for at in named or whole]
            raise ValueError(
                f"its rows are spread over the cells like those of a table of counts, not like "
                f"events. Give --count {' or '.join(names)}. If each row is one event, "
                f"give --ignore {','.join(names)}."
            )
    if found:
        name = sheet.header[found[0]]
        notes.append(
            f"Each row was read as one event. If {name} holds the counts, give --count {name}."
        )


def _could_be_counts(values: np.ndarray, name: str, modes: list[np.ndarray]) -> bool:
    """Mostly whole numbers, which neither number the rows nor follow from one mode."""
    whole = (values >= 0) & (values == np.floor(values))
    if (
        not name
        or NOT_COUNTS.fullmatch(name)
        or name.startswith("Unnamed: ")
        or whole.sum() <= 0.7 * (~np.isnan(values)).sum()
    ):
        return False
    if _COUNT_NAME.fullmatch(name):
        return True
    values = values[whole]
    for index in (index[whole] for index in modes):
        labels = len(np.unique(index))
        if 2 * labels <= len(index) and np.unique([index, values], axis=1).shape[1] == labels:
            return False
    return not (len(values) > 4 and (np.diff(values) == 1).mean() > 0.9)
