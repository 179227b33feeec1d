"""Takes out of the waves' code the integers that are the same for a whole launch.

They are the arguments, the geometry, and what is computed from those alone, such as the range of
indices that keeps a 64-bit address in its array. A task works them out once.
"""

from __future__ import annotations

from typing import NamedTuple

from gpukern.core import abi
from gpukern.core.binary import Space
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Given, Op, Type
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.memory import ARGUMENTS_ADDRESS, GEOMETRY_ADDRESS

_ACROSS_LANES = (Op.BALLOT, Op.LANES, Op.READ_LANE)


class Word(NamedTuple):
    """Of the arguments or the geometry."""

    address: int
    type: Type = Type.U32


class Formula(NamedTuple):
    op: Op
    type: Type
    args: tuple[int | tuple[Type, float], ...]
    """Each is an earlier invariant's number, or a constant."""


def take_out(function: ir.Function, argument_bytes: int) -> list[Word | Formula]:
    """Gives the invariants, by their numbers."""
    finder = _Finder(function.active, argument_bytes)
    at_start: dict[int, dict[ir.Register, int]] = {0: {}}
    known: dict[int, dict[ir.Value, int]] = {}
    pending = {0}
    while pending:
        number = min(pending)
        pending.remove(number)
        block, registers = function.blocks[number], dict(at_start[number])
        known[number] = finder.in_block(block, registers)
        for successor in block.successors:
            live = function.blocks[successor].live
            arriving = {each: which for each, which in registers.items() if each in live}
            common = dict(arriving.items() & at_start.get(successor, arriving).items())
            if common != at_start.get(successor):
                at_start[successor] = common
                pending.add(successor)
    for number, block in enumerate(function.blocks):
        block.statements = _replaced(block.statements, known.get(number, {}))
        block.live = frozenset()
    prune(function)
    return list(finder.numbers)


def _replaced(statements: list[ir.Statement], known: dict[ir.Value, int]) -> list[ir.Statement]:
    """The values keep their sources, which tell later analyses how addresses are related."""
    kept: list[ir.Statement] = []
    for statement in statements:
        if statement.results and statement.results[0] in known:
            kept += (
                ir.Input((each,), (), Given.INVARIANT, known[each]) for each in statement.results
            )
        else:
            kept.append(statement)
    return kept


class _Finder:
    def __init__(self, active: ir.Register, argument_bytes: int) -> None:
        self.active = active
        self.numbers: dict[Word | Formula, int] = {}
        self.constant = (
            range(ARGUMENTS_ADDRESS, ARGUMENTS_ADDRESS + argument_bytes, Type.U32.size),
            range(GEOMETRY_ADDRESS, GEOMETRY_ADDRESS + abi.CATALYSTS_GEOMETRY_BYTES, Type.U32.size),
        )

    def in_block(self, block: ir.Block, registers: dict[ir.Register, int]) -> dict[ir.Value, int]:
        """Also brings `registers` from the block's start to its end."""
        known: dict[ir.Value, int] = {}
        for each in block.statements:
            if isinstance(each, ir.Compute):
                if not each.results[0].varying and (formula := self._formula(each, known)):
                    known[each.results[0]] = self._number(formula)
            elif isinstance(each, ir.Read) and each.register in registers:
                known[each.results[0]] = registers[each.register]
            elif isinstance(each, ir.Write):
                registers.pop(each.register, None)
                is_plain = not each.register.varying and each.register is not self.active
                if is_plain and each.args[0] in known:
                    registers[each.register] = known[each.args[0]]
            elif isinstance(each, ir.WriteIndexed):
                for register in each.registers:
                    registers.pop(register, None)
            elif isinstance(each, ir.Load):
                known.update(zip(each.results, map(self._number, self._words(each)), strict=False))
        return known

    def _number(self, invariant: Word | Formula) -> int:
        return self.numbers.setdefault(invariant, len(self.numbers))

    def _formula(self, statement: ir.Compute, known: dict[ir.Value, int]) -> Formula | None:
        values = (*statement.args, *statement.results)
        if statement.op in _ACROSS_LANES or any(each.type.is_float for each in values):
            return None
        if any(each.number is None and each not in known for each in statement.args):
            return None
        args = (known[a] if a.number is None else (a.type, a.number) for a in statement.args)
        return Formula(statement.op, statement.results[0].type, tuple(args))

    def _words(self, load: ir.Load) -> list[Word]:
        """All that the load reads, if that surely is in constant memory."""
        access, (_, base, offset) = load.access, load.args
        is_plain = access.space is Space.GLOBAL and access.scalar and access.intended is None
        if not is_plain or access.element is not Type.U32 or None in (base.number, offset.number):
            return []
        first = int(base.number or 0) + int(offset.number or 0)
        addresses = range(first, first + access.count * Type.U32.size, Type.U32.size)
        is_inside = any(first in each and addresses[-1] in each for each in self.constant)
        return list(map(Word, addresses)) if is_inside else []
