"""Numba's typing, which holds in `cuda.jit` kernels in place of NumPy's.

No number is weak: a Python int is an i64, and a Python float an f64. Integers widen to 64 bits
before a binary operator, and every conversion wraps. Where paths meet, types promote as in NumPy.
The source is Numba's enhancement proposal 1, "Changes in integer typing", and its typing context.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukern.frontends.typed.types import BOOL, DOUBLE, FLOAT, LONG, ULONG, USHORT, Number

_HOMES = ("numba.", "gpukern.cuda.")
_NUMBERS = {np.dtype(code).name: np.dtype(code) for code in "?bhilqBHILQefdFD"}


def as_dtype(spelling: Any) -> np.dtype[np.generic] | None:
    """The dtype of one of Numba's types of number or of record, known without importing Numba."""
    if not type(spelling).__module__.startswith(_HOMES):
        return None
    if type(spelling).__name__ == "Record":
        record: np.dtype[np.generic] = spelling.dtype
        return record
    name = getattr(spelling, "__dict__", {}).get("name")
    return _NUMBERS.get(name) if isinstance(name, str) else None


def _widened(type: Number) -> Number:
    return LONG if type.is_signed or type is BOOL else ULONG


def operand_type(symbol: str, a: Number, b: Number, promoted: Number) -> Number:
    """In which an operator works on two scalars, of which NumPy would make `promoted`."""
    if a.is_float or b.is_float:
        if symbol == "**" and b.is_integer:
            return a
        return DOUBLE if promoted is FLOAT and USHORT in (a, b) else promoted
    if symbol == "/":
        return DOUBLE
    if symbol in ("&", "|", "^") and a is b is BOOL:
        return BOOL
    is_shift = symbol in ("<<", ">>")
    return _widened(a) if is_shift or _widened(b) is ULONG else LONG
