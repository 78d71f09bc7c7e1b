"""A study's cells. Each is one fit, named by its values and never by its place in a grid."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ztpdist.estimators import Cost, Estimator, Size
from ztpdist.model.samplings import Sampling, seed_for
from ztpdist.model.simulation import Setting
from ztpdist.plugins import Plugin
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.methods import Method

NUMERICS = 4
"""Raise this with any change that alters a stored result, so that none is reused."""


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
    def problem(self) -> tuple[object, ...]:
        """Groups that share this are given the same counts, replicate by replicate."""
        return self.setting.content, self.fraction, self.sampling.seeded_as, self.sampling.version

    @cached_property
    def method_name(self) -> str:
        return str(self.method)

    @cached_property
    def design(self) -> tuple[object, ...]:
        """Groups that share this differ only in their draw."""
        return self.method_name, self.method.rank, self.fraction, self.sampling, self.setting.design

    @cached_property
    def problem_key(self) -> str:
        return f"{seed_for(*self.problem):032x}"

    @property
    def plugins(self) -> list[Plugin]:
        setting = self.setting
        drawing = [setting.generator, setting.noise] if isinstance(setting, Setting) else []
        return [*drawing, self.sampling, *self.method.plugins]

    @cached_property
    def cost(self) -> Cost:
        entries = math.prod(self.setting.shape)
        kept = entries * self.fraction
        positive = kept * -math.expm1(-self.setting.mean_rate)
        known = kept if self.estimator.needs_mask else entries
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
