"""Arrays: finding an element, making local and private ones, and constant tables."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpukern.core import guards
from gpukern.core.diagnostics import CompileError
from gpukern.core.guards import Formula, Node, Operand
from gpukern.core.signature import MAX_DIMENSIONS
from gpukern.core.words import counted
from gpukern.frontends.dsl import language, numbers, overflow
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
from gpukern.frontends.typed.types import (
    INT,
    LONG,
    UINT,
    ULONG,
    AddressSpace,
    Array,
    Number,
    Qualifiers,
)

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
    if not 0 < array.size <= MAX_TABLE or not 1 <= array.ndim <= MAX_DIMENSIONS:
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
    address = build.address_of(build.read(variable, cx.at), element, cx.at, cx.unit.pointer_bits)
    return View((Live(address, arrays=frozenset([variable])), *map(Known, shape)))


def name_after(value: Value, name: str) -> None:
    """An array takes the first name that it is given, for faults and remarks."""
    for variable in value.address.arrays if isinstance(value, View) else ():
        variable.name = variable.name if variable.name.isidentifier() else name


def _new_array(space: AddressSpace, cx: Context, shape: Value, dtype: Value) -> Value:
    lengths = [known_integer(each) for each in indices(shape)]
    if None in lengths:
        hint = "use a number, a captured constant or a gk.Const parameter"
        raise cx.error("an array's shape must be known when compiling", hint)
    extents = [length or 0 for length in lengths]
    if not 1 <= len(extents) <= MAX_DIMENSIONS or min(extents) < 1:
        hint = "it has one to six positive lengths"
        raise cx.error(f"an array cannot have the shape {tuple(extents)}", hint)
    result = _declare(cx, space, extents, numbers.type_of(cx, dtype))
    cx.unit.arrays += result.address.arrays
    return result


def dynamic_local(cx: Context, dtype: Value) -> View:
    """The LDS that the launch has given. All such arrays of a kernel start at one address."""
    variable, element = cx.unit.dynamic_local, numbers.type_of(cx, dtype)
    assert variable
    address = build.address_of(build.read(variable, cx.at), element, cx.at, cx.unit.pointer_bits)
    length = Known(variable.type.size // element.size)
    return View((Live(address, arrays=frozenset([variable])), length))


compiles(language.local_array)(partial(_new_array, AddressSpace.LOCAL))
compiles(language.private_array)(partial(_new_array, AddressSpace.PRIVATE))


def indices(index: Value) -> tuple[Value, ...]:
    index = opened(index)
    return index.parts if isinstance(index, Tuple) else (index,)


def _position(cx: Context, index: Value, extent: Value) -> Expression:
    """Along one axis, counted from its start."""
    known = known_integer(index)
    if known is None:
        return build.convert(numbers.lift(cx, index).expression, INT)
    position = build.constant(known, INT, cx.at)
    return position if known >= 0 else build.binary("+", _length(cx, extent), position, cx.at)


def _length(cx: Context, extent: Value) -> Expression:
    return build.convert(numbers.lift(cx, extent).expression, INT)


def _check_index(cx: Context, array: View, axis: int, index: Value, words: tuple[str, str]) -> None:
    """`words` are the fault's message and hint."""
    if isinstance(index, Known) and isinstance(index.value, slice):
        raise cx.error("a kernel cannot slice an array", "add the slice's start to each index")
    number, extent = numbers.integer(cx, index, "an index"), array.shape[axis]
    known, length = known_integer(index), known_integer(extent)
    if known is not None and not -(length or INT.maximum) <= known < (length or INT.maximum):
        hint = f"this axis has {length} elements" if length else "an index has 32 bits"
        raise cx.error(f"index {known} is out of bounds", hint)
    terms = overflow.Terms(cx)
    value, limit = overflow.true_value(terms, number), terms.of(numbers.lift(cx, extent))
    value = _with_row_checked(terms, value, words[1])
    longest = length or min(INT.maximum, (1 << 32) // array.element.size)
    # As an unsigned number, a negative index is beyond any length.
    is_narrow = guards.contains(
        (longest - (1 << 32), UINT.maximum), guards.bounds_of(value, terms.ranges)
    )
    position = (
        guards.make("u32" if is_narrow else "u64", value) if known is None else max(known, ~known)
    )
    test = guards.make("<", position, guards.make("u32", limit))
    is_plain = is_narrow and number.number.bits == 32 and number.number.is_signed
    terms.guard(test, *words, guards.make("i32", value) if is_plain else value, limit)
    if number.formula:
        cx.settled.setdefault(number.formula, True)


def _with_row_checked(terms: overflow.Terms, index: Formula, hint: str) -> Formula:
    """Checks the row of `y * width + x` apart: only the product needs 64 bits, and a row shares
    it."""
    match index:
        case Node("+", (Node("*", _) as start, Operand() as rest)) if guards.contains(
            (0, INT.maximum), guards.bounds_of(rest, terms.ranges)
        ):
            fits = overflow.within(start, overflow.limits(INT), terms.ranges)
            message = "computes {0} as part of an index, which overflows 32 bits"
            terms.guard(fits, message, hint, start)
            return index if fits is True else guards.make("+", guards.make("i32", start), rest)
    return index


def _words(verb: str, name: str, axis: int, dimensions: int) -> tuple[str, str]:
    negative = "only a constant counts from the end"
    if dimensions == 1:
        hint = f"check the index, or guard it as in `if 0 <= i < len(x):`; {negative}"
        return f"{verb} {name}[{{0}}], out of bounds: '{name}' has {{1}} elements", hint
    place = ", ".join("{0}" if each == axis else ":" for each in range(dimensions))
    hint = f"check the index; {negative}. global_size has x first, as in {name}.shape[::-1]"
    return f"{verb} {name}[{place}], out of bounds: axis {axis} has {{1}} elements", hint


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


def _guarded(cx: Context, array: View, index: Value, verb: str, name: str) -> View:
    given = [_held(cx, each) for each in indices(index)]
    if len(given) > len(array.shape):
        raise _too_many_indices(cx, array, len(given))
    if cx.unit.is_numba:
        given = [_from_either_end(cx, *pair) for pair in zip(given, array.shape, strict=False)]
    for axis, each in enumerate(given):
        _check_index(cx, array, axis, each, _words(verb, name, axis, len(array.shape)))
    return locate(cx, array, given)


def _from_either_end(cx: Context, index: Value, extent: Value) -> Value:
    """In Numba any negative index counts from the end. One out of bounds stays, for its fault."""
    if not isinstance(index, Live) or index.is_natural or not index.type.is_scalar_integer:
        return index
    if not index.number.is_signed:
        return index
    signed, length = (numbers.cast(cx, each, LONG) for each in (index, extent))
    wrapped = cx.once(build.binary("+", signed, length, cx.at))
    wraps = build.compare("<", build.convert(wrapped, ULONG), build.convert(length, ULONG), cx.at)
    return Live(cx.copy(build.choose(wraps, wrapped, signed, cx.at)))


def _held(cx: Context, index: Value) -> Value:
    """A sum's operands are held already, and `_split` wants to see its constant."""
    return index if isinstance(index, Live) and index.formula else cx.hold(index)


def locate(cx: Context, array: View, given: Sequence[Value]) -> View:
    """What is at indices that are in bounds: a row, or with no dimension left, an element."""
    start: Expression = build.zero(INT, cx.at)
    distance = start
    for axis, extent in enumerate(array.shape):
        length = _length(cx, extent)
        start, distance = _times(cx, start, length), _times(cx, distance, length)
        if axis < len(given):
            term, shift = _split(_position(cx, given[axis], extent))
            start, distance = _plus(cx, start, term), _plus(cx, distance, shift)
    if not isinstance(distance, tree.Constant):
        start, distance = _plus(cx, start, distance), build.zero(INT, cx.at)
    pointer = build.offset(array.address.expression, cx.once(start), cx.at)
    pointer = build.offset(pointer, distance, cx.at)
    address = replace(array.address, expression=pointer)
    return replace(array, parts=(address, *array.shape[len(given) :]))


def _too_many_indices(cx: Context, array: View, given: int) -> CompileError:
    count = len(array.shape)
    message = f"this array has {counted(count, 'dimension')}, but gets {given} indices"
    hint = f"annotate it as gk.Array[gk.{type_name(array.element)}, {given}], or use fewer"
    return cx.error(message, hint)


def read(cx: Context, array: View, index: Value, name: str) -> Value:
    return load(cx, _guarded(cx, array, index, "reads", name))


def load(cx: Context, value: Value) -> Value:
    """Read the elements that are not read yet."""
    if isinstance(value, Tuple):
        return Tuple(tuple(load(cx, part) for part in value.parts))
    if isinstance(value, View) and not value.shape:
        return Live(cx.copy(build.dereference(value.address.expression, cx.at)), value.is_weak)
    return value


def element_to_write(cx: Context, array: Value, index: Value, name: str) -> View:
    if isinstance(opened(array), Tuple):
        raise cx.error("a tuple cannot be changed", "use gk.private_array(n, dtype)")
    found = _guarded(cx, view(cx, array), index, "writes", name)
    if found.pointer.space is AddressSpace.CONSTANT:
        hint = "it is compiled in as a constant; to write to it, pass it as an argument"
        raise cx.error("a captured array is read-only", hint)
    if found.shape:
        raise cx.error("this is a whole row", "give an index for every dimension, as in a[i, j]")
    return found
