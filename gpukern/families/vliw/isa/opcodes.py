"""The rows of `opcodes.table`, by name and by number."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import auto
from functools import cached_property
from importlib.resources import files

from gpukern.core.chips import Chip, Generation
from gpukern.core.enums import QuickEnum
from gpukern.families.vliw.chips import CAYMAN, EVERGREEN, R700
from gpukern.families.vliw.isa.forms import Form, form_of
from gpukern.isa import tables

GENERATIONS = (R700, EVERGREEN, CAYMAN)
WITH_TARGET = frozenset({"loop_start", "loop_end", "continue", "break", "jump", "else", "call"})
"""The routines of the CF instructions that branch."""


class Format(QuickEnum):
    """The table's sections."""

    OP2 = auto()
    OP3 = auto()
    LDS = auto()

    FLOW = auto()
    ALU_EXTENSION = auto()
    FETCH_CLAUSE = auto()
    ALU_CLAUSE = auto()
    MEMORY_WRITE = auto()
    RAT_WRITE = auto()
    EXPORT = auto()

    RAT = auto()

    VERTEX_FETCH = auto()
    TEXTURE_FETCH = auto()
    MEMORY_READ = auto()
    LDS_WRITE = auto()
    LDS_READ = auto()
    GDS = auto()

    __hash__ = object.__hash__


@dataclass(frozen=True, eq=False)
class Opcode:
    name: str
    format: Format = field(repr=False)
    numbers: Mapping[Generation, int] = field(repr=False)
    """For the generations that have it."""
    forms: Mapping[Generation, Form] = field(repr=False)
    """For an ALU instruction: the slots that it takes in each generation."""
    results: tuple[str, ...] = field(repr=False)
    """Types: u32, i32, f32 or f64."""
    sources: tuple[str, ...] = field(repr=False)
    meaning: str = field(repr=False)
    action: str = field(default="", repr=False)

    def __str__(self) -> str:
        return self.name

    def runs_on(self, chip: Chip) -> bool:
        return chip.generation in self.numbers and not (self.needs_doubles and not chip.double_rate)

    @cached_property
    def needs_doubles(self) -> bool:
        """FMA uses the same multiplier (LLVM's R600Processors.td)."""
        return "f64" in self.results + self.sources or self.name == "FMA"

    @cached_property
    def routine(self) -> str:
        """The lifter's routine for it, unless its action is a formula."""
        return self.action[1:].split()[0] if self.action.startswith("@") else ""

    @cached_property
    def argument(self) -> str:
        """What the table tells that routine."""
        return self.action.partition(" ")[2] if self.routine else ""

    @cached_property
    def is_emulated(self) -> bool:
        return bool(self.action) and self.argument != "refused"

    @cached_property
    def sets_predicate(self) -> bool:
        return self.uses("p")

    def uses(self, word: str) -> bool:
        return not self.routine and word in re.findall(r"\w+", self.action)


def _opcode(section: str, columns: list[str]) -> Opcode:
    name, number_column, form_column, operands, *texts = columns
    results, sources = (tuple(side.split()) for side in operands.split("="))
    given = [int(number, 16) for number in number_column.split()]
    numbers, forms = {}, {}
    for generation, form in zip(GENERATIONS, form_column.split() * 3, strict=False):
        if form != "-":
            numbers[generation] = given[0 if generation is R700 else -1]
        if form not in "+-":
            forms[generation] = form_of(form, results, sources, generation is not CAYMAN)
    return Opcode(name, Format[section], numbers, forms, results, sources, *texts)


_TEXT = files(__package__).joinpath("opcodes.table").read_text(encoding="utf-8")
_ALL = [_opcode(*row) for row in tables.rows(_TEXT.splitlines())]


def _named(first: Format, last: Format) -> dict[str, Opcode]:
    return {each.name: each for each in _ALL if first.value <= each.format.value <= last.value}


ALU = _named(Format.OP2, Format.LDS)
CF = _named(Format.FLOW, Format.EXPORT)
RAT = _named(Format.RAT, Format.RAT)
FETCH = _named(Format.VERTEX_FETCH, Format.GDS)

BY_NUMBER = {
    generation: {(op.format, op.numbers[generation]): op for op in _ALL if generation in op.numbers}
    for generation in GENERATIONS
}
