"""NumPy's functions that make an array. Each is lazy, and takes memory only if it is written."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from gpukern.frontends.dsl import arrays, elementwise, numbers, sequences, views
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.forms import ComplexType, Element, RecordType
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    NONE,
    Known,
    Live,
    Tuple,
    Value,
    View,
    is_array,
    is_none,
    opened,
)
from gpukern.frontends.typed.types import DOUBLE, LONG, AddressSpace, Number

_ZERO, _ONE = Known(0), Known(1)


def dtype_of(cx: Context, spelling: Value, default: Element) -> Element:
    """In NumPy's functions, Python's own types have 64 bits."""
    named = spelling.value if isinstance(spelling, Known) else None
    for pythons, numpys in ((int, LONG), (float, DOUBLE), (complex, ComplexType(DOUBLE))):
        if named is pythons:
            return numpys
    return default if is_none(spelling) else arrays.element_named(cx, spelling)


def filled(cx: Context, shape: Sequence[Value], element: Element, value: Value | None) -> Value:
    if value is None or isinstance(element, RecordType) or is_array(value):
        result = arrays.allocate(cx, AddressSpace.PRIVATE, shape, element)
        if value is not None:
            elementwise.assign(cx, result, value)
        return result
    if isinstance(element, Number):
        value = Live(numbers.convert(cx, value, element))
    held = cx.hold(elementwise.converted(cx, element, value))
    return elementwise.lazy(cx, shape, element, _same, [held])


def _same(cx: Context, value: Value) -> Value:
    return value


def _new(value: Value | None, cx: Context, shape: Value, dtype: Value = NONE) -> Value:
    return filled(cx, arrays.shape_given(cx, shape), dtype_of(cx, dtype, DOUBLE), value)


def _like(value: Value | None, cx: Context, model: Value, /, dtype: Value = NONE) -> Value:
    array = elementwise.as_array(cx, model)
    return filled(cx, array.shape, dtype_of(cx, dtype, array.element), value)


for _name, _value in (("zeros", _ZERO), ("ones", _ONE), ("empty", None)):
    compiles(getattr(np, _name))(partial(_new, _value))
    compiles(getattr(np, f"{_name}_like"))(partial(_like, _value))


@compiles(np.full)
def _full(cx: Context, shape: Value, fill_value: Value, dtype: Value = NONE) -> Value:
    element = dtype_of(cx, dtype, elementwise.element_of(cx, fill_value))
    return filled(cx, arrays.shape_given(cx, shape), element, fill_value)


@compiles(np.full_like)
def _full_like(cx: Context, model: Value, /, fill_value: Value, dtype: Value = NONE) -> Value:
    return _like(fill_value, cx, model, dtype)


@compiles(np.ndarray.fill)
def _fill(cx: Context, array: Value, value: Value, /) -> Value:
    elementwise.assign(cx, arrays.view(cx, array), value)
    return NONE


@compiles(np.arange)
def _arange(cx: Context, first: Value, /, *rest: Value, dtype: Value = NONE) -> Value:
    if len(rest) > 2 or any(numbers.lift(cx, n).number.is_float for n in (first, *rest)):
        hint = "write start + step * np.arange(n)"
        raise cx.error("np.arange takes one to three integers in a kernel", hint)
    counted = sequences.make_range(cx, first, *rest)
    shape = arrays.shape_given(cx, sequences.count(cx, counted))
    element = dtype_of(cx, dtype, LONG)
    return elementwise.lazy(cx, shape, element, sequences.number_at, counted.parts[:3:2], True)


@compiles(np.array, np.copy)
def _array(cx: Context, items: Value, /, dtype: Value = NONE) -> Value:
    if isinstance(opened(items), Tuple):
        element = None if is_none(dtype) else dtype_of(cx, dtype, DOUBLE)
        return elementwise.of_items(cx, items, element)
    if is_none(dtype) and isinstance(items, View) and isinstance(items.element, RecordType):
        return elementwise.stored(cx, items)
    if is_none(dtype):
        return elementwise.apply(cx, _same, elementwise.as_array(cx, items))
    return _astype(cx, items, dtype)


@compiles(np.asarray)
def _asarray(cx: Context, items: Value, /) -> Value:
    return items if is_array(items) else _array(cx, items)


@compiles(np.ndarray.astype, np.astype)
def _astype(cx: Context, value: Value, /, dtype: Value) -> Value:
    element = dtype_of(cx, dtype, DOUBLE)
    if isinstance(element, RecordType):
        raise cx.error("a kernel cannot convert to a record", "assign to each field")
    return as_type(cx, element, value)


def as_type(cx: Context, element: Element, value: Value) -> Value:
    def convert(cx: Context, each: Value) -> Value:
        return elementwise.converted(cx, element, each)

    return elementwise.apply(cx, convert, value) if is_array(value) else convert(cx, value)


@compiles(np.ndarray.flatten)
def _flatten(cx: Context, array: Value, /) -> Value:
    copy = elementwise.stored(cx, elementwise.as_array(cx, array))
    return views.reshape(cx, copy, Known(-1))
