"""Takes a load out of a loop if its address is the same in every round.

Either nothing in the loop changes what it reads, or the round before has stored that, as in
`sum[i] += ...`. Such stores stay, since other loads of the loop may need them.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from gpukern.core.binary import Space
from gpukern.core.signature import Signature
from gpukern.ir.aliasing import clobbers
from gpukern.ir.builder import Values
from gpukern.ir.counters import steps_of, values_inside
from gpukern.ir.model import (
    Access,
    Break,
    Collective,
    Fence,
    Guard,
    Invoke,
    Kernel,
    Loop,
    Operation,
    Statement,
    Value,
    const,
    loops,
    walk,
)
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_MOST_WORDS = 16
"""Each takes a register for the whole loop."""


def carry_loads(kernel: Kernel, rules: RuleSet) -> Kernel:
    signature = kernel.signature
    pairs = {loop: found for loop in loops(kernel.body) if (found := _carried(loop, signature))}
    return _Carrier(rules, pairs).kernel(kernel) if pairs else kernel


def _carried(loop: Loop, signature: Signature) -> dict[Access, Access | None]:
    """Each load to take out, with the store that leaves its next value, if one does.

    The test at the loop's top must say whether the load happens at all. That test must also count
    the rounds, since a loop that does not may be waiting for another wave's store.
    """
    _, test, rest = _parts(loop)
    if not isinstance(test, Break) or steps_of(loop).keys().isdisjoint(test.condition.args):
        return {}
    inside = list(walk(loop.body))
    accesses = [each for each in inside if isinstance(each, Access)]
    may_synchronise = any(isinstance(each, Fence | Invoke | Collective) for each in inside)
    if may_synchronise or not all(each.is_plain for each in accesses):
        return {}
    varying, found = values_inside(loop), dict[Access, Access | None]()
    surely_run = list(takewhile(lambda each: not isinstance(each, Break | Loop), rest))
    for load in (each for each in surely_run if isinstance(each, Access) and not each.writes):
        # Plain IL has no `volatile`, and its lanes may hand each other words through LDS.
        is_shared = load.space is Space.LOCAL and signature.plain
        if load.space is Space.PRIVATE or is_shared or load.address in varying:
            continue
        writers = [each for each in accesses if clobbers(signature, each, load)]
        if not writers:
            found[load] = None
        elif accesses.index(writers[0]) > accesses.index(load) and _leaves(writers[-1], load, rest):
            found[load] = writers[-1]
        if sum(len(each.results) for each in found) >= _MOST_WORDS:
            break
    return found


def _parts(loop: Loop) -> tuple[list[Statement], Statement | None, Sequence[Statement]]:
    """The arithmetic at the top, the statement after it, and the rest."""
    statements = loop.body.statements
    top = list(takewhile(lambda each: isinstance(each, Operation), statements))
    return top, next(iter(statements[len(top) :]), None), statements[len(top) + 1 :]


def _leaves(store: Access, load: Access, always_run: Sequence[Statement]) -> bool:
    """Whether every round that ends has stored just what the load reads."""
    places = {(a.space, a.resource, a.address, a.offset, a.length, a.size) for a in (load, store)}
    return len(places) == 1 and load.size == 4 and store in always_run


class _Carrier(Rewriter):
    def __init__(self, rules: RuleSet, pairs: dict[Loop, dict[Access, Access | None]]) -> None:
        super().__init__(rules)
        self.pairs = pairs

    def loop(self, loop: Loop) -> None:
        pairs = self.pairs.get(loop)
        if not pairs:
            return super().loop(loop)
        loaded = [value for load in pairs for value in load.results]
        columns = (store.data if store else load.results for load, store in pairs.items())
        stored = [value for column in columns for value in column]
        inside, last = values_inside(loop), list(pairs)[-1]

        def first_loads() -> list[Value]:
            for statement in _parts(loop)[2]:  # A guard may check the load's index.
                is_guard = isinstance(statement, Guard) and inside.isdisjoint(statement.args)
                if is_guard or statement in pairs:
                    self.statement(statement)
                if statement is last:
                    break
            return self.values(loaded)

        def build(params: Values) -> Values:
            self.define([*loop.params, *loaded], params)
            for statement in loop.body.statements:
                if statement not in pairs:
                    self.statement(statement)
            return self.values([*loop.body.yields, *stored])

        self.define(loop.params, self.values(loop.args))
        for statement in _parts(loop)[0]:
            self.statement(statement)
        is_skipped = self.value(loop.breaks[0].condition)
        firsts = self.builder.if_(is_skipped, lambda: [const(0)] * len(loaded), first_loads)
        self.locate(loop)
        return self.rebuild(loop, loop.params, [*self.values(loop.args), *firsts], build)
