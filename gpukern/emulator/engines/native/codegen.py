"""Turns a function of lane IR into the LLVM function `wave`.

It runs one wave from the block where that stopped, and returns its `Status`: at a barrier, at the
end, at a fault, or on a backward branch once its turn is over.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import MutableMapping
from contextlib import nullcontext
from dataclasses import dataclass

from gpukern.emulator.engines.native import accesses, arithmetic, driver, lanewise
from gpukern.emulator.engines.native.accesses import Slice
from gpukern.emulator.engines.native.segments import Segment, is_op, may_fault
from gpukern.emulator.engines.native.state import Frame, Record, Status, Task, Wave, stored_type
from gpukern.emulator.engines.native.strides import guess_strides
from gpukern.emulator.engines.native.writer import SCALAR, Cell, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Given, Op, Type


@dataclass(frozen=True)
class Shape:
    """All that the code knows of a launch. It decides speed alone, never results."""

    width: int
    """The lanes of a slice."""
    in_rows: bool
    """Whether each slice lies within one row of its group."""


def generate(frame: Frame, shape: Shape) -> str:
    """A module that exports `driver.ENTRY`."""
    module = Module("nounwind")
    _WaveWriter(module, frame, shape).write()
    driver.write(module, frame)
    return module.text()


def resumption_points(function: ir.Function) -> list[int]:
    """The blocks at which a wave may stop and go on."""
    return sorted(
        {
            successor
            for number, block in enumerate(function.blocks)
            for successor in block.successors
            if successor <= number or block.exit is Exit.BARRIER
        }
    )


class _WaveWriter:
    """Writes the control flow."""

    def __init__(self, module: Module, frame: Frame, shape: Shape) -> None:
        header = "internal i32 {}(ptr %task, ptr noalias %wave, i64 %deadline)"
        self.code = code = Code(module, "wave", header)
        self.frame, self.function, self.shape = frame, frame.function, shape
        self.task = Record(Task, Pointer(code, "%task"))
        self.wave = Record(Wave, Pointer(code, "%wave"))
        self.strides = guess_strides(self.function, shape.width, shape.in_rows)
        self.sites = {site.statement or site.block: site.number for site in frame.sites}

    def write(self) -> None:
        code = self.code
        points = {number: f"block{number}" for number in resumption_points(self.function)}
        code.switch(self.wave["block"].get(), points, "begin")
        code.place("begin")
        unset = self.function.blocks[0].live
        for register, offset in self.frame.registers.items():
            if register in unset:
                size = code.constant(Type.U64, self.frame.size_of(register))
                (self.wave.pointer + offset).clear(size)
        code.jump("block0")
        for number, block in enumerate(self.function.blocks):
            code.place(f"block{number}")
            self._block(number, block)
        code.place("faulted")
        self._stop(Status.FAULTED)

    def _stop(self, status: Status, block: int | None = None) -> None:
        if block is not None:
            self.wave["block"].set(block)
        self.code.give(self.code.constant(Type.U32, status))

    def _block(self, number: int, block: ir.Block) -> None:
        whole = Slice(self.frame, self.task, self.wave, SCALAR, self.code.constant(Type.U32, 0))
        statements = _StatementWriter(self, whole, {})
        awake = statements.awake_lanes(block)
        for segment in self.frame.segments[number]:
            for statement in segment.for_wave:
                statements.write(statement)
            if segment.writes_memory:
                self._check_faults(segment.for_wave)
            if segment.for_slice:
                self._slices(segment, statements.wires, awake)
            self._check_faults(segment.for_slice + segment.for_wave * (not segment.writes_memory))
        self.wave["steps"].add(block.steps)
        self._exit(number, block, statements)

    def _check_faults(self, statements: list[ir.Statement]) -> None:
        if any(map(may_fault, statements)):
            self.code.leave_if(self.wave["fault_site"].get() != 0, "faulted", likely=False)

    def _slices(
        self, segment: Segment, wires: MutableMapping[ir.Value, Wire], awake: Wire | None
    ) -> None:
        code, width = self.code, self.shape.width
        ballots = {
            statement.results[0]: code.variable(code.constant(Type.U64, 0))
            for statement in segment.for_slice
            if is_op(statement, Op.BALLOT)
        }
        with code.counting(code.constant(Type.U64, self.function.wave_size), width) as first:
            has_work = None if awake is None else awake >> first & (1 << width) - 1 != 0
            with nullcontext() if has_work is None else code.when(has_work):
                slice = Slice(self.frame, self.task, self.wave, width, first.to(Type.U32))
                _StatementWriter(self, slice, ChainMap({}, wires)).segment(segment, ballots, first)
        for value, bits in ballots.items():
            wires[value] = bits.get().to(value.type)

    def _exit(self, number: int, block: ir.Block, statements: _StatementWriter) -> None:
        code = self.code
        if block.exit is Exit.END:
            return self._stop(Status.ENDED)
        edges = {successor: code.label() for successor in block.successors}
        labels = [edges[successor] for successor in block.successors]
        if block.selector is None:
            code.jump(labels[0])
        elif block.exit is Exit.BRANCH:
            code.branch(statements.wire(block.selector), labels[0], labels[1])
        else:
            self._jump_indirectly(number, statements.wire(block.selector), edges)
        for successor, label in edges.items():
            code.place(label)
            self._edge(number, successor, waits=block.exit is Exit.BARRIER)
        return None

    def _jump_indirectly(self, number: int, address: Wire, edges: dict[int, str]) -> None:
        code, nowhere = self.code, self.code.label()
        cases = {self.function.blocks[target].address: label for target, label in edges.items()}
        code.switch(address, cases, nowhere)
        code.place(nowhere)
        site = code.constant(Type.U32, self.sites[number])
        lanewise.note_fault(code, self.wave, site, site.like(0), address)
        code.jump("faulted")

    def _edge(self, source: int, target: int, waits: bool) -> None:
        code, wave = self.code, self.wave
        for loop in self.frame.loops:
            rounds = Cell(wave.pointer + loop.counter, Type.U64)
            if target in loop and source not in loop:
                rounds.set(0)
            elif target == loop.first and source in loop:
                rounds.add(1)
        if target <= source:
            steps = wave["steps"].get()
            is_late = steps > self.task["max_steps"].get() >> 1
            outermost = is_late.select(wave["outermost"].get(), 0)
            wave["outermost"].set(outermost.intrinsic("umax", source))
        if waits:
            return self._stop(Status.WAITING, target)
        if target > source:
            return code.jump(f"block{target}")
        has_time = steps <= code.parameter(Type.U64, "deadline")
        code.leave_if(has_time, f"block{target}", likely=True)
        return self._stop(Status.READY, target)


class _StatementWriter:
    """Writes statements for one slice, or for the wave as a whole."""

    def __init__(
        self, outer: _WaveWriter, slice: Slice, wires: MutableMapping[ir.Value, Wire]
    ) -> None:
        self.outer, self.slice, self.wires = outer, slice, wires
        self.code, self.frame = outer.code, outer.frame
        self.first = slice.first.to(Type.U64)

    def awake_lanes(self, block: ir.Block) -> Wire | None:
        """A mask outside which the block has nothing to do, if one is known."""
        return None

    def segment(self, segment: Segment, ballots: dict[ir.Value, Cell], first: Wire) -> None:
        self.first = first
        task = self.slice.task.pointer
        for value in segment.restored:
            self.wires[value] = self._fetch(task + self.frame.saved[value], value)
        for statement in segment.for_slice:
            if is_op(statement, Op.BALLOT):
                bits = ballots[statement.results[0]]
                bits.set(bits.get() | self.wire(statement.args[0]).bits() << first)
                continue
            self.write(statement)
            for value in filter(segment.saved.__contains__, statement.results):
                self._put(task + self.frame.saved[value], value, self.wires[value])

    def wire(self, value: ir.Value) -> Wire:
        if value.number is not None:
            return self.code.constant(value.type, value.number)
        return self.wires[value]

    def write(self, statement: ir.Statement) -> None:
        if is_op(statement, Op.READ_LANE):
            results = [self._read_lane(*statement.args)]
        else:
            results = self._results(statement, [self.wire(arg) for arg in statement.args])
        for value, wire in zip(statement.results, results, strict=True):
            self.wires[value] = wire.spread(self.slice.width) if value.varying else wire

    def _results(self, statement: ir.Statement, args: list[Wire]) -> list[Wire]:
        wave = self.slice.wave.pointer
        match statement:
            case ir.Compute():
                return [self._compute(statement, args)]
            case ir.Input():
                return [self._given(statement.given, statement.index)]
            case ir.Read(register=register):
                return [self._fetch(wave + self.frame.registers[register], register)]
            case ir.Write(register=register):
                self._put(wave + self.frame.registers[register], register, args[0])
            case ir.ReadIndexed(registers=registers):
                return [self._fetch(self._indexed(registers, args[0]), registers[0])]
            case ir.WriteIndexed(registers=registers):
                place, model = self._indexed(registers, args[0]), registers[0]
                self._put(place, model, args[1].select(args[2], self._fetch(place, model)))
            case ir.MemoryStatement():
                site, stride = (
                    self.outer.sites[statement],
                    self.outer.strides.get(statement.args[2]),
                )
                return accesses.access(self.slice, site, statement, args, stride)
            case ir.Trap():
                with self.code.when(args[0], likely=False):
                    number = self.code.constant(Type.U32, self.outer.sites[statement])
                    lanewise.note_fault(self.code, self.slice.wave, number, number.like(0), number)
            case _:
                raise NotImplementedError(type(statement).__name__)
        return []

    def _compute(self, statement: ir.Compute, args: list[Wire]) -> Wire:
        type = statement.results[0].type
        if statement.op is Op.LANES:
            return self._lanes(args[0])
        if statement.op is Op.BALLOT:  # Of a condition that all lanes share.
            return args[0].select(self.code.constant(type, -1), 0)
        return arithmetic.compute(statement.op, type, args)

    def _lanes(self, mask: Wire) -> Wire:
        return (mask.to(Type.U64) >> self.first).unpacked(self.slice.width)

    def _read_lane(self, value: ir.Value, lane: ir.Value) -> Wire:
        if not value.varying:
            return self.wire(value)
        stored = stored_type(value.type)
        offset = (self.wire(lane) & self.frame.function.wave_size - 1) * stored.size
        return (
            (self.slice.task.pointer + self.frame.saved[value] + offset).load(stored).to(value.type)
        )

    def _given(self, given: Given, index: int) -> Wire:
        task, wave, width = self.slice.task, self.slice.wave, self.slice.width
        match given:
            case Given.LANE:
                return self.code.vector(Type.U32, range(width)) + self.slice.first
            case Given.ACTIVE:
                return self._lanes(wave["active"].get())
            case Given.LOCAL_ID:
                lane = self.first + index * self.frame.function.wave_size
                return (wave.follow("local_ids") + lane * Type.U32.size).load(Type.U32, width)
            case Given.GROUP_ID:
                return task.along("group_id", index).get()
            case Given.ADDRESS | Given.SIZE:
                word = 2 * index + (given is Given.SIZE)
                return (task.follow("parameters") + word * Type.U32.size).load(Type.U32)

    def _indexed(self, registers: tuple[ir.Register, ...], index: Wire) -> Pointer:
        offsets = self.code.module.table(tuple(self.frame.registers[each] for each in registers))
        entry = index.intrinsic("umin", len(registers) - 1) * Type.U32.size
        return self.slice.wave.pointer + (Pointer(self.code, offsets) + entry).load(Type.U32)

    def _own_part(self, place: Pointer, holder: ir.Register | ir.Value) -> tuple[Pointer, int]:
        if not holder.varying:
            return place, SCALAR
        return place + self.first * stored_type(holder.type).size, self.slice.width

    def _fetch(self, place: Pointer, holder: ir.Register | ir.Value) -> Wire:
        place, lanes = self._own_part(place, holder)
        wire = place.load(stored_type(holder.type), lanes)
        return wire < 0 if holder.type is Type.BOOL else wire

    def _put(self, place: Pointer, holder: ir.Register | ir.Value, wire: Wire) -> None:
        place, lanes = self._own_part(place, holder)
        stored = wire.cast("sext", Type.I32) if holder.type is Type.BOOL else wire
        place.store(stored.spread(lanes))
