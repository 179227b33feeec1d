"""Decides what the screen must watch in a launch, lays out its memory, and runs it."""

from __future__ import annotations

import ctypes
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gpukern.core.binary import Space, Variable
from gpukern.core.chips import divide_up
from gpukern.core.diagnostics import KernelFault
from gpukern.core.signature import MESSAGE_BUFFER
from gpukern.emulator.engines.native import NativeEngine, Shape, Unavailable
from gpukern.emulator.engines.native.accesses import Operands
from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.tasks import ProbeMemory, address_of
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit
from gpukern.emulator.launch import Launch
from gpukern.emulator.memory import Region
from gpukern.emulator.sanitizer import races
from gpukern.emulator.sanitizer.backup import Backup
from gpukern.emulator.sanitizer.findings import Checks, Report
from gpukern.emulator.sanitizer.probes import Outline
from gpukern.emulator.sanitizer.screen import cells, state
from gpukern.emulator.sanitizer.screen.cells import Scheme, Watch
from gpukern.emulator.sanitizer.screen.instrument import Instrumenter
from gpukern.emulator.sanitizer.updates import feeding_loads

_Cluster = list[Region]
_Key = tuple[ir.Access, type[ir.MemoryStatement]]


@dataclass(frozen=True)
class Suspects:
    groups: list[int]
    """All, in order."""
    firsts: set[int]
    """For each place in the code, the first of them, and any group that it has met there."""
    has_faulted: bool
    launch: Launch
    """With the trace."""


class _Wanted(Exception):
    """The code is about to write an array of which there is no backup."""


class Screen:
    """One kernel's. It adds to `function`, which no other may then use."""

    def __init__(self, function: ir.Function, outline: Outline, report: Report) -> None:
        self._function, checks = function, report.checks
        statements = (each for block in function.blocks for each in block.statements)
        self._accesses = [each for each in statements if isinstance(each, ir.MemoryStatement)]
        self._feeding = feeding_loads(function)
        feeders = {load for loads in self._feeding.values() for load in loads}
        self._alone = set(_alone_between_barriers(function, checks)) - feeders
        trusts_lockstep = races.trusts_lockstep(report)
        self._warp_size = None
        """Only if the lanes of a warp can be ordered without a barrier."""
        may_sync = checks.warp_size and any(map(_stores_locally, self._accesses))
        if may_sync or trusts_lockstep:
            self._warp_size = checks.warp_size or function.wave_size
        instrumenter = Instrumenter(function, outline, checks, trusts_lockstep)
        instrumenter.instrument()
        self._has_barriers = instrumenter.has_barriers
        self._sites = {each: instrumenter.new_site() for each in self._accesses}
        self._site_count = instrumenter.sites
        self._engines: dict[tuple[Scheme, frozenset[ir.MemoryStatement]], NativeEngine] = {}
        self._written: set[str] = set()
        """The arrays that accesses with no stated intent have been seen to write."""
        self.is_compiled = False

    def run(self, report: Report, backup: Backup) -> Suspects:
        """Raises `Unavailable`. `backup` gets all that the launch writes."""
        while True:
            try:
                return self._run_once(report, backup)
            except _Wanted:
                backup.restore()

    def _run_once(self, report: Report, backup: Backup) -> Suspects:
        launch = report.launch
        raced = [
            each
            for each in races.watched(report, self._accesses, self._feeding)
            if not _is_ignored(each.access, report.checks)
        ]
        clusters = _clusters(launch)
        written = self._written_clusters(launch, clusters, set(raced))
        if not all(_can_be_written(region) for each in written for region in each):
            raise Unavailable("the kernel writes an array that overlaps a read-only one")
        backup.add(region for each in written for region in each)
        watched = [each for each in written if _may_have_findings(each, report)]
        sites = frozenset(each for each in raced if self._needs_watch(each, launch, watched))
        members = divide_up(launch.grid.group_size, self._warp_size or 1)
        member_bits = (members - 1).bit_length()
        scheme = self._scheme(sites, launch.grid.groups, member_bits)
        memory = _Memory(launch, scheme, self._site_count, clusters, written, watched)
        memory.shared.member_bits = member_bits

        def progress(done: int, total: int) -> None:
            if wanted := memory.wanted():
                self._written |= wanted
                raise _Wanted
            if launch.progress:
                launch.progress(done, total)

        own, engine = replace(launch, progress=progress), self._engine(scheme, sites)
        engine.prepare(Shape.of(own))
        self.is_compiled = True
        has_local = any(each.access.space is Space.LOCAL for each in sites)
        size = ctypes.sizeof(state.Group) + has_local * scheme.bytes_for(Space.LOCAL, own.lds_bytes)
        try:
            engine.run(own, probes=ProbeMemory(ctypes.addressof(memory.shared), size))
        except KernelFault as fault:
            assert fault.work_item is not None
            return memory.suspects(own, faulted=own.grid.place_of(fault.work_item)[0])
        return memory.suspects(own)

    def _written_clusters(
        self, launch: Launch, clusters: Sequence[_Cluster], raced: Set[ir.MemoryStatement]
    ) -> list[_Cluster]:
        names = set(self._written)
        for each in self._accesses:
            if each.access.space is Space.GLOBAL and not isinstance(each, ir.Load):
                allowed = [region for region in launch.allowed(each.access) if region.writable]
                if each not in raced or each.access.intended is not None:
                    names.update(region.name for region in allowed)
        return [each for each in clusters if any(region.name in names for region in each)]

    def _needs_watch(
        self, statement: ir.MemoryStatement, launch: Launch, watched: Sequence[_Cluster]
    ) -> bool:
        access = statement.access
        if access.space is Space.LOCAL:
            return statement not in self._alone
        if access.intended is None:
            return True
        return any(region in each for region in launch.allowed(access) for each in watched)

    def _scheme(self, sites: Set[ir.MemoryStatement], groups: int, member_bits: int) -> Scheme:
        if groups >> cells.WHO_BITS:
            raise Unavailable("the launch has too many groups")
        writes = [each.access for each in sites if not isinstance(each, ir.Load)]
        local_cell, global_cell = (
            math.gcd(cells.WORD, *(a.element.size for a in writes if a.space is space))
            for space in (Space.LOCAL, Space.GLOBAL)
        )
        has_one_epoch = not self._has_barriers and not groups << member_bits >> cells.WHO_BITS
        return Scheme(local_cell, global_cell, self._warp_size, has_one_epoch)

    def _engine(self, scheme: Scheme, sites: frozenset[ir.MemoryStatement]) -> NativeEngine:
        if (scheme, sites) not in self._engines:
            watches = {
                (each.access, type(each)): Watch(self._sites[each], bool(self._feeding.get(each)))
                for each in sites
            }
            engine = NativeEngine(self._function, partial(_watch, scheme, watches))
            self._engines[scheme, sites] = engine
        return self._engines[scheme, sites]


def _watch(
    scheme: Scheme,
    watches: Mapping[_Key, Watch],
    slice: Slice,
    statement: ir.MemoryStatement,
    operands: Operands,
) -> None:
    if watch := watches.get((statement.access, type(statement))):
        cells.write_watch(scheme, watch, slice, statement, operands)


def _stores_locally(statement: ir.MemoryStatement) -> bool:
    return isinstance(statement, ir.Store) and statement.access.space is Space.LOCAL


def _is_ignored(access: ir.Access, checks: Checks) -> bool:
    return isinstance(access.intended, Variable) and access.intended.name in checks.ignored_buffers


def _can_be_written(region: Region) -> bool:
    return region.data is not None and region.data.flags.writeable


def _may_have_findings(cluster: _Cluster, report: Report) -> bool:
    silent = {MESSAGE_BUFFER, *report.checks.ignored_buffers}
    return any(each.name not in silent and each not in report.launch.tables for each in cluster)


def _clusters(launch: Launch) -> list[_Cluster]:
    """All of global memory. Only the user's arrays can overlap."""
    arrays = launch.memory.regions.values()
    others = ([each] for each in launch.mapped[Space.GLOBAL] if each not in arrays)
    clusters = (*launch.memory.overlapping(), *others)
    return [cluster for cluster in clusters if any(region.size for region in cluster)]


def _alone_between_barriers(function: ir.Function, checks: Checks) -> Iterator[ir.MemoryStatement]:
    """The accesses to local memory in stretches of code that only read it, or only use atomics."""
    parents = list(range(len(function.blocks)))

    def root(number: int) -> int:
        while parents[number] != number:
            parents[number] = number = parents[parents[number]]
        return number

    unfenced = checks.unfenced.get(Space.LOCAL, frozenset())
    for number, block in enumerate(function.blocks):
        if block.exit is not Exit.BARRIER or block.last_address in unfenced:
            for successor in block.successors:
                parents[root(successor)] = root(number)
    stretches = defaultdict(list)
    for number, block in enumerate(function.blocks):
        for each in block.statements:
            if isinstance(each, ir.MemoryStatement) and each.access.space is Space.LOCAL:
                stretches[root(number)].append(each)
    for accesses in stretches.values():
        if set(map(type, accesses)) in ({ir.Load}, {ir.Atomic}):
            yield from accesses


class _Memory:
    """Keeps alive all that `shared` points to."""

    def __init__(
        self,
        launch: Launch,
        scheme: Scheme,
        sites: int,
        clusters: Sequence[_Cluster],
        written: Sequence[_Cluster],
        watched: Sequence[_Cluster],
    ) -> None:
        self._clusters = clusters
        self._cells: list[NDArray[np.uint8]] = []
        self._areas = (state.Area * (len(clusters) + 1))()
        for area, cluster in zip(self._areas, clusters, strict=False):
            assert cluster[0].data is not None
            area.start, area.host = cluster[0].address, address_of(cluster[0].data)
            area.size = max(region.end for region in cluster) - area.start
            # A write to what is not writable only faults.
            area.is_copied = cluster in written or not any(each.writable for each in cluster)
            if cluster in watched:
                self._cells.append(np.zeros(scheme.bytes_for(Space.GLOBAL, area.size), np.uint8))
                area.cells = address_of(self._cells[-1])
        areas = ctypes.addressof(self._areas)
        self._sites = np.full((sites, 2), np.array([state.NOBODY, areas], np.uint64))
        self._suspected = np.zeros(launch.grid.groups, np.uint8)
        self._locks = np.zeros(state.LOCKS * state.LOCK_BYTES, np.uint8)
        lists = map(address_of, (self._sites, self._suspected, self._locks))
        self.shared = state.Shared(areas, *lists, launch.lds_bytes)

    def wanted(self) -> set[str]:
        pairs = zip(self._areas, self._clusters, strict=False)
        return {region.name for area, cluster in pairs if area.is_wanted for region in cluster}

    def suspects(self, launch: Launch, faulted: int | None = None) -> Suspects:
        pairs = set(self._sites[:, 0].tolist()) - {state.NOBODY}
        firsts = {group for pair in pairs for group in divmod(pair, 1 << 32)}
        if faulted is not None:
            firsts.add(faulted)
            self._suspected[faulted] = 1
        return Suspects(self._suspected.nonzero()[0].tolist(), firsts, faulted is not None, launch)
