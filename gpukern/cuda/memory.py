"""`cuda.shared`, `cuda.local` and `cuda.const`: arrays that a kernel makes."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np

from gpukern.frontends.dsl import arrays, calls, language
from gpukern.frontends.dsl.built_ins import only_in_a_kernel
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import NONE, Known, Value, known_integer


def _shared_array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """An array that the block shares. A shape of 0 takes the bytes that the launch gives."""
    raise only_in_a_kernel("cuda.shared.array")


def _local_array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """An array of this thread's own."""
    raise only_in_a_kernel("cuda.local.array")


def _array_like(ndarray: Any) -> Any:
    """A captured NumPy array, as a read-only table."""
    raise only_in_a_kernel("cuda.const.array_like")


shared, local = SimpleNamespace(array=_shared_array), SimpleNamespace(array=_local_array)
const = SimpleNamespace(array_like=_array_like)


def _named(cx: Context, dtype: Value) -> Value:
    is_text = isinstance(dtype, Known) and isinstance(dtype.value, str)
    return cx.fold(np.dtype, getattr(dtype, "value", None)) if is_text else dtype


@compiles(_shared_array)
def _shared(cx: Context, shape: Value, dtype: Value, alignment: Value = NONE) -> Value:
    if list(map(known_integer, arrays.indices(shape))) == [0]:
        return arrays.dynamic_local(cx, _named(cx, dtype))
    return calls.call(cx, Known(language.local_array), [shape, _named(cx, dtype)], {})


@compiles(_local_array)
def _local(cx: Context, shape: Value, dtype: Value, alignment: Value = NONE) -> Value:
    return calls.call(cx, Known(language.private_array), [shape, _named(cx, dtype)], {})


@compiles(_array_like)
def _constant(cx: Context, ndarray: Value) -> Value:
    return arrays.view(cx, ndarray)
