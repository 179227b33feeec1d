"""Builds the operations across lanes that a chip has no instructions for from those that it has.

A chip with none at all passes words through LDS, where each work-item has a slot. A wave's lanes
run in lockstep, so that takes no barrier.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from gpukern.core.abi import LANE_SLOTS
from gpukern.core.binary import Space, Variable
from gpukern.core.chips import Chip, round_up
from gpukern.core.diagnostics import CompileError, Location
from gpukern.core.options import Options
from gpukern.ir import groups, ops
from gpukern.ir.builder import Values
from gpukern.ir.combiners import COMBINERS
from gpukern.ir.model import (
    TRUE,
    ZERO,
    Access,
    Across,
    Collective,
    Const,
    Kernel,
    Operation,
    Statement,
    Value,
    walk,
)
from gpukern.ir.patterns import RuleSet
from gpukern.ir.pipeline import Observer, configured, run_pass
from gpukern.ir.rewriter import Rewriter
from gpukern.ir.rules import algebra
from gpukern.ir.uniformity import divergent_values

_LONGEST_SWAP = 31


@dataclass(frozen=True)
class Abilities:
    """What a chip's instructions do across lanes. By default, nothing."""

    wave_size: int
    has_basics: bool = False
    """A lane's number, ballots, broadcasts, swaps, and reductions and scans of single words."""
    has_shuffles: bool = False


def is_across_lanes(statement: Statement) -> bool:
    is_lane = isinstance(statement, Operation) and statement.op is ops.LANE_ID
    return is_lane or isinstance(statement, Collective)


def expand_if_needed(
    kernel: Kernel, chip: Chip, abilities: Abilities, options: Options, observe: Observer
) -> Kernel:
    if not any(map(is_across_lanes, walk(kernel.body))):
        return kernel
    step = configured(expand_collectives, chip=chip, abilities=abilities)
    return run_pass(step, kernel, algebra(options), observe)


def expand_collectives(kernel: Kernel, rules: RuleSet, chip: Chip, abilities: Abilities) -> Kernel:
    expander = _Expander(rules, kernel, abilities)
    kernel, slots = expander.kernel(kernel), expander.slots
    if not expander.users_of_slots:
        return kernel
    end = slots.address + slots.size
    if end > chip.lds_per_group:
        message = f"on {chip.name} this takes {slots.size:,} bytes of LDS, for {end:,} in all"
        hint = f"a group has {chip.lds_per_group:,}; reqd_work_group_size makes it 4 a work-item"
        raise CompileError(message, expander.users_of_slots[0], hint)
    return replace(kernel, variables=(*kernel.variables, slots), lds_bytes=end)


class _Expander(Rewriter):
    def __init__(self, rules: RuleSet, kernel: Kernel, abilities: Abilities) -> None:
        super().__init__(rules)
        self.abilities, self.size = abilities, abilities.wave_size
        self.group_size, self.divergent = kernel.signature.group_size, divergent_values(kernel.body)
        size = 4 * round_up(groups.most_items(self.group_size), self.size)
        self.slots = Variable(LANE_SLOTS, Space.LOCAL, round_up(kernel.lds_bytes, 16), size, 4)
        self.slots_number = len(kernel.variables)
        self.users_of_slots: list[Location | None] = []

    def operation(self, operation: Operation) -> None:
        if operation.op is ops.LANE_ID:
            self.copies[operation] = self._lane()
        else:
            super().operation(operation)

    def collective(self, collective: Collective) -> None:
        kind, args = collective.kind, self.values(collective.args)
        results: Sequence[Value]
        if kind is Across.SHUFFLE:
            results = self._shuffle(args[0], args[1:], collective.args[0] not in self.divergent)
        elif kind is Across.BALLOT:
            results = self._ballot(args[0])
        elif kind is Across.FIRST:
            results = self._first(args) if self.divergent.intersection(collective.args) else args
        elif kind is Across.TILE or (self.abilities.has_basics and len(args) == 1):
            results = self.builder.collective(kind, args, len(collective.results), collective.how)
        else:
            results = self._butterfly(collective, args)
        self.define(collective.results, results)

    def _lane(self) -> Value:
        b = self.builder
        if self.abilities.has_basics:
            return b.lane_id(self.size - 1)
        return b.iand(groups.item_number(b, self.group_size), self.size - 1)

    def _in_slot(self, lane: Value, data: Values = (), count: int = 0, atomic: str = "") -> Values:
        """An access to the slot of a lane of this wave."""
        b = self.builder
        self.users_of_slots.append(b.origin.location)
        item = b.iadd(b.iand(groups.item_number(b, self.group_size), -self.size), lane)
        address = b.iadd(b.variable(self.slots_number), b.shl(item, 2))
        targets = frozenset([self.slots])
        like = Access(Space.LOCAL, (address,), atomic=atomic, volatile=True, targets=targets)
        return b.access(like, [address, *data], count)

    def _shuffle(self, lane: Value, words: Values, is_uniform: bool = False) -> Values:
        b, can = self.builder, self.abilities
        if can.has_basics and is_uniform:
            return b.collective(Across.BROADCAST, [lane, *words], len(words))
        if can.has_basics and (flipped := _flipped_bits(lane)):
            return b.collective(Across.SWAP, [flipped, *words], len(words))
        if can.has_shuffles:
            return b.collective(Across.SHUFFLE, [lane, *words], len(words))
        found: list[Value] = []
        for word in words:
            self._in_slot(self._lane(), [word])
            found += self._in_slot(lane, count=1)
        return found

    def _ballot(self, holds: Value) -> Values:
        b, words = self.builder, self.size // 32
        if self.abilities.has_basics:
            return b.collective(Across.BALLOT, [holds], words)
        lane = self._lane()
        self._in_slot(ZERO, [ZERO] * words)
        self._in_slot(b.ushr(lane, 5), [b.shl(b.select(holds, 1, 0), lane)], atomic="or")
        return self._in_slot(ZERO, count=words)

    def _first(self, words: Values) -> Values:
        b = self.builder
        if self.abilities.has_basics:
            return b.collective(Across.FIRST, words, len(words))
        firsts = (b.ior(b.ctz(word), 32 * n) for n, word in enumerate(self._ballot(TRUE)))
        return self._shuffle(b.iand(reduce(b.umin, firsts), self.size - 1), words)

    def _butterfly(self, collective: Collective, words: Values) -> Values:
        """At each step two neighbouring blocks of lanes exchange their totals, and become one.

        All of a block's lanes that are on hold its total, so the first of them gives it.
        """
        b, combiner, lane = self.builder, COMBINERS[collective.how], self._lane()
        is_exclusive = collective.kind is Across.EXCLUSIVE_SCAN
        total, prefix = words, combiner.constant(combiner.identity) if is_exclusive else words
        neutral, on = combiner.constant(combiner.neutral), self._ballot(TRUE)

        def chosen(condition: Value, x: Values, y: Values) -> Values:
            return [b.select(condition, *pair) for pair in zip(x, y, strict=True)]

        for width in (1 << n for n in range(self.size.bit_length() - 1)):
            start = b.iand(b.ixor(lane, width), -width)
            givers = b.ushr(b.select(b.ult(start, 32), on[0], on[-1]), start)
            givers = b.iand(givers, (1 << width) - 1)
            giver = b.iand(b.iadd(start, b.ctz(givers)), self.size - 1)
            theirs = chosen(b.ine(givers, 0), self._shuffle(giver, total), neutral)
            prefix = chosen(b.ult(start, lane), combiner.apply(b, theirs, prefix), prefix)
            total = combiner.apply(b, total, theirs)
        if collective.kind is not Across.REDUCE:
            return prefix
        return self._first(total) if self.abilities.has_basics else total  # Scalar registers.


def _flipped_bits(lane: Value) -> Value | None:
    """The constant, if this is the lane's own number with those bits flipped."""
    if lane.op is not ops.OPS["ixor"] or lane.args[0].op is not ops.LANE_ID:
        return None
    flipped = lane.args[1]
    return flipped if isinstance(flipped, Const) and flipped.bits <= _LONGEST_SWAP else None
