"""How far a study has come, and what the rest will cost."""

import itertools
import json
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property

import numpy as np

from ztpdist.engine.placement import available_cores
from ztpdist.study.config.cells import NUMERICS, Cell, Group
from ztpdist.study.config.study import Study
from ztpdist.study.run import cost
from ztpdist.study.store.database import (
    FAILED,
    PATIENCE_SECONDS,
    PENDING,
    BusyDatabase,
    open_database,
)
from ztpdist.study.store.draws import with_needed_draws
from ztpdist.study.store.output import Output

_REASONS_SHOWN = 5
_STATUS_SECONDS = 10.0


@dataclass
class Progress:
    """A study, with the draws that its finished cells call for, and the state of its cells.

    Attributes:
        unfinished: The replicates of each group that are still to do, failed ones included.
        unscored: How many of those lack only a score, and have a stored fit to take it from.
    """

    study: Study
    done: int = 0
    failed: int = 0
    unfinished: dict[Group, list[int]] = field(default_factory=dict)
    unscored: Counter[Group] = field(default_factory=Counter)
    seconds_spent: float = 0.0
    paces: cost.Paces = field(default_factory=cost.Paces)

    @classmethod
    def read(cls, study: Study, patience: float = PATIENCE_SECONDS) -> Progress:
        with open_database(Output(study.output).database, patience=patience) as records:
            if any(sweep.precision for sweep in study.sweeps):
                study = replace(study, sweeps=[with_needed_draws(s, records) for s in study.sweeps])
            progress = cls(study)
            for group, replicates in study.replicates.items():
                scores, done = study.scores.get(group, ()), {}
                for record in records.of(group.key, replicates):
                    status = record.outcome(scores)[0] if scores else record.status
                    if status not in (FAILED, PENDING):
                        done[record.replicate] = record.seconds or 0.0
                    elif record.status != FAILED and records.has_fit(*record[:2]):
                        progress.unscored[group] += 1
                    progress.failed += status == FAILED
                if done:
                    progress.add(group, list(done.values()))
                if len(done) < replicates:
                    progress.unfinished[group] = [r for r in range(replicates) if r not in done]
        return progress

    def add(self, group: Group, seconds: list[float]) -> None:
        self.done += len(seconds)
        self.seconds_spent += sum(seconds)
        self.paces.observe(group, sum(seconds), len(seconds))

    @property
    def pending(self) -> int:
        return self.study.size - self.done - self.failed

    @cached_property
    def possible(self) -> dict[Group, int]:
        """The further cells that a precision may yet ask for, by the group of their first draw."""
        found: dict[Group, int] = {}
        for sweep in self.study.sweeps:
            for point, now, most in zip(
                sweep.points, sweep.draws_at, sweep.most_draws_at, strict=True
            ):
                if point and most > now:
                    found[point] = max(found.get(point, 0), (most - now) * sweep.replicates)
        return found

    @property
    def may_grow(self) -> bool:
        return any(sweep.precision for sweep in self.study.sweeps)

    @property
    def unfitted(self) -> dict[Group, int]:
        return {group: len(left) - self.unscored[group] for group, left in self.unfinished.items()}

    @property
    def seconds_left(self) -> cost.Seconds:
        """On one core. Only the most counts the cells that are merely possible."""
        parts = [np.multiply(self.paces.seconds(g), cells) for g, cells in self.unfitted.items()]
        least, likely, most = sum(parts, np.zeros(3))
        most += sum(self.paces.seconds(g).most * cells for g, cells in self.possible.items())
        return cost.Seconds(least, likely, most)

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
    if progress.pending and (old := _cells_of_earlier_releases(study)):
        lines.append(
            f"{old:,} cells have results from an earlier release, which `ztpdist report` shows."
        )
    running = output.is_in_use()
    live = output.state / "live.json"
    now = json.loads(live.read_text()) if running and live.exists() else {}
    if running:
        lines.append(f"A run is in progress. {now.get('note', '')}".strip())
    if progress.unfinished:
        workers = now.get("workers") or _planned_workers(study)
        least, _, most = (timedelta(seconds=round(s / workers)) for s in progress.seconds_left)
        lines.append(f"Time remaining: {least} to {most} on {workers} workers.")
        if not running:
            lines.append("No run is in progress. The same command as before resumes.")
    return "\n".join(lines)


def describe_plan(study: Study) -> str:
    progress = Progress.read(study)
    study, (least, _, most) = progress.study, progress.seconds_left
    memory = cost.WORKER_BYTES + max(group.cost.bytes for group in study.replicates)
    fits = _stored_fits(study, study.replicates)
    disk = sum(map(cost.disk, study.settings)) + cost.RESULT_BYTES * study.size + fits
    lines = [
        f"{progress.tally()}, on {len(study.settings):,} tensors.",
        f"Estimate: {_hours(least)} to {_hours(most)} core-hours to go, "
        f"{memory / 1e9:,.1f} GB of memory for each worker, {disk / 1e6:,.0f} MB of disk in all.",
    ]
    if more := sum(progress.possible.values()):
        times = (study.size + more) / study.size
        lines.append(
            f"The precision may ask for up to about {more:,} more cells. The longer time counts "
            f"them, and they would take about {times:,.1f} times the disk."
        )
    if fits >= 1e6:
        lines.append(f"Stored fits are {fits / 1e6:,.0f} MB of that, which factors: false saves.")
    own = {group: count for group, count in study.replicates.items() if group.method.plugins}
    if (dense := _stored_fits(study, own, dense=True)) >= 1e6:
        lines.append(
            f"Your own estimators add up to {dense / 1e6:,.0f} MB if they return dense rates."
        )
    if any(not progress.paces.of_method(group).measured for group in progress.unfinished):
        lines.append("Some methods have finished no cell yet. The range narrows once they have.")
    if unscored := progress.unscored.total():
        lines.append(f"{unscored:,} cells need only be scored, from their stored fits.")
    return "\n".join([*lines, _disk_shortage(progress)]).strip()


def _hours(seconds: float) -> str:
    return np.format_float_positional(seconds / 3600, precision=2, fractional=False, trim="-")


def _stored_fits(study: Study, cells: dict[Group, int], dense: bool = False) -> float:
    return study.config.factors * sum(cost.stored_fit(g, dense) * n for g, n in cells.items())


def check_disk(progress: Progress) -> None:
    if shortage := _disk_shortage(progress):
        raise ValueError(shortage)


def _disk_shortage(progress: Progress) -> str:
    study, output, left = progress.study, Output(progress.study.output), progress.unfitted
    needed = cost.RESULT_BYTES * sum(left.values()) + _stored_fits(study, left)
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
