"""The order in which cells are fitted, and how many go to a worker at once."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator

from ztpdist.study import cost
from ztpdist.study.cells import Cell, Group

_BATCH_SECONDS = 1.5
_SHORTEST_BATCH_SECONDS = 0.1
_MOST_CELLS = 500


def batches(unfinished: dict[Group, list[int]], workers: Callable[[], int]) -> Iterator[list[Cell]]:
    """Heavy cells first, in batches that shrink towards the end so that no worker idles long."""
    expected = {group: cost.seconds(group) for group in unfinished}
    remaining = sum(expected[group] * len(left) for group, left in unfinished.items())
    batch: list[Cell] = []
    filled = 0.0
    for cell in _in_order(unfinished, expected):
        batch.append(cell)
        filled += expected[cell.group]
        share = max(remaining / (8 * max(workers(), 1)), _SHORTEST_BATCH_SECONDS)
        if filled >= min(share, _BATCH_SECONDS) or len(batch) == _MOST_CELLS:
            yield batch
            remaining -= filled
            batch, filled = [], 0.0
    if batch:
        yield batch


def _in_order(unfinished: dict[Group, list[int]], expected: dict[Group, float]) -> Iterator[Cell]:
    """Cells that share their counts are neighbours, so that a worker draws those once."""
    problems: dict[tuple, list[Group]] = defaultdict(list)
    for group in unfinished:
        problems[group.problem].append(group)

    def heavy_first(groups: list[Group]) -> tuple[int, int]:
        heaviest = max(expected[group] for group in groups)
        return -int(heaviest * 1e3).bit_length(), groups[0].setting.identity

    for groups in sorted(problems.values(), key=heavy_first):
        cells = ([Cell(group, replicate) for replicate in unfinished[group]] for group in groups)
        yield from heapq.merge(*cells, key=lambda cell: cell.replicate)
