"""A slice of a wave's lanes as the code generator holds it, and ways to rearrange its vectors."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.load_groups import LoadGroup
from gpukern.emulator.engines.native.state import NARROWEST, Frame, Record
from gpukern.emulator.engines.native.writer import Pointer, Wire
from gpukern.emulator.lanes.ir import Access, Type


@dataclass
class Slice:
    """The lanes that the code being written works on. With a width of `SCALAR`, the wave does."""

    frame: Frame
    task: Record
    wave: Record
    width: int
    first: Wire
    """The number of its first lane, as a U64."""
    patterns: dict[tuple[str, str, int], Wire] = field(default_factory=dict)
    """Whether offsets, under a mask, follow a stride."""
    scatters: dict[tuple[str, str, int], Scatter] = field(default_factory=dict)
    """The latest gather for such offsets."""
    words: dict[str, Wire] = field(default_factory=dict)
    """The results of `ones`, by the name of its argument."""
    starts: dict[LoadGroup, Pointer] = field(default_factory=dict)
    """Where the first load of each load group reads."""

    quads: dict[tuple[LoadGroup, int], list[Wire]] = field(default_factory=dict)
    """The four words of each lane that a load group has read from some distance on."""

    @property
    def all_lanes(self) -> int:
        return (1 << max(1, self.width)) - 1

    def ramp(self, start: Wire, stride: int) -> Wire:
        if not stride:
            return start
        return start + start.code.vector(start.type, [stride * n for n in range(self.width)])

    def lanes(self, bits: Wire) -> Wire:
        """Each lane's bit. Hosts without mask registers do best with a test of whole words."""
        own = bits.code.vector(Type.U32, [1 << lane for lane in range(self.width)])
        return (own & bits.to(Type.U32)) == own

    def ones(self, bits: Wire) -> Wire:
        """A U32 of ones in each lane that is on. Unlike a BOOL, LLVM works it out only once."""
        if bits.name not in self.words:
            to_top = bits.code.vector(Type.I32, [31 - lane for lane in range(self.width)])
            self.words[bits.name] = (bits.to(Type.I32) << to_top >> 31).view(Type.U32)
        return self.words[bits.name]


@dataclass(frozen=True)
class Scatter:
    """Places in a window that follow no pattern."""

    access: Access
    shift: Wire
    """From the access's offsets to the places."""
    places: Wire

    @cached_property
    def highest(self) -> Wire:
        """A vector with the greatest of them in it."""
        return _folded(self.places, lambda a, b: a.intrinsic("umax", b))

    @cached_property
    def is_aligned(self) -> Wire:
        return (_folded(self.places, operator.or_) & self.access.element.size - 1).is_all_zero()

    @cached_property
    def pairs(self) -> list[Wire]:
        return pairs_of(self.places)

    def may_serve(self, other: Access) -> bool:
        """Whether `other` is to another array with elements as large, and so may share places."""
        return (
            other.intended != self.access.intended
            and other.space is self.access.space is not Space.PRIVATE
            and other.element.size == self.access.element.size
        )

    def fits(self, room: Wire) -> Wire:
        return (self.highest.intrinsic("umax", room - 1) ^ room - 1).is_all_zero() & (room != 0)


def pairs_of(words: Wire) -> list[Wire]:
    """A lane is slow to take out of a vector, so they come two to a U64."""
    paired = words.paired()
    return [paired.lane(number).opaque() for number in range(paired.lanes)]


def pointers(host: Pointer, pairs: list[Wire]) -> list[Pointer]:
    return [host + half for pair in pairs for half in (pair & 0xFFFF_FFFF, pair >> 32)]


def _folded(vector: Wire, combine: Callable[[Wire, Wire], Wire]) -> Wire:
    """The vector's two halves combined, if it is wider than the narrowest slice."""
    half = vector.lanes // 2
    if half < NARROWEST:
        return vector
    return combine(vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))


def joined(vectors: list[Wire]) -> Wire:
    """End to end. They are all as long, and a power of two in number."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [left.shuffle(range(2 * left.lanes), right) for left, right in pairs]
    return vectors[0]


def _transposed_by_fours(vectors: list[Wire]) -> list[Wire]:
    """Of four vectors, each square of four lanes by itself. Hosts shuffle best within 128 bits."""
    width = vectors[0].lanes

    def mixed(a: Wire, b: Wire, *picks: int) -> Wire:
        own = [pick if pick < 4 else pick - 4 + width for pick in picks]
        return a.shuffle([start + pick for start in range(0, width, 4) for pick in own], b)

    a, b, c, d = vectors
    lows, highs = ([mixed(a, b, *n), mixed(c, d, *n)] for n in ((0, 4, 1, 5), (2, 6, 3, 7)))
    return [mixed(x, y, *n) for x, y in (lows, highs) for n in ((0, 1, 4, 5), (2, 3, 6, 7))]


def columns_of_quads(quads: list[Wire]) -> list[Wire]:
    """Takes four elements of each lane."""
    return _transposed_by_fours([joined(quads[first::4]) for first in range(4)])


def quads_of_columns(columns: list[Wire]) -> list[Wire]:
    rows = _transposed_by_fours(columns)
    starts = range(0, columns[0].lanes, 4)
    return [row.shuffle(range(start, start + 4)) for start in starts for row in rows]


def columns(rows: Wire, count: int) -> list[Wire]:
    return [rows.shuffle(range(part, rows.lanes, count)) for part in range(count)]


def interleaved(columns: list[Wire]) -> Wire:
    count, width = len(columns), columns[0].lanes
    padding = columns[:1] * ((1 << (count - 1).bit_length()) - count)
    order = [part * width + lane for lane in range(width) for part in range(count)]
    return joined(columns + padding).shuffle(order)
