"""One group's memory, with a journal by which its writes can be undone."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpukern.core.binary import Variable
from gpukern.emulator.engines.numpy.batch import Layout
from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.engines.numpy.wave_set import spread
from gpukern.emulator.lanes import ir
from gpukern.emulator.sanitizer.tags import TaggedBatch


class JournalledBatch(TaggedBatch):
    def __init__(
        self, tagged: Sequence[Variable], layout: Layout, group: int, registers: dict[int, Lanes]
    ) -> None:
        super().__init__(tagged, layout, range(group, group + 1), registers)
        self.stamps = {space: np.zeros(rows.shape, np.uint32) for space, rows in self.rows.items()}
        """For each byte of LDS and private memory: higher if written later, and 0 if never."""
        self.journal: list[tuple[Lanes, Lanes, Lanes]] = []
        """An array, an index into it, and what was there."""

    def undo(self, length: int) -> None:
        """Until the journal is as short as this."""
        while len(self.journal) > length:
            array, index, old = self.journal.pop()
            array[index] = old

    def store(
        self, statement: ir.Store, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> None:
        self._record(statement, mask, base, offset)
        super().store(statement, mask, base, offset, *data)

    def atomic(
        self, statement: ir.Atomic, mask: Lanes, base: Lanes, offset: Lanes, *data: Lanes
    ) -> Lanes:
        self._record(statement, mask, base, offset)
        return super().atomic(statement, mask, base, offset, *data)

    def _record(self, statement: ir.MemoryStatement, *place: Lanes) -> None:
        access = statement.access
        for window, index, lanes in self.resolve(statement, *place):
            first = spread(window.flat_index(index, self.row(access)), self.shape)
            elements = first[spread(lanes, self.shape)][:, np.newaxis] + np.arange(window.count)
            self._keep(window.flat, elements)
            if access.space in self.stamps:
                by_element = self.stamps[access.space].reshape(-1, window.flat.itemsize)
                self._keep(by_element, elements)
                by_element[elements] = len(self.journal)

    def _keep(self, array: Lanes, index: Lanes) -> None:
        self.journal.append((array, index, array[index]))
