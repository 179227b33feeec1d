"""Work-groups that run together: their ids, their LDS and private memory, and checked accesses."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from gpukern.core.binary import Space
from gpukern.core.chips import divide_up, round_up
from gpukern.emulator import faults
from gpukern.emulator.engines.numpy import atomics
from gpukern.emulator.engines.numpy.recorder import Recorder
from gpukern.emulator.engines.numpy.values import DTYPES, Lanes, Wave, anywhere, is_uniform, select
from gpukern.emulator.engines.numpy.wave_set import WaveSet, spread
from gpukern.emulator.engines.numpy.windows import ByteWindow, Index, Window
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Access, Given
from gpukern.emulator.launch import Launch


class Layout:
    """What all the batches of a launch have in common."""

    def __init__(self, launch: Launch, wave: Wave) -> None:
        self.launch = launch
        self.wave = wave
        self.waves_per_group = divide_up(launch.grid.group_size, wave.size)
        self.slot = np.arange(self.waves_per_group).reshape(1, -1, 1)
        items = np.arange(self.waves_per_group * wave.size, dtype=np.uint32)
        self.item = items.reshape(1, -1, wave.size)
        self.local_ids = _coordinates(self.item, launch.grid.local_size)
        if launch.grid.local_size[0] == launch.grid.group_size > 1:
            self.local_ids[0] = self.item  # The lanes with no work-item go on counting.
        self.lds_bytes = round_up(launch.lds_bytes, 8)
        self.scratch_bytes = round_up(launch.binary.scratch_bytes, 8)
        self.global_windows: dict[Access, Window] = {}

    @property
    def bytes_per_group(self) -> int:
        return self.lds_bytes + self.scratch_bytes * self.item.size


def _coordinates(flat: Lanes, sizes: Sequence[int]) -> list[Lanes]:
    coordinates = []
    for size in sizes:
        coordinate = np.uint32(0)
        if size > 1:
            flat, coordinate = np.divmod(flat, size)
        coordinates.append(coordinate.astype(np.uint32))
    return coordinates


class Batch:
    """Generated code calls its methods, on behalf of `wave_set`."""

    def __init__(self, layout: Layout, groups: Sequence[int], registers: dict[int, Lanes]) -> None:
        self.layout = layout
        self.launch = layout.launch
        self.groups, self.numbers = groups, np.fromiter(groups, np.int64)
        """The numbers of the groups in the launch, upward: as given, and as an array."""
        self._all_groups = np.arange(len(groups)).reshape(-1, 1, 1)
        self.wave_set = WaveSet(self._all_groups, layout.slot, registers)
        numbers = self.numbers.reshape(-1, 1, 1) if len(groups) > 1 else self.numbers[0]
        self._group_ids = _coordinates(numbers, self.launch.grid.group_counts)
        items = len(groups) * layout.item.size
        self.rows = {
            Space.LOCAL: np.zeros((len(groups), layout.lds_bytes), np.uint8),
            Space.PRIVATE: np.zeros((items, layout.scratch_bytes), np.uint8),
        }
        self._own_windows: dict[Access, Window] = {}
        self.recorder = Recorder(self.launch.trace, groups)

    def given(self, statement: ir.Input) -> Lanes:
        index = statement.index
        match statement.given:
            case Given.LANE:
                return self.layout.wave.lane
            case Given.ACTIVE:
                return self.active()
            case Given.LOCAL_ID:
                return self.layout.local_ids[index]
            case Given.GROUP_ID:
                return self._group_ids[index]
            case Given.ADDRESS:
                return np.uint32(self.launch.memory.address(index))
            case Given.SIZE:
                return np.uint32(self.launch.size_of(index))

    def active(self) -> Lanes:
        grid = self.launch.grid
        active = self.layout.item < grid.group_size
        sizes = zip(grid.global_size, grid.local_size, strict=True)
        for axis, (size, local_size) in enumerate(sizes):
            last_group, rest = divmod(size, local_size)
            if rest:
                inside = active & (self.layout.local_ids[axis] < rest)
                active = select(self._group_ids[axis] == last_group, inside, active)
        return active

    def own_bytes(self, space: Space, group: int) -> Lanes:
        """All the LDS or private memory of one of its groups."""
        rows = self.rows[space]
        return rows.reshape(len(self.groups), rows.size // len(self.groups))[group]

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.wave_set.shape, self.layout.wave.size)

    def first_item(self, lanes: Lanes) -> tuple[int, faults.WorkItem]:
        """The position and the id of the lowest work-item for which `lanes` holds."""
        wave_set, shape = self.wave_set, self.shape
        item = wave_set.slot * shape[2] + self.layout.wave.lane
        rank = spread(wave_set.group * self.layout.item.size + item, shape)
        position = int(np.where(lanes, rank, rank.max() + 1).argmin())
        group, item = divmod(rank.item(position), self.layout.item.size)
        return position, self.launch.grid.work_item(self.groups[group], item)

    def note(self, statement: ir.Note, value: Lanes) -> None:
        if not self.recorder.is_idle:
            self.recorder.note(self.wave_set, statement, value)

    def close(self, record: ir.Record) -> None:
        if not self.recorder.is_idle:
            self.recorder.close(self.wave_set, record)

    def pass_barrier(self, wave_sets: Iterable[WaveSet]) -> None:
        """Hears of the waves that a barrier lets go. Only the sanitizer cares."""

    def trap(self, statement: ir.Trap, condition: Lanes) -> None:
        if anywhere(condition):
            _, item = self.first_item(condition)
            raise faults.fault(self.launch, statement.instruction, item, statement.message)

    def check(self, statement: ir.Check, mask: Lanes, holds: Lanes, *shown: Lanes) -> None:
        if not holds.all() and anywhere(lanes := mask & ~holds):
            position, item = self.first_item(lanes)
            values = [spread(each, self.shape).flat[position] for each in shown]
            raise faults.broken_guard(self.launch, statement.guard, values, item)

    def load(self, statement: ir.Load, mask: Lanes, base: Lanes, offset: Lanes) -> Sequence[Lanes]:
        access = statement.access
        values: Sequence[Lanes] = ()
        for window, index, lanes in self.resolve(statement, mask, base, offset):
            loaded = window.read(index, self.row(access))
            values = list(map(partial(select, lanes), loaded, values)) if values else loaded
        values = values or [DTYPES[access.element].type(0)] * access.count
        if access.element.size < 4:
            return [value.astype(np.uint32) for value in values]
        return values

    def store(
        self, statement: ir.Store, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> None:
        access = statement.access
        if access.element.size < 4:
            data = tuple(value.astype(DTYPES[access.element]) for value in data)
        for window, index, lanes in self.resolve(statement, mask, base, offset):
            window.write(index, self.row(access), lanes, data)

    def atomic(
        self, statement: ir.Atomic, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> Lanes:
        access, shape = statement.access, self.shape
        wants_old = bool(statement.results)
        result = np.zeros(shape, DTYPES[access.element]) if wants_old else None
        for window, index, lanes in self.resolve(statement, mask, base, offset):
            flat = window.flat_index(index, self.row(access))
            chosen = slice(None) if is_uniform(lanes) else spread(lanes, shape).reshape(-1)
            flat, *operands = (spread(each, shape).reshape(-1)[chosen] for each in (flat, *data))
            old = atomics.apply(statement.op, window.flat, flat, operands, wants_old)
            if result is not None:
                result.reshape(-1)[chosen] = old
        return result

    def row(self, access: Access) -> Lanes | None:
        """Each lane's row of memory; None if the wave set's groups are just all the rows."""
        wave_set = self.wave_set
        if access.space is Space.PRIVATE:
            wave = wave_set.group * self.layout.waves_per_group + wave_set.slot
            return wave * self.layout.wave.size + self.layout.wave.lane
        if access.space is Space.GLOBAL or wave_set.group is self._all_groups:
            return None
        return wave_set.group

    def _windows(self, statement: ir.MemoryStatement, address: int) -> Iterator[Window]:
        """The windows that the statement may use, starting with any that holds `address`."""
        access = statement.access
        regions = self.launch.allowed(access)
        regions = sorted(regions, key=lambda each: not each.address <= address < each.end)
        for kind in (Window, ByteWindow) if access.unaligned else (Window,):
            for region in regions:
                if region.writable or isinstance(statement, ir.Load):
                    yield kind(region, access, self.rows.get(access.space))

    def resolve(
        self, statement: ir.MemoryStatement, mask: Lanes, base: Lanes, offset: Lanes
    ) -> Sequence[tuple[Window, Index, Lanes]]:
        """The windows that the lanes go to, each with its index and its share of the mask."""
        access = statement.access
        wanted = np.True_ if access.scalar else mask
        if wanted is not np.True_ and not anywhere(wanted):
            return ()
        latest = self.layout.global_windows if access.space is Space.GLOBAL else self._own_windows
        window = latest.get(access)
        if window and (index := window.checked_index(wanted, base, offset)) is not None:
            return ((window, index, wanted),)
        address = (base + offset).item(0)
        for window in self._windows(statement, address):
            if (index := window.checked_index(wanted, base, offset)) is not None:
                latest[access] = window
                return ((window, index, wanted),)
        return list(self._resolve_each(statement, wanted, mask, base, offset))

    def _resolve_each(
        self, statement: ir.MemoryStatement, wanted: Lanes, mask: Lanes, base: Lanes, offset: Lanes
    ) -> Iterator[tuple[Window, Index, Lanes]]:
        for window in self._windows(statement, 0):
            index = window.index(base, offset)
            hits = wanted & (index.astype(np.int64) <= window.last)
            if anywhere(hits):
                yield window, index * hits, hits
                wanted = wanted & ~hits
        if anywhere(wanted & mask):
            position, item = self.first_item(wanted & mask)
            address = spread(base + offset, self.shape).item(position)
            writes = not isinstance(statement, ir.Load)
            raise faults.bad_access(self.launch, statement.access, writes, address, item)
