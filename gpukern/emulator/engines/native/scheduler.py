"""Shares the groups of a launch among threads, by guided self-scheduling.

Each call of the generated code lasts about a millisecond, so the launching thread can report
progress and take an interrupt in between. It works too, and a short launch needs no other.

In a kernel that can poll, a group may be waiting for another. One whose registers stand still, or
that has run for very long, is suspended, and others start, as many as the chip could hold. Those
suspended then take turns, in rounds. A wave that waits spends its steps, so their turns are short
while anything moves. One goes ahead as a lead group, to find a runaway about as soon as in a small
launch.
"""

from __future__ import annotations

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from gpukern.emulator.engines.native.fault_order import FaultPicker
from gpukern.emulator.engines.native.state import Status
from gpukern.emulator.engines.native.tasks import LaunchSetup, Task
from gpukern.emulator.engines.snapshot import Snapshot

_WAVE_TURN = 4096
"""The steps that a wave takes before the next wave has its turn."""
_LEAST_FUEL, _FIRST_FUEL, _MOST_FUEL = 1 << 10, 1 << 15, 1 << 19
_CALL_SECONDS = 0.002
_POLLING_SHARE = 64
"""A turn of a group that may be waiting is at most this part of the step limit."""
_SUSPICIOUS_SHARE = 16
"""A group that has used this part of the limit may be waiting, although its registers change."""
_IDLE_FUEL = 1 << 8
_LEAD_SHARE = 64
"""The most by which a lead group outruns the groups that are at work."""
_GROUPS_PER_LEAD_TURN = 4
_SHARES_PER_THREAD = 3
_LAST_PART = 8
"""Shares stop shrinking in this last part of a launch, since each costs a trip through Python."""
_REPORT_SECONDS = 0.02
_THREAD_START_SECONDS = 0.0002
"""Other threads start once the launch has run for about as long as starting one takes."""


@dataclass(slots=True)
class _Turn:
    task: Task
    fuel: int | None = None
    """If it gets less than the usual."""
    repeats: int = 0


class Scheduler:
    def __init__(
        self, advance: Callable[[int], int], setup: LaunchSetup, may_wait: bool, start: Snapshot
    ) -> None:
        self.advance, self.setup, self.may_wait = advance, setup, may_wait
        self.launch = launch = setup.launch
        self.fault_picker = FaultPicker(setup, may_wait)
        self.threads = launch.threads if setup.can_share else 1
        self.total = launch.grid.groups
        self.done = start.started - len(start.groups)
        self.fuel, self.began = _FIRST_FUEL, time.perf_counter()
        self.most_fuel = launch.max_steps // _POLLING_SHARE + 1 if may_wait else _MOST_FUEL
        chip = launch.binary.chip
        self.room = chip.compute_units * chip.simds_per_unit * chip.max_waves // setup.wave_count

        self.changed = threading.Condition()
        """Guards all that follows, and the fault picker."""
        self.unstarted: list[tuple[int, int]] = []
        """A heap of ranges."""
        self.turns: deque[_Turn] = deque()
        self.suspended: list[Task] = []
        self.free_tasks: list[Task] = []
        self.running = 0
        self.quiet_rounds = 0
        """How many in a row have seen no group end."""
        self.done_before_round = 0
        self.is_stopped = False
        self.error: BaseException | None = None

        self._postpone(range(start.started, self.total))
        for number, group in sorted(start.groups.items()):
            task = Task(setup)
            task.take_over(number, group)
            self.turns.append(_Turn(task))

    def run(self) -> None:
        threads: list[threading.Thread] = []
        try:
            while self._work_once():
                self._report()
                if len(threads) < self.threads - 1 and self._wants_threads():
                    self._start_threads(threads)
        finally:
            self._stop(threads)
        if self.error:
            raise self.error
        self.fault_picker.raise_any()
        self._report()

    def _report(self) -> None:
        if self.launch.progress:
            self.launch.progress(self.done, self.total)

    def _wants_threads(self) -> bool:
        return (
            self.total - self.done > 1 and time.perf_counter() > self.began + _THREAD_START_SECONDS
        )

    def _start_threads(self, threads: list[threading.Thread]) -> None:
        wanted = min(self.threads, self.total - self.done) - 1
        self.threads = wanted + 1
        with suppress(RuntimeError):  # The system may have no more threads to give.
            for _ in range(wanted - len(threads)):
                threads.append(threading.Thread(target=self._work, name="gpukern", daemon=True))
                threads[-1].start()
        self.threads = len(threads) + 1

    def _stop(self, threads: list[threading.Thread]) -> None:
        """No thread may touch the arrays once the launch has returned."""
        self.is_stopped = True
        if threads:
            with self.changed:
                self.changed.notify_all()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()

    def _work(self) -> None:
        try:
            while self._work_once():
                pass
        except BaseException as error:  # For the launching thread to raise.
            self.error, self.is_stopped = error, True

    def _work_once(self) -> bool:
        """Returns whether there may be more to do."""
        with self.changed:
            turn = None if self.is_stopped else self._next_turn()
            if turn is None:
                is_over = self.is_stopped or not self.running
                if not is_over:
                    self.changed.wait(_REPORT_SECONDS)
                return not is_over
            self.running += 1
        task = turn.task
        first, began = task.header.group, time.perf_counter()
        seen = self.advance(task.address)
        seconds = time.perf_counter() - began
        with self.changed:
            self.running -= 1
            self.done += task.header.group - first
            if task.groups and turn.fuel is None:
                self._adjust_fuel(seconds)
            self._settle(turn, seen, has_advanced=task.header.group > first)
            if self.may_wait or not (self.turns or self.running):
                self.changed.notify_all()
        return True

    def _adjust_fuel(self, seconds: float) -> None:
        if seconds < _CALL_SECONDS / 2:
            self.fuel = min(_MOST_FUEL, 2 * self.fuel)
        elif seconds > 2 * _CALL_SECONDS:
            self.fuel = max(_LEAST_FUEL, self.fuel // 2)

    def _next_turn(self) -> _Turn | None:
        while turn := self.turns.popleft() if self.turns else self._start() or self._new_round():
            header = turn.task.header
            header.max_steps = self.fault_picker.steps_for(header.group)
            if not header.max_steps:
                self.free_tasks.append(turn.task)
                continue
            if self.fault_picker.first:  # From now on each group has a limit of its own.
                self._postpone(turn.task.keep_one_group())
            header.fuel = min(self.fuel, self.most_fuel, turn.fuel or _MOST_FUEL)
            header.turn = min(_WAVE_TURN, header.fuel // self.setup.wave_count)
            return turn
        return None

    def _postpone(self, groups: range) -> None:
        if groups:
            heapq.heappush(self.unstarted, (groups.start, groups.stop))

    def _start(self) -> _Turn | None:
        if not self.unstarted or len(self.suspended) + self.running >= self.room:
            return None
        groups = range(*heapq.heappop(self.unstarted))
        shares = _SHARES_PER_THREAD * self.threads if self.threads > 1 else 1
        count = max(1, max(self.total - self.done, self.total // _LAST_PART) // shares)
        self._postpone(groups[count:])
        task = self.free_tasks.pop() if self.free_tasks else Task(self.setup)
        task.assign(groups[:count])
        return _Turn(task, self._share(self.fuel, len(self.suspended)) if self.suspended else None)

    @staticmethod
    def _share(fuel: int, groups: int) -> int:
        """The fuel for one of so many groups beside a lead group."""
        return fuel // max(1, min(_LEAD_SHARE, groups // _GROUPS_PER_LEAD_TURN))

    def _new_round(self) -> _Turn | None:
        """Only when all have had their turn: no wave may spend its steps while another stands."""
        if self.running or not self.suspended:
            return None
        self.quiet_rounds = self.quiet_rounds + 1 if self.done == self.done_before_round else 0
        self.done_before_round = self.done
        lead, *others = sorted(self.suspended, key=lambda task: (task.is_idle, task.header.group))
        self.suspended.clear()
        least = _IDLE_FUEL if lead.is_idle else _FIRST_FUEL
        wanted = least << min(self.quiet_rounds, 20)
        share = self._share(min(wanted, self.fuel), len(others))
        self.turns.extend(_Turn(task, _IDLE_FUEL if task.is_idle else share) for task in others)
        self.changed.notify_all()
        if wanted < self.fuel:
            return _Turn(lead, wanted)
        return _Turn(lead, repeats=len(others) // _GROUPS_PER_LEAD_TURN * lead.is_idle)

    def _may_be_waiting(self, task: Task) -> bool:
        task.watch()
        is_suspicious = task.steps > self.launch.max_steps // _SUSPICIOUS_SHARE
        return task.is_idle or is_suspicious or bool(self.suspended or self.quiet_rounds)

    def _settle(self, turn: _Turn, seen: int, has_advanced: bool) -> None:
        task = turn.task
        if seen & Status.FAULTED.bit:
            self.fault_picker.examine(task)
            if not seen & Status.READY.bit:
                task.assign(task.groups[1:])
        if not task.groups:
            self.free_tasks.append(task)
        elif self.may_wait and not has_advanced and self._may_be_waiting(task):
            self._postpone(task.keep_one_group())
            if turn.repeats:
                self.turns.appendleft(_Turn(task, repeats=turn.repeats - 1))
            else:
                self.suspended.append(task)
        else:
            self.turns.appendleft(_Turn(task))
