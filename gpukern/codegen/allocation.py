"""Register allocation: coalesce what is copied, then give each group the first place that fits.

It is a linear scan over live ranges with holes. `spilling` makes room when this finds none.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from gpukern.codegen.liveness import Range, Timeline
from gpukern.codegen.machine import Block, Op, RegisterFile, Span, Word, all_ops

CHANNELS = 4
_SHORT_LIFE = 64
"""The longest life of a value that gets a preferred place, since those are few."""


class Group:
    """Spans that share their registers, because copies between them were coalesced."""

    __slots__ = ("columns", "fixed", "members", "span")

    def __init__(self, span: Span, ranges: Mapping[Word, list[Range]]) -> None:
        self.span = span
        """The widest member, which sets the alignment."""
        self.fixed = span.fixed
        self.members = {span: 0}
        """The spans that are placed together, each with the column of its first word."""
        self.columns = [Timeline(ranges.get(word, ())) for word in span.words]

    def shares_place(self, other: Group) -> bool:
        return self.fixed == other.fixed and self.span.file is other.span.file

    def can_absorb(self, other: Group, at: int) -> bool:
        if other is self or other.span.file is not self.span.file or other.fixed is not None:
            return False
        start = self.span.alignment if self.fixed is None else self.fixed
        is_aligned = at % other.span.alignment == start % other.span.alignment == 0
        if not (is_aligned and 0 <= at <= len(self.columns) - len(other.columns)):
            return False
        pairs = zip(self.columns[at:], other.columns, strict=False)
        return all(_are_apart(mine, theirs) for mine, theirs in pairs)

    def absorb(self, other: Group, at: int) -> None:
        for mine, theirs in zip(self.columns[at:], other.columns, strict=False):
            mine.take(theirs.ranges)
        self.members.update((span, at + column) for span, column in other.members.items())

    def shared_words(self) -> Iterator[tuple[Word, Word]]:
        """Each word of each member, with the widest member's word in the same column."""
        for span, column in self.members.items():
            yield from zip(span.words, self.span.words[column:], strict=False)

    def place_at(self, first: int) -> None:
        for span, column in self.members.items():
            for word in span.words:
                word.place = first + column + word.offset


def _are_apart(a: Timeline, b: Timeline) -> bool:
    return a.is_free(b.ranges) if len(b) < len(a) else b.is_free(a.ranges)


def coalesce(blocks: Sequence[Block[Op]], ranges: Mapping[Word, list[Range]]) -> list[Group]:
    groups = {span: Group(span, ranges) for span in dict.fromkeys(word.span for word in ranges)}
    fixed = [group for group in groups.values() if group.fixed is not None]
    for block in sorted(blocks, key=lambda block: -block.loop_depth):
        for op in block.ops:
            if op.is_copy:
                _merge(groups, op.defs[0], op.uses[0], fixed)
    return list(dict.fromkeys(groups.values()))


def _merge(groups: dict[Span, Group], a: Word, b: Word, fixed: Sequence[Group]) -> None:
    def weight(word: Word) -> tuple[bool, int, int, int]:
        group = groups[word.span]
        return group.fixed is not None, len(group.columns), group.span.alignment, len(group.members)

    small, large = sorted((a, b), key=weight)
    host, guest = groups[large.span], groups[small.span]
    at = host.members[large.span] + large.offset - guest.members[small.span] - small.offset
    # Several groups can be fixed to one register, such as VCC. The guest must meet none of them.
    rivals = [] if host.fixed is None else [each for each in fixed if each.shares_place(host)]
    if all(each.can_absorb(guest, at) for each in (host, *rivals)):
        host.absorb(guest, at)
        groups.update(dict.fromkeys(guest.members, host))


def assign(
    blocks: Sequence[Block[Op]], groups: Sequence[Group], file: RegisterFile, limit: int
) -> bool:
    """Give every word of the file a place below `limit`, if that can be done."""
    taken: dict[int, Timeline] = defaultdict(Timeline)
    hints = {op.defs[0].span: op.reusable for op in all_ops(blocks) if op.reusable}
    mine = [group for group in groups if group.span.file is file]
    for group in mine:
        group.place_at(-len(group.columns))
    for group in sorted(mine, key=_priority):
        columns = [column.ranges for column in group.columns]
        for first in _candidates(group, columns, hints, limit):
            if taken[first].is_free(columns[0]) and all(
                taken[place].is_free(each) for place, each in enumerate(columns[1:], first + 1)
            ):
                break
        else:
            return False
        for place, each in enumerate(columns, first):
            taken[place].take(each)
        group.place_at(first)
    return True


def _priority(group: Group) -> tuple[bool, int, int]:
    """The most constrained groups are placed first: those with a fixed place, then the widest."""
    start = min((column.start for column in group.columns if len(column)), default=0)
    return group.fixed is None, -len(group.columns), start


def _candidates(
    group: Group, columns: list[list[Range]], hints: Mapping[Span, Word | None], limit: int
) -> Iterator[int]:
    span = group.span
    if group.fixed is not None:
        yield group.fixed
        return
    if span.preferred and sum(b - a for a, b in columns[0]) < _SHORT_LIFE:
        yield from span.preferred
    step = span.alignment if span.phase is None else CHANNELS
    places = range(span.phase or 0, limit - len(columns) + 1, step)
    hint = hints.get(span)
    if hint and hint.file is span.file and hint.place in places:
        yield hint.place
    yield from places
