"""What each Snakemake rule runs: `python -m ztpdist.cli.steps STEP CORES LOG`.

The study arrives in the environment, as Snakemake validated it, so editing the file cannot change
a run that is under way.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

import psutil

from ztpdist.study.cells import Study
from ztpdist.study.config import Config
from ztpdist.study.output import ORPHAN_SECONDS, Output

STUDY_VARIABLE = "ZTPDIST_STUDY"
PARENTS_VARIABLE = "ZTPDIST_PARENTS"
PUBLISH_SECONDS = 600

_log = logging.getLogger("ztpdist")


def generate(study: Study, cores: int) -> None:
    from ztpdist.study.tensors import ensure_tensors

    output = Output(study.output)
    output.forget_steps(unless=study.digest)
    drawn = ensure_tensors(output.tensors, study.settings, cores)
    _log.info("Drew %d chunks for %d tensors.", drawn, len(study.settings))


def fit(study: Study, cores: int) -> None:
    from ztpdist.study.progress import Progress
    from ztpdist.study.records import open_records
    from ztpdist.study.slurm import cancel_jobs

    output = Output(study.output)
    cancel_jobs(output)
    progress = Progress.read(study)
    _log.info("Before: %s.", progress.tally())
    if progress.unfinished:
        from ztpdist.study.clusters import connect
        from ztpdist.study.dispatch import Dispatcher
        from ztpdist.study.tensors import ensure_tensors

        needed = list(dict.fromkeys(group.setting for group in progress.unfinished))
        if repaired := ensure_tensors(output.tensors, needed, cores):
            _log.warning("Regenerated %d missing or damaged tensor chunks.", repaired)
        with (
            open_records(output.database, write=True) as records,
            connect(study.config.cluster, cores, output) as workers,
        ):
            started, spent = time.perf_counter(), progress.seconds_spent
            Dispatcher(progress, workers, records).run()
            elapsed, spent = time.perf_counter() - started, progress.seconds_spent - spent
            _log.info("Dispatch took %.2f s, for %.2f s of fitting.", elapsed, spent)
        progress = Progress.read(study)
    _log.info("After: %s.", progress.tally())


def gather(study: Study, cores: int) -> None:
    from ztpdist.study import gather

    gather.gather(study)


def report(study: Study, cores: int) -> None:
    from ztpdist.report.study_page import write_report

    write_report(study)


def check(study: Study, cores: int) -> None:
    from ztpdist.study.progress import Progress

    progress, page = Progress.read(study), Output(study.output).report
    if progress.unfinished:
        advice = f"The others are in {page}. The same command tries the failed ones again."
        raise ChildProcessError("\n".join([f"{progress.tally()}.", *progress.failures(), advice]))
    print(f"{progress.tally()}. The report is {page}", file=sys.stderr)


# Fitting and publishing have separate locks, so that a report can be made during a run.
_STEPS = {step.__name__: step for step in (generate, fit, gather, report, check)}
_LOCKS = {"generate": "write", "fit": "write"}


def main(step: str, cores: str, log: str) -> int:
    study = Study(Config.model_validate_json(os.environ[STUDY_VARIABLE]))
    output = Output(study.output)
    threading.Thread(target=_exit_with_parents, args=(output,), daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _log_to(Path(log))
        with output.lock(
            _LOCKS.get(step, "publish"), ORPHAN_SECONDS if step in _LOCKS else PUBLISH_SECONDS
        ):
            _STEPS[step](study, int(cores))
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


def _exit_with_parents(output: Output) -> None:
    """A job outlives a killed Snakemake unless it watches for that itself."""
    try:
        parents = [psutil.Process(int(pid)) for pid in os.environ[PARENTS_VARIABLE].split()]
        while all(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in parents):
            time.sleep(0.25)
    except psutil.NoSuchProcess:
        pass
    try:
        from ztpdist.study.slurm import cancel_jobs

        cancel_jobs(output)
    finally:
        os._exit(1)  # Local workers end with this process, and no write is ever left half done.


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
