"""The kernel's data types as NumPy's."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpukern.core.bfloat import bfloat16
from gpukern.core.signature import DataType

_SCALARS = {
    "bool": "?",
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
_LANES = {name: n for n, name in enumerate("xyzw")} | {f"s{n:x}": n for n in range(16)}


def dtype_of(type_: DataType) -> np.dtype[Any]:
    """The type's dtype. For a vector, that of one of its numbers."""
    if type_.name == "bfloat" and not type_.fields:
        return bfloat16()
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
    elif dtype.kind == "c":
        yield from _leaves(np.dtype((np.zeros((), dtype).real.dtype, (2,))), offset)
    else:
        kind = {"u": "i", "b": "i", "V": dtype.name}.get(dtype.kind, dtype.kind)
        yield offset, kind if dtype.isnative else "swapped", dtype.itemsize


def is_native(dtype: np.dtype[Any]) -> bool:
    if dtype.base.names:
        return all(is_native(dtype.base[name]) for name in dtype.base.names)
    return dtype.base.isnative


def _offsets(dtype: np.dtype[Any], prefix: str = "") -> Iterator[tuple[str, int]]:
    """Every field's dotted name, with its offset within its own struct."""
    for name, (inner, at, *_) in (dtype.base.fields or {}).items():
        yield prefix + name, at
        yield from _offsets(inner, f"{prefix}{name}.")


def field_names(dtype: np.dtype[Any]) -> set[str]:
    return set(dict(_offsets(dtype)))


def matches(given: np.dtype[Any], type_: DataType) -> bool:
    """Fields may have other names than the kernel's, but none may have its neighbour's."""
    wanted = dtype_of(type_)
    if given == wanted or type_.name == "void":
        return is_native(given)
    places = dict(_offsets(wanted))
    if type_.lanes > 1 and (given.fields or given.kind == "c"):  # PyOpenCL's vectors are records.
        places = {name: n * wanted.itemsize for name, n in _LANES.items()}
        wanted = np.dtype((wanted, (type_.size // wanted.itemsize,)))
    lowered = {name.lower(): at for name, at in places.items()}
    if any(places.get(name, lowered.get(name.lower(), at)) != at for name, at in _offsets(given)):
        return False
    return given.itemsize == wanted.itemsize and sorted(_leaves(given)) == sorted(_leaves(wanted))


def describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype} with shape {value.shape}"
    is_short = isinstance(value, numbers.Number | None) and not is_huge(value)
    return str(value) if is_short else f"a value of type {type(value).__name__}"


def is_huge(value: object) -> bool:
    return isinstance(value, int) and value.bit_length() > 256
