"""Lowers statements to IL's structured control flow.

IL's `break` leaves one loop or switch. To leave several, a break sets a flag, and each construct on
the way out is followed by a test of that flag.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from gpukern.frontends.lowering.emitter import Emitter, Registers
from gpukern.frontends.lowering.expressions import Expressions
from gpukern.frontends.lowering.purity import is_harmless
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.tree import Statement


@dataclass
class _Breakable:
    exit: tree.Exit
    flag: Registers | None = None
    """Set by a break from further in."""
    passing: list[Registers] = field(default_factory=list)
    """The flags of breaks that only pass through."""


def _halves(condition: tree.Expression) -> tuple[tree.Expression, ...]:
    """The halves of an `&&` that needs a branch. Testing each spares a truth value."""
    if isinstance(condition, tree.Logical) and condition.operator == "&&":
        return () if is_harmless(condition.right) else (condition.left, condition.right)
    return ()


def _bare(statement: Statement | None) -> Statement | None:
    """The statement without the blocks around it that hold nothing else."""
    if not isinstance(statement, tree.Block):
        return statement
    inner = [each for each in map(_bare, statement.statements) if each]
    return statement if len(inner) > 1 else next(iter(inner), None)


class Statements:
    """Lowers one function's body."""

    def __init__(self, out: Emitter, expressions: Expressions, result: tree.Variable) -> None:
        self._out = out
        self._expressions = expressions
        self._result = result
        self._open: list[_Breakable] = []
        expressions.lower_statement = self.lower

    def body(self, body: tree.Block) -> None:
        self.lower(body)
        code = self._out.code
        if code and code[-1].opcode.name == "ret_dyn":
            code.pop()

    def lower(self, statement: Statement) -> None:
        with self._expressions.at(statement.location):
            _HANDLERS[type(statement)](self, statement)

    def _evaluate(self, statement: tree.Evaluate) -> None:
        self._expressions.effect(statement.expression)

    def _declare(self, statement: tree.Declare) -> None:
        self._expressions.initialize(statement.variable, statement.entries)

    def _block(self, block: tree.Block) -> None:
        for statement in block.statements:
            self.lower(statement)
            if isinstance(statement, tree.Break | tree.Return):
                break

    def _if(self, statement: tree.If) -> None:
        out, then, otherwise = self._out, _bare(statement.then), _bare(statement.otherwise)
        if isinstance(statement.condition, tree.Constant):
            if taken := then if statement.condition.values[0] else otherwise:
                self.lower(taken)
            return
        if not otherwise and (halves := _halves(statement.condition)):
            inner = replace(statement, condition=halves[1])
            self._if(replace(statement, condition=halves[0], then=inner))
            return
        condition = self._expressions.condition(statement.condition)
        only = None if then and otherwise else then or otherwise
        if isinstance(only, tree.Break) and only.exit is self._open[-1].exit:
            out.statement("break_logicalnz" if then else "break_logicalz", condition)
            return
        out.statement("if_logicalnz", condition)
        self.lower(statement.then)
        if otherwise:
            out.statement("else")
            self.lower(otherwise)
        out.statement("endif")

    def _loop(self, loop: tree.Loop) -> None:
        with self._breakable(loop.exit, "endloop"):
            self._out.statement("whileloop").unroll = loop.unroll
            if loop.tests_first:
                self._leave_unless(loop.condition)
            self.lower(loop.body)
            if loop.step:
                self.lower(loop.step)
            if not loop.tests_first:
                self._leave_unless(loop.condition)

    def _leave_unless(self, condition: tree.Expression | None) -> None:
        if isinstance(condition, tree.Constant):
            if not condition.values[0]:
                self._out.statement("break")
        elif condition and (halves := _halves(condition)):
            for half in halves:
                self._leave_unless(half)
        elif condition:
            with self._expressions.at(condition.location):
                self._out.statement("break_logicalz", self._expressions.condition(condition))

    def _region(self, region: tree.Region) -> None:
        if not region.exit.used:
            self.lower(region.body)
            return
        with self._breakable(region.exit, "endloop"):
            self._out.statement("whileloop")
            self.lower(region.body)
            self._out.statement("break")

    def _switch(self, switch: tree.Switch) -> None:
        out, value = self._out, self._expressions.value(switch.value)
        with self._breakable(switch.exit, "endswitch"):
            out.statement("switch", value)
            for case in switch.cases:
                if case.value is None:
                    out.statement("default")
                else:
                    out.statement("case").number = case.value
                self.lower(case.body)

    @contextmanager
    def _breakable(self, exit: tree.Exit, closer: str) -> Iterator[None]:
        out, start = self._out, len(self._out.code)
        breakable = _Breakable(exit)
        self._open.append(breakable)
        yield
        self._open.pop()
        out.statement(closer)
        if breakable.flag:
            out.assign(breakable.flag, (0,))
            out.code.insert(start, out.code.pop())
        for flag in breakable.passing:
            out.statement("break_logicalnz", flag)

    def _break(self, statement: tree.Break) -> None:
        depth = next(i for i, each in enumerate(self._open) if each.exit is statement.exit)
        target, *inner = self._open[depth:]
        if inner:
            target.flag = target.flag or self._out.allocate(1)
            self._out.assign(target.flag, (1,))
            for each in inner:
                if target.flag not in each.passing:
                    each.passing.append(target.flag)
        self._out.statement("break")

    def _return(self, statement: tree.Return) -> None:
        if statement.value:
            self._expressions.initialize(self._result, [tree.Entry(0, statement.value)])
        self._out.statement("ret_dyn")


_HANDLERS: dict[type[Statement], Callable[[Statements, Any], None]] = {
    tree.Evaluate: Statements._evaluate,
    tree.Declare: Statements._declare,
    tree.Block: Statements._block,
    tree.If: Statements._if,
    tree.Loop: Statements._loop,
    tree.Region: Statements._region,
    tree.Switch: Statements._switch,
    tree.Break: Statements._break,
    tree.Return: Statements._return,
}
