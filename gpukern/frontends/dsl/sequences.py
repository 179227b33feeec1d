"""Tuples, ranges, and the functions of Python's that walk over them and over arrays."""

from __future__ import annotations

import numpy as np

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    elementwise,
    expressions,
    language,
    lengths,
    numbers,
    operators,
    vectors,
    views,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    COUNTER,
    Array,
    Generator,
    Known,
    Lazy,
    Live,
    Range,
    Tuple,
    Value,
    View,
    describe,
    is_array,
    is_number,
    known_integer,
    tuple_of,
)

MAX_UNROLLED = 1 << 14
_ZERO, _ONE = Known(0), Known(1)
_STEP_HINT = "use 1 to count up, or -1 to count down"
_STEPS = Rule.of("x0 != 0", "makes a range whose step is zero", _STEP_HINT)


def items(cx: Context, value: Value) -> list[Value]:
    """The items of a value whose length is known when compiling."""
    return [arrays.load(cx, each) for each in unread_items(cx, value)]


def unread_items(cx: Context, value: Value) -> list[Value]:
    """A loop reads an array's element only in its round, since earlier rounds may change it."""
    if isinstance(value, Tuple):
        return list(value.parts)
    if isinstance(value, Live) and value.type.lanes > 1:
        return vectors.lanes(cx, value)
    if isinstance(value, Generator):
        return list(expressions.generated(cx, value.node))
    if isinstance(value, View) and not value.shape:
        return list(views.fields(cx, value))
    if isinstance(value, Array | Range) and (counted := as_range(cx, value)):
        message = "the length of this is not known when compiling"
        hint = "use constants or gk.Const parameters, or loop over it with a plain 'for'"
        known = lengths.constants(cx, counted.parts[:3], message, hint)
        return [item_at(cx, counted.pattern, each) for each in items(cx, cx.fold(range, *known))]
    if isinstance(value, Known) and isinstance(value.value, tuple | range | str | np.ndarray):
        first = cx.fold(lambda whole: tuple(whole[: MAX_UNROLLED + 1]), value.value).value
        assert isinstance(first, tuple)
        if len(first) > MAX_UNROLLED:
            hint = "a loop over range(...) stays a loop"
            raise cx.error(f"this would unroll more than {MAX_UNROLLED:,} items", hint)
        return list(map(Known, first))
    raise cx.error(f"{describe(value)} has no items", "use range(...), a tuple or an array")


def item_at(cx: Context, pattern: Value, counter: Value) -> Value:
    """What a `Range`'s pattern stands for."""
    if isinstance(pattern, Tuple):
        return tuple_of([item_at(cx, part, counter) for part in pattern.parts])
    if isinstance(pattern, View):
        return arrays.locate(cx, pattern, [counter])
    if isinstance(pattern, Lazy):
        return elementwise.item(cx, pattern, [counter])
    if isinstance(pattern, Range):
        position = cx.hold(number_at(cx, pattern.start, pattern.step, counter))
        return item_at(cx, pattern.pattern, position)
    return counter if known_integer(pattern) == 0 else operators.binary(cx, "+", counter, pattern)


def as_range(cx: Context, value: Value) -> Range | None:
    """What stays a loop: a range or an array."""
    if isinstance(value, Known) and isinstance(value.value, range):
        known = value.value
        return Range.of(Known(known.start), Known(known.stop), Known(known.step), COUNTER)
    if is_array(value) and not (isinstance(value, Lazy) and len(value.shape) == 1):
        value = arrays.view(cx, value)
    if isinstance(value, Array) and value.shape:
        return Range.of(_ZERO, value.shape[0], _ONE, value)
    return value if isinstance(value, Range) else None


@compiles(range, folds=True)
def make_range(
    cx: Context, first: Value, stop: Value | None = None, step: Value = _ONE, /
) -> Range:
    if known_integer(step) == 0:
        raise cx.error("a range's step cannot be zero", _STEP_HINT)
    start, stop = (_ZERO, first) if stop is None else (first, stop)
    step = cx.hold(_bound(cx, step))
    cx.guard(_STEPS, numbers.lift(cx, step))
    return Range.of(cx.hold(_bound(cx, start)), cx.hold(_bound(cx, stop)), step, COUNTER)


def _bound(cx: Context, value: Value) -> Value:
    number = numbers.integer(cx, value, "a range's bound")
    if isinstance(value, Known):
        return Known(known_integer(value))
    return numbers.exact(cx, numbers.python_int(cx, number))


@compiles(language.unroll)
def _unroll(cx: Context, first: Value, /, *rest: Value) -> Value:
    if rest or (is_number(first) and numbers.lift(cx, first).type.lanes == 1):
        hint = "use constants, shapes or gk.Const parameters, or range(...) for a real loop"
        message = "gk.unroll must know its bounds when compiling"
        first = cx.fold(range, *lengths.constants(cx, (first, *rest), message, hint))
    return tuple_of(unread_items(cx, first))


@compiles(tuple)
def _tuple(cx: Context, iterable: Value, /) -> Value:
    return tuple_of(items(cx, iterable))


@compiles(len, folds=True)
def _len(cx: Context, value: Value, /) -> Value:
    if isinstance(value, Array) and value.shape:
        return value.shape[0]
    if isinstance(value, Range):
        return count(cx, value)
    if isinstance(value, Live) and value.type.lanes == 1:
        raise cx.error(f"{describe(value)} has no length", "len takes arrays, tuples and vectors")
    return Known(len(unread_items(cx, value)))


def count(cx: Context, counted: Range) -> Value:
    """How many items a range has."""
    stop = (_from_zero(cx, counted) or counted).stop
    return stop if numbers.lift(cx, stop).is_natural else operators.extreme(cx, ">", [stop, _ZERO])


def number_at(cx: Context, start: Value, step: Value, position: Value) -> Value:
    distance = position if known_integer(step) == 1 else operators.binary(cx, "*", position, step)
    return distance if known_integer(start) == 0 else operators.binary(cx, "+", start, distance)


def _from_zero(cx: Context, value: Value) -> Range | None:
    """An array or a range whose counter is the position of its item."""
    counted = as_range(cx, value)
    if counted is None or (known_integer(counted.start), known_integer(counted.step)) == (0, 1):
        return counted
    # Flooring the negated distance rounds the count up, whichever way the range goes.
    backwards = operators.binary(cx, "-", counted.start, counted.stop)
    negated = operators.binary(cx, "//", backwards, counted.step)
    return Range.of(_ZERO, cx.hold(operators.unary(cx, "-", negated)), _ONE, counted)


@compiles(enumerate)
def _enumerate(cx: Context, iterable: Value, start: Value = _ZERO) -> Value:
    if counted := _from_zero(cx, iterable):
        return Range.of(_ZERO, counted.stop, _ONE, Tuple((start, counted.pattern)))
    pairs = [
        tuple_of([operators.binary(cx, "+", start, Known(number)), item])
        for number, item in enumerate(unread_items(cx, iterable))
    ]
    return tuple_of(pairs)


@compiles(zip)
def _zip(cx: Context, first: Value, /, *rest: Value, strict: Value = _ZERO) -> Value:
    if getattr(strict, "value", True):
        if not isinstance(strict, Known):
            raise cx.error("strict must be known when compiling", "write True or False")
        elementwise.same_length(cx, [_len(cx, each) for each in (first, *rest)])
    ranges = [counted for each in (first, *rest) if (counted := _from_zero(cx, each))]
    if len(ranges) <= len(rest):
        rows = zip(*(unread_items(cx, each) for each in (first, *rest)), strict=False)
        return tuple_of([tuple_of(row) for row in rows])
    stop = operators.extreme(cx, "<", [each.stop for each in ranges])
    return cx.hold(Range.of(_ZERO, stop, _ONE, Tuple(tuple(each.pattern for each in ranges))))


@compiles(reversed)
def _reversed(cx: Context, iterable: Value, /) -> Value:
    if isinstance(iterable, Known) and isinstance(iterable.value, range):
        return Known(iterable.value[::-1])
    counted = as_range(cx, iterable)
    if counted is None:
        return tuple_of(unread_items(cx, iterable)[::-1])
    if known_integer(counted.step) != 1:
        counted = _from_zero(cx, counted) or counted
    last, beyond = (operators.binary(cx, "-", each, _ONE) for each in (counted.stop, counted.start))
    return cx.hold(Range.of(last, beyond, Known(-1), counted.pattern))
