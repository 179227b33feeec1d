"""A batch of the NumPy engine that shows its accesses and barriers to the checks."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from gpukern.core.abi import LANE_SLOTS
from gpukern.core.binary import Space, Variable
from gpukern.emulator.engines.numpy.batch import Layout
from gpukern.emulator.engines.numpy.values import DTYPES, Lanes, anywhere, is_uniform
from gpukern.emulator.engines.numpy.wave_set import WaveSet, spread
from gpukern.emulator.engines.numpy.windows import Window
from gpukern.emulator.lanes import ir
from gpukern.emulator.sanitizer.barriers import Barriers
from gpukern.emulator.sanitizer.findings import Report
from gpukern.emulator.sanitizer.races import Races, Visit
from gpukern.emulator.sanitizer.shadow import Shadow
from gpukern.emulator.sanitizer.tags import TaggedBatch
from gpukern.emulator.sanitizer.uses import Uses


class CheckedBatch(TaggedBatch):
    def __init__(
        self,
        report: Report,
        races: Races,
        layout: Layout,
        groups: Sequence[int],
        registers: dict[int, Lanes],
    ) -> None:
        super().__init__(report.tagged, layout, groups, registers)
        self._races = races
        self._local_history = races.local_history(self.rows[Space.LOCAL].size)
        batch = weakref.proxy(self)  # A cycle would keep each batch's arrays until a collection.
        self.barriers = Barriers(report, batch, races.stamps.warp_size)
        self.uses = Uses(report, batch)
        self.shadows = {space: Shadow(report, batch, self.uses, space) for space in self.rows}

    def sync_warps(self, lanes: Lanes) -> None:
        self.barriers.note_warp_sync(lanes)

    def pass_barrier(self, wave_sets: Iterable[WaveSet]) -> None:
        if groups := [wave_set.group.ravel() for wave_set in wave_sets]:
            passing = np.unique(np.concatenate(groups))
            self.barriers.release(passing)
            if self._races.releases:
                self._races.releases.note_barrier(self.numbers[passing])

    def load(self, statement: ir.Load, mask: Lanes, base: Lanes, offset: Lanes) -> Sequence[Lanes]:
        self._watch(statement, mask, base, offset)
        return super().load(statement, mask, base, offset)

    def atomic(
        self, statement: ir.Atomic, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> Lanes:
        is_done = ~self.barriers.is_storing()
        self._watch(statement, mask, base, offset)
        if self._races.releases and anywhere(mask):
            now = {s: self._listed(self._stamps(statement, s), mask) for s in self.barriers.epochs}
            addresses, is_done = (self._listed(each, mask) for each in (base + offset, is_done))
            self._races.releases.note_atomic(addresses, now, is_done)
            self.barriers.note_warp_sync(mask)
        return super().atomic(statement, mask, base, offset, *data)

    def store(
        self, statement: ir.Store, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> None:
        """Writes of one same value are no race, so it looks at memory before and after."""
        row = self.row(statement.access)
        values = [value.astype(DTYPES[statement.access.element]) for value in data]
        for window, index, lanes in self.resolve(statement, mask, base, offset):
            visit = self._visit(statement, window, lanes, base + offset)
            if visit:
                self._races.visit(visit, self._unlike(values, window.read(index, row), lanes))
            window.write(index, row, lanes, values)
            if visit and (losses := self._unlike(values, window.read(index, row), lanes)).any():
                self._races.overwritten(visit, losses)

    def _watch(
        self, statement: ir.MemoryStatement, mask: Lanes, base: Lanes, offset: Lanes
    ) -> None:
        if not self._races.site(statement):
            return
        for window, _, lanes in self.resolve(statement, mask, base, offset):
            if statement.access.scalar:  # The first lane stands for the wave.
                lanes = lanes & mask & (self.layout.wave.lane == 0)
            if visit := self._visit(statement, window, lanes, base + offset):
                self._races.visit(visit)

    def _visit(
        self, statement: ir.MemoryStatement, window: Window, lanes: Lanes, address: Lanes
    ) -> Visit | None:
        """None if nothing can race there."""
        intended = statement.access.intended
        if isinstance(intended, Variable) and intended.name == LANE_SLOTS:
            return None
        is_local = statement.access.space is Space.LOCAL
        history = self._local_history if is_local else self._races.histories.get(window.region)
        if history is None or not self._races.site(statement) or not anywhere(lanes):
            return None
        if not is_local and not isinstance(statement, ir.Load):
            self.barriers.note_store(has_result=bool(statement.results))
        start = self.wave_set.group * self.layout.lds_bytes if is_local else -history.start
        stamps = self._stamps(statement, statement.access.space)
        address = address.astype(np.int64)
        listed = (self._listed(each, lanes) for each in (address, address + start, stamps))
        return Visit(statement, window.region, history, *listed)

    def _stamps(self, statement: ir.MemoryStatement, space: Space) -> Lanes:
        wave_set, wave, barriers = self.wave_set, self.layout.wave, self.barriers
        return self._races.stamps.of(
            self.numbers[wave_set.group].astype(np.uint64),
            barriers.epochs[space][wave_set.group],
            (wave_set.slot * wave.size + wave.lane).astype(np.uint64),
            barriers.warp_epochs(isinstance(statement, ir.Atomic)),
            self._races.site(statement),
        )

    def _listed(self, value: Lanes, lanes: Lanes) -> Lanes:
        """With an entry for each of these lanes."""
        full = spread(value, self.shape)
        return full.ravel() if is_uniform(lanes) else full[spread(lanes, self.shape)]

    def _unlike(self, values: Sequence[Lanes], held: Sequence[Lanes], lanes: Lanes) -> Lanes:
        """Whether memory holds something other than `values`, by lane and element."""
        parts = [self._listed(a != b, lanes) for a, b in zip(values, held, strict=True)]
        return np.stack(parts, axis=1)
