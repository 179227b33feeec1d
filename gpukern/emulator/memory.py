"""Device memory: the user's arrays, uncopied, at 32-bit addresses with gaps between them."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern.core import abi
from gpukern.core.binary import Variable
from gpukern.core.chips import round_up
from gpukern.core.diagnostics import LaunchError

_GAP = 0x10_0000
GEOMETRY_ADDRESS = abi.CONSTANT_DATA_ADDRESS + abi.MAX_CONSTANT_DATA + _GAP
ARGUMENTS_ADDRESS = GEOMETRY_ADDRESS + _GAP
RESOURCE_TABLE_ADDRESS = ARGUMENTS_ADDRESS + _GAP
SHADOW_ADDRESS = RESOURCE_TABLE_ADDRESS + _GAP
DRIVER_TABLES_ADDRESS = SHADOW_ADDRESS - _GAP // 2
SERVICES_ADDRESS = abi.PROGRAM_DATA_ADDRESS - 2 * _GAP
"""Nothing is mapped here: these addresses stand for what ROCm's runtime would serve."""
_WIDE_GAP = 65 * _GAP
"""Another compiler's code does not say which array an access is for. So only distance keeps a
stray index out of the next one."""
_END = (1 << 32) - _GAP


@dataclass(frozen=True)
class Buffer:
    """An array to map. It must be C-contiguous."""

    name: str
    array: NDArray[Any]
    element_size: int = 1
    """The unit in which faults count."""
    writable: bool = True
    layers: int = 1
    """Of an image with three axes. They lie one below the other."""


@dataclass(frozen=True)
class Region:
    """A named range of one address space."""

    name: str
    address: int
    size: int
    element_size: int = 1
    writable: bool = True
    data: NDArray[np.uint8] | None = field(default=None, repr=False, compare=False)
    """Its bytes, in global memory. Each group or work-item has its own in the other spaces."""

    @property
    def end(self) -> int:
        return self.address + self.size


def constant_region(name: str, address: int, data: bytes, element_size: int = 4) -> Region:
    return Region(name, address, len(data), element_size, False, np.frombuffer(data, np.uint8))


class AddressSpace:
    """Maps buffers, by parameter number. Arrays that overlap on the host overlap here too."""

    def __init__(
        self,
        buffers: Mapping[int, Buffer],
        variables: Iterable[Variable] = (),
        spread: bool = False,
    ) -> None:
        self.buffers = buffers
        self.regions: dict[int, Region] = {}
        ends = (round_up(each.address + each.size, _GAP) + _GAP for each in variables)
        free = max([abi.PROGRAM_DATA_ADDRESS, *ends])
        # In the parameters' order, so that a launch has the same pointers wherever its arrays lie.
        self._clusters = sorted(_overlapping(buffers), key=min)
        spare = _END - free - sum(each.array.nbytes + 2 * _GAP for each in buffers.values())
        widest = min(_WIDE_GAP, spare // (len(buffers) + 1) // _GAP * _GAP)
        gap = max(_GAP, widest) if spread else _GAP
        free += gap - _GAP
        for cluster in self._clusters:
            for number, offset in cluster.items():
                self.regions[number] = _region(buffers[number], free + offset)
            free = round_up(max(self.regions[number].end for number in cluster), _GAP) + gap

    def detached(self) -> AddressSpace:
        """The same addresses, with copies of the arrays. Those that overlap still do."""
        other = copy.copy(self)
        other.regions = dict(self.regions)
        for cluster in self._clusters:
            size = max(offset + self.regions[number].size for number, offset in cluster.items())
            data = np.zeros(size, np.uint8)
            for number, offset in cluster.items():
                region = self.regions[number]
                assert region.data is not None
                part = data[offset : offset + region.size]
                part[:] = region.data
                other.regions[number] = replace(region, data=part)
        return other

    def overlapping(self) -> list[list[Region]]:
        """The regions that share bytes, each list in the order of their addresses."""
        return [[self.regions[number] for number in cluster] for cluster in self._clusters]

    def address(self, parameter: int) -> int:
        """The pointer to pass for this parameter: null, if it has no buffer."""
        return self.regions[parameter].address if parameter in self.regions else 0

    def size(self, parameter: int) -> int:
        return self.regions[parameter].size if parameter in self.regions else 0


def _overlapping(buffers: Mapping[int, Buffer]) -> list[dict[int, int]]:
    """Clusters of buffers that share host memory. Each has its offset in its cluster."""
    clusters: list[dict[int, int]] = []
    first = end = 0
    for start, number in sorted((_host_address(b.array), n) for n, b in buffers.items()):
        if start >= end:
            first = start
            clusters.append({})
        clusters[-1][number] = start - first
        end = max(end, start + buffers[number].array.nbytes)
    for cluster in clusters:  # A cluster may start with bytes, and have floats further on.
        widest = max(cluster, key=lambda number: buffers[number].array.dtype.alignment)
        padding = -cluster[widest] % buffers[widest].array.dtype.alignment
        cluster.update({number: offset + padding for number, offset in cluster.items()})
    return clusters


def _region(buffer: Buffer, address: int) -> Region:
    data = _bytes_of(buffer)
    if address + data.size > _END - _GAP:
        message = f"'{buffer.name}' does not fit: the arrays must total less than 4 GiB"
        raise LaunchError(message, hint="launch on slices")
    writable = buffer.writable and data.flags.writeable
    return Region(buffer.name, address, data.size, buffer.element_size, writable, data)


def _host_address(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _bytes_of(buffer: Buffer) -> NDArray[np.uint8]:
    if not buffer.array.flags.c_contiguous:
        raise LaunchError(f"'{buffer.name}' is not C-contiguous")
    return np.asarray(buffer.array).reshape(-1).view(np.uint8)
