"""Arrays that are not C-contiguous, as a Python kernel takes them: in place, with their strides."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

_MOST_BYTES = 1 << 31
"""From an array's lowest address to its highest. A sparser one is copied."""


class Layout(NamedTuple):
    memory: NDArray[Any]
    """All from the array's lowest element to its highest, gaps included."""
    strides: list[int]
    start: int
    """Where in `memory` the first element lies. This and the strides count elements."""


def layout_of(array: NDArray[Any], dimensions: int, element_bytes: int) -> Layout | None:
    """None if strides of whole elements cannot describe it. A last axis may hold vectors' lanes."""
    lanes = element_bytes // array.itemsize
    if array.flags.c_contiguous:
        lengths = array.shape[1:dimensions]
        strides = [int(np.prod(lengths[axis:])) for axis in range(dimensions)]
        return Layout(array, strides, 0)
    has_lanes = array.shape[-1] == lanes and array.strides[-1] == array.itemsize
    if array.ndim != dimensions + (lanes > 1) or (lanes > 1 and not has_lanes):
        return None
    axes = list(zip(array.shape, array.strides, strict=True))[:dimensions]
    reaches = [(length - 1) * stride for length, stride in axes]
    size = sum(map(abs, reaches)) + element_bytes
    is_even = all(length == 1 or stride % element_bytes == 0 for length, stride in axes)
    if not (is_even and array.flags.aligned and size < _MOST_BYTES):
        return None
    lowest = array[tuple(slice(None, None, -1 if each < 0 else 1) for each in reaches)]
    as_bytes = lowest.view(np.dtype((np.void, array.itemsize)))
    memory = as_strided(as_bytes, [size // array.itemsize], [array.itemsize]).view(array.dtype)
    start = sum(-each for each in reaches if each < 0) // element_bytes
    return Layout(memory, [0 if n == 1 else step // element_bytes for n, step in axes], start)
