"""Functions of NumPy's, `math`'s and `cmath`'s, written in the Python that a kernel can compile.

Each is expanded in the place of its call, so its errors and faults belong to the caller's line.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable
from operator import index
from typing import Any

import numpy as np

from gpukern.frontends.dsl import functions, source
from gpukern.frontends.dsl.built_ins import built_in, refuse
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.language import unroll
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import Value

Body = Callable[..., Any]


def _stands_for(original: Any, is_elementwise: bool = False) -> Callable[[Body], Body]:
    def register(body: Body) -> Body:
        definition = source.define(body, reads_annotations=False)
        definition.is_built_in = True

        def expand(cx: Context, /, *given: Value, **named: Value) -> Value:
            return functions.call(cx, definition, given, named)

        # An array that Python made could not be written.
        folds = is_elementwise or not getattr(original, "__module__", "").startswith("numpy")
        compiles(original, folds=folds, is_elementwise=is_elementwise)(expand)
        return body

    return register


# Making, joining and splitting arrays


@_stands_for(np.concatenate)
def concatenate(arrays: Any, /, axis: Any = 0) -> Any:
    parts = tuple(np.asarray(each) for each in arrays)
    if range(parts[0].ndim)[axis]:
        refuse("a kernel joins only along the first axis", "make it with np.zeros, and fill slices")
    shape = sum(len(each) for each in parts), *parts[0].shape[1:]
    result, start = np.empty(shape, np.result_type(*(each.dtype for each in parts))), 0
    for each in parts:
        assert each.shape[1:] == shape[1:], "these arrays' rows differ in shape"
        result[start : start + len(each)] = each
        start += len(each)
    return result


@_stands_for(np.append)
def append(arr: Any, values: Any) -> Any:
    return np.concatenate((np.asarray(arr).flatten(), np.array((values,)).flatten()))


@_stands_for(np.stack)
def stack(arrays: Any) -> Any:
    return np.array(arrays)


@_stands_for(np.eye)
def eye(n: Any, /, *, dtype: Any = float) -> Any:
    return (np.arange(n)[:, None] == np.arange(n)).astype(dtype)


@_stands_for(np.tril)
def tril(m: Any, k: Any = 0) -> Any:
    is_kept = np.arange(m.shape[-2])[:, None] + k >= np.arange(m.shape[-1])
    return np.where(is_kept, m, np.zeros(1, m.dtype))


@_stands_for(np.triu)
def triu(m: Any, k: Any = 0) -> Any:
    is_kept = np.arange(m.shape[-2])[:, None] + k <= np.arange(m.shape[-1])
    return np.where(is_kept, m, np.zeros(1, m.dtype))


@_stands_for(np.split)
def split(ary: Any, sections: Any, /) -> Any:
    length = len(ary) // sections
    assert length * sections == len(ary), "array split does not result in an equal division"
    return tuple(ary[each * length : (each + 1) * length] for each in unroll(sections))


@_stands_for(np.swapaxes)
def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    axes = range(a.ndim)
    one, other = axes[axis1], axes[axis2]
    return a.transpose(tuple(other if n == one else one if n == other else n for n in axes))


# Rows


@built_in
def _row(given: Any) -> Any:
    row = np.asarray(given)
    if row.ndim != 1:
        refuse("this function takes a row in a kernel", "loop over the rows, or write slices")
    return row


@_stands_for(np.flip)
def flip(m: Any) -> Any:
    return _row(m)[::-1]


@_stands_for(np.roll)
def roll(a: Any, shift: Any) -> Any:
    a = _row(a)
    return a[(np.arange(len(a)) - shift) % max(len(a), 1)]


@_stands_for(np.flatnonzero)
def flatnonzero(a: Any) -> Any:
    a = _row(a)
    return np.arange(len(a))[a != 0]


@_stands_for(np.nonzero)
def nonzero(a: Any) -> Any:
    return (np.flatnonzero(a),)


@_stands_for(np.diff)
def diff(a: Any) -> Any:
    a = np.asarray(a)
    later, earlier = a[..., 1:], a[..., :-1]
    return later != earlier if a.dtype == np.bool_ else later - earlier


@_stands_for(np.ndarray.sort)
def sort(a: Any, /) -> None:
    a[:] = np.sort(a)


@_stands_for(np.searchsorted)
def searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    """NaNs come last."""
    a = _row(a)
    if side not in ("left", "right"):
        refuse("searchsorted has no such side", 'write "left" or "right"')
    low, high, values = 0, len(a), np.array((v,))
    if values.ndim > 1:
        refuse("searchsorted seeks one number in a kernel", "loop over the numbers")
    wanted = values[0]
    while low < high:
        middle = low + (high - low) // 2
        first, second = (a[middle], wanted) if side == "left" else (wanted, a[middle])
        is_before = first < second or (second != second and first == first)
        low, high = (middle + 1, high) if is_before == (side == "left") else (low, middle)
    return np.int64(low)


# Reductions


@_stands_for(np.median)
def median(a: Any) -> Any:
    """A NaN sorts last, and is the result."""
    row = np.sort(np.asarray(a).flatten())
    middle = row[(len(row) - 1) // 2 : len(row) // 2 + 1].mean()
    return middle if row[-1] == row[-1] else middle * np.nan


@_stands_for(np.ptp)
def ptp(a: Any, axis: Any = None) -> Any:
    return np.max(a, axis) - np.min(a, axis)


@_stands_for(np.trace)
def trace(a: Any) -> Any:
    if a.ndim != 2:
        refuse("np.trace takes a matrix in a kernel", "index it down to one")
    total = a[0:0].sum()
    for i in range(min(a.shape)):
        total += a[i, i]
    return total


@_stands_for(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    return np.dot(np.conj(_row(a)), _row(b))


@_stands_for(math.dist)
def dist(p: Any, q: Any, /) -> Any:
    total = 0.0
    for a, b in zip(p, q, strict=True):
        total = math.hypot(total, float(a) - float(b))
    return total


# Numbers


@_stands_for(np.logaddexp, is_elementwise=True)
def logaddexp(a: Any, b: Any, /) -> Any:
    """Equal infinities have no difference."""
    high = np.maximum(a, b)
    high = np.copysign(high, high)  # An integer becomes a float.
    low = np.minimum(a, b).astype(high.dtype)
    return high + np.log1p(np.exp(np.where(low == high, 0, low - high)))


@_stands_for(np.isclose, is_elementwise=True)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08) -> Any:
    b = b * 1.0
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@_stands_for(math.gcd)
def gcd(a: Any, b: Any, /) -> Any:
    x, y = abs(index(a)), abs(index(b))
    while y:
        x, y = y, x % y
    return x


@_stands_for(math.isqrt)
def isqrt(n: Any, /) -> Any:
    """Newton's method, which falls to the root from above."""
    n = index(n)
    assert n >= 0, "isqrt() argument must be nonnegative"
    root, closer = n, n - n // 2
    while closer < root:
        root, closer = closer, (closer + n // closer) // 2
    return root


@_stands_for(int.bit_length)
def bit_length(n: Any, /) -> Any:
    rest, count = abs(index(n)), 0
    while rest:
        rest, count = rest >> 1, count + 1
    return count


@_stands_for(int.bit_count)
def bit_count(n: Any, /) -> Any:
    rest, count = abs(index(n)), 0
    while rest:
        rest, count = rest & (rest - 1), count + 1
    return count


@_stands_for(cmath.sinh)
def sinh(z: Any, /) -> Any:
    x, y = complex(z).real, complex(z).imag
    return complex(math.sinh(x) * math.cos(y), math.cosh(x) * math.sin(y))


@_stands_for(cmath.cosh)
def cosh(z: Any, /) -> Any:
    x, y = complex(z).real, complex(z).imag
    return complex(math.cosh(x) * math.cos(y), math.sinh(x) * math.sin(y))


@_stands_for(cmath.tanh)
def tanh(z: Any, /) -> Any:
    x, y = math.tanh(complex(z).real), math.tan(complex(z).imag)
    return complex(x, y) / complex(1, x * y)


@_stands_for(cmath.tan)
def tan(z: Any, /) -> Any:
    x, y = math.tan(complex(z).real), math.tanh(complex(z).imag)
    return complex(x, y) / complex(1, -x * y)


@_stands_for(cmath.sin)
def sin(z: Any, /) -> Any:
    x, y = complex(z).real, complex(z).imag
    return complex(math.sin(x) * math.cosh(y), math.cos(x) * math.sinh(y))


@_stands_for(cmath.cos)
def cos(z: Any, /) -> Any:
    x, y = complex(z).real, complex(z).imag
    return complex(math.cos(x) * math.cosh(y), -math.sin(x) * math.sinh(y))
