"""Finds the accesses to LDS that one `ds_read2` or `ds_write2` can make together."""

from __future__ import annotations

from gpukern.core.binary import Space
from gpukern.ir.model import Access, Body, Guard, Operation

PAIR_OFFSETS = 1 << 8
"""How many of its elements such an instruction reaches from its address."""
_WINDOW = 8
"""How many accesses back a partner may be. Further, the early words would tie up registers."""


def lds_alignment(access: Access) -> int:
    """In bytes, as far as the address's known bits show it, and at most 16."""
    bits = access.address.bits | access.offset | 16
    return bits & -bits


def find_pairs(body: Body) -> dict[Access, tuple[Access, ...]]:
    """For each access of a pair, what to emit in its place.

    Two loads go where the first one is, and two stores where the second one is.
    """
    found: dict[Access, tuple[Access, ...]] = {}
    recent: list[Access] = []
    for each in body.statements:
        if isinstance(each, Access) and each.space is Space.LOCAL:
            # Lanes see each other's stores at once, so only loads may change places.
            if each.writes or (recent and recent[-1].writes):
                recent = recent[-1:] if each.writes else []
            first = next((other for other in recent if _are_a_pair(other, each)), None)
            if first is None:
                recent = [*recent[1 - _WINDOW :], each]
                continue
            recent.remove(first)
            found[first], found[each] = ((), (first, each)) if each.writes else ((first, each), ())
        elif not isinstance(each, Operation | Guard):
            recent = recent if isinstance(each, Access) and each.is_plain else []
            for inner in each.bodies:
                found |= find_pairs(inner)
    return found


def _are_a_pair(a: Access, b: Access) -> bool:
    """Both must be of one source line, so that a fault still names the right line."""
    if not all(each.is_plain and each.size >= 4 for each in (a, b)):
        return False
    is_aligned = a.length <= min(8, lds_alignment(a), lds_alignment(b))
    is_near = 0 < abs(a.offset - b.offset) < a.length * PAIR_OFFSETS
    return is_aligned and is_near and _kind(a) == _kind(b)


def _kind(access: Access) -> tuple[object, ...]:
    line = access.origin.location.line if access.origin.location else 0
    return access.address, access.targets, access.resource, access.length, access.writes, line
