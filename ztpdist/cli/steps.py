"""What each Snakemake rule runs: `python -P -m ztpdist.cli.steps VARIABLE STEP CORES LOG`.

The environment variable holds the study, as Snakemake validated it.
"""

import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

from ztpdist.study.config.cells import Study
from ztpdist.study.pipeline import RunSpec, check_start
from ztpdist.study.run.progress import Progress
from ztpdist.study.store.database import open_database
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.output import ORPHAN_SECONDS, PUBLISH_SECONDS, Output
from ztpdist.study.store.processes import Process
from ztpdist.study.store.replay import write_replay
from ztpdist.study.store.salvage import repair

_log = logging.getLogger("ztpdist")


def generate(study: Study, spec: RunSpec, cores: int) -> None:
    """The first step of every run, so it also takes the output folder."""
    from ztpdist.study.run.inputs import store_missing_masks
    from ztpdist.study.store.tensors import ensure_tensors

    output, runner = Output(study.output), spec.parents[0]
    if repaired := repair(output.database):
        _log.warning(repaired)
    check_start(study, runner)
    output.claim([sweep.name for sweep in study.sweeps])
    output.set_runner(runner)
    with output.lock("publish", PUBLISH_SECONDS):
        output.clear_leftovers(but_run=spec.run)
    started = [s for s in study.settings if (output.tensors / s.store).exists()]
    if redrawn := ensure_tensors(output.tensors, started, cores):
        _log.warning("Regenerated %d missing or damaged tensor chunks.", redrawn)
    new = [s for s in study.settings if not (output.tensors / s.store).exists()]
    _log.info(
        "Drew %d chunks for %d tensors.", ensure_tensors(output.tensors, new, cores), len(new)
    )
    write_replay(study)
    store_missing_masks(study)


def fit(study: Study, spec: RunSpec, cores: int) -> None:
    from ztpdist.cluster.slurm.queue import queue_of

    output = Output(study.output)
    queue_of(output).cancel_all()
    progress = Progress.read(study)
    _log.info("Before: %s.", progress.tally())
    if progress.unfinished:
        from ztpdist.cluster.workers import connect
        from ztpdist.study.run.dispatch import Dispatcher

        with (
            open_database(output.database, write=True) as records,
            connect(study.config.cluster, cores, output) as workers,
        ):
            started, spent = time.perf_counter(), progress.seconds_spent
            Dispatcher(progress, workers, records).run()
            elapsed, spent = time.perf_counter() - started, progress.seconds_spent - spent
            _log.info("Dispatch took %.2f s, for %.2f s of fitting.", elapsed, spent)
        progress = Progress.read(study)
    _log.info("After: %s.", progress.tally())


def gather(study: Study, spec: RunSpec, cores: int) -> None:
    from ztpdist.study.store import gather

    gather.gather(study)


def report(study: Study, spec: RunSpec, cores: int) -> None:
    from ztpdist.report.study.page import write_report

    if not Manifest.read(Output(study.output)).is_current(study):
        gather(study, spec, cores)  # Another report was made since the step before.
    write_report(study, spec.run)


def check(study: Study, spec: RunSpec, cores: int) -> None:
    output = Output(study.output)
    progress, page = Progress.read(study), output.report
    output.set_runner(None)
    if progress.unfinished:
        advice = f"The others are in {page}. The same command tries the failed ones again."
        raise ChildProcessError("\n".join([f"{progress.tally()}.", *progress.failures(), advice]))
    print(f"{progress.tally()}. The report is {page}", file=sys.stderr)


# Fitting and publishing have separate locks, so that a report can be made during a run.
_STEPS = {step.__name__: step for step in (generate, fit, gather, report, check)}
_LOCKS = {"generate": "write", "fit": "write"}


def main(variable: str, step: str, cores: str, log: str) -> int:
    spec = RunSpec.from_environment(variable)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _log_to(Path(log))
        study = spec.study()
        output = Output(study.output)
        threading.Thread(target=_exit_with_parents, args=[spec.parents], daemon=True).start()
        with output.lock(
            _LOCKS.get(step, "publish"), ORPHAN_SECONDS if step in _LOCKS else PUBLISH_SECONDS
        ):
            _STEPS[step](study, spec, int(cores))
    except (ValueError, OSError) as error:
        _log.error("\nError: %s\n", error)
        return 1
    except KeyboardInterrupt:
        _log.error("\nInterrupted. Finished cells are saved, and the same command resumes.")
        return 130
    return 0


def _log_to(path: Path) -> None:
    logging.raiseExceptions = False  # A full disk must not bury the message that reports it.
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    _log.addHandler(terminal)
    _log.addHandler(logging.FileHandler(path, encoding="utf-8"))


def _exit_with_parents(parents: list[Process]) -> None:
    """A job outlives a killed Snakemake unless it watches for that itself."""
    while all(parent.is_alive_here() for parent in parents):
        time.sleep(0.25)
    os._exit(1)  # Its workers and jobs end with this process, and no write is left half done.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
