"""Lays out a launch in memory for the generated code. `state.py` says what goes where."""

from __future__ import annotations

import ctypes
import struct
import zlib
from bisect import bisect_left
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern.core.binary import Space
from gpukern.core.chips import divide_up, round_up
from gpukern.emulator.engines.native import state
from gpukern.emulator.engines.native.state import CACHE_LINE, END_OF_REGIONS, Frame, Status
from gpukern.emulator.engines.snapshot import StoppedGroup
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch
from gpukern.emulator.memory import Region

_WORD = ctypes.sizeof(ctypes.c_uint64)
_ONE = int(np.float32(1).view(np.uint32))


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


@lru_cache(maxsize=64)
def _local_ids(local_size: tuple[int, ...], waves: int, wave_size: int) -> NDArray[np.uint32]:
    items = np.arange(waves * wave_size, dtype=np.uint32).reshape(waves, wave_size)
    width, height, depth = local_size
    x = items if width > 1 == height * depth else items % width  # As on NumPy, for a stride.
    return np.stack([x, items // width % height, items // (width * height) % depth], 1)


def _word_at(region: Region, address: int) -> int:
    assert region.data is not None
    return int(struct.unpack_from("<I", region.data.data, address - region.address)[0])


class ProbeMemory(NamedTuple):
    """What a function's probes work on."""

    shared: int = 0
    """An address."""
    own_bytes: int = 0
    """For each group, which starts with zeros there."""


class LaunchSetup:
    """What all the tasks of a launch share. It keeps alive all that they point to."""

    def __init__(self, frame: Frame, launch: Launch, probes: ProbeMemory) -> None:
        self.frame, self.launch, self.probes = frame, launch, probes
        grid, wave_size = launch.grid, frame.function.wave_size
        self.wave_count = divide_up(grid.group_size, wave_size)
        self.local_ids = _local_ids(grid.local_size, self.wave_count, wave_size)
        self.lds_bytes = round_up(launch.lds_bytes, _WORD)
        self.scratch_bytes = round_up(launch.binary.scratch_bytes, _WORD)
        self.own_bytes = self.lds_bytes + self.scratch_bytes * wave_size * self.wave_count
        copies = 1 + any(reach.is_shadow for reach in frame.reaches)
        self.cleared_bytes = copies * self.own_bytes + probes.own_bytes
        self.can_share = True
        """Whether atomics will hold between threads."""
        self._kept: list[object] = []
        self.regions = self._region_lists()
        memory = launch.memory
        numbers = range(frame.parameter_count)
        words = [word for n in numbers for word in (memory.address(n), launch.size_of(n))]
        geometry, arguments = launch.mapped[Space.GLOBAL][:2]
        words += (
            _word_at(arguments if a >= arguments.address else geometry, a) for a in frame.words
        )
        self.parameters = (ctypes.c_uint32 * len(words))(*words)
        self.log_bytes = launch.trace.logs.strides[0]
        self.traced = self._traced_groups()

    def _traced_groups(self) -> ctypes.Array[state.Traced]:
        trace = self.launch.trace
        trace.settle()
        first, step = address_of(trace.logs), self.log_bytes * self.wave_count
        header = trace.layout.header_words * trace.logs.itemsize
        groups = enumerate((*trace.groups, trace.grid.groups))
        logs = ((group, first + n * step) for n, group in groups)
        rows = [state.Traced(group, log, log + header) for group, log in logs]
        return (state.Traced * len(rows))(*rows)

    def _backed_bytes(self, region: Region, space: Space) -> int:
        """A binary's own account of its variables is not to be trusted with the host's memory."""
        if space is Space.GLOBAL:
            return 0 if region.data is None else min(region.size, region.data.size)
        end = self.lds_bytes if space is Space.LOCAL else self.scratch_bytes
        return min(region.size, end - region.address) if 0 <= region.address <= end else 0

    def _region_lists(self) -> ctypes.Array[ctypes.c_uint64]:
        reaches = self.frame.reaches
        starts: list[int] = []
        words: list[int] = []
        for reach, access in reaches.items():
            starts.append(len(reaches) + len(words))
            for region in self.launch.allowed(access):
                if reach.writes and not region.writable:
                    continue
                self._kept.append(region)
                host = 0 if region.data is None else address_of(region.data)
                self.can_share &= host % reach.atomic_size == 0
                words += (region.address, self._backed_bytes(region, reach.space), host)
            words += (0, END_OF_REGIONS, 0)
        table: ctypes.Array[ctypes.c_uint64] = (ctypes.c_uint64 * (len(starts) + len(words)))()
        table[:] = [*(ctypes.addressof(table) + _WORD * start for start in starts), *words]
        return table


class Task:
    """A range of groups, with the memory to run one of them at a time."""

    def __init__(self, setup: LaunchSetup) -> None:
        self.setup = setup
        frame, grid = setup.frame, setup.launch.grid
        self._waves_at = round_up(frame.task_bytes, CACHE_LINE)
        self._lds_at = self._waves_at + setup.wave_count * frame.wave_bytes
        # The slack at both ends aligns it, and keeps other threads out of its cache lines.
        whole = np.zeros(self._lds_at + setup.cleared_bytes + 2 * CACHE_LINE, np.uint8)
        start = address_of(whole)
        self.address = round_up(start, CACHE_LINE)
        self._bytes = whole[self.address - start :]
        lds = self.address + self._lds_at
        self.header = state.Task.from_address(self.address)
        self.header.__init__(  # type: ignore[misc]
            waves=self.address + self._waves_at,
            lds=lds,
            cleared_bytes=setup.cleared_bytes,
            shadow_distance=setup.own_bytes,
            probes_own=lds + setup.cleared_bytes - setup.probes.own_bytes,
            probes_shared=setup.probes.shared,
            parameters=ctypes.addressof(setup.parameters),
            regions=ctypes.addressof(setup.regions),
            log_bytes=setup.log_bytes,
            wave_count=setup.wave_count,
            group_size=grid.group_size,
            one=_ONE,
            group_counts=grid.group_counts,
            local_size=grid.local_size,
            global_size=grid.global_size,
        )
        ids, scratch = address_of(setup.local_ids), lds + setup.lds_bytes
        self.is_idle, self._fingerprint = False, 0
        self.waves = []
        for slot in range(setup.wave_count):
            wave = state.Wave.from_address(self.header.waves + slot * frame.wave_bytes)
            wave.active, wave.first_item = -1, slot * frame.function.wave_size
            wave.local_ids = ids + slot * setup.local_ids.strides[0]
            wave.scratch = scratch + slot * setup.scratch_bytes * frame.function.wave_size
            self.waves.append(wave)

    @property
    def groups(self) -> range:
        """The task's groups that have not ended."""
        return range(self.header.group, self.header.end)

    def assign(self, groups: range) -> None:
        self.header.group, self.header.end, self.header.started = groups.start, groups.stop, 0
        self._trace_from(groups.start)

    def _trace_from(self, group: int) -> state.Traced:
        index = bisect_left(self.setup.launch.trace.groups, group)
        traced: state.Traced = self.setup.traced[index]
        self.header.traced = ctypes.addressof(traced)
        return traced

    def keep_one_group(self) -> range:
        """Shortens the task to its first group, and returns the groups that it loses."""
        groups = self.groups
        self.header.end = groups.start + 1
        return groups[1:]

    @property
    def steps(self) -> int:
        """The most that any wave of its group has taken."""
        return max(int(wave.steps) for wave in self.waves)

    def watch(self) -> None:
        """Notes whether its registers are as they were last time, as when it only waits."""
        frame, fingerprint = self.setup.frame, 0
        size = frame.wave_bytes - frame.first_register
        for slot in range(len(self.waves)):
            registers = self._within_wave(slot, frame.first_register, size)
            fingerprint = zlib.crc32(registers.data, fingerprint)
        self.is_idle, self._fingerprint = fingerprint == self._fingerprint, fingerprint

    def _within_wave(self, slot: int, offset: int, size: int) -> NDArray[np.uint8]:
        start = self._waves_at + slot * self.setup.frame.wave_bytes + offset
        return self._bytes[start : start + size]

    def rounds(self, slot: int, loop: state.Loop) -> int:
        return int(self._within_wave(slot, loop.counter, _WORD).view(np.uint64)[0])

    def register(self, slot: int, register: ir.Register) -> NDArray[Any]:
        """A NumPy view of one wave's register."""
        frame, type = self.setup.frame, state.stored_type(register.type)
        raw = self._within_wave(slot, frame.registers[register], frame.size_of(register))
        return raw.view(f"{type.kind}{type.size}")

    def take_over(self, number: int, group: StoppedGroup) -> None:
        self.assign(range(number, number + 1))
        self.header.started = 1
        setup, frame = self.setup, self.setup.frame
        granules = setup.scratch_bytes // frame.granule
        shape = (len(self.waves), frame.function.wave_size, granules, frame.granule)
        by_lane = group.scratch.reshape(shape)
        own = np.concatenate([group.lds, by_lane.swapaxes(1, 2).ravel()])
        self._bytes[self._lds_at : self._lds_at + setup.cleared_bytes] = own
        traced = self._trace_from(number)
        for slot, wave in enumerate(self.waves):
            wave.status = Status.ENDED
            if traced.group == number:
                wave.log = traced.log + slot * setup.log_bytes
                wave.records = traced.records + slot * setup.log_bytes
        for slot, stopped in group.waves.items():
            wave = self.waves[slot]
            wave.status = Status.WAITING if stopped.waits else Status.READY
            wave.block, wave.steps = stopped.block, stopped.steps
            for register in frame.function.blocks[stopped.block].live:
                value, is_flag = stopped.registers[register], register.type is ir.Type.BOOL
                self.register(slot, register)[:] = -value.astype(np.int32) if is_flag else value
