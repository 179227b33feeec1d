"""The short cuts to memory, each of which checks a whole slice at once.

An access tries the one that suits its stride. If the addresses do not follow a guessed stride, or
leave the site's window, it calls a function that all accesses like it share. That tries the short
cuts that are left, and then goes lane by lane.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial

from gpukern.core.binary import Space, Variable
from gpukern.core.chips import divide_up, round_up
from gpukern.emulator.engines.native import lanewise
from gpukern.emulator.engines.native.load_groups import QUAD, LoadGroup, is_dense, span
from gpukern.emulator.engines.native.slices import (
    Scatter,
    Slice,
    columns,
    columns_of_quads,
    interleaved,
    joined,
    pointers,
    quads_of_columns,
)
from gpukern.emulator.engines.native.state import (
    BOUNCE_BYTES,
    EXCHANGE_ROW,
    Reach,
    Record,
    Task,
    Wave,
    Window,
)
from gpukern.emulator.engines.native.strides import Stride
from gpukern.emulator.engines.native.writer import SCALAR, Arm, Code, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import AtomicOp, Type

_LONGEST_STRIDE = 1 << 16

_TAG_BITS = 20
_CALLEE = "ptr %task, ptr %wave, i64 %tag, i64 %first, i64 %bits, i32 %origin"
"""`tag` holds the numbers of the site and of its reach, and where in the task its data goes.
Offsets with no proven stride are in the exchange, and count from `origin`."""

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
    variable: Variable | None = None
    """An array in LDS. It stands in for the site's window, which is then known beforehand."""


def access(
    slice: Slice,
    statement: ir.MemoryStatement,
    operands: Operands,
    is_call: bool,
    is_from_ids: bool,
) -> list[Wire]:
    """Gives the statement's results. With `is_call`, even the first short cut is in the callee."""
    writer = _Access(slice, statement, operands)
    code, is_coherent = writer.code, statement.access.coherent
    if is_coherent:
        code.emit("fence acq_rel")
    if statement.access.rare:
        results = code.either(*writer.nothing(), partial(writer.call, ()))
    else:
        names = writer.shortcut_names()
        is_inline = bool(names) and not is_call
        results = writer.inline(names, is_from_ids) if is_inline else writer.call(names)
    if is_coherent:
        code.emit("fence acq_rel")
    return _as_results(statement, results)


def grouped_load(slice: Slice, load: ir.Load, operands: Operands, group: LoadGroup) -> list[Wire]:
    writer = _Access(slice, load, operands)
    if group not in slice.starts:
        slice.starts[group] = writer.open(group)
    distance, start = group.distances[load], slice.starts[group]
    if (first := group.quad_of(load)) is None:
        return _as_results(load, writer.load_run(start + distance))
    if (group, first) not in slice.quads:
        slice.quads[group, first] = writer.load_quads(start + first)
    skipped = (distance - first) // Type.U32.size
    return _as_results(load, slice.quads[group, first][skipped : skipped + load.access.count])


def unchecked_private(
    slice: Slice, statement: ir.MemoryStatement, operands: Operands, address: int
) -> list[Wire]:
    return _Access(slice, statement, operands).private_rows(operands.base.like(address))


def _as_results(statement: ir.Statement, wires: list[Wire]) -> list[Wire]:
    return [wire.to(value.type) for wire, value in zip(wires, statement.results, strict=True)]


class _Way(Enum):
    REGULAR = auto()
    """For lanes at a fixed stride."""
    SCATTERED = auto()
    """For lanes anywhere in the window."""


class _Access:
    def __init__(
        self,
        slice: Slice,
        statement: ir.MemoryStatement,
        operands: Operands,
        site: Wire | None = None,
    ) -> None:
        """A callee has its `site` only at run time."""
        self.slice, self.statement, self.width = slice, statement, slice.width
        self.bits, self.base, self.offset = operands.bits, operands.base, operands.offset
        self.stride = operands.stride or 0
        self.has_stride = operands.stride is not None
        self.code = self.base.code
        self.element, self.count = statement.access.element, statement.access.count
        self.size, self.space = self.element.size, statement.access.space
        self.data = [each.to(self.element).spread(self.width) for each in operands.data]
        self._site, self.variable = site, operands.variable
        self.needs_alignment = not statement.access.unaligned or self.space is Space.PRIVATE

    @property
    def exchange(self) -> Pointer:
        return self.slice.task.pointer + self.slice.frame.exchange

    @cached_property
    def window(self) -> Record:
        frame, task = self.slice.frame, self.slice.task.pointer
        if self._site is None:
            return Record(Window, task + frame.window(frame.site_numbers[self.statement]))
        return Record(Window, task + frame.window(0) + self._site * ctypes.sizeof(Window))

    def _window(self, field: str) -> Wire:
        if not self.variable:
            return self.window[field].get()
        start, end = (
            round_up(self.variable.address, self.size),
            self.variable.address + self.variable.size,
        )
        room = max(0, end - start - (self.size * self.count - 1))
        fields = {"start": start, "room": room, "elements": divide_up(room, self.size)}
        return self.code.constant(self.window[field].type, fields[field])

    def _host(self) -> Pointer:
        if self.variable:
            return self.slice.task.follow("lds") + self._window("start")
        return self.window.follow("host")

    def nothing(self) -> Shortcut:
        lanes = SCALAR if self._is_one_load() else self.width
        zero = self.code.constant(self.element, 0).spread(lanes)
        return self.bits == 0, lambda: [zero] * len(self.statement.results)

    def shortcut_names(self) -> tuple[_Way, ...]:
        """Those to try, in order."""
        statement = self.statement
        is_short = 0 <= self.stride < _LONGEST_STRIDE
        is_regular = self.has_stride and is_short and self.stride % self.size == 0
        if isinstance(statement, ir.Atomic):
            if statement.results or self.space is Space.PRIVATE:
                return ()
            if is_regular and not self.stride and statement.op in (AtomicOp.ADD, AtomicOp.SUB):
                return (_Way.REGULAR,)
            return (_Way.SCATTERED,) * (self.space is Space.LOCAL)
        if self.space is Space.PRIVATE:
            is_regular &= not self.stride and self.size == self.slice.frame.granule
        if not is_regular:
            return (_Way.SCATTERED,)
        is_guess = bool(self.offset.lanes)
        return (_Way.REGULAR, _Way.SCATTERED)[: 1 + is_guess]

    def inline(self, ways: tuple[_Way, ...], is_from_ids: bool) -> list[Wire]:
        """Offsets that come from ids are often side by side or equal, even with no known stride."""

        def expected() -> list[Wire]:
            return self.code.either(*self.shortcut(ways[0]), partial(self.call, ways[1:]))

        is_plain = self.space is not Space.PRIVATE and not isinstance(self.statement, ir.Atomic)
        if not (is_plain and is_from_ids) or self.has_stride:
            return expected()

        def trying(strides: list[int]) -> list[Wire]:
            if not strides:
                return expected()
            operands = Operands(
                self.bits, self.base, self.offset, strides[0], self.data, self.variable
            )
            guess = _Access(self.slice, self.statement, operands)
            applies, arm = guess.shortcut(_Way.REGULAR)
            return self.code.either(applies, arm, partial(trying, strides[1:]))

        self.slice = replace(self.slice, patterns={}, scatters={}, words={})
        return trying([self.size * self.count] + [0] * isinstance(self.statement, ir.Load))

    def shortcut(self, way: _Way) -> Shortcut:
        statement = self.statement
        if way is _Way.REGULAR and self.space is Space.PRIVATE:
            applies, arm = self._private()
        elif isinstance(statement, ir.Load):
            return self._regular_load() if way is _Way.REGULAR else self._gather()
        elif isinstance(statement, ir.Atomic):
            add = self._add_once if way is _Way.REGULAR else self._update_each
            applies, arm = add(statement.op)
        elif way is _Way.REGULAR:
            applies, arm = self._regular_store()
        else:
            applies, arm = self._scatter()
        if not isinstance(statement, ir.Load):  # `lanewise.py` says what may follow a fault.
            applies &= self.slice.wave["fault_site"].get() == 0
        return applies, arm

    def _offsets(self) -> Wire:
        offsets = self.offset if self.offset.lanes else self.slice.ramp(self.offset, self.stride)
        return offsets.spread(self.width)

    def _all_on(self) -> Wire:
        return self.bits == self.slice.all_lanes

    # Calls.

    def _rows(self, count: int) -> list[Pointer]:
        """Of the exchange, after the offsets."""
        task, frame = self.slice.task.pointer, self.slice.frame
        return [task + (frame.exchange + EXCHANGE_ROW * (1 + part)) for part in range(count)]

    def call(self, ways: Sequence[_Way]) -> list[Wire]:
        for row, wire in zip(self._rows(len(self.data)), self.data, strict=True):
            row.store(wire)
        if self.offset.lanes:
            self.exchange.store(self.offset)
        is_shared = self._is_one_load()
        steps = (self.size * (not is_shared), EXCHANGE_ROW)
        self._call(self.statement, ways, 0, self.slice.frame.exchange + EXCHANGE_ROW, steps)
        lanes = SCALAR if is_shared else self.width
        return [row.load(self.element, lanes) for row in self._rows(len(self.statement.results))]

    def _call(
        self,
        statement: ir.MemoryStatement,
        ways: Sequence[_Way],
        distance: int,
        data: int,
        steps: tuple[int, int],
    ) -> None:
        """`steps` are the bytes between the data of two lanes, and between two of its parts."""
        slice, frame = self.slice, self.slice.frame
        stride = self.stride if self.has_stride else None
        facts = (len(statement.results), self.width, self.offset.lanes, stride, *steps)
        name = ".".join(
            map(str, (lanewise.Kind.of(statement).name, *facts, *(w.value for w in ways)))
        )
        if name not in self.code.module.functions:
            self._write_callee(name, statement, ways, steps)
        reach = frame.reach_numbers[Reach.of(statement)]
        tag = (data << _TAG_BITS | reach) << _TAG_BITS | frame.site_numbers[statement]
        start = self.base if self.offset.lanes else self.base + self.offset
        args = (
            self.bits.like(tag),
            slice.first,
            self.bits,
            start + distance if distance else start,
        )
        self.code.call(name, slice.task.pointer, slice.wave.pointer, *args)

    def _write_callee(
        self, name: str, statement: ir.MemoryStatement, ways: Sequence[_Way], steps: tuple[int, int]
    ) -> None:
        code, frame = Code.helper(self.code.module, name, _CALLEE), self.slice.frame
        task, wave = Record(Task, Pointer(code, "%task")), Record(Wave, Pointer(code, "%wave"))
        tag, first, bits = (code.parameter(Type.U64, each) for each in ("tag", "first", "bits"))
        site, reach = ((tag >> n * _TAG_BITS).to(Type.U32) & (1 << _TAG_BITS) - 1 for n in (0, 1))
        base, exchange = code.parameter(Type.U32, "origin"), task.pointer + frame.exchange
        offset = exchange.load(Type.U32, self.width) if self.offset.lanes else base.like(0)
        rows = [exchange + EXCHANGE_ROW * (1 + part) for part in range(self.count + 1)]
        data = [row.load(self.element, self.width) for row in rows[: len(self.data)]]
        operands = Operands(bits, base, offset, self.stride if self.has_stride else None, data)
        callee = _Access(Slice(frame, task, wave, self.width, first), statement, operands, site)
        for way in ways:
            applies, arm = callee.shortcut(way)
            with code.when(applies, likely=True):
                for row, wire in zip(rows, arm() or (), strict=False):
                    row.store(wire)
                code.give()
                code.place(code.label())
        exchange.store(callee._offsets())
        if statement.access.scalar:
            site, bits = (bits != 0).select(site, 0), bits.like(1)
        general = lanewise.function_for(code.module, frame, lanewise.Kind.of(statement))
        places = task.pointer, wave.pointer, task.pointer + (tag >> 2 * _TAG_BITS)
        code.call(general, *places, site, reach, first, bits, base, *map(bits.like, steps))
        code.give()

    def _is_one_load(self) -> bool:
        """Whether all lanes surely get the same, so that the results are scalars."""
        is_uniform = self.offset.lanes == SCALAR and not self.stride
        is_shared = self.space is not Space.PRIVATE
        return is_uniform and is_shared and isinstance(self.statement, ir.Load)

    # Lanes at a fixed stride.

    def _run(self, low: int, high: int) -> tuple[Wire, Pointer]:
        """Whether the window holds these bytes around the first lane's, and where that is."""
        start = self.offset.lane(0) if self.offset.lanes else self.offset
        place = start + (self.base + low - self._window("start"))
        rest = high - low - self.count * self.size
        if self.needs_alignment:  # Rotated, a misaligned place is beyond any window.
            number = place.intrinsic("fshr", place, self.size.bit_length() - 1)
            fits = number.to(Type.U64) + rest // self.size < self._window("elements")
        else:
            fits = place.to(Type.U64) + rest < self._window("room").to(Type.U64)
        if self.offset.lanes:
            fits &= self._follows(start)
        return fits, self._host() + place + -low

    def _follows(self, start: Wire) -> Wire:
        key = (self.offset.name, self.bits.name, self.stride)
        if key not in self.slice.patterns:
            strays = (self.offset != self.slice.ramp(start, self.stride)).bits()
            self.slice.patterns[key] = strays & self.bits == 0
        return self.slice.patterns[key]

    def open(self, group: LoadGroup) -> Pointer:
        """Where the load group's loads can read unchecked: memory, or a copy of what they need."""
        applies, start = self._run(group.low, group.high)
        frame, number = self.slice.frame, group.bounce * 2 + bool(self.width)
        bounce = frame.bounce_buffers + number * BOUNCE_BYTES - group.low

        def copy() -> list[Wire]:
            for load, distance in group.distances.items():
                self._call(load, (), distance, bounce + distance, (self.stride, self.size))
            return [(self.slice.task.pointer + bounce).address()]

        return self.code.pointer_to(self.code.either(applies, lambda: [start.address()], copy)[0])

    def load_run(self, start: Pointer) -> list[Wire]:
        if self.stride == 0:
            return [(start + part * self.size).load(self.element) for part in range(self.count)]
        if self.stride == QUAD and self.size == Type.U32.size and self.count > 1:
            return self.load_quads(start)[: self.count]
        if is_dense(self.statement.access, self.stride):
            apart = self.stride // self.size
            return columns(start.load(self.element, apart * self.width), apart)[: self.count]
        return self._load_each(self._strided(start), self.count)

    def load_quads(self, start: Pointer) -> list[Wire]:
        return self._load_each(self._strided(start), 4)

    def _strided(self, start: Pointer) -> list[Pointer]:
        return [start + lane * self.stride for lane in range(self.width)]

    def _regular_load(self) -> Shortcut:
        applies, start = self._run(0, span(self.statement.access, self.stride, self.width))
        lanes = SCALAR if self._is_one_load() else self.width
        return applies, lambda: [wire.spread(lanes) for wire in self.load_run(start)]

    def _regular_store(self) -> Shortcut:
        applies, start = self._run(0, self.stride * (self.width - 1) + self.count * self.size)

        def store() -> None:
            if self.stride == self.count * self.size and not self._are_quads(self.count):
                start.store(interleaved(self.data))
            else:
                self._store_each(self._strided(start), self.data)

        def store_some() -> None:
            if is_row and (self.size >= Type.U32.size or self.code.module.masks_bytes):
                start.store_where(self.slice.lanes(self.bits), self.data[0])
            else:
                self._store_on_lanes(lambda lane: [start + lane * self.stride])

        is_row = self.stride == self.size and self.count == 1
        if is_row and self.space is Space.LOCAL:
            return applies, partial(self._blend, [start])
        return applies, lambda: self.code.either(self._all_on(), store, store_some)

    def _blend(self, rows: list[Pointer]) -> None:
        """Where no other thread looks, the lanes that are off can write back what is there."""
        for row, wire in zip(rows, self.data, strict=True):
            old = row.load(self.element, self.width)
            row.store_whole(self.slice.lanes(self.bits).select(wire, old))

    def _private(self) -> Shortcut:
        """Lanes that use the same address lie side by side."""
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

    def _store_on_lanes(self, places_of: Callable[[Wire], list[Pointer]]) -> None:
        """`places_of` gives a lane's place, or one for each element if others lie between."""
        rows = self._rows(self.count)
        for row, wire in zip(rows, self.data, strict=True):
            row.store(wire)
        with self.code.each_bit(self.bits) as lane:
            places = places_of(lane)
            places += (places[0] + part * self.size for part in range(len(places), self.count))
            for place, row in zip(places, rows, strict=True):
                place.store((row + lane * self.size).load(self.element))

    # Lanes anywhere in the window.

    def _scattered(self) -> tuple[Wire, Scatter]:
        """Whether every lane is inside, and where. Those that are off take the window's start."""
        shift = self.base - self._window("start")
        places = self._offsets() + shift & self.slice.ones(self.bits)
        scatter = Scatter(self.statement.access, shift, places)
        fits = scatter.fits(self._window("room"))
        return scatter.is_aligned & fits if self.needs_alignment else fits, scatter

    def _parts(self, scatter: Scatter) -> list[tuple[Pointer, Scatter]]:
        """Where the lanes are on the host: once, or for each element if others lie between."""
        if self.space is not Space.PRIVATE:
            return [(self._host(), scatter)]
        slice, granule = self.slice, self.slice.frame.granule
        memory = lanewise.private_memory(slice.task, slice.wave, self.statement.access.is_shadow)
        lanes = slice.ramp(slice.first.to(Type.U32) * granule, granule)
        first, parts = scatter.places + self._window("start"), []
        for address in (first + part * self.size for part in range(self.count)):
            places = (address & -granule) * slice.frame.function.wave_size + lanes
            places += address & granule - 1 if self.size < granule else 0
            parts.append((memory, replace(scatter, places=places)))
        return parts

    def _gather(self) -> Shortcut:
        """Arrays that are read at the same indices share the work of taking those apart."""
        key = (self.offset.name, self.bits.name, self.stride)
        known = self.slice.scatters.get(key)
        if known is None or not known.may_serve(self.statement.access):
            applies, known = self._scattered()
            self.slice.scatters[key] = known
        else:
            is_same = known.shift == self.base - self._window("start")
            applies = is_same & known.is_aligned & known.fits(self._window("room"))
        parts = [(host, each.pairs) for host, each in self._parts(known)]

        def load() -> list[Wire]:
            count = self.count // len(parts)
            return [w for each in parts for w in self._load_each(pointers(*each), count)]

        return applies, load

    def _scatter(self) -> Shortcut:
        applies, scatter = self._scattered()

        def store() -> None:
            parts = self._parts(scatter)
            count = self.count // len(parts)
            for number, (host, part) in enumerate(parts):
                data = self.data[number * count : (number + 1) * count]
                self._store_each(pointers(host, part.pairs), data)

        def store_some() -> None:
            parts = self._parts(scatter)
            rows = self._rows(self.count + len(parts))[self.count :]
            for row, (_, part) in zip(rows, parts, strict=True):
                row.store(part.places)
            host, step = parts[0][0], Type.U32.size
            self._store_on_lanes(lambda n: [host + (row + n * step).load(Type.U32) for row in rows])

        return applies, lambda: self.code.either(self._all_on(), store, store_some)

    def _are_quads(self, count: int) -> bool:
        return count == 4 and self.size == Type.U32.size

    def _load_each(self, places: Sequence[Pointer], count: int) -> list[Wire]:
        rows = [place.load(self.element, count) for place in places]
        return columns_of_quads(rows) if self._are_quads(count) else columns(joined(rows), count)

    def _store_each(self, places: Sequence[Pointer], data: list[Wire]) -> None:
        if self._are_quads(count := len(data)):
            rows = quads_of_columns(data)
        else:
            whole = interleaved(data)
            rows = [whole.shuffle(range(n * count, (n + 1) * count)) for n in range(self.width)]
        for place, row in zip(places, rows, strict=True):
            place.store(row)

    # Atomics.

    def _update_each(self, op: AtomicOp) -> Shortcut:
        applies, scatter = self._scattered()

        def update() -> None:
            for lane, pointer in enumerate(pointers(self._host(), scatter.pairs)):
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
