"""Joins loads, or stores, of neighbouring words into one wider access.

Only those of one source line are joined, so that a fault still names the right line.
"""

from __future__ import annotations

from dataclasses import replace

from gpukern.core.binary import Space
from gpukern.core.signature import Signature
from gpukern.ir.aliasing import must_keep_order
from gpukern.ir.model import Access, Body, Guard, Kernel, Operation, Statement, with_bodies
from gpukern.ir.patterns import RuleSet

_WINDOW = 8
"""How many accesses back a partner may be. Further, the early words would tie up registers."""
_WIDEST = {Space.GLOBAL: 16, Space.LOCAL: 8, Space.PRIVATE: 4}


def combine(kernel: Kernel, rules: RuleSet) -> Kernel:
    return replace(kernel, body=_combine_in(kernel.body, kernel.signature))


def _combine_in(body: Body, signature: Signature) -> Body:
    statements: list[Statement | None] = []
    recent: dict[int, Access] = {}  # The latest accesses, by their positions.
    for statement in body.statements:
        if not isinstance(statement, Access | Operation | Guard):
            recent.clear()
            statement = with_bodies(statement, lambda inner: _combine_in(inner, signature))
        elif isinstance(statement, Access):
            at = _find_partner(statement, recent, signature)
            if at is not None and not statement.writes:  # A load joins the earlier one.
                statements[at] = recent[at] = _joined(recent[at], statement)
                continue
            if at is not None:  # A store waits for the later one's data.
                statements[at], statement = None, _joined(recent.pop(at), statement)
            recent[len(statements)] = statement
            if len(recent) > _WINDOW:
                del recent[next(iter(recent))]
        statements.append(statement)
    return Body([each for each in statements if each], body.yields)


def _find_partner(access: Access, recent: dict[int, Access], signature: Signature) -> int | None:
    passed: list[Access] = []
    for position, earlier in reversed(recent.items()):
        if _are_neighbours(earlier, access):
            mover = earlier if access.writes else access
            is_blocked = any(must_keep_order(signature, each, mover) for each in passed)
            return None if is_blocked else position
        passed.append(earlier)
    return None


def _are_neighbours(a: Access, b: Access) -> bool:
    if not all(each.is_plain and each.size >= 4 for each in (a, b)):
        return False
    is_adjacent = b.offset - a.offset in (a.length, -b.length)
    return is_adjacent and a.length + b.length <= _WIDEST[a.space] and _kind(a) == _kind(b)


def _kind(access: Access) -> tuple[object, ...]:
    line = access.origin.location.line if access.origin.location else 0
    place = access.space, access.resource, access.targets, access.promise, access.address
    return *place, access.writes, line


def _joined(a: Access, b: Access) -> Access:
    low, high = (a, b) if a.offset < b.offset else (b, a)
    return replace(low, args=low.args + high.data, results=low.results + high.results)
