"""`cuda.reduce`: each block folds its share of an array, and a second launch folds the blocks'."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpukern.core.chips import divide_up
from gpukern.cuda import intrinsics as cuda
from gpukern.cuda.device_arrays import DeviceNDArray, device_array, to_device
from gpukern.cuda.dispatcher import jit
from gpukern.cuda.memory import shared
from gpukern.runtime.errors import WrongUse

_BLOCK, _MOST_BLOCKS = 256, 64


def _fold(combine: Any, values: Any, totals: Any, init: Any) -> None:
    partial, own = shared.array(_BLOCK, values.dtype), cuda.threadIdx.x
    first = cuda.grid(1)
    count = min(_BLOCK, len(values) - (first - own))
    if own < count:
        total = values[first]
        for i in range(first + cuda.gridsize(1), len(values), cuda.gridsize(1)):
            total = values.dtype(combine(total, values[i]))
        partial[own] = total
    distance = _BLOCK // 2
    while distance:
        cuda.syncthreads()
        if own < distance and own + distance < count:
            partial[own] = combine(partial[own], partial[own + distance])
        distance //= 2
    if own == 0:
        totals[cuda.blockIdx.x] = partial[0] if init is None else combine(partial[0], init)


class Reduce:
    """Makes a reduction of a function of two numbers, which must be associative and commutative."""

    def __init__(self, functor: Callable[[Any, Any], Any]) -> None:
        self._combine, self._kernel = jit(functor, device=True), jit(_fold)

    def __call__(
        self,
        arr: object,
        size: int | None = None,
        res: DeviceNDArray | None = None,
        init: Any = 0,
        stream: object = 0,
    ) -> Any:
        """Folds `init` and the first `size` elements. It gives the result, or writes `res[0]`."""
        values = to_device(arr)
        if values.ndim != 1:
            raise WrongUse("a reduction takes an array of one dimension", hint="pass its .ravel()")
        values, result = values[:size], device_array(1, values.dtype)
        result[0] = start = np.dtype(values.dtype).type(init)
        if blocks := min(divide_up(len(values), _BLOCK), _MOST_BLOCKS):
            totals = device_array(blocks, values.dtype)
            self._kernel[blocks, _BLOCK](self._combine, values, totals, None)
            self._kernel[1, _BLOCK](self._combine, totals, result, start)
        if res is None:
            return result[0]
        res[0] = result[0]
        return None
