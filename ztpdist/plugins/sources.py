"""A user's modules, read once and imported from memory, so that a worker runs what was read."""

import re
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_loader
from pathlib import Path
from types import ModuleType

from ztpdist.plugins.fingerprints import Module

_ALIAS = "_beside_"

_ONE_AT_A_TIME = threading.RLock()
_imported: dict[tuple[str, Path], dict[str, ModuleType]] = {}


class Sources(MetaPathFinder, SourceLoader):  # type: ignore[misc]
    """The modules read from one folder. With `package`, only those of that installed package.

    Attributes:
        modules: Each module's path within the folder and its text, by its name.
        token: Shared by the copies that reach a worker, so that it imports each module once.
    """

    def __init__(self, folder: Path, package: str | None = None) -> None:
        self.folder, self._package, self.token = folder, package, uuid.uuid4().hex
        self.modules: dict[str, tuple[str, bytes]] = {}
        self._parsed: dict[str, Module | None] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_parsed": {}}

    def name_for(self, module: str) -> str | None:
        """What to import a module of the folder as, so that it hides no installed one."""
        if (path := self._path(module)) is None or not (self.folder / path).is_file():
            return None
        return module if self._is_ours(module) else _ALIAS + module

    def read(self, name: str) -> Module | None:
        if name not in self._parsed:
            path = self._path(name.removeprefix(_ALIAS))
            if path is None or not (name.startswith(_ALIAS) or self._is_ours(name)):
                self._parsed[name] = None
            else:
                file = self.folder / path
                source = file.read_bytes() if file.is_file() else b""
                self._parsed[name] = Module(name, path, source)
                self.modules[name] = path, source
        return self._parsed[name]

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Lets these modules be imported under their own names, which child processes need.

        The caller may have imported another version of one. That is put back afterwards.
        """
        ours = _imported.setdefault((self.token, self.folder), {})
        with _ONE_AT_A_TIME:
            theirs = self._unimport()
            sys.modules.update(ours)
            sys.meta_path.insert(0, self)
            sys.path.append(str(self.folder))  # Last, for what only running the code reveals.
            try:
                yield
            finally:
                ours.update(self._unimport())
                sys.modules.update(theirs)
                sys.meta_path.remove(self)
                with suppress(ValueError):
                    del sys.path[-1 - sys.path[::-1].index(str(self.folder))]

    def _unimport(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in self.modules if name in sys.modules}

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self.modules else None

    def get_filename(self, fullname: str | None = None) -> str:
        return str(self.folder / self.modules[str(fullname)][0])

    def get_data(self, path: str) -> bytes:
        held = {str(self.folder / name): source for name, source in self.modules.values()}
        return held[path] if path in held else Path(path).read_bytes()

    def _path(self, name: str) -> str | None:
        stem = name.replace(".", "/")
        for start in (stem, *(f"{inner.name}/{stem}" for inner in self._added_to_path())):
            for path in (f"{start}/__init__.py", f"{start}.py"):
                if (self.folder / path).is_file():
                    return path
        return f"{stem}/__init__.py" if (self.folder / stem).is_dir() else None

    def _added_to_path(self) -> list[Path]:
        """The folders in this one, such as src, that a module may have put on `sys.path`."""
        text = b"".join(source for _, source in self.modules.values() if b"sys.path" in source)
        quoted = re.findall(r"""['"/]([\w-]+)/?['"]""", text.decode(errors="ignore"))
        return [self.folder / name for name in quoted if (self.folder / name).is_dir()]

    def _is_ours(self, name: str) -> bool:
        top = name.partition(".")[0]
        if self._package is not None:
            return top == self._package
        own = {path.resolve() for path in (self.folder, *self._added_to_path())}
        elsewhere = [path for path in sys.path if Path(path).resolve() not in own]
        installed = PathFinder.find_spec(top, elsewhere)
        if not (installed or (self.folder / (self._path(top) or "")).is_file()):
            with suppress(ValueError):  # A bare folder may be the clone of an editable install.
                installed = find_spec(top)
        is_real = top in (*sys.stdlib_module_names, "ztpdist") or (installed and installed.origin)
        return not is_real
