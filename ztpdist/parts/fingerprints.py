"""A function's version: a digest of its code, and of whatever it uses in the user's own modules.

Comments, docstrings, layout and unrelated definitions do not count. In doubt, a statement does.
"""

from __future__ import annotations

import ast
import hashlib
import symtable
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from typing import NamedTuple

Chain = tuple[str, ...]
"""A dotted name, such as `helpers.smooth`, in pieces. The empty one is a whole module."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)
_REACH_ANYTHING = {"globals", "eval", "exec"}
_ON_IMPORT = ""


class Import(NamedTuple):
    """It loads the module `loads`, and binds `name` to `chain` within `module`."""

    name: str
    module: str
    chain: Chain
    loads: str


class Module:
    """A module's statements, by the names that they give a value or alter."""

    def __init__(self, name: str, path: str, source: bytes) -> None:
        self._package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imports: list[Import] = []
        self.tree = _without_docstrings(ast.parse(source, path))
        for statement in self.tree.body:
            if isinstance(statement, ast.If) and "'__main__'" in ast.unparse(statement.test):
                continue
            if not isinstance(statement, _DEFINITIONS):
                self.imports += self.imports_in(statement)
            for altered in self._altered_by(statement):
                self.statements[altered].append(statement)

    def imports_in(self, tree: ast.AST) -> Iterator[Import]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    bound = alias.name if alias.asname else alias.name.partition(".")[0]
                    yield Import(alias.asname or bound, bound, (), alias.name)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # Importing the module will report it.
                    module = resolve_name("." * node.level + (node.module or ""), self._package)
                    for alias in node.names:
                        name = alias.asname or alias.name
                        yield Import(name, module, (alias.name,), f"{module}.{alias.name}")

    def _altered_by(self, statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return set()
        if isinstance(statement, _DEFINITIONS):
            return {statement.name, *self._registers_with(statement.decorator_list)}
        if not isinstance(statement, _ASSIGNMENTS):
            return {_ON_IMPORT}
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = {chain[0] for target in targets for chain in _chains(target)}
        return {_ON_IMPORT} if names & {found.name for found in self.imports} else names

    def _registers_with(self, decorators: list[ast.expr]) -> Iterator[str]:
        """A decorator may file a function away: `@table.add`, or `@add` with a table it uses."""
        for root, *rest in (chain for node in decorators for chain in _chains(node)):
            if rest and root in self.statements:
                yield root
            for definition in list(self.statements.get(root, ())):
                for name in _global_names(definition):
                    if any(isinstance(s, _ASSIGNMENTS) for s in self.statements.get(name, ())):
                        yield name


class Fingerprint:
    """`read` gives a module of the user's by name, and None for any other."""

    def __init__(self, read: Callable[[str], Module | None], module: str, function: str) -> None:
        self._read, self._home = read, module
        self._seen: set[tuple[str, Chain]] = set()
        self._texts: dict[tuple[str, str], list[str]] = {}
        self.packages: set[str] = set()
        self._visit(module, tuple(function.split(".")))

    def __str__(self) -> str:
        used = sorted(item for item in self._texts.items() if item[1])
        return hashlib.blake2b(repr(used).encode(), digest_size=6).hexdigest()

    def _visit(self, name: str, chain: Chain) -> None:
        if (name, chain) in self._seen or len(chain) > 20:
            return
        self._seen.add((name, chain))
        if (module := self._read(name)) is None:
            self.packages.add(name.partition(".")[0])
            return
        if chain and self._read(f"{name}.{chain[0]}"):
            self._visit(f"{name}.{chain[0]}", chain[1:])
        everything = {*module.statements, *(found.name for found in module.imports)}
        for root in {_ON_IMPORT, *(chain[:1] or everything)}:
            imports = [found for found in module.imports if found.name == root]
            statements = module.statements.get(root, [])
            place = ("" if name == self._home else name, root)
            if place not in self._texts:
                self._texts[place] = [*map(ast.unparse, statements), *(i.loads for i in imports)]
                for statement in statements:
                    self._follow(name, module, statement)
            for found in imports:
                self._visit(found.module, (*found.chain, *chain[1:]) if root != "*" else ())
        for found in module.imports:
            if found.name == "*":
                self._visit(found.module, chain)

    def _follow(self, name: str, module: Module, statement: ast.stmt) -> None:
        names, imports = _global_names(statement), list(module.imports_in(statement))
        if names & _REACH_ANYTHING:
            self._visit(name, ())
        for chain in _chains(statement):
            if chain[0] in names:
                self._visit(name, chain)
            for found in imports:
                if found.name == chain[0]:
                    self._visit(found.module, (*found.chain, *chain[1:]))


def _chains(node: ast.AST) -> Iterator[Chain]:
    inner, attributes = node, []
    while isinstance(inner, ast.Attribute):
        attributes.append(inner.attr)
        inner = inner.value
    if isinstance(inner, ast.Name):
        yield inner.id, *reversed(attributes)
    else:
        for child in ast.iter_child_nodes(inner):
            yield from _chains(child)


def _global_names(statement: ast.stmt) -> set[str]:
    tables, names = [symtable.symtable(ast.unparse(statement), "", "exec")], set()
    while tables:
        table = tables.pop()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
        tables += table.get_children()
    return names


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)):
            kept = [
                statement
                for statement in node.body
                if not (
                    isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                )
            ]
            node.body = kept or ([] if node is tree else [ast.Pass()])
    return tree
