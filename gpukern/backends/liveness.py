"""Where each virtual register holds a value that is still needed.

Operation number n reads at position 2n and writes at 2n + 1, so that a result can take the register
of an operand that dies there.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence

from gpukern.backends.machine import Block, Op, Word

Range = tuple[int, int]
"""From the first position up to, but not including, the second."""


def live_out(blocks: Sequence[Block[Op]]) -> dict[Block[Op], set[Word]]:
    read: dict[Block[Op], set[Word]] = {}
    written: dict[Block[Op], set[Word]] = {}
    for block in blocks:
        read[block], written[block] = set(), set()
        for op in reversed(block.ops):
            read[block].difference_update(op.defs)
            read[block].update(op.uses)
            written[block].update(op.defs)
    result: dict[Block[Op], set[Word]] = {block: set() for block in blocks}
    for per_lane in (True, False):
        entry = {b: {word for word in read[b] if word.file.per_lane is per_lane} for b in blocks}
        has_grown = True
        while has_grown:
            has_grown = False
            for block in reversed(blocks):
                successors = block.lane_successors if per_lane else block.wave_successors
                new = set().union(*(entry[each] for each in successors)) - result[block]
                result[block] |= new
                entry[block] |= new - written[block]
                has_grown |= bool(new)
    return result


def live_ranges(blocks: Sequence[Block[Op]]) -> dict[Word, list[Range]]:
    """Each word's ranges, in order. The words come in the order of their first appearance."""
    ranges: dict[Word, list[Range]] = {
        word: [] for block in blocks for op in block.ops for word in (*op.uses, *op.defs)
    }
    exits = live_out(blocks)
    position = 2 * sum(len(block.ops) for block in blocks)
    for block in reversed(blocks):
        ends = dict.fromkeys(exits[block], position)
        for op in reversed(block.ops):
            position -= 2
            for word in op.defs:
                _prepend(ranges[word], position + 1, ends.pop(word, position + 2))
            for word in op.uses:
                ends.setdefault(word, position + 1)
        for word, end in ends.items():
            _prepend(ranges[word], position, end)
    for word, each in ranges.items():
        each.reverse()
        if each and each[0][0] == 0 and not word.span.is_input:
            raise AssertionError("a register is read before it is written")
    return ranges


def _prepend(backwards: list[Range], start: int, end: int) -> None:
    if backwards and backwards[-1][0] == end:
        backwards[-1] = (start, backwards[-1][1])
    elif start < end:
        backwards.append((start, end))


class Timeline:
    """Ranges that do not overlap: when one register, real or virtual, is taken."""

    __slots__ = ("_bounds",)

    def __init__(self, ranges: Sequence[Range] = ()) -> None:
        self._bounds = [bound for each in ranges for bound in each]

    def __len__(self) -> int:
        return len(self._bounds) // 2

    @property
    def ranges(self) -> list[Range]:
        return list(zip(self._bounds[::2], self._bounds[1::2], strict=True))

    def is_free(self, ranges: Sequence[Range]) -> bool:
        bounds = self._bounds
        for start, end in ranges:
            at = bisect_right(bounds, start)
            if at & 1 or (at < len(bounds) and bounds[at] < end):
                return False
        return True

    def take(self, ranges: Sequence[Range]) -> None:
        bounds = self._bounds
        for each in ranges:
            at = bisect_right(bounds, each[0])
            bounds[at:at] = each
