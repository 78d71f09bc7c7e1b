"""A user's functions as their text and an earlier run describe them. Nothing is imported."""

import ast
from contextlib import suppress
from typing import NoReturn

from ztpdist.plugins.loader import Declaration, Function, PluginLoader, Reference


class ReadOnlyLoader(PluginLoader):
    """Finds the functions as they are now. They cannot be called."""

    def _function(self, reference: Reference) -> Function:
        return _refuse

    def _declare(self, reference: Reference) -> Declaration:
        stored, found = self._stored.get(str(reference)), self.locate(reference)
        if stored and self._with_version(reference, stored).version == stored.version:
            return stored
        if (module := found.reader().read(found.module)) is None:
            raise ModuleNotFoundError(f"No module named {found.module!r}", name=found.module)
        match module.statements.get(found.function):
            case [ast.FunctionDef(decorator_list=[], args=arguments)]:
                return self._with_version(reference, _as_written(arguments))
        if stored:  # It was edited, so its cells are pending whatever it now asks for.
            return self._with_version(reference, stored._replace(required=(), takes_any=True))
        raise ValueError(
            "its module has no plain def of that name, so only importing it would show its "
            "arguments. `ztpdist run` does that, and stores them"
        )


class StoredLoader(ReadOnlyLoader):
    """Finds the functions as the last run did, without looking for edits."""

    def _declare(self, reference: Reference) -> Declaration:
        return self._stored.get(str(reference)) or super()._declare(reference)


def _as_written(arguments: ast.arguments) -> Declaration:
    lacking = [None] * (len(arguments.args) - len(arguments.defaults))
    names = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
    defaults = dict(
        zip(names, [*lacking, *arguments.defaults, *arguments.kw_defaults], strict=True)
    )
    numbers = {}
    for name, default in defaults.items():
        with suppress(ValueError):
            if default and type(value := ast.literal_eval(default)) in (int, float):
                numbers[name] = value
    required = tuple(name for name, default in defaults.items() if default is None)
    return Declaration(tuple(names), required, arguments.kwarg is not None, defaults=numbers)


def _refuse(**arguments: object) -> NoReturn:
    raise PermissionError("only `ztpdist run` calls a study's own functions")
