"""Copies the kernel through the builder, and turns small branches into selects (if-conversion)."""

from __future__ import annotations

from gpukern.ir import ops
from gpukern.ir.model import Const, If, Kernel, Operation
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_BRANCH_COST = 10
"""What running both arms and selecting may cost. A divergent wave runs both arms anyway."""


def simplify(kernel: Kernel, rules: RuleSet) -> Kernel:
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
            elif isinstance(statement, Operation):
                cost += statement.op.cost
            else:
                return False
            if cost > _BRANCH_COST:
                return False
    return True


class _Simplifier(Rewriter):
    def branch(self, branch: If) -> None:
        condition = self.value(branch.condition)
        if isinstance(condition, Const) or not _is_cheap(branch):
            super().branch(branch)
            return
        pairs = zip(self.body(branch.then), self.body(branch.otherwise), strict=True)
        self.locate(branch)
        self.define(branch.results, [self.builder.op(ops.SELECT, condition, *p) for p in pairs])
