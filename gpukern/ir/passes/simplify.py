"""Copies the kernel through the builder, and turns small branches into selects (if-conversion)."""

from __future__ import annotations

from dataclasses import replace

from gpukern.core import guards
from gpukern.ir import ops
from gpukern.ir.builder import Values
from gpukern.ir.counters import with_counted_bits
from gpukern.ir.effects import is_pure
from gpukern.ir.model import Body, Const, Guard, If, Kernel, Loop, Value, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_BRANCH_COST = 10
"""What running both arms and selecting may cost. A divergent wave runs both arms anyway."""


def simplify(kernel: Kernel, rules: RuleSet) -> Kernel:
    """The builder has left nothing to simplify in code with no branch or loop."""
    if not any(isinstance(each, If | Loop) for each in walk(kernel.body)):
        return kernel
    return _Simplifier(rules).kernel(kernel)


def _is_cheap(branch: If) -> bool:
    cost = 0
    pending = [branch]
    while pending:
        each = pending.pop()
        cost += len(each.results)
        for statement in (statement for arm in each.bodies for statement in arm.statements):
            if isinstance(statement, If):
                pending.append(statement)
            elif is_pure(statement):
                cost += statement.op.cost
            elif not isinstance(statement, Guard):
                return False
            if cost > _BRANCH_COST:
                return False
    return True


class _Simplifier(Rewriter):
    def __init__(self, rules: RuleSet) -> None:
        super().__init__(rules)
        self.conditions: list[tuple[Value, bool]] = []
        """The conditions of the branches being turned into selects, each with the current arm's
        side."""

    def known_of(self, loop: Loop, params: Values) -> Values:
        return with_counted_bits(loop, self.values(loop.args), params)

    def guard(self, guard: Guard) -> None:
        """The guard's arm now always runs, so the guard takes the arm's conditions into its
        formula."""
        if not self.conditions:
            return super().guard(guard)
        rule, args = guard.rule, self.values(guard.args)
        for condition, holds in self.conditions:
            is_false = guards.make("==", guards.Operand(len(args)), 0)
            rule = rule.only_if(guards.make("not", is_false) if holds else is_false)
            args.append(self.builder.select(condition, 1, 0))
        return self.builder.guard(rule, args)

    def _flattened(self, arm: Body, condition: Value, holds: bool) -> list[Value]:
        self.conditions.append((condition, holds))
        results = self.body(arm)
        self.conditions.pop()
        return results

    def branch(self, branch: If) -> None:
        condition = self.value(branch.condition)
        if isinstance(condition, Const) or not _is_cheap(branch):
            if not branch.then.statements:  # After `if (...) return`, only the other arm is left.
                opposite = self.builder.bnot(condition)
                branch = replace(
                    branch, condition=opposite, then=branch.otherwise, otherwise=branch.then
                )
            super().branch(branch)
            return
        then = self._flattened(branch.then, condition, holds=True)
        pairs = zip(then, self._flattened(branch.otherwise, condition, holds=False), strict=True)
        self.locate(branch)
        self.define(branch.results, [self.builder.op(ops.SELECT, condition, *p) for p in pairs])
