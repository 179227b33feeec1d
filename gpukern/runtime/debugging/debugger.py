"""The debugger, as Python sees it."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern import emulator
from gpukern.core.binary import Space
from gpukern.core.diagnostics import Error, KernelFault, LaunchError, Location, did_you_mean
from gpukern.emulator import Finding
from gpukern.emulator.grid import Grid
from gpukern.emulator.stepping import Outstanding
from gpukern.families import family_of
from gpukern.ir.construct.watches import source_variables
from gpukern.runtime import device_messages
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging.findings import CheckedLaunch, Stops
from gpukern.runtime.debugging.lds import local_arrays
from gpukern.runtime.debugging.lines import Line, LineTable
from gpukern.runtime.debugging.scene import Masked, Scene
from gpukern.runtime.debugging.variables import readings
from gpukern.runtime.displayed import Displayed
from gpukern.runtime.dtypes import describe
from gpukern.runtime.errors import Stopped
from gpukern.runtime.launch import Request, prepare, step_limit, worded
from gpukern.runtime.settings import whole_number

_Held = TypeVar("_Held")
_PATIENCE = 200_000
"""Steps of one command: a few seconds."""
_REGISTER = re.compile(
    r"([svaRT])(\d+)(\.[xyzw])?|P[VS](\.[xyzw])?|A0\.x|(?:exec|vcc)(?:_lo)?|scc|m0"
)


class Debugger(Displayed):
    """Follows one wave of a launch. It works on copies of the arrays, and runs only one group.

    Each move returns the debugger, so that a notebook shows where it has come to.
    """

    def __init__(
        self,
        compiled: Compiled,
        request: Request,
        work_item: object,
        optimized: bool,
        checked: CheckedLaunch | None,
    ) -> None:
        self._compiled, self._checked = compiled, checked
        if checked:
            build, checks = checked.build_to_debug(compiled, optimized)
        else:
            build, checks = compiled if optimized else compiled.for_debugging, emulator.Checks()
        self._build, self._table = build, LineTable(build)
        bound, sizes = prepare(build.binary, request)
        dimensions = len(sizes.global_size)
        self._grid = Grid.of(sizes.global_size, sizes.local_size, sizes.global_offset, dimensions)
        self._max_steps = step_limit(request.max_steps, _PATIENCE)
        self._scattered, self._sizes = bound.scattered, sizes
        # Later launches must not change the arrays and variables that `follow` starts with.
        self._rehearsal = emulator.Rehearsal(
            replace(build.binary, storage=copy.deepcopy(build.binary.storage)),
            family_of(build.binary.chip).lift,
            bound.memory.detached(),
            self._grid,
            bound.argument_bytes,
            bound.local_regions,
            bound.samplers,
            self._max_steps,
            checks,
        )
        device_messages.clear(self._rehearsal.binary)
        self._at_lines: set[Line] = set()
        self._at_addresses: set[int] = set()
        self._start(checked.first_suspect if checked and work_item is None else work_item)

    def _start(self, work_item: object) -> None:
        item, binary = _checked_item(work_item, self._grid), self._build.binary
        checked, effects = self._checked, family_of(binary.chip).access_effects(binary)
        findings = checked.findings if checked else []
        stepper = self._rehearsal.stepper(item, effects, bool(checked and not checked.is_clean))
        self._stepper, self._stops = stepper, Stops(findings, self._rehearsal, stepper, self._table)
        self._notice = ""
        self._is_unstarted = True
        """Whether no move has been made, so that a breakpoint on the first instruction is still
        ahead."""

    # Moves.

    def step(self, count: int = 1) -> Self:
        """Move by machine instructions. On VLIW, a bundle is one."""
        return self._move(count, lambda address, mask: True)

    def back(self, count: int = 1) -> Self:
        return self.step(-_checked_count(count))

    def step_line(self, count: int = 1) -> Self:
        """Move to the start of the next source line that any lane runs.

        This goes into functions.
        """
        return self._move(count, lambda address, mask: bool(mask) and address in self._table.starts)

    def back_line(self, count: int = 1) -> Self:
        return self.step_line(-_checked_count(count))

    def run(self) -> Self:
        """To the next breakpoint, a finding, a fault, or the end."""
        is_hit = self.address is not None and self._is_breakpoint(self.address, self._stepper.mask)
        is_hit = is_hit or self.finding is not None
        return self._move(0 if is_hit and self._is_unstarted else 1, self._is_breakpoint)

    def run_back(self) -> Self:
        """To the last breakpoint or finding, or the start."""
        return self._move(-1, self._is_breakpoint)

    def restart(self) -> Self:
        self._stepper.rewind(0)
        self._notice, self._is_unstarted = "", True
        return self

    def follow(self, work_item: int | tuple[int, ...]) -> Self:
        """Start again, in the wave that holds this work-item."""
        try:
            self._start(work_item)
        except KeyboardInterrupt:
            raise Stopped(f"the debugger is paused at step {self.steps:,}") from None
        return self

    def go_to(self, finding: Finding) -> Self:
        """Follow the work-item of one of `findings`, and run to that finding, past breakpoints."""
        if not isinstance(finding, Finding) or finding not in self.findings:
            hint = "pass one of debugger.findings, as in debugger.go_to(debugger.findings[0])"
            raise Error(
                f"cannot go to {describe(finding)}: this launch has no such finding", hint=hint
            )
        wanted = self.follow(finding.work_item)._stops.nearest_to(finding)
        while wanted not in self._stops.at(self.steps):
            if self.finished or self.fault or self._notice:
                self._notice += "; " * bool(self._notice) + "the wave has not met that finding"
                break
            self._move(1, lambda address, mask: False)
        return self

    def _move(self, count: int, is_stop: Callable[[int, int], bool]) -> Self:
        self._notice, self._is_unstarted = "", False
        try:
            if _checked_count(count) >= 0:
                self._go_forward(count, is_stop)
            else:
                self._go_back(-count, is_stop)
        except KeyboardInterrupt:
            raise Stopped(f"the debugger is paused at step {self.steps:,}") from None
        return self

    def _go_forward(self, count: int, is_stop: Callable[[int, int], bool]) -> None:
        stepper, deadline = self._stepper, self.steps + self._max_steps
        while count and stepper.step():
            if self._stops.at(stepper.time):
                return
            count -= stepper.address is not None and is_stop(stepper.address, stepper.mask)
            if count and stepper.time == deadline:
                self._notice = f"paused after {self._max_steps:,} instructions (max_steps)"
                return

    def _go_back(self, count: int, is_stop: Callable[[int, int], bool]) -> None:
        time = self.steps
        while count and time:
            time -= 1
            if self._stops.at(time):
                break
            count -= is_stop(*self._stepper.moment(time))
        self._stepper.rewind(time)

    # Breakpoints.

    def break_at(self, line: int | None = None, *, address: int | None = None) -> Self:
        """Before a line of the kernel's own file, or before the instruction at a byte address."""
        if (line is None) == (address is None):
            raise Error("a breakpoint needs a line or an address", hint="as in break_at(12)")
        if line is not None:
            self._at_lines.add(self._checked_line(line))
        else:
            self._at_addresses.add(self._checked_address(address))
        return self

    def clear_breakpoints(self) -> Self:
        self._at_lines.clear()
        self._at_addresses.clear()
        return self

    def _is_breakpoint(self, address: int, mask: int) -> bool:
        is_at_line = not self._at_lines.isdisjoint(self._table.starts.get(address, ()))
        return address in self._at_addresses or (is_at_line and mask != 0)

    def _checked_line(self, line: object) -> Line:
        first = next(filter(None, self._table.locations.values()), None)
        if first is None:
            raise Error("this kernel has no source lines", hint="use break_at(address=...)")
        number, known = whole_number(line), self._table.lines_in(first.file)
        if number is None or number not in known:
            nearest = sorted(known, key=lambda each: abs(each - (number or 0)))[:2]
            hint = f"the nearest that have some: {', '.join(map(str, sorted(nearest)))}"
            raise Error(f"line {line!r} has no instruction of its own", hint=hint)
        return first.file, number

    def _checked_address(self, address: object) -> int:
        for first, rows in self._table.rows.items():
            if whole_number(address) in [row.address for row in rows]:
                return first
        hint = "addresses count bytes; debugger.address is the next instruction's"
        raise Error(f"no instruction starts at {address!r}", hint=hint)

    # Where the wave is.

    @property
    def steps(self) -> int:
        """How many the wave has taken."""
        return self._stepper.time

    @property
    def address(self) -> int | None:
        """The next instruction's byte address.

        This, `line` and `instruction` are None at the end.
        """
        return self._stepper.address

    @property
    def line(self) -> int | None:
        return self._location.line if self._location else None

    @property
    def instruction(self) -> str | None:
        if self.address is None:
            return None
        return "\n".join(row.text.strip() for row in self._table.rows[self.address])

    @property
    def finished(self) -> bool:
        return self.address is None

    @property
    def fault(self) -> KernelFault | None:
        """Why the next instruction cannot run, once a move has tried it."""
        fault, launch = self._stepper.fault, self._stepper.launch
        return fault and worded(fault, launch.binary, launch.memory, self._sizes)

    @property
    def finding(self) -> Finding | None:
        """The sanitizer's finding that the next instruction leads to, as this wave meets it."""
        return next(iter(self._stops.at(self.steps)), None)

    @property
    def findings(self) -> list[Finding]:
        """Those of the whole launch, as in `run.findings`."""
        if self._checked is None:
            hint = "pass check=True to debug"
            raise Error("this launch was not checked, so it has no findings", hint=hint)
        return list(self._checked.findings)

    @property
    def _location(self) -> Location | None:
        return None if self.address is None else self._table.locations[self.address]

    # What the wave holds.

    @property
    def work_item(self) -> tuple[int, ...]:
        """The global id of the work-item that is followed."""
        return self.work_items[self._stepper.lane]

    @property
    def work_items(self) -> list[tuple[int, ...]]:
        """The global id of each lane's work-item, as far as the group reaches."""
        return self._stepper.work_items

    @property
    def mask(self) -> NDArray[np.bool_]:
        """The execution mask: whether each lane is on."""
        bits, lanes = self._stepper.mask, range(self._build.binary.wave_size)
        return np.array([bits >> lane & 1 for lane in lanes], np.bool_)

    @property
    def registers(self) -> dict[str, NDArray[Any]]:
        """Each register's bits, by its name in the listing.

        A vector register has a number a lane.
        """
        values = self._stepper.registers()
        names = sorted(filter(_REGISTER.fullmatch, values), key=_listed_order)
        halves = {f"{name}_lo" for name in names}  # A wave of 64 has its masks whole.
        return {name: values[name] for name in names if name not in halves}

    def register(self, name: str, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
        """One of `registers`, seen as `np.float32`, say."""
        bits = _named(self.registers, name, "the code uses no register")
        return bits.view(dtype) if bits.itemsize == 4 else bits

    @property
    def variables(self) -> dict[str, Masked]:
        """Those in scope, with the lanes along the first axis. What has no value yet is masked.

        Variables in LDS have no such axis. Nor, outside CUDA and HIP, do unchanged arguments.
        """
        return {name: reading.values for name, reading in self._scene().variables.items()}

    def __getitem__(self, name: str) -> Masked:
        if not self._build.options.keeps_variables:
            hint = "all but Triton and machine code keep them, with optimized=False; see .registers"
            raise Error("this code does not keep its variables", hint=hint)
        return _named(self.variables, name, "here there is no variable")

    @property
    def lds(self) -> NDArray[np.uint8]:
        """The group's local memory."""
        data, _ = self._stepper.memory(Space.LOCAL)
        return np.array(data[0, : self._stepper.launch.lds_bytes])

    @property
    def outstanding(self) -> list[Outstanding]:
        """The loads and stores that the wave has not waited for, the oldest first."""
        return list(self._stepper.outstanding)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        """The arguments' arrays, with what this group has written so far."""
        memory, arrays = self._stepper.launch.memory, {}
        for number, buffer in memory.buffers.items():
            data = np.array(memory.regions[number].data)
            arrays[buffer.name] = data.view(buffer.array.dtype).reshape(buffer.array.shape)
        return arrays | {each.name: each.within(arrays[each.name]) for each in self._scattered}

    # The view.

    def _scene(self) -> Scene:
        module, variables = self._build.module, {}
        if module and self._build.options.keeps_variables:
            at = self._location or _last(each.location for each in module.main)
            variables = readings(source_variables(module), self._stepper, at)
        elif self._build.options.keeps_variables:
            at = self._location or self._table.locations[self._stepper.moment(-1)[0]]
            variables = readings(self._build.named, self._stepper, at)
        return Scene(
            self._build,
            self._stepper,
            self._location,
            variables,
            self._table.rows,
            self._table.starts,
            self._at_lines,
            self._at_addresses,
            self._status,
            local_arrays(self._build, self._compiled, self._stepper, self._rehearsal.checks),
            self._checked,
            self._stops.at(self.steps),
        )

    @property
    def _status(self) -> str:
        where = f"line {self.line}" if self.line else f"address {self.address or 0:#x}"
        place = "finished" if self.finished else f"before {where}"
        notice = self._notice
        if self.fault:
            is_own = self.fault.work_item in self.work_items
            notice = "stopped by a fault" + " in another wave" * (not is_own)
        elif self.finding and not notice:
            notice = "stopped by a finding"
        return "; ".join(filter(None, [f"step {self.steps:,}, {place}", notice]))

    def __repr__(self) -> str:
        name, lanes = self._build.binary.signature.name, f"{self.mask.sum()} lanes on"
        verdict = f"; {self._checked.verdict}" if self._checked else ""
        found = self._stops.at(self.steps)
        parts = [f"{name}: {self._status}; {lanes}{verdict}", self.instruction, self.fault, *found]
        return "\n".join(map(str, filter(None, parts)))


def _last(locations: Iterable[Location | None]) -> Location | None:
    return max(filter(None, locations), key=lambda each: each.line, default=None)


def _listed_order(name: str) -> tuple[int, int, int, str]:
    """Sorts by file, number and channel. The special registers have no file, and come last."""
    file, number, _, _ = _REGISTER.findall(name)[0]
    rank = ("v", "a", "R", "T", "s", "").index(file)
    return rank, int(number or 0), ".xyzw".find(name[-1]), name


def _named(values: Mapping[str, _Held], name: str, complaint: str) -> _Held:
    if not isinstance(name, str) or name not in values:
        some = ", ".join(list(values)[:20]) or "none"
        hint = did_you_mean(str(name), values, f"there are: {some}")
        raise Error(f"{complaint} {name!r}", hint=hint)
    return values[name]


def _checked_count(count: object) -> int:
    if (number := whole_number(count)) is None:
        raise Error(f"cannot move by {count!r}", hint="the count is a whole number")
    return number


def _checked_item(given: object, grid: Grid) -> list[int]:
    sides = list(zip(grid.offset, grid.global_size, strict=True))[: grid.dimensions]
    ranges = [range(start, start + size) for start, size in sides]
    if not all(ranges):
        raise LaunchError("this launch has no work-item to follow", hint="global_size is 0")
    if given is None:
        return [each.start for each in ranges]
    numbers = list(map(whole_number, given if isinstance(given, tuple | list) else [given]))
    item = [n for n, each in zip(numbers, ranges, strict=False) if n is not None and n in each]
    if not len(item) == len(numbers) == len(ranges):
        last = tuple(each[-1] for each in ranges)
        hint = f"it is a global id; the last is {last if len(last) > 1 else last[0]}"
        raise LaunchError(f"this launch has no work-item {given!r}", hint=hint)
    return item
