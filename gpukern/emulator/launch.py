"""One launch as an engine sees it: the grid, and the regions of each address space."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpukern.core.binary import Binary, Space, Variable
from gpukern.core.chips import round_up
from gpukern.emulator.grid import Grid
from gpukern.emulator.lanes.ir import Access
from gpukern.emulator.memory import (
    ARGUMENTS_ADDRESS,
    GEOMETRY_ADDRESS,
    AddressSpace,
    Region,
    constant_region,
)
from gpukern.emulator.trace import Layout, Trace

DEFAULT_MAX_STEPS = 50_000_000
"""Machine instructions that one wave may execute before its loop counts as a runaway."""

_WIDEST_LOAD = 64
Progress = Callable[[int, int], object]
"""Takes the groups done and the groups in all."""


def _room_for(constants: bytes) -> int:
    """A wide scalar load may take in padding after the last word that it needs."""
    return round_up(len(constants), 4) + _WIDEST_LOAD


@dataclass
class Launch:
    binary: Binary
    grid: Grid
    memory: AddressSpace
    arguments: bytes
    local_arguments: Mapping[int, Region]
    tables: Sequence[Region]
    """What the family's ABI adds to global memory."""
    layout: Layout
    max_steps: int
    progress: Progress | None
    threads: int = 1
    """The most that an engine may use."""
    _variables: dict[Variable, Region] = field(init=False)

    def __post_init__(self) -> None:
        self._variables = {
            variable: self._region_of(variable) for variable in self.binary.variables
        }

    @cached_property
    def lds_bytes(self) -> int:
        """For the chips that clang widens narrow loads on, it ends with a whole word."""
        end = max([self.binary.lds_bytes, *(each.end for each in self.local_arguments.values())])
        return round_up(end, 4) if self.binary.chip.pointer_bits == 64 else end

    @property
    def program_data(self) -> list[Region]:
        """The program's own constants and variables in global memory."""
        return [region for region in self._variables.values() if region.data is not None]

    @cached_property
    def trace(self) -> Trace:
        """The engines fill it in."""
        arrays = [*self.memory.regions.values(), *self.program_data]
        return Trace(self.layout, self.grid, self.lds_bytes, arrays)

    @cached_property
    def mapped(self) -> dict[Space, list[Region]]:
        """Where an access with no stated intent may go."""
        geometry, arguments = (
            data.ljust(_room_for(data), b"\0")
            for data in (self.grid.constant_buffer(), self.arguments)
        )
        return {
            Space.GLOBAL: [
                constant_region("the launch geometry", GEOMETRY_ADDRESS, geometry),
                constant_region("the arguments", ARGUMENTS_ADDRESS, arguments),
                *self.memory.regions.values(),
                *self.program_data,
                *self.tables,
            ],
            Space.LOCAL: [Region("local memory", 0, self.lds_bytes)],
            Space.PRIVATE: [Region("private memory", 0, self.binary.scratch_bytes)],
        }

    @property
    def argument_room(self) -> int:
        return _room_for(self.arguments)

    def size_of(self, parameter: int) -> int:
        """The bytes of its array, in global or in local memory."""
        local = self.local_arguments.get(parameter)
        return local.size if local else self.memory.size(parameter)

    def allowed(self, access: Access) -> list[Region]:
        """The regions that this access may touch: none, if it is meant for a null pointer."""
        intended = access.intended
        if isinstance(intended, Variable) and intended.space is access.space:
            return [self._variables.get(intended) or self._region_of(intended)]
        if isinstance(intended, int) and access.space is not Space.PRIVATE:
            regions = self.local_arguments if access.space is Space.LOCAL else self.memory.regions
            return [regions[intended]] if intended in regions else []
        return self.mapped[access.space] + (self._padded_ends if access.padded else [])

    @cached_property
    def _padded_ends(self) -> list[Region]:
        """A copy of the end of each array that stops within a word, with that word filled up."""
        ends = []
        for region in self.mapped[Space.GLOBAL]:
            if region.data is not None and region.end % 4:
                start = max(round_up(region.address, 4), round_up(region.end, 4) - _WIDEST_LOAD)
                data = region.data[start - region.address :].tobytes() + bytes(-region.end % 4)
                ends += [constant_region(region.name, start, data)] * (start < region.end)
        return ends

    def _region_of(self, variable: Variable) -> Region:
        region = Region(variable.name, variable.address, variable.size, variable.element_size)
        if variable.space is not Space.GLOBAL:
            return region
        data = np.frombuffer(self.binary.storage[variable], np.uint8)
        return replace(region, writable=variable.writable, data=data)
