"""The output folder: what lies where, whose it is, and who may write to it."""

import itertools
import json
import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from ztpdist.io.writing import FORMAT_KEY, LEFTOVERS, check_format, write_text
from ztpdist.model.simulation import Setting
from ztpdist.study.config.study_file import REPLAY_FILE, STATE_FOLDER
from ztpdist.study.store.processes import Process

FORMAT = 2
PUBLISH_SECONDS = 600
ORPHAN_SECONDS = 15
"""How long to wait for the job of a killed run, which exits within 10 seconds."""


def keeps_dense_rates(setting: Setting) -> bool:
    """Whether `tensors` holds M dense, besides its factors. It takes far more disk than X."""
    return math.prod(setting.shape) <= 2**24 and not setting.draw


@dataclass(frozen=True)
class Output:
    folder: Path

    @property
    def state(self) -> Path:
        return self.folder / STATE_FOLDER

    @property
    def database(self) -> Path:
        return self.folder / "cells.sqlite"

    @property
    def tensors(self) -> Path:
        return self.folder / "tensors"

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    @property
    def figures(self) -> Path:
        return self.folder / "figures"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def tables(self) -> Path:
        return self.folder / "tables"

    @property
    def replay(self) -> Path:
        return self.folder / REPLAY_FILE

    @property
    def code(self) -> Path:
        return self.folder / "replay"

    def dataset(self, experiment: str) -> Path:
        return self.folder / f"{experiment}.zarr"

    def table(self, experiment: str) -> Path:
        return self.folder / f"{experiment}.csv"

    def log(self, step: str) -> Path:
        return self.logs / f"{step}.log"

    def marker(self, step: str, run: str) -> Path:
        """Stands for a step's stores, which Snakemake would delete if they were its outputs."""
        return self.state / f"{step}-{run}.done"

    def check_ownership(self, experiments: list[str]) -> None:
        """Refuse a folder in which a run would replace what ztpdist did not make."""
        if self.folder.exists() and not self.folder.is_dir():
            raise ValueError(f"output: {self.folder} is a file, not a folder.")
        if not self.state.is_dir():
            if any(not path.name.startswith(".") for path in self.folder.glob("*")):
                raise ValueError(
                    f"output: {self.folder} holds files that ztpdist did not make. "
                    "Name a new or empty folder."
                )
            return
        self.refuse_links()
        made = self._read().get("experiments", [])
        added = (self.tables, self.replay, self.code) if self._read()[FORMAT_KEY] < 2 else ()
        for path in filter(Path.exists, added):
            raise ValueError(f"{path} was not made by ztpdist, which now needs that name. Move it.")
        for name in experiments:
            for path in (self.dataset(name), self.table(name), self.figures / f"{name}.png"):
                if name not in made and path.exists():
                    raise ValueError(
                        f"{path} was not made by ztpdist. Move it, or rename the experiment."
                    )

    def check_format(self) -> None:
        self._read()

    def refuse_links(self, in_inputs: bool = False) -> None:
        """A link among our own files would turn a write into one outside the folder."""
        folders = [self.state, self.logs, self.figures, *self.folder.glob("*.zarr")]
        paths = [self.tensors, *self.folder.glob(f"{self.database.name}*"), *folders]
        paths += [self.code] * in_inputs
        within = (folder.rglob("*") for folder in folders + [self.tensors, self.code] * in_inputs)
        if link := next(filter(Path.is_symlink, itertools.chain(paths, *within)), None):
            raise ValueError(
                f"{link} is a symbolic link, and ztpdist writes through none. "
                "Remove it, or put a copy of what it points to in its place."
            )

    def claim(self, experiments: list[str]) -> None:
        self.check_ownership(experiments)
        self.refuse_links(in_inputs=True)
        self.state.mkdir(parents=True, exist_ok=True)
        made = sorted({*self._read().get("experiments", []), *experiments})
        write_text(
            self.state / "folder.json", json.dumps({FORMAT_KEY: FORMAT, "experiments": made})
        )

    def clear_leftovers(self, but_run: str) -> None:
        """Remove other runs' markers, and the drafts of killed writers. It needs both locks."""
        drafts = [*self.folder.glob(LEFTOVERS), *self.tensors.glob(LEFTOVERS)]
        for draft in [*drafts, *self.figures.rglob(LEFTOVERS)]:
            shutil.rmtree(draft, ignore_errors=True)
        for marker in self.state.glob("*.done"):
            if but_run not in marker.name:
                marker.unlink(missing_ok=True)

    def lock(self, name: str, seconds: float) -> FileLock:
        """Held until released, or until the process ends in any way."""
        lock = FileLock(self.state / f"{name}.lock", thread_local=False)
        try:
            lock.acquire(timeout=seconds)
        except Timeout:
            raise self._taken() from None
        return lock

    def set_runner(self, runner: Process | None) -> None:
        """A step's lock ends with the step. This keeps other runs out between the steps."""
        write_text(self.state / "runner.json", json.dumps(runner))

    def check_free(self, runner: Process) -> None:
        if (other := self._runner()) and other.pid != runner.pid:
            raise self._taken()

    def is_in_use(self) -> bool:
        if self._runner():
            return True
        if self.state.is_symlink() or (self.state / "write.lock").is_symlink():
            return False
        try:
            if (self.state / "write.lock").exists():  # A run on another machine shows only here.
                self.lock("write", 0).release()
        except ValueError:
            return True
        except PermissionError:  # Someone else's results, which we may only read.
            pass
        return False

    def _runner(self) -> Process | None:
        path = self.state / "runner.json"
        named = json.loads(path.read_bytes()) if path.exists() else None
        return Process(*named) if named and Process(*named).is_alive_here() else None

    def _taken(self) -> ValueError:
        return ValueError(
            f"Another run is using {self.folder}. Wait for it, stop it, or name another output."
        )

    def _read(self) -> dict:
        path = self.state / "folder.json"
        content = json.loads(path.read_text()) if path.exists() else {FORMAT_KEY: FORMAT}
        check_format(self.folder, content[FORMAT_KEY], FORMAT)
        return content
