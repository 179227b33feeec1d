"""Other libraries' arrays as NumPy's, with no copy: through DLPack, or the buffer protocol.

`np.from_dlpack` knows no bfloat16 or fp8, and takes the arrays of older libraries for read-only.
So this reads the `DLTensor` itself. Source of its layout: DLPack 1.1.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.core.diagnostics import LaunchError

_CPU_DEVICES = (1, 3, 11)
"""Ordinary memory, and the pinned memory of CUDA and ROCm."""
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_ML_DTYPES = {
    4: "bfloat16",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
}
_READ_ONLY = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        *(("data", ctypes.c_size_t), ("device", ctypes.c_int32 * 2), ("ndim", ctypes.c_int32)),
        *(("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)),
        *(("shape", ctypes.POINTER(ctypes.c_int64)), ("strides", ctypes.POINTER(ctypes.c_int64))),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        *(("version", ctypes.c_uint32 * 2), ("owner", ctypes.c_void_p * 2)),
        *(("flags", ctypes.c_uint64), ("tensor", _Tensor)),
    )


class _Exported:
    """Keeps the capsule, and with it the memory, alive for as long as the array."""

    def __init__(self, capsule: object, interface: dict[str, object]) -> None:
        self.capsule, self.__array_interface__ = capsule, interface


class Held:
    """An array of our own making that is not NumPy's, as a device array of `gpukern.cuda`."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array


def adopted(value: Any) -> Any:
    """An array as a NumPy array on the same memory. Anything else stays as it is."""
    if isinstance(value, np.ndarray | np.generic | int | float | type):
        return value
    if isinstance(value, Held):
        return value._array
    if hasattr(value, "__dlpack__"):
        return _from_dlpack(value)
    try:
        return np.asarray(memoryview(value))
    except (TypeError, ValueError):
        return value


def _from_dlpack(value: Any) -> NDArray[Any]:
    kind = type(value).__name__
    if getattr(value, "is_neg", bool)():  # PyTorch would export it without its signs.
        raise LaunchError(f"this {kind} is a negated view", hint="call .resolve_neg() on it first")
    try:
        if value.__dlpack_device__()[0] not in _CPU_DEVICES:
            raise LaunchError(f"this {kind} is on a GPU", hint="move it to the CPU, as with .cpu()")
        capsule, tensor, is_read_only = _exported(value)
    except (BufferError, RuntimeError, ValueError) as error:
        raise LaunchError(f"cannot use this {kind} in place: {error}") from None
    dtype = _dtype(tensor, kind)
    strides = tensor.strides and tuple(n * dtype.itemsize for n in tensor.strides[: tensor.ndim])
    shape = tuple(tensor.shape[: tensor.ndim])
    if 0 in shape:  # Its address may be null.
        return np.empty(shape, dtype)
    data = (tensor.data + tensor.byte_offset, is_read_only)
    interface = {"version": 3, "typestr": f"|V{dtype.itemsize}", "data": data, "shape": shape}
    return np.asarray(_Exported(capsule, interface | {"strides": strides or None})).view(dtype)


def _exported(value: Any) -> tuple[object, _Tensor, bool]:
    """The capsule, what it describes, and whether that is read-only."""
    try:
        capsule = value.__dlpack__(max_version=(1, 1))
    except TypeError:  # The library is older than DLPack 1.0.
        capsule = value.__dlpack__()
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    name = name_of(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    if name == b"dltensor":
        return capsule, _Tensor.from_address(address), False
    versioned = _Versioned.from_address(address)
    return capsule, versioned.tensor, bool(versioned.flags & _READ_ONLY)


def _dtype(tensor: _Tensor, kind: str) -> np.dtype[Any]:
    is_complex_half = tensor.code == 5 and tensor.bits < 64
    if tensor.code in _KINDS and tensor.lanes == 1 and tensor.bits >= 8 and not is_complex_half:
        return np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    if tensor.code not in _ML_DTYPES or tensor.lanes != 1:
        raise LaunchError(f"NumPy has no type for this {kind}", hint="view it as integers")
    try:
        import ml_dtypes  # noqa: F401  # Importing it teaches NumPy the names.
    except ImportError:
        message = f"{_ML_DTYPES[tensor.code]} needs ml_dtypes, which is not installed"
        raise LaunchError(message, hint="pip install 'gpukern[cuda]'") from None
    return np.dtype(_ML_DTYPES[tensor.code])
