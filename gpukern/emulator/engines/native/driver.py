"""Writes the function that Python calls. It starts a task's groups and gives their waves turns.

It returns when its groups are done, its fuel is spent, or a group can go no further after a fault.
The result has a bit for each `Status` among the waves of the group that it leaves unfinished.
"""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from gpukern.emulator.engines.native import arithmetic
from gpukern.emulator.engines.native.invariants import Word
from gpukern.emulator.engines.native.plan import Plan
from gpukern.emulator.engines.native.state import Record, Status, Task, Traced, Wave
from gpukern.emulator.engines.native.writer import Code, Module, Pointer, Wire
from gpukern.emulator.lanes.ir import Type

ENTRY = "advance"
_DIMENSIONS = range(3)
_HEAD_START = 3
"""The first wave that runs gets turns 2**n times as long, to show sooner if it never ends."""
_GET_MXCSR, _SET_MXCSR = "llvm.x86.sse.stmxcsr", "llvm.x86.sse.ldmxcsr"
_VZEROUPPER = "llvm.x86.avx.vzeroupper"
_MXCSR_DEFAULT, _MXCSR_DENORMALS_ARE_ZERO = 0x1F80, 0x40


def write(module: Module, plan: Plan) -> None:
    _Driver(module, plan).write()


def _quotient(dividend: Wire, divisor: Wire) -> list[Wire]:
    return [dividend.quotient(divisor)]


class _Driver:
    def __init__(self, module: Module, plan: Plan) -> None:
        self.code = Code(module, ENTRY, "i32 {}(ptr %task)")
        self.plan, self.frame = plan, plan.frame
        self.task = Record(Task, Pointer(self.code, "%task"))
        self.zero = self.code.constant(Type.U32, 0)
        self.spent = self.code.variable(self.code.constant(Type.U64, 0))

    def write(self) -> None:
        code, task = self.code, self.task
        seen = code.variable(self.zero)
        self._work_out_invariants()
        with self._own_float_mode(), code.loop() as done:
            with code.when(task["started"].get() == 0):
                self._start_group()
            seen.set(self._give_turns())
            is_stopped = seen.get() & Status.READY.bit == 0
            code.leave_if(is_stopped & (seen.get() & Status.FAULTED.bit != 0), done)
            with code.when(is_stopped & (seen.get() & Status.WAITING.bit != 0)):
                self._pass_barrier()
                seen.set(Status.READY.bit)
            with code.when(seen.get() == Status.ENDED.bit):
                seen.set(0)
                task["started"].set(0)
                task["group"].add(1)
                code.leave_if(task["group"].get() >= task["end"].get(), done)
            code.leave_if(self.spent.get() >= task["fuel"].get(), done)
        code.give(seen.get())

    def _work_out_invariants(self) -> None:
        code, frame = self.code, self.frame
        words, wires = itertools.count(2 * frame.parameter_count), list[Wire]()
        needed = set(frame.invariant_of.values())
        for number, each in enumerate(frame.invariants):
            if isinstance(each, Word):
                wire = (self.task.follow("parameters") + next(words) * each.type.size).load(
                    each.type
                )
            else:
                args = [wires[a] if isinstance(a, int) else code.constant(*a) for a in each.args]
                wire = arithmetic.compute(each.op, each.type, args)
            wires.append(wire)
            if number in needed:
                stored = wire.cast("sext", Type.I32) if each.type is Type.BOOL else wire
                (self.task.pointer + frame.invariant(number)).store(stored)

    @contextmanager
    def _own_float_mode(self) -> Iterator[None]:
        if not self.plan.processor.has_mxcsr:
            yield
            return
        code = self.code
        mode = _MXCSR_DEFAULT | _MXCSR_DENORMALS_ARE_ZERO * self.plan.reads_denormals_as_zero
        hosts, ours = code.variable(self.zero), code.variable(self.zero.like(mode))
        for name in (_GET_MXCSR, _SET_MXCSR):
            code.module.declare(f"declare void @{name}(ptr)")
        code.call(_GET_MXCSR, hosts.pointer)
        code.call(_SET_MXCSR, ours.pointer)
        yield
        code.call(_SET_MXCSR, hosts.pointer)
        if self.plan.processor.has_avx:  # Or else the caller's SSE code may be slow.
            code.module.declare(f"declare void @{_VZEROUPPER}()")
            code.call(_VZEROUPPER)

    def _wave(self, number: Wire) -> Record:
        return Record(Wave, self.task.follow("waves") + number * self.frame.wave_bytes)

    def _give_turns(self) -> Wire:
        code, task = self.code, self.task
        seen = code.variable(self.zero)
        with code.counting(task["wave_count"].get()) as number:
            wave = self._wave(number)
            status = code.variable(wave["status"].get())
            with code.when(status.get() == Status.READY, likely=True):
                before, limit = wave["steps"].get(), task["max_steps"].get()
                is_behind = seen.get() & Status.READY.bit != 0
                turn = is_behind.select(task["turn"].get() >> _HEAD_START, task["turn"].get())
                deadline = (before + turn).intrinsic("umin", limit)
                status.set(code.evaluate(Type.U32, "wave", task.pointer, wave.pointer, deadline))
                steps = wave["steps"].get()
                with code.when((status.get() == Status.READY) & (steps > limit), likely=False):
                    status.set(Status.FAULTED)
                wave["status"].set(status.get())
                self.spent.add(steps - before + 1)
            seen.set(seen.get() | self.zero.like(1) << status.get())
        return seen.get()

    def _pass_barrier(self) -> None:
        with self.code.counting(self.task["wave_count"].get()) as number:
            status = self._wave(number)["status"]
            status.set((status.get() == Status.WAITING).select(Status.READY, status.get()))

    def _start_group(self) -> None:
        code, task = self.code, self.task
        task["started"].set(1)
        with code.when(task["cleared_bytes"].get() != 0):
            task.follow("lds").clear(task["cleared_bytes"].get())
        self.spent.add(task["cleared_bytes"].get() >> 8)
        rest, extents, is_cut = task["group"].get().to(Type.U32), [], self.zero != 0
        for dimension in _DIMENSIONS:
            count = task.along("group_counts", dimension).get()
            size = task.along("local_size", dimension).get()
            (outer,) = code.either(
                rest < count, lambda: [self.zero], partial(_quotient, rest, count)
            )
            own, rest = rest - outer * count, outer
            task.along("group_id", dimension).set(own)
            extents.append(task.along("global_size", dimension).get() - own * size)
            is_cut |= extents[-1] < size
        traced = Record(Traced, task.follow("traced"))
        is_traced = traced["group"].get() == task["group"].get()
        task["traced"].add(is_traced.to(Type.U64) * ctypes.sizeof(Traced))
        with code.counting(task["wave_count"].get()) as number:
            wave = self._wave(number)
            for name in ("steps", "log", "status", "block", "fault_site", "outermost"):
                wave[name].set(0)
            with code.when(is_traced, likely=False):
                distance = number.to(Type.U64) * task["log_bytes"].get()
                for name in ("log", "records"):
                    wave[name].set(traced[name].get() + distance)
            if not self.plan.shape.is_full:
                wave["active"].set(self._holding_items(number))
                with code.when(is_cut, likely=False):
                    wave["active"].set(wave["active"].get() & self._inside(wave, extents))

    def _holding_items(self, number: Wire) -> Wire:
        size = self.frame.function.wave_size
        items = (self.task["group_size"].get() - number * size).intrinsic("umin", size)
        return self.code.constant(Type.U64, -1) >> (items.like(64) - items).to(Type.U64)

    def _inside(self, wave: Record, extents: list[Wire]) -> Wire:
        """The lanes that lie within the grid."""
        size, ids = self.frame.function.wave_size, wave.follow("local_ids")
        x, y, z = (
            (ids + dimension * size * Type.U32.size).load(Type.U32, size) < extent
            for dimension, extent in enumerate(extents)
        )
        return (x & y & z).bits()
