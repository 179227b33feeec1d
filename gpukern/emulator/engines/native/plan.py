"""Decides how a function is to be compiled, for one shape of launch and one host."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from gpukern.emulator.engines.native.magnitudes import never_needs_denormals
from gpukern.emulator.engines.native.segments import Segment
from gpukern.emulator.engines.native.specialise import specialised
from gpukern.emulator.engines.native.state import Frame
from gpukern.emulator.engines.native.strides import guessed_strides, proven_strides
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Grid

_WIDE, _NARROW = 16, 8


@dataclass(frozen=True)
class Processor:
    register_bytes: int
    """Of all its vector registers together."""
    has_mxcsr: bool
    """Whether it is an x86, whose float mode can make operands that are denormal count as zero."""
    has_fma: bool


@dataclass(frozen=True)
class Shape:
    """All that the code knows of a launch."""

    width: int
    """The most lanes in a slice."""
    in_rows: bool
    """Whether each slice lies within one row of its group."""
    has_one_row: bool
    is_full: bool
    """Whether every lane of every wave holds a work-item."""

    @classmethod
    def of(cls, grid: Grid, wave_size: int) -> Shape:
        row, items = grid.local_size[0], grid.group_size
        width = _NARROW if row % _WIDE == _NARROW else _WIDE
        in_rows = row % width == 0
        sizes = zip(grid.global_size, grid.local_size, strict=True)
        is_full = items % wave_size == 0 and not any(whole % part for whole, part in sizes)
        return cls(width, in_rows, in_rows or row == items, is_full)


class Plan:
    def __init__(self, function: ir.Function, shape: Shape, processor: Processor) -> None:
        self.shape, self.processor = shape, processor
        self.function = function = specialised(function, shape.is_full)
        self.proven = proven_strides(function, shape.in_rows)
        self.guessed = guessed_strides(function, shape.has_one_row, shape.width)
        self.frame = Frame(function, self.guessed)
        self.reads_denormals_as_zero = (
            processor.has_mxcsr and processor.has_fma and never_needs_denormals(function)
        )

    def width_of(self, segment: Segment) -> int:
        """Wide slices hide latency and share checks, until their values overflow the registers."""
        statements = segment.for_slice
        last_use = {arg: at for at, each in enumerate(statements) for arg in each.args}
        changes = [0] * (len(statements) + 1)
        for at, statement in enumerate(statements):
            for value in statement.results:
                if value.varying and self.proven.get(value) is None:
                    changes[at] += value.type.size
                    changes[last_use.get(value, at)] -= value.type.size
        is_crowded = max(accumulate(changes)) * _NARROW > self.processor.register_bytes
        return _NARROW if is_crowded else self.shape.width
