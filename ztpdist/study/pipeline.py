"""What the Snakefile asks of the package, and running Snakemake from Python."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ztpdist.checks import check_whole
from ztpdist.engine.placement import available_cores
from ztpdist.model.samplings import seed_for
from ztpdist.study.config.cells import Study
from ztpdist.study.config.schema import Config
from ztpdist.study.config.study_file import write_study_file
from ztpdist.study.run.interpreter import THIS_PYTHON, step_python
from ztpdist.study.run.progress import Progress, check_disk, describe_plan
from ztpdist.study.store.database import open_database
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.masks import cells_without_masks
from ztpdist.study.store.output import Output
from ztpdist.study.store.processes import Process

if TYPE_CHECKING:
    import xarray as xr

_PACKAGED = Path(__file__).parents[1] / "_workflow"
_ROOT = _PACKAGED if (_PACKAGED / "Snakefile").exists() else Path(__file__).parents[2]
SNAKEFILE = str(_ROOT / "Snakefile")
"""For Snakemake's `module` statement."""

_CALLER_VARIABLE = "ZTPDIST_CALLER"


class StudyFailed(ChildProcessError):
    """The pipeline ended early, or some cells failed. Every finished cell is saved."""


class RunSpec(NamedTuple):
    """What the steps of a run are told. Editing the study file cannot change it."""

    config: str
    digest: str
    run: str
    parents: list[Process]

    @classmethod
    def from_environment(cls, variable: str) -> RunSpec:
        config, digest, run, parents = json.loads(os.environ[variable])
        return cls(config, digest, run, [Process(*parent) for parent in parents])

    def study(self) -> Study:
        study = Study(Config.model_validate(json.loads(self.config)))
        if study.digest != self.digest:
            raise ValueError(
                "A data file or a function of the study changed during the run. "
                "Run it again to get results for the study as it is now."
            )
        return study


class Plan:
    """The names and commands that the rules need, for the study that Snakemake was given."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        with _one_message():
            self.study = study = _given_study(workflow, config)
            self.output = Output(study.output)
            self.experiments = [sweep.name for sweep in study.sweeps]
            self.output.check_ownership(self.experiments)
            self._run = _finished_run(study) or uuid.uuid4().hex[:16]
            if workflow.output_settings.dryrun:
                print(describe_plan(study), file=sys.stderr)
        # A user's generator may fail, and then has no figure.
        self.generators = sorted(
            {s.generator.use for s in study.simulated if not s.generator.version}
        )

        # A workflow may hold several studies, each with an output of its own.
        variable = f"ZTPDIST_STUDY_{seed_for(str(study.output)) % 16**8:08X}"
        parents = [Process.of(), *json.loads(os.environ.get(_CALLER_VARIABLE, "[]"))]
        spec = RunSpec(study.config.to_json(), study.digest, self._run, parents)
        os.environ[variable] = json.dumps(spec)
        # The rules have Snakemake quote these words, as it knows which shell will read them.
        self.command = [*step_python(workflow), "ztpdist.cli.steps", variable]

    def refuse_early(self) -> None:
        """The first step checks this too, but by then Snakemake has made the output folder."""
        with _one_message():
            check_start(self.study, Process.of())

    def marker(self, step: str) -> str:
        """Stands for a step's stores. Snakemake would delete those if they were its outputs.

        Unless the results are current, its name is new, so that every step is run.
        """
        return str(self.output.state / f"{step}-{self._run}.done")

    def figures(self, suffix: str) -> list[str]:
        names = [*self.experiments, *(f"true_rates/{name}" for name in self.generators)]
        return [str(self.output.figures / f"{name}.{suffix}") for name in names]

    def log(self, step: str) -> str:
        return str(self.output.logs / f"{step}.log")


def _finished_run(study: Study) -> str:
    """The name of the run that published the results, unless there is work left to do."""
    output = Output(study.output)
    manifest = Manifest.read(output)
    if not (manifest.run and manifest.is_current(study)) or Progress.read(study).unfinished:
        return ""
    with open_database(output.database) as records:
        return "" if cells_without_masks(study, records) else manifest.run


def _given_study(workflow: Any, config: Mapping[str, Any]) -> Study:
    if workflow.modifier.is_main_snakefile():
        settings = workflow.config_settings
        files = settings.configfiles or [Path(workflow.basedir) / "config.yaml"]
        return Study.load(*files, overrides=settings.config)
    overrides = dict(config)  # A module's: the study itself, or its file and any changes to it.
    files = [overrides.pop("study")] if "study" in overrides else []
    return Study.load(*files, overrides=overrides)


def check_start(study: Study, runner: Process) -> None:
    """Refuse a run that could not finish."""
    Output(study.output).check_free(runner)
    check_disk(study)
    if study.config.cluster.kind == "slurm":
        from ztpdist.cluster.slurm.submission import check_submission

        check_submission(study.config.cluster)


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
    from ztpdist.io.zarr_store import open_dataset

    output = Output(loaded.output)
    return {sweep.name: open_dataset(output.dataset(sweep.name)).load() for sweep in loaded.sweeps}


def run_pipeline(study: Study, cores: int | None, dry_run: bool) -> None:
    cores = available_cores() if cores is None else check_whole("cores", cores, 1)
    Output(study.output).check_ownership([sweep.name for sweep in study.sweeps])
    if dry_run:
        print(describe_plan(study))
        return
    Output(study.output).check_free(Process.of())
    check_disk(study)
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "study.yaml"
        write_study_file(config, json.loads(study.config.to_json()))
        command = [*THIS_PYTHON, "snakemake", "--snakefile", SNAKEFILE, "--cores", str(cores)]
        command += ["--workflow-profile", str(_ROOT / "profiles" / "default")]
        command += ["--quiet", "all", "--configfile", str(config)]
        environment = os.environ | {_CALLER_VARIABLE: json.dumps([Process.of()])}
        environment.pop(
            "SNAKEMAKE_PROFILE", None
        )  # Its executor and conda are for other workflows.
        with subprocess.Popen(command, env=environment) as snakemake:
            try:
                code = snakemake.wait()
            except KeyboardInterrupt:
                snakemake.kill()  # Its job sees that, and stops.
                raise
    if code:
        raise StudyFailed(
            "The study did not finish. Finished cells are saved, and a rerun resumes."
        )


@contextmanager
def _one_message() -> Iterator[None]:
    """Snakemake would wrap the message in a traceback."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None
