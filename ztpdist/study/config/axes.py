"""The axes of an experiment, whose product is its grid."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ztpdist.plugins import PluginLoader
from ztpdist.study.config.entries import Choices, Entry
from ztpdist.study.config.schema import Experiment
from ztpdist.study.metrics import Metric, standard_metrics

T = TypeVar("T")
Point = Mapping[str, Any]

RESERVED = (
    *("estimator", "generator", "shape", "order", "size", "rank", "fit_rank", "beta", "alpha"),
    *("sampling", "fraction", "draw", "replicate"),
    *("seconds", "fit_seconds", "status", "reason", "versions"),
    *("method", "tolerance", "drop", "indexers"),  # xarray's `sel` takes these for itself.
    *("output", "experiment"),  # And `load_cell` these.
)
"""Names that no metric and no swept option can have in the results."""


class Axes:
    """`given` has all its keys filled in. Draws, where there are several, are the last axis."""

    def __init__(self, given: Experiment, metrics: Collection[str]) -> None:
        taken = {name.casefold() for name in (*RESERVED, *standard_metrics(), *metrics)}
        self._choices: dict[str, Choices] = {}
        listed = {"estimator": given.methods, "generator": given.generator}
        for axis, entries in (listed | {"sampling": given.sampling}).items():
            self._choices[axis] = choices = Choices(axis, entries or (), taken)
            taken |= {name.casefold() for name in choices.axes}
        tensor: dict[str, Any] = {
            **self._choices["generator"].axes,
            "shape": given.shape,
            "order": None if given.shape else given.order,
            "size": given.size,
            "rank": given.rank,
            "fit_rank": given.fit_rank,
            "beta": given.beta,
            "alpha": given.alpha,
        }
        self.draws = given.draws or 1
        axes = {
            **self._choices["estimator"].axes,
            **(tensor if given.data is None else {"fit_rank": given.fit_rank}),
            **self._choices["sampling"].axes,
            "fraction": given.fraction,
        }
        self._but_draws = {name: values for name, values in axes.items() if values is not None}
        draws = {"draw": range(self.draws)} if self.draws > 1 else {}
        self.values: dict[str, Any] = self._but_draws | draws
        self.of_options = tuple(n for c in self._choices.values() for n in c.axes if n != c.axis)

    def points_but_draws(self) -> Iterator[Point]:
        for values in itertools.product(*self._but_draws.values()):
            yield dict(zip(self._but_draws, values, strict=True))

    def finder(
        self,
        axis: str,
        find: Callable[[str, dict[str, Any], PluginLoader], T],
        loader: PluginLoader,
    ) -> Callable[[Point], T | None]:
        """A function that gives the plugin at a point, and finds each only once."""
        choices = self._choices[axis]
        found: dict[tuple[Any, ...], T | None] = {}

        def at(point: Point) -> T | None:
            if (place := tuple(point[name] for name in choices.axes)) not in found:
                chosen = choices.at(point)
                found[place] = chosen and find(*chosen, loader)
            return found[place]

        return at


def requested_metrics(
    entries: Iterable[Entry], loader: PluginLoader, simulated: bool
) -> dict[str, Metric]:
    """The metrics that an experiment adds to the standard ones, by name."""
    found: dict[str, Metric] = {}
    for entry in entries:
        metric = Metric.find(entry.use, entry.options, loader)
        name = entry.name or re.split(r"[:.]", entry.use)[-1]
        if metric.standard and name == metric.use:
            continue
        taken = map(str.casefold, (*RESERVED, *standard_metrics(), *found))
        if name.casefold() in taken or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
            raise ValueError(
                f"A metric cannot be called {name!r}. Give it a name of letters, digits and '_' "
                "that nothing else in the results has."
            )
        if metric.needs_truth and not simulated:
            raise ValueError(
                f"{metric.title} asks for the true rates, which a data file does not have. "
                "Give this experiment its own list of metrics."
            )
        found[name] = metric
    return found
