"""The kernel's data types as NumPy's, and values of them as bytes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpukern.diagnostics import LaunchError
from gpukern.signature import DataType

_SCALARS = {
    "char": "i1",
    "short": "i2",
    "int": "i4",
    "long": "i8",
    "void": "u1",
    "uchar": "u1",
    "ushort": "u2",
    "uint": "u4",
    "ulong": "u8",
    "half": "f2",
    "float": "f4",
    "double": "f8",
}


def dtype_of(type_: DataType) -> np.dtype[Any]:
    """For a vector, that of one of its numbers."""
    if not type_.fields:
        return np.dtype(_SCALARS.get(type_.name, f"V{type_.size}"))
    formats = []
    for field in type_.fields:
        inner = dtype_of(field.type)
        lanes = (field.type.size // inner.itemsize,) if field.type.lanes > 1 else ()
        formats.append(np.dtype((inner, field.shape + lanes)) if field.shape + lanes else inner)
    names, offsets = [f.name for f in type_.fields], [f.offset for f in type_.fields]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": type_.size}
    )


def _leaves(dtype: np.dtype[Any], offset: int = 0) -> Iterator[tuple[int, str, int]]:
    """The offset, kind and width of every number. Signedness is left out."""
    if dtype.subdtype:
        inner, shape = dtype.subdtype
        for number in range(math.prod(shape)):
            yield from _leaves(inner, offset + number * inner.itemsize)
    elif dtype.fields:
        for inner, at, *_ in (dtype.fields[name] for name in dtype.names or ()):
            yield from _leaves(inner, offset + at)
    else:
        kind = "i" if dtype.kind in "iub" else dtype.kind
        yield offset, kind if dtype.isnative else "swapped", dtype.itemsize


def matches(given: np.dtype[Any], type_: DataType) -> bool:
    wanted = dtype_of(type_)
    if given == wanted or type_.name == "void":
        return True
    if given.fields and type_.lanes > 1:  # A vector as a record, as PyOpenCL has them.
        wanted = np.dtype((wanted, (type_.size // wanted.itemsize,)))
    return given.itemsize == wanted.itemsize and sorted(_leaves(given)) == sorted(_leaves(wanted))


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    is_short = isinstance(value, numbers.Number | None) and not _is_huge(value)
    return str(value) if is_short else f"a value of type {type(value).__name__}"


def _is_huge(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > 256


def value_bytes(name: str, value: object, type_: DataType) -> bytes:
    """An argument as it lies in the argument buffer."""
    dtype = dtype_of(type_)
    if type_.fields:
        return _struct_bytes(name, value, type_)
    if isinstance(value, np.void) and value.dtype.names:
        value = value.item()[: type_.lanes]
    if isinstance(value, np.ndarray) and (value.ndim == 0 or type_.lanes > 1):
        value = value.item() if value.ndim == 0 else value.ravel()[:64].tolist()
    if type_.lanes == 1:
        number = _number(name, value, type_)
        widened = dtype if dtype.itemsize >= 4 or dtype.kind == "f" else np.dtype(np.int32)
        return np.array(number, widened).tobytes()
    items: Sequence[object] = [value] * type_.lanes
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        items = value
    if len(items) != type_.lanes:
        message = f"argument '{name}' is a {type_}, but got {len(items)} numbers"
        raise LaunchError(message, hint=f"pass {type_.lanes}")
    return np.array([_number(name, item, type_) for item in items], dtype).tobytes()


def _number(name: str, value: object, type_: DataType) -> int | float:
    dtype = dtype_of(type_)
    problem = f"argument '{name}' is of type {type_}, but got {describe(value)}"
    if isinstance(value, np.bool_):
        value = bool(value)
    if not isinstance(value, numbers.Real):
        raise LaunchError(problem, hint="pass a number, and check the order of the arguments")
    if dtype.kind == "f":
        largest = float(np.finfo(dtype).max)
        size = abs(int(value) if isinstance(value, numbers.Integral) else float(value))
        if largest * (1 + float(np.finfo(dtype).eps) / 4) < size < math.inf or _is_huge(value):
            raise LaunchError(problem, hint=f"the largest {type_.name} is {largest:g}")
        return float(value)
    if not isinstance(value, numbers.Integral):
        raise LaunchError(problem, hint="pass a whole number, or round it with int(...)")
    limits = np.iinfo(dtype)
    if not limits.min <= int(value) <= limits.max:
        raise LaunchError(problem, hint=f"it must be from {limits.min} to {limits.max}")
    return int(value)


def _struct_bytes(name: str, value: object, type_: DataType) -> bytes:
    if isinstance(value, np.ndarray | np.void):
        if _is_record_of(value, type_):
            return value.tobytes()
    elif isinstance(value, tuple):
        record = np.zeros((), dtype_of(type_))
        try:
            record[()] = value
            return record.tobytes()
        except (TypeError, ValueError, OverflowError):
            pass
    fields = ", ".join(field.name for field in type_.fields)
    hint = f"pass a tuple ({fields}), or one record of program.dtype('{type_.name}')"
    if type_.is_opaque:
        hint = f"its file does not give the fields: pass a NumPy record of {type_.size} bytes"
    raise LaunchError(f"argument '{name}' is a {type_}, but got {describe(value)}", hint=hint)


def _is_record_of(value: np.ndarray[Any, Any] | np.void, type_: DataType) -> bool:
    if type_.is_opaque:
        return value.nbytes == type_.size and not value.dtype.hasobject
    return value.size == 1 and matches(value.dtype, type_)


def constant_bytes(name: str, value: object, depth: int = 0) -> bytes:
    """The contents of a constant buffer, from a flat or nested list."""
    if isinstance(value, list | tuple | range) and depth < 8 and len(value) <= 1 << 20:
        return b"".join(constant_bytes(name, item, depth + 1) for item in value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf":
        return value.astype(value.dtype.newbyteorder("=")).tobytes()
    if isinstance(value, int) and -(1 << 31) <= value < 1 << 32:
        return (value % (1 << 32)).to_bytes(4, "little")
    if isinstance(value, float):
        return value_bytes(name, value, DataType.of("float"))
    hint = "it takes 32-bit ints, floats, and NumPy scalars such as np.int64(...)"
    raise LaunchError(f"argument '{name}' cannot hold {describe(value)}", hint=hint)
