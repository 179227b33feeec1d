"""The waves of one group, of which one is followed through time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpukern.core.binary import Space, Variable
from gpukern.core.diagnostics import KernelFault
from gpukern.emulator import faults
from gpukern.emulator.engines.numpy.arithmetic import quiet_errors
from gpukern.emulator.engines.numpy.batch import Layout
from gpukern.emulator.engines.numpy.codegen import Generator
from gpukern.emulator.engines.numpy.runner import CompiledBlock
from gpukern.emulator.engines.numpy.values import DTYPES, Lanes, Wave
from gpukern.emulator.engines.numpy.wave_set import WaveSet
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit
from gpukern.emulator.launch import Launch
from gpukern.emulator.stepping.journal import JournalledBatch
from gpukern.emulator.stepping.outstanding import Effect, Outstanding

_TURN_STEPS = 512
"""Steps between checkpoints, and between the turns of the other waves."""


@dataclass
class _Wave:
    wave_set: WaveSet
    block: int | None
    """The one that it will run next. None once it has ended."""
    waits: bool = False
    outstanding: tuple[Outstanding, ...] = ()

    @property
    def can_run(self) -> bool:
        return self.block is not None and not self.waits

    def copy(self) -> _Wave:
        """Values never change in place, so it shares them."""
        return replace(
            self, wave_set=replace(self.wave_set, registers=dict(self.wave_set.registers))
        )


@dataclass(frozen=True)
class _Checkpoint:
    waves: list[_Wave]
    journal_length: int


class Stepper:
    def __init__(
        self,
        function: ir.Function,
        launch: Launch,
        group: int,
        item: int,
        explain: Callable[[KernelFault], None],
        effects: Mapping[int, Effect],
        tagged: Sequence[Variable],
    ) -> None:
        self.launch, self.group, self._explain = launch, group, explain
        self._function, self._effects = function, effects
        self.slot, self.lane = divmod(item, function.wave_size)
        self.trail: list[tuple[int, int]] = []
        """For each step so far: its block, and the mask before it."""
        self.fault: KernelFault | None = None
        """What keeps the next step from being taken."""
        self._lanes = Wave(function.wave_size)
        generator = Generator(self._lanes)
        self._compiled_blocks = [
            CompiledBlock(function, block, generator) for block in function.blocks
        ]
        self._keys = {each: generator.key(each) for each in _registers_of(function)}
        zeros = {key: DTYPES[each.type].type(0) for each, key in self._keys.items()}
        self._batch = JournalledBatch(tagged, Layout(launch, self._lanes), group, zeros)
        with quiet_errors():
            self._waves = self._started()
        self._checkpoints = [self._checkpoint()]

    # The followed wave.

    @property
    def time(self) -> int:
        return len(self.trail)

    @property
    def address(self) -> int | None:
        """The next instruction's address. None once the wave has ended."""
        block = self._waves[self.slot].block
        return None if block is None else self._function.blocks[block].address

    @property
    def mask(self) -> int:
        return int(self._value(self._function.active).item(0))

    @property
    def work_items(self) -> list[faults.WorkItem]:
        """The global id of each lane's work-item, as far as the group reaches."""
        grid, size = self.launch.grid, self._lanes.size
        items = range(grid.group_size)[self.slot * size :][:size]
        return [grid.work_item(self.group, item) for item in items]

    @property
    def outstanding(self) -> tuple[Outstanding, ...]:
        return self._waves[self.slot].outstanding

    def moment(self, time: int) -> tuple[int, int]:
        """`address` and `mask` as they were."""
        block, mask = self.trail[time]
        return self._function.blocks[block].address, mask

    def registers(self) -> dict[str, Lanes]:
        """Each register's value by its name: one number, or one for each lane."""
        size = self._lanes.size
        return {
            each.name: np.resize(self._value(each), size if each.varying else ())
            for each in self._keys
        }

    def written_at(self, address: int) -> set[str]:
        """The names of the registers that this instruction writes."""
        blocks = (each for each in self._function.blocks if each.address == address and each.steps)
        statements = (each for block in blocks for each in block.statements)
        return {each.register.name for each in statements if isinstance(each, ir.Write)}

    def memory(self, space: Space) -> tuple[Lanes, Lanes]:
        """The bytes and their stamps, with a row for each lane, or one row for LDS."""
        first, size = self.slot * self._lanes.size, self._lanes.size
        rows = slice(first, first + size) if space is Space.PRIVATE else slice(None)
        return self._batch.rows[space][rows], self._batch.stamps[space][rows]

    def _value(self, register: ir.Register) -> Lanes:
        return self._waves[self.slot].wave_set.registers[self._keys[register]]

    # Time.

    def step(self) -> bool:
        """False if the wave has ended, or a fault stops it."""
        wave, time = self._waves[self.slot], self.time
        if wave.block is None or self.fault:
            return False
        try:
            self.trail.append((wave.block, self.mask))
            with quiet_errors():
                self._execute(wave)
                self._let_others_run(wave)
        except KernelFault as fault:
            self._explain(fault)
            self.rewind(time)
            self.fault = fault.with_traceback(None)
            return False
        except KeyboardInterrupt:
            self.rewind(time)
            raise
        if self.time % _TURN_STEPS == 0:
            self._checkpoints.append(self._checkpoint())
        return True

    def rewind(self, time: int) -> None:
        del self._checkpoints[time // _TURN_STEPS + 1 :], self.trail[time - time % _TURN_STEPS :]
        self._waves = [wave.copy() for wave in self._checkpoints[-1].waves]
        self._batch.undo(self._checkpoints[-1].journal_length)
        self.fault = None
        for _ in range(time % _TURN_STEPS):
            self.step()

    def _checkpoint(self) -> _Checkpoint:
        return _Checkpoint([wave.copy() for wave in self._waves], len(self._batch.journal))

    # All the waves.

    def _started(self) -> list[_Wave]:
        """The first block gives out the ids, so the whole group runs it together."""
        group, entry = self._batch.wave_set, self._compiled_blocks[0]
        has_work = np.broadcast_to(entry.run(group.registers, self._batch), group.slot.shape)
        waves = []
        for slot, selector in enumerate(has_work.ravel()):
            wave_set = group.where(group.slot == slot, list(self._keys.values()))
            waves.append(_Wave(wave_set, self._successor(entry.block, selector)))
            self._skip_bookkeeping(waves[-1])
        return waves

    def _let_others_run(self, followed: _Wave) -> None:
        others = [wave for wave in self._waves if wave is not followed]
        if self.time % _TURN_STEPS == 0:
            self._take_turns(others)
        while not followed.can_run and any(wave.block is not None for wave in self._waves):
            self._take_turns(others)
            if not any(wave.can_run for wave in others):
                for wave in self._waves:
                    wave.waits = False

    def _take_turns(self, waves: list[_Wave]) -> None:
        for wave in waves:
            for _ in range(_TURN_STEPS):
                if not wave.can_run:
                    break
                self._execute(wave)
            if wave.block is not None and wave.wave_set.steps > self.time + self.launch.max_steps:
                address = self._function.blocks[wave.block].address
                raise faults.runaway(self.launch, address, self._first_item(wave))

    def _execute(self, wave: _Wave) -> None:
        block = self._run_block(wave)
        wave.wave_set.steps += 1
        if effect := self._effects.get(block.address):
            wave.outstanding = effect.on(wave.outstanding)
        self._skip_bookkeeping(wave)

    def _skip_bookkeeping(self, wave: _Wave) -> None:
        """Some blocks stand for no instruction."""
        while wave.block is not None and not self._function.blocks[wave.block].steps:
            self._run_block(wave)

    def _run_block(self, wave: _Wave) -> ir.Block:
        assert wave.block is not None
        compiled, self._batch.wave_set = self._compiled_blocks[wave.block], wave.wave_set
        selector = compiled.run(wave.wave_set.registers, self._batch)
        wave.block = self._successor(compiled.block, selector)
        wave.waits |= compiled.block.exit is Exit.BARRIER
        return compiled.block

    def _successor(self, block: ir.Block, selector: Lanes) -> int | None:
        if block.exit is Exit.END:
            return None
        if block.exit is not Exit.INDIRECT:
            return block.successors[block.exit is Exit.BRANCH and not selector.item(0)]
        for number in block.successors:
            if self._function.blocks[number].address == selector.item(0):
                return number
        _, item = self._batch.first_item(np.True_)
        raise faults.bad_jump(self.launch, block.last_address, selector.item(0), item)

    def _first_item(self, wave: _Wave) -> faults.WorkItem:
        return self.launch.grid.work_item(self.group, wave.wave_set.slot.item(0) * self._lanes.size)


def _registers_of(function: ir.Function) -> dict[ir.Register, None]:
    found: dict[ir.Register, None] = {}
    for statement in (each for block in function.blocks for each in block.statements):
        if isinstance(statement, ir.Read | ir.Write):
            found[statement.register] = None
        elif isinstance(statement, ir.ReadIndexed | ir.WriteIndexed):
            found |= dict.fromkeys(statement.registers)
    return found
