"""The general way to memory, a lane at a time. It alone searches the regions and finds faults.

Each kind of access gets one function, which all its sites share. The offsets come in the first
row of the exchange. The function leaves the region that it found in the site's window, where the
short cuts of `accesses.py` look first.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.arithmetic import flush, from_half, to_half
from gpukern.emulator.engines.native.state import (
    END_OF_REGIONS,
    Frame,
    Record,
    Region,
    Task,
    Wave,
    Window,
)
from gpukern.emulator.engines.native.writer import SCALAR, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import AtomicOp, Type

_UPDATES: dict[AtomicOp, Callable[..., Wire]] = {
    AtomicOp.ADD: lambda old, operand: old + operand,
    AtomicOp.SUB: lambda old, operand: old - operand,
    AtomicOp.RSUB: lambda old, operand: operand - old,
    AtomicOp.INC: lambda old, limit: (old >= limit).select(0, old + 1),
    AtomicOp.DEC: lambda old, limit: ((old == 0) | (old > limit)).select(limit, old - 1),
    AtomicOp.SMIN: lambda old, operand: old.intrinsic("smin", operand),
    AtomicOp.SMAX: lambda old, operand: old.intrinsic("smax", operand),
    AtomicOp.UMIN: lambda old, operand: old.intrinsic("umin", operand),
    AtomicOp.UMAX: lambda old, operand: old.intrinsic("umax", operand),
    AtomicOp.AND: lambda old, operand: old & operand,
    AtomicOp.OR: lambda old, operand: old | operand,
    AtomicOp.XOR: lambda old, operand: old ^ operand,
    AtomicOp.SWAP: lambda old, operand: operand,
    AtomicOp.CMPSWAP: lambda old, expected, new: (old == expected).select(new, old),
    AtomicOp.FCMPSWAP: lambda old, expected, new: (_real(old) == _real(expected)).select(new, old),
    AtomicOp.FMIN: lambda old, new: (_is_nan(old) | (_real(new) < _real(old))).select(new, old),
    AtomicOp.FMAX: lambda old, new: (_is_nan(old) | (_real(new) > _real(old))).select(new, old),
    AtomicOp.MSKOR: lambda old, cleared, bits: old & ~cleared | bits,
    AtomicOp.CSUB: lambda old, operand: (old >= operand).select(old - operand, 0),
    AtomicOp.WRAP: lambda old, less, more: (old >= less).select(old - less, old + more),
    AtomicOp.FADD: lambda old, operand: (_real(old) + _real(operand)).view(old.type),
    AtomicOp.FADD_FLUSHED: lambda old, operand: _flushed_sum(old, operand),
    AtomicOp.PK_ADD_F16: lambda old, operand: _by_halves(_sum_of_halves, old, operand),
    AtomicOp.PK_ADD_BF16: lambda old, operand: _by_halves(_sum_of_bfloats, old, operand),
}


def _flushed_sum(old: Wire, operand: Wire) -> Wire:
    return flush(flush(_real(old)) + flush(_real(operand))).view(old.type)


def _by_halves(add: Callable[[Wire, Wire], Wire], old: Wire, operand: Wire) -> Wire:
    return add(old >> 16, operand >> 16) << 16 | add(old, operand)


def _sum_of_halves(a: Wire, b: Wire) -> Wire:
    return to_half(from_half(a) + from_half(b))


def _sum_of_bfloats(a: Wire, b: Wire) -> Wire:
    total = (_real(a << 16) + _real(b << 16)).view(Type.U32)
    return total + 0x7FFF + (total >> 16 & 1) >> 16


def _real(bits: Wire) -> Wire:
    return bits.view(bits.type.of_kind("f"))


def _is_nan(bits: Wire) -> Wire:
    return _real(bits) != _real(bits)


@dataclass(frozen=True)
class Kind:
    action: str
    """`load`, `store`, or an `AtomicOp`'s value."""
    space: Space
    element: Type
    count: int
    unaligned: bool
    is_shadow: bool

    @classmethod
    def of(cls, statement: ir.MemoryStatement) -> Kind:
        plain = "load" if isinstance(statement, ir.Load) else "store"
        action = statement.op.value if isinstance(statement, ir.Atomic) else plain
        access = statement.access
        facts = (access.element, access.count, access.unaligned, access.is_shadow)
        return cls(action, access.space, *facts)

    @property
    def name(self) -> str:
        return (
            f"{self.action}.{self.space.value}.{self.element.name}.{self.count}"
            + ".any" * self.unaligned
            + ".shadow" * self.is_shadow
        )


def note_fault(code: Code, wave: Record, site: Wire, lane: Wire, address: Wire) -> None:
    """The wave finishes its segment, since a later slice may fault at an earlier site."""
    if "fault" not in code.module.functions:
        _write_note_fault(code.module)
    code.call("fault", wave.pointer, site, lane, address.to(Type.U64))


def _write_note_fault(module: Module) -> None:
    code = Code.helper(module, "fault", "ptr %wave, i32 %site, i32 %lane, i64 %address")
    wave, site = Record(Wave, Pointer(code, "%wave")), code.parameter(Type.U32, "site")
    known = wave["fault_site"].get()
    with code.when((known == 0) | (site < known)):
        wave["fault_site"].set(site)
        wave["fault_lane"].set(code.parameter(Type.U32, "lane"))
        wave["fault_address"].set(code.parameter(Type.U64, "address"))
    code.give()


def private_memory(task: Record, wave: Record, is_shadow: bool) -> Pointer:
    start = wave.follow("scratch")
    return start + task["shadow_distance"].get() if is_shadow else start


def private_place(frame: Frame, memory: Pointer, address: Wire, lane: Wire) -> Pointer:
    row = (address & -frame.granule).to(Type.U64) * frame.function.wave_size
    return memory + row + lane * frame.granule + (address & frame.granule - 1)


def function_for(module: Module, frame: Frame, kind: Kind) -> str:
    """The name of a function with `_PARAMETERS`."""
    if kind.name not in module.functions:
        _Lanewise(module, frame, kind).write()
    return kind.name


_PARAMETERS = (
    "ptr %task",
    "ptr %wave",
    "ptr %data",
    "i32 %site",  # Zero for a load that may not fault. It gives zeros instead.
    "i32 %reach",
    "i64 %first",  # The slice's first lane.
    "i64 %mask",
    "i32 %base",
    "i64 %lane_step",  # The bytes between the data of two lanes.
    "i64 %part_step",  # And between two elements, or operands, of one.
)


class _Lanewise:
    def __init__(self, module: Module, frame: Frame, kind: Kind) -> None:
        self.code = code = Code.helper(module, kind.name, ", ".join(_PARAMETERS))
        self.frame, self.kind = frame, kind
        self.task = Record(Task, Pointer(code, "%task"))
        self.wave = Record(Wave, Pointer(code, "%wave"))
        self.site = code.parameter(Type.U32, "site")
        windows = self.task.pointer + frame.window(0)
        self.window = Record(Window, windows + self.site * ctypes.sizeof(Window))
        self.exchange = self.task.pointer + frame.exchange

    def write(self) -> None:
        code, window = self.code, self.window
        names = ("first", "mask", "lane_step", "part_step")
        first, mask, lane_step, part_step = (code.parameter(Type.U64, name) for name in names)
        with code.when(self.site == 0):  # All such loads share a window.
            window["room"].set(0)
            window["elements"].set(0)
        if self.kind.action != "load":  # Its address or its data may come from what has faulted.
            mask = (self.wave["fault_site"].get() - 1 < self.site).select(0, mask)
        with code.each_bit(mask) as index:
            lane, data = first + index, Pointer(code, "%data") + index * lane_step
            parts = [data + part_step * part for part in range(max(2, self.kind.count))]
            offset = (self.exchange + index * Type.U32.size).load(Type.U32)
            address = code.parameter(Type.U32, "base") + offset
            with code.when(~self._fits(address), likely=False):
                self._search(address, lane, parts)
            self._access_at(address, lane, parts)
        code.give()

    def _access_at(self, address: Wire, lane: Wire, parts: list[Pointer]) -> None:
        kind, size = self.kind, self.kind.element.size

        def by_element() -> None:
            starts = (address + part * size for part in range(kind.count))
            self._access([self._place(start, lane) for start in starts], parts, kind.element)

        def by_byte() -> None:
            offsets = range(kind.count * size)
            rows = [parts[offset // size] + offset % size for offset in offsets]
            self._access([self._place(address + each, lane) for each in offsets], rows, Type.U8)

        if kind.unaligned and kind.space is Space.PRIVATE:  # Other lanes' granules lie between.
            self.code.either(address & size - 1 == 0, by_element, by_byte)
        else:
            by_element()

    def _place(self, address: Wire, lane: Wire) -> Pointer:
        if self.kind.space is Space.PRIVATE:
            memory = private_memory(self.task, self.wave, self.kind.is_shadow)
            return private_place(self.frame, memory, address, lane)
        return self.window.follow("host") + (address - self.window["start"].get())

    def _fits(self, address: Wire) -> Wire:
        offset = address - self.window["start"].get()
        fits = offset < self.window["room"].get()
        return fits if self.kind.unaligned else fits & (offset & self.kind.element.size - 1 == 0)

    def _search(self, address: Wire, lane: Wire, parts: list[Pointer]) -> None:
        """Returns from the function if no region holds the address."""
        code = self.code
        reach = code.parameter(Type.U32, "reach")
        cursor = code.variable((self.task.follow("regions") + reach * 8).load(Type.U64))
        nowhere, onward = code.label(), code.label()
        with code.loop() as found:
            region = Record(Region, code.pointer_to(cursor.get()))
            code.leave_if(region["size"].get() == END_OF_REGIONS, nowhere)
            self._open(region)
            code.leave_if(self._fits(address), found)
            cursor.add(ctypes.sizeof(Region))
        code.jump(onward)
        code.place(nowhere)
        for part in parts[: self.kind.count]:
            part.store(code.constant(self.kind.element, 0))
        with code.when(self.site != 0):
            note_fault(code, self.wave, self.site, lane.to(Type.U32), address)
        code.give()
        code.place(onward)

    def _open(self, region: Record) -> None:
        kind, size = self.kind, self.kind.element.size
        start = region["address"].get()
        end, host = start + region["size"].get(), region["host"].get()
        if kind.space is not Space.GLOBAL:
            host = start = start + (size - 1) & -size
        if kind.space is Space.LOCAL:
            host += self.task["lds"].get()
            host += self.task["shadow_distance"].get() if kind.is_shadow else 0
        room = (end - start - (size * kind.count - 1)).view(Type.I64).intrinsic("smax", 0)
        self.window["start"].set(start.to(Type.U32))
        self.window["room"].set(room.to(Type.U32))
        self.window["elements"].set(room + (size - 1) >> size.bit_length() - 1)
        self.window["host"].set(host)

    def _access(self, places: list[Pointer], rows: list[Pointer], element: Type) -> None:
        kind = self.kind
        if kind.action not in ("load", "store"):
            op = AtomicOp(kind.action)
            operands = [row.load(element) for row in rows[: op.operands]]
            rows[0].store(atomic(places[0], op, operands, is_shared=kind.space is Space.GLOBAL))
            return
        for memory, row in zip(places, rows, strict=False):
            source, target = (memory, row) if kind.action == "load" else (row, memory)
            target.store(source.load(element))


def atomic(place: Pointer, op: AtomicOp, operands: list[Wire], is_shared: bool) -> Wire:
    if not is_shared:
        return update(place, op, operands)
    # Not every host has misaligned atomics. A launch with such an array gets one thread.
    return place.code.either(
        place.address() & operands[0].type.size - 1 == 0,
        lambda: [_update_atomically(place, op, operands)],
        lambda: [update(place, op, operands)],
    )[0]


def update(place: Pointer, op: AtomicOp, operands: list[Wire]) -> Wire:
    """For memory that no other thread can touch. Gives the old value."""
    old = place.load(operands[0].type)
    place.store(_UPDATES[op](old, *operands))
    return old


def _update_atomically(place: Pointer, op: AtomicOp, operands: list[Wire]) -> Wire:
    code, type = place.code, operands[0].type
    if op in (AtomicOp.ADD, AtomicOp.SUB):
        return code.assign(type, SCALAR, f"atomicrmw {op.value} {place}, {operands[0]} seq_cst")
    with code.loop() as done:
        word = f"i{type.width}"
        old = code.assign(type, SCALAR, f"load atomic {word}, {place} seq_cst, align {type.size}")
        new = _UPDATES[op](old, *operands)
        code.leave_if(new == old, done)  # So a wave that polls leaves the cache line in peace.
        outcome = code.name(f"cmpxchg {place}, {old}, {new} seq_cst seq_cst")
        swapped = code.assign(Type.BOOL, SCALAR, f"extractvalue {{{word}, i1}} {outcome}, 1")
        code.leave_if(swapped, done)
    return old
