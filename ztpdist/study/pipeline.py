"""What the Snakefile asks of the package, and running Snakemake from Python."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ztpdist.checks import check_whole
from ztpdist.cli import steps
from ztpdist.engine.placement import available_cores
from ztpdist.study.cells import Study
from ztpdist.study.output import Output
from ztpdist.study.progress import Progress, describe_plan

if TYPE_CHECKING:
    import xarray as xr

_LIVE_RUN_SECONDS = 3  # Long enough for a run that was just stopped to let go.


class StudyFailed(ChildProcessError):
    """The pipeline ended early, or some cells failed. Every finished cell is saved."""


class Plan:
    """The names and commands that the rules need, for the study that Snakemake was given."""

    def __init__(self, workflow: Any) -> None:
        settings = workflow.config_settings
        files = settings.configfiles or [Path(workflow.basedir) / "config.yaml"]
        with _one_message():
            self.study = study = Study.load(*files, overrides=settings.config)
            self.output = Output(study.output)
            self.experiments = [sweep.name for sweep in study.sweeps]
            self.output.check_ownership(self.experiments)
            self._version = study.digest
            if Path(self.marker("fit")).exists() and Progress.read(study).unfinished:
                self._version += f"-{uuid.uuid4().hex[:8]}"  # Cells failed, or were lost: redo.
            if workflow.output_settings.dryrun:
                print(describe_plan(study), file=sys.stderr)
        self.generators = sorted({setting.generator for setting in study.simulated})

    def start(self) -> None:
        """Runs before Snakemake removes any output, which a refused run must not do."""
        with _one_message():
            _check_cluster(self.study)
            self.output.state.mkdir(parents=True, exist_ok=True)
            self._lock = self.output.lock("run", _LIVE_RUN_SECONDS)
            self.output.claim(self.experiments)
        os.environ[steps.STUDY_VARIABLE] = self.study.config.to_json()
        os.environ[steps.PARENTS_VARIABLE] = (
            f"{os.environ.get(steps.PARENTS_VARIABLE, '')} {os.getpid()}"
        )

    def marker(self, step: str) -> str:
        """Stands for a step's stores. Snakemake would delete those if they were its outputs."""
        return str(self.output.state / f"{step}-{self._version}.done")

    def figures(self, suffix: str) -> list[str]:
        names = [*self.experiments, *(f"true_rates/{name}" for name in self.generators)]
        return [str(self.output.figures / f"{name}.{suffix}") for name in names]

    def log(self, step: str) -> str:
        return str(self.output.logs / f"{step}.log")

    @property
    def command(self) -> str:
        return f"{shlex.quote(sys.executable)} -m ztpdist.cli.steps"


def run_study(
    study: str | Path | Mapping[str, Any], cores: int | None = None, dry_run: bool = False
) -> dict[str, xr.Dataset]:
    """Run or resume a study, and return each experiment's results.

    Args:
        study: A study file, or the same as a dictionary.
        cores: The number of local workers. All cores by default.
        dry_run: Only print the number of cells and an estimate of their cost.
    """
    loaded = Study.load(overrides=study) if isinstance(study, Mapping) else Study.load(study)
    run_pipeline(loaded, cores, dry_run)
    if dry_run:
        return {}
    import xarray as xr

    output = Output(loaded.output)
    return {sweep.name: xr.open_zarr(output.dataset(sweep.name)).load() for sweep in loaded.sweeps}


def run_pipeline(study: Study, cores: int | None, dry_run: bool) -> None:
    cores = available_cores() if cores is None else check_whole("cores", cores, 1)
    Output(study.output).check_ownership([sweep.name for sweep in study.sweeps])
    if dry_run:
        print(describe_plan(study))
        return
    packaged = Path(__file__).parents[1] / "_workflow"
    root = packaged if (packaged / "Snakefile").exists() else Path(__file__).parents[2]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "study.json"
        config.write_text(
            json.dumps(json.loads(study.config.to_json()), ensure_ascii=False), "utf-8"
        )
        command = [sys.executable, "-m", "snakemake", "--snakefile", root / "Snakefile"]
        command += ["--workflow-profile", root / "profiles" / "default", "--cores", str(cores)]
        command += ["--quiet", "all", "--configfile", config]
        environment = os.environ | {steps.PARENTS_VARIABLE: str(os.getpid())}
        with subprocess.Popen(command, env=environment) as snakemake:  # type: ignore[arg-type]
            try:
                code = snakemake.wait()
            except KeyboardInterrupt:
                snakemake.kill()  # Its job sees that, and stops.
                raise
    if code:
        raise StudyFailed(
            "The study did not finish. Finished cells are saved, and a rerun resumes."
        )


def report_so_far(study: Study) -> Path:
    """Gather and report the finished cells, during a run or after one was stopped."""
    output = Output(study.output)
    if not output.database.exists():
        raise ValueError(f"{output.folder} has no results yet. Start the study with ztpdist run.")
    with output.lock("publish", steps.PUBLISH_SECONDS):
        output.claim([sweep.name for sweep in study.sweeps])
        output.forget_steps(unless=study.digest)
        steps.gather(study, 1)
        steps.report(study, 1)
    return output.report


def _check_cluster(study: Study) -> None:
    if study.config.cluster.kind == "slurm":
        from ztpdist.study.slurm import check_submission

        check_submission(study.config.cluster)


@contextmanager
def _one_message() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except (ValueError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr, flush=True)
        os._exit(1)
