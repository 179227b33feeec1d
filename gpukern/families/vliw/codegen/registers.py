"""Packs and allocates together, since a result's slot decides its channel.

Copies are coalesced first, so that they take no slot. If the packed code does not fit, some values
are spilled to scratch, and it is packed again.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate

from gpukern.codegen.allocation import CHANNELS, Group, assign, coalesce
from gpukern.codegen.liveness import Range, live_out, live_ranges
from gpukern.codegen.machine import Block, MachineOp, Span, Word, Words
from gpukern.codegen.scheduling import order_for_registers
from gpukern.codegen.spilling import ScratchSlots, make_room
from gpukern.core.binary import Remark, Space
from gpukern.core.chips import Chip, divide_up
from gpukern.core.options import Options
from gpukern.core.signature import Signature
from gpukern.families.vliw import isa
from gpukern.families.vliw.codegen.bundles import Bundle, channel_of
from gpukern.families.vliw.codegen.code import GPRS, Alu, Part, Source, fresh
from gpukern.families.vliw.codegen.memory import (
    has_fixed_scratch_address,
    scratch_read,
    scratch_write,
)
from gpukern.families.vliw.codegen.packing import Clause, Packer, is_fetch
from gpukern.ir.model import ZERO, Access, Kernel

Blocks = list[Block[MachineOp]]
Packed = dict[Block[MachineOp], list[Clause]]

_COMFORTABLE_WORDS = 112
"""What packing may use to fill slots, if the kernel needs no more. It leaves about eight waves."""
_WORDS_FOR_FOUR_WAVES = 216
_INPUT_REGISTERS = 2
SPARE_TEMPORARY = isa.FIRST_TEMPORARY
"""Takes what a slot must write and nobody reads."""


@dataclass(frozen=True)
class Allocation:
    clauses: Packed
    gprs: int
    scratch_bytes: int
    remarks: list[Remark]
    ranges: dict[Word, list[Range]]
    """The live ranges of the words in ordinary registers."""


class _Scratch(ScratchSlots):
    def _reach(self, home: Word, beside: MachineOp) -> tuple[Access, Words, list[MachineOp]]:
        """A load of the word's place, and the index register that it needs if it is far."""
        offset = self.offset_of(home, beside)
        load = Access(Space.PRIVATE, (ZERO,), (ZERO,), offset, origin=beside.origin)
        if has_fixed_scratch_address(load.offset):
            return load, (), []
        move = _move_to_x(isa.Literal(load.offset // 4), beside)
        return load, move.defs, [move]

    def save(self, word: Word, home: Word, beside: MachineOp) -> list[MachineOp]:
        load, index, ops = self._reach(home, beside)
        move, store = _move_to_x(word, beside), replace(load, args=(ZERO, ZERO), results=())
        return [*ops, move, scratch_write(store, index, move.defs)]

    def restore(self, word: Word, home: Word, beside: MachineOp) -> list[MachineOp]:
        load, index, ops = self._reach(home, beside)
        return [*ops, scratch_read(load, index, (word,))]


def _move_to_x(part: Part, beside: MachineOp) -> Alu:
    words = fresh(1, CHANNELS)
    words[0].span.is_spillable = False
    return Alu("MOV", (words,), (Source((part,)),), beside.origin)


def allocate(
    blocks: Blocks, kernel: Kernel, chip: Chip, max_gprs: int, options: Options
) -> Allocation:
    limit, scratch = CHANNELS * max_gprs, _Scratch(kernel.scratch_bytes)
    _keep_moves_to_x(blocks)
    budget = _order(blocks, kernel.signature, limit, options.schedule) if options.optimize else 0
    margin = 0
    while True:
        unpacked = {block: block.ops for block in blocks}
        ranges = live_ranges(blocks)
        is_strict = options.keeps_variables or margin > limit // 4
        packer = Packer(chip, kernel.signature, budget, is_strict)
        clauses = _pack(blocks, coalesce(blocks, ranges), packer)
        placed = _assign(blocks, clauses, limit)
        if placed is not None and (gprs := _registers_for(placed)) <= max_gprs:
            return Allocation(clauses, gprs, scratch.end, scratch.remarks(max_gprs), placed)
        for block, ops in unpacked.items():
            block.ops = ops
        if budget:  # First try in order, which takes the fewest registers.
            budget = 0
        else:
            margin = make_room(blocks, ranges, GPRS, limit, margin, scratch, max_gprs)


def _keep_moves_to_x(blocks: Blocks) -> None:
    """A store takes a lone word from channel x. Were the move there coalesced, each of many values
    that wait for their stores would take a whole register for all its life."""
    for block in blocks:
        written, moves = set[Word](), []
        for op in block.ops:
            if op.is_copy and op.uses[0] not in written:
                source, target = op.uses[0].span, op.defs[0].span
                if len(target.words) == 1 and source.alignment < target.alignment:
                    moves.append(op)
            written.update(op.defs)
        for move in moves if len(moves) > CHANNELS else ():
            move.is_copy = False


def _order(blocks: Blocks, signature: Signature, limit: int, aim: str) -> int:
    """Returns how many words packing may have live, to fill its slots."""
    rooms = {"registers": 0, "auto": _COMFORTABLE_WORDS, "instructions": limit}
    room = min(rooms[aim], limit * 3 // 4)
    peak = order_for_registers(blocks, signature, GPRS, room)
    if aim == "registers":
        return 0
    # A full fetch clause hides more latency than the waves that its registers cost.
    in_loops = (block.ops for block in blocks if block.loop_depth)
    fetched = max((sum(len(op.defs) for op in ops if is_fetch(op)) for ops in in_loops), default=0)
    for_fetches = min(
        peak + min(fetched, CHANNELS * isa.MAX_FETCHES) * 5 // 4, _WORDS_FOR_FOUR_WAVES
    )
    return min(max(room, peak + peak // 4, for_fetches), limit * 7 // 8)


def _pack(blocks: Blocks, groups: list[Group], packer: Packer) -> Packed:
    shared = {
        word: host for group in groups for word, host in group.shared_words() if word is not host
    }
    for group in groups:
        group.span.phase = None if group.fixed is None else group.fixed % CHANNELS
        group.span.preferred = ()
    for block in blocks:
        ops = (
            op if shared.keys().isdisjoint(op.defs + op.uses) else op.renamed(shared)
            for op in block.ops
        )
        block.ops = [op for op in ops if not (op.is_copy and op.defs == op.uses)]
    exits = live_out(blocks)
    clauses = {block: packer.pack(block, exits[block]) for block in blocks}
    for block in blocks:
        block.ops = [op for clause in clauses[block] for op in clause]
    return clauses


def _assign(blocks: Blocks, clauses: Packed, limit: int) -> dict[Word, list[Range]] | None:
    """The live ranges of the words outside clause temporaries, or None if `limit` is too low."""
    _drop_needless_writes(blocks)
    ranges = live_ranges(blocks)
    _prefer_temporaries([clause for block in blocks for clause in clauses[block]], ranges)
    groups = coalesce(blocks, ranges)
    if not assign(blocks, groups, GPRS, limit):
        return None
    end = CHANNELS * isa.FIRST_TEMPORARY
    return {word: each for word, each in ranges.items() if word.place < end}


def _registers_for(words: Iterable[Word]) -> int:
    last = max((word.place for word in words), default=0)
    return max(_INPUT_REGISTERS, divide_up(last + 1, CHANNELS))


def _drop_needless_writes(blocks: Blocks) -> None:
    """A result that only the next bundle reads needs no register, if its encoding can say so."""
    for block, live in live_out(blocks).items():
        for op in reversed(block.ops):
            written = op.defs
            if isinstance(op, Bundle):
                slots = op.slots.values()
                forced = {s.gives for s in slots if s.alu.opcode.format is isa.Format.OP3}
                forced.update(s.gives for s in slots if s.writes_indexed)
                op.defs = tuple(word for word in written if word in live or word in forced)
            live.difference_update(written)
            live.update(op.uses)


def _prefer_temporaries(clauses: list[Clause], ranges: dict[Word, list[Range]]) -> None:
    """What lives within one ALU clause can use registers that cost no occupancy."""
    starts = [0, *accumulate(2 * len(clause) for clause in clauses)]
    for word, each in ranges.items():
        span: Span = word.span
        if len(span.words) > 1 or span.fixed is not None or not each:
            continue
        number = bisect_right(starts, each[0][0]) - 1
        is_inside = starts[number] < each[0][0] and each[-1][1] < starts[number + 1]
        if is_inside and isinstance(clauses[number][0], Bundle):
            temporaries = range(SPARE_TEMPORARY + 3, SPARE_TEMPORARY, -1)
            span.preferred = tuple(CHANNELS * each + channel_of(word) for each in temporaries)
