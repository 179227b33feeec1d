"""Python's rules for a slice's start and length, with bounds that are known only at run time."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gpukern.core.chips import divide_up
from gpukern.core.guards import Formula, Node, Operand, Rule
from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Slice,
    Value,
    is_none,
    known_integer,
    upper_bound,
)
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import INT, UINT

_STEP_HINT = "use 1 to go forwards, or -1 to go backwards"
_STEPS = Rule.of("x0 != 0", "slices with a step of zero", _STEP_HINT)
_Product = frozenset[tuple[Expression, int]]
"""Variables, each with its power."""
_Polynomial = dict[_Product, int]
_CONSTANT: _Product = frozenset()


class Span(NamedTuple):
    start: Value
    length: Value
    step: Value
    key: Hashable
    """Equal for slices of one axis that are sure to start and step alike. None for `[:n]`."""


def resolve(cx: Context, given: Slice, extent: Value) -> Span:
    start, stop, step = (_bound(cx, each) for each in given.parts)
    step = Known(1) if is_none(step) else step
    stride = known_integer(step)
    if stride == 0:
        raise cx.error("a slice's step cannot be zero", _STEP_HINT)
    start = Known(0) if is_none(start) and (stride or 0) > 0 else start
    is_from_start = not is_none(start) and all(
        numbers.lift(cx, n).is_natural for n in (start, step)
    )
    key = identity(cx, start), identity(cx, step), is_from_start or identity(cx, extent)
    is_head = (known_integer(start), stride) == (0, 1)
    if is_head and is_none(stop):
        return Span(start, extent, step, None)
    whole = known_integer(extent)
    if whole is not None and all(isinstance(each, Known) for each in (start, stop, step)):
        taken = range(whole)[known_integer(start) : known_integer(stop) : stride]
        own = Known(taken.start if taken else 0), Known(len(taken))
        return Span(*own, step if len(taken) > 1 else Known(1), None if is_head else key)
    most = _most(cx, start, stop, stride, extent)
    first, length, pace = _at_run_time(cx, start, stop, step, extent)
    counted = Live(cx.once(length), is_weak=True, is_natural=True, most=most)
    return Span(number_of(cx, first), counted, number_of(cx, pace), None if is_head else key)


def number_of(cx: Context, expression: Expression) -> Value:
    """An `int` that the compiler itself has worked out, such as a stride."""
    known = build.integer_value(expression)
    return Live(cx.once(expression), is_weak=True) if known is None else Known(known)


def _bound(cx: Context, value: Value) -> Value:
    if is_none(value):
        return value
    number = numbers.integer(cx, value, "a slice's bound")
    if (known := known_integer(value)) is not None:
        return Known(max(-INT.maximum, min(known, INT.maximum)))
    return cx.held(numbers.python_int(cx, cx.hold(number)))


def _at_run_time(
    cx: Context, start: Value, stop: Value, step: Value, extent: Value
) -> tuple[Expression, Expression, Expression]:
    """The first index, the length and the step."""
    at, zero, one = cx.at, build.zero(INT, cx.at), build.constant(1, INT, cx.at)
    pace = cx.once(numbers.fitted(cx, step, INT))
    cx.guard(_STEPS, Live(pace))
    is_forward = numbers.lift(cx, step).is_natural
    backwards = zero if is_forward else cx.once(build.compare("<", pace, zero, at))
    length = numbers.cast(cx, extent, INT)
    low, high = build.unary("-", backwards, at), build.binary("-", length, backwards, at)

    def clamped(bound: Value, if_none: Expression) -> Expression:
        if is_none(bound) or (known_integer(bound) == 0 and is_forward):
            return if_none if is_none(bound) else zero
        number = numbers.exact(cx, bound)
        index, type = number.expression, number.number
        result = cx.library("min", index, build.convert(high, type))
        if type.is_signed:
            from_end = build.binary("+", index, build.convert(length, type), at)
            limited = cx.library("max", from_end, build.convert(low, type))
            is_negative = build.compare("<", index, build.zero(type, at), at)
            result = result if number.is_natural else build.choose(is_negative, limited, result, at)
        elif not is_forward:  # `high` is -1 for an empty array, which no unsigned type holds.
            result = build.choose(length, result, build.convert(high, type), at)
        return build.convert(result, INT)

    first = cx.once(clamped(start, build.choose(backwards, high, low, at)))
    last = cx.once(clamped(stop, build.choose(backwards, low, high, at)))
    ahead, behind = build.binary("-", last, first, at), build.binary("-", first, last, at)
    distance = cx.library("max", build.choose(backwards, behind, ahead, at), zero)
    size = build.choose(backwards, build.unary("-", pace, at), pace, at)
    if build.integer_value(size) == 1:
        return first, distance, pace
    top = build.binary("+", distance, build.binary("-", size, one, at), at)
    count = build.binary("/", build.convert(top, UINT), build.convert(size, UINT), at)
    return first, build.convert(count, INT), pace


def _most(cx: Context, start: Value, stop: Value, step: int | None, extent: Value) -> int | None:
    """A bound on the slice's length: `x[i : i + 3]` has at most 3 elements, whatever `x` has."""
    bounds = [upper_bound(extent)]
    if (step or 0) > 0 and not is_none(stop):
        first, last = _polynomial(cx, start), _polynomial(cx, stop)
        width = last.pop(_CONSTANT, 0) - first.pop(_CONSTANT, 0)
        bounds.append(width if first == last and width >= 0 else None)
        bounds.append(upper_bound(stop) if numbers.lift(cx, stop).is_natural else None)
    elif (step or 0) > 0 and (known_integer(start) or 0) < 0:
        bounds.append(-(known_integer(start) or 0))
    known = [each for each in bounds if each is not None]
    return divide_up(min(known), abs(step or 1)) if known else None


def identity(cx: Context, number: Value) -> Hashable:
    """Equal for ints that are sure to be equal, such as `k + 1` written twice."""
    return None if is_none(number) else frozenset(_polynomial(cx, number).items())


def _polynomial(cx: Context, value: Value) -> _Polynomial:
    number = numbers.lift(cx, value)
    if number.formula:
        return _expanded(number.formula.formula, number.formula.operands)
    known = build.integer_value(number.expression)
    return _expanded(Operand(0) if known is None else known, [number])


def _expanded(formula: Formula, operands: Sequence[Live]) -> _Polynomial:
    if isinstance(formula, Operand):
        return {frozenset([(operands[formula.number].expression, 1)]): 1}
    if not isinstance(formula, Node):
        return {_CONSTANT: int(formula)} if formula else {}
    left, right = (_expanded(each, operands) for each in formula.args)
    result = Counter[_Product]()
    if formula.op == "*":
        for (a, m), (b, n) in itertools.product(left.items(), right.items()):
            result[frozenset((Counter(dict(a)) + Counter(dict(b))).items())] += m * n
    else:
        result.update(left)
        (result.update if formula.op == "+" else result.subtract)(right)
    return {product: factor for product, factor in result.items() if factor}
