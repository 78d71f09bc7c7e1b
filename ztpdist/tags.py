"""The names under which classes are stored. A class may move or be renamed, but not its tag."""

import pkgutil
from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

T = TypeVar("T", bound=type)

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
_PACKAGES_WITH_TAGS = ("results", "data", "model", "estimators")


def stored_as(tag: str) -> Callable[[T], T]:
    """Let the fields of a dataclass or named tuple, or the members of an enum, be stored.

    Opening a store calls the class with whatever the store holds, so it must be a plain value. A
    field that is added after a release needs a default, and any other change needs a migration.
    """

    def register(kind: T) -> T:
        if _CLASSES.setdefault(tag, kind).__qualname__ != kind.__qualname__:
            raise TypeError(f"{kind.__name__} and {_CLASSES[tag].__name__} share the tag {tag!r}.")
        _CLASSES[tag], _TAGS[kind] = kind, tag
        return kind

    return register


def tag_of(kind: type) -> str | None:
    """A subclass does not inherit its parent's."""
    return _TAGS.get(kind)


def tagged_class(tag: str) -> type:
    """Our own modules are imported until one defines it. A store never says which to import."""
    modules = (
        module.name
        for name in _PACKAGES_WITH_TAGS
        for module in pkgutil.walk_packages(
            import_module(f"ztpdist.{name}").__path__, f"ztpdist.{name}."
        )
    )
    while tag not in _CLASSES:
        if (module := next(modules, None)) is None:
            raise ValueError(f"it holds a {tag!r}, which this ztpdist does not know")
        import_module(module)
    return _CLASSES[tag]
