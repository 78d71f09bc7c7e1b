"""The axes of an experiment, whose product is its grid."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ztpdist.checks import check_choice
from ztpdist.plugins import Options, PluginLoader, Reference
from ztpdist.study.config.schema import Experiment, Precision
from ztpdist.study.config.specs import Choices, Value
from ztpdist.study.metrics import VARIABLE_NAME, Metric, standard_metrics

type Point = Mapping[str, Any]
"""A value for each axis."""

RESERVED = (
    *("estimator", "generator", "shape", "order", "size", "rank", "fit_rank", "beta", "alpha"),
    *("sampling", "fraction", "draw", "replicate"),
    *("seconds", "fit_seconds", "status", "reason", "versions"),
    *("method", "tolerance", "drop", "indexers"),  # xarray's `sel` takes these for itself.
    *("output", "experiment"),  # And `load_cell` these.
)
"""Names that no metric and no swept option can have in the results."""


def label[T](value: T) -> T | str:
    """An axis value as a coordinate. A shape becomes text, such as 200x50x30."""
    return "x".join(map(str, value)) if isinstance(value, tuple) else value


class Axes:
    """All of an experiment's but its draws and replicates. `given` has all its keys filled in.

    Attributes:
        values: Those of each axis, in order.
        of_options: For each axis that is a swept option, the axis of the specs that it belongs
            to, and those of them that set it.
    """

    def __init__(self, given: Experiment, metrics: Collection[str], loader: PluginLoader) -> None:
        taken = {name.casefold() for name in (*RESERVED, *standard_metrics(), *metrics)}
        taken |= {"noise"} if given.noise else set()
        listed = {"estimator": given.methods, "generator": given.generator, "noise": given.noise}
        self._choices: dict[str, Choices] = {}
        for axis, specs in (listed | {"sampling": given.sampling}).items():
            self._choices[axis] = choices = Choices(axis, specs or (), taken)
            taken |= {name.casefold() for name in choices.axes if specs}
        tensor = {
            **self._choices["generator"].axes,
            "shape": given.shape,
            "order": None if given.shape else given.order,
            "size": given.size,
            "rank": given.rank,
            "fit_rank": given.fit_rank,
            "beta": given.beta,
            "alpha": given.alpha,
            **(self._choices["noise"].axes if given.noise else {}),
        }
        axes = {
            **self._choices["estimator"].axes,
            **(tensor if given.data is None else {"fit_rank": given.fit_rank}),
            **self._choices["sampling"].axes,
            "fraction": given.fraction,
        }
        self.values: dict[str, tuple[Value, ...]] = {n: v for n, v in axes.items() if v is not None}
        self.of_options = {
            name: (choices.axis, [n for n, e in choices.specs.items() if option in e.options])
            for choices in self._choices.values()
            for option, name in choices.option_axes.items()
        }
        self._loader, self._found = loader, dict[tuple[Value, ...], Any]()

    def find[T](
        self, find: Callable[[Reference, Options, PluginLoader], T], axis: str, point: Point
    ) -> T | None:
        """The function on an axis at a point, with its options. Each is found only once."""
        choices = self._choices[axis]
        if (place := (axis, *(point[name] for name in choices.axes))) not in self._found:
            chosen = choices.at(point)
            self._found[place] = chosen and find(*chosen, self._loader)
        return self._found[place]


def requested_metrics(given: Experiment, loader: PluginLoader) -> dict[str, Metric]:
    """The metrics that an experiment asks for, by name."""
    found: dict[str, Metric] = {}
    for spec in given.metrics or ():
        metric = Metric.find(spec.reference, spec.options, loader)
        name = spec.name or re.split(r"[:.]", spec.use)[-1]
        others = [n for n in standard_metrics() if not (metric.standard and n == metric.use)]
        taken = map(str.casefold, (*RESERVED, *["noise"] * bool(given.noise), *others, *found))
        if name.casefold() in taken or not VARIABLE_NAME.fullmatch(name):
            raise ValueError(
                f"A metric cannot be called {name!r}. Give it a name of letters, digits and '_' "
                "that nothing else in the results has."
            )
        if metric.needs_truth and given.data and not metric.is_recorded_as(name):
            raise ValueError(
                f"{metric.title} asks for the true rates, which a data file does not have. "
                "Give this experiment its own list of metrics."
            )
        found[name] = metric
    if isinstance(given.draws, Precision):
        check_choice("metric for the precision", given.draws.metric, found | standard_metrics())
    return found
