"""The loops that the compiler writes itself: for `sum` and its kin, and for whole arrays."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from gpukern.frontends.dsl import arrays, expressions, flow, loops, sequences, targets
from gpukern.frontends.dsl.context import Binding, Context, Jumps, Path
from gpukern.frontends.dsl.values import (
    COUNTER,
    Array,
    Generator,
    Known,
    Range,
    Value,
    known_integer,
)
from gpukern.frontends.dsl.watching import unwatched
from gpukern.frontends.typed import tree

FEW = 4
"""So many of an array's elements are worked on with no loop."""
_MOST_UNROLLED = 64
"""Of a generator's items. Its variable is then a constant, and can index a tuple."""
_RESULT = "the result so far"
"""The name that carries it from round to round. No Python name can be the same."""
Visit = Callable[[Value], None]


def positions(length: Value, step: int = 1) -> Range:
    return Range.of(Known(0), length, Known(step), COUNTER)


def _each(cx: Context, iterable: Value, visit: Visit, most_unrolled: int) -> None:
    if isinstance(iterable, Generator):
        with unwatched(cx):
            _generate(cx, iterable.node.elt, iterable.node.generators, visit)
        return
    iterable = cx.hold(iterable)
    counted = sequences.as_range(cx, iterable)
    if counted and not _is_within(counted, FEW if isinstance(iterable, Array) else most_unrolled):
        loops.count(cx, counted, [_RESULT], lambda item, _: visit(item))
        return
    for item in sequences.unread_items(cx, iterable):
        if cx.is_reachable:
            visit(arrays.load(cx, item))


def _is_within(counted: Range, most: int) -> bool:
    known = [bound for each in counted.parts[:3] if (bound := known_integer(each)) is not None]
    return len(known) == 3 and not range(*known)[most:]


def _generate(
    cx: Context, item: ast.expr, clauses: Sequence[ast.comprehension], visit: Visit
) -> None:
    if not clauses:
        visit(cx.hold(expressions.evaluate(cx, item)))
        return

    def tested(tests: Sequence[ast.expr]) -> None:
        if not tests:
            _generate(cx, item, clauses[1:], visit)
            return
        condition = expressions.condition(cx, tests[0])
        flow.branch(cx, condition, partial(tested, tests[1:]), lambda: None)

    def bound(value: Value) -> None:
        targets.assign(cx, clauses[0].target, value)
        tested(clauses[0].ifs)

    _each(cx, expressions.evaluate(cx, clauses[0].iter), bound, _MOST_UNROLLED)


def reduce(
    cx: Context,
    iterable: Value,
    start: Value,
    step: Callable[[Value, Value], Value],
    most_unrolled: int = _MOST_UNROLLED,
) -> Value:
    """As `functools.reduce`."""

    def visit(item: Value) -> None:
        cx.bind(_RESULT, step(expressions.variable(cx, _RESULT), item))

    outer, cx.names = cx.names, cx.names | {_RESULT: Binding(cx.hold(start), cx.at)}
    _each(cx, iterable, visit, most_unrolled)
    result, cx.names = expressions.variable(cx, _RESULT), outer
    return result


def search(cx: Context, iterable: Value, test: Callable[[Value], Value]) -> Value:
    """Whether any item passes the test. No later item is computed."""
    found, outer = Jumps(), cx.names

    def visit(item: Value) -> None:
        passes = expressions.truth(cx, test(item))
        flow.branch(cx, passes, partial(flow.jump, cx, found), lambda: None)

    cx.names = {name: each for name, each in outer.items() if name != _RESULT}
    with cx.nested() as block:
        _each(cx, iterable, visit, _MOST_UNROLLED)
        missed: list[Path] = flow.here(cx)
    cx.code.append(tree.Region(cx.at, found.exit, block))
    cx.names, cx.is_reachable = outer, True
    values = [Known(True)] * len(found.paths) + [Known(False)] * len(missed)
    return flow.gather(cx, values, [each.tail for each in found.paths + missed])


def for_indices(
    cx: Context, shape: Sequence[Value], visit: Callable[[Sequence[Value]], None]
) -> None:
    """In C's order."""

    def row(nothing: Value, index: Value) -> Value:
        for_indices(cx, shape[1:], lambda rest: visit([index, *rest]))
        return nothing

    if shape:
        reduce(cx, positions(shape[0]), Known(None), row, FEW)
    else:
        visit(())
