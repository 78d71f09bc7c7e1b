"""How far a study has come, and what the rest will cost."""

import itertools
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from tqdm import tqdm

from ztpdist.engine.placement import available_cores
from ztpdist.study.config.cells import NUMERICS, Cell, Group, Study
from ztpdist.study.run import cost
from ztpdist.study.store.database import (
    FAILED,
    PATIENCE_SECONDS,
    PENDING,
    BusyDatabase,
    DamagedDatabase,
    open_database,
)
from ztpdist.study.store.output import Output

_REASONS_SHOWN = 5
_STATUS_SECONDS = 10.0


@dataclass
class Progress:
    """`unfinished` has the replicates still to do, failed ones included. Of those, `fitted`
    lack only a score, and refitting them would have taken `seconds_spared`."""

    study: Study
    done: int = 0
    failed: int = 0
    unfinished: dict[Group, list[int]] = field(default_factory=dict)
    seconds_spent: float = 0.0
    seconds_expected: float = 0.0
    fitted: int = 0
    seconds_spared: float = 0.0

    @classmethod
    def read(cls, study: Study, patience: float = PATIENCE_SECONDS) -> Progress:
        progress = cls(study)
        with open_database(Output(study.output).database, patience=patience) as records:
            for group, replicates in study.replicates.items():
                scores, done = study.scores.get(group, ()), {}
                for record in records.of(group.key, replicates):
                    status = record.outcome(scores)[0] if scores else record.status
                    if status not in (FAILED, PENDING):
                        done[record.replicate] = record.seconds or 0.0
                    elif record.status != FAILED and records.has_fit(*record[:2]):
                        progress.fitted += 1
                        progress.seconds_spared += cost.seconds(group)
                    progress.failed += status == FAILED
                progress.add(group, list(done.values()))
                if len(done) < replicates:
                    progress.unfinished[group] = [r for r in range(replicates) if r not in done]
        return progress

    def add(self, group: Group, seconds: list[float]) -> None:
        self.done += len(seconds)
        self.seconds_spent += sum(seconds)
        self.seconds_expected += len(seconds) * cost.seconds(group)

    @property
    def pending(self) -> int:
        return self.study.size - self.done - self.failed

    @property
    def pace(self) -> float:
        """The seconds that the finished cells really took, for each one that was expected."""
        return (self.seconds_spent + 10) / (self.seconds_expected + 10)

    @property
    def core_seconds_left(self) -> float:
        expected = sum(cost.seconds(g) * len(left) for g, left in self.unfinished.items())
        return self.pace * max(expected - self.seconds_spared, 0)

    def tally(self) -> str:
        return describe_tally(self.done, self.failed, self.pending)

    def failures(self) -> Iterator[str]:
        with open_database(Output(self.study.output).database) as records:
            failures = (
                (Cell(group, record.replicate), reason)
                for group in (self.unfinished if self.failed else ())
                for record in records.of(group.key, self.study.replicates[group])
                for status, reason in [record.outcome(self.study.scores.get(group, ()))]
                if status == FAILED
            )
            yield from describe_failures(failures, self.failed)


def describe_tally(done: int, failed: int, pending: int) -> str:
    cells = done + failed + pending
    return f"{cells:,} cells: {done:,} done, {failed:,} failed, {pending:,} pending"


def describe_failures(failures: Iterable[tuple[Cell, str]], failed: int) -> Iterator[str]:
    """A line for each of the first few failed cells."""
    for cell, reason in itertools.islice(failures, _REASONS_SHOWN):
        yield f"  {cell}: {reason}"
    if failed > _REASONS_SHOWN:
        yield f"  and {failed - _REASONS_SHOWN:,} more, with their reasons in the results."


def describe_status(study: Study) -> str:
    output = Output(study.output)
    try:
        progress = Progress.read(study, _STATUS_SECONDS)
    except BusyDatabase:
        if not output.is_in_use():
            raise
        return "A run is in progress, but paused or slow in the middle of a save. Ask again later."
    lines = [progress.tally() + ".", *progress.failures()]
    if progress.pending and (earlier := _cells_of_earlier_releases(study)):
        lines.append(
            f"{earlier:,} cells have results from an earlier release, which `ztpdist report` shows."
        )
    running = output.is_in_use()
    live = output.state / "live.json"
    now = json.loads(live.read_text()) if running and live.exists() else {}
    if running:
        lines.append(f"A run is in progress. {now.get('note', '')}".strip())
    if progress.unfinished:
        workers = now.get("workers") or _planned_workers(study)
        remaining = tqdm.format_interval(progress.core_seconds_left / workers)
        lines.append(f"Time remaining: about {remaining} on {workers} workers.")
        if not running:
            lines.append("No run is in progress. The same command as before resumes.")
    return "\n".join(lines)


def describe_plan(study: Study) -> str:
    progress = Progress.read(study)
    memory = cost.WORKER_BYTES + max(map(cost.memory, study.replicates))
    fits = _stored_fits(study, study.replicates)
    disk = sum(map(cost.disk, study.settings)) + cost.RESULT_BYTES * study.size + fits
    lines = [
        f"{progress.tally()}, on {len(study.settings):,} tensors.",
        f"Estimate: {progress.core_seconds_left / 3600:,.3f} core-hours to go, "
        f"{memory / 1e9:,.1f} GB of memory for each worker, {disk / 1e6:,.0f} MB of disk in all.",
    ]
    if fits >= 1e6:
        lines.append(f"Stored fits are {fits / 1e6:,.0f} MB of that, which factors: false saves.")
    if own := {group: count for group, count in study.replicates.items() if group.method.plugins}:
        dense = _stored_fits(study, own, dense=True)
        more = f" Any that return dense rates add up to {dense / 1e6:,.0f} MB." * (dense >= 1e6)
        lines.append(f"The time of your own estimators is a guess.{more}")
    if progress.fitted:
        lines.append(f"{progress.fitted:,} cells need only be scored, from their stored fits.")
    return "\n".join([*lines, _disk_shortage(progress)]).strip()


def _stored_fits(study: Study, cells: dict[Group, int], dense: bool = False) -> float:
    return study.config.factors * sum(cost.stored_fit(g, dense) * n for g, n in cells.items())


def check_disk(study: Study) -> None:
    with suppress(DamagedDatabase):  # The first step repairs them, and asks again.
        if shortage := _disk_shortage(Progress.read(study)):
            raise ValueError(shortage)


def _disk_shortage(progress: Progress) -> str:
    study, output = progress.study, Output(progress.study.output)
    left = {group: len(replicates) for group, replicates in progress.unfinished.items()}
    unfitted = 1 - progress.fitted / max(sum(left.values()), 1)
    needed = unfitted * (cost.RESULT_BYTES * sum(left.values()) + _stored_fits(study, left))
    for setting in study.settings:
        stored = sum(path.stat().st_size for path in (output.tensors / setting.store).rglob("*"))
        needed += max(cost.disk(setting) - stored, 0) if progress.unfinished or not stored else 0
    folder = output.folder.absolute()
    free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
    if needed <= free:
        return ""
    return (
        f"The study needs about {needed / 1e6:,.0f} MB more disk, and {free / 1e6:,.0f} MB is free "
        f"at {output.folder}. Make room, name another output or make the study smaller."
    )


def _cells_of_earlier_releases(study: Study) -> int:
    with open_database(Output(study.output).database) as records:
        return sum(
            max((records.count(group.key_under(n), count) for n in range(1, NUMERICS)), default=0)
            for group, count in study.replicates.items()
        )


def _planned_workers(study: Study) -> int:
    cluster = study.config.cluster
    return cluster.jobs * cluster.cores if cluster.kind == "slurm" else available_cores()
