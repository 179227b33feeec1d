"""Cuts a block into segments, within which no lane can see another.

A segment first does its wave-wide work, once, and then the work of its lanes, a slice at a time. A
new one starts wherever the order of the slices could show: at the use of a ballot or of another
lane's value, and between accesses that could meet in memory. So the wave keeps its lockstep,
whatever the code. A permute or a matrix product is wave-wide work, on values saved in memory.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Given, Op

Matters = Callable[[ir.MemoryStatement, ir.MemoryStatement], bool]
"""Whether the order of two accesses could show."""
_ACCESS_WEIGHT, _SEGMENT_WEIGHT = 12, 4
_HEAVIEST = 1000
"""A heavier segment would slow LLVM down, and overflow the host's cache of instructions."""


@dataclass(eq=False)
class Segment:
    for_wave: list[ir.Statement] = field(default_factory=list)
    for_slice: list[ir.Statement] = field(default_factory=list)
    restored: list[ir.Value] = field(default_factory=list)
    """The varying values that it takes from earlier segments, through memory."""
    saved: set[ir.Value] = field(default_factory=set)
    """The varying values that the segment leaves in memory for later segments."""
    weight: int = _SEGMENT_WEIGHT
    """How much host code it makes, in simple statements."""


def writes_memory(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Store | ir.Atomic)


def _is_ordered(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Probe) and statement.is_ordered


def may_fault(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.MemoryStatement | ir.Trap)


def is_op(statement: ir.Statement, op: Op) -> bool:
    return isinstance(statement, ir.Compute) and statement.op is op


def registers_of(statement: ir.Statement) -> tuple[ir.Register, ...]:
    if isinstance(statement, ir.Read | ir.Write):
        return (statement.register,)
    return statement.registers if isinstance(statement, ir.ReadIndexed | ir.WriteIndexed) else ()


def _weight_of(statement: ir.Statement) -> int:
    return _ACCESS_WEIGHT if may_fault(statement) else not is_op(statement, Op.BITCAST)


def _reads_other_lanes(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.CrossLane) or is_op(statement, Op.READ_LANE)


def _is_for_slice(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.MemoryStatement):
        return not statement.access.scalar
    if isinstance(statement, ir.Note):
        return statement.lanes > 1
    if _reads_other_lanes(statement):
        return False
    if any(register.varying for register in registers_of(statement)):
        return True
    return any(value.varying for value in (*statement.args, *statement.results))


def split(block: ir.Block, matters: Matters) -> list[Segment]:
    cutter = _Cutter(matters)
    for statement in block.statements:
        cutter.place(statement)
    segments = [cutter.segments[number] for number in range(max(cutter.segments, default=0) + 1)]
    for number, segment in enumerate(segments):
        cutter.connect(number, segment)
    return segments


class _Cutter:
    def __init__(self, matters: Matters) -> None:
        self.matters = matters
        self.segments: dict[int, Segment] = defaultdict(Segment)
        self.current = 0
        """Where the work of the lanes goes. It never moves back."""
        self.accesses: dict[int, list[ir.MemoryStatement]] = defaultdict(list)
        """Those of the lanes, by segment."""
        self.ready: dict[ir.Value, int] = {}
        """The first segment that can use each value."""
        self.makers: dict[ir.Value, ir.Statement] = {}
        self.last_use: dict[ir.Register, int] = defaultdict(int)
        self.writes: dict[ir.Register, list[int]] = defaultdict(list)

    def place(self, statement: ir.Statement) -> None:
        for_slice = _is_for_slice(statement)
        number = self._earliest(statement)
        # A register takes its value as soon as that is made, which saves keeping it elsewhere.
        if _is_ordered(statement):
            number = self.current = max(number, self.current + 1)
        elif may_fault(statement) or (for_slice and not isinstance(statement, ir.Write)):
            is_full = self.segments[self.current].weight > _HEAVIEST
            number = self.current = max(number, self.current + is_full)
        segment = self.segments[number]
        (segment.for_slice if for_slice else segment.for_wave).append(statement)
        segment.weight += _weight_of(statement)

        if for_slice and isinstance(statement, ir.MemoryStatement):
            self.accesses[number].append(statement)
        for register in registers_of(statement):
            self.last_use[register] = number
            if isinstance(statement, ir.Write | ir.WriteIndexed):
                self.writes[register].append(number)
        for result in statement.results:
            self.makers[result] = statement
            self.ready[result] = number + (for_slice and not result.varying)

    def _earliest(self, statement: ir.Statement) -> int:
        bounds = [0, *(self.ready.get(arg, 0) for arg in statement.args)]
        bounds += (self.last_use[register] for register in registers_of(statement))
        if _reads_other_lanes(statement):
            bounds += (self.ready[arg] + 1 for arg in statement.args if self._is_from_slices(arg))
        if isinstance(statement, ir.MemoryStatement):
            earlier = self.accesses[self.current]
            bounds.append(self.current + any(self.matters(each, statement) for each in earlier))
        return max(bounds)

    def _is_from_slices(self, value: ir.Value) -> bool:
        return value.varying and not isinstance(self.makers[value], ir.CrossLane)

    def connect(self, number: int, segment: Segment) -> None:
        """Brings in the varying values of earlier segments."""
        for statement in segment.for_wave:
            for value in (*statement.args, *statement.results):
                if value.varying:
                    self.segments[self.ready[value]].saved.add(value)
        repeated = []
        for arg in dict.fromkeys(arg for each in segment.for_slice for arg in each.args):
            if not arg.varying or (self.ready[arg] == number and self._is_from_slices(arg)):
                continue
            if self._can_repeat(arg, number):
                repeated.append(self.makers[arg])
            else:
                self.segments[self.ready[arg]].saved.add(arg)
                segment.restored.append(arg)
        segment.for_slice[:0] = repeated

    def _can_repeat(self, value: ir.Value, number: int) -> bool:
        """Whether making it again here is as cheap as fetching it, and gives the same."""
        maker = self.makers[value]
        if isinstance(maker, ir.Read):
            return not any(self.ready[value] <= at < number for at in self.writes[maker.register])
        return is_op(maker, Op.LANES) or (isinstance(maker, ir.Input) and maker.given is Given.LANE)
