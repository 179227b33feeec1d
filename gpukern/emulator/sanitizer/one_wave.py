"""Tells the debugger when the wave that it follows meets each finding."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch
from gpukern.emulator.sanitizer.batch import CheckedBatch
from gpukern.emulator.sanitizer.findings import Checks, Finding, Report
from gpukern.emulator.sanitizer.probes import Outline


class Case(NamedTuple):
    """A wave's first case of a finding."""

    finding: Finding
    instruction: int
    visit: int
    """How often the wave has come to that instruction by then, counting from 1."""


class WaveReport(Report):
    """Heeds the cases of one wave. The other waves only give it something to race with."""

    def __init__(self, launch: Launch, checks: Checks, group: int, wave: int) -> None:
        super().__init__(launch, checks)
        self._group, self._wave = group, wave
        self._visits: Counter[int] = Counter()
        self._latest = 0
        """The address of the last instruction of the wave's latest block."""
        self._moments: dict[Hashable, tuple[int, int]] = {}

    def count_visits(self, function: ir.Function, outline: Outline) -> None:
        """Starts each block with a probe."""
        for block in function.blocks:
            if addresses := outline.addresses[block]:
                block.statements.insert(0, ir.Probe((), (), partial(self._enter, addresses)))

    def _enter(self, addresses: Sequence[int], batch: CheckedBatch) -> None:
        if self.heeds(batch.numbers[batch.wave_set.group], batch.wave_set.slot).any():
            self._visits.update(addresses)
            self._latest = addresses[-1]

    def heeds(self, groups: Lanes, waves: Lanes | None = None) -> Lanes:
        return (groups == self._group) & (np.True_ if waves is None else waves == self._wave)

    def add(
        self, key: Hashable, instruction: int | None, count: int, make: Callable[[], Finding]
    ) -> None:
        super().add(key, instruction, count, make)
        address = self._latest if instruction is None else instruction
        self._moments.setdefault(key, (address, self._visits[address]))

    def cases(self) -> list[Case]:
        return [Case(each, *self._moments[key]) for key, each in self._kept()]
