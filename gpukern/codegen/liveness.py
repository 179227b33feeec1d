"""Where each virtual register holds a value that is still needed.

Operation number n reads at position 2n and writes at 2n + 1, so that a result can take the register
of an operand that dies there.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Generic

from gpukern.codegen.machine import Block, Op, Routine, Word, all_ops

Range = tuple[int, int]
"""From the first position up to, but not including, the second."""


class _Calls(Generic[Op]):
    """How words pass into subroutines, out of them, and around them."""

    def __init__(self, blocks: Sequence[Block[Op]]) -> None:
        self.returns: dict[Routine[Op], list[Block[Op]]] = defaultdict(list)
        for block in blocks:
            if block.callee:
                self.returns[block.callee] += block.wave_successors
        self.ending_in = {routine.blocks[-1]: routine for routine in self.returns}
        self.reached: dict[Routine[Op], set[Routine[Op]]] = {}
        self.written: dict[Routine[Op], set[Word]] = {}
        for block in reversed(blocks):
            if routine := self.ending_in.get(block):
                callees = {each.callee for each in routine.blocks if each.callee}
                own = {word for op in all_ops(routine.blocks) for word in op.defs}
                self.reached[routine] = {routine}.union(*(self.reached[c] for c in callees))
                self.written[routine] = own.union(*(self.written[c] for c in callees))

    def needed_after(
        self, block: Block[Op], per_lane: bool, entry: Mapping[Block[Op], set[Word]]
    ) -> set[Word]:
        if routine := self.ending_in.get(block):
            wanted = set[Word]().union(*(entry[each] for each in self.returns[routine]))
            return wanted & self.written[routine]
        successors = block.lane_successors if per_lane else block.wave_successors
        needed = set[Word]().union(*(entry[each] for each in successors))
        if block.callee:
            return (needed - self.written[block.callee]) | entry[block.callee.blocks[0]]
        return needed


def live_out(blocks: Sequence[Block[Op]]) -> dict[Block[Op], set[Word]]:
    """Inside a subroutine, this leaves out what its callers hold."""
    return _live_out(blocks, _Calls(blocks))


def _live_out(blocks: Sequence[Block[Op]], calls: _Calls[Op]) -> dict[Block[Op], set[Word]]:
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
                new = calls.needed_after(block, per_lane, entry) - result[block]
                result[block] |= new
                entry[block] |= new - written[block]
                has_grown |= bool(new)
    return result


def live_ranges(blocks: Sequence[Block[Op]]) -> dict[Word, list[Range]]:
    """Each word's ranges, in order. The words come in the order of their first appearance."""
    ranges: dict[Word, list[Range]] = {
        word: [] for block in blocks for op in block.ops for word in (*op.uses, *op.defs)
    }
    calls = _Calls(blocks)
    exits = _live_out(blocks, calls)
    entries: dict[Block[Op], set[Word]] = {}
    extents: dict[Block[Op], Range] = {}
    position = 2 * sum(len(block.ops) for block in blocks)
    for block in reversed(blocks):
        ends = dict.fromkeys(exits[block], position)
        extents[block] = (position - 2 * len(block.ops), position)
        for op in reversed(block.ops):
            position -= 2
            for word in op.defs:
                _prepend(ranges[word], position + 1, ends.pop(word, position + 2))
            for word in op.uses:
                ends.setdefault(word, position + 1)
        for word, end in ends.items():
            _prepend(ranges[word], position, end)
        entries[block] = set(ends)
    if not all(word.span.is_input for word in entries[blocks[0]]):
        raise AssertionError("a register is read before it is written")
    for each in ranges.values():
        each.reverse()
    _hold_during_calls(ranges, calls, entries, extents)
    ranges.update(
        {word: [(0, extents[blocks[-1]][1])] for word in ranges if word.span.is_exclusive}
    )
    return ranges


def with_waiting_lanes(
    blocks: Sequence[Block[Op]], ranges: Mapping[Word, list[Range]]
) -> dict[Word, list[Range]]:
    """The ranges of per-lane words as a whole wave sees them.

    While a wave runs one arm of a branch, the lanes that wait hold their values too. The allocator
    need not count those, since the lanes that run can use their own part of the same register.
    """
    ends = list(accumulate(2 * len(block.ops) for block in blocks))
    starts = {block: end - 2 * len(block.ops) for block, end in zip(blocks, ends, strict=True)}
    waits = [
        (end, starts[successor])
        for block, end in zip(blocks, ends, strict=True)
        for successor in block.lane_successors
        if starts[successor] > end and block.lanes_wait
    ]
    waits_until: dict[int, int] = {}
    for start, end in waits:
        waits_until[end] = min(start, waits_until.get(end, start))
    resumes = sorted(waits_until)
    widened = {}
    for word, each in ranges.items():
        inside = (resumes[bisect_left(resumes, a) : bisect_left(resumes, b)] for a, b in each)
        widened[word] = each + [(waits_until[end], end) for ends in inside for end in ends]
    return widened


def _hold_during_calls(
    ranges: dict[Word, list[Range]],
    calls: _Calls[Op],
    entries: Mapping[Block[Op], set[Word]],
    extents: Mapping[Block[Op], Range],
) -> None:
    """What outlives a call keeps its register through all the code that the call can reach."""
    held: dict[Word, set[Routine[Op]]] = defaultdict(set)
    for routine, returns in calls.returns.items():
        for word in (
            set[Word]().union(*(entries[each] for each in returns)) - calls.written[routine]
        ):
            held[word] |= calls.reached[routine]
    for word, routines in held.items():
        more = [(extents[each.blocks[0]][0], extents[each.blocks[-1]][1]) for each in routines]
        ranges[word] = united(ranges[word] + more)


def united(ranges: list[Range]) -> list[Range]:
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif start < end:
            joined.append((start, end))
    return joined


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
    def start(self) -> int:
        return self._bounds[0]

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
