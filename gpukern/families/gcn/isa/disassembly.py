"""The rows, counts and basic blocks of a listing, for the views."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import accumulate

from gpukern.core.binary import Binary, Origin
from gpukern.families.gcn import isa
from gpukern.families.gcn.isa.counts import ack_waits, counts
from gpukern.families.gcn.isa.listing import lines_of
from gpukern.families.gcn.isa.operands import Type
from gpukern.isa.disassembly import (
    Disassembly,
    Row,
    basic_blocks,
    float_remark,
    float_text,
    stats_of,
)

_LITERAL = re.compile(r"\b0x[0-9a-f]+\b")


def _rows(lines: list[isa.Line], waits: Collection[int], binary: Binary) -> list[Row]:
    rows, in_doubles = list[Row](), _registers_of_doubles(lines)
    for line in lines:
        rows += [Row(f"{line.label}:", brief=f"{line.label}:")] if line.label else []
        row = Row(f"  {line.text}", line.address, line.opcode.meaning, line.address in waits)
        rows.append(row._replace(brief=_with_floats(line, in_doubles), spill=_spill(line, binary)))
    return rows


def _registers_of_doubles(lines: list[isa.Line]) -> set[isa.Register]:
    """A word that is moved into one of these may be half a double, and so no float."""
    return {
        isa.Register(operand.code + n)
        for line in lines
        if "f64" in line.opcode.row
        for slot, operand in line.instruction.operands()
        if slot.type is Type.F64 and isinstance(operand, isa.Register)
        for n in range(operand.count)
    }


def _with_floats(line: isa.Line, in_doubles: Collection[object]) -> str:
    if "0x" not in line.text:
        return line.text
    floats, remark = dict[int | None, str | None](), ""
    for half in line.instruction.halves:
        for slot, operand in half.operands():
            if not isinstance(operand, isa.Constant) or half.inline_code(slot, operand) is not None:
                continue
            word, type = operand.literal_word(slot.type), slot.type
            if type in (Type.F16, Type.F32, Type.F64):
                floats[word] = float_text(operand.bits % (1 << type.bits), type.bits)
            elif half.opcode.row.endswith(("mov_b32", "cndmask_b32", "cselect_b32")):
                remark = "" if half.dsts[0] in in_doubles else float_remark(word or 0)
    return _LITERAL.sub(lambda word: floats.get(int(word[0], 16)) or word[0], line.text) + remark


def _spill(line: isa.Line, binary: Binary) -> str:
    origin, opcode = binary.origins.get(line.address, Origin()), line.opcode
    if origin.spill:  # A wait or a `s_nop` shares the origin of the instruction that needs it.
        return origin.spill * (opcode.unit is not isa.Unit.SALU)
    is_foreign = origin.il_index < 0 and line.address not in binary.intended
    if is_foreign and opcode.row.startswith("scratch_") and line.instruction.srcs[0] == isa.OFF:
        return "reload?" if opcode.dsts else "spill?"
    return ""


def disassemble(binary: Binary) -> Disassembly:
    program = isa.program_of(binary)
    lines = lines_of(program, binary.code, binary.variables)
    waits = {program.addresses[index] for index in ack_waits(program)}
    starts = [0, *accumulate(1 + bool(line.label) for line in lines)]
    edges = {block.start: block.successors for block in program.blocks.values()}
    text, stats = "".join(f"{line}\n" for line in lines), stats_of(binary, counts(program, waits))
    rows = _rows(lines, waits, binary)

    def name(row: int) -> str:
        address = rows[row].address
        return rows[row].text.rstrip(":") if address is None else f"{address:04x}"

    return Disassembly(text, rows, stats, basic_blocks(edges, starts, name))


def first_rows(binary: Binary, count: int) -> list[Row]:
    waits = {each.stall.wait for each in binary.remarks if each.stall}
    lines = lines_of(isa.program_of(binary, count), binary.code, binary.variables)
    return _rows(lines, waits, binary)
