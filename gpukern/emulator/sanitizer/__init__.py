"""The sanitizer: watches a launch for bugs that do not fault.

It knows only the lane IR, so it serves every family, and code from any compiler. Findings come from
the NumPy engine alone. A long launch goes through the native `screen` first, and NumPy then runs
only groups that it suspects. Each has its own copy of the lifted code; other launches meet neither.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gpukern.core.binary import Space
from gpukern.core.diagnostics import KernelFault
from gpukern.emulator.engines.choice import Costs, refusing_if_unavailable
from gpukern.emulator.engines.native import Unavailable, jit
from gpukern.emulator.engines.numpy import NumpyEngine
from gpukern.emulator.lanes import ir
from gpukern.emulator.launch import Launch
from gpukern.emulator.sanitizer.backup import Backup
from gpukern.emulator.sanitizer.batch import CheckedBatch
from gpukern.emulator.sanitizer.findings import Checks, Finding, Report
from gpukern.emulator.sanitizer.one_wave import Case, WaveReport
from gpukern.emulator.sanitizer.probes import Outline, add_probes
from gpukern.emulator.sanitizer.races import Races
from gpukern.emulator.sanitizer.screen import Screen, Suspects
from gpukern.emulator.sanitizer.updates import feeding_loads
from gpukern.emulator.trace import Layout, Trace

__all__ = ["Case", "Checks", "Finding", "Outline", "Sanitizer", "cases_in_wave"]

_MOST_ITEMS_RUN_AGAIN = 8192
"""NumPy takes little longer over so many than over one group."""
_NUMPY_SLOWDOWN, _COMPILER_SLOWDOWN = 10, 3
"""Of a checked launch, roughly."""

Copy = Callable[[], tuple[ir.Function, Outline, Layout]]
"""Lifts the kernel afresh, and prunes it."""


class Checked(NamedTuple):
    engine: str
    trace: Trace
    findings: list[Finding]


class _TooSlow(Exception):
    pass


class Sanitizer:
    """Checks one kernel's launches."""

    def __init__(self, copy: Copy, costs: Costs) -> None:
        self._copy, self._costs = copy, costs
        self._prober: _Prober | None = None
        self._screen: tuple[Screen, Layout] | None = None

    def run(self, launch: Launch, checks: Checks, engine: str) -> Checked:
        if engine == "numpy" or not launch.grid.groups:
            return self._on_numpy(launch, checks)
        backup = Backup()
        if engine == "native":
            with refusing_if_unavailable():
                return self._screened(launch, checks, backup)
        patience = _COMPILER_SLOWDOWN * self._costs.compile_seconds
        is_small = launch.grid.groups * launch.grid.group_size <= _MOST_ITEMS_RUN_AGAIN
        is_ready = self._screen and self._screen[0].is_compiled and not is_small
        if not is_ready and _NUMPY_SLOWDOWN * self._costs.numpy_seconds(launch.grid) < patience:
            backup.add(each for each in launch.mapped[Space.GLOBAL] if each.writable)
            with suppress(_TooSlow):
                return self._on_numpy(launch, checks, deadline=time.perf_counter() + patience)
            backup.restore()
        try:
            return self._screened(launch, checks, backup)
        except Unavailable:
            return self._on_numpy(launch, checks)

    def _screened(self, launch: Launch, checks: Checks, backup: Backup) -> Checked:
        if self._screen is None:
            function, outline, layout = self._copy()
            self._screen = Screen(function, outline, Report(launch, checks)), layout
        screen, layout = self._screen
        suspects = screen.run(Report(replace(launch, layout=layout), checks), backup)
        if not suspects.groups:
            return Checked("native", suspects.launch.trace, [])
        if findings := self._in_suspects(launch, checks, suspects, backup):
            return Checked("native", suspects.launch.trace, findings)
        backup.restore()
        return self._on_numpy(launch, checks)

    def _in_suspects(
        self, launch: Launch, checks: Checks, suspects: Suspects, backup: Backup
    ) -> list[Finding]:
        """Groups may run in any order, so what some do by themselves is a case of the launch.
        If that shows nothing, only the whole launch can tell."""
        most = _MOST_ITEMS_RUN_AGAIN // launch.grid.group_size
        if launch.grid.groups <= most:
            return []
        groups = sorted({*suspects.firsts, *suspects.groups[:most]})
        backup.add(each for each in launch.mapped[Space.GLOBAL] if each.writable)
        try:
            with backup.restored():
                checked = self._on_numpy(replace(launch, progress=None), checks, groups)
        except KernelFault:
            if suspects.has_faulted or not self._costs.function.can_poll:
                raise
            return []  # They may have waited for a group that was left out.
        return [] if suspects.has_faulted else checked.findings

    def _on_numpy(
        self,
        launch: Launch,
        checks: Checks,
        groups: Sequence[int] | None = None,
        deadline: float = float("inf"),
    ) -> Checked:
        def give_up_if_late() -> bool:
            if time.perf_counter() > deadline and jit.is_available():
                raise _TooSlow
            return False

        self._prober = prober = self._prober or _Prober(*self._copy())
        launch = replace(launch, layout=prober.layout)
        findings = prober.run(Report(launch, checks), groups, give_up_if_late)
        return Checked("numpy", launch.trace, findings)


def cases_in_wave(
    function: ir.Function,
    outline: Outline,
    layout: Layout,
    launch: Launch,
    checks: Checks,
    place: tuple[int, int],
    rivals: Collection[int],
) -> list[Case]:
    """What one wave meets until the launch ends or faults. `place` is its group and its number.

    Of a large launch, only its group runs, with the two beside it and the groups `rivals`.
    """
    group, wave = place
    report = WaveReport(replace(launch, layout=layout), checks, group, wave)
    report.count_visits(function, outline)
    groups: Sequence[int] = range(launch.grid.groups)
    if len(groups) * launch.grid.group_size > _MOST_ITEMS_RUN_AGAIN:
        groups = sorted({*rivals, *groups[max(0, group - 1) : group + 2]})
    with suppress(KernelFault):
        _Prober(function, outline, layout).run(report, groups, lambda: False)
    return report.cases()


class _Prober:
    def __init__(self, function: ir.Function, outline: Outline, layout: Layout) -> None:
        self.layout = layout
        statements = (each for block in function.blocks for each in block.statements)
        self._accesses = [each for each in statements if isinstance(each, ir.MemoryStatement)]
        self._feeding = feeding_loads(function)
        self._has_fences = function.has_fences
        add_probes(function, outline)
        self._engine = NumpyEngine(function)

    def run(
        self, report: Report, groups: Sequence[int] | None, between_turns: Callable[[], bool]
    ) -> list[Finding]:
        """A fault gets what was found until then as its notes: that is often its cause."""
        races = Races(report, self._accesses, self._feeding, self._has_fences)
        try:
            make_batch = partial(CheckedBatch, report, races)
            self._engine.run(report.launch, between_turns, make_batch, groups)
        except KernelFault as fault:
            races.finish()
            fault._findings = report.findings()
            fault.diagnostics += [finding.diagnostic for finding in fault._findings]
            raise
        races.finish()
        return report.findings()
