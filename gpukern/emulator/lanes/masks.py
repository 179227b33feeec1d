"""Masked reads and writes that blend only where lanes that are off could be seen.

A masked write is `select(mask, new, old)`. A later read under the same or a narrower mask takes
`new` directly, so that the blend is dead unless the register outlives the mask.
"""

from __future__ import annotations

from gpukern.emulator.lanes.builder import Term, args_of
from gpukern.emulator.lanes.ir import Op, Type, Value


def seen_under(mask: Term, term: Term) -> Term:
    """Something that equals `term` in the lanes of `mask`."""
    value = term.value
    while (blend := args_of(value, Op.SELECT)) and _implies(mask.value, blend[0]):
        value = blend[1]
    return Term(term.builder, value)


def blended(mask: Term, new: Term, old: Term) -> Term:
    value = old.value
    while (blend := args_of(value, Op.SELECT)) and _implies(blend[0], mask.value):
        value = blend[2]
    return mask.builder.compute(Op.SELECT, new.type, mask, new, Term(old.builder, value))


def lanes_under(active: Term, bits: Term) -> Term:
    """Each lane's bit of `bits`, right only in the lanes that have their bit of `active` set."""
    value = bits.value
    while (parts := args_of(value, Op.AND)) and is_subset(active.value, parts[1]):
        value = parts[0]
    if conditions := args_of(value, Op.BALLOT):
        return Term(bits.builder, conditions[0])
    return Term(bits.builder, value).apply(Op.LANES, type=Type.BOOL)


def _implies(narrow: Value, wide: Value) -> bool:
    if narrow is wide:
        return True
    narrow_bits, wide_bits = args_of(narrow, Op.LANES), args_of(wide, Op.LANES)
    return bool(narrow_bits and wide_bits) and is_subset(narrow_bits[0], wide_bits[0])


def is_subset(narrow: Value, wide: Value, depth: int = 4) -> bool:
    if narrow is wide:
        return True
    return depth > 0 and (
        any(is_subset(part, wide, depth - 1) for part in args_of(narrow, Op.AND))
        or any(is_subset(narrow, part, depth - 1) for part in args_of(wide, Op.OR))
    )
