"""What a parameter is, as far as the code depends on it: from its annotation or its argument."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpukern.core import images
from gpukern.core.bfloat import bfloat16
from gpukern.core.diagnostics import CompileError, Location
from gpukern.core.signature import MAX_DIMENSIONS
from gpukern.frontends.dsl import language
from gpukern.frontends.dsl.captures import fingerprint, frozen
from gpukern.frontends.typed.types import (
    BFLOAT,
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    NUMBERS,
    SAMPLER,
    ULONG,
    UNQUALIFIED,
    VECTOR_WIDTHS,
    Array,
    Field,
    Image,
    Number,
    Record,
    Type,
)

_SCALARS = {type.dtype: type for type in (BOOL, BFLOAT, *NUMBERS.values()) if type.lanes == 1}
TYPE_HINT = (
    "the types are gk.i8 to gk.u64, gk.f16 to gk.f64, gk.bf16, gk.c64, gk.c128, bool, and vectors "
    "of 2, 3, 4, 8 or 16 lanes, such as gk.Vector[gk.f32, 4]"
)


@dataclass(frozen=True)
class ComplexType(Type):
    part: Number

    @property
    def size(self) -> int:
        return 2 * self.part.size

    @property
    def dtype(self) -> str:
        return f"complex{8 * self.size}"


class Member(NamedTuple):
    element: Element
    offset: int
    shape: tuple[int, ...]


class RecordType(Record):
    """NumPy's structured dtype. There is one object for each: get it from `element_type`."""

    def __init__(self, dtype: np.dtype[Any], members: dict[str, Member]) -> None:
        super().__init__("record", defined=True, end=dtype.itemsize)
        self.dtype, self.members = dtype, members
        self.alignment = math.gcd(dtype.itemsize, INT.size)
        for number, (name, (element, offset, shape)) in enumerate(members.items()):
            type = stored_as(element)
            for length in reversed(shape):
                type = Array(type, length)
            plain = name if name.isidentifier() and name.isascii() else f"field_{number}"
            self.fields.append(Field(plain, type, offset, UNQUALIFIED))

    def __reduce__(self) -> tuple[object, ...]:
        return element_type, (self.dtype,)


Element = Number | ComplexType | RecordType
"""What an array can hold."""


def stored_as(element: Element) -> Type:
    return element.part.with_lanes(2) if isinstance(element, ComplexType) else element


@dataclass(frozen=True)
class Single:
    """A number, a vector, a record, an image or a sampler."""

    type: Type
    is_weak: bool = False
    """A Python number, which takes the type of what it meets."""


@dataclass(frozen=True)
class ArrayOf:
    element: Element
    dimensions: int
    overlaps: bool = False
    is_strided: bool = False
    lengths: tuple[tuple[int, int], ...] = ()
    """The axes whose lengths are compiled in, each with its length."""


@dataclass(frozen=True)
class Fixed:
    """A value that is compiled in."""

    key: Hashable
    value: object = field(compare=False)

    @classmethod
    def of(cls, value: object) -> Fixed:
        return cls(fingerprint(value), frozen(value))


Form = Single | ArrayOf | Fixed

_NAMED: tuple[tuple[object, Single], ...] = (
    (bool, Single(BOOL, is_weak=True)),
    (int, Single(INT, is_weak=True)),
    (float, Single(FLOAT, is_weak=True)),
    (complex, Single(ComplexType(FLOAT), is_weak=True)),
    (images.Image, Single(Image())),
    (images.Sampler, Single(SAMPLER)),
)


def is_type(spelling: object) -> bool:
    """Whether `spelling` is meant as a type of number, even one that no kernel has."""
    is_scalar = isinstance(spelling, type) and issubclass(spelling, np.generic)
    return (
        is_scalar or spelling is language.bf16 or isinstance(spelling, language.Vector | np.dtype)
    )


def number_type(spelling: object) -> Number | None:
    """The type that `gk.f32`, `np.float32`, a dtype, `bool` or `gk.Vector[...]` stands for."""
    if isinstance(spelling, language.Vector):
        element, lanes = number_type(spelling.element), spelling.lanes
        if element and element.lanes == 1 and isinstance(lanes, int) and lanes in VECTOR_WIDTHS:
            return element.with_lanes(lanes)
        return None
    if spelling is language.bf16:
        return number_type(bfloat16())
    if isinstance(spelling, np.dtype):
        return _SCALARS.get(spelling.name) if spelling.isnative else None
    if not (isinstance(spelling, type) and (is_type(spelling) or spelling is bool)):
        return None
    try:
        return number_type(np.dtype(spelling))
    except TypeError:  # An abstract type, such as np.floating.
        return None


def element_type(spelling: object) -> Element | None:
    """Like `number_type`, with complex numbers and records."""
    if isinstance(spelling, type) and issubclass(spelling, np.complex64 | np.complex128):
        spelling = np.dtype(spelling)
    if isinstance(spelling, np.dtype) and spelling.names:
        return _record_type(spelling)
    if isinstance(spelling, np.dtype) and spelling in (np.complex64, np.complex128):
        return ComplexType(FLOAT if spelling == np.complex64 else DOUBLE)
    return number_type(spelling)


@cache
def _record_type(dtype: np.dtype[Any]) -> RecordType | None:
    """None if a field is no number or is empty, or if two overlap."""
    members: dict[str, Member] = {}
    taken: set[int] = set()
    fields: Any = dtype.fields
    for name in dtype.names or ():
        inner, offset, *_ = fields[name]
        element, own = element_type(inner.base), range(offset, offset + inner.itemsize)
        if element is None or not own or taken.intersection(own):
            return None
        members[name] = Member(element, offset, inner.shape)
        taken.update(own)
    return RecordType(dtype, members)


def integer_type(value: int) -> Number | None:
    """What holds a Python int."""
    fitting = (each for each in (INT, LONG, ULONG) if each.minimum <= value <= each.maximum)
    return next(fitting, None)


def annotated(annotation: object, at: Location) -> Single | ArrayOf | None:
    """`None` if it leaves the form to the argument."""
    if named := next((form for name, form in _NAMED if annotation is name), None):
        return named
    if isinstance(annotation, language.Array):
        dimensions = annotation.dimensions
        if not isinstance(dimensions, int) or not 1 <= dimensions <= MAX_DIMENSIONS:
            hint = "give their number, from 1 to 6, as in gk.Array[gk.f32, 2]"
            raise CompileError(f"an array cannot have {dimensions!r} dimensions", at, hint)
        return ArrayOf(_required_type(annotation.element, at), dimensions)
    return Single(_required_type(annotation, at)) if is_type(annotation) else None


def _required_type(spelling: object, at: Location) -> Element:
    type = element_type(spelling)
    if type is None:
        name = getattr(spelling, "__name__", "this")
        raise CompileError(f"{name} is not a type of number that a kernel has", at, TYPE_HINT)
    return type


def inferred(argument: object) -> Form | None:
    """`None` if no kernel can take it."""
    if isinstance(argument, np.ndarray | np.generic):
        element = element_type(argument.dtype)
        if element is None or argument.ndim > MAX_DIMENSIONS:
            return None
        return ArrayOf(element, argument.ndim) if argument.ndim else Single(element)
    if isinstance(argument, int) and not isinstance(argument, bool):
        type = integer_type(argument)
        return Single(type, is_weak=True) if type else None
    for name, form in _NAMED:
        if isinstance(argument, name):  # type: ignore[arg-type]
            return form
    is_fixed = callable(argument) or isinstance(argument, str | tuple | np.dtype | None)
    return Fixed.of(argument) if is_fixed else None
