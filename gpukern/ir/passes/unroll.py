"""Unrolls loops. A loop that never repeats is the simplest case, and becomes plain ifs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gpukern.binary import Space
from gpukern.ir.builder import Values
from gpukern.ir.model import (
    TRUE,
    Access,
    Break,
    Const,
    Kernel,
    Loop,
    Operation,
    Statement,
    Value,
    size,
    walk,
)
from gpukern.ir.ops import ONES
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

# How many statements a loop may become.
_SMALL = 400
_TO_FREE_AN_ARRAY = 8_000
"""Constant indices let a private array live in registers, which is worth much more code."""
_ON_REQUEST = 100_000
_KERNEL_BUDGET = 20_000
"""Only a request may grow the kernel beyond this."""
_MAX_ROUNDS = 4096
_MAX_NESTED_EXITS = 16


def unroll(kernel: Kernel, rules: RuleSet) -> Kernel:
    if not any(isinstance(statement, Loop) for statement in walk(kernel.body)):
        return kernel
    return _Unroller(rules, size(kernel.body)).kernel(kernel)


def _count_rounds(loop: Loop, outside: dict[Value, Value], limit: int) -> int | None:
    """How often the body is entered at most, found by running all that is constant in it."""

    def number(value: Value) -> int | None:
        if value in known:
            return known[value]
        copy = outside.get(value, value) if value.serial < first_inside else value
        return copy.bits if isinstance(copy, Const) else None

    first_inside = min((p.serial for p in loop.params), default=-1)
    steps: list[Operation | Break] = [
        each for each in loop.body.statements if isinstance(each, Operation | Break)
    ]
    known: dict[Value, int | None] = {}
    numbers = [number(outside.get(value, value)) for value in loop.args]
    for rounds in range(1, limit + 1):
        known.update(zip(loop.params, numbers, strict=True))
        for step in steps:
            args = [number(arg) for arg in step.args]
            if isinstance(step, Break):
                if args[0]:
                    return rounds
            elif step.op.meaning and None not in args:
                known[step] = step.op.meaning(*args) & ONES[step.type]
            else:
                known[step] = None
        steps = [s for s in steps if number(s.args[0] if isinstance(s, Break) else s) is not None]
        if not any(isinstance(step, Break) for step in steps):
            return None
        numbers = [number(value) for value in loop.body.yields]
    return None


def _counted_values(loop: Loop, starts: Values) -> set[Value]:
    """What becomes a constant in every copy of the body."""
    counters = {p for p, start in zip(loop.params, starts, strict=True) if isinstance(start, Const)}
    while True:
        counted = set(counters)
        for each in walk(loop.body):
            if isinstance(each, Operation) and each.op.meaning and _all_in(each.args, counted):
                counted.add(each)
        nexts = zip(loop.params, loop.body.yields, strict=True)
        lost = {p for p, then in nexts if p in counters and not _all_in((then,), counted)}
        if not lost:
            return counted
        counters -= lost


def _all_in(values: Values, counted: set[Value]) -> bool:
    return all(isinstance(value, Const) or value in counted for value in values)


def _indexes_private_array(loop: Loop, counted: set[Value]) -> bool:
    moved = set(counted)
    for each in walk(loop.body):
        if isinstance(each, Operation) and not moved.isdisjoint(each.args):
            moved.add(each)
        elif isinstance(each, Access) and each.space is Space.PRIVATE and each.address in moved:
            return True
    return False


class _Unroller(Rewriter):
    def __init__(self, rules: RuleSet, kernel_size: int) -> None:
        super().__init__(rules)
        self.budget = _KERNEL_BUDGET - kernel_size
        self.hard_budget = 2 * _ON_REQUEST

    def loop(self, loop: Loop) -> None:
        rounds = self._rounds_if_worthwhile(loop)
        if rounds is not None:
            self.define(loop.params, self.values(loop.args))
            self.define(loop.results, self._straighten(loop, self._copies(loop, rounds)))
        elif loop.unroll and 1 < loop.unroll <= self._room(loop) // (size(loop.body) + 1):
            self._unroll_partly(loop, loop.unroll)
        else:
            super().loop(loop)

    def _room(self, loop: Loop) -> int:
        return min(_ON_REQUEST, self.hard_budget) if loop.unroll is not None else self.budget

    def _rounds_if_worthwhile(self, loop: Loop) -> int | None:
        if any(each.condition is TRUE for each in loop.breaks):
            return 1
        counted = _counted_values(loop, self.values(loop.args))
        cost = max(1, size(loop.body) - len(counted))
        exits = [each for each in loop.breaks if each.condition not in counted]
        limit = min(self._room(loop), self._allowance(loop, counted)) // cost + 1
        if exits and loop.unroll is None:
            limit = min(limit, _MAX_NESTED_EXITS // len(exits) + 1)
        if loop.unroll:
            limit = min(limit, loop.unroll + 1)
        rounds = _count_rounds(loop, self.copies, min(limit, _MAX_ROUNDS + 1))
        if rounds is not None:
            self.budget -= (rounds - 1) * cost
            self.hard_budget -= (rounds - 1) * cost
        return rounds

    def _allowance(self, loop: Loop, counted: set[Value]) -> int:
        if loop.unroll is not None:
            return _ON_REQUEST
        if _indexes_private_array(loop, counted):
            return _TO_FREE_AN_ARRAY
        # Inner loops get their turn first, so that this one's true size is known.
        return 0 if any(isinstance(each, Loop) for each in walk(loop.body)) else _SMALL

    def _copies(self, loop: Loop, rounds: int) -> Iterator[Statement]:
        """The body's statements, round after round, with the parameters moved on in between."""
        for _ in range(rounds):
            yield from loop.body.statements
            self.define(loop.params, self.values(loop.body.yields))

    def _straighten(self, loop: Loop, statements: Iterator[Statement]) -> Values:
        """Copy statements until a break is certain. An uncertain one puts the rest under an if."""
        for statement in statements:
            if not isinstance(statement, Break):
                self.statement(statement)
                continue
            condition, values = self.value(statement.condition), self.values(statement.values)
            if isinstance(condition, Const) and not condition.bits:
                continue
            self.locate(statement)
            rest = partial(self._straighten, loop, statements)
            return self.builder.if_(condition, values.copy, rest)
        raise AssertionError("the loop was counted to end")

    def _unroll_partly(self, loop: Loop, factor: int) -> None:
        """Every copy keeps its exits, unless counting shows that only the first copy's is taken."""
        rounds = _count_rounds(loop, self.copies, _ON_REQUEST)
        is_even = rounds is not None and (rounds - 1) % factor == 0 and len(loop.breaks) == 1
        statements = loop.body.statements

        def build(params: Values) -> Values:
            for copy in range(factor):
                self.define(loop.params, params)
                for statement in statements:
                    if not (copy and is_even and isinstance(statement, Break)):
                        self.statement(statement)
                params = self.values(loop.body.yields)
            return params

        self.hard_budget -= factor * size(loop.body)
        types = [result.type for result in loop.results]
        self.define(loop.results, self.builder.loop(self.values(loop.args), build, types, unroll=1))
