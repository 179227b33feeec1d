"""Counts the waits that hold a wave up until one of its stores has been acknowledged."""

from __future__ import annotations

from gpukern.isa.gcn.formats import WAIT_COUNTS
from gpukern.isa.gcn.instruction import awaited_counts
from gpukern.isa.gcn.opcodes import Unit
from gpukern.isa.gcn.program import Program

_OLDEST = WAIT_COUNTS["vmcnt"].ones


def ack_waits(program: Program) -> set[int]:
    """By instruction index. Loads and stores share `vmcnt`, and finish in order."""
    found: set[int] = set()
    # For each store that may be outstanding, the number of accesses issued after it.
    entries: dict[int, frozenset[int]] = {0: frozenset()}
    pending = [0]
    while pending:
        block = program.blocks.get(pending.pop())
        if block is None:
            continue
        ages = entries[block.start]
        for index in range(block.start, block.end):
            instruction = program.instructions[index]
            if instruction.opcode.unit is Unit.VMEM:
                ages = frozenset(min(age + 1, _OLDEST) for age in ages)
                ages |= set() if instruction.results() else {0}
            elif instruction.opcode.name == "s_waitcnt":
                allowed = awaited_counts(instruction).get("vmcnt", _OLDEST + 1)
                found |= {index for age in ages if age >= allowed}
                ages = frozenset(age for age in ages if age < allowed)
        for successor in block.successors:
            if successor not in entries or not ages <= entries[successor]:
                entries[successor] = ages | entries.get(successor, frozenset())
                pending.append(successor)
    return found
