"""Views of an array's memory: rows, slices, fields, transposes and other shapes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from gpukern.core.diagnostics import did_you_mean
from gpukern.core.guards import Rule
from gpukern.core.signature import MAX_DIMENSIONS
from gpukern.frontends.dsl import arrays, elementwise, forms, numbers, operators, selections, slices
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.forms import ComplexType, Element, RecordType
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    Known,
    Lazy,
    Live,
    Slice,
    Value,
    View,
    describe,
    is_none,
    known_integer,
    opened,
    type_name,
    upper_bound,
)
from gpukern.frontends.typed import build
from gpukern.frontends.typed.types import BOOL, INT, UCHAR, UINT, USHORT

_ZERO, _ONE, _WHOLE = Known(0), Known(1), Known(slice(None))
_UNITS = {each.size: each for each in (UCHAR, USHORT, UINT)}
_KEEPS_SIZE = Rule.of(
    "x0 == x1", "reshapes {0} elements to a shape of {1}", "check the lengths", "x0", "x1"
)
_IS_LENGTH = Rule.of("0 <= x0", "reshapes to a length of {0}", "only a constant can be -1", "x0")
_IS_PACKED = Rule.of(
    "x0 == x1 or x2 <= 1",
    "reshapes an array that NumPy would have to copy",
    "reshape its .copy(), or index its axes one by one",
)


def read(cx: Context, whole: Value, index: Value, name: str) -> Value:
    given = arrays.indices(index)
    if selections.is_selection(index):
        return selections.read(cx, whole, index, name)
    if isinstance(whole, Lazy) and len(given) == len(whole.shape) and all(map(_is_position, given)):
        positions = arrays.checked(cx, whole, dict(enumerate(given)), "reads", name)
        return elementwise.item(cx, whole, list(positions.values()))
    found = subscript(cx, arrays.view(cx, whole), index, "reads", name)
    return arrays.load(cx, found)


def _is_position(index: Value) -> bool:
    return not (is_none(index) or _is_ellipsis(index) or isinstance(opened(index), Slice))


def _is_ellipsis(index: Value) -> bool:
    return isinstance(index, Known) and index.value is Ellipsis


def subscript(cx: Context, array: View, index: Value, verb: str, name: str) -> View:
    """`array[index]`, which is not read yet. `verb` and `name` are for a fault's message."""
    if isinstance(index, Known) and isinstance(index.value, str):
        return field(cx, array, index.value)
    if isinstance(array.element, RecordType) and not array.shape:
        return _field_at(cx, array, index)
    given = _spelled_out(cx, array, arrays.indices(index))
    used = [each for each in given if not is_none(each)]
    wanted = {axis: each for axis, each in enumerate(used) if _is_position(each)}
    positions = arrays.checked(cx, array, wanted, verb, name)
    shape: list[Value] = []
    strides: list[Value] = []
    steps: list[Hashable] = []
    axes = enumerate(zip(array.shape, array.strides, strict=True))
    for each in map(opened, given):
        if is_none(each):
            steps.append((len(shape), "new axis"))
            shape, strides = [*shape, _ONE], [*strides, _ZERO]
            continue
        axis, (extent, stride) = next(axes)
        if isinstance(each, Slice):
            span = slices.resolve(cx, each, extent)
            positions[axis] = span.start
            steps += [(len(shape), span.key)] if span.key else []
            shape.append(span.length)
            strides.append(arrays.scaled(cx, stride, span.step))
        else:
            steps.append(len(shape))
    if len(shape) > MAX_DIMENSIONS:
        raise cx.error(f"this view would have {len(shape)} dimensions", "the limit is six")
    return arrays.derived(cx, array, arrays.moved(cx, array, positions), shape, strides, steps)


def _spelled_out(cx: Context, array: View, given: Sequence[Value]) -> list[Value]:
    """With an index or a slice for every axis."""
    dots = [number for number, each in enumerate(given) if _is_ellipsis(each)]
    if len(dots) > 1:
        raise cx.error("an index can have only one '...'", "write ':' for each other axis")
    count = sum(not is_none(each) for each in given) - len(dots)
    if count > len(array.shape):
        raise arrays.too_many_indices(cx, array, count)
    at = dots[0] if dots else len(given)
    return [*given[:at], *[_WHOLE] * (len(array.shape) - count), *given[at + 1 :]]


# Fields


def field(cx: Context, array: View, name: str) -> View:
    record = array.element
    if not isinstance(record, RecordType):
        raise cx.error(f"{describe(array)} has no field '{name}'", "index it with integers")
    if name not in record.members:
        hint = did_you_mean(name, record.members, f"it has {', '.join(record.members)}")
        raise cx.error(f"this record has no field '{name}'", hint)
    element, offset, shape = record.members[name]
    if len(array.shape) + len(shape) > MAX_DIMENSIONS:
        raise cx.error(
            f"the field '{name}' makes more than six dimensions", "index the array first"
        )
    return _within(cx, array, element, offset, shape)


def fields(cx: Context, record: View) -> list[View]:
    assert isinstance(record.element, RecordType)
    return [field(cx, record, name) for name in record.element.members]


def _field_at(cx: Context, record: View, index: Value) -> View:
    every, number = fields(cx, record), known_integer(index)
    if number is None or not -len(every) <= number < len(every):
        hint = "name the field with a constant, as in p['x'] or p.x"
        raise cx.error(f"{describe(index)} picks no field of this record", hint)
    return every[number]


def complex_part(cx: Context, array: View, number: int) -> View:
    """The real parts, for 0, or the imaginary ones."""
    assert isinstance(array.element, ComplexType)
    return _within(cx, array, array.element.part, number * array.element.part.size, ())


def _within(cx: Context, array: View, element: Element, offset: int, shape: Sequence[int]) -> View:
    """What lies `offset` bytes into each element. Strides then count in a unit that divides all."""
    outer = array.pointer.target.size
    size = math.gcd(outer, offset, element.size)
    unit = forms.stored_as(element) if size == element.size else _UNITS[math.gcd(size, UINT.size)]
    pointer = build.convert(array.address.expression, replace(array.pointer, target=unit))
    pointer = build.offset(pointer, build.constant(offset // unit.size, INT, cx.at), cx.at)
    strides = [arrays.scaled(cx, each, Known(outer // unit.size)) for each in array.strides]
    for axis in range(len(shape)):
        strides.append(Known(math.prod(shape[axis + 1 :]) * element.size // unit.size))
    lengths = [*array.shape, *map(Known, shape)]
    found = arrays.derived(cx, array, pointer, lengths, strides, ["field"])
    return replace(found, element=element)


# Other shapes


@compiles(np.transpose, np.ndarray.transpose, folds=True)
def transpose(cx: Context, whole: Value, /, *axes: Value) -> Value:
    array = arrays.view(cx, whole)
    count = len(array.shape)
    given = [known_integer(each) for each in (arrays.indices(axes[0]) if len(axes) == 1 else axes)]
    order = [each % count for each in given if each is not None and -count <= each < count]
    if given and (len(given) != count or sorted(order) != list(range(count))):
        hint = f"name each of its {count} axes once, with constants"
        raise cx.error(f"these are not the axes of {describe(array)}", hint)
    order = order or list(range(count))[::-1]
    shape, strides = ([each[axis] for axis in order] for each in (array.shape, array.strides))
    return arrays.derived(cx, array, array.address.expression, shape, strides, [tuple(order)])


@compiles(np.reshape, np.ndarray.reshape, folds=True)
def reshape(cx: Context, whole: Value, first: Value, /, *rest: Value) -> Value:
    """NumPy would copy an array whose elements are not evenly spaced. Here that is a fault."""
    array = arrays.view(cx, whole)
    wanted = [
        arrays.length_of(cx, each) for each in ((first, *rest) if rest else arrays.indices(first))
    ]
    stated = [each for each in wanted if known_integer(each) != -1]
    if not array.shape or len(stated) < len(wanted) - 1 or not 0 < len(wanted) <= MAX_DIMENSIONS:
        hint = "a shape has one to six lengths, of which one may be -1"
        raise cx.error(f"cannot reshape {describe(array)} like this", hint)
    for each in stated:
        cx.guard(_IS_LENGTH, numbers.exact(cx, each))
    size = arrays.size_of(cx, array.shape)
    missing = operators.binary(cx, "//", size, arrays.size_of(cx, stated))
    shape = [cx.hold(each if each in stated else missing) for each in wanted]
    cx.guard(_KEEPS_SIZE, *(numbers.exact(cx, n) for n in (size, arrays.size_of(cx, shape))))
    spaced = arrays.packed_strides(cx, array.shape, array.strides[-1])
    for own, even, length in zip(array.strides, spaced, array.shape, strict=True):
        cx.guard(_IS_PACKED, *(numbers.lift(cx, each) for each in (own, even, length)))
    lengths = [replace(n, is_natural=True) if isinstance(n, Live) else n for n in shape]
    bounds = [most for each in array.shape if (most := upper_bound(each)) is not None]
    if not stated and isinstance(lengths[0], Live) and len(bounds) == len(array.shape):
        lengths = [replace(lengths[0], most=math.prod(bounds))]
    strides = arrays.packed_strides(cx, lengths, array.strides[-1])
    return arrays.derived(cx, array, array.address.expression, lengths, strides, [object()])


@compiles(np.ndarray.view)
def _view_as(cx: Context, whole: Value, /, dtype: Value) -> Value:
    array, element = arrays.view(cx, whole), arrays.element_named(cx, dtype)
    if element.size != array.element.size or BOOL in (element, array.element):
        message = f"cannot view {describe(array)} as {type_name(element)}"
        raise cx.error(message, "choose a type of the same size, or convert it with .astype")
    return _within(cx, array, element, 0, ())


@compiles(np.ravel, folds=True)
def _ravel(cx: Context, whole: Value, /) -> Value:
    """NumPy would also copy an array that has even gaps."""
    flat = arrays.view(cx, reshape(cx, whole, Known(-1)))
    cx.guard(_IS_PACKED, *(numbers.lift(cx, each) for each in (flat.strides[0], _ONE, *flat.shape)))
    return flat
