"""The axes of an experiment, whose product is its grid."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from ztpdist.parts import Library
from ztpdist.study.config import Experiment
from ztpdist.study.entries import Choices
from ztpdist.study.metrics import RESERVED, standard_metrics

T = TypeVar("T")
Point = Mapping[str, Any]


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
        self, axis: str, find: Callable[[str, dict[str, Any], Library], T], library: Library
    ) -> Callable[[Point], T | None]:
        """A function that gives the part at a point, and finds each only once."""
        choices = self._choices[axis]
        found: dict[tuple[Any, ...], T | None] = {}

        def at(point: Point) -> T | None:
            if (place := tuple(point[name] for name in choices.axes)) not in found:
                chosen = choices.at(point)
                found[place] = chosen and find(*chosen, library)
            return found[place]

        return at
