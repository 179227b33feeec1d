"""Sums, extremes, tests and products of matrices: over arrays, tuples, ranges and generators."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    calls,
    complexes,
    constructors,
    elementwise,
    expressions,
    flow,
    iteration,
    numbers,
    operators,
    sequences,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.elementwise import Reader, converted
from gpukern.frontends.dsl.forms import ComplexType, Element
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    NONE,
    Array,
    Known,
    Lazy,
    Live,
    Tuple,
    Value,
    describe,
    hint_for,
    is_array,
    is_none,
    is_number,
    known_integer,
    opened,
    tuple_of,
    upper_bound,
)
from gpukern.frontends.typed.types import BFLOAT, DOUBLE, FLOAT, HALF, LONG, ULONG, Number

_BLOCK = 128
"""A longer sum of floats is added up in blocks of this many, as NumPy's is, to round less."""
_ZERO, _ONE, _FALSE = Known(0), Known(1), Known(False)
_HAS_ITEMS = Rule.of(
    "x0 != 0", "asks for the least or greatest of no values", "test the length first"
)


# Python's own, which take the items one by one


def _accumulated(cx: Context, symbol: str, iterable: Value, start: Value) -> Value:
    def step(total: Value, item: Value) -> Value:
        is_float = is_number(item) and numbers.lift(cx, item).number.is_float
        if total is _ZERO and is_float:  # Adding 0.0 is an instruction.
            return item
        return operators.binary(cx, symbol, total, item)

    return iteration.reduce(cx, iterable, start, step)


@compiles(sum)
def _sum(cx: Context, iterable: Value, /, start: Value = _ZERO) -> Value:
    return _accumulated(cx, "+", iterable, start)


@compiles(math.prod, folds=True)
def _product(cx: Context, iterable: Value, /, *, start: Value = _ONE) -> Value:
    return _accumulated(cx, "*", iterable, start)


def _extreme(
    symbol: str, cx: Context, first: Value, /, *rest: Value, default: Value | None = None
) -> Value:
    if rest and default is None:
        return operators.extreme(cx, symbol, [first, *rest])
    if rest:
        raise cx.error("only one iterable can have a default", "leave the default out")

    def step(state: Value, item: Value) -> Value:
        has_items, best = arrays.indices(state)
        later = partial(operators.extreme, cx, symbol, [best, item])
        chosen = flow.choose(cx, expressions.truth(cx, has_items), later, lambda: item)
        return tuple_of([Known(True), chosen])

    start = tuple_of([_FALSE, default or _ZERO])
    has_items, best = arrays.indices(iteration.reduce(cx, first, start, step))
    if default is None:
        _require_items(cx, has_items)
    return best


def _require_items(cx: Context, count: Value) -> None:
    cx.guard(_HAS_ITEMS, numbers.lift(cx, count))


def _search(wanted: bool, cx: Context, iterable: Value, /) -> Value:
    """`any` or `all`, which stop at the first item that decides."""

    def decides(item: Value) -> Value:
        test = expressions.truth(cx, item)
        return expressions.python_bool(test if wanted else numbers.negated(test))

    found = expressions.truth(cx, iteration.search(cx, iterable, decides))
    return expressions.python_bool(found if wanted else numbers.negated(found))


for _function, _symbol in ((min, "<"), (max, ">")):
    compiles(_function, folds=True)(partial(_extreme, _symbol))
for _name in ("any", "all"):
    compiles(getattr(builtins, _name), folds=True)(partial(_search, _name == "any"))


# NumPy's, which take all the elements, or those along an axis


class _Terms(NamedTuple):
    """The elements that one result is made of."""

    shape: Sequence[Value]
    element: Element
    read: Reader

    def mapped(self, cx: Context, change: Callable[[Value], Value]) -> _Terms:
        with cx.nested():
            element = elementwise.element_of(cx, change(elementwise.sample(cx, self.element)))
        return _Terms(self.shape, element, lambda indices: change(self.read(indices)))

    def as_type(self, cx: Context, element: Element) -> _Terms:
        return self.mapped(cx, partial(converted, cx, element))


def _along(
    cx: Context, given: Value, axis: Value, keepdims: Value, reduce: Callable[[_Terms], Value]
) -> Value:
    shape, element, read = _terms(cx, given)
    axes = _axes(cx, axis, len(shape))
    if not isinstance(keepdims, Known):
        raise cx.error("keepdims must be known when compiling", "write True or False")
    kept = [each for each in range(len(shape)) if each not in axes]

    def result_at(outer: Sequence[Value]) -> Value:
        placed = dict(enumerate(outer)) if keepdims.value else dict(zip(kept, outer, strict=True))

        def term(inner: Sequence[Value]) -> Value:
            every = placed | dict(zip(axes, inner, strict=True))
            return read([every[each] for each in range(len(shape))])

        return reduce(_Terms([shape[each] for each in axes], element, term))

    if keepdims.value and not kept:
        result = result_at(())
        return constructors.filled(
            cx, [_ONE] * len(shape), elementwise.element_of(cx, result), result
        )
    ones = [length if each in kept else _ONE for each, length in enumerate(shape)]
    return elementwise.tabulated(
        cx, ones if keepdims.value else [shape[n] for n in kept], result_at
    )


def _terms(cx: Context, given: Value) -> _Terms:
    if isinstance(given, Live) and given.type.lanes > 1:
        given = tuple_of(sequences.items(cx, given))
    if not (is_array(given) or isinstance(opened(given), Tuple)):
        hint = hint_for(given, "pass an array, a row or a tuple")
        raise cx.error(f"{describe(given)} has no elements", hint)
    array = elementwise.as_array(cx, given)
    elementwise.sample(cx, array.element)
    return _Terms(array.shape, array.element, partial(elementwise.item, cx, array))


def _axes(cx: Context, axis: Value, count: int) -> list[int]:
    if is_none(axis):
        return list(range(count))
    given = [known_integer(each) for each in arrays.indices(axis)]
    axes = {each % count for each in given if each is not None and -count <= each < count}
    if len(axes) < len(given):
        hint = f"an axis is a constant from {-count} to {count - 1}"
        raise cx.error("this array has no such axis", hint)
    return sorted(axes)


def _fold(
    cx: Context, shape: Sequence[Value], start: Value, step: Callable[[Value, list[Value]], Value]
) -> Value:
    """`step` takes the result so far and each index in turn, in C's order."""
    if not shape:
        return step(start, [])

    def row(total: Value, index: Value) -> Value:
        return _fold(cx, shape[1:], total, lambda each, rest: step(each, [index, *rest]))

    return iteration.reduce(cx, iteration.positions(shape[0]), start, row, iteration.FEW)


def _combined(cx: Context, symbol: str, terms: _Terms, start: Value) -> Value:
    def step(total: Value, indices: Sequence[Value]) -> Value:
        return operators.binary(cx, symbol, total, terms.read(indices))

    return _fold(cx, terms.shape, converted(cx, terms.element, start), step)


def _total(cx: Context, terms: _Terms) -> Value:
    """In the terms' own type. As in NumPy, halves are added as floats, but bfloats are not."""
    shape, element, read = terms
    if element is HALF:
        return converted(cx, HALF, _total(cx, terms.as_type(cx, FLOAT)))
    most = upper_bound(shape[0]) if shape else 0
    is_short = most is not None and most <= _BLOCK
    if element not in (FLOAT, ComplexType(FLOAT)) or (is_short and len(shape) < 2):
        return _combined(cx, "+", terms, _ZERO)

    def add_row(total: Value, index: Value) -> Value:
        row = _Terms(shape[1:], element, lambda rest: read([index, *rest]))
        return operators.binary(cx, "+", total, _total(cx, row) if row.shape else row.read(()))

    def add_block(total: Value, first: Value) -> Value:
        left = operators.binary(cx, "-", shape[0], first)
        end = operators.binary(cx, "+", first, operators.extreme(cx, "<", [left, Known(_BLOCK)]))
        block = iteration.reduce(cx, sequences.make_range(cx, first, end), zero, add_row, 0)
        return operators.binary(cx, "+", total, block)

    zero = converted(cx, element, _ZERO)
    if is_short:
        return iteration.reduce(cx, iteration.positions(shape[0]), zero, add_row, iteration.FEW)
    return iteration.reduce(cx, iteration.positions(shape[0], _BLOCK), zero, add_block, 0)


def _widened(cx: Context, terms: _Terms, dtype: Value) -> _Terms:
    """NumPy adds and multiplies integers in 64 bits."""
    element = terms.element
    if isinstance(element, Number) and element.is_integer:
        is_unsigned = not (element.is_signed or numbers.is_bool(element))
        element = (ULONG if is_unsigned else LONG).with_lanes(element.lanes)
    return terms.as_type(cx, constructors.dtype_of(cx, dtype, element))


def _in_floats(cx: Context, terms: _Terms, dtype: Value = NONE) -> _Terms:
    element = terms.element
    element = DOUBLE.with_lanes(element.lanes) if element.is_integer else element
    return terms.as_type(cx, constructors.dtype_of(cx, dtype, element))


def _divided(cx: Context, total: Value, count: Value) -> Value:
    """A 16-bit float cannot hold every count."""
    element = elementwise.element_of(cx, total)
    wide = converted(cx, elementwise.promoted(cx, element, FLOAT), total)
    return converted(cx, element, operators.binary(cx, "/", wide, count))


def _sum_of(cx: Context, terms: _Terms, dtype: Value) -> Value:
    return _total(cx, _widened(cx, terms, dtype))


def _product_of(cx: Context, terms: _Terms, dtype: Value) -> Value:
    terms = _widened(cx, terms, dtype)
    wide = terms.as_type(cx, FLOAT) if terms.element is HALF else terms
    return converted(cx, terms.element, _combined(cx, "*", wide, _ONE))


def _mean_of(cx: Context, terms: _Terms, dtype: Value) -> Value:
    terms = _in_floats(cx, terms, dtype)
    wide = terms.as_type(cx, FLOAT) if terms.element is HALF and is_none(dtype) else terms
    mean = _divided(cx, _total(cx, wide), arrays.size_of(cx, terms.shape))
    return converted(cx, terms.element, mean)


def _variance_of(cx: Context, terms: _Terms, dtype: Value, ddof: Value) -> Value:
    terms, count = _in_floats(cx, terms, dtype), arrays.size_of(cx, terms.shape)
    mean = cx.hold(_divided(cx, _total(cx, terms), count))
    squares = terms.mapped(
        cx, lambda each: complexes.squared_size(cx, operators.binary(cx, "-", each, mean))
    )
    fewer = operators.binary(
        cx, "-", count, numbers.python_int(cx, numbers.integer(cx, ddof, "ddof"))
    )
    return _divided(cx, _total(cx, squares), operators.extreme(cx, ">", [fewer, _ZERO]))


def _root(cx: Context, value: Value) -> Value:
    return calls.call(cx, Known(np.sqrt), [value], {})


def _beats(cx: Context, symbol: str, item: Value, best: Value) -> Value:
    """Unlike Python's `min` and `max`, NumPy's keep the first NaN."""
    is_worse = operators.compare(cx, "<=" if symbol == ">" else ">=", item, best)
    is_open = operators.compare(cx, "==", best, best)
    return operators.binary(cx, "&", operators.unary(cx, "~", is_worse), is_open)


def _best_of(symbol: str, gives_position: bool, cx: Context, terms: _Terms) -> Value:
    for length in terms.shape:
        _require_items(cx, length)

    def step(state: Value, indices: Sequence[Value]) -> Value:
        position, best = arrays.indices(state)
        item = cx.hold(terms.read(indices))
        wins = cx.hold(_beats(cx, symbol, item, best))
        if gives_position:
            here = Live(arrays.flat_index(cx, terms.shape, indices))
            position = operators.select(cx, wins, here, position)
        return tuple_of([position, operators.select(cx, wins, item, best)])

    first = Known(np.int32(0)), terms.read([_ZERO] * len(terms.shape))
    position, best = arrays.indices(_fold(cx, terms.shape, tuple_of(first), step))
    return converted(cx, LONG, position) if gives_position else best


def _truths(cx: Context, terms: _Terms) -> _Terms:
    return terms.mapped(cx, lambda each: operators.compare(cx, "!=", each, _ZERO))


def _test_of(symbol: str, cx: Context, terms: _Terms) -> Value:
    return _combined(cx, symbol, _truths(cx, terms), Known(symbol == "&"))


def _count_of(cx: Context, terms: _Terms) -> Value:
    return _sum_of(cx, _truths(cx, terms), NONE)


def _plain(
    reduce: Callable[[Context, _Terms], Value],
    cx: Context,
    a: Value,
    /,
    axis: Value = NONE,
    *,
    keepdims: Value = _FALSE,
) -> Value:
    return _along(cx, a, axis, keepdims, partial(reduce, cx))


def _typed(
    reduce: Callable[[Context, _Terms, Value], Value],
    cx: Context,
    a: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    keepdims: Value = _FALSE,
) -> Value:
    return _along(cx, a, axis, keepdims, lambda terms: reduce(cx, terms, dtype))


def _spread(
    takes_root: bool,
    cx: Context,
    a: Value,
    /,
    axis: Value = NONE,
    dtype: Value = NONE,
    *,
    ddof: Value = _ZERO,
    keepdims: Value = _FALSE,
) -> Value:
    def reduce(terms: _Terms) -> Value:
        variance = _variance_of(cx, terms, dtype, ddof)
        return _root(cx, variance) if takes_root else variance

    return _along(cx, a, axis, keepdims, reduce)


@compiles(np.linalg.norm, folds=True)
def _norm(cx: Context, a: Value, /, *, axis: Value = NONE, keepdims: Value = _FALSE) -> Value:
    def reduce(terms: _Terms) -> Value:
        terms = terms.as_type(cx, DOUBLE) if terms.element is BFLOAT else _in_floats(cx, terms)
        wide = terms.as_type(cx, FLOAT) if terms.element is HALF else terms
        total = _total(cx, wide.mapped(cx, partial(complexes.squared_size, cx)))
        return _root(cx, converted(cx, HALF, total) if terms.element is HALF else total)

    return _along(cx, a, axis, keepdims, reduce)


_HANDLERS: dict[Sequence[object], Callable[..., Value]] = {
    (np.sum,): partial(_typed, _sum_of),
    (np.prod,): partial(_typed, _product_of),
    (np.mean,): partial(_typed, _mean_of),
    (np.var,): partial(_spread, False),
    (np.std,): partial(_spread, True),
    (np.min, np.amin): partial(_plain, partial(_best_of, "<", False)),
    (np.max, np.amax): partial(_plain, partial(_best_of, ">", False)),
    (np.argmin,): partial(_plain, partial(_best_of, "<", True)),
    (np.argmax,): partial(_plain, partial(_best_of, ">", True)),
    (np.any,): partial(_plain, partial(_test_of, "|")),
    (np.all,): partial(_plain, partial(_test_of, "&")),
    (np.count_nonzero,): partial(_plain, _count_of),
}
for _functions, _handler in _HANDLERS.items():
    compiles(*_functions, folds=True)(_handler)


# Products of vectors and matrices


def _factor(cx: Context, value: Value) -> Array:
    if not (is_array(value) or isinstance(opened(value), Tuple)):
        raise cx.error(f"a matrix product cannot take {describe(value)}", "multiply it with *")
    array = elementwise.as_array(cx, value)
    if len(array.shape) > 2:
        hint = "index it down to a matrix or a row, as in q[b, h]"
        raise cx.error(f"a matrix product cannot take {describe(value)}", hint)
    return array


def _dot(is_matmul: bool, cx: Context, left: Value, right: Value, /) -> Value:
    if all(isinstance(each, Live) and each.type.lanes > 1 for each in (left, right)):
        products = sequences.items(cx, operators.binary(cx, "*", left, right))
        return operators.accumulate(cx, "+", products)
    a, b = _factor(cx, left), _factor(cx, right)
    inner = elementwise.same_length(cx, [a.shape[-1], b.shape[0]])
    # A matrix uses each element of the other factor many times.
    a = elementwise.stored(cx, a) if isinstance(a, Lazy) and len(b.shape) > 1 else a
    b = elementwise.stored(cx, b) if isinstance(b, Lazy) and len(a.shape) > 1 else b
    element = elementwise.promoted(cx, a.element, b.element)
    wide = FLOAT if element in (HALF, BFLOAT) else element
    element = FLOAT if element is BFLOAT and is_matmul else element  # As in `ml_dtypes`.

    def result_at(indices: Sequence[Value]) -> Value:
        row, column = indices[: len(a.shape) - 1], indices[len(a.shape) - 1 :]

        def product(at: Sequence[Value]) -> Value:
            pair = elementwise.item(cx, a, [*row, *at]), elementwise.item(cx, b, [*at, *column])
            return operators.binary(cx, "*", *(converted(cx, wide, each) for each in pair))

        return converted(cx, element, _total(cx, _Terms([inner], wide, product)))

    return elementwise.tabulated(cx, [*a.shape[:-1], *b.shape[1:]], result_at)


compiles(np.dot, folds=True)(partial(_dot, False))
compiles(np.matmul, operator.matmul, folds=True)(partial(_dot, True))


@compiles(np.outer, folds=True)
def _outer(cx: Context, left: Value, right: Value, /) -> Value:
    a, b = _factor(cx, left), _factor(cx, right)
    if len(a.shape) > 1 or len(b.shape) > 1:
        raise cx.error("np.outer takes two rows in a kernel", "write a.ravel() for a matrix")
    column = expressions.item(cx, a, Known((slice(None), None)), "a")
    return operators.binary(cx, "*", column, b)
