"""Makes room in a register file by keeping some values elsewhere between their uses."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Protocol

from gpukern.codegen.liveness import Range
from gpukern.codegen.machine import (
    Block,
    MachineOp,
    Op,
    RegisterFile,
    Span,
    Word,
    all_ops,
    glued_runs,
)
from gpukern.core.binary import Origin, Remark
from gpukern.core.diagnostics import CompileError
from gpukern.core.words import counted


class SpillSpace(Protocol[Op]):
    """A family's way to put a word away and get it back. `beside` is the operation served."""

    def save(self, word: Word, home: Word, beside: Op) -> list[Op]: ...

    def restore(self, word: Word, home: Word, beside: Op) -> list[Op]: ...


class ScratchSlots:
    """Gives each spilled word a place in scratch, after the kernel's own variables."""

    def __init__(self, start: int) -> None:
        self._start, self._first = start, Origin()
        self._offsets: dict[Word, int] = {}

    @property
    def end(self) -> int:
        return self._start + 4 * len(self._offsets)

    def offset_of(self, home: Word, beside: MachineOp) -> int:
        self._first = self._first if self._first.location else beside.origin
        return self._offsets.setdefault(home, self.end)

    def remarks(self, max_gprs: int) -> list[Remark]:
        if not self._offsets:
            return []
        size = self.end - self._start
        what = f"{size:,} bytes per work-item are spilled to scratch memory, from here on"
        cause = f"more values are live at once than {max_gprs} registers hold"
        cure = "raise --max-gprs, require smaller groups, or unroll less"
        return [Remark(self._first.location, what, cause, cure)]


def make_room(
    blocks: Sequence[Block[Op]],
    ranges: Mapping[Word, list[Range]],
    file: RegisterFile,
    limit: int,
    margin: int,
    space: SpillSpace[Op],
    max_gprs: int,
) -> int:
    """Spill until `margin` words are to spare everywhere, and return the margin for a further try.

    Wide operands and stand-ins need elbow room, so each failure asks for more than the last. The
    final try spills all that can be.
    """
    while margin <= limit:
        victims = _choose_victims(blocks, ranges, file, limit - margin)
        margin = min(margin + 1 + margin // 2, max(limit, margin + 1))
        if victims:
            _spill(blocks, victims, space)
            return margin
    message = f"this kernel cannot be made to fit in {counted(max_gprs, 'register')}"
    raise CompileError(message, hint="one instruction needs more; raise --max-gprs")


def _choose_victims(
    blocks: Sequence[Block[Op]], ranges: Mapping[Word, list[Range]], file: RegisterFile, room: int
) -> set[Span]:
    """Wherever more than `room` words are live, give up what is cheapest for the time it frees."""
    touches: dict[Span, list[int]] = defaultdict(list)
    cost: dict[Span, float] = defaultdict(float)
    depths = (block.loop_depth for block in blocks for _ in block.ops)
    for number, (op, depth) in enumerate(zip(all_ops(blocks), depths, strict=True)):
        for word in (*op.uses, *op.defs):
            touches[word.span].append(2 * number)
            cost[word.span] += 8 ** min(depth, 4) * (1 if op.uses else -0.5)

    def benefit(span: Span, position: int) -> float:
        at = bisect_left(touches[span], position - 1)
        following = touches[span][at] if at < len(touches[span]) else 2 * position
        is_in_use = following <= position
        return 0 if is_in_use else (following - position) / max(cost[span], 0.25)

    victims: set[Span] = set()
    live: dict[Word, None] = {}
    for position, starts, word in _events(ranges, file):
        if not starts:
            live.pop(word, None)
        elif word.span not in victims:
            live[word] = None
        if len(live) > room:
            spans = [each.span for each in live if each.span.is_spillable]
            best = max(spans, key=lambda span: benefit(span, position), default=None)
            if best and benefit(best, position):
                victims.add(best)
                live = {each: None for each in live if each.span is not best}
    return victims


def _events(ranges: Mapping[Word, list[Range]], file: RegisterFile) -> list[tuple[int, bool, Word]]:
    events = [
        event
        for word, word_ranges in ranges.items()
        if word.file is file
        for start, end in word_ranges
        for event in ((start, True, word), (end, False, word))
    ]
    return sorted(events, key=lambda event: event[:2])


def _spill(blocks: Sequence[Block[Op]], victims: set[Span], space: SpillSpace[Op]) -> None:
    """Each operation that touches a victim gets a short-lived stand-in for it."""
    makers: dict[Word, list[Op]] = defaultdict(list)
    for op in all_ops(blocks):
        for word in op.defs:
            makers[word].append(op)
    # A constant is made again instead of being saved.
    remakes = {
        word: ops[0]
        for word, ops in makers.items()
        if word.span in victims and len(ops) == 1 == len(word.span.words) and ops[0].is_constant
    }
    for block in blocks:
        old, block.ops = block.ops, []
        for run in glued_runs(old):
            parts = [_around(op, victims, remakes, space) for op in run]
            for stage in zip(*parts, strict=True):
                block.ops += chain.from_iterable(stage)


def _around(
    op: Op, victims: set[Span], remakes: dict[Word, Op], space: SpillSpace[Op]
) -> tuple[list[Op], list[Op], list[Op]]:
    """The spill code before `op`, the operation that takes its place, and the spill code after."""
    touched = [word.span for word in (*op.uses, *op.defs) if word.span in victims]
    if not touched:
        return [], [op], []
    if op.defs and op.defs[0] in remakes:
        return [], [], []
    stand_ins: dict[Word, Word] = {}
    for span in dict.fromkeys(touched):
        stand_in = Span(span.file, len(span.words), span.alignment)
        stand_in.is_spillable, stand_in.preferred = False, span.preferred
        stand_ins.update(zip(span.words, stand_in.words, strict=True))
    before: list[Op] = []
    for word in dict.fromkeys(op.uses):
        if word in remakes:
            before.append(remakes[word].renamed(stand_ins))
        elif word in stand_ins:
            before += _labelled(space.restore(stand_ins[word], word, op), "reload")
    saves = (space.save(stand_ins[word], word, op) for word in op.defs if word in stand_ins)
    after = [each for save in saves for each in _labelled(save, "spill")]
    return before, [op.renamed(stand_ins)], after


def _labelled(ops: list[Op], spill: str) -> list[Op]:
    """The last operation moves the word. Any before it only prepare for that."""
    ops[-1].origin = replace(ops[-1].origin, spill=spill)
    return ops
