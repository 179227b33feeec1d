"""NumPy's reductions, such as `np.sum` and `row.var()`: of all elements, or along an axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukern.frontends.dsl import (
    aggregates,
    arrays,
    calls,
    complexes,
    constructors,
    elementwise,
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
    Known,
    Live,
    Tuple,
    Value,
    describe,
    hint_for,
    is_array,
    is_none,
    known_integer,
    opened,
    tuple_of,
    upper_bound,
)
from gpukern.frontends.typed.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    ULONG,
    AddressSpace,
    Number,
)

_BLOCK = 128
"""A longer sum of floats is added up in blocks of this many, as NumPy's is, to round less."""
_ZERO, _ONE, _FALSE = Known(0), Known(1), Known(False)


class Terms(NamedTuple):
    """The elements that one result is made of."""

    shape: Sequence[Value]
    element: Element
    read: Reader

    def mapped(self, cx: Context, change: Callable[[Value], Value]) -> Terms:
        with cx.nested():
            element = elementwise.element_of(cx, change(elementwise.sample(cx, self.element)))
        return Terms(self.shape, element, lambda indices: change(self.read(indices)))

    def as_type(self, cx: Context, element: Element) -> Terms:
        return self.mapped(cx, partial(converted, cx, element))


def _along(
    cx: Context, given: Value, axis: Value, keepdims: Value, reduce: Callable[[Terms], Value]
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

        return reduce(Terms([shape[each] for each in axes], element, term))

    if keepdims.value and not kept:
        result = result_at(())
        return constructors.filled(
            cx, [_ONE] * len(shape), elementwise.element_of(cx, result), result
        )
    ones = [length if each in kept else _ONE for each, length in enumerate(shape)]
    return elementwise.tabulated(
        cx, ones if keepdims.value else [shape[n] for n in kept], result_at
    )


def _terms(cx: Context, given: Value) -> Terms:
    if isinstance(given, Live) and given.type.lanes > 1:
        given = tuple_of(sequences.items(cx, given))
    if not (is_array(given) or isinstance(opened(given), Tuple)):
        hint = hint_for(given, "pass an array, a row or a tuple")
        raise cx.error(f"{describe(given)} has no elements", hint)
    array = elementwise.as_array(cx, given)
    elementwise.sample(cx, array.element)
    return Terms(array.shape, array.element, partial(elementwise.item, cx, array))


def _axes(cx: Context, axis: Value, count: int) -> list[int]:
    if is_none(axis):
        return list(range(count))
    given = [known_integer(each) for each in arrays.indices(axis)]
    axes = {each % count for each in given if each is not None and -count <= each < count}
    if len(axes) < len(given):
        hint = f"an axis is a constant from {-count} to {count - 1}"
        raise cx.error("this array has no such axis", hint)
    return sorted(axes)


def _combined(cx: Context, symbol: str, terms: Terms, start: Value) -> Value:
    def step(summed: Value, indices: Sequence[Value]) -> Value:
        return operators.binary(cx, symbol, summed, terms.read(indices))

    return iteration.reduce_indices(cx, terms.shape, converted(cx, terms.element, start), step)


def total(cx: Context, terms: Terms) -> Value:
    """In the terms' own type. As in NumPy, halves are added as floats, but bfloats are not."""
    shape, element, read = terms
    if element is HALF:
        return converted(cx, HALF, total(cx, terms.as_type(cx, FLOAT)))
    most = upper_bound(shape[0]) if shape else 0
    is_short = most is not None and most <= _BLOCK
    if element not in (FLOAT, ComplexType(FLOAT)) or (is_short and len(shape) < 2):
        return _combined(cx, "+", terms, _ZERO)

    def add_row(summed: Value, index: Value) -> Value:
        row = Terms(shape[1:], element, lambda rest: read([index, *rest]))
        return operators.binary(cx, "+", summed, total(cx, row) if row.shape else row.read(()))

    def add_block(summed: Value, first: Value) -> Value:
        left = operators.binary(cx, "-", shape[0], first)
        end = operators.binary(cx, "+", first, operators.extreme(cx, "<", [left, Known(_BLOCK)]))
        block = iteration.reduce(cx, sequences.make_range(cx, first, end), zero, add_row, 0)
        return operators.binary(cx, "+", summed, block)

    zero = converted(cx, element, _ZERO)
    if is_short:
        return iteration.reduce(cx, iteration.positions(shape[0]), zero, add_row, iteration.FEW)
    return iteration.reduce(cx, iteration.positions(shape[0], _BLOCK), zero, add_block, 0)


def _widened(cx: Context, terms: Terms, dtype: Value) -> Terms:
    """NumPy adds and multiplies integers in 64 bits."""
    element = terms.element
    if isinstance(element, Number) and element.is_integer:
        is_unsigned = not (element.is_signed or numbers.is_bool(element))
        element = (ULONG if is_unsigned else LONG).with_lanes(element.lanes)
    return terms.as_type(cx, constructors.dtype_of(cx, dtype, element))


def _in_floats(cx: Context, terms: Terms, dtype: Value = NONE) -> Terms:
    element = terms.element
    element = DOUBLE.with_lanes(element.lanes) if element.is_integer else element
    return terms.as_type(cx, constructors.dtype_of(cx, dtype, element))


def _divided(cx: Context, summed: Value, count: Value) -> Value:
    """A 16-bit float cannot hold every count."""
    element = elementwise.element_of(cx, summed)
    wide = converted(cx, elementwise.promoted(cx, element, FLOAT), summed)
    return converted(cx, element, operators.binary(cx, "/", wide, count))


def _sum_of(cx: Context, terms: Terms, dtype: Value) -> Value:
    return total(cx, _widened(cx, terms, dtype))


def _product_of(cx: Context, terms: Terms, dtype: Value) -> Value:
    terms = _widened(cx, terms, dtype)
    wide = terms.as_type(cx, FLOAT) if terms.element is HALF else terms
    return converted(cx, terms.element, _combined(cx, "*", wide, _ONE))


def _mean_of(cx: Context, terms: Terms, dtype: Value) -> Value:
    terms = _in_floats(cx, terms, dtype)
    wide = terms.as_type(cx, FLOAT) if terms.element is HALF and is_none(dtype) else terms
    mean = _divided(cx, total(cx, wide), arrays.size_of(cx, terms.shape))
    return converted(cx, terms.element, mean)


def _variance_of(cx: Context, terms: Terms, dtype: Value, ddof: Value) -> Value:
    terms, count = _in_floats(cx, terms, dtype), arrays.size_of(cx, terms.shape)
    mean = cx.hold(_divided(cx, total(cx, terms), count))
    squares = terms.mapped(
        cx, lambda each: complexes.squared_size(cx, operators.binary(cx, "-", each, mean))
    )
    fewer = operators.binary(
        cx, "-", count, numbers.python_int(cx, numbers.integer(cx, ddof, "ddof"))
    )
    return _divided(cx, total(cx, squares), operators.extreme(cx, ">", [fewer, _ZERO]))


def _root(cx: Context, value: Value) -> Value:
    return calls.call(cx, Known(np.sqrt), [value], {})


def _beats(cx: Context, symbol: str, item: Value, best: Value) -> Value:
    """Unlike Python's `min` and `max`, NumPy's keep the first NaN."""
    is_worse = operators.compare(cx, "<=" if symbol == ">" else ">=", item, best)
    is_open = operators.compare(cx, "==", best, best)
    return operators.binary(cx, "&", operators.unary(cx, "~", is_worse), is_open)


def _best_of(symbol: str, gives_position: bool, cx: Context, terms: Terms) -> Value:
    for length in terms.shape:
        aggregates.require_items(cx, length)

    def step(state: Value, indices: Sequence[Value]) -> Value:
        position, best = arrays.indices(state)
        item = cx.hold(terms.read(indices))
        wins = cx.hold(_beats(cx, symbol, item, best))
        if gives_position:
            here = Live(arrays.flat_index(cx, terms.shape, indices))
            position = operators.select(cx, wins, here, position)
        return tuple_of([position, operators.select(cx, wins, item, best)])

    first = Known(np.int32(0)), terms.read([_ZERO] * len(terms.shape))
    position, best = arrays.indices(
        iteration.reduce_indices(cx, terms.shape, tuple_of(first), step)
    )
    return converted(cx, LONG, position) if gives_position else best


def _truths(cx: Context, terms: Terms) -> Terms:
    return terms.mapped(cx, lambda each: operators.compare(cx, "!=", each, _ZERO))


def _test_of(symbol: str, cx: Context, terms: Terms) -> Value:
    return _combined(cx, symbol, _truths(cx, terms), Known(symbol == "&"))


def _count_of(cx: Context, terms: Terms) -> Value:
    return _sum_of(cx, _truths(cx, terms), NONE)


def _plain(
    reduce: Callable[[Context, Terms], Value],
    cx: Context,
    a: Value,
    /,
    axis: Value = NONE,
    *,
    keepdims: Value = _FALSE,
) -> Value:
    return _along(cx, a, axis, keepdims, partial(reduce, cx))


def _typed(
    reduce: Callable[[Context, Terms, Value], Value],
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
    def reduce(terms: Terms) -> Value:
        variance = _variance_of(cx, terms, dtype, ddof)
        return _root(cx, variance) if takes_root else variance

    return _along(cx, a, axis, keepdims, reduce)


@compiles(np.linalg.norm, folds=True)
def _norm(
    cx: Context, a: Value, /, ord: Value = NONE, axis: Value = NONE, keepdims: Value = _FALSE
) -> Value:
    def reduce(terms: Terms) -> Value:
        if not (is_none(ord) or (known_integer(ord) == 2 and len(terms.shape) == 1)):
            hint = "write np.abs(x).sum() for the 1-norm, and np.abs(x).max() for the largest"
            raise cx.error("a kernel has only the 2-norm of a row, and the Frobenius norm", hint)
        terms = terms.as_type(cx, DOUBLE) if terms.element is BFLOAT else _in_floats(cx, terms)
        wide = terms.as_type(cx, FLOAT) if terms.element is HALF else terms
        summed = total(cx, wide.mapped(cx, partial(complexes.squared_size, cx)))
        return _root(cx, converted(cx, HALF, summed) if terms.element is HALF else summed)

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


# Running totals and order, of a row


def _row(cx: Context, given: Value, name: str) -> Terms:
    terms = _terms(cx, given)
    if len(terms.shape) > 1 or terms.element.lanes > 1:
        raise cx.error(f"np.{name} takes a row in a kernel", "loop over the rows")
    return terms


def _running(symbol: str, name: str, cx: Context, a: Value, /, *, dtype: Value = NONE) -> Value:
    terms = _widened(cx, _row(cx, a, name), dtype)
    result = arrays.allocate(cx, AddressSpace.PRIVATE, terms.shape, terms.element)

    def step(before: Value, indices: Sequence[Value]) -> Value:
        after = cx.hold(
            converted(cx, terms.element, operators.binary(cx, symbol, before, terms.read(indices)))
        )
        arrays.store(cx, arrays.locate(cx, result, indices), after)
        return after

    start = converted(cx, terms.element, _ZERO if symbol == "+" else _ONE)
    iteration.reduce_indices(cx, terms.shape, start, step)
    return result


compiles(np.cumsum, folds=True)(partial(_running, "+", "cumsum"))
compiles(np.cumprod, folds=True)(partial(_running, "*", "cumprod"))


def _sort(gives_positions: bool, cx: Context, a: Value, /, *, kind: Value = NONE) -> Value:
    """Each element goes to its rank, so that a wave's lanes never part. NaNs come last.

    It is stable, which suits any `kind`.
    """
    terms = _row(cx, a, "argsort" if gives_positions else "sort")
    row = elementwise.tabulated(cx, terms.shape, terms.read)
    element = LONG if gives_positions else terms.element
    result = arrays.allocate(cx, AddressSpace.PRIVATE, terms.shape, element)

    def is_before(one: Value, other: Value) -> Value:
        return _beats(cx, ">", other, one)

    def place(own: Sequence[Value]) -> None:
        value = elementwise.item(cx, row, own)

        def counts(other: Sequence[Value]) -> Value:
            rival, is_earlier = (
                elementwise.item(cx, row, other),
                operators.compare(cx, "<", *other, *own),
            )
            wins_ties = operators.unary(cx, "~", is_before(value, rival))
            return converted(
                cx, INT, operators.select(cx, is_earlier, wins_ties, is_before(rival, value))
            )

        rank = total(cx, Terms(terms.shape, INT, counts))
        arrays.store(cx, arrays.locate(cx, result, [rank]), own[0] if gives_positions else value)

    iteration.for_indices(cx, terms.shape, place)
    return result


compiles(np.sort, folds=True)(partial(_sort, False))
compiles(np.argsort)(partial(_sort, True))
