"""A study as a grid of cells, each named by its values and never by its position."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ztpdist import __version__
from ztpdist.model.samplings import seed_for
from ztpdist.model.simulation import Setting
from ztpdist.study.config import Config, Experiment, Solver, load_config
from ztpdist.study.data import DataSetting

NUMERICS = 2
"""Raise this with any change that alters a stored result, so that none is reused."""

MAX_CELLS = 5_000_000
MAX_MATRIX_CELLS = 10**8

TOLD_OMEGA = ("oracle", "nuclear", "rank_one", "constant")
"""The methods that are told which zeros are false."""

_OWN_RANK = {"auto": None, "nuclear": None, "constant": 1, "rank_one": 1}
_ALWAYS_DIMENSIONS = ("method", "size", "beta", "alpha", "fraction")


@dataclass(frozen=True)
class Group:
    """All of a cell but its replicate. Experiments that share one share its results."""

    setting: Setting | DataSetting
    fraction: float
    sampling: str
    method: str
    fit_rank: int | None
    solver: Solver

    @cached_property
    def key(self) -> str:
        return self.key_under(NUMERICS)

    def key_under(self, numerics: int) -> str:
        # Defaults count too: if one changes, so does the key.
        values = (self.fraction, self.sampling, self.method, self.fit_rank, vars(self.solver))
        return f"{seed_for(numerics, self.setting.identity, *values):032x}"

    @property
    def problem(self) -> tuple[Any, ...]:
        """Groups that share this are given the same counts, replicate by replicate."""
        return self.setting, self.fraction, self.sampling

    def start_seed(self, replicate: int) -> int:
        """The same for every method, as Omega is."""
        return seed_for(self.setting.identity, "start", self.fraction, self.sampling, replicate)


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
    """One experiment: its axes, and a group for each point of their product, in C order."""

    name: str
    axes: dict[str, tuple[Any, ...]]
    groups: list[Group]
    replicates: int

    @property
    def dimensions(self) -> list[str]:
        return [n for n, values in self.axes.items() if n in _ALWAYS_DIMENSIONS or len(values) > 1]

    @property
    def size(self) -> int:
        return len(self.groups) * self.replicates

    @property
    def digest(self) -> str:
        """Names its cells, whatever the numerics."""
        return f"{seed_for([g.key_under(0) for g in self.groups], self.replicates):032x}"

    def points(self) -> Iterator[tuple[dict[str, Any], Group]]:
        for values, group in zip(itertools.product(*self.axes.values()), self.groups, strict=True):
            yield dict(zip(self.axes, values, strict=True)), group


def label(value: Any) -> Any:
    """An axis value as a coordinate. A shape becomes text, such as 200x50x30."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


class Study:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.output = Path(os.path.expanduser(config.output))
        axes = {name: _axes(config, given) for name, given in config.experiments.items()}
        repeats = {
            n: given.replicates or config.replicates for n, given in config.experiments.items()
        }
        cells = sum(math.prod(map(len, axes[name].values())) * repeats[name] for name in axes)
        if cells > MAX_CELLS:
            raise ValueError(f"The study has {cells:,} cells, above the limit of {MAX_CELLS:,}.")

        self.sweeps: list[Sweep] = []
        self.replicates: dict[Group, int] = {}
        for name, given in config.experiments.items():
            try:
                groups = list(_groups(axes[name], config, given))
            except ValueError as error:
                raise ValueError(f"experiments.{name}: {error}") from None
            self.sweeps.append(Sweep(name, axes[name], groups, repeats[name]))
            for group in groups:
                self.replicates[group] = max(self.replicates.get(group, 0), repeats[name])

    @classmethod
    def load(cls, *paths: str | Path, overrides: Any = None) -> Study:
        config = load_config(paths, overrides)
        try:
            return cls(config)
        except ValueError as error:
            raise ValueError(f"{', '.join(map(str, paths)) or 'config'}: {error}") from None

    @property
    def size(self) -> int:
        """The number of distinct cells."""
        return sum(self.replicates.values())

    @cached_property
    def settings(self) -> list[Setting | DataSetting]:
        return list(dict.fromkeys(group.setting for group in self.replicates))

    @property
    def simulated(self) -> list[Setting]:
        return [setting for setting in self.settings if isinstance(setting, Setting)]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the study's outputs would."""
        described = self.config.model_dump_json(exclude={"output", "cluster"})
        keys = [group.key for group in self.replicates]
        return f"{seed_for(__version__, described, keys):032x}"[:16]


def _axes(config: Config, given: Experiment) -> dict[str, tuple[Any, ...]]:
    axes = {
        "method": given.methods or config.methods,
        "generator": given.generator,
        "shape": given.shape,
        "order": None if given.shape else given.order,
        "size": given.size,
        "rank": given.rank,
        "fit_rank": given.fit_rank,
        "beta": given.beta,
        "alpha": given.alpha,
        "sampling": given.sampling,
        "fraction": given.fraction,
    }
    if given.data is not None:
        ranks = given.rank if "rank" in given.model_fields_set else given.fit_rank
        axes = {name: axes[name] for name in ("method", "fit_rank", "sampling", "fraction")}
        axes["fit_rank"] = ranks
    return {name: values for name, values in axes.items() if values is not None}


def _groups(axes: dict[str, tuple[Any, ...]], config: Config, given: Experiment) -> Iterator[Group]:
    data = given.data and DataSetting.of(given.data.model_dump(exclude_none=True), config.seed)
    simulated = cache(Setting)  # One object for each setting, so that its identity is hashed once.
    solver = config.solver_for(given)
    # Each kind of method ignores the other's options, so changing those must not refit it.
    for_nuclear, for_others = (
        Solver(delta=solver.delta),
        solver.model_copy(update={"delta": "auto"}),
    )
    for values in itertools.product(*axes.values()):
        at = dict(zip(axes, values, strict=True))
        setting = data or simulated(
            at["generator"],
            at.get("shape") or (at["size"],) * at["order"],
            at["rank"],
            at["beta"],
            at["alpha"],
            config.seed,
        )
        method = at["method"]
        rank = _OWN_RANK.get(method, at.get("fit_rank", at.get("rank")))
        own = for_nuclear if method == "nuclear" else for_others
        _check_pairing(group := Group(setting, at["fraction"], at["sampling"], method, rank, own))
        yield group


def _check_pairing(group: Group) -> None:
    setting, method, solver = group.setting, group.method, group.solver
    uniform = isinstance(setting, Setting) and setting.generator == "uniform"
    if method == "nuclear":
        if len(setting.shape) != 2:
            raise ValueError(f"nuclear is for matrices (order 2), not for shape {setting.shape}.")
        if math.prod(setting.shape) > MAX_MATRIX_CELLS:
            raise ValueError(
                f"nuclear takes up to {MAX_MATRIX_CELLS:,} cells, not {setting.shape}."
            )
        if isinstance(setting, DataSetting) and (solver.delta == "noise" or setting.exposed):
            raise ValueError("On a data file, nuclear takes no exposure and no delta: noise.")
    elif solver.bounded and not (uniform and method in ("poisson", "ztp", *TOLD_OMEGA)):
        raise ValueError(
            "solver.bounded needs the uniform generator and "
            f"no prior, unlike {method} on {setting}."
        )
