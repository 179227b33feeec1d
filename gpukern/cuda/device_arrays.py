"""Arrays "on the device", which are NumPy arrays that only copies go into and out of."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.core.diagnostics import Error
from gpukern.frontends.dsl.numba_rules import as_dtype
from gpukern.runtime.errors import NotFound, WrongUse
from gpukern.runtime.foreign_arrays import Held, adopted

_FACTS = ("shape", "strides", "dtype", "ndim", "size", "nbytes", "flags")
_COPY_FIRST = "bring it back first, with .copy_to_host()"


class DeviceNDArray(Held):
    """Any kernel takes one as an argument. Indexing, `reshape` and `.T` share its memory."""

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: object = 0) -> NDArray[Any]:
        """A new NumPy array, or `ary` once it is filled."""
        if ary is None:
            return self._array.copy("K")
        _copy(self._array, ary)
        return ary

    def copy_to_device(self, ary: object, stream: object = 0) -> None:
        """Fills this array from one of the same shape and dtype."""
        _copy(_numbers(ary), self._array)

    def reshape(self, *shape: Any, order: Any = "C") -> DeviceNDArray:
        return self._sharing(self._array.reshape(*shape, order=order))

    def ravel(self, order: Any = "C", stream: object = 0) -> DeviceNDArray:
        return self._sharing(self._array.ravel(order))

    def squeeze(self, axis: Any = None, stream: object = 0) -> DeviceNDArray:
        return DeviceNDArray(self._array.squeeze(axis))

    def view(self, dtype: Any) -> DeviceNDArray:
        return DeviceNDArray(self._array.view(_dtype(dtype)))

    def transpose(self, axes: Any = None) -> DeviceNDArray:
        """A copy, as in Numba."""
        return DeviceNDArray(self._array.transpose(axes).copy())

    T = property(transpose)

    def split(self, section: int, stream: object = 0) -> Iterator[DeviceNDArray]:
        """Its parts of `section` elements each."""
        return (self[start : start + section] for start in range(0, len(self), section))

    def is_c_contiguous(self) -> bool:
        return self._array.flags.c_contiguous

    def is_f_contiguous(self) -> bool:
        return self._array.flags.f_contiguous

    def _sharing(self, array: NDArray[Any]) -> DeviceNDArray:
        if array.size and not np.may_share_memory(array, self._array):
            hint = "make a contiguous one with cuda.to_device(array.copy_to_host())"
            raise Error("this device array cannot take that shape without a copy", hint=hint)
        return DeviceNDArray(array)

    def __getitem__(self, index: Any) -> Any:
        found = self._array[index]
        return DeviceNDArray(found) if isinstance(found, np.ndarray) else found.copy()

    def __setitem__(self, index: Any, value: Any) -> None:
        self._array[index] = adopted(value)

    def __len__(self) -> int:
        return len(self._array)

    def __array__(self, dtype: Any = None, copy: object = None) -> NDArray[Any]:
        return np.array(self._array, dtype)

    def __getattr__(self, name: str) -> Any:
        if name not in _FACTS:
            raise NotFound(f"a device array has no '.{name}'", hint=_COPY_FIRST)
        return getattr(self._array, name)

    def __repr__(self) -> str:
        return f"<DeviceNDArray of {self.dtype}, shape {self.shape}: .copy_to_host() shows it>"


def _numbers(given: object) -> NDArray[Any]:
    array = np.asarray(adopted(given))
    if array.dtype.hasobject or array.dtype.kind in "SU":
        message = f"cannot copy this {type(given).__name__} to the device"
        raise WrongUse(message, hint="make it a NumPy array of numbers")
    return array


def _copy(source: NDArray[Any], target: object) -> None:
    if not (isinstance(target, np.ndarray) and target.flags.writeable):
        raise WrongUse("a copy must go into a NumPy array that can be written", hint="leave it out")
    if (source.dtype, source.squeeze().shape) != (target.dtype, target.squeeze().shape):
        one, other = (f"{each.dtype} of shape {each.shape}" for each in (source, target))
        raise WrongUse(f"cannot copy {one} into {other}", hint="give both one dtype and one shape")
    target[...] = source.reshape(target.shape)


def _dtype(spelling: Any) -> np.dtype[Any]:
    known = as_dtype(spelling)
    return np.dtype(spelling) if known is None else known


def to_device(
    obj: object, stream: object = 0, copy: bool = True, to: DeviceNDArray | None = None
) -> DeviceNDArray:
    """A device array with a copy of `obj`. With `to`, it is that one."""
    if to is None and isinstance(obj, DeviceNDArray):
        return obj
    array = _numbers(obj)
    to = DeviceNDArray(np.zeros_like(array, subok=False)) if to is None else to
    if copy:
        to.copy_to_device(array)
    return to


def pinned_array(
    shape: Any, dtype: Any = np.float64, strides: object = None, order: Any = "C", **unused: object
) -> NDArray[Any]:
    """A NumPy array of zeros. Kernels work on any in place, so it is mapped and managed too."""
    if strides is not None:
        raise Error("an array's strides cannot be chosen", hint="slice a larger one")
    try:
        return np.zeros(shape, _dtype(dtype), order)
    except (TypeError, ValueError, MemoryError) as error:
        hint = "give it whole numbers for a shape, and a dtype such as np.float32"
        raise WrongUse(f"cannot make this array: {error}", hint=hint) from None


def pinned_array_like(ary: Any, **unused: object) -> NDArray[Any]:
    """A NumPy array of zeros, with the shape and the dtype of `ary`."""
    return np.zeros_like(_numbers(ary), subok=False)


def device_array(
    shape: Any,
    dtype: Any = np.float64,
    strides: object = None,
    order: Any = "C",
    stream: object = 0,
) -> DeviceNDArray:
    """A new device array. Here it starts as zeros, which a GPU does not promise."""
    return DeviceNDArray(pinned_array(shape, dtype, strides, order))


def device_array_like(ary: Any, stream: object = 0) -> DeviceNDArray:
    """A new device array with the shape and the dtype of `ary`."""
    return DeviceNDArray(pinned_array_like(ary))


def is_cuda_array(obj: object) -> bool:
    return isinstance(obj, DeviceNDArray)


@contextmanager
def pinned(*arrays: object) -> Iterator[None]:
    """Does nothing."""
    yield


@contextmanager
def mapped(*arrays: NDArray[Any], stream: object = 0) -> Iterator[Any]:
    """Gives device arrays on the memory of these."""
    views = [DeviceNDArray(each) for each in arrays]
    yield views[0] if len(views) == 1 else views
