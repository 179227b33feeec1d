"""Finds the writes of registers of which later code needs all lanes.

A read with a proven stride takes only a slice's first lane. So if no other can follow a write, the
write need leave only that. This is liveness, in which only the other reads count.
"""

from __future__ import annotations

from gpukern.emulator.engines.native.strides import Strides
from gpukern.emulator.lanes import ir


def whole_writes(function: ir.Function, proven: Strides) -> set[ir.Statement]:
    found: set[ir.Statement] = set()
    at_start: list[set[ir.Register]] = [set() for _ in function.blocks]
    swept_with: dict[int, set[ir.Register]] = {}
    changed = True
    while changed:
        changed = False
        for number, block in reversed(list(enumerate(function.blocks))):
            after = set().union(*(at_start[each] for each in block.successors))
            if swept_with.get(number) != after:
                swept_with[number], changed = after, True
                at_start[number] = _sweep(block, set(after), proven, found)
    return found


def _sweep(
    block: ir.Block, needed: set[ir.Register], proven: Strides, found: set[ir.Statement]
) -> set[ir.Register]:
    # Lanes that rest keep what an earlier write has left.
    kept = set(needed) if block.rests else set()
    for statement in reversed(block.statements):
        if isinstance(statement, ir.Write) and statement.register in needed:
            needed.remove(statement.register)
            found.add(statement)
        elif isinstance(statement, ir.Read) and proven.get(statement.results[0]) is None:
            needed.add(statement.register)
        elif isinstance(statement, ir.ReadIndexed | ir.WriteIndexed):
            needed.update(statement.registers)
    return needed | kept
