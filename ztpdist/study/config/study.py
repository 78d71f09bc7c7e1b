"""A study: its experiments, and the cells that they ask for between them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ztpdist import __version__
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Setting
from ztpdist.plugins import PluginLoader
from ztpdist.study.config.cells import Group
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.schema import Config, load_config
from ztpdist.study.config.sweep import Sweep, check_size
from ztpdist.study.metrics import Metric


@dataclass(frozen=True, eq=False)
class Study:
    config: Config
    loader: PluginLoader
    sweeps: list[Sweep]

    @classmethod
    def of(cls, config: Config, loader: PluginLoader, as_stored: bool = False) -> Study:
        """A setting that nothing uses is not swept, unless stored results were made so."""
        sweeps: list[Sweep] = []
        for name, experiment in config.experiments.items():
            try:
                sweep = Sweep.of(name, config.completed(experiment), config.seed, loader)
                if not as_stored and (firsts := {n: sweep.grid[n][:1] for n in sweep.unused}):
                    sweep = Sweep.of(
                        name, sweep.given.model_copy(update=firsts), config.seed, loader
                    )
                sweeps.append(sweep)
                check_size(sum(sum(s.draws_at) * s.replicates for s in sweeps))
            except ValueError as error:
                raise ValueError(f"experiments.{name}: {error}") from None
        return cls(config, loader, sweeps)

    @classmethod
    def load(
        cls,
        *paths: str | Path,
        overrides: Mapping[str, object] | None = None,
        loader_for: Callable[[Config], PluginLoader] = lambda config: PluginLoader(config.code),
    ) -> Study:
        """Unless it is given another loader, this imports the user's functions."""
        config = load_config(paths, overrides)
        try:
            return cls.of(config, loader_for(config))
        except ValueError as error:
            raise ValueError(f"{', '.join(map(str, paths)) or 'config'}: {error}") from None

    @property
    def output(self) -> Path:
        return Path(os.path.expanduser(self.config.output))

    @property
    def experiments(self) -> list[str]:
        return [sweep.name for sweep in self.sweeps]

    @cached_property
    def replicates(self) -> dict[Group, int]:
        """The most that any experiment wants of each group."""
        wanted: dict[Group, int] = {}
        for sweep in self.sweeps:
            for group in sweep.asked:
                wanted[group] = max(wanted.get(group, 0), sweep.replicates)
        return wanted

    @cached_property
    def scores(self) -> dict[Group, dict[str, Metric]]:
        """The metrics that any experiment wants of each group."""
        wanted: dict[Group, dict[str, Metric]] = {}
        for sweep in self.sweeps:
            for group in sweep.asked if sweep.scores else ():
                wanted[group] = wanted.get(group, {}) | sweep.scores
        return wanted

    @property
    def size(self) -> int:
        """The number of distinct cells."""
        return sum(self.replicates.values())

    @cached_property
    def settings(self) -> list[Setting | DataSetting]:
        return list({group.setting.content: group.setting for group in self.replicates}.values())

    @property
    def simulated(self) -> list[Setting]:
        return [setting for setting in self.settings if isinstance(setting, Setting)]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the study's outputs would, given the same finished cells."""
        described = self.config.model_dump(exclude={"output", "cluster", "code"})
        keys = [group and group.key for sweep in self.sweeps for group in sweep.points]
        scores = [list(sweep.scores) for sweep in self.sweeps]
        return f"{seed_for(__version__, described, keys, scores):032x}"[:16]
