"""Arrays: finding an element, making local and private ones, and constant tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpukern.diagnostics import CompileError
from gpukern.frontends.dsl import forms, language, numbers, operators
from gpukern.frontends.dsl.captures import fingerprint
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Tuple,
    Value,
    View,
    describe,
    is_number,
    known_integer,
    opened,
    type_name,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import INT, AddressSpace, Array, Number, Qualifiers

MAX_TABLE = 1 << 16
_MAX_BYTES = 1 << 24


def view(cx: Context, value: Value) -> View:
    if isinstance(value, View):
        return value
    if isinstance(value, Known) and isinstance(value.value, np.ndarray | tuple):
        key = fingerprint(value.value)
        if key not in cx.unit.tables:
            cx.unit.tables[key] = _table(cx, value.value)
        return cx.unit.tables[key]
    raise cx.error(f"{describe(value)} is not an array", "pass a NumPy array as an argument")


def _table(cx: Context, data: np.ndarray | tuple[object, ...]) -> View:
    """A captured array or tuple, in constant memory."""
    array = cx.fold(np.array, data, dtype=object if isinstance(data, tuple) else None).value
    assert isinstance(array, np.ndarray)
    if not 0 < array.size <= MAX_TABLE or not 1 <= array.ndim <= forms.MAX_DIMENSIONS:
        message = f"a table of shape {array.shape} cannot be compiled into the kernel"
        raise cx.error(message, f"the limit is {MAX_TABLE:,} numbers; pass it as an argument")
    cells = [Known(each) for each in array.flat]
    if not all(map(is_number, cells)):
        hint = "index it with a constant, as in a gk.unroll(...) loop"
        raise cx.error("only a table of numbers can be indexed at run time", hint)
    element, is_weak = numbers.common(cx, cells)
    result = _declare(cx, AddressSpace.CONSTANT, array.shape, element)
    (variable,) = result.address.arrays
    variable.contents = [
        tree.Entry(number * element.size, numbers.convert(cx, cell, element))
        for number, cell in enumerate(cells)
    ]
    return replace(result, is_weak=is_weak)


def _declare(cx: Context, space: AddressSpace, shape: Sequence[int], element: Number) -> View:
    type, name = Array(element, math.prod(shape)), f"({space.name.lower()} array)"
    if type.size > _MAX_BYTES:
        raise cx.error(f"this array would take {type.size:,} bytes", "pass it as an argument")
    variable = tree.Variable(name, type, cx.at, Qualifiers(space))
    address = build.address_of(build.read(variable, cx.at), element, cx.at)
    return View((Live(address, arrays=frozenset([variable])), *map(Known, shape)))


def name_after(value: Value, name: str) -> None:
    """An array takes the first name that it is given, for faults and remarks."""
    for variable in value.address.arrays if isinstance(value, View) else ():
        variable.name = variable.name if variable.name.isidentifier() else name


def _new_array(space: AddressSpace, cx: Context, shape: Value, dtype: Value) -> Value:
    lengths = [known_integer(each) for each in _indices(shape)]
    if None in lengths:
        hint = "use a number, a captured constant or a gk.Const parameter"
        raise cx.error("an array's shape must be known when compiling", hint)
    extents = [length or 0 for length in lengths]
    if not 1 <= len(extents) <= forms.MAX_DIMENSIONS or min(extents) < 1:
        hint = "it has one to three positive lengths"
        raise cx.error(f"an array cannot have the shape {tuple(extents)}", hint)
    result = _declare(cx, space, extents, numbers.type_of(cx, dtype))
    cx.unit.arrays += result.address.arrays
    return result


compiles(language.local_array)(partial(_new_array, AddressSpace.LOCAL))
compiles(language.private_array)(partial(_new_array, AddressSpace.PRIVATE))


def _indices(index: Value) -> tuple[Value, ...]:
    index = opened(index)
    return index.parts if isinstance(index, Tuple) else (index,)


def _position(cx: Context, index: Value, extent: Value) -> Value:
    """Along one axis, counted from its start."""
    if isinstance(index, Known) and isinstance(index.value, slice):
        raise cx.error("a kernel cannot slice an array", "add the slice's start to each index")
    numbers.integer(cx, index, "an index")
    known, length = known_integer(index), known_integer(extent)
    if known is None:
        return index
    if not -(length or INT.maximum) <= known < (length or INT.maximum):
        hint = f"this axis has {length} elements" if length else "an index has 32 bits"
        raise cx.error(f"index {known} is out of bounds", hint)
    return Known(known) if known >= 0 else operators.binary(cx, "+", extent, Known(known))


def _split(position: Expression) -> tuple[Expression, Expression]:
    """Into what varies and a constant, so that neighbouring elements share their arithmetic."""
    at = position.location
    match position:
        case tree.Constant():
            return build.zero(INT, at), position
        case tree.Binary(operator="+" | "-" as sign, right=tree.Constant() as term):
            return position.left, term if sign == "+" else build.unary("-", term, at)
    return position, build.zero(INT, at)


def _plus(cx: Context, a: Expression, b: Expression) -> Expression:
    if 0 in (build.integer_value(a), build.integer_value(b)):
        return b if build.integer_value(a) == 0 else a
    return build.binary("+", a, b, cx.at)


def _times(cx: Context, a: Expression, b: Expression) -> Expression:
    return a if build.integer_value(a) == 0 else build.binary("*", a, b, cx.at)


def locate(cx: Context, array: View, index: Value) -> View:
    """What is at an index: a row, or with no dimension left, an element."""
    indices = _indices(index)
    if len(indices) > len(array.shape):
        raise _too_many_indices(cx, array, len(indices))
    start: Expression = build.zero(INT, cx.at)
    distance = start
    for axis, extent in enumerate(array.shape):
        length = numbers.cast(cx, extent, INT)
        start, distance = _times(cx, start, length), _times(cx, distance, length)
        if axis < len(indices):
            term, shift = _split(numbers.cast(cx, _position(cx, indices[axis], extent), INT))
            start, distance = _plus(cx, start, term), _plus(cx, distance, shift)
    if not isinstance(distance, tree.Constant):
        start, distance = _plus(cx, start, distance), build.zero(INT, cx.at)
    pointer = build.offset(array.address.expression, cx.once(start), cx.at)
    pointer = build.offset(pointer, distance, cx.at)
    address = replace(array.address, expression=pointer)
    return replace(array, parts=(address, *array.shape[len(indices) :]))


def _too_many_indices(cx: Context, array: View, given: int) -> CompileError:
    count = len(array.shape)
    message = f"this array has {count} dimension{'s' * (count > 1)}, but gets {given} indices"
    hint = f"annotate it as gk.Array[gk.{type_name(array.element)}, {given}], or use fewer"
    return cx.error(message, hint)


def read(cx: Context, array: View, index: Value) -> Value:
    return load(cx, locate(cx, array, index))


def load(cx: Context, value: Value) -> Value:
    """Read the elements that are not read yet."""
    if isinstance(value, Tuple):
        return Tuple(tuple(load(cx, part) for part in value.parts))
    if isinstance(value, View) and not value.shape:
        return Live(cx.copy(build.dereference(value.address.expression, cx.at)), value.is_weak)
    return value


def element_to_write(cx: Context, array: Value, index: Value) -> View:
    if isinstance(opened(array), Tuple):
        raise cx.error("a tuple cannot be changed", "use gk.private_array(n, dtype)")
    found = locate(cx, view(cx, array), index)
    if found.pointer.space is AddressSpace.CONSTANT:
        hint = "it is compiled in as a constant; to write to it, pass it as an argument"
        raise cx.error("a captured array is read-only", hint)
    if found.shape:
        raise cx.error("this is a whole row", "give an index for every dimension, as in a[i, j]")
    return found
