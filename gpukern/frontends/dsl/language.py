"""The names that a Python kernel uses, for editors to complete and to explain.

The compiler knows each by identity, and never runs these bodies. They are for plain Python, in
which the arithmetic works on NumPy scalars, so that a `@gk.function` can be tried without a launch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np

from gpukern.core.bfloat import bfloat16
from gpukern.core.diagnostics import Error
from gpukern.core.images import Image, Sampler
from gpukern.frontends.dsl import plain_calls, source

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _only_in_a_kernel(name: str) -> Error:
    hint = "use it in a function marked @gk.kernel or @gk.function, and launch the kernel"
    return Error(f"gk.{name} works only inside a kernel", hint=hint)


# Types


def _converted(cls: type[Any], value: Any = 0) -> Any:
    dtype = np.dtype(cls)
    if isinstance(value, int) and dtype.kind in "iu":
        value = np.uint64(value % (1 << 64))
    return np.asarray(value).astype(dtype)[()]


# Typed as Any: the function gives NumPy's own scalars, which no `__new__` may be declared to do.
_convert: Any = _converted


def _subscripts(item: object) -> tuple[object, ...]:
    """At most two. Any more stay together in the second, which the compiler then refuses."""
    if not isinstance(item, tuple) or len(item) < 2:
        return (item,)
    return item if len(item) == 2 else (item[0], item[1:])


class i8(np.int8):
    """A signed integer of 8 bits. `gk.i8(x)` converts, and wraps an integer that does not fit."""

    __new__ = _convert


class i16(np.int16):
    """A signed integer of 16 bits. `gk.i16(x)` converts, and wraps an integer that does not fit."""

    __new__ = _convert


class i32(np.int32):
    """A signed integer of 32 bits. `gk.i32(x)` converts, and wraps an integer that does not fit."""

    __new__ = _convert


class i64(np.int64):
    """A signed integer of 64 bits, in two registers. `gk.i64(x)` converts."""

    __new__ = _convert


class u8(np.uint8):
    """An unsigned integer of 8 bits. `gk.u8(x)` converts, and keeps an integer's low bits."""

    __new__ = _convert


class u16(np.uint16):
    """An unsigned integer of 16 bits. `gk.u16(x)` converts, and keeps an integer's low bits."""

    __new__ = _convert


class u32(np.uint32):
    """An unsigned integer of 32 bits. `gk.u32(x)` converts, and keeps an integer's low bits."""

    __new__ = _convert


class u64(np.uint64):
    """An unsigned integer of 64 bits, in two registers. `gk.u64(x)` converts."""

    __new__ = _convert


class f16(np.float16):
    """A float of 16 bits, NumPy's `float16`. `gk.f16(x)` converts."""

    __new__ = _convert


class _ImportsItsDtype(type):
    @property
    def dtype(cls) -> np.dtype[Any]:
        return bfloat16()


class bf16(metaclass=_ImportsItsDtype):
    """The `bfloat16` of `ml_dtypes`: an f32's range in 16 bits. `gk.bf16(x)` converts."""

    __new__ = _convert


class f32(np.float32):
    """A float of 32 bits, the chips' fastest number. `gk.f32(x)` converts."""

    __new__ = _convert


class f64(np.float64):
    """A float of 64 bits, which some chips lack. `gk.f64(x)` converts."""

    __new__ = _convert


class c64(np.complex64):
    """A complex number of two f32s. `gk.c64(z)` converts, and `gk.c64(real, imag)` makes one."""

    def __new__(cls, *parts: Any) -> Any:
        return np.complex64(*parts)


class c128(np.complex128):
    """A complex number of two f64s. `gk.c128(z)` converts, and `gk.c128(real, imag)` makes one."""

    def __new__(cls, *parts: Any) -> Any:
        return np.complex128(*parts)


@dataclass(frozen=True)
class Array:
    """Annotates an array: `gk.Array[gk.f32]`, or `gk.Array[gk.f32, 2]` for two dimensions.

    One dimension takes an array of any shape, in C order. The element may also be a
    structured dtype. In a kernel, an array is indexed, sliced and reduced as in NumPy.
    """

    element: object
    dimensions: object = 1

    def __class_getitem__(cls, item: object) -> Array:
        return cls(*_subscripts(item))


@dataclass(frozen=True)
class Vector:
    """The type of a short vector: `gk.Vector[gk.f32, 4]`, with 2, 3, 4, 8 or 16 lanes.

    Call it to make one, or to convert one. Lanes are `v[0]`, `v.x`, or swizzles such as `v.zyx`.
    """

    element: object
    lanes: object = None

    def __class_getitem__(cls, item: object) -> Vector:
        return cls(*_subscripts(item))

    def __call__(self, *parts: Any) -> Any:
        raise _only_in_a_kernel("Vector")


class Const:
    """Annotates a parameter whose value is compiled in: a number, a tuple, a type or a function.

    Each new value makes a new kernel, so it can size an array or an unrolled loop.
    """

    def __class_getitem__(cls, item: object) -> type[Const]:
        return cls


def vector(*parts: Any) -> Any:
    """A vector of these numbers and vectors, in their common type: `gk.vector(v.xyz, 1.0)`."""
    raise _only_in_a_kernel("vector")


# Functions and generated code


@overload
def function(definition: _Function, /) -> _Function: ...
@overload
def function(*, inline: bool | None = None) -> Callable[[_Function], _Function]: ...
def function(definition: Any = None, /, *, inline: bool | None = None) -> Any:
    """Marks a function that kernels may call. Plain Python can still call it too.

    It is compiled for each set of argument types. `inline=False` keeps it a real subroutine, and
    `inline=True` never does; by default `--calls` decides.
    """

    def mark(plain: Any) -> Any:
        return plain_calls.with_conversions(source.mark(plain, inline))

    return mark if definition is None else mark(definition)


def unroll(*steps: Any) -> Iterable[Any]:
    """Repeats a `for` loop's body in the code, with the loop's variable a constant in each copy.

    It takes what `range` does, or a range, or a tuple: `for k in gk.unroll(4):`.
    """
    return steps[0] if len(steps) == 1 and isinstance(steps[0], Iterable) else range(*steps)


def builtin(name: str, *arguments: Any) -> Any:
    """Calls one of OpenCL C's functions of numbers: `gk.builtin("native_sin", x)`."""
    raise _only_in_a_kernel("builtin")


def inline_il(text: str, dtype: Any, *arguments: Any) -> Any:
    """Runs AMD IL on the arguments, which are in r1, r2 and so on. It gives r0, as a `dtype`.

    For example, `gk.inline_il("ubit_reverse r0, r1", gk.u32, x)`. The text has its own registers
    and literals, and may branch and loop. It cannot touch memory.
    """
    raise _only_in_a_kernel("inline_il")


# The launch


def global_id(dimension: int = 0) -> int:
    """This work-item's position in the whole launch, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("global_id")


def local_id(dimension: int = 0) -> int:
    """This work-item's position in its work-group, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("local_id")


def group_id(dimension: int = 0) -> int:
    """This work-group's position in the launch, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("group_id")


def global_size(dimension: int = 0) -> int:
    """How many work-items the launch has, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("global_size")


def local_size(dimension: int = 0) -> int:
    """How many work-items a work-group has, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("local_size")


def group_count(dimension: int = 0) -> int:
    """How many work-groups the launch has, along dimension 0 (x), 1 or 2."""
    raise _only_in_a_kernel("group_count")


# Memory


def barrier() -> None:
    """Waits for the whole work-group, which then sees all that it has written to any array."""
    raise _only_in_a_kernel("barrier")


def local_array(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array in LDS that the work-group shares. It starts unset.

    Its shape is constant, or comes from an argument's: the kernel is then compiled for that length.
    """
    raise _only_in_a_kernel("local_array")


def private_array(shape: int | tuple[int, ...], dtype: Any) -> Any:
    """An array of this work-item's own. It starts unset, and is sized as a `local_array` is.

    It lives in registers if every index is a constant, as in an unrolled loop.
    """
    return np.empty(shape, dtype)


def atomic_add(array: Any, index: Any, value: Any) -> Any:
    """Adds to `array[index]` in one step, and gives its old value."""
    raise _only_in_a_kernel("atomic_add")


def atomic_sub(array: Any, index: Any, value: Any) -> Any:
    """Subtracts from `array[index]` in one step, and gives its old value."""
    raise _only_in_a_kernel("atomic_sub")


def atomic_min(array: Any, index: Any, value: Any) -> Any:
    """Lowers `array[index]` to `value` in one step, and gives its old value."""
    raise _only_in_a_kernel("atomic_min")


def atomic_max(array: Any, index: Any, value: Any) -> Any:
    """Raises `array[index]` to `value` in one step, and gives its old value."""
    raise _only_in_a_kernel("atomic_max")


def atomic_and(array: Any, index: Any, value: Any) -> Any:
    """Does `array[index] &= value` in one step, and gives the old value. For integers."""
    raise _only_in_a_kernel("atomic_and")


def atomic_or(array: Any, index: Any, value: Any) -> Any:
    """Does `array[index] |= value` in one step, and gives the old value. For integers."""
    raise _only_in_a_kernel("atomic_or")


def atomic_xor(array: Any, index: Any, value: Any) -> Any:
    """Does `array[index] ^= value` in one step, and gives the old value. For integers."""
    raise _only_in_a_kernel("atomic_xor")


def atomic_exchange(array: Any, index: Any, value: Any) -> Any:
    """Writes `array[index]` in one step, and gives its old value."""
    raise _only_in_a_kernel("atomic_exchange")


def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Writes `array[index]` if it is `expected`, and gives its old value. For integers."""
    raise _only_in_a_kernel("atomic_compare_exchange")


def read_image(
    image: Image, x: Any, y: Any, sampler: Sampler | None = None, dtype: Any = f32
) -> Any:
    """The texel at column `x` and row `y`, as a vector of four f32, i32 or u32.

    With no sampler the coordinates are integers, and a texel outside the image is zero.
    """
    raise _only_in_a_kernel("read_image")


def write_image(image: Image, x: Any, y: Any, texel: Any) -> None:
    """Writes a vector of four, or one number to every channel, at column `x` and row `y`."""
    raise _only_in_a_kernel("write_image")


# Arithmetic. Where bits matter, a Python int is a u32.


def _typed(x: Any) -> Any:
    return u32(x) if type(x) is int else f32(x) if type(x) is float else x


def _bits(x: Any) -> tuple[int, int]:
    """The bits of `x` as an unsigned number, and how many there are."""
    width = 8 * _typed(x).itemsize
    return int(x) % (1 << width), width


def rotate(x: Any, count: Any) -> Any:
    """The bits of `x` turned left by `count`, or right if that is negative."""
    bits, width = _bits(x)
    turn = int(count) % width
    return _converted(type(_typed(x)), bits << turn | bits >> (width - turn))


def bitalign(high: Any, low: Any, count: Any) -> Any:
    """The u32 that starts `count % 32` bits up in the 64 bits of `high` and `low`."""
    return u32((int(u32(high)) << 32 | int(u32(low))) >> int(count) % 32)


def popcount(x: Any) -> int:
    """How many of the bits of `x` are set."""
    return _bits(x)[0].bit_count()


def bitcast(x: Any, dtype: Any) -> Any:
    """The bits of `x` as another type of the same size: `gk.bitcast(x, gk.u32)`."""
    return _typed(x).view(np.dtype(dtype))


def rsqrt(x: Any) -> Any:
    """`1 / sqrt(x)`, which for an f32 is one instruction."""
    return x**-0.5
