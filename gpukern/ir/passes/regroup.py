"""Regroups sums and conditions so that what a loop never changes is combined before the loop.

In `(i + a) + b`, no part can be hoisted. In `i + (a + b)`, one can.
"""

from __future__ import annotations

from collections import Counter

from gpukern.ir.counters import values_inside
from gpukern.ir.model import Body, Const, Kernel, Operation, Value, loops, uses
from gpukern.ir.passes.hoist import hoist_more
from gpukern.ir.passes.prune import prune
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

# A constant stays outermost in a sum, where it can become an access's offset.
_RULES = RuleSet(
    """
    iadd((m := iadd(x, y)), z)  -> iadd(x, iadd(y, z))  if gains(m, x, y, z) and computed(y, z)
    band((m := band(x, y)), z)  -> band(x, band(y, z))  if gains(m, x, y, z)
    bor((m := bor(x, y)), z)    -> bor(x, bor(y, z))    if gains(m, x, y, z)
    """,
    {
        "gains": lambda facts, *values: facts.gains(*values),
        "computed": lambda facts, *values: not any(isinstance(each, Const) for each in values),
    },
)
_MAX_ROUNDS = 4


def regroup(kernel: Kernel, rules: RuleSet) -> Kernel:
    """Follows `hoist`, so that a value's place tells which loops change it."""
    for _ in range(_MAX_ROUNDS):
        regrouper = _Regrouper(rules, kernel.body)
        if not regrouper.matches:
            break
        kernel = hoist_more(prune(regrouper.kernel(kernel)), rules)
    return kernel


class _Regrouper(Rewriter):
    def __init__(self, rules: RuleSet, body: Body) -> None:
        super().__init__(rules)
        self.depths: Counter[Value] = Counter()
        """How many loops are around each value."""
        for loop in loops(body):
            self.depths.update(values_inside(loop))
        self.uses = Counter(uses(body) if self.depths else ())
        operations = [each for each in self.depths if isinstance(each, Operation)]
        self.matches = {o: found for o in operations if (found := _RULES.match(self, o.op, o.args))}

    def gains(self, inner: Value, changing: Value, *others: Value) -> bool:
        is_outer = all(self.depths[each] < self.depths[changing] for each in others)
        return is_outer and self.uses[inner] == 1

    def operation(self, operation: Operation) -> None:
        if operation in self.matches:
            self.apply(operation, *self.matches[operation])
        else:
            super().operation(operation)
