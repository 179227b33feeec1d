"""Lifts the memory instructions. Addressing is as in CLRX's `GcnMemHandling.md`.

Where the hardware returns zero beyond a descriptor's range, or drops an address's low bits, the
engines fault instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpukern.binary import Space
from gpukern.emulator.formulas import field, high, low, select, u64
from gpukern.emulator.gcn.context import Context
from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import AtomicOp, Type
from gpukern.emulator.places import Place
from gpukern.isa import gcn
from gpukern.isa.bitfields import Bits
from gpukern.isa.gcn import Instruction, Register
from gpukern.isa.gcn.formats import BUFFER_DESCRIPTOR, DATA_FORMATS, NUMBER_FORMATS

_NOWHERE = 0xFFFF_F000
"""Stands for any 64-bit address that is too high to be valid."""
_HIGH_ADDRESS_BITS = BUFFER_DESCRIPTOR["base"].ones >> 32


def _place(
    context: Context, space: Space, mask: Term, base: Term, offset: Term, **kinds: bool
) -> Place:
    intended = context.binary.intended.get(context.address)
    return Place(space, mask, base, offset, context.address, intended, **kinds)


def lift_scalar_load(context: Context, instruction: Instruction) -> None:
    source, offset = map(_as_bytes, instruction.srcs)
    assert isinstance(source, Register)
    base = context.bits(source.part(0))
    if source.count == 2:
        base = select(context.bits(source.part(1)) == 0, base, _NOWHERE)
    place = _place(
        context, Space.GLOBAL, context.any_lane_on, base, context.bits(offset), scalar=True
    )
    _load(context, [place], Type.U32, instruction.dsts[0])


def _as_bytes(operand: gcn.Operand) -> gcn.Operand:
    return gcn.Constant(4 * operand.bits) if isinstance(operand, gcn.Constant) else operand


def lift_load(context: Context, instruction: Instruction) -> None:
    data = instruction.dsts[0]
    _load(context, _places(context, instruction), _element(context, instruction, data), data)


def lift_store(context: Context, instruction: Instruction) -> None:
    (data,) = _data(instruction)
    _store(context, _places(context, instruction), _element(context, instruction, data), data)


def lift_load_two(context: Context, instruction: Instruction) -> None:
    both = instruction.dsts[0]
    words = both.count // 2
    for n, place in enumerate(_two_places(context, instruction, words)):
        _load(context, [place], _unsigned(words), both.part(n * words, words))


def lift_store_two(context: Context, instruction: Instruction) -> None:
    both = _data(instruction)
    for place, data in zip(_two_places(context, instruction, both[0].count), both, strict=True):
        _store(context, [place], _unsigned(data.count), data)


def lift_atomic(context: Context, instruction: Instruction) -> None:
    op = AtomicOp(instruction.opcode.action.split()[1])
    registers = _data(instruction)
    if op is AtomicOp.CMPSWAP and len(registers) == 1:  # A buffer's has the new value first.
        words = registers[0].count // 2
        registers = [registers[0].part(words, words), registers[0].part(0, words)]
    operands = [context.bits(each, context.file.exec_lanes) for each in registers]
    results = instruction.results()
    for place in _places(context, instruction):
        for register, old in zip(results, place.atomic(op, operands, bool(results)), strict=True):
            context.file.write(register, old, place.mask)


def _unsigned(words: int) -> Type:
    return Type.U64 if words == 2 else Type.U32


def _data(instruction: Instruction) -> list[Register]:
    slots = zip(instruction.opcode.srcs, instruction.srcs, strict=True)
    return [each for slot, each in slots if "data" in slot.field and isinstance(each, Register)]


def _element(context: Context, instruction: Instruction, data: Register) -> Type:
    name = instruction.opcode.action.split()[1]
    if instruction.opcode.unit is gcn.Unit.LDS and data.count == 2:
        return Type.U64  # Unlike a buffer, LDS wants all eight bytes aligned.
    if name != "formatted":
        return Type[name.upper()]
    widths, kind = DATA_FORMATS[instruction.dfmt].split("_"), NUMBER_FORMATS[instruction.nfmt]
    if set(widths) != {"32"} or len(widths) < data.count or kind not in ("UINT", "SINT", "FLOAT"):
        raise context.refusal(instruction, "converts its data, which is not emulated")
    return Type.U32


def _parts(data: Register, element: Type) -> list[Register]:
    return [data] if element is Type.U64 else [data.part(n) for n in range(data.count)]


def _load(context: Context, places: Sequence[Place], element: Type, data: Register) -> None:
    parts = _parts(data, element)
    for place in places:
        for part, result in zip(parts, place.load(element, len(parts)), strict=True):
            context.file.write(part, result, None if place.scalar else place.mask)


def _store(context: Context, places: Sequence[Place], element: Type, data: Register) -> None:
    values = [context.bits(part, context.file.exec_lanes) for part in _parts(data, element)]
    for place in places:
        place.store(values, element)


def _places(context: Context, instruction: Instruction) -> list[Place]:
    if instruction.opcode.unit is gcn.Unit.LDS:
        return [_lds_place(context, instruction, instruction.offset)]
    return _buffer_places(context, instruction)


def _lds_place(context: Context, instruction: Instruction, offset: int) -> Place:
    too_small = context.file.read(gcn.M0) < max(1, context.binary.lds_bytes)
    context.trap(too_small, "uses LDS while m0, which limits its addresses, is too small")
    mask = context.file.exec_lanes
    return _place(
        context, Space.LOCAL, mask, context.word(offset), context.bits(instruction.srcs[0], mask)
    )


def _two_places(context: Context, instruction: Instruction, words: int) -> list[Place]:
    step = 4 * words * int(instruction.opcode.action.split()[1])
    offsets = (instruction.offset, instruction.offset1)
    return [_lds_place(context, instruction, step * offset) for offset in offsets]


def _descriptor_field(context: Context, descriptor: Register, name: str) -> Term:
    place = BUFFER_DESCRIPTOR[name]
    word, start = divmod(place.low, 32)
    return field(context.bits(descriptor.part(word)), Bits(start, start + place.width - 1))


def _buffer_places(context: Context, instruction: Instruction) -> list[Place]:
    vaddr, descriptor, soffset = instruction.srcs[-3:]
    assert isinstance(vaddr, Register) and isinstance(descriptor, Register)
    mask = context.file.exec_lanes
    coherent = instruction.glc
    if instruction.addr64:
        displacement = u64(context.bits(soffset)) + instruction.offset
        address = context.bits(vaddr, mask) + (context.bits(descriptor.part(0, 2)) + displacement)
        is_too_high = high(address) & _HIGH_ADDRESS_BITS != 0
        narrowed = select(is_too_high, _NOWHERE, low(address))
        return [_place(context, Space.GLOBAL, mask, context.word(0), narrowed, coherent=coherent)]
    start = context.bits(descriptor.part(0)) + context.bits(soffset)
    offset = context.word(0)
    if instruction.offen:
        offset = context.bits(vaddr.part(vaddr.count - 1), mask)
    if instruction.idxen:
        stride = _descriptor_field(context, descriptor, "stride")
        offset += context.bits(vaddr.part(0), mask) * stride
    place = _place(
        context, Space.GLOBAL, mask, start + instruction.offset, offset, coherent=coherent
    )
    if not context.binary.scratch_bytes:
        return [place]
    # Only the descriptor tells private memory apart, so each wave takes one of two accesses.
    # There the wave's offset counts the bytes of all lanes, and the others those of one.
    is_private = _descriptor_field(context, descriptor, "swizzle") != 0
    own_start = (start >> context.binary.chip.wave_size.bit_length() - 1) + instruction.offset
    return [
        replace(place, mask=select(is_private, False, mask)),
        _place(context, Space.PRIVATE, select(is_private, mask, False), own_start, offset),
    ]
