"""Finds the writes in a module's source, by SQL or by the ORM, and the table of each."""

import ast
import re
from collections.abc import Iterator

from tortoise import Model

from storage import models

MODELS = {
    name: model
    for name, model in vars(models).items()
    if isinstance(model, type) and issubclass(model, Model)
}
TABLES = {
    name: {kind.Meta.table for kind in MODELS.values() if issubclass(kind, model) and not kind._meta.abstract}
    for name, model in MODELS.items()
}
"""By a model's name. An abstract one stands for all that derive from it."""
UNKNOWN = "?"
STATEMENT = re.compile(
    r'\b(?:(?:INSERT|REPLACE) (?:OR \w+ )?INTO|DELETE FROM|(?<!DO )(?<!FOR )UPDATE) "?(\w*)'
)
BY_THE_ORM = {"create", "bulk_create", "update_or_create", "save", "update", "delete"}
"""The methods of `Transaction` that take a model, a row or a query. `tests/test_writes.py` allows no other way."""

Function = ast.FunctionDef | ast.AsyncFunctionDef


def writes_in(tree: ast.Module, returns: dict[str, set[str]]) -> Iterator[tuple[int, str]]:
    """Each line and table. What may be a write, to a table that the source does not show, is `UNKNOWN`."""
    parents = {child: parent for parent in ast.walk(tree) for child in ast.iter_child_nodes(parent)}

    def tables_of(node: ast.AST, seen: frozenset[ast.AST] = frozenset()) -> set[str]:
        """Follows an expression back to a model's name, an annotation, or a function's result."""
        match node:
            case _ if node in seen:
                return set()
            case ast.Name(id=name) if name in TABLES:
                return TABLES[name]
            case ast.Name(id=name):
                scope, found = node, set()
                while not found and (scope := parents.get(scope)):
                    for source in _bindings(name, scope) if isinstance(scope, Function) else ():
                        found |= (
                            _named_in(source) if isinstance(source, str) else tables_of(source, seen | {node})
                        )
                return found
            case ast.Call(func=ast.Attribute(value=ast.Name(id="sql" | "tx")), args=[model, *_]):
                return tables_of(model, seen)
            case ast.Call(func=ast.Name(id=name), args=arguments) if name not in TABLES:
                # A generic function, such as `type`, has the table of its argument.
                return returns.get(name) or (tables_of(arguments[0], seen) if arguments else set())
            case ast.Call(func=ast.Attribute(value=receiver, attr=name)):
                return tables_of(receiver, seen) or returns.get(name, set())
            case ast.Call(func=inner) | ast.Await(value=inner) | ast.Subscript(value=inner):
                return tables_of(inner, seen)
            case ast.BoolOp(values=options):
                return set().union(*(tables_of(option, seen) for option in options))
        return set()

    for node, parent in parents.items():
        call = parent if isinstance(parent, ast.Call) and parent.func is node else None
        match node:
            case ast.Constant(value=str(text)) if not isinstance(parent, ast.Expr):
                yield from ((node.lineno, table or UNKNOWN) for table in STATEMENT.findall(text))
            case ast.Attribute(value=ast.Name(id="tx"), attr="insert"):
                yield node.lineno, getattr(call and call.args[0], "value", UNKNOWN)
            case ast.Attribute(value=ast.Name(id="tx" | "Transaction"), attr=name) if name in BY_THE_ORM:
                # Uncalled, it is the first argument of `bind`.
                target = getattr(parent, "args", [])[0 if call else 1 :]
                tables = tables_of(target[0]) if target else set()
                yield from ((node.lineno, table) for table in tables or [UNKNOWN])


def tables_returned(trees: list[ast.Module]) -> dict[str, set[str]]:
    """By a function's name: the tables whose models its result's annotation names."""
    returns: dict[str, set[str]] = {}
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, Function) and node.returns:
            returns.setdefault(node.name, set()).update(_named_in(ast.unparse(node.returns)))
    return returns


def _bindings(name: str, function: Function) -> Iterator[ast.AST | str]:
    """The expressions that a name is given, and the text of its annotations."""
    for node in ast.walk(function):
        match node:
            case ast.arg(arg=bound, annotation=kind) | ast.AnnAssign(ast.Name(id=bound), kind) if kind:
                if bound == name:
                    yield ast.unparse(kind)
            case ast.Assign([target], value) | ast.NamedExpr(target, value) | ast.For(target, value):
                targets = getattr(target, "elts", [target])
                values = (
                    value.elts
                    if isinstance(value, ast.Tuple) and len(targets) > 1
                    else [value] * len(targets)
                )
                yield from (v for t, v in zip(targets, values, strict=False) if getattr(t, "id", "") == name)


def _named_in(annotation: str) -> set[str]:
    return {table for word in re.findall(r"\w+", annotation) for table in TABLES.get(word, ())}
