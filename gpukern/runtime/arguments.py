"""Checks a launch's arguments against the kernel's parameters, and lays them out in memory.

Nothing here writes to an array, so a refused launch leaves them all as they were.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.binary import Binary
from gpukern.chips import round_up
from gpukern.diagnostics import LaunchError
from gpukern.emulator import AddressSpace, Buffer, Region
from gpukern.images import Image, Sampler
from gpukern.runtime import images
from gpukern.runtime.dtypes import constant_bytes, describe, dtype_of, matches, value_bytes
from gpukern.runtime.matching import by_parameter
from gpukern.runtime.messages import Mailbox
from gpukern.runtime.wrappers import Local, Raw
from gpukern.settings import whole_number
from gpukern.signature import MESSAGE_BUFFER, Kind, Parameter

_ELEMENT_BYTES = 16


@dataclass
class Bound:
    memory: AddressSpace
    argument_bytes: bytes
    local_regions: dict[int, Region]
    lds_bytes: int
    warnings: list[str]
    samplers: dict[int, Sampler]
    output_sizes: dict[str, tuple[int, int]]
    """The width and height of each of a pixel shader's outputs."""
    stand_ins: list[tuple[str, NDArray[Any], NDArray[Any]]]
    """Each output with narrow channels, and the wide copy that the kernel writes."""
    canvases: list[images.Canvas]
    messages: AbstractContextManager[None]
    """Run the kernel inside this, so that it can print and fail assertions."""

    def arrays(self, names: Collection[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        """The user's own arrays behind those arguments."""
        arrays = {buffer.name: buffer.array for buffer in self.memory.buffers.values()}
        arrays.update((name, array) for name, array, _ in self.stand_ins)
        arrays.update((canvas.parameter.name, canvas.texels) for canvas in self.canvases)
        return ((name, array) for name, array in arrays.items() if name in names)

    def copy_back(self) -> list[str]:
        """Returns a warning for each integer output that could not hold what was written."""
        for canvas in self.canvases:
            canvas.copy_back()
        warnings = []
        for name, array, stand_in in self.stand_ins:
            with np.errstate(all="ignore"):
                np.copyto(array, stand_in, casting="unsafe")
            if array.dtype.kind != "f" and not np.array_equal(array, stand_in):
                warnings.append(
                    f"'{name}' holds {array.dtype}, and kept only the low bits of what was "
                    "written; if the kernel writes floats, pass a float32 array"
                )
        return warnings


def bind(binary: Binary, args: Sequence[object], kwargs: Mapping[str, object]) -> Bound:
    binder = _Binder(binary)
    for number, value in by_parameter(binary, args, kwargs).items():
        parameter = binary.signature.parameters[number]
        method = _Binder.opencl_image if parameter.is_image else _BINDERS[parameter.kind]
        method(binder, number, parameter, value)
    return binder.finish()


class _Binder:
    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.buffers: dict[int, Buffer] = {}
        self.values: dict[int, bytes] = {}
        """By offset in the argument buffer."""
        self.local_regions: dict[int, Region] = {}
        self.lds_bytes = binary.lds_bytes
        self.warnings: list[str] = []
        self.samplers: dict[int, Sampler] = {}
        self.output_sizes: dict[str, tuple[int, int]] = {}
        self.stand_ins: list[tuple[str, NDArray[Any], NDArray[Any]]] = []
        self.canvases: list[images.Canvas] = []

    def value(self, number: int, parameter: Parameter, value: object) -> None:
        self.values[parameter.offset] = value_bytes(parameter.name, value, parameter.type)

    def local(self, number: int, parameter: Parameter, value: object) -> None:
        size = whole_number(value.nbytes) if isinstance(value, Local) else None
        if size is None or size < 1:
            got = f"gk.Local({value.nbytes!r})" if isinstance(value, Local) else describe(value)
            message = f"argument '{parameter.name}' is a __local pointer, but got {got}"
            raise LaunchError(message, hint="pass gk.Local(nbytes), with a positive whole number")
        start = round_up(self.lds_bytes, max(_ELEMENT_BYTES, parameter.type.size))
        self.lds_bytes, chip = start + size, self.binary.chip
        if self.lds_bytes > chip.lds_per_group:
            message = (
                f"with argument '{parameter.name}', a group needs {self.lds_bytes:,} bytes of LDS"
            )
            raise LaunchError(message, hint=f"{chip.name} gives it {chip.lds_per_group:,}")
        self.local_regions[number] = Region(parameter.name, start, size, parameter.type.size)
        self.values[parameter.offset] = start.to_bytes(4, "little")

    def pointer(self, number: int, parameter: Parameter, value: object) -> None:
        if value is None:
            return
        array = _array(parameter, value)
        if not isinstance(value, Raw):
            _check_elements(parameter, array)
        self._map(number, parameter, array, parameter.type.size)
        if parameter.dimensions:
            self._describe(parameter, *_extents(parameter, array))

    def _describe(self, parameter: Parameter, *words: int) -> None:
        """Put these after its address."""
        self.values[parameter.offset + 4] = struct.pack(f"<{len(words)}I", *words)

    def opencl_image(self, number: int, parameter: Parameter, value: object) -> None:
        if not isinstance(value, Image):
            message = f"argument '{parameter.name}' is an image, but got {describe(value)}"
            raise LaunchError(message, hint="pass gk.Image(array)")
        array = _array(parameter, value.array)
        self._check_writable(parameter.name, array)
        texels, layers = images.flattened(parameter, array)
        if parameter.slot is not None:
            parameter = images.typed_as(parameter, texels)
        format = images.format_of(parameter, texels)
        if parameter.slot is None:
            self._describe(parameter, *texels.shape[:2], format, *layers)
        else:
            self.values[parameter.offset] = images.catalyst_words(parameter, array, format)
        if parameter.kind is Kind.GLOBAL:
            self.canvases.append(images.Canvas(parameter, texels))
            self._map(number, parameter, self.canvases[-1].words, _ELEMENT_BYTES)
        else:
            self.image(number, parameter, texels)
        if layers:
            self.buffers[number] = replace(self.buffers[number], layers=layers[0])

    def resource(self, number: int, parameter: Parameter, value: object) -> None:
        array = _array(parameter, value)
        self._warn_if_wide(parameter, value, array)
        if parameter.dimensions:
            self._describe(parameter, *images.as_elements(parameter, array).shape)
        if array.nbytes < parameter.own_bytes:
            message = f"argument '{parameter.name}' is too short: it has {array.nbytes:,} bytes"
            raise LaunchError(message, hint=f"it is declared with {parameter.own_bytes:,}")
        is_by_element = parameter.kind is Kind.GLOBAL_BUFFER
        self._map(number, parameter, array, _ELEMENT_BYTES if is_by_element else array.itemsize)

    def _warn_if_wide(self, parameter: Parameter, value: object, array: NDArray[Any]) -> None:
        is_wide = array.dtype.itemsize == 8 and array.dtype.kind in "iuf"
        if is_wide and not self.binary.is_64_bit and not isinstance(value, Raw):
            narrow = f"np.{array.dtype.name.replace('64', '32')}"
            self.warnings.append(
                f"'{parameter.name}' holds {array.dtype}, but the kernel has no 64-bit operation; "
                f"use .astype({narrow}), or gk.Raw(...) if the bits are meant"
            )

    def constants(self, number: int, parameter: Parameter, value: object) -> None:
        name = parameter.name
        if isinstance(value, np.ndarray) and (value.itemsize != 4 or not value.dtype.isnative):
            narrow = "float32" if value.dtype.kind == "f" else "int32"
            hint = f"use .astype(np.{narrow}), or gk.Raw(...) if the bits are meant"
            raise LaunchError(
                f"argument '{name}' takes 32-bit values, not {value.dtype}", hint=hint
            )
        is_array = isinstance(value, Raw | np.ndarray)
        data = _array(parameter, value).tobytes() if is_array else constant_bytes(name, value)
        data = data.ljust(round_up(len(data), _ELEMENT_BYTES), b"\0")
        needed = self.binary.needed.get(name, 0)
        if len(data) < needed:
            last = f"{name}[{(needed - 1) // _ELEMENT_BYTES}]"
            message = f"argument '{name}' is too short: the kernel reads {last}"
            raise LaunchError(message, hint=f"pass {needed // 4} values; each element holds four")
        self._map(number, parameter, np.frombuffer(data, np.uint8), _ELEMENT_BYTES)

    def image(self, number: int, parameter: Parameter, value: object) -> None:
        array = _array(parameter, value.array if isinstance(value, Image) else value)
        texels = images.as_texels(parameter.name, images.in_rows(parameter, array))
        self._warn_if_wide(parameter, value, array)
        if parameter.dimensions:
            self._describe(parameter, *texels.shape)
        if images.is_narrow(texels):
            texels = images.widened(parameter, texels)
        self._map(number, parameter, images.as_words(np.ascontiguousarray(texels)), 4)

    def output(self, number: int, parameter: Parameter, value: object) -> None:
        array = _array(parameter, value)
        texels = images.as_texels(parameter.name, array)
        self._warn_if_wide(parameter, value, array)
        self._check_writable(parameter.name, texels)
        self.output_sizes[parameter.name] = (texels.shape[1], texels.shape[0])
        if parameter.name not in self.binary.written:
            return
        if images.is_narrow(texels):
            self.stand_ins.append((parameter.name, texels, images.widened(parameter, texels)))
            texels = self.stand_ins[-1][2]
        self._map(number, parameter, images.as_words(texels), 4)

    def sampler(self, number: int, parameter: Parameter, value: object) -> None:
        if not isinstance(value, Sampler):
            message = f"argument '{parameter.name}' is a sampler, but got {describe(value)}"
            raise LaunchError(message, hint="pass gk.Sampler(...)")
        self.samplers[number] = value
        if not self.binary.signature.plain:
            code = value.code if parameter.slot is None else value.catalyst_code
            self.values[parameter.offset] = code.to_bytes(4, "little")

    def _map(self, number: int, parameter: Parameter, array: NDArray[Any], unit: int) -> None:
        name = parameter.name
        self._check_writable(name, array)
        is_written = name in self.binary.written
        self.buffers[number] = Buffer(name, np.ascontiguousarray(array), max(1, unit), is_written)

    def _check_writable(self, name: str, array: NDArray[Any]) -> None:
        if name not in self.binary.written:
            return
        if not array.flags.writeable:
            message = f"the kernel writes argument '{name}', but the array is read-only"
            raise LaunchError(message, hint="pass a copy: array.copy()")
        if not array.flags.c_contiguous:
            message = f"the kernel writes argument '{name}', but the array is not C-contiguous"
            raise LaunchError(message, hint="pass np.ascontiguousarray(array), and read that back")

    def finish(self) -> Bound:
        parameters = self.binary.signature.parameters
        self._detach_images()
        for (a, first), (b, second) in itertools.combinations(self.buffers.items(), 2):
            if first.writable or second.writable:
                _check_promises(parameters[a], parameters[b], first.array, second.array)
        mailbox = self._add_implicit()
        memory = AddressSpace(self.buffers)
        for number, parameter in enumerate(parameters):
            is_array = parameter.kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.UAV, Kind.GLOBAL_BUFFER)
            if is_array and parameter.slot is None:
                self.values[parameter.offset] = memory.address(number).to_bytes(4, "little")
        return Bound(
            memory,
            self._argument_bytes(),
            self.local_regions,
            self.lds_bytes,
            self.warnings,
            self.samplers,
            self.output_sizes,
            self.stand_ins,
            self.canvases,
            mailbox.delivering(memory) if mailbox else nullcontext(),
        )

    def _argument_bytes(self) -> bytes:
        end = max((offset + len(data) for offset, data in self.values.items()), default=0)
        arguments = bytearray(round_up(end, _ELEMENT_BYTES))
        for offset, data in self.values.items():
            arguments[offset : offset + len(data)] = data
        return bytes(arguments)

    def _add_implicit(self) -> Mailbox | None:
        mailbox = None
        for number, parameter in enumerate(self.binary.signature.parameters):
            if parameter.sampler:
                self.samplers[number] = parameter.sampler
            elif parameter.own_bytes and number not in self.buffers:
                self._map(number, parameter, np.zeros(parameter.own_bytes, np.uint8), 4)
            elif parameter.name == MESSAGE_BUFFER:
                mailbox = Mailbox(self.binary, number)
                self.pointer(number, parameter, mailbox.words)
        return mailbox

    def _detach_images(self) -> None:
        """An image that is also written is read as it was before the launch."""
        written = [buffer.array for buffer in self.buffers.values() if buffer.writable]
        for number, buffer in self.buffers.items():
            is_image = self.binary.signature.parameters[number].kind is Kind.IMAGE
            if is_image and any(np.may_share_memory(buffer.array, each) for each in written):
                self.buffers[number] = replace(buffer, array=buffer.array.copy())


_BINDERS = {
    Kind.VALUE: _Binder.value,
    Kind.LOCAL: _Binder.local,
    Kind.GLOBAL: _Binder.pointer,
    Kind.CONSTANT: _Binder.pointer,
    Kind.UAV: _Binder.resource,
    Kind.GLOBAL_BUFFER: _Binder.resource,
    Kind.CONSTANT_BUFFER: _Binder.constants,
    Kind.IMAGE: _Binder.image,
    Kind.OUTPUT: _Binder.output,
    Kind.SAMPLER: _Binder.sampler,
}


def _array(parameter: Parameter, value: object) -> NDArray[Any]:
    array = value.array if isinstance(value, Raw) else value
    if not isinstance(array, np.ndarray):
        message = f"argument '{parameter.name}' takes a NumPy array, but got {describe(array)}"
        hint = f"make one with np.array(..., dtype={_spelled(parameter)})"
        is_list = isinstance(array, list | tuple)
        raise LaunchError(message, hint=hint if is_list else "check the order of the arguments")
    if array.dtype.hasobject or not array.itemsize:
        message = f"argument '{parameter.name}' holds Python objects, not numbers"
        raise LaunchError(message, hint=f"use .astype({_spelled(parameter)})")
    return np.asarray(array)


def _spelled(parameter: Parameter) -> str:
    type_ = parameter.type
    return f"program.dtype('{type_.name}')" if type_.fields else f"np.{dtype_of(type_).name}"


def _check_elements(parameter: Parameter, array: NDArray[Any]) -> None:
    type_ = parameter.type
    points_to = f"argument '{parameter.name}' points to {type_}"
    if not matches(array.dtype, type_):
        hint = f"use .astype({_spelled(parameter)}), or gk.Raw(...) if the bits are meant"
        raise LaunchError(f"{points_to}, but the array holds {array.dtype}", hint=hint)
    is_unpadded = type_.lanes == 3 and array.shape[-1:] == (3,) and not array.dtype.fields
    if array.nbytes % type_.size or is_unpadded:
        count = type_.size // array.itemsize
        hint = f"each {type_} takes {count} numbers; give it the shape (n, {count})"
        raise LaunchError(f"{points_to}, but the array has shape {array.shape}", hint=hint)


def _extents(parameter: Parameter, array: NDArray[Any]) -> tuple[int, ...]:
    count, dimensions = array.nbytes // parameter.type.size, parameter.dimensions
    extents = (count,) if dimensions == 1 else array.shape[:dimensions]
    lanes = parameter.type.size // array.itemsize
    if dimensions > 1 and (array.ndim != dimensions + (lanes > 1) or math.prod(extents) != count):
        message = (
            f"argument '{parameter.name}' has {dimensions} dimensions, but got {describe(array)}"
        )
        hint = f"each {parameter.type} takes a last axis of {lanes}" if lanes > 1 else "reshape it"
        raise LaunchError(message, hint=hint)
    if max(extents) >= 1 << 31:
        message = f"argument '{parameter.name}' is too long: lengths must stay below 2**31"
        raise LaunchError(message, hint="launch on slices")
    return extents


def _check_promises(a: Parameter, b: Parameter, first: NDArray[Any], second: NDArray[Any]) -> None:
    """The compiler moved loads and stores on the strength of these."""
    for parameter in (a, b):
        is_constant = parameter.kind is Kind.CONSTANT
        if (is_constant or parameter.restrict) and np.may_share_memory(first, second):
            promise = "__constant" if is_constant else "restrict"
            overlap = f"arguments '{a.name}' and '{b.name}' overlap"
            hint = f"pass a copy, or compile without {promise}"
            if parameter.restrict:
                hint += " and -fno-alias"
            raise LaunchError(f"{overlap}, but '{parameter.name}' is {promise}", hint=hint)
