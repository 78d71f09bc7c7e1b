"""The order in which cells are fitted, and how many go to a worker at once."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator

from ztpdist.study.config.cells import Cell, Group
from ztpdist.study.run import cost
from ztpdist.study.run.cost import Pace, Paces

# Between these, batches grow with the cluster, to spare the scheduler.
_BATCH_SECONDS, _LONGEST_BATCH_SECONDS, _BATCHES_A_SECOND = 1.5, 3.0, 100
_SHORTEST_BATCH_SECONDS = 0.1
_MOST_CELLS = 500


def batches(
    unfinished: dict[Group, list[int]], workers: Callable[[], int], paces: Paces
) -> Iterator[list[Cell]]:
    """Heavy cells first, in batches that shrink towards the end so that no worker idles long."""
    expected = {group: cost.seconds(group) for group in unfinished}
    remaining: dict[Pace, float] = defaultdict(float)
    for group, left in unfinished.items():
        remaining[paces.of_method(group)] += expected[group] * len(left)

    def batch_seconds() -> float:
        count = max(workers(), 1)
        share = sum(pace.ratio * seconds for pace, seconds in remaining.items()) / (4 * count)
        usual = min(max(_BATCH_SECONDS, count / _BATCHES_A_SECOND), _LONGEST_BATCH_SECONDS)
        return min(max(share, _SHORTEST_BATCH_SECONDS), usual)

    batch: list[Cell] = []
    room = 0.0
    for cell in in_order(unfinished):
        pace, seconds = paces.of_method(cell.group), expected[cell.group]
        room = (room if batch else batch_seconds()) - pace.ratio * seconds
        remaining[pace] -= seconds
        batch.append(cell)
        guessed = not pace.measured and cell.group.method.plugins
        if room <= 0 or guessed or len(batch) == _MOST_CELLS:
            yield batch
            batch = []
    if batch:
        yield batch


def in_order(unfinished: dict[Group, list[int]]) -> Iterator[Cell]:
    """Cells that share their counts are neighbours, so that a worker draws those once."""
    problems: dict[tuple, list[Group]] = defaultdict(list)
    for group in unfinished:
        problems[group.problem].append(group)

    def heavy_first(groups: list[Group]) -> tuple[int, int]:
        heaviest = max(map(cost.seconds, groups))
        return -int(heaviest * 1e3).bit_length(), groups[0].setting.identity

    for groups in sorted(problems.values(), key=heavy_first):
        cells = ([Cell(group, replicate) for replicate in unfinished[group]] for group in groups)
        yield from heapq.merge(*cells, key=lambda cell: cell.replicate)
