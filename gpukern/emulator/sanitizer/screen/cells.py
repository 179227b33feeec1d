"""Writes the code that watches accesses for races, with a word of state for each cell of memory.

The word tells who has touched the cell within some scope, or that many have, and in which ways, as
in Eraser. Many, in more than one way, is suspect. That holds in whatever order they come, and a
write that changes what was written counts as a second way. A cell has a word for each `_Level`.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.accesses import Operands
from gpukern.emulator.engines.native.slices import Slice, interleaved
from gpukern.emulator.engines.native.state import EXCHANGE_ROW, NARROWEST, Record, Task, Wave
from gpukern.emulator.engines.native.writer import SCALAR, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Type
from gpukern.emulator.sanitizer.screen import state

_READ, _WRITE, _ATOMIC, _MANY, _EVER_READ = (1 << n for n in range(5))
_WAYS = _READ | _WRITE | _ATOMIC
_WAY_OF = {ir.Load: _READ | _EVER_READ, ir.Store: _WRITE, ir.Atomic: _ATOMIC}
_WHO_SHIFT, _SCOPE_SHIFT, _WARP_BITS = 5, 15, 5
WHO_BITS = 32 - _WHO_SHIFT
"""At a level with no scope. A scope that overflows wraps, which can only raise a false alarm."""
WORD = Type.U32.size
_PAGE_SHIFT = 12
_MOST_CELLS_IN_A_VECTOR = 4


class _Level(Enum):
    """Who may race with whom. A member is a work-item, or a warp if warps can synchronise."""

    GROUPS = auto()
    MEMBERS = auto()
    """Of one group, between two barriers."""
    ALL_MEMBERS = auto()
    """Both of those in one word, for a kernel with no barrier."""
    LANES = auto()
    """Of one warp, between two of its synchronisations."""


@dataclass(frozen=True)
class Scheme:
    """How a launch's cells are laid out."""

    local_cell: int
    global_cell: int
    """In bytes: the narrowest write. A narrower read counts for its whole cell."""
    warp_size: int | None
    """None if nothing but a barrier orders the lanes of a wave."""
    has_one_epoch: bool

    def levels(self, space: Space) -> list[_Level]:
        levels = [_Level.MEMBERS]
        if space is Space.GLOBAL:
            levels = [_Level.ALL_MEMBERS] if self.has_one_epoch else [_Level.GROUPS, *levels]
        return levels + [_Level.LANES] * (self.warp_size is not None)

    def cell(self, space: Space) -> int:
        return self.global_cell if space is Space.GLOBAL else self.local_cell

    def bytes_for(self, space: Space, size: int) -> int:
        return (size // self.cell(space) + 1) * WORD * len(self.levels(space))


@dataclass(frozen=True)
class Watch:
    site: int
    is_fed: bool
    """Whether a store's value may come from a load in the same space, as an update's does."""


def write_watch(
    scheme: Scheme, watch: Watch, slice: Slice, statement: ir.MemoryStatement, operands: Operands
) -> None:
    """Calls the function that all accesses of this kind share."""
    code, access, width = slice.first.code, statement.access, slice.width or NARROWEST
    size = access.element.size * access.count
    kind = _Kind(access.space, _WAY_OF[type(statement)], size, width, watch.is_fed)
    if kind.name not in code.module.functions:
        _Watcher(code.module, slice.frame.exchange, scheme, kind).write()
    exchange, offsets = slice.task.pointer + slice.frame.exchange, operands.offset
    offsets = offsets if offsets.lanes else slice.ramp(offsets, operands.stride or 0)
    exchange.store((offsets + operands.base).spread(width))
    if isinstance(statement, ir.Store):
        data = [each.to(access.element).spread(width) for each in operands.data]
        (exchange + EXCHANGE_ROW).store(interleaved(data))
    args = (code.constant(Type.U32, watch.site), slice.first, operands.bits)
    may_go_on = code.evaluate(Type.BOOL, kind.name, slice.task.pointer, slice.wave.pointer, *args)
    if kind.space is Space.GLOBAL and not isinstance(statement, ir.Load):
        code.leave_if(~may_go_on, "faulted", likely=False)


@dataclass(frozen=True)
class _Kind:
    space: Space
    way: int
    size: int
    """The bytes of one lane."""
    width: int
    is_fed: bool

    @property
    def name(self) -> str:
        return f"watch.{self.space.value}.{self.way}.{self.size}.{self.width}.{self.is_fed}"


@dataclass(frozen=True)
class _Stretch:
    """Memory with its cells, which lie level after level."""

    start: Wire
    size: Wire
    host: Pointer
    cells: Pointer


class _Watcher:
    def __init__(self, module: Module, exchange: int, scheme: Scheme, kind: _Kind) -> None:
        header = "internal i1 {}(ptr %task, ptr %wave, i32 %site, i64 %first, i64 %mask) noinline"
        self.code = code = Code(module, kind.name, header)
        self.scheme, self.kind, self.cell = scheme, kind, scheme.cell(kind.space)
        self.cell_type, self.cell_shift = Type[f"U{8 * self.cell}"], self.cell.bit_length() - 1
        self.is_global, self.is_store = kind.space is Space.GLOBAL, kind.way == _WRITE
        self.task = Record(Task, Pointer(code, "%task"))
        self.shared, self.group = state.shared_of(self.task), state.group_of(self.task)
        self.site = code.parameter(Type.U32, "site")
        self.addresses = self.task.pointer + exchange
        self.data = self.addresses + EXCHANGE_ROW
        first_item = Record(Wave, Pointer(code, "%wave"))["first_item"].get()
        self.first_item = first_item + code.parameter(Type.U64, "first").to(Type.U32)

    def write(self) -> None:
        code, kind, mask = self.code, self.kind, self.code.parameter(Type.U64, "mask")
        done, one_by_one = code.label(), code.label()
        code.leave_if(mask == 0, done)
        lead = (~mask & mask - 1).intrinsic("ctpop")
        address = (self.addresses + lead * WORD).load(Type.U32)
        addresses = self.addresses.load(Type.U32, kind.width)
        is_one_place = (addresses != address).bits() & mask == 0
        # Of lanes that only read one place, or only update it atomically, two say as much as all.
        two = mask & -mask | (mask & mask - 1) & -(mask & mask - 1)
        lanes = mask if self.is_store else is_one_place.select(two, mask)
        stretch = self._stretch_at(address, one_by_one)
        with code.when(stretch.cells.address() == 0):
            strays = (addresses - stretch.start >= stretch.size).bits()
            code.leave_if(strays & mask == 0, done)
            code.leave_if(strays & mask != 0, one_by_one)
        if kind.size % self.cell == 0 and kind.size // self.cell <= _MOST_CELLS_IN_A_VECTOR:
            start = address - lead.to(Type.U32) * kind.size
            steps = code.vector(Type.U32, [kind.size * lane for lane in range(kind.width)])
            code.leave_if((addresses != start + steps).bits() & mask != 0, one_by_one)
            self._side_by_side(stretch, start, mask, one_by_one)
            code.jump(done)
        else:
            code.jump(one_by_one)
        code.place(one_by_one)
        with code.each_bit(lanes) as lane:
            self._one_lane(lane)
        code.jump(done)
        code.place(done)
        code.give(code.constant(Type.BOOL, 1))

    def _stretch_at(self, address: Wire, nowhere: str) -> _Stretch:
        """Goes to `nowhere` if nothing is there. The access itself then faults."""
        code = self.code
        if not self.is_global:
            cells = self.group.pointer + ctypes.sizeof(state.Group)
            size = self.shared["lds_bytes"].get()
            code.leave_if(address >= size, nowhere)
            return _Stretch(size.like(0), size, self.task.follow("lds"), cells)
        latest = state.site_of(self.task, self.site)["area"]
        cursor = code.variable(latest.get())

        def holds() -> Wire:
            area = Record(state.Area, code.pointer_to(cursor.get()))
            return address - area["start"].get() < area["size"].get()

        with code.when(~holds(), likely=False):
            cursor.set(self.shared["areas"].get())
            with code.loop() as found:
                code.leave_if(holds(), found)
                size = Record(state.Area, code.pointer_to(cursor.get()))["size"].get()
                code.leave_if(size == 0, nowhere)
                cursor.add(ctypes.sizeof(state.Area))
            latest.set(cursor.get())
        area = Record(state.Area, code.pointer_to(cursor.get()))
        if self.kind.way & (_WRITE | _ATOMIC):
            with code.when(area["is_copied"].get() == 0, likely=False):
                area["is_wanted"].set(1)
                code.give(code.constant(Type.BOOL, 0))
                code.place(code.label())
        start, size = area["start"].get(), area["size"].get()
        return _Stretch(start, size, area.follow("host"), area.follow("cells"))

    def _side_by_side(self, stretch: _Stretch, start: Wire, mask: Wire, otherwise: str) -> None:
        code, kind, offset = self.code, self.kind, start - stretch.start
        span, each = kind.size * kind.width, kind.size // self.cell
        fits = (offset.to(Type.U64) + span <= stretch.size.to(Type.U64)) & self._is_aligned(offset)
        if self.is_global:
            fits &= (start ^ start + (span - 1)) >> _PAGE_SHIFT == 0
        writes_here = self.is_global and self.is_store
        if writes_here:
            fits &= mask == (1 << kind.width) - 1
        code.leave_if(~fits, otherwise)
        lanes = [lane for lane in range(kind.width) for _ in range(each)]
        is_on = code.vector(Type.U32, [1 << lane for lane in lanes]) & mask.to(Type.U32) != 0
        with self._locked(start):
            memory, changes = stretch.host + offset, None
            if self.is_store:
                data = self.data.load(self.cell_type, len(lanes))
                changes = data != memory.load(self.cell_type, len(lanes))
                if writes_here:
                    memory.store(data)
            self._visit(stretch, offset, code.vector(Type.U32, lanes), is_on, changes)

    def _one_lane(self, lane: Wire) -> None:
        """A store writes memory at once, so that the next lane is compared with what it wrote."""
        code, kind, onward = self.code, self.kind, self.code.label()
        address = (self.addresses + lane * WORD).load(Type.U32)
        stretch = self._stretch_at(address, onward)
        code.leave_if(stretch.cells.address() == 0, onward)
        offset = address - stretch.start
        first, inside = offset & -self.cell, (stretch.size - offset).intrinsic("umin", kind.size)
        is_plain = self._is_aligned(offset) & (inside == kind.size)
        with code.counting(offset - first + inside, self.cell) as step:
            place, changes = first + step, None
            with self._locked(stretch.start + place):
                if self.is_store:
                    changes = self._write_cell(stretch.host + place, lane, step, is_plain)
                self._visit(stretch, place, lane.to(Type.U32), None, changes, is_plain)
        code.jump(onward)
        code.place(onward)

    def _write_cell(self, memory: Pointer, lane: Wire, step: Wire, is_plain: Wire) -> Wire:
        def write() -> list[Wire]:
            new = (self.data + lane * self.kind.size + step).load(self.cell_type)
            changes = new != memory.load(self.cell_type)
            memory.store(new)
            return [changes]

        return self.code.either(is_plain, write, lambda: [is_plain.like(1)])[0]

    def _is_aligned(self, offset: Wire) -> Wire:
        return offset & self.cell - 1 == 0

    @contextmanager
    def _locked(self, address: Wire) -> Iterator[None]:
        """Other threads run other groups, so only global memory needs it."""
        if not self.is_global:
            yield
            return
        code, page = self.code, address >> _PAGE_SHIFT
        number = (page ^ page >> 10) & state.LOCKS - 1
        lock = self.shared.follow("locks") + number * state.LOCK_BYTES
        with code.loop() as taken:
            was = code.assign(Type.U32, SCALAR, f"atomicrmw xchg {lock}, i32 1 acquire")
            code.leave_if(was == 0, taken, likely=True)
        yield
        code.emit(f"store atomic i32 0, {lock} release, align 4")

    def _stamp(self, level: _Level, lanes: Wire) -> tuple[Wire, int]:
        """Who the lanes are and in which scope, and the bits of that which hold the scope."""
        item, group = self.first_item + lanes, self.task["group"].get().to(Type.U32)
        warp_shift = (self.scheme.warp_size or 1).bit_length() - 1
        if level is _Level.GROUPS:
            return group << _WHO_SHIFT, 0
        if level is _Level.ALL_MEMBERS:
            return (group << self.shared["member_bits"].get() | item >> warp_shift) << _WHO_SHIFT, 0
        scope = self.group["global_epoch" if self.is_global else "local_epoch"].get()
        who = item >> warp_shift
        if level is _Level.LANES:
            warp = self.first_item >> warp_shift
            syncs = (self.group.along("syncs", 0).pointer + warp * WORD).load(Type.U32)
            scope, who = scope + syncs << _WARP_BITS | warp, item
        return scope << _SCOPE_SHIFT | who << _WHO_SHIFT, -1 << _SCOPE_SHIFT

    def _visit(
        self,
        stretch: _Stretch,
        offset: Wire,
        lanes: Wire,
        is_on: Wire | None,
        changes: Wire | None,
        is_plain: Wire | None = None,
    ) -> None:
        """Of one cell, or of a vector of them. `lanes` says who comes to each."""
        code, way = self.code, self.site.like(self.kind.way)
        if self.is_store and is_plain is not None:
            way = is_plain.select(way, _READ | _WRITE)  # No other write can be the same.
        level_bytes = ((stretch.size >> self.cell_shift) + 1).to(Type.U64) * WORD
        words = stretch.cells + (offset >> self.cell_shift).to(Type.U64) * WORD
        for level in self.scheme.levels(self.kind.space):
            old, (stamp, scope) = words.load(Type.U32, lanes.lanes), self._stamp(level, lanes)
            joined = old | ((old ^ stamp) >> _WHO_SHIFT != 0).select(stamp.like(_MANY), 0)
            if changes is not None:
                is_new = changes | (old & _EVER_READ != 0) if self.kind.is_fed else changes
                joined |= (is_new & (old & _WRITE != 0)).select(stamp.like(_READ), 0)
            is_known = ((old ^ stamp) & scope == 0) & (old & _WAYS != 0)
            new = is_known.select(joined, stamp | old & _EVER_READ) | way
            clashes = (new & _MANY != 0) & ((new & _WAYS) & (new & _WAYS) - 1 != 0)
            if is_on is None:
                words.store(new)
            else:
                words.store_whole(is_on.select(new, old))
                clashes &= is_on
            with code.when(clashes.anywhere(), likely=False):
                state.suspect(self.task, self.site, self._other_group(level, old, clashes))
            words += level_bytes

    def _other_group(self, level: _Level, old: Wire, clashes: Wire) -> Wire | None:
        if level not in (_Level.GROUPS, _Level.ALL_MEMBERS):
            return None
        if old.lanes:
            name = f"llvm.vector.reduce.umax.v{old.lanes}i32"
            old = self.code.intrinsic(name, old.type, SCALAR, clashes.select(old, 0))
        who = old >> _WHO_SHIFT
        return who if level is _Level.GROUPS else who >> self.shared["member_bits"].get()
