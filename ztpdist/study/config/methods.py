"""A study's method, with the study's own keys filled in: the estimator that fits a cell."""

import json
import math
from typing import NamedTuple

from ztpdist.estimators import METHODS, Estimator
from ztpdist.estimators.nuclear_norm import NuclearNorm
from ztpdist.estimators.own import Own
from ztpdist.model.samplings import Sampling
from ztpdist.model.simulation import Setting
from ztpdist.plugins import Options, Plugin, PluginLoader, Reference, with_options
from ztpdist.study.config.data import DataSetting
from ztpdist.study.config.schema import Solver

MAX_MATRIX_ENTRIES = 10**8

_RANK_IN_KEYS = {"constant": 1}  # It has no such option, but stored keys were made with this.


class Method(NamedTuple):
    """`solver` has the study's options for the solver, with defaults for those that it ignores."""

    estimator: Estimator
    options: Options
    rank: int | None
    solver: Options

    @property
    def plugins(self) -> list[Plugin]:
        return [self.estimator.part] if isinstance(self.estimator, Own) else []

    @property
    def extras(self) -> list[str]:
        """What sets it apart from the built-in of its name."""
        options = [json.dumps(self.options, sort_keys=True)] if self.options else []
        return options + [plugin.version for plugin in self.plugins]

    @property
    def plain(self) -> str:
        """The built-in's name, if nothing does."""
        return "" if self.extras else self.estimator.name

    def __str__(self) -> str:
        return with_options(self.estimator.name, self.options)


class MethodSpec(NamedTuple):
    """A spec's estimator, before it is told of any tensor."""

    estimator: Estimator
    options: Options

    @classmethod
    def find(cls, reference: Reference, options: Options, loader: PluginLoader) -> MethodSpec:
        own = reference.is_own
        return cls(Own.find(reference, options, loader) if own else METHODS[reference.use], options)

    @property
    def has_rank(self) -> bool:
        """Whether it is a user's function with a default rank."""
        return isinstance(self.estimator, Own) and self.estimator.part.has_default("rank")

    def for_setting(
        self,
        setting: Setting | DataSetting,
        sampling: Sampling,
        fraction: float,
        rank: int | None,
        solver: Solver,
    ) -> Method:
        wanted, simulated = self.estimator.from_study, isinstance(setting, Setting)
        offered = vars(solver) | {
            "rank": rank,
            "p": fraction if simulated else None,
            "time": [len(setting.shape) - 1] if sampling.along_time else False,
            "bounds": _bounds(setting) if solver.bounded and "bounds" in wanted else None,
        }
        options = {name: value for name, value in offered.items() if name in wanted} | self.options
        try:
            estimator = self.estimator.with_options(**options)
        except (ValueError, TypeError) as error:
            hint = " (solver.bounded sets bounds.)" if offered["bounds"] else ""
            name = with_options(self.estimator.name, self.options)
            raise ValueError(f"{name}: {error}{hint}") from None
        estimator.check_shape(setting.shape)
        _check_pairing(estimator, setting)

        # Each kind of method ignores the other's options, so changing those must not refit it.
        if isinstance(estimator, Own):
            keyed = {}
        elif "delta" in wanted:
            keyed = vars(Solver(delta=solver.delta))
        else:
            keyed = vars(solver) | {"delta": "auto"}
        rank = estimator.options.get("rank", _RANK_IN_KEYS.get(estimator.name))
        return Method(estimator, self.options, rank, keyed)


def _bounds(setting: Setting | DataSetting) -> tuple[float, float]:
    if not (isinstance(setting, Setting) and setting.generator.boxed):
        raise ValueError(f"solver.bounded needs the uniform generator, unlike {setting}.")
    return setting.numbers["beta"], setting.numbers["alpha"]


def _check_pairing(estimator: Estimator, setting: Setting | DataSetting) -> None:
    on_data = isinstance(setting, DataSetting)
    exposed = isinstance(setting, DataSetting) and setting.exposed
    if isinstance(estimator, NuclearNorm):
        if math.prod(setting.shape) > MAX_MATRIX_ENTRIES:
            raise ValueError(
                f"nuclear takes up to {MAX_MATRIX_ENTRIES:,} entries, not {setting.shape}."
            )
        if exposed or (on_data and estimator.delta == "noise"):
            raise ValueError("On a data file, nuclear takes no exposure and no delta: noise.")
    if isinstance(estimator, Own):
        plugin = estimator.part
        if exposed and "exposure" not in plugin.asked:
            raise ValueError(f"{plugin.title} must ask for exposure, since {setting} has one.")
        if estimator.rank is None and "rank" in plugin.declaration.required:
            raise ValueError(f"{plugin.title} needs a rank. Give the experiment a fit_rank.")
