"""From packed and allocated code to a control-flow program."""

from __future__ import annotations

from dataclasses import replace
from functools import singledispatch
from itertools import takewhile

from gpukern.codegen.allocation import CHANNELS
from gpukern.codegen.machine import Block, MachineOp, Word, Words, all_ops
from gpukern.codegen.packaging import Tag
from gpukern.core.binary import Guard, Origin
from gpukern.core.chips import Chip
from gpukern.families.vliw import isa
from gpukern.families.vliw.chips import Erratum
from gpukern.families.vliw.codegen.bundles import Bundle, Slot
from gpukern.families.vliw.codegen.code import Code, Ending, Part, Transfer
from gpukern.families.vliw.codegen.packing import Clause
from gpukern.families.vliw.codegen.registers import SPARE_TEMPORARY, Packed
from gpukern.families.vliw.codegen.waits import Waits
from gpukern.families.vliw.isa import CF, AluClause, Control, Flow, Gpr, Label, errata


def finish(code: Code, clauses: Packed, chip: Chip, waits: Waits) -> isa.Program:
    """Every instruction of the result has a `Tag`, but for the one that ends it."""
    entries = {block.callee.blocks[0]: Label() for block in code.blocks if block.callee}
    numbers = {op: number for number, op in enumerate(all_ops(code.blocks))}
    writer = _Writer(chip, waits, entries, numbers)
    main = list(takewhile(lambda block: block not in entries, code.blocks))
    writer.add_blocks(main, code, clauses)
    if waits.signature.is_pixel_shader:
        writer.mark_last_export()
    writer.items = isa.finished(writer.items, chip.generation)
    writer.add_blocks(code.blocks[len(main) :], code, clauses)
    return writer.items


class _Writer:
    def __init__(
        self,
        chip: Chip,
        waits: Waits,
        entries: dict[Block[MachineOp], Label],
        numbers: dict[MachineOp, int],
    ) -> None:
        self.waits, self.entries, self.numbers = waits, entries, numbers
        self.chip = chip
        self.depth = errata.Depth()
        self.call_depths: dict[Block[MachineOp], errata.Depth] = {}
        """For each subroutine's first block, the most that its callers leave on the stack."""
        self.items: list[Control | Label] = []
        self.jumps: list[Flow] = []
        """For each open `if`, the jump that will go to its end."""
        self.loops: list[tuple[Label, Label, Label]] = []
        """For each open loop, its top, its last instruction and its end."""
        self.tag = Tag(Origin())

    def add_blocks(self, blocks: list[Block[MachineOp]], code: Code, clauses: Packed) -> None:
        for block in blocks:
            if block in self.entries:
                self.items.append(self.entries[block])
                self.depth = self.call_depths[block]
            for clause in clauses[block]:
                self.add_clause(clause)
            if block in code.endings:
                self.end_block(block, *code.endings[block])

    def add_clause(self, clause: Clause) -> None:
        tag = Tag(clause[0].origin)
        if bundles := [
            _operations(op, self.numbers[op]) for op in clause if isinstance(op, Bundle)
        ]:
            tag = replace(bundles[0][0].tag, guards=())
            self.items.append(AluClause(CF["ALU"], self._spaced(bundles), tag=tag))
            return
        made = [self._transfer(each) for each in clause if isinstance(each, Transfer)]
        if isinstance(made[0], Control):
            self.items.append(made[0])
        else:
            fetches = [each for each in made if isinstance(each, isa.Fetch)]
            self.items.append(isa.FetchClause(CF["TEX"], fetches, tag=tag))

    def _spaced(self, bundles: list[list[isa.Operation]]) -> list[isa.Bundle]:
        """With a NOP after each indexed write, if the chip needs it. Packing has left room."""
        spaced: list[isa.Bundle] = []
        for bundle in bundles:
            if (
                spaced
                and Erratum.INDEXED_WRITE in self.chip.errata
                and errata.writes_indexed(spaced[-1])
            ):
                spaced.append([isa.Operation(isa.ALU["NOP"], 0)])
                spaced[-1][0].tag = Tag(bundle[0].tag.origin)
            spaced.append(bundle)
        return spaced

    def _transfer(self, op: Transfer) -> isa.Instruction:
        made = _filled(op.template, op)
        made.tag = Tag(op.origin, op.access, self.numbers.get(op), _guards(op))
        if isinstance(made, isa.Store) and op.access:
            made.ack = self.waits.kind_of(op.access) in self.waits.awaited
        return made

    def mark_last_export(self) -> None:
        """A pixel shader must export something, even if only to no channel."""
        exports = [each for each in self.items if isinstance(each, isa.Export)]
        if not exports:
            exports.append(isa.Export(CF["EXP"], 0, 0, "____", tag=self.tag))
            self.items += exports
        exports[-1].opcode = CF["EXP_DONE"]

    def end_block(self, block: Block[MachineOp], ending: Ending, origin: Origin) -> None:
        self.tag = Tag(origin)
        if block.callee:
            first = block.callee.blocks[0]
            self.call_depths[first] = self.depth.covering(self.call_depths.get(first, self.depth))
            self._flow("CALL", self.entries[first])
        else:
            _ENDINGS[ending](self)

    def add_return(self) -> None:
        self._flow("RETURN")

    def _flow(self, name: str, target: Label | None = None, pop_count: int = 0) -> Flow:
        flow = Flow(CF[name], target, pop_count, tag=self.tag)
        self.items.append(flow)
        return flow

    def _rename_last_clause(self, name: str) -> None:
        last = self.items[-1]
        assert isinstance(last, AluClause)
        last.opcode = CF[name]

    def _push_before_last_clause(self) -> None:
        if errata.clause_may_push(self.chip, self.depth):
            self._rename_last_clause("ALU_PUSH_BEFORE")
        else:
            self.items.insert(-1, Flow(CF["PUSH"], tag=self.tag))
        self.depth = self.depth.deeper(branches=1)

    def start_if(self) -> None:
        self._push_before_last_clause()
        self.jumps.append(self._flow("JUMP", Label(), pop_count=1))

    def start_else(self) -> None:
        jump = self.jumps[-1]
        assert jump.target
        self.items.append(jump.target)
        self.jumps.append(self._flow("ELSE", Label(), pop_count=1))

    def end_if(self) -> None:
        otherwise, jump = self.jumps.pop(), self.jumps.pop()
        if self.items[-1] is otherwise:  # The `else` is empty: its moves were all coalesced.
            del self.items[-2:]
            self._pop(jump)
        else:
            jump.pop_count = 0
            self._pop(otherwise)

    def _pop(self, jump: Flow) -> None:
        self.depth = self.depth.deeper(branches=-1)
        last = self.items[-1]
        if isinstance(last, AluClause) and last.opcode is CF["ALU"]:
            last.opcode = CF["ALU_POP_AFTER"]
        else:
            self._flow("POP", jump.target, pop_count=1)
        assert jump.target
        self.items.append(jump.target)

    def start_loop(self) -> None:
        top, last, end = Label(), Label(), Label()
        self.loops.append((top, last, end))
        self.depth = self.depth.deeper(loops=1)
        self._flow("LOOP_START_DX10", end)
        self.items.append(top)

    def add_break(self) -> None:
        """The clause keeps on the lanes that stay with `ALU_BREAK`, or else those that leave."""
        keeps_stayers = CF["ALU_BREAK"].runs_on(self.chip)
        if keeps_stayers and errata.clause_may_push(self.chip, self.depth):
            self._rename_last_clause("ALU_BREAK")
            return
        self._push_before_last_clause()
        skip = self._flow("ELSE" if keeps_stayers else "JUMP", Label(), pop_count=1)
        self._flow("LOOP_BREAK", self.loops[-1][1])
        self._pop(skip)

    def end_loop(self) -> None:
        top, last, end = self.loops.pop()
        self.depth = self.depth.deeper(loops=-1)
        self.items.append(last)
        self._flow("LOOP_END", top)
        self.items.append(end)


_ENDINGS = {
    Ending.IF: _Writer.start_if,
    Ending.ELSE: _Writer.start_else,
    Ending.END_IF: _Writer.end_if,
    Ending.LOOP: _Writer.start_loop,
    Ending.BREAK: _Writer.add_break,
    Ending.END_LOOP: _Writer.end_loop,
    Ending.RETURN: _Writer.add_return,
}


def _gpr(word: Word, relative: bool = False) -> Gpr:
    return Gpr(*divmod(word.place, CHANNELS), relative)


def _guards(op: MachineOp) -> tuple[Guard, ...]:
    return tuple(
        Guard(0, each.rule, tuple(word.place for word in each.uses), each.origin.location)
        for each in op.guards
        if each.rule
    )


def _operations(bundle: Bundle, position: int) -> list[isa.Operation]:
    operations = []
    for number, slot in bundle.slots.items():
        access = slot.alu.access
        if access and access.stride:
            access = access.cell(slot.reads[0].operand)
        operations.append(_operation(bundle, number, slot))
        guards = _guards(bundle) if len(operations) == 1 else ()
        operations[-1].tag = Tag(slot.alu.origin, access, position, guards)
    return operations


def _operation(bundle: Bundle, number: int, slot: Slot) -> isa.Operation:
    def source(part: Part) -> isa.Source:
        if not isinstance(part, Word):
            return part
        if slot.reads_indexed:
            return _gpr(part, relative=True)
        return isa.Previous(bundle.forwarded[part]) if part in bundle.forwarded else _gpr(part)

    alu = slot.alu
    made = isa.Operation(alu.opcode_in(number), number)
    made.srcs = tuple(map(source, slot.parts))
    if slot.gives in bundle.defs and slot.gives:
        made.dst = _gpr(slot.gives, slot.writes_indexed)
    elif alu.opcode.format is isa.Format.OP3:  # A slot whose result is not wanted.
        made.dst = Gpr(SPARE_TEMPORARY, number)
    for position, (operand, half) in enumerate(slot.reads):
        signs = alu.sources[operand]
        if half == len(signs.parts) - 1:
            made.neg |= signs.neg << position
            made.abs |= signs.abs << position
    made.update_exec = made.update_predicate = alu.is_barrier and alu.opcode.sets_predicate
    made.lds_offset = alu.opcode.name == "LDS_WRITE_REL"
    return made


def _register(words: Words) -> int:
    return _gpr(words[0]).index if words else 0


def _letters(words: Words) -> list[str]:
    return [isa.CHANNELS[_gpr(word).channel] for word in words]


def _destination(words: Words) -> str:
    """The swizzle that sends the nth loaded value to the nth word's channel."""
    channels = {_gpr(word).channel: isa.CHANNELS[n] for n, word in enumerate(words)}
    return "".join(channels.get(channel, "_") for channel in range(CHANNELS))


def _swizzle(pattern: str, words: Words) -> str:
    """The pattern, with the words' channels in place of its letters."""
    letters = iter(_letters(words))
    return "".join(next(letters) if each in isa.CHANNELS else each for each in pattern)


@singledispatch
def _filled(template: isa.Instruction, op: Transfer) -> isa.Instruction:
    """A copy of the template, with the operation's registers."""
    return replace(template)


@_filled.register(isa.VertexFetch)
@_filled.register(isa.MemoryRead)
def _(template: isa.MemoryRead, op: Transfer) -> isa.Instruction:
    index = _gpr(op.index[0]) if op.index else None
    return replace(template, dst=_register(op.defs), swizzle=_destination(op.defs), index=index)


@_filled.register
def _(template: isa.TextureFetch, op: Transfer) -> isa.Instruction:
    made = replace(template, dst=_register(op.defs), src=_register(op.index))
    return replace(made, coordinates=_swizzle(template.coordinates, op.index))


@_filled.register
def _(template: isa.LdsRead, op: Transfer) -> isa.Instruction:
    made = replace(template, dst=_register(op.defs), swizzle=_destination(op.defs))
    return replace(made, src=_register(op.index), parts=_swizzle(template.parts, op.index))


@_filled.register
def _(template: isa.LdsWrite, op: Transfer) -> isa.Instruction:
    return replace(template, src=_register(op.data), swizzle=_swizzle(template.swizzle, op.data))


@_filled.register
def _(template: isa.Store, op: Transfer) -> isa.Instruction:
    return replace(
        template, data=_register(op.data), index=_register(op.index) if op.index else None
    )


@_filled.register
def _(template: isa.Export, op: Transfer) -> isa.Instruction:
    return replace(template, data=_register(op.data), swizzle=_swizzle(template.swizzle, op.data))
