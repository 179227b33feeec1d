"""Decides how a function is to be compiled, for one shape of launch and one host."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate

from gpukern.core.binary import Space, Variable
from gpukern.emulator.engines.native import invariants, waterfalls
from gpukern.emulator.engines.native.magnitudes import never_needs_denormals
from gpukern.emulator.engines.native.overlap import Overlap
from gpukern.emulator.engines.native.segments import Segment
from gpukern.emulator.engines.native.specialise import specialised
from gpukern.emulator.engines.native.state import NARROWEST, USUAL_WIDTH, WIDEST, WIDTHS, Frame
from gpukern.emulator.engines.native.strides import from_ids, guessed_strides, proven_strides
from gpukern.emulator.engines.native.whole_writes import whole_writes
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch

_SECONDS_PER_WEIGHT = 0.00013
"""LLVM's time, roughly."""
_LONGEST_WAIT = 2.5


@dataclass(frozen=True)
class Processor:
    register_bytes: int
    """The size of all the host's vector registers together."""
    has_mxcsr: bool
    """Whether it is an x86, whose float mode can make operands that are denormal count as zero."""
    has_fma: bool
    converts_halves: bool
    has_avx: bool = False
    has_avx512: bool = False
    """With its instructions for bytes."""

    @property
    def widest(self) -> int:
        """The most lanes in a slice: two of AVX-512's vectors, or two of AVX2's."""
        return WIDEST if self.has_avx512 else USUAL_WIDTH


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
    scratch_bytes: int
    has_wave_rows: bool = False
    """Whether each wave lies within one row of its group."""
    argument_bytes: int = 0
    """How many can surely be read."""
    has_aliases: bool = True
    """Whether any two arrays share memory."""
    lds_bytes: int = 0
    """How many every group surely has."""

    @classmethod
    def of(cls, launch: Launch) -> Shape:
        grid, wave_size = launch.grid, launch.binary.wave_size
        row, items = grid.local_size[0], grid.group_size
        width = next((each for each in WIDTHS if row % each == 0), USUAL_WIDTH)
        is_one_row = row == items > 1
        in_rows, has_wave_rows = (is_one_row or row % each == 0 for each in (width, wave_size))
        sizes = zip(grid.global_size, grid.local_size, strict=True)
        is_full = items % wave_size == 0 and not any(whole % part for whole, part in sizes)
        has_aliases = any(each[1:] for each in launch.memory.overlapping())
        facts = (is_full, launch.binary.scratch_bytes, has_wave_rows)
        memory = (launch.argument_room, has_aliases, launch.binary.lds_bytes)
        return cls(width, in_rows, in_rows or row == items, *facts, *memory)


class Plan:
    def __init__(self, function: ir.Function, shape: Shape, processor: Processor) -> None:
        self.shape = shape = replace(shape, width=min(shape.width, processor.widest))
        self.processor = processor
        self.function = function = specialised(function, shape.is_full)
        waterfalls.add_short_cuts(function)
        found = invariants.take_out(function, shape.argument_bytes)
        self.proven = proven_strides(function, shape.in_rows, shape.width)
        self.guessed = guessed_strides(function, shape.has_one_row, shape.width)
        along_waves = partial(proven_strides, function, shape.has_wave_rows, function.wave_size)
        self.from_ids = from_ids(function)
        self.overlap = Overlap(function, shape.has_aliases, cache(along_waves))
        self.frame = Frame(function, self.overlap.matters, found)
        segments = [segment for own in self.frame.segments for segment in own]
        self.widths = {each: self._width_of(each) for each in segments if each.for_slice}
        self.compile_seconds = _SECONDS_PER_WEIGHT * sum(each.weight for each in segments)
        self.starts_quick = self.compile_seconds > _LONGEST_WAIT
        """Whether it first gets quick code, in which every slice is narrow."""
        widths = [NARROWEST] if self.starts_quick else self.widths.values()
        self.narrowest = min(widths, default=shape.width)
        self.whole_writes = whole_writes(function, self.proven)
        self.crossing = {arg for part in segments for each in part.for_wave for arg in each.args}
        """What the wave's own statements take, and so with all its lanes."""
        can_flush = processor.has_mxcsr and processor.has_fma
        self.reads_denormals_as_zero = can_flush and never_needs_denormals(function)

    def safe_private_address(self, statement: ir.MemoryStatement) -> int | None:
        """The access's address, if that is a constant which needs no check, as a spill's is."""
        access, (_, base, offset, *_) = statement.access, statement.args
        if access.space is not Space.PRIVATE or base.number is None or offset.number is None:
            return None
        start, end = 0, self.shape.scratch_bytes
        if isinstance(variable := access.intended, Variable) and variable.space is access.space:
            start, end = variable.address, min(end, variable.address + variable.size)
        address, size = int(base.number + offset.number) % 2**32, access.element.size
        fits = start <= address <= end - size * access.count and address % size == 0
        is_plain = size == self.frame.granule and not isinstance(statement, ir.Atomic)
        return address if fits and is_plain else None

    def local_variable(self, statement: ir.MemoryStatement) -> Variable | None:
        """The access's array, if that lies at a fixed place in LDS."""
        access, variable = statement.access, statement.access.intended
        if not isinstance(variable, Variable) or access.is_shadow:
            return None
        is_inside = 0 <= variable.address <= self.shape.lds_bytes - variable.size
        return variable if is_inside and variable.space is access.space is Space.LOCAL else None

    def _width_of(self, segment: Segment) -> int:
        """Wide slices hide latency and share checks, until their values overflow the registers."""
        statements = segment.for_slice
        last_use = {arg: at for at, each in enumerate(statements) for arg in each.args}
        changes = [0] * (len(statements) + 1)
        for at, statement in enumerate(statements):
            for value in statement.results:
                if value.varying and self.proven.get(value) is None:
                    changes[at] += value.type.size
                    changes[last_use.get(value, at)] -= value.type.size
        fitting = self.processor.register_bytes // max(1, *accumulate(changes))
        if fitting >= WIDEST and not any(map(self._is_scattered, statements)):
            return self.shape.width
        return min(USUAL_WIDTH, self.shape.width) if fitting >= NARROWEST else NARROWEST

    def _is_scattered(self, statement: ir.Statement) -> bool:
        """Whether each lane has a place of its own, which takes one of the host's registers."""
        if isinstance(statement, ir.ReadIndexed | ir.WriteIndexed):
            return statement.args[0].varying
        if not isinstance(statement, ir.MemoryStatement) or statement.access.rare:
            return False
        offset = statement.args[2]
        strides = (self.proven.get(offset), self.guessed.get(offset))
        return offset.varying and strides == (None, None)
