"""Removes the `FLUSH` of values that cannot be denormal, such as the results of other float code.

A forward dataflow finds the registers that may hold a denormal at each block's start.
"""

from __future__ import annotations

from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Op, Type

_NEVER_DENORMAL = {
    *(Op.FLUSH, Op.MAD, Op.SQRT, Op.FROM_HALF),
    *(Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT),
}
_KEEP_MAGNITUDE = {Op.BITCAST, Op.NEG, Op.ABS, Op.MIN, Op.MAX, Op.SELECT}


def drop_needless_flushes(function: ir.Function) -> None:
    for number, values in safe_values(function).items():
        _drop(function.blocks[number], values)


def safe_values(function: ir.Function) -> dict[int, set[ir.Value]]:
    """For each block that can be reached, the values whose bits surely are no F32 denormal."""
    doubtful: dict[int, set[ir.Register]] = {0: set()}
    safe: dict[int, set[ir.Value]] = {}
    pending = {0}
    while pending:
        number = min(pending)
        pending.remove(number)
        block, registers = function.blocks[number], set(doubtful[number])
        safe[number] = _safe_values(block, registers)
        for successor in block.successors:
            if successor not in doubtful or not registers <= doubtful[successor]:
                doubtful.setdefault(successor, set()).update(registers)
                pending.add(successor)
    return safe


def _safe_values(block: ir.Block, doubtful: set[ir.Register]) -> set[ir.Value]:
    """Also brings `doubtful` from the block's start to its end."""
    safe: set[ir.Value] = set()
    for statement in block.statements:
        match statement:
            case ir.Compute() if _gives_no_denormal(statement, safe):
                safe.update(statement.results)
            case ir.Read(register=register) if register not in doubtful:
                safe.update(statement.results)
            case ir.Write(register=register) if _is_safe(statement.args[0], safe):
                doubtful.discard(register)
            case ir.Write(register=register):
                doubtful.add(register)
            case ir.WriteIndexed(registers=registers):
                doubtful.update(registers)
    return safe


def _gives_no_denormal(statement: ir.Compute, safe: set[ir.Value]) -> bool:
    if statement.op in _KEEP_MAGNITUDE:
        return all(_is_safe(arg, safe) for arg in statement.args if arg.type is not Type.BOOL)
    if statement.op is Op.SHORT_CUT:
        return _is_safe(statement.args[2], safe)
    if statement.op is Op.CONVERT:
        return statement.results[0].type.is_float and not statement.args[0].type.is_float
    return statement.op in _NEVER_DENORMAL


def _is_safe(value: ir.Value, safe: set[ir.Value]) -> bool:
    """Whether its bits, taken as an F32, surely are no denormal."""
    if value.number is None:
        return value in safe
    if value.type.is_float:
        return not 0 < abs(value.number) < 2.0**-126
    return not 0 < value.number % 2**31 < 2**23


def _drop(block: ir.Block, safe: set[ir.Value]) -> None:
    same: dict[ir.Value, ir.Value] = {}
    kept = []
    for statement in block.statements:
        if same:
            statement.args = tuple(same.get(arg, arg) for arg in statement.args)
        is_flush = isinstance(statement, ir.Compute) and statement.op is Op.FLUSH
        if is_flush and _is_safe(statement.args[0], safe):
            same[statement.results[0]] = statement.args[0]
        else:
            kept.append(statement)
    block.statements = kept
