"""Numba's typing, which holds in `cuda.jit` kernels in place of NumPy's.

No number is weak: a Python int is an i64, and a Python float an f64. Integers widen to 64 bits
before a binary operator, and every conversion wraps. Where paths meet, types promote as in NumPy.
The source is Numba's enhancement proposal 1, "Changes in integer typing", and its typing context.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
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


def maybe_unset(body: Sequence[ast.AST], known: set[str]) -> set[str]:
    """The names that may be read before they are set. `known` gains those that every path sets."""
    found: set[str] = set()
    for node in body:
        match node:
            case ast.If():
                found |= maybe_unset([node.test], known)
                one, other = set(known), set(known)
                found |= maybe_unset(node.body, one) | maybe_unset(node.orelse, other)
                known |= one & other
            case ast.For():
                found |= maybe_unset([node.iter, node.target, *node.body], set(known))
            case ast.While():
                found |= maybe_unset([node.test, *node.body], set(known))
            case _:
                names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
                stored = {each.id for each in names if isinstance(each.ctx, ast.Store)}
                read = {each.id for each in names if isinstance(each.ctx, ast.Load)}
                found |= (read | stored if isinstance(node, ast.AugAssign) else read) - known
                known |= stored
    return found
