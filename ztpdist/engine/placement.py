"""Where a fit's shards live: in this process's threads, or on the workers of a Dask cluster."""

import itertools
import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from distributed import Client

    from ztpdist.engine.shard import Point, Shard, ShardSums


class Placement(Protocol):
    def run[T](self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """The tasks' results, in order."""

    def hold(self, builders: Sequence[Callable[[], Shard]]) -> Callable[[Point], list[ShardSums]]:
        """Build shards, and return the function that evaluates them all, in order."""


def available_cores() -> int:
    return os.process_cpu_count() or 1


class Threads:
    """The caller's thread and `count - 1` helpers. The kernels release the interpreter's lock."""

    def __init__(self, count: int | None = None) -> None:
        self._helpers = (count or available_cores()) - 1
        self._pool = ThreadPoolExecutor(self._helpers) if self._helpers else None
        self._idle = threading.Lock()

    def run[T](self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if self._pool is None or len(tasks) == 1 or not self._idle.acquire(blocking=False):
            return [task() for task in tasks]  # A task's own tasks stay on its thread.
        try:
            return self._share(self._pool, tasks)
        finally:
            self._idle.release()

    def _share[T](self, pool: ThreadPoolExecutor, tasks: Sequence[Callable[[], T]]) -> list[T]:
        results: dict[int, T] = {}
        helpers = min(self._helpers, len(tasks) - 1)
        waiting: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        for position in (*range(len(tasks)), *[None] * (helpers + 1)):
            waiting.put(position)

        def work() -> None:
            for position in iter(waiting.get, None):
                results[position] = tasks[position]()

        started = [pool.submit(work) for _ in range(helpers)]
        work()
        for helper in started:
            helper.result()
        return [results[position] for position in range(len(tasks))]

    def hold(self, builders: Sequence[Callable[[], Shard]]) -> Callable[[Point], list[ShardSums]]:
        shards = self.run(builders)
        return lambda point: self.run([partial(shard.evaluate, point) for shard in shards])


class Cluster:
    """Each worker builds and keeps a run of shards. Dask rebuilds those of a lost worker."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def run[T](self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        # One message for each task, as a block of series would make a graph of them all too large.
        return self._client.gather([self._client.submit(_call, task, pure=False) for task in tasks])

    def hold(self, builders: Sequence[Callable[[], Shard]]) -> Callable[[Point], list[ShardSums]]:
        client = self._client
        client.wait_for_workers(1)
        workers = sorted(client.nthreads())
        cuts = [len(builders) * k // len(workers) for k in range(len(workers) + 1)]
        homes = [
            ({"workers": [worker], "allow_other_workers": True, "pure": False}, slice(*span))
            for worker, span in zip(workers, itertools.pairwise(cuts), strict=True)
            if span[0] < span[1]
        ]
        held = [(client.submit(_build, builders[span], **home), home) for home, span in homes]

        def evaluate(point: Point) -> list[ShardSums]:
            parts = [client.submit(_evaluate, shards, point, **home) for shards, home in held]
            return list(itertools.chain.from_iterable(client.gather(parts)))

        return evaluate


def _call[T](task: Callable[[], T]) -> T:
    return task()


def _build(builders: Sequence[Callable[[], Shard]]) -> list[Shard]:
    return [build() for build in builders]


def _evaluate(shards: list[Shard], point: Point) -> list[ShardSums]:
    return [shard.evaluate(point) for shard in shards]
