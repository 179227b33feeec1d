"""Compiles expressions: one function for each kind of syntax."""

from __future__ import annotations

import ast
import builtins
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpukern.core.diagnostics import CompileError, Diagnostic, did_you_mean
from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    attributes,
    calls,
    closures,
    flow,
    lists,
    messages,
    numbers,
    operators,
    refusals,
    registry,
    sequences,
    targets,
    unset,
    vectors,
    views,
    wave_names,
)
from gpukern.frontends.dsl.context import Binding, Context, Unusable
from gpukern.frontends.dsl.hazards import MustStore
from gpukern.frontends.dsl.source import UnknownName
from gpukern.frontends.dsl.tiles import layout
from gpukern.frontends.dsl.values import (
    NONE,
    Generator,
    Known,
    Live,
    Slice,
    Tile,
    Tuple,
    Value,
    describe,
    is_array,
    is_complex,
    is_number,
    tuple_of,
)
from gpukern.frontends.dsl.watching import unwatched
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import BOOL, INT

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.USub: "-",
    ast.UAdd: "+",
    ast.Invert: "~",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_MOST_CHOICES = 64
"""The longest tuple of run-time values that a run-time index can choose from."""
Thunk = Callable[[], Value]


def evaluate(cx: Context, node: ast.expr) -> Value:
    with cx.visiting(node):
        if type(node) not in _HANDLERS:
            raise refusals.of_syntax(cx, node)
        value = calls.adopted(cx, _HANDLERS[type(node)](cx, node))
        refusals.check_constant(cx, value)
        return value


def consumed(cx: Context, node: ast.expr) -> Value:
    """Evaluates `node` where Python takes all of a generator's items at once."""
    if isinstance(node, ast.GeneratorExp):
        return tuple_of(list(generated(cx, node)))
    return evaluate(cx, node)


def spread(cx: Context, nodes: Sequence[ast.expr]) -> list[Value]:
    """Arguments or items, of which some may be starred."""
    values: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            values += sequences.items(cx, consumed(cx, node.value))
        else:
            values.append(evaluate(cx, node))
    return values


def truth(cx: Context, value: Value) -> Expression:
    if isinstance(value, Known):
        return build.constant(cx.fold(bool, value.value).value is True, INT, cx.at)
    if is_complex(value):
        return truth(cx, operators.compare(cx, "!=", value, Known(0)))
    if not (isinstance(value, Live) and is_number(value) and value.type.lanes == 1):
        hint = "use any(...) or all(...)" if is_number(value) else "test a number"
        hint = (
            "use .any() or .all(), or np.where(...) for each element" if is_array(value) else hint
        )
        raise cx.error(f"{describe(value)} is neither true nor false", hint)
    return numbers.test(cx, value)


def condition(cx: Context, node: ast.expr) -> Expression:
    """Only the truth of `and` and `or` matters here, so their operands need not share a type."""
    with cx.visiting(node):
        if not isinstance(node, ast.BoolOp):
            return truth(cx, evaluate(cx, node))
        operands = [partial(_as_bool, cx, each) for each in node.values]
        return truth(cx, _short_circuit(cx, isinstance(node.op, ast.And), operands))


def _as_bool(cx: Context, node: ast.expr) -> Value:
    return python_bool(condition(cx, node))


def python_bool(test: Expression) -> Value:
    known = build.integer_value(test)
    return numbers.boolean(test, is_weak=True) if known is None else Known(bool(known))


def _short_circuit(cx: Context, is_and: bool, operands: Sequence[Thunk]) -> Value:
    first = operands[0]()
    if len(operands) == 1:
        return first
    is_bool = isinstance(first, Live) and first.type is BOOL
    first = first if is_bool else cx.hold(first)
    rest = partial(_short_circuit, cx, is_and, operands[1:])

    def decided() -> Value:
        return _decided(first, not is_and) if is_bool else first

    return flow.choose(cx, truth(cx, first), *((rest, decided) if is_and else (decided, rest)))


def _decided(truth: Value, holds: bool) -> Value:
    """A bool whose value is known on this path. It keeps its type."""
    assert isinstance(truth, Live)
    if truth.mixed:
        return replace(truth, expression=build.constant(holds, BOOL, truth.expression.location))
    return Known(holds if truth.is_weak else np.bool_(holds))


def named(cx: Context, name: str) -> Value:
    if name not in cx.names and name not in cx.definition.local_names:
        return _captured(cx, name)
    unset.check_read(cx, name)
    return variable(cx, name)


def variable(cx: Context, name: str) -> Value:
    value = cx.names[name].value
    if not isinstance(value, Unusable):
        return value
    for site in (each for each in value.views if each not in cx.unit.stored):
        raise MustStore(site)
    notes = (Diagnostic("it is used here", cx.at, severity="note"),) if value.location else ()
    at = value.location or cx.at
    raise CompileError.of([Diagnostic(value.message, at, value.hint, notes=notes)])


def _captured(cx: Context, name: str) -> Value:
    function = cx.definition.function
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def fetch() -> object:
        if name in cells:
            return cells[name].cell_contents
        return function.__globals__[name] if name in function.__globals__ else vars(builtins)[name]

    try:
        return Known(cx.unit.captures.read(function, name, fetch, cx.at))
    except (KeyError, ValueError):
        known = [*cx.names, *function.__globals__, *vars(builtins)]
        hint = did_you_mean(name, known, "define it, or pass it as an argument")
        hint = refusals.foreign_hint(name) or hint
        raise UnknownName(f"unknown name '{name}'", cx.at, hint) from None


def _constant(cx: Context, node: ast.Constant) -> Value:
    return Known(node.value)


def _tuple(cx: Context, node: ast.Tuple) -> Value:
    return tuple_of(spread(cx, node.elts))


def generated(cx: Context, node: ast.GeneratorExp | ast.ListComp) -> Iterator[Value]:
    """Unrolled. As in Python, each item is computed only when it is asked for."""
    stores = (each for loop in node.generators for each in ast.walk(loop.target))
    names = {each.id for each in stores if isinstance(each, ast.Name)}
    names |= set(map(unset.flag_of, names))
    items, own = _generate(cx, node.elt, node.generators), dict[str, Binding]()
    while True:
        outer, cx.names = cx.names, cx.names | own
        with unwatched(cx):
            item = next(items, None)
        own, cx.names = {name: cx.names[name] for name in names & cx.names.keys()}, outer
        if item is None:
            return
        yield item


def _generate(cx: Context, item: ast.expr, loops: Sequence[ast.comprehension]) -> Iterator[Value]:
    if not loops:
        yield cx.hold(evaluate(cx, item))
        return
    for each in sequences.unread_items(cx, cx.hold(lists.iterable(cx, loops[0].iter))):
        targets.assign(cx, loops[0].target, arrays.load(cx, each))
        if all(_known_truth(cx, test) for test in loops[0].ifs):
            yield from _generate(cx, item, loops[1:])


def _known_truth(cx: Context, node: ast.expr) -> bool:
    known = build.integer_value(condition(cx, node))
    if known is None:
        hint = "write 'a if test else b' for the item"
        raise cx.error("a generator's 'if' must be known when compiling", hint)
    return bool(known)


def binary(cx: Context, operator: ast.operator, left: Value, right: Value) -> Value:
    if isinstance(operator, ast.MatMult):
        are_tiles = isinstance(left, Tile) or isinstance(right, Tile)
        product = wave_names.tile_matmul if are_tiles else np.matmul
        return calls.call(cx, Known(product), [left, right], {})
    return layout.apply(cx, partial(operators.binary, cx, SYMBOLS[type(operator)]), left, right)


def _binary(cx: Context, node: ast.BinOp) -> Value:
    return binary(cx, node.op, evaluate(cx, node.left), evaluate(cx, node.right))


def _unary(cx: Context, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return python_bool(numbers.negated(condition(cx, node.operand)))
    operation = partial(operators.unary, cx, SYMBOLS[type(node.op)])
    return layout.apply(cx, operation, evaluate(cx, node.operand))


def _logical(cx: Context, node: ast.BoolOp) -> Value:
    operands = [partial(evaluate, cx, each) for each in node.values]
    return _short_circuit(cx, isinstance(node.op, ast.And), operands)


def _conditional(cx: Context, node: ast.IfExp) -> Value:
    sides = (partial(evaluate, cx, each) for each in (node.body, node.orelse))
    return flow.choose(cx, condition(cx, node.test), *sides)


def _compare(cx: Context, node: ast.Compare) -> Value:
    operands = [evaluate(cx, node.left)]

    def link(number: int) -> Value:
        is_search = isinstance(node.ops[number], ast.In | ast.NotIn)
        right = (lists.iterable if is_search else evaluate)(cx, node.comparators[number])
        operands.append(right if number == len(node.ops) - 1 else cx.hold(right))
        return _relation(cx, node.ops[number], *operands[-2:])

    return _short_circuit(cx, True, [partial(link, number) for number in range(len(node.ops))])


def _relation(cx: Context, operator: ast.cmpop, left: Value, right: Value) -> Value:
    if type(operator) in SYMBOLS:
        return layout.apply(
            cx, partial(operators.compare, cx, SYMBOLS[type(operator)]), left, right
        )
    if isinstance(operator, ast.In | ast.NotIn):
        left = cx.hold(left)
        found = truth(cx, _contains(cx, right, left))
        return python_bool(found if isinstance(operator, ast.In) else numbers.negated(found))
    known = [each.value for each in (left, right) if isinstance(each, Known)]
    if len(known) < 2 and not any(each is None for each in known):
        raise cx.error("'is' cannot compare run-time values", "use == or !=")
    is_same = len(known) == 2 and known[0] is known[1]
    return Known(is_same == isinstance(operator, ast.Is))


def _contains(cx: Context, whole: Value, part: Value) -> Value:
    if is_array(whole) and not isinstance(whole, Known):
        return calls.call(cx, Known(np.any), [operators.compare(cx, "==", whole, part)], {})
    tests = [operators.compare(cx, "==", part, each) for each in sequences.items(cx, whole)]
    return operators.accumulate(cx, "|", [Known(False), *tests])


def _slice(cx: Context, node: ast.Slice) -> Value:
    bounds = [evaluate(cx, each) if each else NONE for each in (node.lower, node.upper, node.step)]
    known = [each.value for each in bounds if isinstance(each, Known)]
    return Known(slice(*known)) if len(known) == len(bounds) else Slice(tuple(bounds))


def _subscript(cx: Context, node: ast.Subscript) -> Value:
    whole, index = evaluate(cx, node.value), lists.index(cx, node.slice)
    if isinstance(whole, Known) and not isinstance(index, Known):
        whole = arrays.view(cx, whole)
        arrays.name_after(whole, node.value.id if isinstance(node.value, ast.Name) else "table")
    name = ast.unparse(node.value)
    return item(cx, whole, index, f"({name})" if isinstance(node.value, ast.BinOp) else name)


def item(cx: Context, whole: Value, index: Value, name: str) -> Value:
    if isinstance(whole, Known) and isinstance(index, Known):
        container: Any = whole.value
        if isinstance(container, Mapping):
            fetch = partial(container.__getitem__, index.value)
            return cx.fold(cx.unit.captures.read, container, f"[{index.value!r}]", fetch, cx.at)
        return cx.fold(lambda: container[index.value])
    if isinstance(whole, Tuple):
        if isinstance(index, Live) and len(whole.parts) <= _MOST_CHOICES:
            return _chosen_item(cx, whole, index, name)
        if not isinstance(index, Known):
            hint = "loop with gk.unroll(...), or make it an array with np.array(...)"
            raise cx.error("this tuple's index must be a constant", hint)
        found: Any = cx.fold(whole.parts.__getitem__, index.value).value
        return arrays.load(cx, tuple_of(found) if isinstance(found, tuple) else found)
    if isinstance(whole, Live) and whole.type.lanes > 1:
        return vectors.pick(cx, whole, vectors.indexed(cx, whole, index))
    return views.read(cx, whole, index, name)


def _chosen_item(cx: Context, whole: Tuple, index: Value, name: str) -> Value:
    count, number = len(whole.parts), cx.held(numbers.integer(cx, index, "an index"))
    message = f"reads {name}[{{0}}], out of bounds: it has {count} items"
    cx.guard(Rule.of(f"{-count} <= x0 < {count}", message, "check the index", "x0"), number)
    position = cx.hold(operators.binary(cx, "%", number, Known(count)))

    def from_item(first: int) -> Value:
        own = partial(arrays.load, cx, whole.parts[first])
        if first == count - 1:
            return own()
        is_it = truth(cx, operators.compare(cx, "==", position, Known(first)))
        return flow.choose(cx, is_it, own, partial(from_item, first + 1))

    return from_item(0)


def _attribute(cx: Context, node: ast.Attribute) -> Value:
    with refusals.translating(cx, node):
        return attributes.read(cx, evaluate(cx, node.value), node.attr)


def _sequence(cx: Context, called: object, node: ast.expr) -> Value | None:
    """A generator or a list that a built-in takes at once, and that nothing else can see."""
    is_list = isinstance(node, ast.ListComp)
    # Python finishes a list before `any` and `all` look at it.
    takers = (sum, min, max, tuple, math.prod, *(() if is_list else (any, all)))
    if isinstance(node, ast.GeneratorExp | ast.ListComp) and any(called is f for f in takers):
        return Generator((), node)
    is_taken = registry.find(called) and called is not print
    if is_taken and isinstance(node, ast.List | ast.ListComp | ast.Tuple):
        with cx.visiting(node):
            return lists.nested(cx, node)
    return None


def _keyword(cx: Context, called: object, node: ast.expr) -> Value:
    if isinstance(node, ast.Lambda) and registry.find(called):
        with cx.visiting(node):
            return closures.make(cx, node, is_argument=True)
    return evaluate(cx, node)


def _call(cx: Context, node: ast.Call) -> Value:
    function = evaluate(cx, node.func)
    called = getattr(function, "value", None)
    arguments: list[Value] = []
    for each in node.args:
        given = _sequence(cx, called, each)
        arguments += [given] if given else spread(cx, [each])
    if any(each.arg is None for each in node.keywords):
        raise cx.error("a kernel cannot pass ** arguments", "name each argument")
    keywords = {each.arg or "": _keyword(cx, called, each.value) for each in node.keywords}
    with refusals.translating(cx, node.func) if refusals.is_foreign(called) else nullcontext():
        return calls.call(cx, function, arguments, keywords)


def _f_string(cx: Context, node: ast.JoinedStr) -> Value:
    return messages.concatenate([evaluate(cx, each) for each in node.values])


def _field(cx: Context, node: ast.FormattedValue) -> Value:
    format = evaluate(cx, node.format_spec) if node.format_spec else Known("")
    return messages.shown(cx, evaluate(cx, node.value), format, as_repr=node.conversion == ord("r"))


_HANDLERS: dict[type[ast.expr], Callable[[Context, Any], Value]] = {
    ast.Name: lambda cx, node: named(cx, node.id),
    ast.Lambda: lambda cx, node: closures.make(cx, node),
    ast.Constant: _constant,
    ast.Tuple: _tuple,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _logical,
    ast.IfExp: _conditional,
    ast.Compare: _compare,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.Attribute: _attribute,
    ast.Call: _call,
    ast.JoinedStr: _f_string,
    ast.FormattedValue: _field,
}
