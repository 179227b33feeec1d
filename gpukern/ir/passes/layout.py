"""Gives the variables that are still in memory their final addresses."""

from __future__ import annotations

from dataclasses import replace

from gpukern.core.binary import Space, Variable
from gpukern.core.chips import round_up
from gpukern.ir import ops
from gpukern.ir.builder import Values
from gpukern.ir.counters import with_counted_bits
from gpukern.ir.model import Access, Kernel, Loop, Operation, Target, const, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter


def lay_out(kernel: Kernel, rules: RuleSet) -> Kernel:
    """Private variables are packed anew, since most have gone. The others stay where they are."""
    used = {
        each.args[0].bits
        for each in walk(kernel.body)
        if isinstance(each, Operation) and each.op is ops.VARIABLE
    }
    # A constant may be reached through a pointer that another constant holds.
    used |= {n for n, variable in enumerate(kernel.variables) if variable.space is Space.GLOBAL}
    placed: dict[Target, Variable] = {}
    end = 0
    for variable in (kernel.variables[number] for number in sorted(used)):
        placed[variable] = variable
        if variable.space is Space.PRIVATE:
            placed[variable] = replace(variable, address=round_up(end, _alignment(variable)))
            end = placed[variable].address + variable.size
    body = _Placer(rules, kernel, placed).kernel(kernel).body if placed else kernel.body
    variables = tuple(placed.values())
    return replace(kernel, body=body, variables=variables, scratch_bytes=round_up(end, 4))


def _alignment(variable: Variable) -> int:
    """The alignment that the variable's first address had, up to a limit."""
    bits = variable.address | variable.size | 128
    return max(4, bits & -bits)


class _Placer(Rewriter):
    def __init__(self, rules: RuleSet, kernel: Kernel, placed: dict[Target, Variable]) -> None:
        super().__init__(rules)
        self.variables, self.placed = kernel.variables, placed

    def known_of(self, loop: Loop, params: Values) -> Values:
        """Only now is it known how a pointer that walks through a variable is aligned."""
        return with_counted_bits(loop, self.values(loop.args), params)

    def operation(self, operation: Operation) -> None:
        if operation.op is ops.VARIABLE:
            variable = self.variables[operation.args[0].bits]
            self.copies[operation] = const(self.placed[variable].address)
        else:
            super().operation(operation)

    def access(self, access: Access) -> None:
        super().access(access if access.stride else access.retargeted(self.placed))
