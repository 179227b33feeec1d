"""Drops a load whose value is at hand: it was loaded or stored before, and nothing changed it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from gpukern.core.binary import Space
from gpukern.ir.aliasing import clobbers
from gpukern.ir.model import Access, Define, Fence, If, Invoke, Kernel, Loop, Statement, Value, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_MAX_REMEMBERED = 64
"""Each store is checked against all that is remembered, and reuse from afar costs registers."""

_Key = tuple[Space, int | None, Value, int, int, bool]


def forward_loads(kernel: Kernel, rules: RuleSet) -> Kernel:
    seen: set[_Key] = set()
    for access in (each for each in walk(kernel.body) if isinstance(each, Access)):
        if not access.writes and seen.issuperset(_keys(access)):
            return _Forwarder(rules, kernel).kernel(kernel)
        seen.update(_keys(access))
    return kernel


def _keys(access: Access) -> list[_Key]:
    return [
        (access.space, access.resource, access.address, offset, access.size, access.signed)
        for offset in range(access.offset, access.offset + access.length, access.size)
    ]


class _Forwarder(Rewriter):
    def __init__(self, rules: RuleSet, kernel: Kernel) -> None:
        super().__init__(rules)
        self.signature = kernel.signature
        self.at_hand: dict[_Key, tuple[Value, Access]] = {}

    def _forget(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if isinstance(statement, Invoke):
                self.at_hand = {}
            elif isinstance(statement, Fence) or (
                isinstance(statement, Access) and statement.writes
            ):
                self.at_hand = {
                    key: (value, source)
                    for key, (value, source) in self.at_hand.items()
                    if not clobbers(self.signature, statement, source)
                }

    def _remember(self, access: Access, values: Iterable[Value]) -> None:
        for key, value in zip(_keys(access), values, strict=True):
            self.at_hand[key] = (value, access)
        while len(self.at_hand) > _MAX_REMEMBERED:
            del self.at_hand[next(iter(self.at_hand))]

    def access(self, access: Access) -> None:
        copy = replace(access, args=tuple(self.values(access.args)))
        is_plain_load = access.is_plain and not access.writes
        if is_plain_load and all(key in self.at_hand for key in _keys(copy)):
            self.define(access.results, [self.at_hand[key][0] for key in _keys(copy)])
            return
        super().access(access)
        self._forget([copy])
        if is_plain_load:
            self._remember(copy, self.values(access.results))
        elif access.is_plain and access.size == 4 and not self._may_be_contested(access):
            self._remember(copy, copy.data)

    def _may_be_contested(self, store: Access) -> bool:
        """Lanes may store to one word of LDS to see which wins. Plain IL has no `volatile`."""
        return store.space is Space.LOCAL and self.signature.plain

    def fence(self, fence: Fence) -> None:
        super().fence(fence)
        self._forget([fence])

    def subroutine(self, define: Define) -> None:
        super().subroutine(define)
        self.at_hand = {}

    def invoke(self, invoke: Invoke) -> None:
        super().invoke(invoke)
        self._forget([invoke])

    def branch(self, branch: If) -> None:
        before = self.at_hand

        def arm(number: int) -> list[Value]:
            self.at_hand = dict(before)
            return self.body(branch.bodies[number])

        results = self.builder.if_(self.value(branch.condition), lambda: arm(0), lambda: arm(1))
        self.define(branch.results, results)
        self.at_hand = before
        self._forget(each for body in branch.bodies for each in walk(body))

    def loop(self, loop: Loop) -> None:
        # Nothing is carried in: a loop that only reads may be waiting for another wave's store.
        before, self.at_hand = self.at_hand, {}
        super().loop(loop)
        self.at_hand = before
        self._forget(walk(loop.body))
