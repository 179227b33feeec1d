"""Decides where each line that a wave touches is found.

A line is still in a cache if the lines touched since its last use fit there. Their number is
estimated from the gaps between uses, as in Eklöv and Hagersten's StatStack. A group's waves are
taken to move in step, and each resident group to get an equal part of each cache.
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpukern.emulator import Trace
from gpukern.emulator.trace import Integers
from gpukern.timing.hardware import L1_LATENCY, L2_LATENCY, LINE_BYTES, MEMORY_LATENCY
from gpukern.timing.occupancy import Occupancy
from gpukern.timing.patterns import Flags
from gpukern.timing.sample import Floats

NEVER = 2**31 - 1
"""Longer than any gap, yet it fits NumPy's default integer on a 32-bit host such as a browser."""
NO_CLAUSE = -1
_LATENCIES = np.array([L1_LATENCY, L2_LATENCY, MEMORY_LATENCY, MEMORY_LATENCY])
"""Of each `Level`."""
_ROOM_FOR_A_CLAUSE = 5 / 12
"""Of a compute unit's share of L2. Fitted to clpeak's float4 on Cypress."""


class Kind(IntEnum):
    LOAD = 0
    UNCACHED_LOAD = 1
    STORE = 2
    ATOMIC = 3


class Level(IntEnum):
    L1 = 0
    L2 = 1
    ON_ITS_WAY = 2  # Another group has asked memory for it, at about the same time.
    MEMORY = 3


@dataclass(frozen=True)
class Touches:
    """An entry for each line of each access."""

    line: Integers
    group: Integers
    """The group's position in `Trace.groups`."""
    time: Integers
    """How many cache lines were touched before this access, group after group."""
    turn: Integers
    """How many steps the wave has run before this access."""
    weight: Floats
    """How many touches of a loop's rounds this one stands for."""
    kind: Integers
    clause: Integers
    """A number that the requests of one run of a fetch clause share."""

    def __getitem__(self, chosen: Integers | Flags) -> Touches:
        return Touches(*(getattr(self, each.name)[chosen] for each in fields(self)))


class Traffic(NamedTuple):
    """What each touch costs. All but the first count the cache lines that a level serves."""

    extra_latency: Floats
    """Beyond that of the first cache."""
    l2: Floats
    l3: Floats
    memory: Floats


def locate(touches: Touches, trace: Trace, occupancy: Occupancy) -> Traffic:
    """`touches` are in order of line and then of time."""
    levels = _Caches(touches, trace, occupancy).levels()
    extra_latency, memory = _LATENCIES[levels] - L1_LATENCY, _traffic(touches, levels, occupancy)
    return Traffic(extra_latency, 1.0 * (levels != Level.L1), np.zeros(len(levels)), memory)


class _Caches:
    def __init__(self, touches: Touches, trace: Trace, occupancy: Occupancy) -> None:
        chip, self.hardware = occupancy.chip, occupancy.hardware
        self.touches, self.trace = touches, trace
        self.all_start_at_once = occupancy.load <= occupancy.room
        self.groups, self.l2_bytes = occupancy.groups, chip.l2_kib * 1024
        self.gaps = gaps_of(touches)
        on_chip = min(occupancy.groups, occupancy.resident * chip.compute_units)
        parts = (self.hardware.l1_bytes / occupancy.resident, chip.l2_kib * 1024 / on_chip)
        lines = np.divide(parts, chip.line_bytes)
        self.l1_gap, self.l2_gap = lines_within(self.gaps).searchsorted(lines, "right")
        """The longest gaps that a line survives."""

    def levels(self) -> Integers:
        touches, kinds = self.touches, self.touches.kind
        shared = Level.ON_ITS_WAY if self.all_start_at_once else Level.L2
        levels = np.where(self._is_brought_by_others(touches), shared, Level.MEMORY)
        levels[self.gaps <= self.l2_gap] = Level.L2
        if not self.hardware.has_coherent_l2:
            levels[kinds == Kind.UNCACHED_LOAD] = Level.MEMORY

        loads = (kinds == Kind.LOAD).nonzero()[0]
        in_l1 = (gaps_of(touches[loads]) <= self.l1_gap) | self._is_always_there(touches[loads])
        levels[loads[in_l1]] = Level.L1

        atomics = (kinds == Kind.ATOMIC).nonzero()[0]
        if len(atomics):
            missed = atomics[levels[atomics] == Level.MEMORY]
            levels[missed[self._is_surplus(touches[missed])]] = Level.L2

        # A line is written back once, however many stores reach it while it waits.
        stores = (kinds == Kind.STORE).nonzero()[0]
        patience = self.l2_gap if self.hardware.has_coherent_l2 else self.l1_gap
        joins = (gaps_of(touches[stores]) <= patience) | self._is_brought_by_others(touches[stores])
        levels[stores] = np.where(joins, Level.L2, Level.MEMORY)
        return levels

    def _is_brought_by_others(self, touches: Touches) -> Flags:
        """In a run of groups, each shares as much with the one before as with its traced twin."""
        groups = touches.group
        if self.trace.is_partial:
            first, last = ends_of_runs(touches.line * len(self.trace.groups) + groups // 2)
            return np.not_equal(groups[first], groups[last])
        return np.not_equal(groups, groups[ends_of_runs(touches.line)[0]])

    def _is_surplus(self, misses: Touches) -> Flags:
        """An array of counters that fits in L2 misses only once for each of its lines."""
        is_surplus = np.zeros(len(misses.line), np.bool_)
        for array in self.trace.arrays:
            first, last = array.address // LINE_BYTES, (array.end - 1) // LINE_BYTES
            inside = ((first <= misses.line) & (misses.line <= last)).nonzero()[0]
            if array.size <= self.l2_bytes:
                so_far = misses.weight[inside].cumsum() * self.groups / len(self.trace.groups)
                is_surplus[inside] = so_far > last - first + 1
        return is_surplus

    def _is_always_there(self, loads: Touches) -> Flags:
        """Lines that every group of a large launch reads stay in L1, if they all fit."""
        groups = len(self.trace.groups)
        visits = starts_run(loads.line * groups + loads.group).cumsum()
        first, last = ends_of_runs(loads.line)
        is_common: Flags = visits[last] - visits[first] + 1 == groups
        common_bytes = LINE_BYTES * np.count_nonzero(is_common & starts_run(loads.line))
        return is_common & (not self.all_start_at_once and common_bytes <= self.hardware.l1_bytes)


def starts_run(values: Integers) -> Flags:
    starts = np.ones(len(values), np.bool_)
    starts[1:] = values[1:] != values[:-1]
    return starts


def ends_of_runs(values: Integers) -> tuple[Integers, Integers]:
    """For each value, the first and the last index of its run of equal ones."""
    starts = starts_run(values).nonzero()[0]
    lengths = np.diff(starts, append=len(values))
    return starts.repeat(lengths), (starts + lengths - 1).repeat(lengths)


def gaps_of(touches: Touches) -> Integers:
    """The time since the same group last touched the line."""
    is_first = starts_run(touches.line) | starts_run(touches.group)
    return np.where(is_first, NEVER, np.diff(touches.time, prepend=0))


def lines_within(gaps: Integers) -> Floats:
    """For gaps of 1, 2, ...: a touch in the gap adds a line if its own next use lies beyond."""
    reused = np.bincount(gaps[gaps != NEVER], minlength=1).cumsum()
    lines: Floats = (len(gaps) - reused).cumsum() / len(gaps)
    return lines


def _traffic(touches: Touches, levels: Integers, occupancy: Occupancy) -> Floats:
    misses = levels == Level.MEMORY
    traffic: Floats = misses * np.where(touches.kind == Kind.ATOMIC, 2.0, 1.0)
    # A clause has all its fetches in flight at once, on every unit. Lines that have no room are
    # taken to be fetched twice. No source says so. But in clpeak, float4 costs Cayman half its
    # bandwidth, Cypress a third and Loveland none: they have the same L1, and ever more L2 a unit.
    fetched = (misses & (touches.clause != NO_CLAUSE)).nonzero()[0]
    lines, clauses = touches.line[fetched], touches.clause[fetched]
    ordered = np.sort(clauses.astype(np.int64) << 32 | lines)
    distinct = np.bincount(ordered[starts_run(ordered)] >> 32)[clauses]
    l2_share = occupancy.chip.l2_kib * 1024 / occupancy.units
    room = max(occupancy.hardware.l1_bytes, _ROOM_FOR_A_CLAUSE * l2_share) / LINE_BYTES
    moved = distinct * np.minimum(distinct / room, 2)
    traffic[fetched] = np.maximum(1, moved / np.bincount(clauses)[clauses])
    return traffic
