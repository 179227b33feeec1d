"""Numba's types and signatures, as far as a kernel needs them. Numba's own objects work too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpukern.core.diagnostics import CompileError
from gpukern.frontends.dsl import language
from gpukern.frontends.dsl.numba_rules import as_dtype


@dataclass(frozen=True)
class Signature:
    return_type: object
    args: tuple[object, ...]


@dataclass(frozen=True)
class Array:
    dtype: Type
    ndim: int
    layout: str = "A"
    """Any layout is taken."""
    readonly: bool = False


@dataclass(frozen=True)
class Tuple:
    types: Sequence[object]

    def __call__(self, *args: object) -> Signature:
        return Signature(self, args)


def UniTuple(dtype: object, count: int) -> Tuple:
    return Tuple([dtype] * count)


@dataclass(frozen=True)
class Type:
    """`float32[:, :]` is an array, `float32(x)` converts, and `float32(int32)` is a signature."""

    name: str

    def __getitem__(self, axes: object) -> Array:
        return Array(self, len(axes) if isinstance(axes, tuple) else 1)

    def __call__(self, *args: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], int | float | complex | np.generic):
            return np.asarray(args[0]).astype(self.name)[()]
        return Signature(self, args)

    def __repr__(self) -> str:
        return self.name

    __iter__ = None  # Without this, `__getitem__` would make a type look like a sequence.


void = none = Type("none")
boolean = bool_ = Type("bool")
int8, int16, int32, int64 = (Type(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (Type(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (Type(f"float{bits}") for bits in (16, 32, 64))
complex64, complex128 = Type("complex64"), Type("complex128")
intc, uintc, intp, uintp, int_, uint, double = int32, uint32, int64, uint64, int64, uint64, float64

_SIZED = ["b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
_IN_STRINGS: dict[str, object] = {
    **{name: Type(np.dtype(code).name) for code in _SIZED for name in (code, np.dtype(code).name)},
    **{name: Type(np.dtype(name).name) for name in ("intc", "uintc", "intp", "uintp", "double")},
    "void": void,
    "none": void,
    "boolean": boolean,
    "bool_": boolean,
    "byte": uint8,
    "int_": int64,
    "uint": uint64,
    "float_": float32,
    "Array": Array,
    "Tuple": Tuple,
    "UniTuple": UniTuple,
}
_EXAMPLE = 'write it as "void(float32[:], int32)", or leave it out: the arguments tell their types'


def is_signature(given: object) -> bool:
    return isinstance(given, str | tuple | list) or hasattr(given, "return_type")


def annotations_of(given: Any, parameters: list[str]) -> dict[str, object]:
    """A signature as the annotations of a Python kernel."""
    signature = given
    if isinstance(given, str):
        try:
            signature = eval(given, {"__builtins__": {}}, dict(_IN_STRINGS))
        except Exception as error:
            message = f"cannot read the signature {given!r}: {error}"
            raise CompileError(message, hint=_EXAMPLE) from None
    types = getattr(signature, "args", signature)
    types = types if isinstance(types, tuple) else (types,)
    if len(types) != len(parameters):
        message = f"the signature must have one type for each of ({', '.join(parameters)})"
        raise CompileError(message, hint=_EXAMPLE)
    found = dict(zip(parameters, map(_annotation, types), strict=True))
    result = getattr(signature, "return_type", None) or void
    is_void = getattr(result, "name", "") == void.name
    return found if is_void else found | {"return": _annotation(result)}


def _annotation(type_: Any) -> object:
    if hasattr(type_, "ndim") and hasattr(type_, "dtype"):
        return language.Array(_annotation(type_.dtype), type_.ndim)
    if hasattr(type_, "types"):
        return tuple(map(_annotation, type_.types))
    if (dtype := as_dtype(type_)) is None:
        raise CompileError(f"a signature cannot have {type_!r}", hint=_EXAMPLE)
    return dtype
