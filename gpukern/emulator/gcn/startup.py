"""What a launch sets up before a wave's first instruction, following `abi.py`."""

from __future__ import annotations

from gpukern.abi import Preload, Preloaded
from gpukern.binary import Binary
from gpukern.emulator import memory, pixels
from gpukern.emulator.gcn.registers import RegisterFile
from gpukern.emulator.lanes.builder import Builder, Term
from gpukern.emulator.lanes.ir import Given, Op, Type
from gpukern.emulator.memory import AddressSpace
from gpukern.isa.gcn import EXEC, sgpr, vgpr
from gpukern.isa.gcn.formats import BUFFER_DESCRIPTOR

_ADDRESSES = 1 << 32
_PIXEL_REGISTER = 2
# Each wave sees its own private memory at address 0, but only if it adds this offset to the base.
_SCRATCH_OFFSET = 0x4000_0000


def _descriptor(base: int, records: int = _ADDRESSES - 1, **fields: int) -> int:
    return BUFFER_DESCRIPTOR.pack({"base": base, "records": records, **fields})


_FIXED = {
    Preload.GEOMETRY: _descriptor(memory.GEOMETRY_ADDRESS),
    Preload.ARGUMENTS: _descriptor(memory.ARGUMENTS_ADDRESS),
    Preload.MEMORY: _descriptor(0),
    Preload.RESOURCE_TABLE: memory.RESOURCE_TABLE_ADDRESS,
    # Words of 4 bytes, interleaved over 64 lanes.
    Preload.SCRATCH: _descriptor(
        _ADDRESSES - _SCRATCH_OFFSET, swizzle=1, element_size=1, index_stride=3, add_lane=1
    ),
    Preload.SCRATCH_OFFSET: _SCRATCH_OFFSET,
}


def fill_registers(binary: Binary, builder: Builder, file: RegisterFile) -> None:
    file.write(EXEC, builder.given(Given.ACTIVE).apply(Op.BALLOT, type=Type.U64))
    for dimension in range(3):
        file.write(vgpr(dimension), builder.given(Given.LOCAL_ID, dimension))
    if binary.signature.is_pixel_shader:
        for register, centre in enumerate(pixels.start(builder), _PIXEL_REGISTER):
            file.write(vgpr(register), centre)
    for preloaded in binary.preloads:
        for register, word in enumerate(_words(builder, preloaded), preloaded.register):
            file.write(sgpr(register), word)


def _words(builder: Builder, preloaded: Preloaded) -> list[Term]:
    what, index = preloaded.what, preloaded.index
    if what is Preload.GROUP_ID:
        return [builder.given(Given.GROUP_ID, index)]
    if what is Preload.RESOURCE:
        zero = builder.constant(Type.U32, 0)
        return [builder.given(Given.ADDRESS, index), zero, builder.given(Given.SIZE, index), zero]
    return [builder.constant(Type.U32, _FIXED[what] >> 32 * word) for word in range(what.words)]


def buffer_descriptor(space: AddressSpace, parameter: int) -> bytes:
    descriptor = _descriptor(space.address(parameter), space.size(parameter))
    return descriptor.to_bytes(BUFFER_DESCRIPTOR.size, "little")
