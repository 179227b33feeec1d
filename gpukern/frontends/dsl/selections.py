"""Indexing with an array: of positions, as in `x[columns]`, or of bools, as in `x[x > 0]`.

As in NumPy, what is read is a copy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    elementwise,
    expressions,
    flow,
    iteration,
    numbers,
    operators,
    views,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Array,
    Known,
    Live,
    Tuple,
    Value,
    View,
    describe,
    is_array,
    is_number,
    opened,
    tuple_of,
)
from gpukern.frontends.typed.types import BOOL, INT, AddressSpace

_ONE_EACH = Rule.of(
    "x0 == x1", "assigns {0} values to {1} elements", "give one for each, or a number", "x0", "x1"
)


def is_selection(index: Value) -> bool:
    return any(map(is_array, arrays.indices(index)))


def _split(cx: Context, whole: Value, index: Value, verb: str, name: str) -> tuple[Array, Array]:
    """The array that the integers of this index pick, and the array that follows them."""
    *first, last = arrays.indices(index)
    if not (is_array(last) and all(map(is_number, first))):
        hint = "index one axis at a time, as in a[i][columns], or write the loop"
        raise cx.error("an array must come last in an index, after integers only", hint)
    if first:
        whole = views.subscript(cx, arrays.view(cx, whole), tuple_of(first), verb, name)
    array, chosen = elementwise.as_array(cx, whole), elementwise.as_array(cx, last)
    if not (chosen.element.is_scalar_integer and array.shape):
        raise cx.error(
            f"{describe(chosen)} cannot index {describe(array)}", "use integers or bools"
        )
    if chosen.element is BOOL:
        if len(chosen.shape) != len(array.shape):
            raise cx.error("a mask must have its array's shape", "write np.where(mask, a, b)")
        for pair in zip(array.shape, chosen.shape, strict=True):
            elementwise.same_length(cx, pair)
    return array, chosen


def read(cx: Context, whole: Value, index: Value, name: str) -> Value:
    array, chosen = _split(cx, whole, index, "reads", name)
    if chosen.element is BOOL:
        return _compressed(cx, array, chosen)
    shape = (*chosen.shape, *array.shape[1:])
    # In a tuple, the two are not broadcast.
    operands = [cx.hold(Tuple((array, chosen)))]
    return elementwise.lazy(cx, shape, array.element, partial(_gathered, name), operands, True)


def _gathered(name: str, cx: Context, pair: Tuple, *indices: Value) -> Value:
    array, chosen = (elementwise.as_array(cx, each) for each in pair.parts)
    position = elementwise.item(cx, chosen, indices[: len(chosen.shape)])
    first = arrays.checked(cx, array, {0: position}, "reads", name)[0]
    return elementwise.item(cx, array, [first, *indices[len(chosen.shape) :]])


def _each_marked(cx: Context, mask: Array, visit: Callable[[Value, Sequence[Value]], None]) -> Live:
    """Visits each true element, with how many came before and its indices. Gives their count."""

    def step(count: Value, indices: Sequence[Value]) -> Value:
        is_marked = cx.hold(elementwise.item(cx, mask, indices))
        test = expressions.truth(cx, is_marked)
        flow.branch(cx, test, partial(visit, count, indices), lambda: None)
        return Live(numbers.cast(cx, operators.binary(cx, "+", count, is_marked), INT))

    count = iteration.reduce_indices(cx, mask.shape, Known(np.int32(0)), step)
    return Live(cx.once(numbers.cast(cx, count, INT)), is_weak=True, is_natural=True)


def _compressed(cx: Context, array: Array, mask: Array) -> View:
    most = arrays.capacity(cx, array.shape)
    result = arrays.allocate(cx, AddressSpace.PRIVATE, [Known(most)], array.element)

    def keep(position: Value, indices: Sequence[Value]) -> None:
        value = elementwise.item(cx, array, indices)
        elementwise.assign(cx, arrays.locate(cx, result, [position]), value)

    length = replace(_each_marked(cx, mask, keep), most=most)
    return replace(result, parts=(result.address, length, *result.strides))


def write(cx: Context, whole: Value, index: Value, name: str, value: Value) -> None:
    array, chosen = _split(cx, arrays.view(cx, whole), index, "writes", name)
    target = arrays.view(cx, array)
    arrays.check_writable(cx, target)
    source = cx.hold(value)
    if is_array(value) or isinstance(opened(value), Tuple):
        source = elementwise.as_array(cx, value)
        if cx.unit.history.may_overlap(source, target):
            source = elementwise.stored(cx, source)
    is_mask = chosen.element is BOOL
    is_safe = is_mask and elementwise.is_in_step(cx, target, chosen)
    if cx.unit.history.may_overlap(chosen, target) and not is_safe:
        chosen = elementwise.stored(cx, chosen)
    # Overlaps are seen to, so all the stores count as one write, after the reads.
    (_write_marked if is_mask else _scatter)(cx, target.within(frozenset()), chosen, source, name)
    cx.unit.history.write(target.address.arrays)


def _put(cx: Context, place: View, source: Value, indices: Sequence[Value]) -> None:
    value = elementwise.item(cx, source, indices)
    is_cast = is_array(source)
    elementwise.assign(
        cx, place, elementwise.converted(cx, place.element, value) if is_cast else value
    )


def _write_marked(cx: Context, target: View, mask: Array, source: Value, name: str) -> None:
    if isinstance(source, Array) and source.shape:
        if len(source.shape) > 1:
            raise cx.error(f"cannot assign {describe(source)} through a mask", "use np.where")
        count = _each_marked(cx, mask, lambda position, indices: None)
        cx.guard(_ONE_EACH, numbers.exact(cx, source.shape[0]), count)
    _each_marked(cx, mask, lambda n, at: _put(cx, arrays.locate(cx, target, at), source, [n]))


def _scatter(cx: Context, target: View, chosen: Array, source: Value, name: str) -> None:
    shape = (*chosen.shape, *target.shape[1:])
    if isinstance(source, Array):
        elementwise.check_fit(cx, shape, source)

    def put(indices: Sequence[Value]) -> None:
        position = elementwise.item(cx, chosen, indices[: len(chosen.shape)])
        first = arrays.checked(cx, target, {0: position}, "writes", name)[0]
        _put(cx, arrays.locate(cx, target, [first, *indices[len(chosen.shape) :]]), source, indices)

    iteration.for_indices(cx, shape, put)
