"""Keeps guards out of the machine code: the emulator does the arithmetic that only they need."""

from __future__ import annotations

from dataclasses import replace

from gpukern.codegen.machine import MachineOp, Op, Word, Words
from gpukern.core import guards
from gpukern.core.guards import Formula, Operand, Rule
from gpukern.ir import ops
from gpukern.ir.model import Body, Const, Guard, Kernel, Value, walk, with_bodies
from gpukern.ir.passes.prune import prune, prune_body
from gpukern.ir.pipeline import Observer

_DEPTH = 5
"""How many operations deep a guard's formula reaches. Operations further back stay in the code."""
_FORMULAS = {
    ops.OPS[name]: guards.parse(text)
    for name, text in {
        "iadd": "u32(x0 + x1)",
        "isub": "u32(x0 - x1)",
        "imul": "u32(x0 * x1)",
        "add3": "u32(x0 + x1 + x2)",
        "umulh": "high(x0 * x1)",
        "imulh": "high(i32(x0) * i32(x1))",
        "carry": "u32(x0 + x1) < x0",
        "borrow": "x0 < x1",
        "addc": "u32(x0 + x1 + x2)",
        "subb": "u32(x0 - x1 - x2)",
        "ieq": "x0 == x1",
        "ine": "x0 != x1",
        "ult": "x0 < x1",
        "uge": "x1 <= x0",
        "ilt": "i32(x0) < i32(x1)",
        "ige": "i32(x1) <= i32(x0)",
        "ult64": "x0 + x1 * 4294967296 < x2 + x3 * 4294967296",
        "ilt64": "i64(x0 + x1 * 4294967296) < i64(x2 + x3 * 4294967296)",
        "feq": "f32(x0) == f32(x1)",
        "fne": "f32(x0) != f32(x1)",
        "flt": "f32(x0) < f32(x1)",
        "fge": "f32(x1) <= f32(x0)",
    }.items()
}
_SHIFTS = {
    ops.SHL: "u32(x0 * x1)",
    ops.OPS["ushr"]: "high(x0 * x2)",
    ops.OPS["ishr"]: "high(i32(x0) * x2)",
}
"""By a constant n, as a product: `x1` is 2 to the n, and `x2` is 2 to the 32 - n."""
_NODES = {
    ops.SELECT: "if",
    ops.BAND: "and",
    ops.BOR: "or",
    ops.BNOT: "not",
    ops.ARGUMENT: "argument",
    ops.GEOMETRY: "geometry",
}


def detach_guards(kernel: Kernel, observe: Observer) -> Kernel:
    """Rewrites each guard in terms of the values that the kernel computes anyway."""
    if not any(isinstance(each, Guard) for each in walk(kernel.body)):
        return kernel
    computed = set[object](walk(prune_body(_without_guards(kernel.body))))

    def detached(body: Body) -> Body:
        statements = [
            _Detacher(computed).guard(each)
            if isinstance(each, Guard)
            else with_bodies(each, detached)
            for each in body.statements
        ]
        return Body(statements, body.yields)

    kernel = prune(replace(kernel, body=detached(kernel.body)))
    observe("detach_guards", kernel)
    return kernel


def _without_guards(body: Body) -> Body:
    kept = (each for each in body.statements if not isinstance(each, Guard))
    return Body([with_bodies(each, _without_guards) for each in kept], body.yields)


class _Detacher:
    def __init__(self, computed: set[object]) -> None:
        self.computed = computed
        self.operands: list[Value] = []

    def guard(self, guard: Guard) -> Guard:
        rule = guard.rule.substituted([self._word(arg, _DEPTH) for arg in guard.args])
        return Guard(rule, tuple(self.operands), guard.origin)

    def _word(self, value: Value, depth: int) -> Formula:
        is_in_register = value in self.computed and value.op not in (ops.ARGUMENT, ops.GEOMETRY)
        if not is_in_register and self._can_expand(value, depth):
            return self._expanded(value, depth)
        if value not in self.operands:
            self.operands.append(value)
        return Operand(self.operands.index(value))

    def _can_expand(self, value: Value, depth: int) -> bool:
        """A truth value is never an operand, since each family holds those in its own way."""
        if isinstance(value, Const) or value.op in (ops.ARGUMENT, ops.GEOMETRY):
            return True
        if value.op in _SHIFTS:
            return depth > 0 and isinstance(value.args[1], Const)
        truths = (arg for arg in value.args if arg.type is ops.BOOL)
        is_known = depth > 0 and (value.op in _FORMULAS or value.op in _NODES)
        return is_known and all(self._can_expand(each, depth - 1) for each in truths)

    def _expanded(self, value: Value, depth: int) -> Formula:
        if isinstance(value, Const):
            return bool(value.bits) if value.type is ops.BOOL else value.bits
        args = [
            (self._expanded if arg.type is ops.BOOL else self._word)(arg, depth - 1)
            for arg in value.args
        ]
        if value.op in _SHIFTS:
            count = value.args[1].bits % 32
            factors = [args[0], 1 << count, 1 << 32 - count]
            return guards.substituted(guards.parse(_SHIFTS[value.op]), factors)
        if value.op in _NODES:
            return guards.make(_NODES[value.op], *args)
        if value.args[-1].type is ops.BOOL:  # A carry counts as 1.
            args[-1] = guards.make("if", args[-1], 1, 0)
        return guards.substituted(_FORMULAS[value.op], args)


def make_guard(op: MachineOp, rule: Rule, words: Words) -> None:
    """Turns an operation into a stand-in for a guard, which keeps its operands in registers."""
    op.rule, op.uses, op.has_effect = rule, words, True


def raise_guards(block_ops: list[Op]) -> list[Op]:
    """Moves each guard up to just after its operands are made, and so before any access with
    them."""
    runs: list[list[Op]] = [[]]  # Operations that stay together, and then their guards.
    made_in: dict[Word, int] = {}
    floor, is_glued = 0, False
    for op in block_ops:
        if op.rule:
            runs[max([floor, *(made_in.get(word, 0) for word in op.uses)])].append(op)
            continue
        if not is_glued:
            runs.append([])
        runs[-1].insert(sum(not each.rule for each in runs[-1]), op)
        made_in.update(dict.fromkeys(op.defs, len(runs) - 1))
        floor, is_glued = len(runs) - 1 if op.is_barrier else floor, op.is_glued
    return [op for run in runs for op in run]
