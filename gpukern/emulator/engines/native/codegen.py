"""Turns a function of lane IR into the LLVM function `wave`.

It runs one wave from the block where that stopped, and returns its `Status`: at a barrier, at the
end, at a fault, or on a backward branch once its turn is over.
"""

from __future__ import annotations

from collections import ChainMap
from contextlib import nullcontext

from gpukern.emulator.engines.native import driver, lanewise, recorder
from gpukern.emulator.engines.native.plan import Plan
from gpukern.emulator.engines.native.segments import Segment, is_op, may_fault, registers_of
from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.state import Record, Status, Task, Wave
from gpukern.emulator.engines.native.statements import StatementWriter, Watch, Wires
from gpukern.emulator.engines.native.writer import SCALAR, Cell, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Op, Type


def generate(plan: Plan, watch: Watch | None = None) -> str:
    """A module that exports `driver.ENTRY`."""
    denormals = "ieee,preserve-sign" if plan.reads_denormals_as_zero else "ieee,ieee"
    module = Module(f'nounwind "denormal-fp-math"="{denormals}"', plan.processor.converts_halves)
    _WaveWriter(module, plan, watch).write()
    driver.write(module, plan)
    return module.text()


def _resumption_points(function: ir.Function) -> list[int]:
    """The blocks at which a wave may stop and go on."""
    points = {
        successor
        for number, block in enumerate(function.blocks)
        for successor in block.successors
        if successor <= number or block.exit is Exit.BARRIER
    }
    return sorted(points)


class _WaveWriter:
    def __init__(self, module: Module, plan: Plan, watch: Watch | None) -> None:
        header = "internal i32 {}(ptr %task, ptr noalias %wave, i64 %deadline) noinline"
        self.code = code = Code(module, "wave", header)
        self.plan, self.frame, self.function = plan, plan.frame, plan.function
        self.watch = watch
        self.task = Record(Task, Pointer(code, "%task"))
        self.wave = Record(Wave, Pointer(code, "%wave"))

    def write(self) -> None:
        code = self.code
        points = {number: f"block{number}" for number in _resumption_points(self.function)}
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
        whole = Slice(self.frame, self.task, self.wave, SCALAR, self.code.constant(Type.U64, 0))
        statements = StatementWriter(self.plan, whole, {}, self.watch)
        active_on_entry = self._active_on_entry(block)
        for segment in self.frame.segments[number]:
            statements.for_wave(segment)
            unchecked = segment.for_wave
            if segment.writes_shared_memory:
                self._check_faults(unchecked)
                unchecked = []
            if segment.for_slice:
                self._slices(segment, statements.wires, active_on_entry)
            self._check_faults(unchecked + segment.for_slice)
        self.wave["steps"].add(block.steps)
        if block.record:
            recorder.close(self.frame, self.task, self.wave, block.record)
        self._exit(number, block, statements)

    def _active_on_entry(self, block: ir.Block) -> Wire | None:
        """A mask outside which the block has nothing to do, if one is known."""
        active = self.function.active
        registers = (each for statement in block.statements for each in registers_of(statement))
        # A lifter may keep a pair in two forms, and copy all lanes from one to the other.
        has_pairs = any(each.varying and each.type.width == 64 for each in registers)
        crosses_lanes = any(isinstance(each, ir.CrossLane) for each in block.statements)
        if has_pairs or crosses_lanes or not block.rests or active not in block.live:
            return None
        return (self.wave.pointer + self.frame.registers[active]).load(active.type).to(Type.U64)

    def _check_faults(self, statements: list[ir.Statement]) -> None:
        if any(map(may_fault, statements)):
            self.code.leave_if(self.wave["fault_site"].get() != 0, "faulted", likely=False)

    def _slices(self, segment: Segment, wires: Wires, active_on_entry: Wire | None) -> None:
        code, width = self.code, self.plan.width_of(segment)
        ballots = {
            statement.results[0]: code.variable(code.constant(Type.U64, 0))
            for statement in segment.for_slice
            if is_op(statement, Op.BALLOT)
        }
        with code.counting(code.constant(Type.U64, self.function.wave_size), width) as first:
            slice = Slice(self.frame, self.task, self.wave, width, first)
            with (
                nullcontext()
                if active_on_entry is None
                else code.when(self._has_work(active_on_entry, first))
            ):
                writer = StatementWriter(self.plan, slice, ChainMap({}, wires), self.watch)
                writer.for_slice(segment, ballots)
        for value, bits in ballots.items():
            wires[value] = bits.get().to(value.type)

    def _has_work(self, active_on_entry: Wire, first: Wire) -> Wire:
        """Narrow slices are skipped only together: a wide one reads strides from its first lane."""
        widest = self.plan.shape.width
        return active_on_entry >> (first & -widest) & (1 << widest) - 1 != 0

    def _exit(self, number: int, block: ir.Block, statements: StatementWriter) -> None:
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
        site = code.constant(Type.U32, self.frame.site_numbers[number])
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
