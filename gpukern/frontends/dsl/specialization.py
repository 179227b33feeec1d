"""What the runtime hands this front end."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpukern.core.diagnostics import CompileError, Location
from gpukern.frontends.dsl.captures import Captures
from gpukern.frontends.dsl.forms import Form
from gpukern.frontends.dsl.source import Definition


@dataclass(frozen=True)
class Specialization:
    """A kernel's function, with all else that decides its code."""

    definition: Definition
    forms: tuple[Form, ...]
    """The type or value of each parameter."""
    captures: Captures
    group_size: tuple[int, int, int] | None = None
    is_numba: bool = False
    shared_bytes: int = 0
    """What the launch gives to `cuda.shared.array(0, dtype)`."""
    matched: set[tuple[str, int]] = field(default_factory=set, compare=False)
    """The compiler adds each parameter's axis whose length must match another. Where one has the
    length 1, NumPy would stretch it, and so must another build."""


class NeedsLengths(CompileError):
    """The code depends on the lengths of these axes, each given with its parameter's name."""

    def __init__(self, axes: frozenset[tuple[str, int]], at: Location) -> None:
        hint = "launch the kernel first, or call its specialize(...) with example arguments"
        super().__init__(f"this depends on the shape of '{min(axes)[0]}'", at, hint)
        self.axes = axes
