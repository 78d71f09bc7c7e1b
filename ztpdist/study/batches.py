"""The order in which cells are fitted, and how many go to a worker at once."""

from __future__ import annotations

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
    # Cells of like cost stay together by setting, so that a worker reads each tensor once.
    heavy_first = sorted(
        expected, key=lambda g: (-int(expected[g] * 1e3).bit_length(), g.setting.identity)
    )
    for group in heavy_first:
        for replicate in unfinished[group]:
            batch.append(Cell(group, replicate))
            filled += expected[group]
            share = max(remaining / (8 * max(workers(), 1)), _SHORTEST_BATCH_SECONDS)
            if filled >= min(share, _BATCH_SECONDS) or len(batch) == _MOST_CELLS:
                yield batch
                remaining -= filled
                batch, filled = [], 0.0
    if batch:
        yield batch
