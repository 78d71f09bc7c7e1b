"""Fit every cell that a study lacks. Under a `precision`, each round's results ask for the next."""

import logging
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import ExitStack

from threadpoolctl import threadpool_limits

from ztpdist.cluster import use_one_thread_each
from ztpdist.study.config.cells import Cell, Group
from ztpdist.study.config.study import Study
from ztpdist.study.run.batches import in_order
from ztpdist.study.run.cost import can_spread
from ztpdist.study.run.progress import Progress, check_disk
from ztpdist.study.run.tasks import Task, TaskBuilder, run_batch
from ztpdist.study.store.database import CellDatabase, CellRecord, open_database
from ztpdist.study.store.output import Output
from ztpdist.study.store.tensors import ensure_tensors

_SECONDS_TO_START_WORKERS, _SECONDS_TO_GIVE_UP = 2.0, 6.0

_log = logging.getLogger("ztpdist")


def fit_study(study: Study, cores: int) -> None:
    """Each cell is tried once. The first tensors must have been drawn."""
    use_one_thread_each()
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
                small = not workers and _is_small(progress, progress.seconds_spent - spent)
                if small and (done := _fit_without_workers(progress.study, cells, records)):
                    tried.update(done)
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


def _is_small(progress: Progress, seconds_so_far: float) -> bool:
    """Whether it should be done sooner than workers could start."""
    if progress.study.config.cluster.model_dump(exclude_defaults=True):
        return False
    return seconds_so_far + progress.seconds_left.likely < _SECONDS_TO_START_WORKERS


def _fit_without_workers(
    study: Study, wanted: dict[Group, list[int]], records: CellDatabase
) -> list[Cell]:
    """The cells that it got through. A batch that takes longer than expected ends early."""
    task = TaskBuilder(study, records).of(list(in_order(wanted)))
    plugins = (
        p for group in wanted for p in (*group.plugins, *task.scores.get(group, {}).values())
    )
    with threadpool_limits(1):  # As on a worker, so that sums round alike.
        done = _run_apart(task) if any(plugin.version for plugin in plugins) else run_batch(task)
    records.save(done)
    return task.cells[: len(done)]


def _run_apart(task: Task) -> list[CellRecord]:
    """A user's function may crash, or take hours. Then this gives up, and leaves it to workers."""
    with (
        tempfile.TemporaryDirectory() as scratch,  # A killed process could not clear its own.
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (scratch,)) as pool,
    ):
        try:
            return pool.submit(run_batch, task).result(_SECONDS_TO_GIVE_UP)
        except BaseException as error:
            pool.kill_workers()
            if isinstance(error, BrokenProcessPool | TimeoutError):
                return []
            raise


def _start(scratch: str) -> None:
    tempfile.tempdir = scratch
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
