"""Checks a launch's arguments against the kernel's parameters, and lays them out in memory.

Nothing here writes to an array, so a refused launch leaves them all as they were.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern.core.abi import Hidden, pointer_to
from gpukern.core.binary import Binary, WordType
from gpukern.core.chips import round_up
from gpukern.core.diagnostics import LaunchError
from gpukern.core.images import Image, Sampler
from gpukern.core.signature import MESSAGE_BUFFER, Kind, Parameter
from gpukern.emulator import AddressSpace, Buffer, Region
from gpukern.runtime import elements, images, strides
from gpukern.runtime.constants import constant_bytes
from gpukern.runtime.dtypes import describe
from gpukern.runtime.matching import by_parameter
from gpukern.runtime.messages import Mailbox
from gpukern.runtime.settings import whole_number
from gpukern.runtime.values import value_bytes
from gpukern.runtime.wrappers import Local, Raw

_ELEMENT_BYTES = 16
_POINTERS = (Kind.GLOBAL, Kind.CONSTANT)
SHARED_BYTES = "shared_bytes"
"""The keyword that sizes the LDS which `extern __shared__` arrays and Triton's kernels use."""
_OVERLAP_WORK = 10_000
"""How many candidates NumPy may try, to find an element that two strided arrays share."""


class Scattered(NamedTuple):
    """A Python kernel's array that is not C-contiguous."""

    name: str
    array: NDArray[Any]
    memory: NDArray[Any]
    """What the kernel gets: all that the array spans, or a copy if no strides describe it."""
    is_copied_back: bool

    def within(self, duplicate: NDArray[Any]) -> NDArray[Any]:
        """The array, as a duplicate of `memory` holds it."""
        if not np.may_share_memory(self.array, self.memory):
            return duplicate
        start = self.array.ctypes.data - self.memory.ctypes.data
        return np.ndarray(
            self.array.shape, duplicate.dtype, duplicate.view(np.uint8), start, self.array.strides
        )


@dataclass
class Bound:
    memory: AddressSpace
    argument_bytes: bytes
    local_regions: dict[int, Region]
    lds_bytes: int
    samplers: dict[int, Sampler]
    output_sizes: dict[str, tuple[int, int]]
    """The width and height of each of a pixel shader's outputs."""
    canvases: list[images.Canvas]
    messages: AbstractContextManager[None]
    """Run the kernel inside this, so that it can print and fail assertions."""
    scattered: list[Scattered]

    def arrays(self, names: Collection[str]) -> Iterator[tuple[str, NDArray[Any]]]:
        """The user's own arrays behind those arguments."""
        arrays = {buffer.name: buffer.array for buffer in self.memory.buffers.values()}
        arrays.update((canvas.parameter.name, canvas.texels) for canvas in self.canvases)
        arrays.update((each.name, each.array) for each in self.scattered)
        return ((name, array) for name, array in arrays.items() if name in names)

    @contextmanager
    def copying_back(self) -> Iterator[None]:
        """Run the kernel inside this. However it ends, each array gets what was written to it."""
        try:
            yield
        finally:
            for each in self.scattered:
                if each.is_copied_back:
                    each.array[...] = each.memory
            problems = [canvas.copy_back() for canvas in self.canvases]
        for problem in filter(None, problems):
            raise problem


def bind(binary: Binary, args: Sequence[object], kwargs: Mapping[str, object]) -> Bound:
    binder, named = _Binder(binary), dict(kwargs)
    if SHARED_BYTES in named and all(p.name != SHARED_BYTES for p in binary.signature.parameters):
        binder.dynamic_lds(named.pop(SHARED_BYTES))
    for number, value in by_parameter(binary, args, named).items():
        parameter = binary.signature.parameters[number]
        method = _Binder.opencl_image if parameter.is_image else _BINDERS[parameter.kind]
        method(binder, number, parameter, value)
    return binder.finish()


class _Binder:
    def __init__(self, binary: Binary) -> None:
        self.binary = binary
        self.buffers: dict[int, Buffer] = {}
        self.values: dict[int, bytes] = {}
        """The arguments' bytes, by their offsets in the argument buffer."""
        self.local_regions: dict[int, Region] = {}
        self.lds_bytes = binary.lds_bytes
        self.samplers: dict[int, Sampler] = {}
        self.output_sizes: dict[str, tuple[int, int]] = {}
        self.originals: dict[int, NDArray[Any]] = {}
        """The user's arrays, of which `buffers` may hold copies."""
        self.canvases: list[images.Canvas] = []
        self.scattered: list[Scattered] = []
        self.texel_dtypes: set[np.dtype[Any]] = set()
        """The dtypes of the images so far, as the kernel sees them. Outputs come after images."""

    def value(self, number: int, parameter: Parameter, value: object) -> None:
        self.values[parameter.offset] = value_bytes(parameter.name, value, parameter.type)

    def local(self, number: int, parameter: Parameter, value: object) -> None:
        size = whole_number(value.nbytes) if isinstance(value, Local) else None
        if size is None or size < 1:
            got = f"gk.Local({value.nbytes!r})" if isinstance(value, Local) else describe(value)
            message = f"argument '{parameter.name}' is a __local pointer, but got {got}"
            raise LaunchError(message, hint="pass gk.Local(nbytes), with a positive whole number")
        alignment = max(_ELEMENT_BYTES, parameter.type.size, parameter.alignment)
        start = round_up(self.lds_bytes, alignment)
        region = Region(parameter.name, start, size, parameter.type.size)
        self._add_lds(number, region, f"argument '{parameter.name}'")
        self.values[parameter.offset] = start.to_bytes(4, "little")

    def dynamic_lds(self, value: object) -> None:
        """The code finds it right after its own LDS."""
        size = whole_number(value)
        if size is None or size < 0:
            hint = "it is a whole number of bytes"
            raise LaunchError(f"{SHARED_BYTES} cannot be {describe(value)}", hint=hint)
        if size:
            region = Region("dynamic shared memory", self.lds_bytes, size)
            self._add_lds(len(self.binary.signature.parameters), region, SHARED_BYTES)

    def _add_lds(self, number: int, region: Region, cause: str) -> None:
        self.lds_bytes, chip = region.end, self.binary.chip
        if self.lds_bytes > chip.lds_per_group:
            message = f"with {cause}, a group needs {self.lds_bytes:,} bytes of LDS"
            raise LaunchError(message, hint=f"{chip.name} gives it {chip.lds_per_group:,}")
        self.local_regions[number] = region

    def pointer(self, number: int, parameter: Parameter, value: object) -> None:
        if value is None:
            return
        array = _array(parameter, value)
        if not isinstance(value, Raw):
            elements.check_pointer(parameter, array)
        if parameter.dimensions:
            self._python_array(number, parameter, array)
            return
        is_untyped = parameter.type.name == "void" and self.binary.chip.pointer_bits == 64
        self._map(number, parameter, array, array.itemsize if is_untyped else parameter.type.size)

    def _python_array(self, number: int, parameter: Parameter, array: NDArray[Any]) -> None:
        name, size, extents = parameter.name, parameter.type.size, _extents(parameter, array)
        self._check_writable(name, array, may_have_gaps=True)
        layout = strides.layout_of(array, len(extents), size) if parameter.is_strided else None
        memory = layout.memory if layout else np.ascontiguousarray(array)
        if not array.flags.c_contiguous:
            is_copied_back = layout is None and name in self.binary.written
            self.scattered.append(Scattered(name, array, memory, is_copied_back))
        self._map(number, parameter, memory, size)
        self.originals[number] = array
        layout = layout or strides.layout_of(memory, len(extents), size)
        assert layout
        words = (*extents, *layout.strides, layout.start)[: len(parameter.layout_names)]
        self._describe(parameter, *(each % (1 << 32) for each in words))

    def _describe(self, parameter: Parameter, *words: int) -> None:
        """Put these after its address."""
        start = parameter.offset + self.binary.chip.pointer_bits // 8
        self.values[start] = struct.pack(f"<{len(words)}I", *words)

    def opencl_image(self, number: int, parameter: Parameter, value: object) -> None:
        if not isinstance(value, Image):
            message = f"argument '{parameter.name}' is an image, but got {describe(value)}"
            raise LaunchError(message, hint="pass gk.Image(array)")
        array = images.as_channels(_array(parameter, value.array))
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
            self._map_canvas(number, images.Canvas(parameter, texels), _ELEMENT_BYTES)
        else:
            self.image(number, parameter, Raw(texels))
        if layers:
            self.buffers[number] = replace(self.buffers[number], layers=layers[0])

    def resource(self, number: int, parameter: Parameter, value: object) -> None:
        array = _array(parameter, value)
        if not isinstance(value, Raw):
            elements.check_resource(self.binary, parameter, array)
        if parameter.dimensions:
            self._describe(parameter, *images.as_elements(parameter, array).shape)
        if array.nbytes < parameter.own_bytes:
            message = f"argument '{parameter.name}' is too short: it has {array.nbytes:,} bytes"
            raise LaunchError(message, hint=f"it is declared with {parameter.own_bytes:,}")
        is_by_element = parameter.kind is Kind.GLOBAL_BUFFER
        self._map(number, parameter, array, _ELEMENT_BYTES if is_by_element else array.itemsize)

    def constants(self, number: int, parameter: Parameter, value: object) -> None:
        data = constant_bytes(self.binary, parameter.name, value)
        self._map(number, parameter, np.frombuffer(data, np.uint8), _ELEMENT_BYTES)

    def image(self, number: int, parameter: Parameter, value: object) -> None:
        array = _array(parameter, value.array if isinstance(value, Image) else value)
        texels = images.as_texels(parameter.name, images.in_rows(parameter, array))
        if parameter.dimensions:
            self._describe(parameter, *texels.shape)
        if images.is_narrow(texels):
            array = texels = images.widened(parameter, texels)
        if not isinstance(value, Raw):
            elements.check_resource(self.binary, parameter, array)
        self.texel_dtypes.add(texels.dtype)
        self._map(number, parameter, images.as_words(np.ascontiguousarray(texels)), 4)

    def output(self, number: int, parameter: Parameter, value: object) -> None:
        name, array = parameter.name, _array(parameter, value)
        texels = images.as_texels(name, array)
        written = images.written_type(self.binary, name, texels, self.texel_dtypes)
        if not isinstance(value, Raw) and written is not WordType.TEXEL:
            elements.check_resource(self.binary, parameter, array)
        self._check_writable(name, texels)
        self.output_sizes[name] = (texels.shape[1], texels.shape[0])
        if name not in self.binary.written:
            return
        if images.is_narrow(texels):
            self._map_canvas(number, images.Canvas.of_output(parameter, texels, written), 4)
        else:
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
        self.originals[number] = array
        self.buffers[number] = Buffer(name, np.ascontiguousarray(array), max(1, unit), is_written)

    def _map_canvas(self, number: int, canvas: images.Canvas, unit: int) -> None:
        self.canvases.append(canvas)
        self._map(number, canvas.parameter, canvas.words, unit)
        self.originals[number] = canvas.texels

    def _check_writable(self, name: str, array: NDArray[Any], may_have_gaps: bool = False) -> None:
        if name not in self.binary.written:
            return
        if not array.flags.writeable:
            message = f"the kernel writes argument '{name}', but the array is read-only"
            raise LaunchError(message, hint=elements.rebinding(name, f"{name}.copy()"))
        if not (may_have_gaps or array.flags.c_contiguous):
            message = f"the kernel writes argument '{name}', but the array is not C-contiguous"
            hint = elements.rebinding(name, f"np.ascontiguousarray({name})")
            raise LaunchError(message, hint=hint)

    def finish(self) -> Bound:
        parameters = self.binary.signature.parameters
        self._detach_images()
        for (a, first), (b, second) in itertools.combinations(self.buffers.items(), 2):
            is_shared = first.writable or second.writable
            if is_shared and _overlap(self.originals[a], self.originals[b]):
                self._check_overlap(a, b)
        mailbox = self._add_implicit()
        chip = self.binary.chip
        memory = AddressSpace(self.buffers, self.binary.variables, spread=chip.pointer_bits == 64)
        for number, parameter in enumerate(parameters):
            is_array = parameter.kind in (Kind.GLOBAL, Kind.CONSTANT, Kind.UAV, Kind.GLOBAL_BUFFER)
            is_array |= parameter.kind is Kind.CONSTANT_BUFFER and chip.pointer_bits == 64
            if is_array and not (parameter.is_image and parameter.slot is not None):
                # Catalyst's pointer into a constant buffer counts from that buffer's start.
                address = memory.address(number) if parameter.slot is None else 0
                pointer = pointer_to(address, chip).to_bytes(chip.pointer_bits // 8, "little")
                self.values[parameter.offset] = pointer
        for what, offset in self.binary.hidden:
            if what is Hidden.DYNAMIC_LDS_SIZE:
                self.values[offset] = struct.pack("<I", self.lds_bytes - self.binary.lds_bytes)
        return Bound(
            memory,
            self._argument_bytes(),
            self.local_regions,
            self.lds_bytes,
            self.samplers,
            self.output_sizes,
            self.canvases,
            mailbox.delivering(memory) if mailbox else nullcontext(),
            self.scattered,
        )

    def _check_overlap(self, a: int, b: int) -> None:
        """One of the two is written."""
        parameters = self.binary.signature.parameters
        if Kind.IMAGE in (parameters[a].kind, parameters[b].kind):
            return
        overlap = f"arguments '{parameters[a].name}' and '{parameters[b].name}' overlap"
        read = parameters[b if self.buffers[a].writable else a].name
        copy = f"pass {read}.copy()"
        for number, each in ((a, parameters[a]), (b, parameters[b])):
            # The compiler moved loads and stores on the strength of these two promises.
            if each.kind is Kind.CONSTANT:
                hint = f"{copy}, or make it __global"
                raise LaunchError(f"{overlap}, but '{each.name}' is __constant", hint=hint)
            if each.restrict:
                hint = (
                    f"{copy}, or compile with --single-uav, which ignores restrict and -fno-alias"
                )
                is_inherent = each.kind is Kind.UAV and not each.name.startswith("uav")
                message = f"{overlap}, but '{each.name}' is restrict"
                raise LaunchError(message, hint=copy if is_inherent else hint)
            if not np.may_share_memory(self.buffers[number].array, self.originals[number]):
                is_packed = self.originals[number].flags.c_contiguous
                reason = "is converted" if is_packed else "is not C-contiguous"
                message = f"{overlap}, but '{each.name}' {reason}, so the kernel would get a copy"
                raise LaunchError(message, hint=f"if a copy will do, {copy}")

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
        hint = "make one with np.array, in the dtype that the kernel reads"
        if parameter.kind in _POINTERS:
            made = f"np.array({parameter.name}, {elements.spelled(parameter)})"
            hint = elements.rebinding(parameter.name, made)
        is_list = isinstance(array, list | tuple)
        raise LaunchError(message, hint=hint if is_list else "check the order of the arguments")
    if array.dtype.hasobject or not array.itemsize:
        message = f"argument '{parameter.name}' holds Python objects, not numbers"
        raise LaunchError(message, hint="make it with a dtype of numbers, such as np.float32")
    if hasattr(array, "mask") and np.ma.is_masked(array) and not isinstance(value, Raw):
        message = f"argument '{parameter.name}' has masked elements, which a kernel cannot see"
        raise LaunchError(
            message, hint=elements.rebinding(parameter.name, f"{parameter.name}.filled(0)")
        )
    return np.asarray(array)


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


def _overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, _OVERLAP_WORK))  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True
