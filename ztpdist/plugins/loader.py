"""Finding a user's `module:function`: in a folder of theirs, or else installed."""

import hashlib
import inspect
import re
import sys
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import dataclass, field
from functools import cache, reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ztpdist.checks import suggest
from ztpdist.plugins.files import checksums, working_folder
from ztpdist.plugins.fingerprints import fingerprint, imported_by
from ztpdist.plugins.sources import Sources

type Function = Callable[..., object]

_NAME = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


class Reference(NamedTuple):
    """A built-in's name or `module:function`, with the files that the function needs."""

    use: str
    files: tuple[str, ...] = ()

    @property
    def is_own(self) -> bool:
        return ":" in self.use

    def __str__(self) -> str:
        return " with ".join([self.use, *self.files])


class Declaration(NamedTuple):
    """All that a study needs to know of a function before it is called. It is stored as a list.

    Attributes:
        names: Its arguments. Those that have no default are `required`.
        takes_any: Whether it takes other keywords too.
        version: Its results are stored under this. A built-in has none.
        packages: The installed packages that it uses.
        defaults: Those of its defaults that are numbers.
    """

    names: tuple[str, ...]
    required: tuple[str, ...]
    takes_any: bool
    version: str = ""
    packages: tuple[str, ...] = ()
    defaults: Mapping[str, float] = {}

    @classmethod
    def of(cls, function: Function) -> Declaration:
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
            defaults={p.name: p.default for p in named if type(p.default) in (int, float)},
        )


@dataclass(eq=False)
class OwnFunction:
    """A user's function, which is imported where it is called.

    Attributes:
        installed: Whether it is installed, and so not among the `sources`.
        files: The checksum of each file that it needs. They are looked for in `places`.
    """

    module: str
    function: str
    sources: Sources
    installed: bool
    files: dict[str, str] = field(default_factory=dict)
    places: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        read = self.reader().read
        # An installed package may be vast, so only the modules that the function reaches are read.
        modules = None if self.installed else imported_by(read, self.module)
        self._code, packages = fingerprint(read, self.module, self.function, modules)
        packages |= {self.module.partition(".")[0]} if self.installed else set()
        self.packages = tuple(sorted(packages - sys.stdlib_module_names))

    @property
    def fingerprint(self) -> str:
        both = repr((self._code, self.files)).encode()
        return hashlib.blake2b(both, digest_size=6).hexdigest() if self.files else self._code

    def __call__(self, /, **arguments: object) -> object:
        with self.loaded() as function:
            if self.installed and _as_first_imported(self.module, self.function) != self._code:
                raise ImportError(
                    f"this process has another version of {self.module}. "
                    "Install the same everywhere, and restart the workers."
                )
            return function(**arguments)

    @contextmanager
    def loaded(self) -> Iterator[Function]:
        """A function that needs files is imported and run in a folder that has copies of them."""
        sources = copy(self.sources)
        if self.files:
            sources.folder = working_folder(sources, self.files, self.places)
        with sources.importable(), chdir(sources.folder) if self.files else nullcontext():
            yield reduce(_attribute, self.function.split("."), import_module(self.module))  # type: ignore[misc, arg-type]

    def reader(self) -> Sources:
        """What reads its modules, installed or not, without importing them."""
        return _installed_sources(self.module) if self.installed else self.sources


class PluginLoader:
    """Imports each function once, to learn what it asks for.

    Args:
        folder: That of the user's modules and files.
        copies: The folder in which a run keeps copies of them.
        stored: The declarations that the last run stored with those copies.
        intact: Whether the copies are still as that run wrote them.
    """

    def __init__(
        self,
        folder: str | Path = ".",
        copies: Path | None = None,
        stored: Mapping[str, Declaration] = {},
        intact: bool = False,
    ) -> None:
        self.sources = Sources(Path(folder).expanduser().absolute())
        self.declarations: dict[Reference, Declaration] = {}
        self._copies, self._stored, self._intact = copies and copies.absolute(), stored, intact
        self._located: dict[Reference, OwnFunction] = {}

    def find(self, reference: Reference) -> tuple[Function, Declaration]:
        use = reference.use
        try:
            if reference not in self.declarations:
                self.declarations[reference] = self._declare(reference)
            return self._function(reference), self.declarations[reference]
        except (Exception, SystemExit) as error:
            where = f" It is not in {self.sources.folder} either." * _lacks_module(error, use)
            raise ValueError(f"{use} cannot be loaded: {describe_error(error)}{where}") from None

    def locate(self, reference: Reference) -> OwnFunction:
        """This only reads files."""
        if reference not in self._located:
            if not re.fullmatch(f"{_NAME}:{_NAME}", reference.use):
                raise ValueError("write it as module:function, such as my_lab:smooth for my_lab.py")
            module, _, function = reference.use.partition(":")
            if module == "__main__" or module.endswith(".py"):
                raise ValueError("name a file's module without .py, such as my_lab for my_lab.py")
            name, files = (
                self.sources.name_for(module),
                checksums(self.sources.folder, reference.files),
            )
            places = tuple(filter(None, [self._copies, self.sources.folder]))
            found = OwnFunction(name or module, function, self.sources, not name, files, places)
            self._located[reference] = found
        return self._located[reference]

    def contents(self) -> dict[str, bytes | Path]:
        """What the declared functions need, by path: each module's text, and each other file."""
        names = [name for found in map(self.locate, self.declarations) for name in found.files]
        return {n: self.sources.folder / n for n in names} | dict(self.sources.modules.values())

    def _function(self, reference: Reference) -> Function:
        return self.locate(reference)

    def _declare(self, reference: Reference) -> Declaration:
        with self.locate(reference).loaded() as function:
            return self._with_version(reference, Declaration.of(function))

    def _with_version(self, reference: Reference, declaration: Declaration) -> Declaration:
        """A function that is unchanged since the last run keeps that run's version.

        Both are fingerprinted now, as another Python or ztpdist may digest the same code otherwise.
        """
        found, stored = self.locate(reference), self._stored.get(str(reference))
        version = found.fingerprint
        if stored and stored.version != version and self._copies and self._intact:
            with suppress(ValueError, SyntaxError):
                then = PluginLoader(self._copies).locate(reference)
                if not then.installed and then.fingerprint == version:
                    version = stored.version
        return declaration._replace(version=version, packages=found.packages)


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


def _attribute(holder: object, name: str) -> object:
    if (found := getattr(holder, name, None)) is None:
        functions = [n for n in dir(holder) if n[0] != "_" and callable(getattr(holder, n))]
        advice = suggest(name, functions[:30]) if functions else ""
        raise ValueError(f"there is no {name!r} in it. {advice}")
    return found


def _installed_sources(module: str) -> Sources:
    package = module.partition(".")[0]
    spec = find_spec(package)
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return Sources(Path(next(iter(places or ()), None) or "").parent, package)


@cache
def _as_first_imported(module: str, function: str) -> str:
    return fingerprint(_installed_sources(module).read, module, function)[0]
