"""Machine code before it has registers: what scheduling and allocation see of any chip family.

Every virtual register is one 32-bit word. An operand of several words is a `Span`, whose words must
end up next to each other.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Self, TypeVar

from gpukern.core.binary import Origin
from gpukern.core.guards import Rule
from gpukern.ir.model import Access


@dataclass(frozen=True, eq=False)
class RegisterFile:
    name: str
    per_lane: bool
    """Whether a write leaves inactive lanes alone, so that liveness follows a lane's path."""


class Word:
    __slots__ = ("file", "offset", "place", "span")

    def __init__(self, span: Span, offset: int) -> None:
        self.span, self.offset, self.file = span, offset, span.file
        self.place = -1
        """The word's register, once the allocator has chosen one."""


class Span:
    """Virtual registers that lie side by side."""

    __slots__ = (
        "alignment",
        "file",
        "fixed",
        "is_exclusive",
        "is_input",
        "is_spillable",
        "phase",
        "preferred",
        "words",
    )

    def __init__(self, file: RegisterFile, width: int = 1, alignment: int = 1) -> None:
        self.file, self.alignment = file, alignment
        self.fixed: int | None = None
        self.phase: int | None = None
        """On VLIW, where four places make one register: the channel of the span's first word."""
        self.preferred: tuple[int, ...] = ()
        """Places to try first, which need not be ordinary registers."""
        self.is_spillable = True
        self.is_exclusive = False
        """It keeps its registers to itself for the whole kernel."""
        self.is_input = False
        """The launch fills it."""
        self.words = tuple(Word(self, offset) for offset in range(width))


Words = tuple[Word, ...]


def rename(old: Words, words: Mapping[Word, Word]) -> Words:
    return tuple([words.get(word, word) for word in old])


class MachineOp:
    """A family's subclass adds the opcode, and says which words stand in which operand."""

    __slots__ = (
        "access",
        "defs",
        "follows",
        "guards",
        "has_effect",
        "is_barrier",
        "is_constant",
        "is_copy",
        "is_glued",
        "origin",
        "rule",
        "uses",
    )

    def __init__(self, defs: Words, uses: Words, origin: Origin) -> None:
        self.defs, self.uses, self.origin = defs, uses, origin
        self.access: Access | None = None
        self.follows: MachineOp | None = None
        """An access that must stay before this one, though their operands do not show it."""
        self.rule: Rule | None = None
        """If set, the operation only stands for a guard, whose operands are its `uses`."""
        self.guards: tuple[MachineOp, ...] = ()
        """On VLIW, after packing: the guards that are checked before this operation."""
        self.is_copy = False
        self.is_constant = False
        """Whether the operation gives the same value wherever it stands."""
        self.has_effect = False
        """Whether the operation has an effect beyond what its operands and its access show."""
        self.is_barrier = False
        """Whether the operation has an effect that nothing may be moved across."""
        self.is_glued = False
        """Whether the next operation reads a flag that this one sets, so that the two stay
        adjacent."""

    @property
    def latency(self) -> int:
        """How many operations are worth putting between this one and its result's first use."""
        return 0

    @property
    def reusable(self) -> Word | None:
        """An operand whose register it would be good to give the result."""
        return self.uses[0] if self.is_copy else None

    def renamed(self, words: Mapping[Word, Word]) -> Self:
        """A subclass renames its own operands too."""
        result = copy.copy(self)
        result.defs, result.uses = rename(self.defs, words), rename(self.uses, words)
        return result


Op = TypeVar("Op", bound=MachineOp)


@dataclass(eq=False)
class Block(Generic[Op]):
    """A wave runs both arms of a divergent branch, and each lane only one: hence two graphs."""

    loop_depth: int = 0
    ops: list[Op] = field(default_factory=list)
    lane_successors: list[Block[Op]] = field(default_factory=list)
    wave_successors: list[Block[Op]] = field(default_factory=list)
    callee: Routine[Op] | None = None
    """The routine that the block calls at its end.

    The call returns to the block's one successor.
    """
    lanes_wait: bool = False
    """Whether the lanes that jump ahead from its end wait there, while the wave runs on."""

    def flows_to(self, *successors: Block[Op]) -> None:
        self.lane_successors += successors
        self.wave_successors += successors


@dataclass(eq=False)
class Routine(Generic[Op]):
    """A subroutine's blocks, which lie together, after those of its callers.

    There is no calling convention. Caller and callee name the same words, and the whole kernel is
    allocated at once, so a call saves nothing and moves only what cannot be coalesced.
    """

    params: list[Words]
    results: list[Words]
    blocks: list[Block[Op]] = field(default_factory=lambda: [Block()])


def all_ops(blocks: Sequence[Block[Op]]) -> Iterator[Op]:
    for block in blocks:
        yield from block.ops


def step_back(live: set[Word], ops: Sequence[MachineOp]) -> None:
    """Turns what is live after these operations into what is live before them."""
    for op in reversed(ops):
        live.difference_update(op.defs)
        live.update(op.uses)


def glued_runs(ops: Sequence[Op]) -> Iterator[list[Op]]:
    """The operations in order, in lists that must stay together."""
    run: list[Op] = []
    for op in ops:
        run.append(op)
        if not op.is_glued:
            yield run
            run = []
    if run:
        yield run


def remove_dead_ops(blocks: Sequence[Block[Op]]) -> None:
    """Selection emits each value in case it is needed; this drops those that were folded away."""
    makers: dict[Word, list[Op]] = {}
    feeders: dict[Op, Op] = {}
    pending: list[Op] = []
    previous = None
    for op in all_ops(blocks):
        for word in op.defs:
            makers.setdefault(word, []).append(op)
        if previous and previous.is_glued:
            feeders[op] = previous
        if (
            op.is_barrier
            or op.has_effect
            or (op.access and (op.access.writes or op.access.volatile))
        ):
            pending.append(op)
        previous = op
    live: set[Op] = set()
    while pending:
        op = pending.pop()
        if op not in live:
            live.add(op)
            pending += [feeders[op]] if op in feeders else []
            for word in op.uses:
                pending += makers.pop(word, ())
    for block in blocks:
        block.ops = [op for op in block.ops if op in live]
