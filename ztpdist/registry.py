"""Tables of built-in parts. A name is looked up once, here, and becomes an object."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from typing import TypeVar

from ztpdist.checks import check_choice

T = TypeVar("T")


class Registry(Mapping[str, T]):
    """Whatever the modules of `package` add, so that a new entry is one new file there."""

    def __init__(self, kind: str, package: str) -> None:
        self.kind, self._package = kind, package
        self._added: dict[str, T] = {}

    def add(self, name: str, entry: T) -> T:
        self._added[name] = entry
        return entry

    @cached_property
    def _entries(self) -> dict[str, T]:
        for module in pkgutil.iter_modules(getattr(import_module(self._package), "__path__", [])):
            if not module.ispkg:
                import_module(f"{self._package}.{module.name}")
        return self._added

    def __getitem__(self, name: str) -> T:
        return self._entries[check_choice(self.kind, name, self._entries)]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
