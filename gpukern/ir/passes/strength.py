"""Strength reduction: a value that grows by the same amount in every round gets its own counter.

In `a[k * n + j]`, a multiply, an add and a shift become one add.
"""

from __future__ import annotations

from collections import Counter
from itertools import chain

from gpukern.core.binary import Space
from gpukern.ir import ops
from gpukern.ir.builder import Values
from gpukern.ir.counters import steps_of, values_inside
from gpukern.ir.model import ZERO, Access, Guard, Kernel, Loop, Operation, Value, loops, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_MOST_COUNTERS = 8
"""Each takes a register for the whole loop."""


def reduce_strength(kernel: Kernel, rules: RuleSet) -> Kernel:
    plans = {loop: plan for loop in loops(kernel.body) if (plan := _Plan(loop)).chosen}
    return _Reducer(rules, plans).kernel(kernel) if plans else kernel


class _Plan:
    """Only the addresses of innermost loops are worth a counter."""

    def __init__(self, loop: Loop) -> None:
        self.steps = steps_of(loop)
        self.savings: dict[Operation, float] = {}
        """Each linear function of the counters, with the cost of its arithmetic. Values that have
        an operand in common share its cost."""
        statements = [each for each in walk(loop.body) if not isinstance(each, Guard)]
        if self.steps and not any(loops(loop.body)):
            inside = values_inside(loop)
            users = Counter(chain(loop.body.yields, *(each.args for each in statements)))
            for each in statements:
                if isinstance(each, Operation) and self._is_linear(each, inside):
                    shares = (self._saving(arg) / users[arg] for arg in each.args)
                    self.savings[each] = each.op.cost + sum(shares)
        # An access under a branch may be rare, but its counter would move in every round.
        accesses = (each for each in loop.body.statements if isinstance(each, Access))
        # A private array can go in indexed registers only while its address shows the index.
        addresses = (each.address for each in accesses if each.space is not Space.PRIVATE)
        worthwhile = (each for each in addresses if self._saving(each) > 1)
        self.chosen = list(dict.fromkeys(worthwhile))[:_MOST_COUNTERS]

    def _saving(self, value: Value) -> float:
        return self.savings.get(value, 0) if isinstance(value, Operation) else 0

    def _is_linear(self, operation: Operation, inside: set[Value]) -> bool:
        moving = [arg for arg in operation.args if arg in inside]
        if not moving or not all(arg in self.steps or arg in self.savings for arg in moving):
            return False
        if operation.op is ops.SHL:
            return operation.args[1] not in inside
        return operation.op in (ops.IADD, ops.ISUB) or (operation.op is ops.IMUL and not moving[1:])


class _Reducer(Rewriter):
    def __init__(self, rules: RuleSet, plans: dict[Loop, _Plan]) -> None:
        super().__init__(rules)
        self.plans = plans
        self.counted: set[Value] = set()

    def operation(self, operation: Operation) -> None:
        if operation not in self.counted:
            super().operation(operation)

    def loop(self, loop: Loop) -> None:
        plan = self.plans.get(loop)
        if not plan:
            return super().loop(loop)
        self.define(loop.params, self.values(loop.args))
        steps = {param: self.value(step) for param, step in plan.steps.items()}
        for each in plan.savings:  # Its value in the first round, and its step.
            self.statement(each)
            steps[each] = self._step(each, steps)
        self.counted.update(plan.chosen)
        self.locate(loop)
        carried = [*loop.params, *plan.chosen]

        def build(params: Values) -> Values:
            self.define(carried, params)
            yields = self.body(loop.body)
            self.locate(loop)
            return yields + [self.builder.iadd(self.value(c), steps[c]) for c in plan.chosen]

        return self.rebuild(loop, carried, self.values(carried), build)

    def _step(self, operation: Operation, steps: dict[Value, Value]) -> Value:
        is_sum = operation.op in (ops.IADD, ops.ISUB)
        args = (steps.get(arg, ZERO if is_sum else self.value(arg)) for arg in operation.args)
        return self.builder.op(operation.op, *args)
