"""Makes each block note what the timing model needs: its masks and its addresses.

A block's notes form a record of fixed layout, which starts with the record's number. Every wave
takes them, since that costs less than asking, and an engine keeps those of the waves that it
traces. Addresses that differ by a constant share a note, so an unrolled loop needs few.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import Builder, Term, args_of, root_and_constant
from gpukern.emulator.lanes.ir import Op, Type

_QUOTA, _QUOTA_WORDS = 16, 4096


class Part(NamedTuple):
    """A term of an address."""

    at: int
    """The part's first word in the record."""
    words: int
    """One, or one for each lane."""


@dataclass(frozen=True)
class Site:
    """One access of a block. Its address is the sum of `parts` and `constant`."""

    access: ir.Access
    kind: type[ir.MemoryStatement]
    mask_at: int
    parts: tuple[Part, ...]
    constant: int


@dataclass(frozen=True)
class Form:
    """How to read one block's record. A mask takes a word for each 32 lanes."""

    record: ir.Record
    masks_at: dict[int, int | None]
    """For each machine instruction in order, by its address: the lanes that run it, if any do."""
    sites: tuple[Site, ...]


def add_notes(function: ir.Function) -> list[Form]:
    """Gives a record to each block that stands for machine instructions."""
    in_loops = {block for first, last in function.loop_spans() for block in range(first, last + 1)}
    blocks = [(block, at in in_loops) for at, block in enumerate(function.blocks) if block.executed]
    return [
        _Noter(block, function.wave_size).form(number, _QUOTA if may_repeat else 1)
        for number, (block, may_repeat) in enumerate(blocks)
    ]


class _Noter:
    def __init__(self, block: ir.Block, wave_size: int) -> None:
        self.block, self.wave_size = block, wave_size
        self.words = 1
        self.places: dict[ir.Value, int] = {}
        self.last: list[ir.Statement] = []
        self.builder = Builder(self.last, wave_size)
        self.after: dict[ir.Value, list[ir.Statement]] = defaultdict(list)
        """The lanes' values are noted where they are made, so that they need not be kept."""

    def form(self, number: int, quota: int) -> Form:
        block = self.block
        masks_at = {at: self._mask_at(mask) if mask else None for at, mask in block.executed}
        accesses = (each for each in block.statements if isinstance(each, ir.MemoryStatement))
        sites = tuple(self._site(each) for each in accesses if not each.access.internal)
        statements = []
        for statement in block.statements:
            statements.append(statement)
            statements += (note for each in statement.results for note in self.after.get(each, ()))
        block.statements, block.executed = statements + self.last, []
        block.record = ir.Record(number, self.words, min(quota, _QUOTA_WORDS // self.words + 1))
        return Form(block.record, masks_at, sites)

    def _site(self, statement: ir.MemoryStatement) -> Site:
        mask, *terms = statement.args[:3]
        roots, constants = zip(*map(root_and_constant, terms), strict=True)
        parts = tuple(self._part(root) for root in roots if root)
        constant = sum(constants) % 2**32
        return Site(statement.access, type(statement), self._mask_at(mask), parts, constant)

    def _mask_at(self, mask: ir.Value) -> int:
        bits = self._bits(mask).value if mask.type is Type.BOOL else mask
        return self._note(bits, bits.type.size // Type.U32.size)

    def _bits(self, condition: ir.Value) -> Term:
        """A ballot is slow, and most conditions come from a mask anyway."""
        builder = self.builder
        if mask := args_of(condition, Op.LANES):
            return Term(builder, mask[0])
        choice = args_of(condition, Op.SELECT)
        if choice and not choice[0].varying:
            ways = map(self._bits, choice[1:])
            return builder.compute(Op.SELECT, builder.mask_type, Term(builder, choice[0]), *ways)
        return builder.compute(Op.BALLOT, builder.mask_type, Term(builder, condition))

    def _part(self, value: ir.Value) -> Part:
        words = self.wave_size if value.varying else 1
        return Part(self._note(value, words), words)

    def _note(self, value: ir.Value, words: int) -> int:
        if value not in self.places:
            self.places[value] = self.words
            notes = self.after[value] if value.varying else self.last
            notes.append(ir.Note((), (value,), self.words, words if value.varying else 1))
            self.words += words
        return self.places[value]
