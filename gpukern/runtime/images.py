"""Arrays as the images and outputs of plain IL, whose texels are up to four 32-bit channels."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.diagnostics import LaunchError
from gpukern.runtime.dtypes import describe
from gpukern.signature import Parameter

_MAX_TEXEL_BYTES = 16
_MAX_CHANNELS = 4


def as_texels(name: str, array: NDArray[Any]) -> NDArray[Any]:
    """A view with the shape (height, width, channels)."""
    problem = f"argument '{name}' is an image, but got {describe(array)}"
    if array.ndim not in (2, 3) or not array.size:
        raise LaunchError(problem, hint="its shape is (height, width) or (height, width, channels)")
    texels = array[:, :, np.newaxis] if array.ndim == 2 else array
    size = texels.shape[2] * texels.itemsize
    if size > _MAX_TEXEL_BYTES or (texels.shape[2] > _MAX_CHANNELS and size % 4):
        hint = "a texel is up to four channels and 16 bytes; did you mean .astype(np.float32)?"
        raise LaunchError(problem, hint=hint)
    if array.dtype.kind not in "biufc" or not array.dtype.isnative:
        raise LaunchError(problem, hint="use .astype(np.float32), or an integer type")
    return texels


def is_narrow(texels: NDArray[Any]) -> bool:
    """Whether each channel must be widened. Any other texel is taken as raw words."""
    return texels.itemsize < 4 and texels.shape[2] <= _MAX_CHANNELS


def as_words(texels: NDArray[Any]) -> NDArray[Any]:
    return texels if texels.itemsize == 4 else texels.view(np.uint32)


def widened(parameter: Parameter, texels: NDArray[Any]) -> NDArray[Any]:
    """Integers run from 0 (or -1) to 1 if the resource is declared to hold floats."""
    if texels.dtype.kind == "f":
        return texels.astype(np.float32)
    if parameter.type.name != "float":
        return texels.astype(np.int32)
    largest = 1 if texels.dtype.kind == "b" else np.iinfo(texels.dtype).max
    scaled: NDArray[np.float32] = np.maximum(texels.astype(np.float32) / np.float32(largest), -1)
    return scaled
