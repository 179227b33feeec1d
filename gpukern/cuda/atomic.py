"""`cuda.atomic`. Each function changes `array[idx]` in one step, and gives its old value."""

from __future__ import annotations

import math
from typing import Any

from gpukern.frontends.dsl import language as gk
from gpukern.frontends.dsl.built_ins import built_in, is_float, refuse


@built_in
def _index(idx: Any) -> Any:
    """Numba cuts a float to an int here, though not between square brackets."""
    return int(idx) if is_float(idx) else idx


@built_in
def add(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_add(array, _index(idx), val)


@built_in
def sub(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_sub(array, _index(idx), val)


@built_in
def and_(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_and(array, _index(idx), val)


@built_in
def or_(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_or(array, _index(idx), val)


@built_in
def xor(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_xor(array, _index(idx), val)


@built_in
def exch(array: Any, idx: Any, val: Any) -> Any:
    return gk.atomic_exchange(array, _index(idx), val)


@built_in
def cas(array: Any, idx: Any, old: Any, val: Any) -> Any:
    """Writes `val` if the element is `old`."""
    return gk.atomic_compare_exchange(array, _index(idx), old, val)


@built_in
def compare_and_swap(array: Any, old: Any, val: Any) -> Any:
    """`cas` on the first element."""
    return gk.atomic_compare_exchange(array, 0, old, val)


@built_in
def nanmax(array: Any, idx: Any, val: Any) -> Any:
    """Any number beats a NaN."""
    return gk.atomic_max(array, _index(idx), val)


@built_in
def nanmin(array: Any, idx: Any, val: Any) -> Any:
    """Any number beats a NaN."""
    return gk.atomic_min(array, _index(idx), val)


@built_in
def _keeping_nan(array: Any, idx: Any, old: Any) -> Any:
    """The chip's atomic has replaced a NaN in the array, which Numba's leaves there."""
    if array.dtype.kind == "f" and math.isnan(old):
        gk.atomic_exchange(array, _index(idx), old)
    return old


@built_in
def max(array: Any, idx: Any, val: Any) -> Any:
    """A NaN on either side leaves the element as it is."""
    return _keeping_nan(array, idx, gk.atomic_max(array, _index(idx), val))


@built_in
def min(array: Any, idx: Any, val: Any) -> Any:
    """A NaN on either side leaves the element as it is."""
    return _keeping_nan(array, idx, gk.atomic_min(array, _index(idx), val))


@built_in
def _counted(array: Any, idx: Any, limit: Any, is_upward: bool) -> Any:
    if array.dtype.kind != "u":
        hint = "it takes uint32 and uint64; to add 1, use cuda.atomic.add"
        refuse(f"this atomic cannot work on {array.dtype}", hint)
    limit, old = array.dtype(limit), array.dtype(0)
    while True:
        if is_upward:
            new = array.dtype(0 if old >= limit else old + 1)
        else:
            new = limit if old == 0 or old > limit else array.dtype(old - 1)
        found = gk.atomic_compare_exchange(array, _index(idx), old, new)
        if found == old:
            return old
        old = found


@built_in
def inc(array: Any, idx: Any, val: Any) -> Any:
    """Counts up to `val`, and then starts again from 0."""
    return _counted(array, idx, val, True)


@built_in
def dec(array: Any, idx: Any, val: Any) -> Any:
    """Counts down to 0, and then starts again from `val`."""
    return _counted(array, idx, val, False)
