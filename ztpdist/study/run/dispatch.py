"""Fit a study's unfinished cells on a cluster, and save each batch as it returns."""

import itertools
import json
import math
import pickle
import queue
import sys
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from distributed import Future, KilledWorker
from tqdm import tqdm

from ztpdist.cluster.slurm.scaling import Demand
from ztpdist.cluster.workers import WorkerPool
from ztpdist.io.writing import write_text
from ztpdist.study.config.cells import Cell, Group
from ztpdist.study.run import cost
from ztpdist.study.run.batches import batches
from ztpdist.study.run.progress import Progress
from ztpdist.study.run.tasks import TaskBuilder, run_batch
from ztpdist.study.store.database import FAILED, CellDatabase, CellRecord
from ztpdist.study.store.output import Output

_TEND_SECONDS = 1.0
_SUBMITTED_PER_WORKER = 3
_ERRORS_PER_WORKER = 10
_PAUSE_PER_WORKER, _LONGEST_PAUSE = 0.0005, 0.1

# When a worker dies, Dask blames every task it held. So a lost batch is retried cell by cell, and
# a cell that keeps being lost is tried with nothing beside it before it is called failed.
_LOSSES_BEFORE_ALONE, _LOSSES_BEFORE_FAILED = 3, 5

type Handle = Future | threading.Thread
type Outcome = list[CellRecord] | BaseException


class Attempt(NamedTuple):
    cells: list[Cell]
    losses: int = 0
    spread: bool = False

    @property
    def alone(self) -> bool:
        return self.spread or self.losses >= _LOSSES_BEFORE_ALONE


class Dispatcher:
    def __init__(
        self,
        progress: Progress,
        cells: dict[Group, list[int]],
        workers: WorkerPool,
        records: CellDatabase,
    ) -> None:
        self._progress, self._workers, self._records = progress, workers, records
        self._output = Output(progress.study.output)
        self._tasks = TaskBuilder(progress.study, records)
        self._fresh = batches(cells, lambda: workers.count, progress.paces)
        self._retries: deque[Attempt] = deque()
        self._alone: deque[Attempt] = deque()
        self._running: dict[Handle, Attempt] = {}
        self._finished: queue.SimpleQueue[tuple[Handle, Outcome]] = queue.SimpleQueue()
        self._left = sum(map(len, cells.values()))
        self._expected_left: dict[cost.Pace, float] = defaultdict(float)
        for group, left in cells.items():
            self._expected_left[progress.paces.of_method(group)] += cost.seconds(group) * len(left)
        self._errors_in_a_row = 0
        self._note, self._tended = "", 0.0
        self._cells_reached, self._longest_batch = progress.done, 0.0
        # Jobs that were let go would have to queue again for a spread fit or for the next round.
        self._needs_all = progress.may_grow or any(map(self._too_large, cells))

    def run(self) -> None:
        self._bar = tqdm(
            total=self._left,
            desc="Fitting",
            bar_format="{l_bar}{bar}| {n:,}/{total:,} cells [{elapsed}{postfix}]",
            mininterval=0.2 if sys.stderr.isatty() else 15,
            miniters=0,
        )
        with self._bar:
            while self._left:
                if time.monotonic() - self._tended > _TEND_SECONDS:
                    self._tend()
                self._submit()
                self._collect()
            self._bar.set_postfix_str("", refresh=False)

    def _tend(self) -> None:
        workers = self._workers
        workers.tend(self._demand())
        self._tended = time.monotonic()
        if workers.note not in ("", self._note):
            self._bar.write(workers.note, file=sys.stderr)
        self._note = workers.note
        write_text(
            self._output.state / "live.json",
            json.dumps({"workers": workers.count, "note": workers.note}),
        )
        seconds = sum(pace.ratio * left for pace, left in self._expected_left.items())
        seconds /= max(workers.count, 1)
        remaining = f"{tqdm.format_interval(max(seconds, 0))} remaining, {workers.count} workers"
        self._bar.set_postfix_str(remaining, refresh=False)
        self._bar.update(0)

    def _demand(self) -> Demand:
        workers = math.inf if self._needs_all else self._left
        return Demand(workers, self._longest_batch, self._cells_reached)

    def _submit(self) -> None:
        if self._running and next(iter(self._running.values())).alone:
            return
        room = _SUBMITTED_PER_WORKER * self._workers.count - len(self._running)
        if jobs := list(itertools.islice(self._waiting(), max(room, 0))):
            self._send(jobs)
        elif room > 0 and self._alone and not self._running:
            job = self._alone.popleft()
            if job.spread:
                self._spread(job)
            else:
                self._send([job])

    def _waiting(self) -> Iterator[Attempt]:
        while self._retries:
            yield self._retries.popleft()
        for cells in self._fresh:
            large = {group for group in {cell.group for cell in cells} if self._too_large(group)}
            self._alone.extend(
                Attempt([cell], spread=True) for cell in cells if cell.group in large
            )
            if cells := [cell for cell in cells if cell.group not in large]:
                yield Attempt(cells)

    def _too_large(self, group: Group) -> bool:
        if not cost.can_spread(group):
            return False
        limit = self._progress.study.config.cluster.spread_above
        if limit is not None:
            return group.cost.cells_held > limit
        return group.cost.bytes > max(self._workers.memory - cost.WORKER_BYTES, 2e8)

    def _send(self, jobs: list[Attempt]) -> None:
        client = self._workers.client
        assert client.loop
        pickled = [pickle.dumps(self._tasks.of(job.cells)) for job in jobs]
        for future, job in zip(client.map(_run_pickled, pickled, pure=False), jobs, strict=True):
            self._running[future] = job
            client.loop.add_callback(self._fetch, future)

    def _spread(self, job: Attempt) -> None:
        """The solver runs here and its shards on the workers, while the loop tends them."""
        task = self._tasks.of(job.cells)

        def solve() -> None:
            try:
                outcome: Outcome = run_batch(task, self._workers.client)
            except Exception as error:
                outcome = error
            self._finished.put((thread, outcome))

        thread = threading.Thread(target=solve, daemon=True)
        self._running[thread] = job
        thread.start()

    async def _fetch(self, future: Future) -> None:
        """On Dask's own loop, so that results travel together and none waits for another."""
        try:
            outcome = pickle.loads(await self._workers.client.gather(future, asynchronous=True))
        except BaseException as error:  # A cancelled future's error is no Exception.
            outcome = error
        self._finished.put((future, outcome))

    def _collect(self) -> None:
        try:
            arrived = [self._finished.get(timeout=_TEND_SECONDS)]
        except queue.Empty:
            return
        # Many batches cost little more to save and replace than one, and each worker has a spare.
        time.sleep(min(self._workers.count * _PAUSE_PER_WORKER, _LONGEST_PAUSE))
        while not self._finished.empty():
            arrived.append(self._finished.get())
        settled: list[tuple[Cell, CellRecord]] = []
        for handle, outcome in arrived:
            job = self._running.pop(handle)
            if isinstance(handle, Future):
                handle.release()
            settled += self._settle(job, outcome)
        self._submit()  # Workers need not wait for the disk.
        self._records.save(record for _, record in settled)
        for cell, record in settled:
            pace = self._progress.paces.of_method(cell.group)
            self._expected_left[pace] -= cost.seconds(cell.group)
            if record.status != FAILED:
                self._progress.add(cell.group, [record.seconds or 0.0])
        self._left -= len(settled)
        self._bar.update(len(settled))

    def _settle(self, job: Attempt, outcome: Outcome) -> list[tuple[Cell, CellRecord]]:
        """The records that a job's outcome gives. Cells that deserve another try are queued."""
        if not isinstance(outcome, BaseException):
            self._errors_in_a_row = 0
            done = len(outcome)  # Fewer than were sent, if they took longer than expected.
            self._cells_reached += done
            if not job.spread:
                seconds = sum(record.seconds or 0 for record in outcome)
                self._longest_batch = max(self._longest_batch, seconds)
            rest = range(done, len(job.cells), done)
            self._retries.extend(Attempt(job.cells[start : start + done]) for start in rest)
            return list(zip(job.cells, outcome, strict=False))
        # A job that got as far as a cell was not submitted in vain, even if the cell ended it.
        killed = isinstance(outcome, KilledWorker)
        self._cells_reached += killed
        if not killed:
            self._workers.tend(self._demand())  # Raises if the cluster is what failed.
        self._errors_in_a_row += not killed
        if self._errors_in_a_row > _ERRORS_PER_WORKER * (self._workers.count + 1):
            raise ChildProcessError(f"The workers cannot run this study: {outcome!r}")
        losses = job.losses + 1
        if losses < _LOSSES_BEFORE_FAILED:
            retries = [Attempt([cell], losses, job.spread) for cell in job.cells]
            (self._alone if retries[0].alone else self._retries).extend(retries)
            return []
        reason = f"{type(outcome).__name__}: {outcome}"
        if killed:
            reason = f"Its worker died {losses} times: out of memory, out of walltime, or a crash."
        return [(cell, self._tasks.failure(cell, reason)) for cell in job.cells]


def _run_pickled(pickled: bytes) -> bytes:
    """Dask would unpack, measure and pack again anything but bytes, in the busy scheduler too."""
    return pickle.dumps(run_batch(pickle.loads(pickled)))
