"""A study as a grid of cells, each named by its values and never by its position."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ztpdist import __version__
from ztpdist.estimators import Cost, Estimator, Size
from ztpdist.model.generators import Generator
from ztpdist.model.samplings import Sampling, seed_for
from ztpdist.model.simulation import Setting
from ztpdist.plugins import Plugin, PluginLoader
from ztpdist.study.config.axes import Axes, requested_metrics
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.methods import Method, MethodEntry
from ztpdist.study.config.schema import Config, Experiment, load_config
from ztpdist.study.metrics import Metric

NUMERICS = 3
"""Raise this with any change that alters a stored result, so that none is reused."""

MAX_CELLS = 5_000_000

_ALWAYS_DIMENSIONS = ("estimator", "size", "beta", "alpha", "fraction")


@dataclass(frozen=True, eq=False)
class Group:
    """All of a cell but its replicate. Experiments that share one share its results."""

    setting: Setting | DataSetting
    fraction: float
    sampling: Sampling
    method: Method

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Group) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @property
    def estimator(self) -> Estimator:
        return self.method.estimator

    @cached_property
    def key(self) -> str:
        return self.key_under(NUMERICS)

    def key_under(self, numerics: int) -> str:
        """Stored results are found by this, so anything new goes last, and only where present."""
        method, sampling = self.method, self.sampling
        values = (
            self.fraction,
            sampling.seeded_as,
            self.estimator.name,
            method.rank,
            method.solver,
        )
        extras = method.extras + ([f"sampling {sampling.version}"] if sampling.version else [])
        return f"{seed_for(numerics, self.setting.content, *values, *extras):032x}"

    @cached_property
    def problem(self) -> tuple[Any, ...]:
        """Groups that share this are given the same counts, replicate by replicate."""
        return self.setting.content, self.fraction, self.sampling.seeded_as, self.sampling.version

    @cached_property
    def problem_key(self) -> str:
        return f"{seed_for(*self.problem):032x}"

    @property
    def plugins(self) -> list[Plugin]:
        generator = [self.setting.generator] if isinstance(self.setting, Setting) else []
        return [*generator, self.sampling, *self.method.plugins]

    @cached_property
    def cost(self) -> Cost:
        cells = math.prod(self.setting.shape)
        kept = cells * self.fraction
        positive = kept * -math.expm1(-self.setting.mean_rate)
        known = kept if self.estimator.needs_mask else cells
        return self.estimator.cost(Size(self.setting.shape, known, positive))

    def start_seed(self, replicate: int) -> int:
        """The same for every method, as Omega is."""
        sampling = self.sampling.seeded_as
        return seed_for(self.setting.identity, "start", self.fraction, sampling, replicate)


class Cell(NamedTuple):
    group: Group
    replicate: int

    def __str__(self) -> str:
        group = self.group
        return (
            f"{group.method} on {group.setting}, fraction {group.fraction:g}, replicate {self[1]}"
        )


@dataclass(frozen=True, eq=False)
class Sweep:
    """One experiment: its axes, and a group for each point of their product, in C order.

    Attributes:
        groups: None where an entry does not list the value that another gives a swept option.
        metrics: Those that the study asks for, by name.
        option_axes: The axes that are swept options.
    """

    name: str
    axes: dict[str, tuple[Any, ...]]
    groups: list[Group | None]
    replicates: int
    metrics: dict[str, Metric]
    option_axes: tuple[str, ...]

    @property
    def dimensions(self) -> list[str]:
        return [n for n, values in self.axes.items() if n in _ALWAYS_DIMENSIONS or len(values) > 1]

    @property
    def draws(self) -> int:
        return len(self.axes.get("draw", [0]))

    @cached_property
    def asked(self) -> list[Group]:
        return [group for group in self.groups if group is not None]

    @property
    def size(self) -> int:
        return len(self.asked) * self.replicates

    @cached_property
    def scores(self) -> dict[str, Metric]:
        """The metrics, by the keys under which their values are stored."""
        return {metric.key(name): metric for name, metric in self.metrics.items()}

    @property
    def digest(self) -> str:
        """Names its cells, whatever the numerics."""
        keys = [group and group.key_under(0) for group in self.groups]
        return f"{seed_for(keys, self.replicates, *self.scores):032x}"


def label(value: Any) -> Any:
    """An axis value as a coordinate. A shape becomes text, such as 200x50x30."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


class Study:
    """`replicates` and `scores` say what is wanted of each group, by any experiment."""

    def __init__(self, config: Config, loader: PluginLoader | None = None) -> None:
        self.config, self.loader = config, loader or PluginLoader(config.code)
        self.output = Path(os.path.expanduser(config.output))
        self.sweeps: list[Sweep] = []
        self.replicates: dict[Group, int] = {}
        self.scores: dict[Group, dict[str, Metric]] = {}
        self._cells = 0
        for name, given in config.experiments.items():
            try:
                self.sweeps.append(sweep := self._sweep(name, config.completed(given)))
            except ValueError as error:
                raise ValueError(f"experiments.{name}: {error}") from None
            for group in sweep.asked:
                self.replicates[group] = max(self.replicates.get(group, 0), sweep.replicates)
                if sweep.scores:
                    self.scores[group] = self.scores.get(group, {}) | sweep.scores

    @classmethod
    def load(
        cls,
        *paths: str | Path,
        overrides: Mapping[str, object] | None = None,
        loader_for: Callable[[Config], PluginLoader] | None = None,
    ) -> Study:
        """Unless it is given another loader, this imports the user's functions."""
        config = load_config(paths, overrides)
        try:
            return cls(config, loader_for(config) if loader_for else None)
        except ValueError as error:
            raise ValueError(f"{', '.join(map(str, paths)) or 'config'}: {error}") from None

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
        """Changes whenever the study's outputs would."""
        described = self.config.model_dump(exclude={"output", "cluster", "code"})
        keys = [group.key for group in self.replicates]
        scores = [list(sweep.scores) for sweep in self.sweeps]
        return f"{seed_for(__version__, described, keys, scores):032x}"[:16]

    def _sweep(self, name: str, given: Experiment) -> Sweep:
        metrics = requested_metrics(given.metrics or (), self.loader, simulated=given.data is None)
        axes, replicates = Axes(given, metrics), given.replicates or 1
        self._cells += math.prod(map(len, axes.values.values())) * replicates
        if self._cells > MAX_CELLS:
            raise ValueError(
                f"The study has at least {self._cells:,} cells, above the limit of {MAX_CELLS:,}."
            )
        groups = list(self._groups(axes, given))
        return Sweep(name, axes.values, groups, replicates, metrics, axes.of_options)

    def _groups(self, axes: Axes, given: Experiment) -> Iterator[Group | None]:
        seed, solver = self.config.seed, self.config.solver_for(given)
        data = given.data and DataSetting.of(given.data.model_dump(exclude_none=True), seed)
        find_method = axes.finder("estimator", MethodEntry.find, self.loader)
        find_generator = axes.finder("generator", Generator.find, self.loader)
        find_sampling = axes.finder("sampling", Sampling.find, self.loader)
        simulated = cache(Setting)  # One object for each, so that its identity is hashed once.
        check_sampling = cache(Sampling.check)
        for at in axes.points_but_draws():
            entry, sampling = find_method(at), find_sampling(at)
            generator = None if data else find_generator(at)
            if entry is None or sampling is None or not (data or generator):
                yield from itertools.repeat(None, axes.draws)
                continue
            if data:
                settings = [data]
            else:
                shape = at.get("shape") or (at["size"],) * at["order"]
                values = (generator, shape, at["rank"], at["beta"], at["alpha"], seed)
                settings = [simulated(*values, draw) for draw in range(axes.draws)]
            check_sampling(sampling, len(settings[0].shape))
            rank = at.get("fit_rank", at.get("rank"))
            method = entry.for_setting(settings[0], sampling, at["fraction"], rank, solver)
            yield from (Group(setting, at["fraction"], sampling, method) for setting in settings)
