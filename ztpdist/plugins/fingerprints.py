"""A function's version: a digest of its code, and of whatever it uses in the user's own modules.

Comments, docstrings, layout and unrelated definitions do not count. In doubt, a statement does.
"""

import ast
import hashlib
import symtable
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import resolve_name
from typing import NamedTuple

Chain = tuple[str, ...]
"""A dotted name, such as `helpers.smooth`, in pieces. The empty one is a whole module."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)
_MUTABLE = (ast.Call, ast.Dict, ast.List, ast.Set, ast.comprehension)
_AS_A_SCRIPT = ("__name__ == '__main__'", "'__main__' == __name__")
_REACH_ANYTHING = {"globals", "eval", "exec"}
_ON_IMPORT, _EFFECTS = "", "!"


class Import(NamedTuple):
    """It loads the module `loads`, and binds `name` to `chain` within `module`."""

    name: str
    module: str
    chain: Chain
    loads: str


class Effect(NamedTuple):
    """A statement, and the parts of it that run on import and may alter what they can reach."""

    statement: ast.stmt
    running: list[ast.expr]


class Module:
    """A module's statements, by the names that they give a value or alter.

    `state` has the names of what can be altered in place, such as a table or an object.
    """

    def __init__(self, name: str, path: str, source: bytes) -> None:
        self._package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imports: list[Import] = []
        self.effects: list[Effect] = []
        self.state: set[str] = set()
        self.text, self.references = cache(ast.unparse), cache(lambda s: [*self._references(s)])
        self.tree = _without_docstrings(ast.parse(source, path))
        for statement in _when_imported(self.tree.body):
            if not isinstance(statement, _DEFINITIONS):
                self.imports += self.imports_in(statement)
            altered = self._altered_by(statement)
            for root in altered:
                self.statements[root].append(statement)
            self.state |= altered - {_ON_IMPORT} if _holds_state(statement) else set()
            for node in ast.walk(statement):
                self.state.update(node.names if isinstance(node, ast.Global) else ())
            if running := _running(statement):
                self.effects.append(Effect(statement, running))

    def _references(self, statement: ast.AST) -> Iterator[tuple[str, Chain]]:
        """Each is in another module that the statement imports, or with "" in this one."""
        names, imports = _global_names(statement), list(self.imports_in(statement))
        for chain in dict.fromkeys(_chains(statement)):
            if chain[0] in names & _REACH_ANYTHING or chain == ("sys", "modules"):
                yield "", ()
            if chain[0] in names:
                yield "", chain
            for found in imports:
                if found.name == chain[0]:
                    yield found.module, (*found.chain, *chain[1:])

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
            return {statement.name}
        if not isinstance(statement, _ASSIGNMENTS):
            return {_ON_IMPORT}
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = {chain[0] for target in targets for chain in _chains(target)}
        return {_ON_IMPORT} if names & {found.name for found in self.imports} else names


class Fingerprint:
    """`read` gives a module of the user's by name, and None for any other.

    An `installed` package may be vast, so only its modules that the function reaches are read.
    """

    def __init__(
        self,
        read: Callable[[str], Module | None],
        module: str,
        function: str,
        installed: bool = False,
    ) -> None:
        used = _Reach(read, module)
        used.visit(module, tuple(function.split(".")))
        # What runs on import counts too, if it can get at something that the function reads.
        left = []
        for name, found in (used.modules if installed else imported_by(read, module)).items():
            for statement, running in found.effects if used.state else ():
                reach = _Reach(read, module, on_import=False)
                for part in running:
                    reach.follow(name, found, part)
                left.append((name, found, statement, reach.state))
        while touching := [effect for effect in left if effect[-1] & used.state]:
            left = [effect for effect in left if effect not in touching]
            for name, found, statement, _ in touching:
                used.add(name, found, _EFFECTS, [statement])
        self._texts, self.packages = used.texts, used.packages

    def __str__(self) -> str:
        used = sorted(item for item in self._texts.items() if item[1])
        return hashlib.blake2b(repr(used).encode(), digest_size=6).hexdigest()


def imported_by(read: Callable[[str], Module | None], name: str) -> dict[str, Module]:
    """A module, and all the user's others that it may load."""
    left, found = [name], dict[str, Module | None]()
    while left:
        if (name := left.pop()) and name not in found:
            module = found[name] = read(name)
            left.append(name.rpartition(".")[0])
            left += (own.loads for own in module.imports_in(module.tree)) if module else ()
    return {name: module for name, module in found.items() if module}


class _Reach:
    """All that some code can get at, in the user's modules."""

    def __init__(
        self, read: Callable[[str], Module | None], home: str, on_import: bool = True
    ) -> None:
        self._read, self._home, self._always = read, home, {_ON_IMPORT} if on_import else set()
        self._seen: set[tuple[str, Chain]] = set()
        self.texts: dict[tuple[str, str], list[str]] = {}
        self.packages: set[str] = set()
        self.modules: dict[str, Module] = {}
        self.state: set[tuple[str, str]] = set()

    def visit(self, name: str, chain: Chain) -> None:
        if (name, chain) in self._seen or len(chain) > 20:
            return
        self._seen.add((name, chain))
        if (module := self._read(name)) is None:
            self.packages.add(name.partition(".")[0])
            return
        self.modules[name] = module
        if chain and self._read(f"{name}.{chain[0]}"):
            self.visit(f"{name}.{chain[0]}", chain[1:])
        everything = {*module.statements, *(found.name for found in module.imports)}
        for root in {*self._always, *(chain[:1] or everything)}:
            imports = [found for found in module.imports if found.name == root]
            self.state |= {(name, root)} if root in module.state else set()
            if (place := self._place(name, root)) not in self.texts:
                self.add(name, module, root, module.statements.get(root, []))
                self.texts[place] += (found.loads for found in imports)
            for found in imports:
                self.visit(found.module, (*found.chain, *chain[1:]) if root != "*" else ())
        for found in module.imports:
            if found.name == "*":
                self.visit(found.module, chain)

    def add(self, name: str, module: Module, root: str, statements: list[ast.stmt]) -> None:
        self.texts.setdefault(self._place(name, root), []).extend(map(module.text, statements))
        for statement in statements:
            self.follow(name, module, statement)

    def _place(self, name: str, root: str) -> tuple[str, str]:
        return "" if name == self._home else name, root

    def follow(self, name: str, module: Module, statement: ast.AST) -> None:
        for other, chain in module.references(statement):
            self.visit(other or name, chain)


def _when_imported(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) in _AS_A_SCRIPT:
            yield from statement.orelse
        else:
            yield statement


def _running(statement: ast.stmt) -> list[ast.expr]:
    """What it calls, is decorated with or derived from, and the items and attributes it sets."""
    if isinstance(statement, ast.ClassDef):
        keywords = (keyword.value for keyword in statement.keywords)
        return [*statement.decorator_list, *statement.bases, *keywords]
    if isinstance(statement, _DEFINITIONS):
        return statement.decorator_list
    return [
        node
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
        or (isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load))
    ]


def _holds_state(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.ClassDef):
        return any(map(_holds_state, statement.body))
    if isinstance(statement, _DEFINITIONS):
        return False
    return any(isinstance(node, _MUTABLE) for node in ast.walk(statement))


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


def _global_names(statement: ast.AST) -> set[str]:
    tables, names = [symtable.symtable(ast.unparse(statement), "", "exec")], set()
    while tables:
        table = tables.pop()
        symbols = (s for s in table.get_symbols() if s.is_referenced() or s.is_declared_global())
        names |= {symbol.get_name() for symbol in symbols if symbol.is_global()}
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
