"""`debug(check=True)`: what a checked launch finds, and the steps at which a wave meets it.

The sanitizer runs twice, on copies of the arrays. First it checks the whole launch, just as
`kernel(..., check=True)` would. If that finds something, it then runs the debugger's build and
heeds only the followed wave. Each of that wave's cases becomes a breakpoint with a count.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gpukern.core.diagnostics import KernelFault, Location
from gpukern.emulator import Checks, Finding, Rehearsal
from gpukern.emulator.faults import WorkItem
from gpukern.emulator.sanitizer.findings import who
from gpukern.emulator.stepping import Stepper
from gpukern.runtime import device_messages
from gpukern.runtime.checking import checks_for
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging.lines import LineTable
from gpukern.runtime.launch import Request, checked_step_limit, emulate, prepare, step_limit, worded
from gpukern.runtime.run import verdict
from gpukern.runtime.symbols import restoring


@dataclass(frozen=True)
class CheckedLaunch:
    build: Compiled
    checks: Checks
    findings: list[Finding]
    fault: KernelFault | None

    @classmethod
    def of(cls, compiled: Compiled, request: Request, ignore: object) -> CheckedLaunch:
        marked, known = compiled.for_checking
        build = marked or compiled
        checks = checks_for(build.binary, ignore, known)
        bound, grid = prepare(build.binary, request)
        bound = replace(bound, memory=bound.memory.detached())
        max_steps = step_limit(request.max_steps, checked_step_limit())
        with restoring(build.binary):
            device_messages.clear(build.binary)
            try:
                outcome = emulate(build.binary, bound, grid, max_steps, "auto", checks)
            except KernelFault as fault:
                told = worded(fault.with_traceback(None), build.binary, bound.memory, grid)
                return cls(build, checks, fault._findings, told)
        return cls(build, checks, outcome.findings or [], None)

    def build_to_debug(self, compiled: Compiled, optimized: bool) -> tuple[Compiled, Checks]:
        """One that both the debugger and the sanitizer can run."""
        if optimized:
            return self.build, self.checks
        build, checks = compiled.for_checked_debugging
        lines, buffers = self.checks.ignored_lines, self.checks.ignored_buffers
        return build, replace(checks, ignored_lines=lines, ignored_buffers=buffers)

    @property
    def is_clean(self) -> bool:
        return not (self.findings or self.fault)

    @property
    def first_suspect(self) -> WorkItem | None:
        """The work-item to follow, unless the user names one."""
        gravest = self.fault or next(iter(self.findings), None)
        return gravest.work_item if gravest else None

    @property
    def verdict(self) -> str:
        if self.fault is None:
            return f"the launch has {verdict(self.findings)}"
        culprit = f" in {who(self.fault.work_item)}" if self.fault.work_item else ""
        before = f", after {verdict(self.findings)}" if self.findings else ""
        return f"the launch faults{culprit}{before}"


@dataclass
class _Stop:
    finding: Finding
    addresses: set[int]
    visits_left: int
    lane: int | None = None
    """If there is one, only visits with this lane on count."""


class Stops:
    """The steps before which one wave meets findings. The wave always takes the same way."""

    def __init__(
        self, findings: Sequence[Finding], rehearsal: Rehearsal, stepper: Stepper, table: LineTable
    ) -> None:
        self._stepper, self._table = stepper, table
        self._stops = list(self._own_cases(findings, rehearsal)) if findings else []
        met = {_bug(each.finding) for each in self._stops}
        self._stops += [s for each in findings if _bug(each) not in met for s in self._lines(each)]
        self._found: dict[int, list[Finding]] = {}
        """By time."""
        self._seen = 0
        """How many times, from 0 on, have been counted."""

    def _own_cases(self, findings: Sequence[Finding], rehearsal: Rehearsal) -> Iterator[_Stop]:
        """Only those of the launch's own bugs, so that the debugger and the launch agree."""
        rivals = [item for each in findings for item, _ in _sides(each)]
        steps = {row.address: first for first, rows in self._table.rows.items() for row in rows}
        bugs = set(map(_bug, findings))
        for case in rehearsal.cases(self._stepper.work_items[0], rivals):
            if _bug(case.finding) in bugs and case.instruction in steps:
                yield _Stop(case.finding, {steps[case.instruction]}, case.visit)

    def _lines(self, finding: Finding) -> Iterator[_Stop]:
        """For a wave that a finding names, but that has no case of its own: it made the earlier
        access of a race, say. It stops when the work-item first comes to the line."""
        items = self._stepper.work_items
        for item, location in _sides(finding):
            if item in items and location:
                line = location.file, location.line
                starts = {at for at, lines in self._table.starts.items() if line in lines}
                yield _Stop(finding, starts, 1, items.index(item))

    def at(self, time: int) -> list[Finding]:
        """The findings before the step after this many. The wave must have come so far."""
        stepper = self._stepper
        while self._stops and self._seen <= time:
            is_now = self._seen == stepper.time
            self._count(
                *((stepper.address, stepper.mask) if is_now else stepper.moment(self._seen))
            )
            self._seen += 1
        return self._found.get(time, [])

    def _count(self, address: int | None, mask: int) -> None:
        for stop in self._stops:
            if address in stop.addresses and (stop.lane is None or mask >> stop.lane & 1):
                stop.visits_left -= 1
                if not stop.visits_left and stop.finding not in self._found.get(self._seen, ()):
                    self._found.setdefault(self._seen, []).append(stop.finding)

    def nearest_to(self, finding: Finding) -> Finding | None:
        """This wave's form of one of the launch's findings. Two builds may blame other lines."""
        alike = (each.finding for each in self._stops if _bug(each.finding) == _bug(finding))
        return min(
            alike,
            key=lambda each: (each.line != finding.line, each.other_line != finding.other_line),
            default=None,
        )


def _bug(finding: Finding) -> tuple[str, str | None]:
    """What two builds of a kernel agree on."""
    return finding.kind, finding.buffer


def _sides(finding: Finding) -> Iterator[tuple[WorkItem, Location | None]]:
    yield finding.work_item, finding.location
    if finding.other_work_item:
        yield finding.other_work_item, finding.other_location
