"""Fit every cell that a study lacks. Under a `precision`, each round's results ask for the next."""

import logging
import time
from contextlib import ExitStack

from threadpoolctl import threadpool_limits

from ztpdist.study.config.cells import Cell, Group
from ztpdist.study.config.study import Study
from ztpdist.study.run.batches import in_order
from ztpdist.study.run.cost import can_spread
from ztpdist.study.run.progress import Progress, check_disk
from ztpdist.study.run.tasks import TaskBuilder, run_batch
from ztpdist.study.store.database import CellDatabase, open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import ensure_tensors

_SECONDS_TO_START_WORKERS = 2.0

_log = logging.getLogger("ztpdist")


def fit_study(study: Study, cores: int) -> None:
    """Each cell is tried once. The first tensors must have been drawn."""
    output, progress = Output(study.output), Progress.read(study)
    _log.info("Before: %s.", progress.tally())
    drawn = {setting.content for setting in progress.study.settings}
    tried: set[tuple[Group, int]] = set()
    started, spent, workers = time.perf_counter(), progress.seconds_spent, None
    with ExitStack() as stack:
        while cells := _untried(progress, tried):
            if new := [s for s in progress.study.settings if s.content not in drawn]:
                check_disk(progress)
                ensure_tensors(output.tensors, new, cores)
                drawn.update(setting.content for setting in new)
            with open_database(output.database, write=True) as records:
                if not workers and _is_trifling(progress, progress.seconds_spent - spent):
                    tried.update(_fit_here(progress, cells, records))
                else:
                    from ztpdist.cluster.workers import connect
                    from ztpdist.study.run.dispatch import Dispatcher

                    if workers is None:
                        wanted = _workers_wanted(progress, cores)
                        workers = stack.enter_context(connect(study.config.cluster, wanted, output))
                        started = time.perf_counter()
                    Dispatcher(progress, cells, workers, records).run()
                    if not progress.may_grow:
                        break
                    tried.update((group, r) for group, left in cells.items() for r in left)
            progress = Progress.read(study)
        elapsed, spent = time.perf_counter() - started, progress.seconds_spent - spent
        _log.info("Dispatch took %.2f s, for %.2f s of fitting.", elapsed, spent)


def _untried(progress: Progress, tried: set[tuple[Group, int]]) -> dict[Group, list[int]]:
    return {
        group: untried
        for group, left in progress.unfinished.items()
        if (untried := [replicate for replicate in left if (group, replicate) not in tried])
    }


def _workers_wanted(progress: Progress, cores: int) -> int:
    """A local worker takes seconds to start, so none is started that could get no work."""
    if progress.may_grow or any(map(can_spread, progress.unfinished)):
        return cores
    return min(cores, sum(map(len, progress.unfinished.values())))


def _is_trifling(progress: Progress, seconds_so_far: float) -> bool:
    """Whether workers would only slow it down. A user's function gets one, as it may crash."""
    study = progress.study
    if study.config.cluster.model_dump(exclude_defaults=True):
        return False
    own = (
        p.version
        for g in progress.unfinished
        for p in (*g.plugins, *study.scores.get(g, {}).values())
    )
    return seconds_so_far + progress.seconds_left.likely < _SECONDS_TO_START_WORKERS and not any(
        own
    )


def _fit_here(
    progress: Progress, wanted: dict[Group, list[int]], records: CellDatabase
) -> list[Cell]:
    """The cells that it got through. A batch that takes longer than expected ends early."""
    cells = list(in_order(wanted))
    with threadpool_limits(1):  # As on a worker, so that sums round alike.
        records.save(done := run_batch(TaskBuilder(progress.study, records).of(cells)))
    return cells[: len(done)]
