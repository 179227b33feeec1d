"""The rows, counts and basic blocks of a listing, for the views."""

from __future__ import annotations

import re
from itertools import pairwise

from gpukern.core.binary import Binary
from gpukern.families.vliw import isa
from gpukern.families.vliw.isa import flow, model
from gpukern.families.vliw.isa.decoder import decode_start
from gpukern.families.vliw.isa.listing import lines_of
from gpukern.families.vliw.isa.spare import mark_spare_bits
from gpukern.isa.disassembly import (
    Disassembly,
    Row,
    basic_blocks,
    float_remark,
    float_text,
    stats_of,
)

_LITERAL = re.compile(r"\(0x0{0,7}(\w+), [^)]*\)\.[xyzw]")
_NEW_LINE = re.compile(r"\n *")
_SLOT = re.compile(r"\s*\d*\s+[xyzwt]: ")
_ON_FLOATS = {name for name, opcode in isa.ALU.items() if set(opcode.sources) == {"f32"}}


def _rows(lines: list[isa.Line], binary: Binary) -> list[Row]:
    rows = []
    for line in lines:
        slot = line.instruction.slot if isinstance(line.instruction, isa.Operation) else None
        is_wait, origin = line.opcode.routine == "wait", binary.origins.get(line.address)
        brief = _NEW_LINE.sub(" ", line.text) if slot is None else _abbreviated(line.text)
        moves = isinstance(line.instruction, model.MemoryRead | model.MemoryWrite)
        spill = origin.spill if origin and moves else ""
        meaning = line.opcode.meaning
        rows.append(Row(line.text, line.address, meaning, is_wait, slot, line.bundle, brief, spill))
    return rows


def disassemble(binary: Binary) -> Disassembly:
    program = isa.decode(binary.code, binary.chip.generation)
    if binary.counts is None:  # Our compiler's code has none.
        mark_spare_bits(program, binary.code, binary.chip.generation)
    lines = lines_of(program)
    starts = [n for n, line in enumerate(lines) if isinstance(line.instruction, isa.Control)]
    text, stats = "".join(f"{line}\n" for line in lines), stats_of(binary, isa.counts(program))

    def name(row: int) -> str:
        return " ".join(lines[row].text.split()[:2]).rstrip(":")

    blocks = basic_blocks(_edges(program), [*starts, len(lines)], name)
    return Disassembly(text, _rows(lines, binary), stats, blocks)


def _edges(program: isa.Program) -> dict[int, tuple[int, ...]]:
    """Each block's successors, by the number of its first CF instruction."""
    nodes = flow.graph(program)
    exits = [
        (*node.successors, *([node.target] if node.effect == "call" else [])) for node in nodes
    ]
    jumps = {n: targets for n, targets in enumerate(exits) if set(targets) != {n + 1}}
    firsts = {0, len(nodes), *(n + 1 for n in jumps)}.union(*jumps.values())
    return {first: exits[end - 1] for first, end in pairwise(sorted(firsts))}


def first_rows(binary: Binary, count: int) -> list[Row]:
    return _rows(lines_of(decode_start(binary.code, binary.chip.generation, count)), binary)


def _abbreviated(text: str) -> str:
    """An ALU operation without its slot, and with short literals, to fit a cell of the grid."""
    name, *operands = _SLOT.sub("", text, count=1).split()
    literal = _as_float if name in _ON_FLOATS else r"0x\1"
    operation = _LITERAL.sub(literal, " ".join([name, *operands]))
    if name == "MOV" and (moved := _LITERAL.search(" ".join(operands))):
        operation += float_remark(int(moved[1], 16))
    return operation.replace("UPDATE_EXEC_MASK UPDATE_PRED", "→ mask")


def _as_float(literal: re.Match[str]) -> str:
    return float_text(int(literal[1], 16)) or f"0x{literal[1]}"
