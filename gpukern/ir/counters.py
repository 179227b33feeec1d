"""Finds the parameters of a loop that move in equal steps, and the one that ends the loop."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from gpukern.ir import ops
from gpukern.ir.known_bits import up_to
from gpukern.ir.model import (
    Access,
    Body,
    Const,
    Guard,
    If,
    Invoke,
    Kernel,
    Loop,
    Operation,
    Value,
    walk,
)
from gpukern.ir.numbers import ALL, SIGN, signed

_MAX_STEP = 1 << 28


class Counter(NamedTuple):
    """The loop ends once `value` has reached `bound`, or passed it, as `test` says."""

    test: Value
    value: Value
    bound: Value
    step: Value

    @property
    def top(self) -> int:
        """The largest value that the test takes for positive."""
        return SIGN - 1 if self.test.op in (ops.IGE, ops.ILT) else ALL

    def last(self, bound: int) -> int:
        """The largest value with which a round can run."""
        return bound - (self.test.op in (ops.IGE, ops.UGE))


def values_inside(loop: Loop) -> set[Value]:
    return {*loop.params, *(result for each in walk(loop.body) for result in each.results)}


def steps_of(loop: Loop) -> dict[Value, Value]:
    """Each parameter to which every round adds the same value from outside, with that value."""
    steps = {
        param: following.args[following.args[0] is param]
        for param, following in zip(loop.params, loop.body.yields, strict=True)
        if following.op is ops.IADD and param in following.args
    }
    if all(isinstance(step, Const) for step in steps.values()):
        return steps
    inside = values_inside(loop)
    return {param: step for param, step in steps.items() if step not in inside}


def counter_of(loop: Loop) -> Counter | None:
    """The counter of a loop that starts with its only exit, and counts up."""
    head = list(takewhile(lambda each: isinstance(each, Operation | Guard), loop.body.statements))
    if len(loop.breaks) != 1 or loop.body.statements[len(head)] is not loop.breaks[0]:
        return None
    test = loop.breaks[0].condition
    if test.op not in (ops.IGE, ops.UGE, ops.ILT, ops.ULT):
        return None
    value, bound = test.args if test.op in (ops.IGE, ops.UGE) else test.args[::-1]
    varying = set(loop.params)
    for each in head:
        varying.update(() if varying.isdisjoint(each.args) else each.results)
    step = steps_of(loop).get(value)
    if bound in varying or step is None or (isinstance(step, Const) and step.bits > _MAX_STEP):
        return None
    return Counter(test, value, bound, step)


def with_counted_bits(loop: Loop, starts: list[Value], params: Sequence[Value]) -> list[Value]:
    """Values like `params`, less the bits that their steps cannot set from these first values."""
    counter, firsts = counter_of(loop), dict(zip(loop.params, starts, strict=True))
    found = {}
    for param, step in steps_of(loop).items():
        first, most = firsts[param].bits, ALL
        if counter and counter.value is param:
            final = max(first, counter.last(min(counter.bound.bits, counter.top)) + step.bits)
            most = final if final <= counter.top else ALL  # Otherwise the counter may wrap.
        found[param] = up_to(most, (first | step.bits) & -(first | step.bits))
    return [Value(each.type, each.bits & found.get(each, each.bits)) for each in params]


def least_rounds(loop: Loop, outside: Mapping[Value, Value]) -> int:
    """How many rounds the loop surely makes, given the copies of the values from outside it."""
    if not (counter := counter_of(loop)):
        return 0
    given = loop.args[loop.params.index(counter.value)], counter.bound, counter.step
    first, bound, step = values = [outside.get(each, each) for each in given]
    if not all(isinstance(each, Const) and each.bits <= counter.top for each in values):
        return 0
    return (counter.last(bound.bits) - first.bits) // max(step.bits, 1)


def addresses_updated_in_place(kernel: Kernel) -> set[Value]:
    """The addresses at which a loop loads and then stores, and which no later round comes back to.

    Another work-item's round that did would be a race, but plain IL may count on its lanes' order.
    """
    found: set[Value] = set()
    for loop in () if kernel.signature.plain else _outermost_loops(kernel.body):
        counter, steps = counter_of(loop), steps_of(loop)
        accesses = [each for each in walk(loop.body) if isinstance(each, Access)]
        if not counter or any(isinstance(each, Loop | Invoke) for each in walk(loop.body)):
            continue
        for address, step in steps.items():
            own = [each for each in accesses if each.address is address]
            loads_come_first = own == sorted(own, key=lambda each: each.writes)
            if own and loads_come_first and all(each.is_plain for each in own):
                extent = max(a.offset + a.length for a in own) - min(a.offset for a in own)
                if _least_distance(step, counter.step) >= extent:
                    found.add(address)
    return found


def _outermost_loops(body: Body) -> Iterator[Loop]:
    for each in body.statements:
        if isinstance(each, Loop):
            yield each
        elif isinstance(each, If):
            yield from (loop for arm in each.bodies for loop in _outermost_loops(arm))


def _least_distance(step: Value, counters_step: Value) -> int:
    """The fewest bytes by which an address with this step moves in a round, or 0 if unknown.

    The counter's step is not zero, or the loop would never end.
    """
    if isinstance(step, Const):
        return abs(signed(step.bits))
    is_scaled = step.op is ops.SHL and step.args[0] is counters_step
    return 1 << step.args[1].bits if is_scaled and isinstance(step.args[1], Const) else 0
