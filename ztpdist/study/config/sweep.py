"""One experiment as a grid: its axes, and a group of cells at each point of their product."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ztpdist.model.generators import DEFAULTS, Generator
from ztpdist.model.noises import NoiseFunction
from ztpdist.model.samplings import Sampling, seed_for
from ztpdist.model.simulation import Setting
from ztpdist.plugins import PluginLoader
from ztpdist.study.config.axes import Axes, Point, Value, requested_metrics
from ztpdist.study.config.cells import Group
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.methods import MethodSpec
from ztpdist.study.config.schema import Experiment, Precision, Solver
from ztpdist.study.metrics import Metric

MAX_CELLS = 5_000_000

_ALWAYS_DIMENSIONS = ("estimator", "size", "beta", "alpha", "fraction")


@dataclass(frozen=True, eq=False)
class Sweep:
    """Points are in C order. A point is None where its spec does not list an option's value.

    Attributes:
        given: The experiment, with what it leaves to the study filled in.
        grid: The axes, without the draws and without any setting that nothing uses.
        option_axes: For each axis that is a swept option, the axis of the specs that it belongs
            to, and those of them that set it.
        points: The group of each point's first draw.
        draws_at: The number of draws at each point. Under a `precision`, results add to it.
        most_draws_at: About the most that each point will come to.
        metrics: Those that the study asks for, by name.
    """

    name: str
    given: Experiment
    grid: dict[str, tuple[Value, ...]]
    option_axes: dict[str, tuple[str, list[str]]]
    points: list[Group | None]
    draws_at: list[int]
    most_draws_at: list[int]
    metrics: dict[str, Metric]

    @classmethod
    def of(cls, name: str, given: Experiment, seed: int, loader: PluginLoader) -> Sweep:
        metrics = requested_metrics(given, loader)
        axes, draws = Axes(given, metrics, loader), given.draws or 1
        least, most = (
            (draws.checks[0], draws.at_most) if isinstance(draws, Precision) else [draws] * 2
        )
        check_size(math.prod(map(len, axes.values.values())) * most * (given.replicates or 1))
        points = list(_points(axes, given, seed))
        used = {name for group in filter(None, points) for name in _numbers_used(group, given)}
        grid = {
            n: v for n, v in axes.values.items() if n not in DEFAULTS or n in used or len(v) > 1
        }
        counts = [least] * len(points), [most] * len(points)
        return cls(name, given, grid, axes.of_options, points, *counts, metrics)

    @property
    def unused(self) -> list[str]:
        """The settings that are swept although no generator and no method is given them."""
        used = {n for group in filter(None, self.points) for n in _numbers_used(group, self.given)}
        return [name for name in DEFAULTS if name in self.grid and name not in used]

    @property
    def precision(self) -> Precision | None:
        return self.given.draws if isinstance(self.given.draws, Precision) else None

    @property
    def replicates(self) -> int:
        return self.given.replicates or 1

    @cached_property
    def draws(self) -> int:
        return max(self.draws_at)

    @cached_property
    def axes(self) -> dict[str, tuple[Value, ...]]:
        return self.grid | ({"draw": tuple(range(self.draws))} if self.draws > 1 else {})

    @property
    def dimensions(self) -> list[str]:
        return [n for n, values in self.axes.items() if n in _ALWAYS_DIMENSIONS or len(values) > 1]

    @cached_property
    def groups(self) -> list[Group | None]:
        """One for each point and draw, and None beyond a point's own draws."""
        return [
            self.group(point, draw) if point and draw < draws else None
            for point, draws in zip(self.points, self.draws_at, strict=True)
            for draw in range(self.draws)
        ]

    def group(self, point: Group, draw: int) -> Group:
        return replace(point, setting=self._redrawn(point.setting, draw=draw)) if draw else point

    @cached_property
    def _redrawn(self) -> Callable[..., Setting]:
        return cache(replace)  # One object for each setting, so that its identity is hashed once.

    @cached_property
    def asked(self) -> list[Group]:
        return [group for group in self.groups if group is not None]

    @property
    def size(self) -> int:
        return len(self.asked) * self.replicates

    @cached_property
    def scores(self) -> dict[str, Metric]:
        """The metrics that are not recorded anyway, by the keys under which they are stored."""
        return {m.key(name): m for name, m in self.metrics.items() if not m.is_recorded_as(name)}

    @property
    def digest(self) -> str:
        """Names its cells, whatever the numerics and however far its draws have come."""
        keys = [g and g.key_under(0) for g in (self.points if self.precision else self.groups)]
        rule = [self.precision.model_dump()] if self.precision else []
        return f"{seed_for(keys, self.replicates, *self.scores, *rule):032x}"


def check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise ValueError(
            f"The study has at least {cells:,} cells, above the limit of {MAX_CELLS:,}."
        )


def _points(axes: Axes, given: Experiment, seed: int) -> Iterator[Group | None]:
    data = DataSetting.of(given.data.model_dump(exclude_none=True), seed) if given.data else None
    simulated, check_sampling = cache(Setting), cache(Sampling.check)
    poisson, stated = NoiseFunction.of_family("poisson", {}), given.model_fields_set

    def setting_at(at: Point) -> Setting | None:
        generator = axes.find(Generator.find, "generator", at)
        noise = axes.find(NoiseFunction.find, "noise", at) if given.noise else poisson
        if generator is None or noise is None:
            return None
        numbers = generator.arguments({name: at[name] for name in DEFAULTS if name in stated})
        shape = at.get("shape") or (at["size"],) * at["order"]
        return simulated(generator=generator, noise=noise, shape=shape, seed=seed, **numbers)

    for values in itertools.product(*axes.values.values()):
        at: Point = dict(zip(axes.values, values, strict=True))
        spec = axes.find(MethodSpec.find, "estimator", at)
        sampling, setting = axes.find(Sampling.find, "sampling", at), data or setting_at(at)
        if spec is None or sampling is None or setting is None:
            yield None
            continue
        check_sampling(sampling, len(setting.shape))
        if data and "true_rates" in sampling.declaration.required:
            raise ValueError(f"{sampling.title} asks for the true rates, which a data file lacks.")
        rank = at.get("fit_rank")
        if (
            rank is None
            and isinstance(setting, Setting)
            and ("rank" in stated or not spec.has_rank)
        ):
            rank = setting.rank or setting.generator.declaration.defaults.get("rank")
        method = spec.for_setting(setting, sampling, at["fraction"], rank, given.solver or Solver())
        yield Group(setting, at["fraction"], sampling, method)


def _numbers_used(group: Group, given: Experiment) -> list[str]:
    """Which of the experiment's rank, beta and alpha reach this group's generator or method."""
    setting, method = group.setting, group.method
    if not isinstance(setting, Setting):
        return []
    follows = method.rank is not None and "rank" in method.estimator.from_study
    follows &= not (given.fit_rank or "rank" in method.options)
    return [n for n in setting.numbers if n in setting.generator.asked or (n == "rank" and follows)]
