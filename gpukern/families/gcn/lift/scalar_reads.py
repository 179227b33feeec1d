"""Finds the words of scalar loads that nothing reads.

A compiler widens a load of three words to four, or of six to eight, if the address is so aligned
that no page can end between. The extra words may lie beyond an array, and must not fault.
"""

from __future__ import annotations

from collections.abc import Iterable

from gpukern.emulator.guards import Guards
from gpukern.families.gcn.isa import Program, Register

_EVERY_REGISTER = -1


def needed_words(program: Program, guards: Guards) -> dict[int, int]:
    """By the address of each widened load: how many of its first words code or guards may read."""
    at_start: dict[int, int] = {}
    needed: dict[int, int] = {}
    uses = [(_scalars(each.reads()), _scalars(each.writes())) for each in program.instructions]
    changed = True
    while changed:
        changed = False
        for block in reversed(program.blocks.values()):
            live = 0
            for successor in block.successors:
                live |= at_start.get(successor, 0)
            for index in reversed(range(block.start, block.end)):
                instruction, (reads, writes) = program.instructions[index], uses[index]
                if instruction.opcode.routine == "scalar_load":
                    words = (live & writes) >> instruction.dsts[0].code
                    needed[program.addresses[index]] = max(1, words.bit_length())
                is_indexed = instruction.opcode.routine.startswith("move_")
                live = _EVERY_REGISTER if is_indexed else live & ~writes | reads
                live |= _scalars(map(Register, guards.registers_at(program.addresses[index])))
            changed |= live != at_start.get(block.start, 0)
            at_start[block.start] = live
    return needed


def _scalars(registers: Iterable[Register]) -> int:
    members = 0
    for register in registers:
        if not register.is_vector:
            members |= 2**register.count - 1 << register.code
    return members
