"""What the sanitizer is asked to do, and what it finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from gpukern.core.binary import Space, Unset, Variable
from gpukern.core.diagnostics import Diagnostic, Location
from gpukern.emulator import faults
from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.faults import WorkItem
from gpukern.emulator.launch import Launch
from gpukern.emulator.memory import Region

Kind = Literal["race", "uninitialized", "barrier", "lockstep"]
_GRAVEST_FIRST: tuple[Kind, ...] = ("barrier", "race", "uninitialized", "lockstep")


@dataclass(frozen=True)
class Checks:
    ignored_lines: frozenset[int] = frozenset()
    ignored_buffers: frozenset[str] = frozenset()
    unset: Mapping[int, Unset] = field(default_factory=dict)
    """By byte offset: the words after the arguments that stand for variables with no value."""
    unfenced: Mapping[Space, frozenset[int]] = field(default_factory=dict)
    """The addresses of the barriers at which the source asks for no fence of that space.

    The machine code cannot tell: it may wait there for other reasons, and another chip's may not.
    """
    warp_size: int | None = None
    """Only for a checked build with tagged pointers: of CUDA or HIP, or with wave barriers."""
    tagged: tuple[Variable, ...] = ()
    """That build's variables, in the order of their tags. Dynamic shared memory has no size."""

    def tagged_in(self, launch: Launch) -> list[Variable]:
        """`tagged`, with the size that this launch gives dynamic shared memory."""
        return [replace(v, size=v.size or launch.lds_bytes - v.address) for v in self.tagged]

    def after(self, arguments: bytes) -> bytes:
        """The arguments, and a zero for each word in `unset`."""
        return arguments.ljust(max(self.unset, default=0) + 4, b"\0")


@dataclass(frozen=True, repr=False)
class Finding:
    """One bug, with the first case of it that a launch met. `print` shows its source lines."""

    kind: Kind
    message: str
    location: Location | None
    work_item: WorkItem
    hint: str = ""
    buffer: str | None = None
    """The array that is raced for, or the variable that had no value."""
    other_work_item: WorkItem | None = None
    other_location: Location | None = None
    """Where a race's other access is, or an uninitialised value's source, or another barrier."""
    other_role: str = ""
    """What happens there."""
    count: int = 1
    """How many cases were seen."""

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    @property
    def other_line(self) -> int | None:
        return self.other_location.line if self.other_location else None

    @property
    def diagnostic(self) -> Diagnostic:
        notes = []
        if self.other_location:
            notes.append(Diagnostic(self.other_role, self.other_location, severity="note"))
        message = f"{self.message} [{self.kind}]"
        return Diagnostic(message, self.location, self.hint, "warning", tuple(notes))

    def __str__(self) -> str:
        return str(self.diagnostic)

    def __repr__(self) -> str:
        where = f" at line {self.line}" if self.line else ""
        return f"<Finding {self.kind}{where}: {self.message}>"


class Spot(NamedTuple):
    """Where an instruction is, as a user sees it. Findings are grouped by these."""

    location: Location | None
    text: str

    @property
    def key(self) -> Hashable:
        return self.location and self.location.file, self.text


class Report:
    """The findings of one launch so far."""

    def __init__(self, launch: Launch, checks: Checks) -> None:
        self.launch, self.checks = launch, checks
        self.spot = cache(partial(_spot, launch))
        self.tagged = checks.tagged_in(launch)
        self._findings: dict[Hashable, Finding] = {}
        self._superseded: set[Hashable] = set()

    def heeds(self, groups: Lanes, waves: Lanes | None = None) -> Lanes:
        """Whether to report the cases of these waves of these groups. See `WaveReport`."""
        return np.True_

    def add(
        self, key: Hashable, instruction: int | None, count: int, make: Callable[[], Finding]
    ) -> None:
        """Only the first case under a key is put into words.

        A barrier's case has no one instruction: each wave of the group stands at its own.
        """
        first = self._findings.get(key) or replace(make(), count=0)
        self._findings[key] = replace(first, count=first.count + count)

    def first(self, key: Hashable) -> Finding | None:
        return self._findings.get(key)

    def supersede(self, key: Hashable) -> None:
        """Leaves out the finding under this key, even a later one: another says more of its bug."""
        self._superseded.add(key)

    def findings(self) -> list[Finding]:
        return [each for _, each in self._kept()]

    def _kept(self) -> list[tuple[Hashable, Finding]]:
        """The findings to show, each after its key."""
        news = ((key, each) for key, each in self._findings.items() if key not in self._superseded)
        kept = ((key, each) for key, each in news if not self._is_ignored(each))
        return sorted(
            kept, key=lambda pair: (_GRAVEST_FIRST.index(pair[1].kind), pair[1].line or 0)
        )

    def _is_ignored(self, finding: Finding) -> bool:
        lines, buffers = self.checks.ignored_lines, self.checks.ignored_buffers
        return finding.buffer in buffers or bool(lines & {finding.line, finding.other_line})

    def variable_at(self, space: Space, address: int) -> Region:
        """The local or private variable at an address. Without debug information, the space."""
        launch = self.launch
        regions = [
            Region(each.name, each.address, each.size, each.element_size)
            for each in (*self.tagged, *launch.binary.variables)
            if each.space is space
        ]
        regions += launch.local_arguments.values() if space is Space.LOCAL else ()
        holding = (each for each in regions if each.address <= address < each.end)
        return next(holding, launch.mapped[space][0])


def _spot(launch: Launch, instruction: int) -> Spot:
    location = faults.location_of(launch.binary, instruction)
    text = f"line {location.line}" if location else f"instruction {instruction:#x}"
    return Spot(location, text)


def who(item: WorkItem) -> str:
    return f"work-item {item[0] if len(item) == 1 else item}"


def element(region: Region, address: int) -> str:
    offset = address - region.address
    if not region.name.isidentifier():
        return f"byte {offset} of {region.name}"
    return f"{region.name}[{offset // max(1, region.element_size)}]"
