"""Puts each task's costs in the cycles of one compute unit, which gets its share of the chip."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpukern.timing import icache
from gpukern.timing.accesses import Costs
from gpukern.timing.hardware import L2_LATENCY, LINE_BYTES
from gpukern.timing.occupancy import Occupancy
from gpukern.timing.sample import Floats, Sample
from gpukern.timing.steps import Step


class Task(NamedTuple):
    """One wave's run of a step. From `icache` on, the fields are cycles of those units."""

    step: Step
    weight: float
    pause: float
    latency: float
    """The cycles that a load takes once its cache lines are on their way."""
    conflicts: float
    code_latency: float
    icache: float
    lds: float
    fetch: float
    l2: float
    l3: float
    atomic: float
    memory: float


class Work:
    """The work of the traced groups."""

    def __init__(self, sample: Sample, costs: Costs, occupancy: Occupancy) -> None:
        self.sample, self.chip, self.hardware = sample, occupancy.chip, occupancy.hardware
        self._weights = sample.by_task(sample.runs.weight)
        self.mean_weight = float(self._weights.mean()) if len(self._weights) else 1.0
        """For how many tasks of the whole run an average traced one stands."""
        missed = sample.by_task(icache.miss_rates(sample, self.hardware.icache_bytes))
        missed *= self._column("code_bytes")
        self._cycles = _unit_cycles(costs, missed, occupancy)
        pauses = self._column("pause")
        pauses[sample.first_tasks + sample.lengths - 1] += sample.runs.jump
        code_latency = missed / self.hardware.code_burst_bytes * L2_LATENCY
        columns = [self._weights, pauses, costs.latency, costs.conflicts, code_latency]
        columns += self._cycles.values()
        self._fields = [list(map(sample.program.steps.__getitem__, sample.task_steps.tolist()))]
        self._fields += (column.tolist() for column in columns)

    def tasks(self, wave: int) -> Iterator[Task]:
        start, end = self.sample.wave_starts[wave : wave + 2]
        return map(Task._make, zip(*(field[start:end] for field in self._fields), strict=True))

    def _column(self, name: str) -> Floats:
        return self.sample.program.column(name).take(self.sample.task_steps)

    def demand(self) -> dict[str, float]:
        """The cycles for which an average group keeps each of `UNITS` busy."""
        simds, sample = self.chip.simds_per_group, self.sample
        vector = self._column("vector")
        cycles = {
            "alu": vector / (simds * self.hardware.alus_per_simd),
            "scalar": self._column("scalar") / simds,
            "transcendental": self._column("transcendental") / simds,
            "matrix": self._column("matrix") / simds,
            **self._cycles,
        }
        cycles["fetch"] = cycles["fetch"] / self.chip.units_per_group  # Each has an address unit.
        groups = len(sample.trace.groups)
        return {name: float((each * self._weights).sum()) / groups for name, each in cycles.items()}


def _unit_cycles(costs: Costs, missed_code: Floats, occupancy: Occupancy) -> dict[str, Floats]:
    chip, hardware = occupancy.chip, occupancy.hardware
    share, deep = occupancy.share, hardware.hierarchy
    peak_bytes = chip.bandwidth_gbs * 1000 / chip.clock_mhz
    l3_bytes = deep.l3_gbs * 1000 / chip.clock_mhz if deep else np.inf
    refill = hardware.code_line_nanoseconds * chip.clock_mhz / 1000
    icache_users = min(chip.units_per_icache // chip.units_per_group, occupancy.units)
    return {
        "icache": missed_code / LINE_BYTES * refill * icache_users,
        "lds": costs.lds,
        "fetch": costs.fetch,
        "l2": costs.l2 / min(1, occupancy.channels * share),
        "l3": costs.l3 * chip.line_bytes / (l3_bytes * share),
        "atomic": costs.atomic / min(1, occupancy.channels * share),
        "memory": costs.memory
        * chip.line_bytes
        / (peak_bytes * hardware.memory_efficiency * share),
    }
