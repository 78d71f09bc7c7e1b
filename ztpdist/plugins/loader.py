"""Finding a user's `module:function`: in a folder of theirs, or else installed."""

import inspect
import re
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from ztpdist.checks import suggest
from ztpdist.plugins.fingerprints import Fingerprint, imported_by
from ztpdist.plugins.sources import Sources

_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


class Declaration(NamedTuple):
    """All that a study needs to know of a function before it is called."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    takes_any: bool
    version: str = ""
    packages: tuple[str, ...] = ()

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Declaration:
        # An annotation may name a type that only a type checker imports.
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = signature.parameters.values()
        if any(p.kind == p.POSITIONAL_ONLY for p in parameters):
            raise ValueError("its arguments are given by name, so none can be positional-only")
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return cls(
            tuple(p.name for p in named),
            tuple(p.name for p in named if p.default is p.empty),
            any(p.kind == p.VAR_KEYWORD for p in parameters),
        )

    def of_version(self, fingerprint: Fingerprint) -> Declaration:
        packages = sorted(fingerprint.packages - sys.stdlib_module_names)
        return self._replace(version=str(fingerprint), packages=tuple(packages))


@dataclass(frozen=True, eq=False)
class Imported:
    """A user's function, which is imported where it is called. It is installed if no `sources`."""

    module: str
    function: str
    sources: Sources | None
    version: str = ""

    def __call__(self, /, **arguments: Any) -> Any:
        with self.importable():
            function = self.load()
            if not self.sources and _as_first_imported(self.module, self.function) != self.version:
                raise ImportError(
                    f"this process has another version of {self.module}. "
                    "Install the same everywhere, and restart the workers."
                )
            return function(**arguments)

    def reader(self) -> Sources:
        """What reads its modules, installed or not, without importing them."""
        if self.sources:
            return self.sources
        package = self.module.partition(".")[0]
        spec = find_spec(package)
        places = spec and (spec.submodule_search_locations or [spec.origin or ""])
        return Sources(Path(next(iter(places or ()), None) or "").parent, package)

    def fingerprint(self) -> Fingerprint:
        installed = self.sources is None
        fingerprint = Fingerprint(self.reader().read, self.module, self.function, installed)
        if installed:
            fingerprint.packages.add(self.module.partition(".")[0])
        return fingerprint

    def importable(self) -> AbstractContextManager[None]:
        return self.sources.importable() if self.sources else nullcontext()

    def load(self) -> Callable[..., Any]:
        return reduce(_attribute, self.function.split("."), import_module(self.module))  # type: ignore[return-value]


class PluginLoader:
    """Imports each function once, to learn what it asks for."""

    def __init__(self, folder: str | Path = ".") -> None:
        self.sources = Sources(Path(folder).expanduser().absolute())
        self.declarations: dict[str, Declaration] = {}

    def find(self, use: str) -> tuple[Callable[..., Any], Declaration]:
        try:
            found = self.locate(use)
            if use not in self.declarations:
                self.declarations[use] = self._declare(use)
        except (Exception, SystemExit) as error:
            where = f" It is not in {self.sources.folder} either." * _lacks_module(error, use)
            raise ValueError(f"{use} cannot be loaded: {describe_error(error)}{where}") from None
        return replace(found, version=self.declarations[use].version), self.declarations[use]

    def locate(self, use: str) -> Imported:
        """This only reads files."""
        if not re.fullmatch(f"{_NAME}:{_NAME}", use):
            raise ValueError("write it as module:function, such as my_lab:smooth for my_lab.py")
        module, _, function = use.partition(":")
        if module == "__main__" or module.endswith(".py"):
            raise ValueError("name a file's module without .py, such as my_lab for my_lab.py")
        if (name := self.sources.name_for(module)) is None:
            return Imported(module, function, None)
        imported_by(self.sources.read, name)  # Reads them, to be sent to the workers.
        return Imported(name, function, self.sources)

    def _declare(self, use: str) -> Declaration:
        found = self.locate(use)
        with found.importable():
            declaration = Declaration.of(found.load())
        return declaration.of_version(found.fingerprint())


def describe_error(error: BaseException) -> str:
    """One line, with the first place in the user's code on the way to it."""
    text = " ".join(f"{type(error).__name__}: {error}".split()).rstrip(".:")[:500]
    frames = [(frame.f_globals, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    theirs = [
        (Path(names.get("__file__", "")).name, line)
        for names, line in frames
        if names.get("__name__", "").partition(".")[0] not in (*sys.stdlib_module_names, "ztpdist")
    ]
    if not theirs:
        return f"{text.removeprefix('ValueError: ')}."
    line = [line for file, line in theirs if file == theirs[0][0]][-1]
    return f"{text} ({theirs[0][0]}, line {line})."


def _lacks_module(error: BaseException, use: str) -> bool:
    return isinstance(error, ModuleNotFoundError) and use.startswith(str(error.name))


def _attribute(holder: Any, name: str) -> Any:
    if (found := getattr(holder, name, None)) is None:
        functions = [n for n in dir(holder) if n[0] != "_" and callable(getattr(holder, n))]
        advice = suggest(name, functions[:30]) if functions else ""
        raise ValueError(f"there is no {name!r} in it. {advice}")
    return found


@cache
def _as_first_imported(module: str, function: str) -> str:
    return str(Imported(module, function, None).fingerprint())
