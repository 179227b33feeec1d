"""Turns a function of lane IR into the LLVM function `wave`.

It runs one wave from the block where that stopped, and returns its `Status`: at a barrier, at the
end, at a fault, or on a backward branch once its turn is over. A long kernel has several
parts, and `wave` then calls the one in which the wave goes on.
"""

from __future__ import annotations

from collections import ChainMap
from contextlib import nullcontext
from functools import partial
from itertools import groupby

from gpukern.emulator.engines.native import driver, lanewise, recorder
from gpukern.emulator.engines.native.parts import Piece
from gpukern.emulator.engines.native.plan import Plan
from gpukern.emulator.engines.native.segments import Segment, is_op, may_fault, registers_of
from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.state import Record, Status, Task, Wave
from gpukern.emulator.engines.native.statements import StatementWriter, Style, Watch, Wires
from gpukern.emulator.engines.native.writer import SCALAR, Cell, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Op, Type

_ONWARD = len(Status)
"""A part returns this, plus a piece's entry, to go on in another part."""
_HEADER = "internal i32 {}(ptr %task, ptr noalias %wave, i64 %deadline{}) noinline"


def generate(plan: Plan, watch: Watch | None = None, is_quick: bool = False) -> str:
    """A module that exports `driver.ENTRY`."""
    denormals = "ieee,preserve-sign" if plan.reads_denormals_as_zero else "ieee,ieee"
    attributes, processor = f'nounwind "denormal-fp-math"="{denormals}"', plan.processor
    module = Module(
        attributes, processor.converts_halves, processor.has_mxcsr, processor.has_avx512
    )
    parts = [list(pieces) for _, pieces in groupby(plan.frame.pieces, lambda piece: piece.part)]
    entries = _entries(plan)
    for pieces in parts:
        _PartWriter(module, Style(plan, watch, is_quick), pieces, len(parts) == 1).write(entries)
    if len(parts) > 1:
        _write_dispatch(module, entries)
    driver.write(module, plan)
    return module.text()


def _entries(plan: Plan) -> list[Piece]:
    """Where a wave may start, go on after a stop, or come from another part."""
    pieces, blocks = plan.frame.pieces, plan.function.blocks
    parts = {piece.entry: piece.part for piece in pieces}
    found = {0, *_resumption_points(plan.function)}
    for piece in pieces:
        targets = [piece.following.entry] if piece.following else blocks[piece.block].successors
        found.update(target for target in targets if parts[target] != piece.part)
    return [piece for piece in pieces if piece.entry in found]


def _write_dispatch(module: Module, entries: list[Piece]) -> None:
    code = Code(module, "wave", _HEADER.format("{}", ""))
    task, wave = Pointer(code, "%task"), Pointer(code, "%wave")
    entry = code.variable(Record(Wave, wave)["block"].get())
    labels = {piece.part: code.label() for piece in entries}
    with code.loop() as done:
        onward, deadline = code.label(), code.parameter(Type.U64, "deadline")
        code.switch(entry.get(), {each.entry: labels[each.part] for each in entries}, labels[0])
        for part, label in labels.items():
            code.place(label)
            entry.set(code.evaluate(Type.U32, f"part{part}", task, wave, deadline, entry.get()))
            code.jump(onward)
        code.place(onward)
        code.leave_if(entry.get() < _ONWARD, done)
        entry.add(-_ONWARD)
    code.give(entry.get())


def _resumption_points(function: ir.Function) -> list[int]:
    """The blocks at which a wave may stop and go on."""
    points = {
        successor
        for number, block in enumerate(function.blocks)
        for successor in block.successors
        if successor <= number or block.exit is Exit.BARRIER
    }
    return sorted(points)


class _PartWriter:
    def __init__(self, module: Module, style: Style, pieces: list[Piece], is_only: bool) -> None:
        name, extra = ("wave", "") if is_only else (f"part{pieces[0].part}", ", i32 %entry")
        self.code = code = Code(module, name, _HEADER.format("{}", extra))
        self.style, self.plan = style, style.plan
        self.frame, self.function = self.plan.frame, self.plan.function
        self.pieces, self.is_only = {piece.entry: piece for piece in pieces}, is_only
        self.task = Record(Task, Pointer(code, "%task"))
        self.wave = Record(Wave, Pointer(code, "%wave"))
        deadline = code.parameter(Type.U64, "deadline")
        self.calm_steps = deadline.intrinsic("umin", self.task["max_steps"].get() >> 1)
        """Until then, a loop has nothing to note."""

    def write(self, entries: list[Piece]) -> None:
        code = self.code
        entry = self.wave["block"].get() if self.is_only else code.parameter(Type.U32, "entry")
        own = (each.entry for each in entries if each.entry and each.entry in self.pieces)
        code.switch(entry, {number: f"piece{number}" for number in own}, "begin")
        code.place("begin")
        if 0 in self.pieces:
            self._clear_registers()
        code.jump("piece0" if 0 in self.pieces else "faulted")
        for piece in self.pieces.values():
            code.place(f"piece{piece.entry}")
            self._piece(piece)
        code.place("faulted")
        self._stop(Status.FAULTED)

    def _clear_registers(self) -> None:
        unset = self.function.blocks[0].live
        for register, offset in self.frame.registers.items():
            if register in unset:
                size = self.code.constant(Type.U64, self.frame.size_of(register))
                (self.wave.pointer + offset).clear(size)

    def _stop(self, status: Status, block: int | None = None) -> None:
        if block is not None:
            self.wave["block"].set(block)
        self.code.give(self.code.constant(Type.U32, status))

    def _go_to(self, entry: int) -> None:
        if entry in self.pieces:
            self.code.jump(f"piece{entry}")
        else:
            self.code.give(self.code.constant(Type.U32, _ONWARD + entry))

    def _piece(self, piece: Piece) -> None:
        block = self.function.blocks[piece.block]
        whole = Slice(self.frame, self.task, self.wave, SCALAR, self.code.constant(Type.U64, 0))
        statements = StatementWriter(self.style, whole, {})
        statements.restore(self.frame.taken[piece])
        active_on_entry = self._active_on_entry(block)
        if active_on_entry is not None and piece.entry != piece.block:
            active_on_entry = self.wave["entry_mask"].get()
        for segment in piece.segments:
            statements.for_wave(segment, partial(self._skip, piece.block))
            if segment.for_slice:
                self._slices(segment, statements.wires, active_on_entry)
            self._check_faults(segment.for_wave + segment.for_slice)
        if piece.following:
            made = (result for each in piece.statements() for result in each.results)
            statements.save(v for v in made if not v.varying and v in self.frame.saved)
            if active_on_entry is not None:
                self.wave["entry_mask"].set(active_on_entry)
            return self._go_to(piece.following.entry)
        self.wave["steps"].add(block.steps)
        if block.record:
            recorder.close(self.frame, self.task, self.wave, block.record, self._fills(piece.block))
        return self._exit(piece.block, block, statements)

    def _skip(self, number: int, condition: Wire, rounds: Wire) -> None:
        """Leaves a block that is a loop, as if after so many rounds."""
        block = self.function.blocks[number]
        with self.code.when(condition, likely=True):
            self.wave["steps"].add(rounds * block.steps)
            if block.record:
                recorder.count(self.wave, block.record, rounds)
            self._edge(number, block.successors[1], waits=False)
            self.code.place(self.code.label())

    def _fills(self, block: int) -> list[recorder.Fill]:
        fills = []
        for segment in self.frame.segments[block]:
            statements = (*segment.for_wave, *segment.for_slice)
            for note in (each for each in statements if isinstance(each, ir.Note)):
                value = note.args[0]
                stride = self.plan.proven.get(value) if value.varying else 0
                if note.lanes > 1 and stride is not None:
                    fills.append((note.at, self.style.width_of(segment), stride % 2**32))
                elif value.number is not None:
                    words = range(value.type.size // Type.U32.size)
                    fills += (
                        (note.at + n, 0, int(value.number) >> 32 * n & 0xFFFF_FFFF) for n in words
                    )
        return fills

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
        code, width = self.code, self.style.width_of(segment)
        ballots = {
            statement.results[0]: code.variable(code.constant(Type.U64, 0))
            for statement in segment.for_slice
            if is_op(statement, Op.BALLOT)
        }
        size = code.constant(Type.U64, self.function.wave_size)
        is_whole = width == self.function.wave_size
        with nullcontext(size.like(0)) if is_whole else code.counting(size, width) as first:
            slice = Slice(self.frame, self.task, self.wave, width, first)
            with (
                nullcontext()
                if active_on_entry is None
                else code.when(self._has_work(active_on_entry, first))
            ):
                writer = StatementWriter(self.style, slice, ChainMap({}, wires))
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
        wave = self.wave
        for loop in self.frame.loops:
            rounds = Cell(wave.pointer + loop.counter, Type.U64)
            if target in loop and source not in loop:
                rounds.set(0)
            elif target == loop.first and source in loop:
                rounds.add(1)
        if target <= source:
            self._note_round(source, target, waits)
        if waits:
            self._stop(Status.WAITING, target)
        else:
            self._go_to(target)

    def _note_round(self, source: int, target: int, waits: bool) -> None:
        """Stops the wave if its turn is over. A runaway is blamed on the outermost loop that has
        gone round in the second half of its steps."""
        code, wave = self.code, self.wave
        steps, deadline = wave["steps"].get(), code.parameter(Type.U64, "deadline")
        with code.when(steps > self.calm_steps, likely=False):
            half = self.task["max_steps"].get() >> 1
            outermost = (steps > half).select(wave["outermost"].get(), 0)
            wave["outermost"].set(outermost.intrinsic("umax", source))
            if not waits:
                with code.when(steps > deadline):
                    self._stop(Status.READY, target)
                    code.place(code.label())
