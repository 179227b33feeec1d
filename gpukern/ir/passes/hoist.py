"""Moves what a loop computes anew in every round, and always alike, to before the loop."""

from __future__ import annotations

from dataclasses import replace

from gpukern.ir.aliasing import steady_loads
from gpukern.ir.counters import values_inside
from gpukern.ir.effects import is_pure
from gpukern.ir.model import (
    Access,
    Body,
    Break,
    Const,
    If,
    Kernel,
    Loop,
    Statement,
    Value,
    loops,
    uses,
    with_bodies,
)
from gpukern.ir.patterns import RuleSet

_MAX_HOISTED = 48
"""Values that one loop keeps in registers this way."""


def hoist(kernel: Kernel, rules: RuleSet, is_repeat: bool = False) -> Kernel:
    if not any(loops(kernel.body)):
        return kernel
    return replace(kernel, body=_Hoister(steady_loads(kernel), is_repeat).body(kernel.body))


def hoist_more(kernel: Kernel, rules: RuleSet) -> Kernel:
    """What a loop already reads from outside counts, or each pass would take as many registers."""
    return hoist(kernel, rules, is_repeat=True)


def _read_from_outside(loop: Loop) -> set[Value]:
    return {each for each in uses(loop.body) if not isinstance(each, Const)} - values_inside(loop)


class _Hoister:
    def __init__(self, steady: set[Access], is_repeat: bool) -> None:
        self.steady, self.is_repeat = steady, is_repeat

    def body(self, body: Body) -> Body:
        """Inner loops go first, so that a value can move out through several."""
        statements: list[Statement] = []
        for statement in body.statements:
            statement = with_bodies(statement, self.body)
            if isinstance(statement, Loop):
                held = _read_from_outside(statement) if self.is_repeat else set()
                splitter = _Splitter(self.steady, statement, held)
                rest = splitter.split(statement.body, always_runs=True)
                statements += splitter.invariant
                statement = replace(statement, body=rest)
            statements.append(statement)
        return Body(statements, body.yields)


class _Splitter:
    def __init__(self, steady: set[Access], loop: Loop, held: set[Value]) -> None:
        self.steady, self.held = steady, held
        self.varying: set[Value] = set(loop.params)
        self.invariant: list[Statement] = []

    def split(self, body: Body, always_runs: bool) -> Body:
        kept: list[Statement] = []
        for statement in body.statements:
            if self._can_move(statement, always_runs):
                self.invariant.append(statement)
                self.held.difference_update(statement.args)
                self.held.update(statement.results)
                continue
            if isinstance(statement, If):
                statement = with_bodies(statement, lambda arm: self.split(arm, always_runs=False))
            always_runs &= not isinstance(statement, Break)
            self.varying.update(statement.results)
            kept.append(statement)
        return Body(kept, body.yields)

    def _can_move(self, statement: Statement, always_runs: bool) -> bool:
        if len(self.held) >= _MAX_HOISTED or not self.varying.isdisjoint(statement.args):
            return False
        # A load that the loop might never reach could fault.
        return is_pure(statement) or (always_runs and statement in self.steady)
