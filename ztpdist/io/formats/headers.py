"""Which of a table's first rows is its header."""

import itertools
from typing import NamedTuple

from ztpdist.io.options import ReadOptions, fold

WITHIN = 100


class Header(NamedTuple):
    merit: tuple[int, int]  # How many of the wanted columns it names, and how full it is.
    row: int
    cells: list[str]


def find(rows: list[list[str]], options: ReadOptions) -> Header:
    """The row that names the most wanted columns, and of those the fullest."""
    rows = [[cell.strip() for cell in row] for row in rows]
    wanted = set(map(fold, options.columns))
    merits = [(len(wanted & set(map(fold, row))), sum(map(bool, row))) for row in rows]
    best = max(merits, default=(0, 0))
    if not best[1]:
        return Header(best, 0, [])
    at = merits.index(best)
    if not best[0]:  # A matrix's header has nothing above the row names.
        at = next(
            n for n, merit in enumerate(merits) if merit[1] >= max(best[1] - 1, min(best[1], 2))
        )
    cells, below = rows[at], [row for row in rows[at + 1 :] if any(row)]
    if (
        len(below) > 1
        and all(len(row) == len(cells) + 1 for row in below)
        and len({row[0] for row in below}) == len(below)
        and any(row[-1] for row in below)
        and (not best[0] or [row[0] for row in below[:2]] == ["1", "2"])
    ):
        return Header(best, at, ["", *cells])  # R writes no field for its row names.
    for upper in (at - 1, at) if options.is_wide else ():
        if 0 <= upper < len(rows) - 1 and (joined := _joined(rows[upper], rows[upper + 1], wanted)):
            return Header(best, upper + 1, joined)
    return Header(best, at, cells)


def _joined(upper: list[str], lower: list[str], wanted: set[str]) -> list[str] | None:
    """Two rows as one header, if names repeat in the lower and the upper tells them apart."""
    pairs = list(itertools.zip_longest(upper, lower, fillvalue=""))
    if any(fold(above) in wanted and name not in ("", above) for above, name in pairs):
        return None
    joined, grouped, group = [], [], ""
    for above, name in pairs:
        group = above or group
        alone = not name or name == above or fold(name) in wanted
        joined.append(name or above if alone else f"{group} {name}".strip())
        grouped += [] if alone else [(group, name)]
    repeat = all(1 < len(set(level)) < len(grouped) for level in zip(*grouped, strict=True))
    return joined if grouped and repeat and len(set(grouped)) == len(grouped) else None
