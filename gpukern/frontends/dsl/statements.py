"""Compiles statements: one function for each kind of syntax."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from gpukern.frontends.dsl import (
    closures,
    elementwise,
    expressions,
    flow,
    functions,
    lists,
    loops,
    messages,
    refusals,
    targets,
    unset,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import NONE, Known, Live, Method, Tile, is_array


def run(cx: Context, body: Sequence[ast.stmt]) -> None:
    for node in body:
        if not cx.is_reachable:
            return
        with cx.visiting(node):
            if type(node) not in _HANDLERS:
                raise refusals.of_syntax(cx, node)
            _HANDLERS[type(node)](cx, node)


def _expression(cx: Context, node: ast.Expr) -> None:
    value = expressions.evaluate(cx, node.value)
    if isinstance(value, Method) or (isinstance(value, Known) and callable(value.value)):
        raise cx.error("this function is named, but not called", "add the parentheses")
    if isinstance(value, Tile):
        hint = "a tile never changes: keep the new one, as in sums = gk.tile_matmul(a, b, sums)"
        raise cx.error("this tile is computed, but not used", hint)


def _assign(cx: Context, node: ast.Assign) -> None:
    is_unpacked = len(node.targets) == 1 and isinstance(node.targets[0], ast.Tuple | ast.List)
    is_copied = is_unpacked or all(isinstance(each, ast.Subscript) for each in node.targets)
    if is_copied and isinstance(node.value, ast.List | ast.ListComp):
        value = lists.nested(cx, node.value)
    elif lists.is_only_read(cx, node):
        value = lists.iterable(cx, node.value)
    else:
        value = (expressions.consumed if is_unpacked else expressions.evaluate)(cx, node.value)
    if not is_unpacked:
        targets.check_sharing(cx, node, value)
    value = cx.hold(value) if len(node.targets) > 1 else value
    for target in node.targets:
        targets.assign(cx, target, value)


def _annotated(cx: Context, node: ast.AnnAssign) -> None:
    if node.value and cx.unit.is_numba:
        targets.assign(cx, node.target, expressions.evaluate(cx, node.value))
    elif node.value:
        annotation = expressions.evaluate(cx, node.annotation)
        spelling = annotation.value if isinstance(annotation, Known) else None
        value = expressions.evaluate(cx, node.value)
        converted = functions.conform(cx, value, spelling, "this")
        # Python ignores a variable's annotation, and another integer type would wrap elsewhere.
        is_integer = isinstance(converted, Live) and converted.type.is_scalar_integer
        targets.assign(cx, node.target, value if is_integer else converted)


def _update(cx: Context, node: ast.AugAssign) -> None:
    target = targets.find(cx, node.target)
    before, operand = target.read(), expressions.evaluate(cx, node.value)
    result = expressions.binary(cx, node.op, before, operand)
    if is_array(before):
        elementwise.update(cx, before, result)
    if target.is_copy or not is_array(before):
        target.write(before if target.is_copy else result)


def _if(cx: Context, node: ast.If) -> None:
    sides = (partial(run, cx, body) for body in (node.body, node.orelse))
    flow.branch(cx, expressions.condition(cx, node.test), *sides)


def _assert(cx: Context, node: ast.Assert) -> None:
    def fail() -> None:
        text = expressions.evaluate(cx, node.msg) if node.msg else Known(ast.unparse(node.test))
        messages.send(cx, messages.shown(cx, text), is_failure=True)

    flow.branch(cx, expressions.condition(cx, node.test), lambda: None, fail)


def _raise(cx: Context, node: ast.Raise) -> None:
    """Only in Numba's spelling, where it is a failed assertion."""
    if not (cx.unit.is_numba and node.exc):
        raise refusals.of_syntax(cx, node)
    messages.send(cx, Known(f"raise {ast.unparse(node.exc)}"), is_failure=True)


def _define(cx: Context, node: ast.FunctionDef) -> None:
    cx.bind(node.name, closures.make(cx, node))
    unset.note_set(cx, node.name)


def _break(cx: Context, node: ast.Break) -> None:
    flow.jump(cx, cx.loops[-1].breaks)


def _continue(cx: Context, node: ast.Continue) -> None:
    flow.jump(cx, cx.loops[-1].continues)


def _return(cx: Context, node: ast.Return) -> None:
    functions.give(cx, expressions.evaluate(cx, node.value) if node.value else NONE)


_HANDLERS: dict[type[ast.stmt], Callable[[Context, Any], None]] = {
    ast.Expr: _expression,
    ast.Pass: lambda cx, node: None,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _update,
    ast.If: _if,
    ast.While: loops.loop,
    ast.For: loops.loop,
    ast.Assert: _assert,
    ast.Raise: _raise,
    ast.FunctionDef: _define,
    ast.Break: _break,
    ast.Continue: _continue,
    ast.Return: _return,
}
