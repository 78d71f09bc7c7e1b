"""The steps of a run: `python -P -m ztpdist.cli.steps VARIABLE CORES STEP...`.

Each Snakemake rule runs one step. `ztpdist run` runs them all in one process, which imports the
libraries once. The environment variable holds the study, as it was validated.
"""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ztpdist.study.config.study import Study
from ztpdist.study.pipeline import RunSpec, check_start
from ztpdist.study.run.progress import Progress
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
    output.claim(study.experiments)
    output.set_runner(runner)
    with output.lock("publish", PUBLISH_SECONDS):
        output.clear_leftovers(but_run=spec.run)
    study = Progress.read(study).study  # With the draws that its finished cells call for.
    started = [s for s in study.settings if (output.tensors / s.store).exists()]
    new = [s for s in study.settings if not (output.tensors / s.store).exists()]
    if redrawn := ensure_tensors(output.tensors, started, cores):
        _log.warning("Regenerated %d missing or damaged tensor chunks.", redrawn)
    chunks = ensure_tensors(output.tensors, new, cores)
    _log.info("Drew %d chunks for %d tensors.", chunks, len(new))
    with output.lock("publish", PUBLISH_SECONDS):
        write_replay(study)
    store_missing_masks(study)


def fit(study: Study, spec: RunSpec, cores: int) -> None:
    from ztpdist.cluster.slurm.queue import queue_of
    from ztpdist.study.run.fitting import fit_study

    queue_of(Output(study.output)).cancel_all()
    fit_study(study, cores)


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


_STEPS = {step.__name__: step for step in (generate, fit, gather, report, check)}


def run_step(step: str, study: Study, spec: RunSpec, cores: int) -> None:
    """Fitting and publishing have separate locks, so that a report can be made during a run."""
    output, writes = Output(study.output), step in ("generate", "fit")
    lock = ("write", ORPHAN_SECONDS) if writes else ("publish", PUBLISH_SECONDS)
    with output.lock(*lock), _logged(output.log(step)):
        _STEPS[step](study, spec, cores)
    output.marker(step, spec.run).touch()


def main(variable: str, cores: str, *steps: str) -> int:
    spec = RunSpec.from_environment(variable)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_exit_with_parents, args=[spec.parents], daemon=True).start()
    logging.raiseExceptions = False  # A full disk must not bury the message that reports it.
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.WARNING)
    _log.setLevel(logging.INFO)
    _log.propagate = False
    _log.addHandler(terminal)
    try:
        study = spec.study()
        for step in steps or _STEPS:
            run_step(step, study, spec, int(cores))
    except (ValueError, OSError) as error:
        _log.error("\nError: %s\n", error)
        return 1
    except KeyboardInterrupt:
        _log.error("\nInterrupted. Finished cells are saved, and the same command resumes.")
        return 130
    return 0


@contextmanager
def _logged(path: Path) -> Iterator[None]:
    path.parent.mkdir(exist_ok=True)
    with closing(logging.FileHandler(path, "w", encoding="utf-8")) as file:
        _log.addHandler(file)
        try:
            yield
        except Exception as error:
            file.handle(logging.makeLogRecord({"msg": f"Error: {error}"}))
            raise
        finally:
            _log.removeHandler(file)


def _exit_with_parents(parents: list[Process]) -> None:
    """A job outlives a killed Snakemake unless it watches for that itself."""
    while all(parent.is_alive_here() for parent in parents):
        time.sleep(0.25)
    os._exit(1)  # Its workers and jobs end with this process, and no write is left half done.


if __name__ == "__main__":
    # Most objects here are the libraries' and live to the end, so collecting seldom finds garbage.
    gc.set_threshold(100_000)
    code = main(*sys.argv[1:])
    gc.freeze()
    sys.exit(code)
