"""From allocated code to bytes: tidies branches, picks short encodings, and adds the waits."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

from gpukern.codegen.machine import Block, Words, all_ops
from gpukern.codegen.packaging import Tag
from gpukern.core.abi import CONSTANT_DATA_ADDRESS, Aperture
from gpukern.core.binary import Guard, Origin
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen import dual_issue, issue_hints
from gpukern.families.gcn.codegen.code import ACCUMULATING, UNKNOWN_DISTANCE, VGPRS, Inst, Operand
from gpukern.families.gcn.isa import Constant, Instruction, Label, Program, Unit

Item = Instruction | Label

_NOT_WORTH_SKIPPING = 4
"""A taken branch costs about as much as this many instructions with no lane on."""
_LONGEST_TEST = 6
"""The most instructions that rotating a loop may copy."""
_BRANCH_REACH = 128 << 10
_HOP_BYTES = 120 << 10
_COUNTERS = {Unit.VMEM: ("vmcnt", "expcnt"), Unit.LDS: ("lgkmcnt",), Unit.SMEM: ("lgkmcnt",)}
_OPPOSITES = {"scc0": "scc1", "scc1": "scc0", "execz": "execnz"}


def finish(blocks: list[Block[Inst]], optimizes: bool) -> Program:
    """Every instruction of the result has a `Tag`."""
    labels = {block: Label() for block in blocks}
    items: list[Item] = []
    numbers = count()
    for block in blocks:
        items.append(labels[block])
        instructions = (_instruction(inst, next(numbers), labels) for inst in block.ops)
        items += (_shortened(each) for each in instructions if not _is_idle_move(each))
    while len(tidied := _tidy(items)) < len(items):
        items = tidied
    items = _with_guards_handed_on(_rotated(items) if optimizes else items)
    instruction_set = next(all_ops(blocks)).opcode.isa
    entries = {labels[block.callee.blocks[0]] for block in blocks if block.callee}
    items = _with_own_entries(items, entries, instruction_set)
    is_rdna = optimizes and "s_delay_alu" in instruction_set.rows
    if is_rdna and instruction_set.wave_size == 32:
        items = dual_issue.paired(items)
    waiting = isa.with_waits(Program.of(items))
    program = _without_idle_waits(waiting)
    if len(program.instructions) < len(waiting.instructions):
        program = isa.with_waits(program)  # A dropped wait may have served as an idle slot.
    if is_rdna:
        program = issue_hints.with_hints(program)
    _tag_waits(program)
    return _with_data_addresses(_linked(_with_islands(program)))


def _rotated(items: list[Item]) -> list[Item]:
    """A loop with a short test at its top repeats it at the bottom, and so needs no jump back."""
    places = {item: at for at, item in enumerate(items) if isinstance(item, Label)}
    changes: dict[int, list[Item]] = {}
    for at, jump in enumerate(items):
        if isinstance(jump, Label) or jump.opcode.name != "s_branch" or not jump.target:
            continue
        first = places[jump.target] + 1
        top = takewhile(
            lambda each: isinstance(each, Instruction),
            items[first : min(at, first + _LONGEST_TEST)],
        )
        test = [each for each in top if isinstance(each, Instruction)]
        end = next((n for n, each in enumerate(test) if each.target), None)
        if end is not None and test[end].target is items[at + 1]:
            again = Label()
            if branch := _as_one_branch(test[end], replace(jump, target=again), [items[at + 1]]):
                copies = (
                    replace(e, tag=replace(e.tag, number=None)) for e in (*test[:end], branch)
                )
                changes[first + end], changes[at] = [test[end], again], list(copies)
    return _tidy([each for at, item in enumerate(items) for each in changes.get(at, [item])])


def _is_guard(item: Item) -> bool:
    return isinstance(item, Instruction) and bool(item.tag.guards)


def _with_guards_handed_on(items: list[Item]) -> list[Item]:
    """A guard's `s_nop` goes if the next instruction can carry it. A wait may yet be dropped."""
    result: list[Item] = []
    for item in items:
        before = result[-1] if result else None
        can_carry = isinstance(item, Instruction) and item.opcode.name != "s_waitcnt"
        if can_carry and isinstance(before, Instruction) and before.opcode.name == "s_nop":
            assert isinstance(item, Instruction)
            item.tag = replace(item.tag, guards=before.tag.guards + item.tag.guards)
            result.pop()
        result.append(item)
    return result


def _with_own_entries(
    items: list[Item], entries: set[Label], instruction_set: isa.InstructionSet
) -> list[Item]:
    """A decoder tells a subroutine's start by no branch going there, so no loop may share it."""
    result: list[Item] = []
    for item in items:
        if isinstance(item, Label) and result and isinstance(result[-1], Label):
            result += [Instruction.of("s_nop", isa=instruction_set)] * (result[-1] in entries)
        result.append(item)
    return result


def _linked(program: Program) -> Program:
    """Fills in each call's distance. A short one needs no literal, which shortens others."""
    calls = [
        (index, each.target)
        for index, each in enumerate(program.instructions)
        if each.target and not each.opcode.is_branch
    ]
    size = 0
    while calls and size != program.addresses[-1]:
        size, instructions = program.addresses[-1], list(program.instructions)
        for index, target in calls:
            at = next(n for n in count(index) if instructions[n].opcode.name == "s_add_u32")
            distance = program.addresses[program.labels[target]] - program.addresses[index + 1]
            sources = (instructions[at].srcs[0], Constant(distance))
            instructions[at] = replace(instructions[at], srcs=sources)
        program = Program(instructions, program.labels)
    return program


def _with_data_addresses(program: Program) -> Program:
    """Fills in the distance from the code to its constants. Both words keep their literals."""
    instructions = list(program.instructions)
    for formed in program.formed_addresses:
        if formed.high is not None and instructions[formed.high].srcs[1] == UNKNOWN_DISTANCE:
            start = Aperture.GLOBAL << 32 | CONSTANT_DATA_ADDRESS
            distance = start - program.addresses[formed.start + 1]
            for at, bits in ((formed.low, distance & 0xFFFF_FFFF), (formed.high, distance >> 32)):
                sources = (instructions[at].srcs[0], Constant(bits))
                instructions[at] = replace(instructions[at], srcs=sources)
    return Program(instructions, program.labels)


def _operand(operand: Operand) -> isa.Operand:
    return _register(operand) if isinstance(operand, tuple) else operand


def _register(words: Words) -> isa.Register:
    make = isa.vgpr if words[0].file is VGPRS else isa.sgpr
    return make(words[0].place, len(words))


def _instruction(inst: Inst, number: int, labels: dict[Block[Inst], Label]) -> Instruction:
    fields: dict[str, Any] = {**inst.fields, "tag": Tag(inst.origin, inst.access, number)}
    if inst.rule:
        registers = tuple(_register((word,)).code for word in inst.uses)
        guard = Guard(0, inst.rule, registers, inst.origin.location)
        fields["tag"] = replace(fields["tag"], guards=(guard,))
    if "target" in fields:
        fields["target"] = labels[fields["target"]]
    operands = map(_operand, inst.dsts + inst.srcs)
    return Instruction.of(inst.opcode.name, *operands, isa=inst.opcode.isa, **fields)


def _is_idle_move(instruction: Instruction) -> bool:
    is_indexed = instruction.tag.access is not None
    return (
        "_mov_" in instruction.opcode.row
        and instruction.dsts == instruction.srcs
        and not (is_indexed or instruction.dpp)
    )


def _shortened(instruction: Instruction) -> Instruction:
    name, sources, rows = instruction.opcode.row, instruction.srcs, instruction.opcode.isa.rows
    if ACCUMULATING.get(name) in rows and sources[2] == instruction.dsts[0]:
        accumulate = replace(instruction, opcode=rows[ACCUMULATING[name]], srcs=sources[:2])
        if isa.fits_short(accumulate):
            return accumulate
    if name == "s_mov_b32" and isinstance(sources[0], Constant) and instruction.literals():
        value = (sources[0].bits + 0x8000) % (1 << 32) - 0x8000
        if value < 0x8000:
            return replace(instruction, opcode=rows["s_movk_i32"], srcs=(), immediate=value)
    return isa.shortest(instruction)


def _tidy(items: list[Item]) -> list[Item]:
    """Drop unused labels and needless control flow. Coalescing leaves many arms empty."""
    targets = {item.target for item in items if isinstance(item, Instruction)}
    items = [item for item in items if isinstance(item, Instruction) or item in targets]
    kept: list[Item] = []
    for position, item in enumerate(items):
        ahead = items[position + 1 : position + 12]
        if isinstance(item, Label) or not _is_needless(item, ahead):
            previous = kept[-1] if kept else None
            if joined := _as_one_branch(previous, item, ahead):
                kept[-1] = joined
            else:
                kept.append(item)
    return kept


def _is_needless(instruction: Instruction, ahead: list[Item]) -> bool:
    if instruction.target and instruction.target in ahead:
        skipped = ahead[: ahead.index(instruction.target)]
        work = [item for item in skipped if isinstance(item, Instruction)]
        if not work:
            return True
        work = [each for each in work if not _is_guard(each)]
        is_skip = instruction.opcode.name == "s_cbranch_execz" and len(work) <= _NOT_WORTH_SKIPPING
        return is_skip and all(_is_harmless(each) for each in work)
    if instruction.dsts == (instruction.opcode.isa.exec,):
        following = next((item for item in ahead if isinstance(item, Instruction)), None)
        return following is not None and _ignores_exec(following)
    return False


def _is_harmless(instruction: Instruction) -> bool:
    """Whether the instruction does nothing when no lane is on."""
    return instruction.opcode.obeys_exec and instruction.opcode.unit is Unit.VALU


def _ignores_exec(instruction: Instruction) -> bool:
    exec = instruction.opcode.isa.exec
    resets = instruction.dsts == (exec,) and exec not in instruction.srcs
    return resets or instruction.opcode.name == "s_endpgm"


def _as_one_branch(first: Item | None, second: Item, ahead: list[Item]) -> Instruction | None:
    """A conditional branch over a jump is the opposite branch."""
    if not (isinstance(first, Instruction) and isinstance(second, Instruction)):
        return None
    condition = first.opcode.name.removeprefix("s_cbranch_")
    if second.opcode.name == "s_branch" and condition in _OPPOSITES and ahead[0] is first.target:
        opcode = first.opcode.isa.rows[f"s_cbranch_{_OPPOSITES[condition]}"]
        return replace(first, opcode=opcode, target=second.target)
    return None


def _without_idle_waits(program: Program) -> Program:
    """A fence waits for everything, but often an earlier wait has left nothing."""
    labels = defaultdict(list)
    for label, index in program.labels.items():
        labels[index].append(label)
    items: list[Item] = []
    drained: set[str | int] = set()
    """Counters, and the immediates of waits for the ALU that no transcendental has followed."""
    for index, instruction in enumerate(program.instructions):
        if index in labels:
            items += labels[index]
            drained.clear()
        if instruction.opcode.name == "s_waitcnt":
            counts = isa.awaited_counts(instruction)
            if drained.issuperset(counts):
                continue
            drained.update(counter for counter, left in counts.items() if not left)
        elif instruction.opcode.row == "s_waitcnt_depctr":
            if instruction.immediate in drained:
                continue
            drained.add(instruction.immediate)
        elif instruction.opcode.is_transcendental:
            drained = {each for each in drained if isinstance(each, str)}
        drained.difference_update(_COUNTERS.get(instruction.opcode.unit, ()))
        if instruction.opcode.routine == "call":
            drained.clear()
        items.append(instruction)
    return Program.of(items)


def _tag_waits(program: Program) -> None:
    """A wait counts as part of the instruction that needs it."""
    origin = Origin()
    for instruction in reversed(program.instructions):
        if isinstance(instruction.tag, Tag):
            origin = instruction.tag.origin
        else:
            instruction.tag = Tag(origin)


def _with_islands(program: Program) -> Program:
    """A branch reaches 128 KiB. One that must go further hops from jump to jump."""
    while (far := _first_far_branch(program)) is not None:
        branch, here = program.instructions[far], program.addresses[far]
        assert branch.target
        is_forward = program.labels[branch.target] > far
        at = bisect_left(program.addresses, here + (_HOP_BYTES if is_forward else -_HOP_BYTES))
        island, beyond, tag = Label(), Label(), Tag(branch.tag.origin)
        jump = branch.opcode.isa.rows["s_branch"]
        jumps = [Instruction(jump, target=to, tag=tag) for to in (beyond, branch.target)]
        branch.target = island
        labels = {label: index + 2 * (index >= at) for label, index in program.labels.items()}
        instructions = [*program.instructions[:at], *jumps, *program.instructions[at:]]
        program = Program(instructions, labels | {island: at + 1, beyond: at + 2})
    return program


def _first_far_branch(program: Program) -> int | None:
    for index, instruction in enumerate(program.instructions):
        if instruction.target and instruction.opcode.is_branch:
            target = program.addresses[program.labels[instruction.target]]
            if abs(target - program.addresses[index + 1]) >= _BRANCH_REACH:
                return index
    return None
