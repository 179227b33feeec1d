"""Gathers a segment's loads that lie at fixed distances from each other, to check them once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.overlap import Overlap, address_parts, signed
from gpukern.emulator.engines.native.state import BOUNCE_BYTES, Reach
from gpukern.emulator.engines.native.strides import Strides
from gpukern.emulator.lanes import ir

QUAD = 16
"""The bytes of a `float4`."""
_DENSE = 4
"""Up to this many elements from lane to lane, it pays to load all and drop those between."""


def is_dense(access: ir.Access, stride: int) -> bool:
    return access.count <= stride // access.element.size <= max(_DENSE, access.count)


def span(access: ir.Access, stride: int, width: int) -> int:
    """The bytes that the short cut for a slice's load may read."""
    if is_dense(access, stride):
        return stride * width
    return stride * max(0, width - 1) + access.count * access.element.size


@dataclass(eq=False)
class LoadGroup:
    stride: int
    bounce: int
    """The number of the room that stands in for memory when the check fails."""
    distances: dict[ir.Load, int] = field(default_factory=dict)
    """Each load's distance from the first, in bytes."""
    low: int = 0
    high: int = 0
    """The bytes that they span, counted likewise."""

    def admit(self, load: ir.Load, distance: int, width: int) -> bool:
        low = min(self.low, distance)
        high = max(self.high, distance + span(load.access, self.stride, width))
        if high - low > BOUNCE_BYTES or distance % load.access.element.size:
            return False
        self.distances[load], self.low, self.high = distance, low, high
        return True

    def quad_of(self, load: ir.Load) -> int | None:
        """The distance of four words that hold this load and others, if each lane has its own."""
        if self.stride != QUAD or load.access.element.size * 4 != QUAD or len(self.distances) < 2:
            return None
        distance = self.distances[load]
        first = self.low + (distance - self.low) // QUAD * QUAD
        others = (each for each in self.distances.values() if first <= each < first + QUAD)
        is_shared = len(set(others)) > 1
        return first if is_shared and distance - first + 4 * load.access.count <= QUAD else None


def grouped(
    statements: Iterable[ir.Statement],
    proven: Strides,
    overlap: Overlap,
    width: int,
    bounce_buffers: int,
) -> dict[ir.Statement, LoadGroup]:
    found: dict[ir.Statement, LoadGroup] = {}
    latest: dict[object, tuple[LoadGroup, int]] = {}
    made = 0
    for statement in statements:
        if isinstance(
            statement, ir.Store | ir.Atomic
        ):  # A group may read a copy, which is now stale.
            latest = {
                key: each
                for key, each in latest.items()
                if not overlap.may_meet(statement, next(iter(each[0].distances)))
            }
        if not isinstance(statement, ir.Load) or (stride := _stride_of(statement, proven)) is None:
            continue
        roots, constant = address_parts(statement)
        key = (statement.args[0], roots, Reach.of(statement), statement.access.element)
        group, origin = latest.get(key, (None, 0))
        if not (group and group.admit(statement, signed(constant - origin), width)):
            group = LoadGroup(stride, made)
            if made == bounce_buffers or not group.admit(statement, 0, width):
                continue
            latest[key] = group, constant
            made += 1
        found[statement] = group
    return found


def _stride_of(load: ir.Load, proven: Strides) -> int | None:
    offset, access = load.args[2], load.access
    stride = proven.get(offset) if offset.varying else 0
    if stride is None or access.coherent or access.rare or access.space is Space.PRIVATE:
        return None
    return stride if stride >= 0 and stride % access.element.size == 0 else None
