"""Finding a user's `module:function`: in a folder of theirs, or else installed."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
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
        parameters = inspect.signature(function).parameters.values()
        if any(p.kind == p.POSITIONAL_ONLY for p in parameters):
            raise ValueError("its arguments are given by name, so none can be positional-only")
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        return cls(
            tuple(p.name for p in named),
            tuple(p.name for p in named if p.default is p.empty),
            any(p.kind == p.VAR_KEYWORD for p in parameters),
        )


@dataclass(frozen=True, eq=False)
class Imported:
    """A user's function, which is imported where it is called. It is installed if no `sources`."""

    module: str
    function: str
    version: str
    sources: Sources | None

    def __call__(self, /, **arguments: Any) -> Any:
        with self.importable():
            function = self.load()
            if not self.sources and _as_first_imported(self.module, self.function) != self.version:
                raise ImportError(
                    f"this process has another version of {self.module}. "
                    "Install the same everywhere, and restart the workers."
                )
            return function(**arguments)

    def importable(self) -> Any:
        return self.sources.importable() if self.sources else nullcontext()

    def load(self) -> Callable[..., Any]:
        return reduce(_attribute, self.function.split("."), import_module(self.module))  # type: ignore[return-value]


class PluginLoader:
    """With `known` declarations, such as an output folder's, nothing is imported until called."""

    def __init__(self, folder: str | Path = ".", known: Mapping[str, Any] | None = None) -> None:
        self.sources = Sources(Path(folder).expanduser().absolute())
        self.declarations: dict[str, Declaration] = {}
        self._known = known or {}

    def find(self, use: str) -> tuple[Imported, Declaration]:
        try:
            if use not in self.declarations:
                known = self._known.get(use)
                self.declarations[use] = Declaration(*known) if known else self._declare(use)
            declaration = self.declarations[use]
            return self._imported(use, declaration.version), declaration
        except (Exception, SystemExit) as error:
            where = f" It is not in {self.sources.folder} either." * _lacks_module(error, use)
            raise ValueError(f"{use} cannot be imported: {describe_error(error)}{where}") from None

    def fingerprint(self, use: str) -> Fingerprint:
        found = self._imported(use, "")
        if found.sources is None:
            return _installed_fingerprint(found.module, found.function)
        return Fingerprint(self.sources.read, found.module, found.function)

    def _imported(self, use: str, version: str) -> Imported:
        if not re.fullmatch(f"{_NAME}:{_NAME}", use):
            raise ValueError("write it as module:function, such as my_lab:smooth for my_lab.py")
        module, _, function = use.partition(":")
        if module == "__main__" or module.endswith(".py"):
            raise ValueError("name a file's module without .py, such as my_lab for my_lab.py")
        if (name := self.sources.name_for(module)) is None:
            return Imported(module, function, version, None)
        imported_by(self.sources.read, name)  # Reads them, to be sent to the workers.
        return Imported(name, function, version, self.sources)

    def _declare(self, use: str) -> Declaration:
        found = self._imported(use, "")
        with found.importable():
            declaration = Declaration.of(found.load())
        fingerprint = self.fingerprint(use)
        packages = sorted(fingerprint.packages - sys.stdlib_module_names)
        return declaration._replace(version=str(fingerprint), packages=tuple(packages))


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


def _installed_fingerprint(module: str, function: str) -> Fingerprint:
    package = module.partition(".")[0]
    spec = find_spec(package)
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    folder = Path(next(iter(places or ()), None) or "").parent
    fingerprint = Fingerprint(Sources(folder, package).read, module, function, installed=True)
    fingerprint.packages.add(package)
    return fingerprint


@cache
def _as_first_imported(module: str, function: str) -> str:
    return str(_installed_fingerprint(module, function))
