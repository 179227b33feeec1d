"""What the debugger hands its view, beside its public properties."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gpukern.core.diagnostics import Location
from gpukern.core.signature import DataType
from gpukern.emulator import Finding
from gpukern.emulator.stepping import Stepper
from gpukern.isa.disassembly import Row
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging.findings import CheckedLaunch
from gpukern.runtime.debugging.lines import Line

Masked = np.ma.MaskedArray[Any, Any]


class Reading(NamedTuple):
    values: Masked
    per_lane: bool
    is_pointer: bool = False


class LocalArray(NamedTuple):
    name: str
    type: DataType | None
    """None if it is not known. The values are then words."""
    shape: tuple[int, ...]
    values: Masked
    """With an axis for each of `shape`, and one more for a vector's lanes."""


@dataclass(frozen=True)
class Scene:
    build: Compiled
    stepper: Stepper
    location: Location | None
    variables: Mapping[str, Reading]
    steps: Mapping[int, Sequence[Row]]
    starts: Mapping[int, Collection[Line]]
    at_lines: set[Line]
    at_addresses: set[int]
    """The breakpoints. The page changes them in place."""
    status: str
    lds: Sequence[LocalArray]
    checked: CheckedLaunch | None
    found: Sequence[Finding]
    """The findings at the next instruction."""
