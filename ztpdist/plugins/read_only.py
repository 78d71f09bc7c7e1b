"""A user's functions as their text and an earlier run describe them. Nothing is imported."""

import ast
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NoReturn

from ztpdist.plugins.loader import Declaration, PluginLoader


class ReadOnlyLoader(PluginLoader):
    """The functions that it finds cannot be called.

    Args:
        folder: That of the user's modules.
        stored: What a run learned by importing them.
        as_stored: Whether to take them as they were then, without looking for edits.
    """

    def __init__(
        self, folder: str | Path, stored: Mapping[str, Declaration], as_stored: bool = False
    ) -> None:
        super().__init__(folder)
        self._stored, self._as_stored = stored, as_stored

    def find(self, use: str) -> tuple[Callable[..., NoReturn], Declaration]:
        return _refuse, super().find(use)[1]

    def _declare(self, use: str) -> Declaration:
        stored, found = self._stored.get(use), self.locate(use)
        if stored and self._as_stored:
            return stored
        fingerprint = found.fingerprint()
        if stored and stored.version == str(fingerprint):
            return stored
        if (module := found.reader().read(found.module)) is None:
            raise ModuleNotFoundError(f"No module named {found.module!r}", name=found.module)
        match module.statements.get(found.function):
            case [ast.FunctionDef(decorator_list=[], args=arguments)]:
                return _as_written(arguments).of_version(fingerprint)
        if stored:  # It was edited, so its cells are pending whatever it now asks for.
            return stored._replace(required=(), takes_any=True).of_version(fingerprint)
        raise ValueError(
            "its module has no plain def of that name, so only importing it would show its "
            "arguments. `ztpdist run` does that, and stores them"
        )


def _as_written(arguments: ast.arguments) -> Declaration:
    by_place, by_name = arguments.args, arguments.kwonlyargs
    required = by_place[: len(by_place) - len(arguments.defaults)]
    required += [
        a for a, default in zip(by_name, arguments.kw_defaults, strict=True) if not default
    ]
    return Declaration(
        names=tuple(argument.arg for argument in by_place + by_name),
        required=tuple(argument.arg for argument in required),
        takes_any=arguments.kwarg is not None,
    )


def _refuse(**arguments: object) -> NoReturn:
    raise PermissionError("only `ztpdist run` calls a study's own functions")
