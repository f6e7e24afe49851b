"""Python source as plain values, without its comments, docstrings, formatting and functions' type hints."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name
from itertools import groupby
from typing import NamedTuple

# Fields of syntax nodes that do not change what code computes.
_IGNORED = {"ctx", "kind", "type_comment", "returns", "simple"}
_NEVER_TRUE = {"__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING"}


class Import(NamedTuple):
    """One name that an import statement binds. `from a.b import c as d` gives ("d", "a.b", "c")."""

    name: str
    module: str
    attribute: str | None


def statements(source: bytes | str, filename: str = "<source>") -> list[ast.stmt]:
    """Parses a module, and returns the top-level statements that take effect when it is imported."""
    return [node for node in ast.parse(source, filename).body if not (_is_inert(node) or _is_skipped(node))]


def imports(node: ast.AST, package: str) -> Iterator[Import]:
    """Yields every import within a node. Relative ones are resolved against `package`."""
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            for alias in each.names:
                top = alias.name.partition(".")[0]
                if not alias.asname and top != alias.name:  # `import a.b` binds `a`
                    yield Import(top, top, None)
                yield Import(alias.asname or top, alias.name, None)
        elif isinstance(each, ast.ImportFrom):
            try:
                module = resolve_name("." * each.level + (each.module or ""), package)
            except ImportError:  # it reaches above the package, and will fail if it is ever run
                continue
            yield from (Import(alias.asname or alias.name, module, alias.name) for alias in each.names)


def canonical(node: object) -> object:
    """Returns a syntax tree as nested lists and dicts, which are the same under every version of Python.

    Newer versions add fields to nodes, such as `type_params`, and split f-strings differently. Empty fields are
    therefore left out, and neighbouring pieces of an f-string are joined.
    """
    if isinstance(node, list):
        return [canonical(each) for each in node if not _is_inert(each)]
    if isinstance(node, ast.Constant):
        return [type(node.value).__name__, ascii(node.value)]
    if isinstance(node, ast.JoinedStr):
        return ["f-string", *_pieces(node)]
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.AST):
        fields = {name: canonical(value) for name, value in ast.iter_fields(node) if name not in _IGNORED}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    return node


def names_read(node: ast.AST) -> set[str]:
    """Returns the names that a node mentions outside its functions' type hints."""
    if isinstance(node, ast.Name):
        return {node.id}
    hint = getattr(node, "returns", None)
    children = [] if isinstance(node, ast.arg) else ast.iter_child_nodes(node)
    return {name for child in children if child is not hint for name in names_read(child)}


def names_bound(node: ast.AST) -> set[str]:
    """Returns the global names that a top-level statement defines or assigns to."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in names_bound(child)}


def names_changed(node: ast.AST) -> set[str]:
    """Returns the names whose objects a node may change, as in `a.b = 1`, `a[0] = 1`, `a.update()` or `global a`."""
    names: set[str] = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Global):
            names.update(each.names)
        elif isinstance(each, ast.Attribute | ast.Subscript) and not isinstance(each.ctx, ast.Load):
            names |= names_read(each.value)
        elif isinstance(each, ast.Expr) and isinstance(each.value, ast.Call):  # called only for its effect
            names |= names_read(each.value.func)
    return names


def _pieces(node: ast.JoinedStr) -> Iterator[object]:
    """Yields the parts of an f-string in canonical form, with neighbouring texts joined."""
    for is_text, group in groupby(node.values, lambda value: isinstance(value, ast.Constant)):
        pieces = list(group)
        if not is_text:
            yield from map(canonical, pieces)
        elif text := "".join(str(piece.value) for piece in pieces if isinstance(piece, ast.Constant)):
            yield text


def _is_inert(node: object) -> bool:
    """Whether a statement does nothing: a docstring, `pass` or `...`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_skipped(node: ast.stmt) -> bool:
    """Whether a statement is a block that only a script or a type checker enters."""
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in _NEVER_TRUE
