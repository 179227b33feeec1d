"""Writes the statements of a segment, for one slice or for the wave as a whole."""

from __future__ import annotations

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from typing import NamedTuple, cast

from gpukern.emulator.engines.native import (
    accesses,
    arithmetic,
    cold,
    cross_lane,
    guards,
    lanewise,
    llvm_bugs,
)
from gpukern.emulator.engines.native.accesses import Operands
from gpukern.emulator.engines.native.load_groups import LoadGroup, grouped
from gpukern.emulator.engines.native.magnitudes import ARITHMETIC
from gpukern.emulator.engines.native.plan import Plan
from gpukern.emulator.engines.native.segments import Segment, is_op
from gpukern.emulator.engines.native.slices import Slice, joined, pairs_of, pointers
from gpukern.emulator.engines.native.state import BOUNCE_BUFFERS, NARROWEST, stored_type
from gpukern.emulator.engines.native.waterfalls import Skip
from gpukern.emulator.engines.native.writer import SCALAR, Cell, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of, root_and_constant
from gpukern.emulator.lanes.ir import Given, Op, Type

Wires = MutableMapping[ir.Value, Wire]
Watch = Callable[[Slice, ir.MemoryStatement, Operands], None]
"""Writes what the sanitizer does before an access."""
_STEEPEST = 1 << 16
"""A stride with which a slice's lanes cannot wrap more than once."""
Holder = ir.Register | ir.Value


def _is_constant(value: ir.Value) -> bool:
    """Whether LLVM will work it out by itself, and so not in the host's float mode."""
    operands = args_of(value, Op.FLUSH) or args_of(value, Op.BITCAST)
    return _is_constant(operands[0]) if operands else value.number is not None


class Style(NamedTuple):
    plan: Plan
    watch: Watch | None
    is_quick: bool
    """Whether the code is to be compiled quickly: each access is a call, and each slice narrow."""

    def width_of(self, segment: Segment) -> int:
        return NARROWEST if self.is_quick else self.plan.widths[segment]


class StatementWriter:
    def __init__(self, style: Style, slice: Slice, wires: Wires) -> None:
        self.plan, self.watch, self.is_quick = style
        self.slice, self.frame = slice, style.plan.frame
        self.code = slice.first.code
        self.wires = wires
        """For a value with a proven stride, its first lane."""
        self.unflushed: Wires = {}
        """What the host's arithmetic takes for the same, while it reads denormals as zero."""
        self.masks: Wires = {}
        self.deferred: dict[ir.Value, ir.Compute] = {}
        self.load_groups: dict[ir.Statement, LoadGroup] = {}

    def for_wave(self, segment: Segment, skip: Callable[[Wire, Wire], None]) -> None:
        self._group_loads(segment.for_wave)
        for statement in segment.for_wave:
            if isinstance(statement, ir.CrossLane):
                cross_lane.write(self.plan, self.slice.task.pointer, statement, self.wire)
            elif isinstance(statement, Skip):
                skip(self.wire(statement.args[0]), cast(Wire, statement.action(self.slice)))
            else:
                self._write(statement)

    def for_slice(self, segment: Segment, ballots: dict[ir.Value, Cell]) -> None:
        self._group_loads(segment.for_slice)
        self.restore(segment.restored)
        self.deferred = cold.deferred(segment, self.plan.proven)
        for statement in segment.for_slice:
            if statement.results and statement.results[0] in self.deferred:
                continue
            if is_op(statement, Op.BALLOT):
                bits = ballots[statement.results[0]]
                bits.set(bits.get() | self._bits(statement.args[0]) << self.slice.first)
                continue
            self._write(statement)
            if segment.saved:
                self.save(filter(segment.saved.__contains__, statement.results))

    def restore(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            self.wires[value] = self._fetch(
                self.slice.task.pointer + self.frame.saved[value], value
            )

    def save(self, values: Iterable[ir.Value]) -> None:
        for value in values:
            place = self.slice.task.pointer + self.frame.saved[value]
            self._put_value(place, value, value, is_whole=value in self.plan.crossing)

    def wire(self, value: ir.Value) -> Wire:
        """The value's lanes in this slice, or a scalar if they all agree."""
        return self.slice.ramp(self._first_lane(value), self.plan.proven.get(value) or 0)

    def _first_lane(self, value: ir.Value) -> Wire:
        if value.number is not None:
            return self.code.constant(value.type, value.number)
        if (
            value in self.frame.invariant_of
        ):  # Loaded at each use, it takes no register of the host.
            place = self.slice.task.pointer + self.frame.invariant(self.frame.invariant_of[value])
            return self._fetch(place, value)
        return self.wires[value]

    def _group_loads(self, statements: Sequence[ir.Statement]) -> None:
        most = 0 if self.is_quick else BOUNCE_BUFFERS
        plan = self.plan
        self.load_groups = grouped(statements, plan.proven, plan.overlap, self.slice.width, most)

    def _write(self, statement: ir.Statement) -> None:
        for value, wire in zip(statement.results, self._results(statement), strict=True):
            assert wire.lanes == SCALAR or self.plan.proven.get(value) is None
            self.wires[value] = wire

    def _results(self, statement: ir.Statement) -> list[Wire]:
        wave, args = self.slice.wave.pointer, statement.args
        match statement:
            case ir.Compute():
                return [self._compute(statement)]
            case ir.MemoryStatement():
                return self._access(statement)
            case ir.Input():
                return [self._given(statement)]
            case ir.Read(register=register):
                return [self._fetch(wave + self.frame.registers[register], statement.results[0])]
            case ir.Write(register=register):
                is_whole = statement in self.plan.whole_writes
                self._put_value(wave + self.frame.registers[register], register, args[0], is_whole)
            case ir.ReadIndexed():
                return [self._read_indexed(statement)]
            case ir.WriteIndexed():
                self._write_indexed(statement)
            case ir.Note():
                self._note(statement)
            case ir.Probe(action=action):
                return cast(list[Wire], action(self.slice, *map(self.wire, args)) or [])
            case ir.Check():
                self._check(statement)
            case ir.Trap():
                with self.code.when(self.wire(args[0]), likely=False):
                    site = self.code.constant(Type.U32, self.frame.site_numbers[statement])
                    lanewise.note_fault(self.code, self.slice.wave, site, site.like(0), site)
            case _:
                raise NotImplementedError(type(statement).__name__)
        return []

    def _check(self, check: ir.Check) -> None:
        """An index that rises from lane to lane is below its limit if both its ends are."""
        mask, holds, *shown = check.args
        site, bits = self.frame.site_numbers[check], self._bits(mask)
        index, limit = args_of(holds, Op.LT) or (holds, holds)
        stride = self.plan.proven.get(index) or 0
        is_rising = index.type is Type.U32 and not limit.varying and 0 < stride < _STEEPEST
        if is_rising and self._are_at_hand((index, limit)):
            room = self.wire(limit).intrinsic("usub.sat", stride * (self.slice.width - 1))
            with self.code.when(self._first_lane(index) >= room, likely=False):
                ramps = list(map(self._ramp, (index, limit, *shown)))
                guards.note_broken(self.slice, site, bits, ramps, is_compared=True)
        else:
            failing = bits & ~self._bits(holds)
            with self.code.when(failing != 0, likely=False):
                guards.note_broken(self.slice, site, failing, list(map(self._ramp, shown)))

    def _ramp(self, value: ir.Value) -> guards.Ramp:
        return self._first_lane(value), self.plan.proven.get(value) or 0

    # Computing.

    def _compute(self, statement: ir.Compute) -> Wire:
        op, args, (result,) = statement.op, statement.args, statement.results
        if op is Op.LANES:
            return self.slice.lanes(self._bits(result))
        if op is Op.BALLOT:  # Of a condition that all lanes share.
            return self.wire(args[0]).select(self.code.constant(result.type, -1), 0)
        if op is Op.SHORT_CUT:
            return cold.write(statement, self.deferred, self.wire)
        if op is Op.READ_LANE:
            return self._read_lane(*args)
        # Strides may cancel, so a result's stride of 0 says nothing of its arguments'.
        if self.plan.proven.get(result) is not None and any(map(self.plan.proven.get, args)):
            return arithmetic.compute(op, result.type, list(map(self._first_lane, args)))
        if self.plan.processor.has_avx512 and llvm_bugs.becomes_ternary_logic(statement):
            return llvm_bugs.kept_apart(
                arithmetic.compute(op, result.type, list(map(self.wire, args)))
            )
        if self.plan.reads_denormals_as_zero and not _is_constant(result):
            return self._compute_lazily(statement)
        return arithmetic.compute(op, result.type, list(map(self.wire, args)))

    def _compute_lazily(self, statement: ir.Compute) -> Wire:
        """Gives the flushed value too, which is dead code unless something looks at its bits."""
        op, args, (result,) = statement.op, statement.args, statement.results
        exact = list(map(self.wire, args))
        loose = [self.unflushed.get(arg, wire) for arg, wire in zip(args, exact, strict=True)]
        if op in arithmetic.BEFORE_FLUSHING and result.type is Type.F32:
            self.unflushed[result] = arithmetic.BEFORE_FLUSHING[op](*loose)
            return self.unflushed[result] * self.slice.task["one"].get().view(Type.F32)
        if op in (Op.NEG, Op.ABS):
            self.unflushed[result] = arithmetic.compute(op, result.type, loose)
        # LLVM may compare with zero by looking at the bits, which the host's mode does not flush.
        can_be_loose = op in ARITHMETIC and result.type is not Type.BOOL
        return arithmetic.compute(op, result.type, loose if can_be_loose else exact)

    def _bits(self, condition: ir.Value) -> Wire:
        """The slice's lanes for which it holds, as a U64."""
        if condition not in self.masks:
            self.masks[condition] = self._new_bits(condition)
        return self.masks[condition]

    def _new_bits(self, condition: ir.Value) -> Wire:
        if (mask := args_of(condition, Op.LANES)) and self._are_at_hand(mask):
            return self.wire(mask[0]).to(Type.U64) >> self.slice.first & self.slice.all_lanes
        parts = args_of(condition, Op.AND)
        has_mask = any(not each.varying or args_of(each, Op.LANES) for each in parts)
        if has_mask and condition.varying and self._are_at_hand(parts):
            return self._bits(parts[0]) & self._bits(parts[1])
        wire = self.wire(condition)
        if wire.lanes == SCALAR:
            return wire.select(self.code.constant(Type.U64, self.slice.all_lanes), 0)
        return wire.bits()

    def _are_at_hand(self, values: Iterable[ir.Value]) -> bool:
        """An earlier segment hands on only what this one's statements take."""
        return all(each.number is not None or each in self.wires for each in values)

    def _read_lane(self, value: ir.Value, lane: ir.Value) -> Wire:
        if not value.varying:
            return self.wire(value)
        stored = stored_type(value.type)
        offset = (self.wire(lane) & self.frame.function.wave_size - 1) * stored.size
        place = self.slice.task.pointer + self.frame.saved[value] + offset
        return place.load(stored).to(value.type)

    def _given(self, statement: ir.Input) -> Wire:
        task, wave, first = self.slice.task, self.slice.wave, self.slice.first
        match statement.given:
            case Given.LANE:
                return first.to(Type.U32)
            case Given.ACTIVE:
                return self.slice.lanes(wave["active"].get() >> first)
            case Given.LOCAL_ID:
                row = statement.index * self.frame.function.wave_size * Type.U32.size
                return self._fetch(wave.follow("local_ids") + row, statement.results[0])
            case Given.INVARIANT:
                return self._first_lane(statement.results[0])
            case Given.GROUP_ID:
                return task.along("group_id", statement.index).get()
            case Given.ADDRESS | Given.SIZE:
                word = 2 * statement.index + (statement.given is Given.SIZE)
                return (task.follow("parameters") + word * Type.U32.size).load(Type.U32)

    # Memory and registers.

    def _access(self, statement: ir.MemoryStatement) -> list[Wire]:
        mask, base, offset, *data = statement.args
        stride = self.plan.proven.get(offset) if offset.varying else 0
        offsets, start = self._first_lane(offset), self.wire(base)
        if stride is None:
            stride = 0 if offsets.lanes == SCALAR else self.plan.guessed.get(offset)
        root, constant = root_and_constant(offset)
        if offsets.lanes and root and root in self.wires and self.wires[root].lanes:
            offsets, start = self.wires[root], start + constant  # Then they share their checks.
        wires, variable = list(map(self.wire, data)), self.plan.local_variable(statement)
        operands = Operands(self._bits(mask), start, offsets, stride, wires, variable)
        if self.watch:
            self.watch(self.slice, statement, operands)
        if (address := self.plan.safe_private_address(statement)) is not None:
            return accesses.unchecked_private(self.slice, statement, operands, address)
        if isinstance(statement, ir.Load) and statement in self.load_groups:
            return accesses.grouped_load(
                self.slice, statement, operands, self.load_groups[statement]
            )
        return accesses.access(
            self.slice, statement, operands, self.is_quick, offset in self.plan.from_ids
        )

    def _note(self, note: ir.Note) -> None:
        """The recorder fills in what this leaves out."""
        (value,) = note.args
        if note.lanes > 1 or value.number is None:
            place = self.slice.task.pointer + (self.frame.notes + note.at * Type.U32.size)
            if note.lanes > 1:
                place += self.slice.first * Type.U32.size
            wire = self._first_lane(value)
            is_known = not value.varying or self.plan.proven.get(value) is not None
            place.store(wire if is_known else wire.spread(self.slice.width))

    def _read_indexed(self, statement: ir.ReadIndexed) -> Wire:
        registers, (index,) = statement.registers, statement.args
        if index.varying:
            places = self._each_lanes_own(registers, index)
            return joined([each.load(registers[0].type, 1) for each in places])
        return self._fetch(self._indexed(registers, index), registers[0])

    def _write_indexed(self, statement: ir.WriteIndexed) -> None:
        registers, (index, mask, value) = statement.registers, statement.args
        first = self.slice.wave.pointer + self.frame.registers[registers[0]]
        place = first if index.varying else self._indexed(registers, index)
        blend = self.wire(mask).select(self.wire(value), self._fetch(place, registers[0]))
        if index.varying:
            for lane, own in enumerate(self._each_lanes_own(registers, index)):
                own.store(blend.lane(lane))
        else:
            self._put(place, registers[0], blend)

    def _indexed(self, registers: tuple[ir.Register, ...], index: ir.Value) -> Pointer:
        offsets = self.code.module.table(tuple(self.frame.registers[each] for each in registers))
        entry = self.wire(index).intrinsic("umin", len(registers) - 1) * Type.U32.size
        return self.slice.wave.pointer + (Pointer(self.code, offsets) + entry).load(Type.U32)

    def _each_lanes_own(self, registers: tuple[ir.Register, ...], index: ir.Value) -> list[Pointer]:
        """For a waterfall's short cut. The lanes that are off have the index 0."""
        offsets, step = [self.frame.registers[each] for each in registers], registers[0].type.size
        apart, indices = self.frame.size_of(registers[0]), self.wire(index).spread(self.slice.width)
        start = self.slice.wave.pointer + self.slice.first * step
        if offsets == list(range(offsets[0], offsets[0] + apart * len(offsets), apart)):
            rows = pointers(start + offsets[0], pairs_of(indices * apart))
        else:
            table = Pointer(self.code, self.code.module.table(tuple(offsets)))
            entries = pointers(table, pairs_of(indices * Type.U32.size))
            rows = [start + each.load(Type.U32) for each in entries]
        return [row + lane * step for lane, row in enumerate(rows)]

    def _own_part(self, place: Pointer, holder: Holder) -> tuple[Pointer, int]:
        if not holder.varying:
            return place, SCALAR
        return place + self.slice.first * stored_type(holder.type).size, self.slice.width

    def _fetch(self, place: Pointer, holder: Holder) -> Wire:
        place, lanes = self._own_part(place, holder)
        has_stride = isinstance(holder, ir.Value) and self.plan.proven.get(holder) is not None
        wire = place.load(stored_type(holder.type), SCALAR if has_stride else lanes)
        return wire < 0 if holder.type is Type.BOOL else wire

    def _put_value(self, place: Pointer, holder: Holder, value: ir.Value, is_whole: bool) -> None:
        """Unless `is_whole`, a value with a stride leaves only the lanes that can start a slice."""
        stride = self.plan.proven.get(value) if value.varying else 0
        if is_whole or stride is None or not holder.varying:
            return self._put(place, holder, self.wire(value))
        first, (place, _) = self._first_lane(value), self._own_part(place, holder)
        first = first.cast("sext", Type.I32) if holder.type is Type.BOOL else first
        for lane in range(0, self.slice.width, self.plan.narrowest):
            (place + lane * first.type.size).store(first + lane * stride if stride else first)
        return None

    def _put(self, place: Pointer, holder: Holder, wire: Wire) -> None:
        place, lanes = self._own_part(place, holder)
        stored = wire.cast("sext", Type.I32) if holder.type is Type.BOOL else wire
        (place.store_whole if lanes else place.store)(stored.spread(lanes))
