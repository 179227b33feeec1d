"""Functions and lambdas that are defined inside a kernel.

Each takes the variables that it reads as further arguments, which is known as lambda lifting. It
gets their values where it is defined, so they must not be assigned again while it can be called.
"""

from __future__ import annotations

import ast

from gpukern.frontends.dsl import expressions, source, targets
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Closure, Value


def make(cx: Context, node: source.FunctionNode, is_argument: bool = False) -> Value:
    """A lambda that `is_argument` of a built-in function is dropped when that returns."""
    if getattr(node, "decorator_list", ()) or node.args.defaults or any(node.args.kw_defaults):
        message = "a function inside a kernel cannot have a decorator or defaults"
        raise cx.error(message, "leave them out, or define it outside")
    if node not in cx.unit.inner_functions:
        cx.unit.inner_functions[node] = source.define_inner(cx.definition, node)
    definition = cx.unit.inner_functions[node]
    free = definition.function.__code__.co_freevars
    names = tuple(each for each in free if each in cx.names or each in cx.definition.local_names)
    if getattr(node, "name", None) in names:
        raise cx.error(f"a kernel cannot recurse: '{definition.name}' calls itself", "use a loop")
    if not is_argument and (later := sorted(_assigned_later(cx, node) & {*names})):
        message = f"this function reads '{later[0]}', which may be assigned after it is defined"
        raise cx.error(message, f"pass '{later[0]}' to it as an argument")
    return Closure(tuple(expressions.named(cx, each) for each in names), definition, names)


def _assigned_later(cx: Context, inner: source.FunctionNode) -> set[str]:
    """The names that are assigned below `inner`, or in a loop or a statement that holds it."""
    outer = cx.definition.node
    holders = (ast.For, ast.While, ast.Assign, ast.GeneratorExp, ast.ListComp)
    around = [n for n in ast.walk(outer) if isinstance(n, holders) and inner in ast.walk(n)]
    first_line = min(each.lineno for each in (inner, *around))
    statements = (n for n in ast.walk(outer) if isinstance(n, ast.stmt) and n is not outer)
    statements = (each for each in statements if each not in ast.walk(inner))
    later = [each for each in statements if each.lineno >= first_line]
    loops = (each.target for n in around for each in getattr(n, "generators", ()))
    return {name for each in (*around, *later, *loops) for name in targets.assigned_names(cx, each)}
