"""Starting a run: from Python or the command line, and what the Snakefile asks of the package."""

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ztpdist.checks import check_whole
from ztpdist.engine.placement import available_cores
from ztpdist.model.samplings import seed_for
from ztpdist.study.config.schema import Config
from ztpdist.study.config.study import Study
from ztpdist.study.run.interpreter import THIS_PYTHON, step_python
from ztpdist.study.run.progress import Progress, check_disk, describe_plan
from ztpdist.study.store.database import DamagedDatabase, open_database
from ztpdist.study.store.manifest import Manifest
from ztpdist.study.store.masks import cells_without_masks
from ztpdist.study.store.output import Output
from ztpdist.study.store.processes import Process
from ztpdist.study.store.replay import loader_for, runnable_study

if TYPE_CHECKING:
    import xarray as xr
    from snakemake.workflow import Workflow

_PACKAGED = Path(__file__).parents[1] / "_workflow"
_ROOT = _PACKAGED if (_PACKAGED / "Snakefile").exists() else Path(__file__).parents[2]
SNAKEFILE = str(_ROOT / "Snakefile")
"""For Snakemake's `module` statement."""

_STEPS_MODULE = "ztpdist.cli.steps"
_SECONDS_TO_STOP = 3


class StudyFailed(ChildProcessError):
    """The pipeline ended early, or some cells failed. Every finished cell is saved."""


class RunSpec(NamedTuple):
    """What the steps of a run are told. Editing the study file cannot change it."""

    config: str
    digest: str
    run: str
    parents: list[Process]

    @classmethod
    def of(cls, study: Study, run: str = "") -> RunSpec:
        """A new run's name is new, so that Snakemake finds none of its markers."""
        run = run or uuid.uuid4().hex[:16]
        return cls(study.config.to_json(), study.digest, run, [Process.of()])

    @classmethod
    def from_environment(cls, variable: str) -> RunSpec:
        config, digest, run, parents = json.loads(os.environ[variable])
        return cls(config, digest, run, [Process(*parent) for parent in parents])

    def study(self) -> Study:
        config = Config.model_validate(json.loads(self.config))
        study = Study.of(config, loader_for(config))
        if study.digest != self.digest:
            raise ValueError(
                "A data file or a function of the study changed during the run. "
                "Run it again to get results for the study as it is now."
            )
        return study


class Plan:
    """The names and commands that the rules need, for the study that Snakemake was given."""

    def __init__(self, workflow: Workflow, config: Mapping[str, object]) -> None:
        with _one_message():
            self.study = study = _given_study(workflow, config)
            self.output, self.experiments = Output(study.output), study.experiments
            self.output.check_ownership(self.experiments)
            self._spec = RunSpec.of(study, _finished_run(study))
            if workflow.output_settings.dryrun:
                print(describe_plan(study), file=sys.stderr)
        # A user's generator may fail, and then has no figure.
        self.generators = sorted(
            {s.generator.use for s in study.simulated if not s.generator.version}
        )

        # A workflow may hold several studies, each with an output of its own.
        variable = f"ZTPDIST_STUDY_{seed_for(str(study.output)) % 16**8:08X}"
        os.environ[variable] = json.dumps(self._spec)
        # The rules have Snakemake quote these words, as it knows which shell will read them.
        self.command = [*step_python(workflow), _STEPS_MODULE, variable]

    def refuse_early(self) -> None:
        """The first step checks this too, but by then Snakemake has made the output folder."""
        with _one_message():
            check_start(self.study, Process.of())

    def marker(self, step: str) -> str:
        return str(self.output.marker(step, self._spec.run))

    def figures(self, suffix: str) -> list[str]:
        names = [*self.experiments, *(f"true_rates/{name}" for name in self.generators)]
        return [str(self.output.figures / f"{name}.{suffix}") for name in names]

    def log(self, step: str) -> str:
        return str(self.output.log(step))


def _finished_run(study: Study) -> str:
    """The name of the run that published the results, unless there is work left to do."""
    output = Output(study.output)
    manifest = Manifest.read(output)
    if not (manifest.run and manifest.is_current(study)):
        return ""
    progress = Progress.read(study)
    with open_database(output.database) as records:
        left = progress.unfinished or cells_without_masks(progress.study, records)
    return "" if left else manifest.run


def _given_study(workflow: Workflow, config: Mapping[str, object]) -> Study:
    if workflow.modifier.is_main_snakefile():
        settings = workflow.config_settings
        files = settings.configfiles or [Path(workflow.basedir) / "config.yaml"]
        return runnable_study(*files, overrides=settings.config)
    overrides = dict(config)  # A module's: the study itself, or its file and any changes to it.
    files = [str(overrides.pop("study"))] if "study" in overrides else []
    return runnable_study(*files, overrides=overrides)


def check_start(study: Study, runner: Process) -> None:
    """Refuse a run that could not finish."""
    Output(study.output).check_free(runner)
    with suppress(DamagedDatabase):  # The first step repairs it, and asks again.
        check_disk(Progress.read(study))
    if study.config.cluster.kind == "slurm":
        from ztpdist.cluster.slurm.submission import check_submission

        check_submission(study.config.cluster)


def run_study(
    study: str | Path | Mapping[str, object], cores: int | None = None, dry_run: bool = False
) -> dict[str, xr.Dataset]:
    """Run or resume a study.

    Args:
        study: A study file, or the same as a dictionary.
        cores: The number of local workers. All cores by default.
        dry_run: Only print the number of cells and an estimate of their cost.

    Returns:
        Each experiment's results, by its name. A dry run returns none.
    """
    loaded = (
        runnable_study(overrides=study) if isinstance(study, Mapping) else runnable_study(study)
    )
    run_pipeline(loaded, cores, dry_run)
    if dry_run:
        return {}
    from ztpdist.io.zarr_store import open_dataset

    output = Output(loaded.output)
    return {name: open_dataset(output.dataset(name)).load() for name in loaded.experiments}


def run_pipeline(study: Study, cores: int | None, dry_run: bool) -> None:
    """The steps get a process of their own, since workers import anew whatever started them."""
    cores = available_cores() if cores is None else check_whole("cores", cores, 1)
    output = Output(study.output)
    output.check_ownership(study.experiments)
    if dry_run:
        print(describe_plan(study))
        return
    output.check_free(Process.of())
    if _finished_run(study):
        print(f"There is nothing to do. The report is {output.report}", file=sys.stderr)
        return
    check_start(study, Process.of())
    command = [*THIS_PYTHON, _STEPS_MODULE, "ZTPDIST_STUDY", str(cores)]
    environment = os.environ | {"ZTPDIST_STUDY": json.dumps(RunSpec.of(study))}
    with subprocess.Popen(command, env=environment) as steps:
        try:
            code = steps.wait()
        except KeyboardInterrupt:
            with suppress(subprocess.TimeoutExpired):
                steps.wait(_SECONDS_TO_STOP)
            steps.kill()  # Its workers and jobs end with it.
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
