"""Cuts a launch into batches of groups, and decides which runs when.

Ordinarily one batch runs to its end before the next starts, which keeps the working memory small
and in the cache. Two things change once a batch has run for suspiciously long:

- It may be waiting for a later group, so as many start as the chip could hold at once.
- It may never end. One of its groups goes ahead as a lead group, which reaches the step limit as
  soon as a small launch would. If the lead group ends instead, the scheduler learns to be more
  patient.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from gpukern.emulator.engines.numpy.arithmetic import quiet_errors
from gpukern.emulator.engines.numpy.batch import Batch, Layout
from gpukern.emulator.engines.numpy.codegen import Generator
from gpukern.emulator.engines.numpy.runner import CompiledBlock, GroupRunner
from gpukern.emulator.engines.numpy.stopping import stopped_groups
from gpukern.emulator.engines.numpy.values import DTYPES, Wave
from gpukern.emulator.engines.snapshot import Snapshot
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch

BATCH_LANES = 65536
"""Enough to dwarf the cost of a NumPy call, and few enough for the cache."""
_BATCH_BYTES = 8 << 20
"""For LDS and private memory."""
_STEPS_BEFORE_LEAD = 1 << 13
"""How many steps a batch may take before one of its groups goes ahead alone."""
_LEAD_TURNS = 128
"""The lead group's turns for each turn of the other groups."""
_WAITING_LEAD_TURNS = 16
"""Fewer turns, for a lead group that may be spending its steps on waiting for the others."""


class NumpyEngine:
    def __init__(self, function: ir.Function) -> None:
        self.wave = Wave(function.wave_size)
        generator = Generator(self.wave)
        self.compiled_blocks = [
            CompiledBlock(function, block, generator) for block in function.blocks
        ]
        unset = function.blocks[0].live
        self.zeros = {generator.key(each): DTYPES[each.type].type(0) for each in unset}
        self.keys = generator.keys
        self.may_wait_for_groups = function.can_poll
        # glibc returns freed memory to the system, to fault it in again for the next array, until
        # it has seen a large block freed. This one is never touched, so it costs nothing.
        np.empty(16 << 20, np.uint8)

    def run(
        self,
        launch: Launch,
        should_stop: Callable[[], bool] = lambda: False,
        make_batch: Callable[..., Batch] = Batch,
        groups: Sequence[int] | None = None,
    ) -> Snapshot | None:
        """Asks `should_stop` between turns. Returns what is left to do, if it has stopped.

        With `groups`, whose numbers rise, it runs only those.
        """
        groups = range(launch.grid.groups) if groups is None else groups
        with quiet_errors():
            return _Scheduler(self, launch, should_stop, make_batch, groups).run()


def groups_per_batch(layout: Layout) -> int:
    by_lanes = BATCH_LANES // layout.item.size
    by_bytes = _BATCH_BYTES // max(1, layout.bytes_per_group)
    return max(1, min(by_lanes, by_bytes))


class _Scheduler:
    def __init__(
        self,
        engine: NumpyEngine,
        launch: Launch,
        should_stop: Callable[[], bool],
        make_batch: Callable[..., Batch],
        groups: Sequence[int],
    ) -> None:
        self.should_stop, self.make_batch = should_stop, make_batch
        self.engine = engine
        self.launch = launch
        self.layout = Layout(launch, engine.wave)
        self.batch_groups = groups_per_batch(self.layout)
        self.groups, self.total = groups, len(groups)
        self.started = self.done = 0
        self.runners: deque[GroupRunner] = deque()
        self.lead: GroupRunner | None = None
        self.steps_before_lead = min(_STEPS_BEFORE_LEAD, launch.max_steps // _WAITING_LEAD_TURNS)

    def run(self) -> Snapshot | None:
        while self.done < self.total:
            if self._may_start():
                self._start_batch()
            if self.runners:
                self._run_turn(self.runners.popleft())
            if self.lead:
                self._run_lead(self.lead)
            if self.done < self.total and self.should_stop():
                runners = [*self.runners, *filter(None, [self.lead])]
                return Snapshot(self.started, stopped_groups(runners, self.engine.keys))
        return None

    def _may_start(self) -> bool:
        if self.started == self.total:
            return False
        if self.lead and self.engine.may_wait_for_groups:
            chip = self.launch.binary.chip
            room = chip.compute_units * chip.simds_per_unit * chip.max_waves
            return (self.started - self.done) * self.layout.waves_per_group < room
        return self.started == self.done

    def _start_batch(self) -> None:
        groups = self.groups[self.started : self.started + self.batch_groups]
        self.started += len(groups)
        batch = self.make_batch(self.layout, groups, dict(self.engine.zeros))
        self.runners.append(
            GroupRunner(self.engine.compiled_blocks, batch, len(groups), {0: [batch.wave_set]})
        )

    def _run_turn(self, runner: GroupRunner) -> None:
        runner.take_turn()
        if runner.preempted and runner.steps > self.steps_before_lead and not self.lead:
            self.lead = runner.detach_one_group()
        if runner.preempted:
            self.runners.append(runner)
        self._report(0 if runner.preempted else runner.groups)

    def _run_lead(self, lead: GroupRunner) -> None:
        for _ in range(_WAITING_LEAD_TURNS if self.engine.may_wait_for_groups else _LEAD_TURNS):
            lead.take_turn()
            if not lead.preempted:
                self.lead, self.steps_before_lead = None, 2 * lead.steps
                self._report(lead.groups)
                return
            self._report(0)
            if self.should_stop():
                return

    def _report(self, newly_done: int) -> None:
        self.done += newly_done
        if self.launch.progress:
            self.launch.progress(self.done, self.total)
