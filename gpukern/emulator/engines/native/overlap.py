"""Tells whether two accesses of a wave could meet in memory, so that their order matters."""

from __future__ import annotations

from collections.abc import Callable

from gpukern.core.binary import Space, Variable
from gpukern.emulator.engines.native.strides import Strides
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import root_and_constant

_STEEPEST = 1 << 16
"""A stride with which a wave's addresses cannot wrap onto each other."""


def address_parts(statement: ir.MemoryStatement) -> tuple[tuple[ir.Value | None, ...], int]:
    """The values and the constant that add up to the address."""
    roots, constants = zip(*map(root_and_constant, statement.args[1:3]), strict=True)
    return roots, sum(constants)


def signed(word: int) -> int:
    return (word + 2**31) % 2**32 - 2**31


class Overlap:
    def __init__(
        self, function: ir.Function, has_aliases: bool, wave_strides: Callable[[], Strides]
    ) -> None:
        """`wave_strides` gives the strides that hold along a whole wave."""
        self._function, self._has_aliases, self._wave_strides = function, has_aliases, wave_strides

    def matters(self, a: ir.MemoryStatement, b: ir.MemoryStatement) -> bool:
        """Whether all lanes must be done with `a` before any does `b`."""
        space = a.access.space
        if space is Space.PRIVATE or (space, a.access.is_shadow) != _memory_of(b):
            return False
        if isinstance(a, ir.Load) and isinstance(b, ir.Load):
            return False
        if space is Space.GLOBAL and self._function.can_poll:  # Other groups see the order.
            return True
        return not (self._are_apart(a.access, b.access) or self._keep_to_their_lanes(a, b))

    def may_meet(self, a: ir.MemoryStatement, b: ir.MemoryStatement) -> bool:
        """Whether they could touch the same bytes, even if only within one lane."""
        return _memory_of(a) == _memory_of(b) and not self._are_apart(a.access, b.access)

    def _are_apart(self, a: ir.Access, b: ir.Access) -> bool:
        first, second = _array_of(a), _array_of(b)
        if first is None or second is None or first == second:
            return False
        if isinstance(first, Variable) and isinstance(second, Variable):
            low, high = sorted((first, second), key=lambda each: each.address)
            return low.address + low.size <= high.address
        return isinstance(first, int) and isinstance(second, int) and not self._may_alias(a)

    def _may_alias(self, access: ir.Access) -> bool:
        return access.space is Space.GLOBAL and self._has_aliases

    def _keep_to_their_lanes(self, a: ir.MemoryStatement, b: ir.MemoryStatement) -> bool:
        """Whether no lane's bytes in `b` are another lane's in `a`."""
        (roots, start), (other_roots, other_start) = address_parts(a), address_parts(b)
        if roots != other_roots or not a.args[2].varying:
            return False
        stride, distance = self._wave_strides().get(a.args[2]), signed(other_start - start)
        if not stride or abs(stride) >= _STEEPEST:
            return False
        a_bytes, b_bytes = (each.access.element.size * each.access.count for each in (a, b))
        size = self._function.wave_size
        lanes = (lane for lane in range(1 - size, size) if lane)
        return not any(-b_bytes < distance + stride * lane < a_bytes for lane in lanes)


def _memory_of(statement: ir.MemoryStatement) -> tuple[Space, bool]:
    return statement.access.space, statement.access.is_shadow


def _array_of(access: ir.Access) -> int | Variable | None:
    """The only one that the access can touch without a fault."""
    is_elsewhere = (
        isinstance(access.intended, Variable) and access.intended.space is not access.space
    )
    return None if is_elsewhere else access.intended
