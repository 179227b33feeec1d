"""Unrolls loops. A loop that never repeats is the simplest case, and becomes plain ifs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

from gpukern.core.binary import Space
from gpukern.ir.builder import Values
from gpukern.ir.counters import Counter, counter_of, least_rounds
from gpukern.ir.effects import is_convergent
from gpukern.ir.model import (
    TRUE,
    Access,
    Body,
    Break,
    Const,
    If,
    Kernel,
    Loop,
    Operation,
    Statement,
    Value,
    loops,
    size,
    walk,
)
from gpukern.ir.ops import ONES
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

# How many statements a loop may become.
_SMALL = 400
_MOST_FOLDING = 4
_TO_FREE_AN_ARRAY = 8_000
"""Constant indices let a private array live in registers, which is worth much more code."""
_ON_REQUEST = 100_000
_KERNEL_BUDGET = 20_000
_LEAST_BUDGET = 2_000
"""Beyond `_KERNEL_BUDGET`, a kernel still needs a few short loops unrolled, to free its arrays."""
_MAX_ROUNDS = 4096
_MAX_NESTED_EXITS = 16


def unroll(kernel: Kernel, rules: RuleSet) -> Kernel:
    trial = Unroller(rules, size(kernel.body))
    if not any(
        each.unroll not in (None, 1) or trial.rounds_if_worthwhile(each)
        for each in loops(kernel.body)
    ):
        return kernel
    return Unroller(rules, size(kernel.body)).kernel(kernel)


def count_rounds(loop: Loop, outside: dict[Value, Value], limit: int) -> int | None:
    """How often the body is entered at most, found by running all that is constant in it."""

    def number(value: Value) -> int | None:
        if value in known:
            return known[value]
        copy = outside.get(value, value) if value.serial < first_inside else value
        return copy.bits if isinstance(copy, Const) else None

    if least_rounds(loop, outside) > limit:  # Running that many would take long.
        return None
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


def _requested_growth(body: Body) -> int:
    """The statements that obeying its pragmas would add, as far as its loops' lengths are known."""
    growth = 0
    for statement in body.statements:
        inner = sum(map(_requested_growth, statement.bodies))
        if isinstance(statement, Loop) and statement.unroll == 0:
            rounds = count_rounds(statement, {}, _MAX_ROUNDS + 1) or 1
            inner += max(rounds - 2, 0) * (inner + size(statement.body))
        growth += inner
    return growth


def _counted_values(loop: Loop, starts: Values) -> set[Value]:
    """What becomes a constant in every copy of the body."""
    counters = {p for p, start in zip(loop.params, starts, strict=True) if isinstance(start, Const)}
    while True:
        counted = set(counters)
        _add_counted(loop.body, counted)
        nexts = zip(loop.params, loop.body.yields, strict=True)
        lost = {p for p, then in nexts if p in counters and not _all_in((then,), counted)}
        if not lost:
            return counted
        counters -= lost


def _add_counted(body: Body, counted: set[Value]) -> None:
    for each in body.statements:
        for inner in each.bodies:
            _add_counted(inner, counted)
        is_folded = isinstance(each, If) or (isinstance(each, Operation) and each.op.meaning)
        yields = (value for arm in each.bodies for value in arm.yields)
        if is_folded and _all_in((*each.args, *yields), counted):
            counted.update(each.results)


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


class Unroller(Rewriter):
    def __init__(self, rules: RuleSet, kernel_size: int) -> None:
        super().__init__(rules)
        self.budget = max(_KERNEL_BUDGET - kernel_size, _LEAST_BUDGET)
        self.hard_budget = 2 * _ON_REQUEST

    def loop(self, loop: Loop) -> None:
        rounds = self.rounds_if_worthwhile(loop)
        if rounds is not None:
            self.define(loop.params, self.values(loop.args))
            self.define(loop.results, self._straighten(loop, self._copies(loop, rounds)))
        elif loop.unroll and 1 < loop.unroll <= self._room(loop) // (size(loop.body) + 1):
            self.unroll_partly(loop, loop.unroll)
        else:
            super().loop(loop)

    def _room(self, loop: Loop) -> int:
        return min(_ON_REQUEST, self.hard_budget) if loop.unroll is not None else self.budget

    def rounds_if_worthwhile(self, loop: Loop) -> int | None:
        if any(each.condition is TRUE for each in loop.breaks):
            return 1
        counted = _counted_values(loop, self.values(loop.args))
        cost = max(1, size(loop.body) - len(counted))
        exits = [each for each in loop.breaks if each.condition not in counted]
        limit = min(self._room(loop), self._allowance(loop, counted)) // cost + 1
        if exits and loop.unroll is None:
            limit = min(limit, _MAX_NESTED_EXITS // len(exits) + 1)
        if loop.unroll is not None:  # Leave room for the pragmas within, which do more good.
            limit = min(limit, _ON_REQUEST // (cost + _requested_growth(loop.body)) + 1)
        if loop.unroll:
            limit = min(limit, loop.unroll + 1)
        rounds = count_rounds(loop, self.copies, min(limit, _MAX_ROUNDS + 1))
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
        if any(loops(loop.body)):
            return 0
        # The more of a round's work folds away, the more code that is worth.
        whole = size(loop.body)
        return _SMALL * whole // max(whole - len(counted), whole // _MOST_FOLDING, 1)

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

    def unroll_partly(self, loop: Loop, factor: int) -> None:
        """A counted loop tests once for all copies, and leaves the rest to a loop as it was."""
        self.hard_budget -= factor * size(loop.body)
        rounds = count_rounds(loop, self.copies, _ON_REQUEST)
        is_even = rounds is not None and (rounds - 1) % factor == 0 and len(loop.breaks) == 1
        args = self.values(loop.args)
        # Lanes with few rounds left would skip the batches, and meet the others in another round.
        counter = (
            None if is_even or is_convergent(loop.body, self.subroutines) else counter_of(loop)
        )
        if counter:
            build = partial(self._whole_batches, loop, factor, counter)
            args = self.builder.loop(
                args, build, [each.type for each in loop.params], 1, loop.params
            )
            factor = 1
        build = partial(self._repeat, loop, factor, exits=1 if is_even else factor)
        self.rebuild(replace(loop, unroll=1), loop.params, args, build)

    def _repeat(self, loop: Loop, factor: int, params: Values, exits: int) -> Values:
        """Only the first `exits` copies of the body keep their breaks."""
        for copy in range(factor):
            self.define(loop.params, params)
            for statement in loop.body.statements:
                if copy < exits or not isinstance(statement, Break):
                    self.statement(statement)
            params = self.values(loop.body.yields)
        return params

    def _whole_batches(self, loop: Loop, factor: int, counter: Counter, params: Values) -> Values:
        self.define(loop.params, params)
        for statement in takewhile(lambda each: not isinstance(each, Break), loop.body.statements):
            self.statement(statement)
        b, (value, bound) = self.builder, self.values((counter.value, counter.bound))
        step = self.value(counter.step)
        may_wrap = b.uge(step, (1 << 31) // factor)
        is_short = b.bor(may_wrap, b.uge(b.imul(step, factor - 1), b.isub(bound, value)))
        b.break_if(b.bor(self.value(counter.test), is_short), params)
        return self._repeat(loop, factor, params, exits=0)
