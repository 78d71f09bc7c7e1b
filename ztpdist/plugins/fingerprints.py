"""A function's fingerprint: a digest of its code, and of whatever it uses in the user's modules.

Comments, docstrings, layout and unrelated definitions do not count. Nothing is imported.
"""

import ast
import hashlib
import symtable
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name

type Reader = Callable[[str], Module | None]
"""Gives a module of the user's by its name, and None for any other module."""
type Global = tuple[str, str]
"""A module, and a name at its top level. The name "" stands for its statements that set none."""

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MUTABLE = (ast.Call, ast.Dict, ast.List, ast.Set, ast.comprehension)
_AS_A_SCRIPT = ("__name__ == '__main__'", "'__main__' == __name__")
_REACH_ANYTHING = ("globals", "eval", "exec", "sys.modules")
_LONGEST_NAME = 20  # Modules that import each other's names could lengthen one for ever.


class Module:
    """A parsed module.

    Attributes:
        statements: Those at the top level, by each name that they set or alter.
        imports: The dotted names that an imported name may stand for.
        loads: The modules that its imports may load, by the name that they bind.
        effects: Each statement that runs code on import, with the parts of it that run.
        mutable: The names of what can be altered in place, such as a table or an object.
    """

    def __init__(self, name: str, path: str, source: bytes) -> None:
        self.name = name
        self.statements: dict[str, list[ast.stmt]] = defaultdict(list)
        self.imports: dict[str, list[str]] = defaultdict(list)
        self.loads: dict[str, list[str]] = defaultdict(list)
        self.effects: list[tuple[ast.stmt, list[ast.expr]]] = []
        self.mutable: set[str] = set()
        package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
        for statement in _run_on_import(_without_docstrings(ast.parse(source, path))):
            for bound, target, loaded in _imports(statement, package):
                self.imports[bound].append(target)
                self.loads["" if isinstance(statement, _DEFINITIONS) else bound].append(loaded)
            names = self._set_by(statement)
            for root in names:
                self.statements[root].append(statement)
            if _holds_state(statement):
                self.mutable |= names - {""}
            for node in ast.walk(statement):
                self.mutable.update(node.names if isinstance(node, ast.Global) else ())
            if running := _running(statement):
                self.effects.append((statement, running))

    def uses(self, code: ast.AST) -> Iterator[str]:
        """The dotted names that some of its code refers to, each beginning with this module's."""
        outer = _global_names(code) | self.imports.keys()
        for dotted in _dotted_names(code):
            if dotted.partition(".")[0] in outer:
                yield self.name if dotted in _REACH_ANYTHING else f"{self.name}.{dotted}"

    def _set_by(self, statement: ast.stmt) -> set[str]:
        match statement:
            case ast.Import() | ast.ImportFrom():
                return set()
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                return {name}
            case ast.Assign(targets=targets):
                target: ast.expr = ast.Tuple(targets)
            case ast.AugAssign(target) | ast.AnnAssign(target):
                pass
            case _:
                return {""}
        names = {dotted.partition(".")[0] for dotted in _dotted_names(target)}
        return {""} if names & self.imports.keys() else names


def fingerprint(
    read: Reader, module: str, function: str, modules: Iterable[Module] | None = None
) -> tuple[str, set[str]]:
    """The digest of `function` in `module`, and the other packages that it uses.

    `modules` are those whose code runs on import. By default, only those that it reaches count.
    """
    used = _reach(read, [f"{module}.{function}"], loose=True)
    if modules is None:
        modules = filter(None, map(read, sorted({name for name, _ in used})))
    waiting = [
        (found, statement, _state(read, _reach(read, found.uses(ast.Tuple(running)))))
        for found in modules
        for statement, running in found.effects
    ]
    texts: dict[Global, list[str]] = defaultdict(list)
    # What runs on import counts if it can get at something mutable that the function reads.
    while touching := [effect for effect in waiting if effect[-1] & used]:
        waiting = [effect for effect in waiting if effect not in touching]
        for found, statement, _ in touching:
            texts[found.name, "!"].append(ast.unparse(statement))
            used |= _reach(read, found.uses(statement), loose=True)
    for name, root in used:
        if source := read(name):
            texts[name, root] = [*map(ast.unparse, source.statements.get(root, []))]
            texts[name, root] += source.loads.get(root, []) if root else []
    listed = sorted((("" if n == module else n, root), t) for (n, root), t in texts.items() if t)
    digest = hashlib.blake2b(repr(listed).encode(), digest_size=6).hexdigest()
    return digest, {name for name, _ in used if read(name) is None}


def imported_by(read: Reader, name: str) -> list[Module]:
    """A module, and all the user's others that it may load."""
    left, found = [name], dict[str, Module | None]()
    while left:
        if (name := left.pop()) and name not in found:
            module = found[name] = read(name)
            left.append(name.rpartition(".")[0])
            left += (n for names in module.loads.values() for n in names) if module else ()
    return [module for module in found.values() if module]


def _reach(read: Reader, names: Iterable[str], loose: bool = False) -> set[Global]:
    """All that these dotted names lead to. With `loose`, also statements that set no name."""
    left, seen, found = list(names), set[str](), set[Global]()
    while left:
        if (dotted := left.pop()) in seen or dotted.count(".") > _LONGEST_NAME:
            continue
        seen.add(dotted)
        parts = dotted.split(".")
        for cut in range(1, len(parts) + 1):  # A package, and then any modules within it.
            name, rest = ".".join(parts[:cut]), parts[cut:]
            if (module := read(name)) is None:
                found |= {(name, "")} if cut == 1 else set()
                break
            left += (".".join([star, *rest]) for star in module.imports.get("*", ()))
            for root in {*(rest[:1] or [*module.statements, *module.imports]), *[""] * loose}:
                left += (".".join([target, *rest[1:]]) for target in module.imports.get(root, ()))
                if (name, root) not in found:
                    found.add((name, root))
                    left += (
                        n for code in module.statements.get(root, ()) for n in module.uses(code)
                    )
    return found


def _state(read: Reader, reached: set[Global]) -> set[Global]:
    return {(name, root) for name, root in reached if (m := read(name)) and root in m.mutable}


def _imports(code: ast.AST, package: str) -> Iterator[tuple[str, str, str]]:
    """For each import, the name that it binds, what that stands for, and what it may load."""
    for node in ast.walk(code):
        if isinstance(node, ast.Import):
            for alias in node.names:
                target = alias.name if alias.asname else alias.name.partition(".")[0]
                yield alias.asname or target, target, alias.name
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # Importing the module will report it.
                module = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    loaded = f"{module}.{alias.name}"
                    yield alias.asname or alias.name, loaded.removesuffix(".*"), loaded


def _run_on_import(tree: ast.Module) -> Iterator[ast.stmt]:
    for statement in tree.body:
        if isinstance(statement, ast.If) and ast.unparse(statement.test) in _AS_A_SCRIPT:
            yield from statement.orelse
        else:
            yield statement


def _running(statement: ast.stmt) -> list[ast.expr]:
    """What it calls, is decorated with or derived from, and the items and attributes it sets."""
    if isinstance(statement, ast.ClassDef):
        return [*statement.decorator_list, *statement.bases, *(k.value for k in statement.keywords)]
    if isinstance(statement, _DEFINITIONS):
        return statement.decorator_list
    return [
        node
        for node in ast.walk(statement)
        if isinstance(node, ast.Call)
        or (isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load))
    ]


def _holds_state(statement: ast.stmt) -> bool:
    if isinstance(statement, _DEFINITIONS):
        return isinstance(statement, ast.ClassDef) and any(map(_holds_state, statement.body))
    return any(isinstance(node, _MUTABLE) for node in ast.walk(statement))


def _dotted_names(node: ast.AST) -> Iterator[str]:
    inner = node
    while isinstance(inner, ast.Attribute):
        inner = inner.value
    if isinstance(inner, ast.Name):
        yield ast.unparse(node)
    else:
        for child in ast.iter_child_nodes(inner):
            yield from _dotted_names(child)


def _global_names(code: ast.AST) -> set[str]:
    tables, names = [symtable.symtable(ast.unparse(code), "", "exec")], set[str]()
    for table in tables:
        symbols = (s for s in table.get_symbols() if s.is_referenced() or s.is_declared_global())
        names |= {symbol.get_name() for symbol in symbols if symbol.is_global()}
        tables += table.get_children()
    return names


def _without_docstrings(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)):
            kept = [statement for statement in node.body if not _is_constant(statement)]
            node.body = kept or ([] if node is tree else [ast.Pass()])
    return tree


def _is_constant(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
