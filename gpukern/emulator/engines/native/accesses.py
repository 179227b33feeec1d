"""The short cuts to memory, each of which checks a whole slice at once.

An access tries the one that suits its stride. If the addresses do not follow a guessed stride, or
leave the site's window, the slice goes lane by lane instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gpukern.core.binary import Space
from gpukern.emulator.engines.native import lanewise
from gpukern.emulator.engines.native.load_groups import LoadGroup, is_dense, span
from gpukern.emulator.engines.native.slices import Scatter, Slice, columns, interleaved, joined
from gpukern.emulator.engines.native.state import (
    BOUNCE_BYTES,
    EXCHANGE_ROW,
    Reach,
    Record,
    Window,
)
from gpukern.emulator.engines.native.strides import Stride
from gpukern.emulator.engines.native.writer import SCALAR, Arm, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import AtomicOp, Type

_LONGEST_STRIDE = 1 << 16

Shortcut = tuple[Wire, Arm]
"""When it applies, and what it does."""


@dataclass(frozen=True)
class Operands:
    bits: Wire
    """The mask, as a U64."""
    base: Wire
    offset: Wire
    """If it is a scalar, it is the first lane's, and the stride is proven."""
    stride: Stride
    data: Sequence[Wire] = ()


def access(slice: Slice, statement: ir.MemoryStatement, operands: Operands) -> list[Wire]:
    """Gives the statement's results."""
    writer = _Access(slice, statement, operands)
    code, is_coherent = writer.code, statement.access.coherent
    if is_coherent:
        code.emit("fence acq_rel")
    shortcut = writer.nothing() if statement.access.rare else writer.shortcut()
    results = code.either(*shortcut, writer.otherwise) if shortcut else writer.lanewise()
    if is_coherent:
        code.emit("fence acq_rel")
    return _as_results(statement, results)


def grouped_load(slice: Slice, load: ir.Load, operands: Operands, group: LoadGroup) -> list[Wire]:
    writer = _Access(slice, load, operands)
    if group not in slice.starts:
        slice.starts[group] = writer.open(group)
    return _as_results(load, writer.load_run(slice.starts[group] + group.distances[load]))


def unchecked_private(
    slice: Slice, statement: ir.MemoryStatement, operands: Operands, address: int
) -> list[Wire]:
    return _Access(slice, statement, operands).private_rows(operands.base.like(address))


def _as_results(statement: ir.Statement, wires: list[Wire]) -> list[Wire]:
    return [wire.to(value.type) for wire, value in zip(wires, statement.results, strict=True)]


class _Access:
    def __init__(self, slice: Slice, statement: ir.MemoryStatement, operands: Operands) -> None:
        self.slice, self.statement, self.width = slice, statement, slice.width
        self.bits, self.base, self.offset = operands.bits, operands.base, operands.offset
        self.stride = operands.stride or 0
        self.has_stride = operands.stride is not None
        self.code = self.base.code
        self.element, self.count = statement.access.element, statement.access.count
        self.size, self.space = self.element.size, statement.access.space
        self.data = [each.to(self.element).spread(self.width) for each in operands.data]
        site = slice.frame.site_numbers[statement]
        self.window = Record(Window, slice.task.pointer + slice.frame.window(site))
        self.exchange = slice.task.pointer + slice.frame.exchange
        self.needs_alignment = not statement.access.unaligned or self.space is Space.PRIVATE
        self.otherwise: Arm = self.lanewise
        """What to do where the short cut does not apply."""

    def nothing(self) -> Shortcut:
        lanes = SCALAR if self._is_one_load() else self.width
        zero = self.code.constant(self.element, 0).spread(lanes)
        return self.bits == 0, lambda: [zero] * len(self.statement.results)

    def shortcut(self) -> Shortcut | None:
        if self.space is Space.PRIVATE:
            return self._private()
        is_short = 0 <= self.stride < _LONGEST_STRIDE
        is_regular = self.has_stride and is_short and self.stride % self.size == 0
        if isinstance(self.statement, ir.Atomic):
            return self._atomic(self.statement.op, is_regular)
        if isinstance(self.statement, ir.Load):
            return self._regular_load() if is_regular else self._gather()
        return self._regular_store() if is_regular else self._scatter()

    def _offsets(self) -> Wire:
        offsets = self.offset if self.offset.lanes else self.slice.ramp(self.offset, self.stride)
        return offsets.spread(self.width)

    def _all_on(self) -> Wire:
        return self.bits == self.slice.all_lanes

    # Lane by lane.

    def lanewise(self) -> list[Wire]:
        self.exchange.store(self._offsets())
        rows = [self.exchange + EXCHANGE_ROW * (1 + part) for part in range(self.count + 1)]
        for row, wire in zip(rows, self.data, strict=False):
            row.store(wire)
        is_shared = self._is_one_load()
        self._call(self.statement, self.base, rows[0], self.size * (not is_shared), EXCHANGE_ROW)
        lanes = SCALAR if is_shared else self.width
        return [row.load(self.element, lanes) for row in rows[: len(self.statement.results)]]

    def _is_one_load(self) -> bool:
        """Whether all lanes surely get the same, so that the results are scalars."""
        is_uniform = self.offset.lanes == SCALAR and not self.stride
        is_shared = self.space is not Space.PRIVATE
        return is_uniform and is_shared and isinstance(self.statement, ir.Load)

    def _call(self, statement: ir.MemoryStatement, base: Wire, data: Pointer, *steps: int) -> None:
        slice, code, frame = self.slice, self.code, self.slice.frame
        site, bits = code.constant(Type.U32, frame.site_numbers[statement]), self.bits
        if statement.access.scalar:
            site, bits = (bits != 0).select(site, 0), bits.like(1)
        reach = site.like(frame.reach_numbers[Reach.of(statement)])
        name = lanewise.function_for(code.module, frame, lanewise.Kind.of(statement))
        places = slice.task.pointer, slice.wave.pointer, data
        code.call(name, *places, site, reach, slice.first, bits, base, *map(bits.like, steps))

    # Lanes at a fixed stride.

    def _run(self, low: int, high: int) -> tuple[Wire, Pointer]:
        """Whether the window holds these bytes around the first lane's, and where that is."""
        start = self.offset.lane(0) if self.offset.lanes else self.offset
        place = start + (self.base + low - self.window["start"].get())
        last = place.to(Type.U64) + (high - low - self.count * self.size)
        fits = last < self.window["room"].get().to(Type.U64)
        if self.needs_alignment:
            fits &= self._is_aligned(place)
        if self.offset.lanes:
            fits &= self._follows(start)
        return fits, self.window.follow("host") + place + -low

    def _follows(self, start: Wire) -> Wire:
        key = (self.offset.name, self.bits.name, self.stride)
        if key not in self.slice.patterns:
            strays = (self.offset != self.slice.ramp(start, self.stride)).bits()
            self.slice.patterns[key] = strays & self.bits == 0
        return self.slice.patterns[key]

    def _is_aligned(self, place: Wire) -> Wire:
        return place & self.size - 1 == 0

    def open(self, group: LoadGroup) -> Pointer:
        """Where the load group's loads can read unchecked: memory, or a copy of what they need."""
        applies, start = self._run(group.low, group.high)
        frame, number = self.slice.frame, group.bounce * 2 + bool(self.width)
        bounce = self.slice.task.pointer + (
            frame.bounce_buffers + number * BOUNCE_BYTES - group.low
        )

        def copy() -> list[Wire]:
            self.exchange.store(self._offsets())
            for load, distance in group.distances.items():
                self._call(load, self.base + distance, bounce + distance, self.stride, self.size)
            return [bounce.address()]

        return self.code.pointer_to(self.code.either(applies, lambda: [start.address()], copy)[0])

    def load_run(self, start: Pointer) -> list[Wire]:
        if self.stride == 0:
            return [(start + part * self.size).load(self.element) for part in range(self.count)]
        if is_dense(self.statement.access, self.stride):
            apart = self.stride // self.size
            return columns(start.load(self.element, apart * self.width), apart)[: self.count]
        return self._load_each([start + lane * self.stride for lane in range(self.width)])

    def _regular_load(self) -> Shortcut:
        applies, start = self._run(0, span(self.statement.access, self.stride, self.width))
        lanes = SCALAR if self._is_one_load() else self.width
        return applies, lambda: [wire.spread(lanes) for wire in self.load_run(start)]

    def _regular_store(self) -> Shortcut:
        applies, start = self._run(0, self.stride * (self.width - 1) + self.count * self.size)

        def store() -> None:
            if self.stride == self.count * self.size:
                start.store(interleaved(self.data))
            else:
                self._store_each([start + lane * self.stride for lane in range(self.width)])

        def store_some() -> None:
            self.code.either(self._all_on(), store, lambda: self._store_on_lanes(start))

        if self.stride == self.size and self.count == 1:
            is_own = self.space is Space.LOCAL
            return applies, partial(self._blend, [start]) if is_own else store_some
        return applies & self._all_on(), store

    def _blend(self, rows: list[Pointer]) -> None:
        """Where no other thread looks, the lanes that are off can write back what is there."""
        for row, wire in zip(rows, self.data, strict=True):
            old = row.load(self.element, self.width)
            row.store_whole(self.slice.lanes(self.bits).select(wire, old))

    def _private(self) -> Shortcut | None:
        """Lanes that use the same address lie side by side."""
        slice, is_atomic = self.slice, isinstance(self.statement, ir.Atomic)
        if not self.has_stride or self.stride or self.size != slice.frame.granule or is_atomic:
            return None
        applies, start = self._run(0, self.count * self.size)
        return applies, lambda: self.private_rows(start.address().to(Type.U32))

    def private_rows(self, address: Wire) -> list[Wire]:
        slice = self.slice
        memory = lanewise.private_memory(slice.task, slice.wave, self.statement.access.is_shadow)
        first = lanewise.private_place(slice.frame, memory, address, slice.first)
        step = self.size * slice.frame.function.wave_size
        rows = [first + part * step for part in range(self.count)]
        if isinstance(self.statement, ir.Store):
            self._blend(rows)
            return []
        return [row.load(self.element, self.width) for row in rows]

    def _store_on_lanes(self, start: Pointer) -> None:
        self.exchange.store(self.data[0])
        with self.code.each_bit(self.bits) as lane:
            (start + lane * self.size).store((self.exchange + lane * self.size).load(self.element))

    # Lanes anywhere in the window.

    def _scattered(self) -> tuple[Wire, Scatter]:
        """Whether every lane is inside, and where. Those that are off take the window's start."""
        shift = self.base - self.window["start"].get()
        places = self._offsets() + shift & self.slice.ones(self.bits)
        scatter = Scatter.of(places, shift, self.statement.access)
        fits = scatter.fits(self.window["room"].get())
        return scatter.is_aligned & fits if self.needs_alignment else fits, scatter

    def _gather(self) -> Shortcut:
        """Arrays that are read at the same indices share the work of taking those apart."""
        key, host = (self.offset.name, self.bits.name, self.stride), self.window.follow("host")
        known = self.slice.scatters.get(key)
        if known is None or not known.may_serve(self.statement.access):
            applies, scatter = self._scattered()
            self.slice.scatters[key] = scatter
            return applies, lambda: self._load_each(scatter.pointers(host))
        is_same = known.shift == self.base - self.window["start"].get()
        self.otherwise = self._gather_alone
        applies = is_same & known.is_aligned & known.fits(self.window["room"].get())
        return applies, lambda: self._load_each(known.pointers(host))

    def _gather_alone(self) -> list[Wire]:
        (applies, scatter), host = self._scattered(), self.window.follow("host")
        return self.code.either(
            applies, lambda: self._load_each(scatter.pointers(host)), self.lanewise
        )

    def _scatter(self) -> Shortcut:
        (applies, scatter), host = self._scattered(), self.window.follow("host")
        return applies & self._all_on(), lambda: self._store_each(scatter.pointers(host))

    def _load_each(self, pointers: Sequence[Pointer]) -> list[Wire]:
        rows = [pointer.load(self.element, self.count) for pointer in pointers]
        return columns(joined(rows), self.count)

    def _store_each(self, pointers: Sequence[Pointer]) -> None:
        rows, count = interleaved(self.data), self.count
        for lane, pointer in enumerate(pointers):
            pointer.store(rows.shuffle(range(lane * count, (lane + 1) * count)))

    # Atomics.

    def _atomic(self, op: AtomicOp, is_regular: bool) -> Shortcut | None:
        if self.statement.results:
            return None
        if is_regular and self.stride == 0 and op in (AtomicOp.ADD, AtomicOp.SUB):
            return self._add_once(op)
        if self.space is not Space.LOCAL:
            return None
        applies, scatter = self._scattered()

        def update() -> None:
            for lane, pointer in enumerate(scatter.pointers(self.window.follow("host"))):
                lanewise.update(pointer, op, [wire.lane(lane) for wire in self.data])

        return applies & self._all_on(), update

    def _add_once(self, op: AtomicOp) -> Shortcut:
        applies, place = self._run(0, self.size)

        def add() -> None:
            terms = self.slice.lanes(self.bits).select(self.data[0], 0)
            name = f"llvm.vector.reduce.add.v{self.width}i{self.element.width}"
            total = self.code.intrinsic(name, self.element, SCALAR, terms)
            lanewise.atomic(place, op, [total], is_shared=self.space is Space.GLOBAL)

        return applies & (self.bits != 0), add
