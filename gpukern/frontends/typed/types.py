"""Types, with their sizes and alignments on the device.

A type has no qualifiers. They belong to what has the type: a variable, a field, a pointer's target.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cache

from gpukern.core.chips import round_up
from gpukern.core.images import IMAGE_AXES

VECTOR_WIDTHS = (2, 3, 4, 8, 16)


class AddressSpace(Enum):
    PRIVATE = "__private"
    LOCAL = "__local"
    GLOBAL = "__global"
    CONSTANT = "__constant"

    @property
    def null(self) -> int:
        """The null pointer. Address 0 is a real place in local and private memory."""
        return 0xFFFF_FFFF if self in (AddressSpace.PRIVATE, AddressSpace.LOCAL) else 0


@dataclass(frozen=True, slots=True)
class Qualifiers:
    space: AddressSpace = AddressSpace.PRIVATE
    const: bool = False
    volatile: bool = False
    restrict: bool = False

    def __str__(self) -> str:
        space = "" if self.space is AddressSpace.PRIVATE else f"{self.space.value} "
        return space + "const " * self.const + "volatile " * self.volatile


UNQUALIFIED = Qualifiers()


class Type:
    """`is_integer` and `is_float` also hold for vectors of those."""

    lanes = 1
    is_integer = False
    is_float = False
    is_aggregate = False

    @property
    def size(self) -> int:
        raise NotImplementedError

    @property
    def align(self) -> int:
        return self.size

    @property
    def is_complete(self) -> bool:
        return True

    @property
    def is_scalar_integer(self) -> bool:
        return self.is_integer and self.lanes == 1


@dataclass(frozen=True)
class Void(Type):
    @property
    def size(self) -> int:
        return 1

    @property
    def is_complete(self) -> bool:
        return False

    def __str__(self) -> str:
        return "void"


class Family(Enum):
    BOOL = "bool"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    FLOAT = "float"
    BFLOAT = "bfloat"
    """The upper half of a float. Only Python kernels have it."""


_NAMES = {
    Family.BOOL: {8: "bool"},
    Family.SIGNED: {8: "char", 16: "short", 32: "int", 64: "long"},
    Family.UNSIGNED: {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"},
    Family.FLOAT: {16: "half", 32: "float", 64: "double"},
    Family.BFLOAT: {16: "bfloat"},
}


class Number(Type):
    """A scalar or a vector. There is one object for each: get it from `number`."""

    def __init__(self, family: Family, bits: int, lanes: int) -> None:
        self.family, self.bits, self.lanes = family, bits, lanes
        self.is_float = family in (Family.FLOAT, Family.BFLOAT)
        self.is_integer = not self.is_float
        self.is_signed = family is Family.SIGNED
        self.words_per_lane = 2 if bits == 64 else 1

    @property
    def size(self) -> int:
        return self.bits // 8 * (4 if self.lanes == 3 else self.lanes)

    @property
    def element(self) -> Number:
        return self.with_lanes(1)

    @property
    def signed(self) -> Number:
        """The signed integers of the same shape."""
        return number(Family.SIGNED, self.bits, self.lanes)

    @property
    def unsigned(self) -> Number:
        return number(Family.UNSIGNED, self.bits, self.lanes)

    @property
    def minimum(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @property
    def maximum(self) -> int:
        return 1 if self.family is Family.BOOL else (1 << self.bits - self.is_signed) - 1

    @property
    def dtype(self) -> str:
        """NumPy's name for the type of a lane."""
        if self.family is Family.BOOL:
            return "bool"
        integer = "int" if self.is_signed else "uint"
        return f"{self.family.value if self.is_float else integer}{self.bits}"

    def with_lanes(self, lanes: int) -> Number:
        return number(self.family, self.bits, lanes)

    def __repr__(self) -> str:
        return _NAMES[self.family][self.bits] + (str(self.lanes) if self.lanes > 1 else "")


@cache
def number(family: Family, bits: int, lanes: int, /) -> Number:
    return Number(family, bits, lanes)


VOID = Void()
BOOL = number(Family.BOOL, 8, 1)
CHAR, SHORT, INT, LONG = (number(Family.SIGNED, bits, 1) for bits in (8, 16, 32, 64))
UCHAR, USHORT, UINT, ULONG = (number(Family.UNSIGNED, bits, 1) for bits in (8, 16, 32, 64))
HALF, FLOAT, DOUBLE = (number(Family.FLOAT, bits, 1) for bits in (16, 32, 64))
BFLOAT = number(Family.BFLOAT, 16, 1)

NUMBERS = {
    str(scalar.with_lanes(lanes)): scalar.with_lanes(lanes)
    for scalar in (CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG, HALF, FLOAT, DOUBLE)
    for lanes in (1, *VECTOR_WIDTHS)
}


@dataclass(frozen=True)
class Pointer(Type):
    target: Type
    qualifiers: Qualifiers
    """The target's qualifiers."""
    device_bits: int
    """The chip's `pointer_bits`. Pointers to local and private memory have 32 on every chip."""

    @property
    def space(self) -> AddressSpace:
        return self.qualifiers.space

    @property
    def size(self) -> int:
        is_on_chip = self.space in (AddressSpace.PRIVATE, AddressSpace.LOCAL)
        return 4 if is_on_chip else self.device_bits // 8

    def __str__(self) -> str:
        return f"{self.qualifiers}{self.target}*"


class Handle(Type):
    """An image or a sampler. A variable of this type is never assigned, and has no address."""

    @property
    def size(self) -> int:
        return 4


@dataclass(frozen=True)
class Image(Handle):
    is_written: bool = False
    kind: str = "image2d"

    @property
    def axes(self) -> tuple[str, ...]:
        """The names of the axes, in the order of the coordinates."""
        return IMAGE_AXES[self.kind][::-1]

    def __str__(self) -> str:
        return f"{'write' if self.is_written else 'read'}_only {self.kind}_t"


@dataclass(frozen=True)
class SamplerType(Handle):
    """A constant of this type holds a `Sampler.code`."""

    def __str__(self) -> str:
        return "sampler_t"


SAMPLER = SamplerType()


@dataclass(frozen=True)
class Array(Type):
    element: Type
    length: int | None
    is_aggregate = True

    @property
    def size(self) -> int:
        return self.element.size * (self.length or 0)

    @property
    def align(self) -> int:
        return self.element.align

    @property
    def is_complete(self) -> bool:
        return self.length is not None

    def __str__(self) -> str:
        name, bracket, inner = str(self.element).partition("[")
        return f"{name}[{'' if self.length is None else self.length}]{bracket}{inner}"


@dataclass(frozen=True)
class Field:
    name: str
    """Empty for an anonymous struct or union."""
    type: Type
    offset: int
    qualifiers: Qualifiers = UNQUALIFIED


@dataclass(eq=False)
class Record(Type):
    """A struct or a union. It starts empty, so that its fields can point to it."""

    name: str
    is_union: bool = False
    fields: list[Field] = field(default_factory=list, repr=False)
    defined: bool = False
    alignment: int = 1
    end: int = 0
    parts: int = 0
    """How many fields the record has, at any depth."""
    is_aggregate = True

    def add(self, name: str, type: Type, qualifiers: Qualifiers, align: int) -> None:
        offset = 0 if self.is_union else round_up(self.end, align)
        self.fields.append(Field(name, type, offset, qualifiers))
        self.end = max(self.end, offset + type.size)
        self.alignment = max(self.alignment, align)
        inner = innermost(type)
        self.parts += 1 + (inner.parts if isinstance(inner, Record) else 0)

    def named_fields(self) -> Iterator[Field]:
        """The fields, with those of anonymous members in their place."""
        for each in self.fields:
            if each.name:
                yield each
            elif isinstance(each.type, Record):
                for inner in each.type.named_fields():
                    offset = each.offset + inner.offset
                    yield Field(inner.name, inner.type, offset, inner.qualifiers)

    def find(self, name: str) -> Field | None:
        return next((each for each in self.named_fields() if each.name == name), None)

    @property
    def size(self) -> int:
        return round_up(self.end, self.alignment)

    @property
    def align(self) -> int:
        return self.alignment

    @property
    def is_complete(self) -> bool:
        return self.defined

    def __str__(self) -> str:
        return f"{'union' if self.is_union else 'struct'} {self.name or '(anonymous)'}"


def innermost(type: Type) -> Type:
    """What an array of any number of dimensions holds. Any other type is its own."""
    while isinstance(type, Array):
        type = type.element
    return type


def as_number(type: Type) -> Number:
    """How a register holds a number or a pointer."""
    if isinstance(type, Number):
        return type
    return ULONG if isinstance(type, Pointer) and type.size == ULONG.size else UINT
