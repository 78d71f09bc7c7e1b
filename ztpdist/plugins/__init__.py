"""Plain functions as a study's plugins. Built-in ones and users' are called in the same way."""

import json
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ztpdist.checks import suggest
from ztpdist.plugins.loader import (
    Declaration,
    Function,
    OwnFunction,
    PluginLoader,
    Reference,
    describe_error,
)
from ztpdist.registry import Registry

type Options = dict[str, Any]
"""Whatever a study file gives a function, as JSON holds it."""

_ABSENT = object()


class PluginFailed(ValueError):
    """A plugin raised, or returned what it should not. The message is whole."""


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A function with its options. It is given, by name, the arguments that it declares.

    Attributes:
        use: A built-in's name, or `module:function`.
        settings: The options, as JSON, so that a plugin can be hashed.
    """

    use: str
    settings: str = "{}"
    function: Function = field(compare=False, repr=False)
    declaration: Declaration = field(compare=False, repr=False)

    kind: ClassVar[str]
    offered: ClassVar[tuple[str, ...]]
    built_ins: ClassVar[Registry[Any]]

    @classmethod
    def built_in[F: Callable](cls, **traits: Any) -> Callable[[F], F]:
        """A decorator that adds a function to the registry, under its own name."""

        def add(function: F) -> F:
            name, declaration = function.__name__, Declaration.of(function)
            cls.built_ins.add(
                name, cls(use=name, function=function, declaration=declaration, **traits)
            )
            return function

        return add

    @classmethod
    def find(cls, reference: Reference, options: Options, loader: PluginLoader) -> Self:
        if not reference.is_own:
            return cls.built_ins[reference.use].with_options(options)
        function, declaration = loader.find(reference)
        found = cls(use=reference.use, function=function, declaration=declaration)
        return found.with_options(options)

    def with_options(self, options: Options) -> Self:
        declared = self.declaration
        own = [name for name in declared.names if name not in self.offered]
        for name in options:
            if name in self.offered:
                raise ValueError(f"{self.title} is given {name} by the study, not as an option.")
            if name not in own and not declared.takes_any:
                advice = suggest(name, own) if own else "It takes none."
                raise ValueError(f"{self.title} has no option {name!r}. {advice}")
        for name in declared.required:
            if name in own and name not in options:
                raise ValueError(
                    f"{self.title} needs {name!r}. Give it as an option, or ask only for what a "
                    f"study offers: {', '.join(self.offered)}."
                )
        return replace(self, settings=json.dumps(dict(options), sort_keys=True))

    @property
    def options(self) -> Options:
        return {} if self.settings == "{}" else json.loads(self.settings)

    @property
    def version(self) -> str:
        """The fingerprint of a user's function. A built-in has none."""
        return self.declaration.version

    @property
    def title(self) -> str:
        return f"The {self.kind} {self}"

    @property
    def seeded_as(self) -> str | tuple[str, str]:
        """What seeds are made from. Editing the function changes none."""
        return self.use if self.settings == "{}" else (self.use, self.settings)

    @cached_property
    def asked(self) -> tuple[str, ...]:
        return tuple(name for name in self.declaration.names if name in self.offered)

    def has_default(self, name: str) -> bool:
        """Whether a user's function has its own value for something that a study offers."""
        return bool(self.version) and name in self.asked and name not in self.declaration.required

    def versions(self) -> dict[str, str]:
        """Its own, and those of the packages that it has imported."""
        modules = (sys.modules.get(name) for name in self.declaration.packages)
        found = {m.__name__: str(m.__version__) for m in modules if m and hasattr(m, "__version__")}
        return {self.use: self.version, **found} if self.version else {}

    def call(self, offer: object, seed: int | list[int] = 0) -> object:
        """`offer` has what is offered as attributes, and only those asked for are read.

        Where it lacks one, the function's default holds.
        """
        offers = ((name, getattr(offer, name, _ABSENT)) for name in self.asked)
        arguments = {name: value for name, value in offers if value is not _ABSENT}
        if "rng" in self.asked:
            arguments["rng"] = np.random.default_rng(seed)
        if not self.version:
            return self.function(**arguments, **self.options)
        # Copies, so that a function that alters its arguments cannot alter another cell's.
        arguments = deepcopy(arguments)
        with self._blamed(), _global_seed(seed):
            return self.function(**arguments, **self.options)

    def preload(self) -> None:
        """Import a user's function, so that its first call need not."""
        if isinstance(self.function, OwnFunction):
            with self._blamed(), self.function.loaded():
                pass

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise PluginFailed(f"{self.title} raised {describe_error(error)}") from error

    @contextmanager
    def reading_result(self) -> Iterator[None]:
        """A ValueError within says what the function returned, and what is wrong with that."""
        try:
            yield
        except ValueError as error:
            raise PluginFailed(f"{self.title} returned {error}") from None

    def __str__(self) -> str:
        return with_options(self.use, self.options)


def with_options(name: str, options: Mapping[str, object]) -> str:
    listed = ", ".join(f"{option}={value}" for option, value in options.items())
    return f"{name}({listed})" if options else name


@contextmanager
def _global_seed(seeds: int | list[int]) -> Iterator[None]:
    """Libraries such as pyttb draw from the global generators, and must be repeatable too."""
    seed = seeds if isinstance(seeds, int) else sum(seeds)
    states = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(seed % 2**32)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(states[0])  # noqa: NPY002
        random.setstate(states[1])
