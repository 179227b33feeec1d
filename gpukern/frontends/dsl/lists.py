"""Lists. A kernel has none that can change, but takes one as a tuple where that is the same."""

from __future__ import annotations

import ast

from gpukern.frontends.dsl import elementwise, expressions
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Value, tuple_of

_List = ast.List | ast.ListComp
_READERS = ("len", "sum", "min", "max", "any", "all", "zip", "enumerate", "reversed", "tuple")


def nested(cx: Context, node: _List | ast.Tuple) -> Value:
    """For a list or a tuple that is used once and dropped, with the lists in it."""
    if isinstance(node, ast.ListComp):
        return tuple_of(list(expressions.generated(cx, node)))
    items: list[Value] = []
    for each in node.elts:
        items += [nested(cx, each)] if isinstance(each, _List) else expressions.spread(cx, [each])
    return tuple_of(items)


def iterable(cx: Context, node: ast.expr) -> Value:
    """Evaluates `node` where only its items are taken, so that it may be a list."""
    if isinstance(node, ast.List):
        return tuple_of(expressions.spread(cx, node.elts))
    return nested(cx, node) if isinstance(node, ast.ListComp) else expressions.evaluate(cx, node)


def index(cx: Context, node: ast.expr) -> Value:
    """Evaluates what stands in square brackets. There, a list is an array of positions."""
    if isinstance(node, ast.Tuple) and any(isinstance(each, ast.List) for each in node.elts):
        return tuple_of([index(cx, each) for each in node.elts])
    if isinstance(node, ast.List):
        return elementwise.of_items(cx, nested(cx, node))
    return expressions.evaluate(cx, node)


def is_only_read(cx: Context, node: ast.Assign) -> bool:
    """Whether this assigns a list to a name of which the function takes only items."""
    target, *others = node.targets
    if others or not (isinstance(target, ast.Name) and isinstance(node.value, _List)):
        return False
    return all(
        _takes_items(user, each)
        for user in ast.walk(cx.definition.node)
        for each in ast.iter_child_nodes(user)
        if isinstance(each, ast.Name) and each.id == target.id
    )


def _takes_items(user: ast.AST, name: ast.Name) -> bool:
    match user:
        case ast.Assign():
            are_copies = all(isinstance(each, ast.Tuple | ast.Subscript) for each in user.targets)
            return name is not user.value or are_copies
        case ast.Subscript(ctx=ast.Load()):
            return name is user.value and not isinstance(user.slice, ast.Slice)
        case ast.Compare(ops=[ast.In() | ast.NotIn()]):
            return name is not user.left
        case ast.Call(func=ast.Name(id=called)):
            return called in _READERS
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np" | "numpy" | "math"))):
            return True
    return isinstance(user, ast.For | ast.comprehension | ast.Starred)
