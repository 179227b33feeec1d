"""Keeps an index into registers inside the array that it is meant for."""

from __future__ import annotations

from gpukern.core.binary import IndexedColumn, Space
from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Type
from gpukern.emulator.places import Place, trap_if_any

_FAR = 1 << 26
"""Further than this, a row's offset in bytes could wrap back into the array."""


def check_row(
    column: IndexedColumn, row: Term, lanes: Term, instruction: int, writes: bool
) -> None:
    """Only a lane that is out of bounds goes to memory, so it faults in the words of scratch."""
    trap_if_any(
        lanes & (row + _FAR >= 2 * _FAR),
        f"indexes '{column.array.name}' far out of bounds",
        instruction,
    )
    offset = row * column.stride
    base = row.like(column.array.address + column.offset)
    is_outside = lanes & (row >= column.rows)
    place = Place(Space.PRIVATE, is_outside, base, offset, instruction, column.array, rare=True)
    if writes:
        place.store([row.like(0)], Type.U8)
    else:
        place.load(Type.U8)
