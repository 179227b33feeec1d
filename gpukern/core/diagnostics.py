"""Places in source text, messages about them, and the errors that users see."""

from __future__ import annotations

import difflib
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

_EXCERPT_WIDTH = 120


@dataclass(frozen=True)
class SourceFile:
    """Text, and the name by which messages refer to it."""

    name: str
    text: str = field(repr=False)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def only(self, numbers: Container[int]) -> SourceFile:
        """With all other lines blank, since a script may hold what is not for sharing."""
        kept = (line * (number in numbers) for number, line in enumerate(self.lines, 1))
        return SourceFile(self.name, "\n".join(kept))

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""


@dataclass(frozen=True, slots=True)
class Location:
    """A stretch of one line. Lines and columns count from 1; column 0 means the whole line."""

    file: SourceFile
    line: int
    column: int = 0
    length: int = 1

    def __str__(self) -> str:
        column = f":{self.column}" if self.column else ""
        return f"{self.file.name}:{self.line}{column}"

    def excerpt(self) -> list[str]:
        """The line, with carets under this stretch."""
        line = self.file.line(self.line).rstrip()
        if self.column:
            start, end = self.column - 1, self.column - 1 + self.length
        else:
            start, end = len(line) - len(line.lstrip()), len(line)
        start, end = (len(line[:offset].expandtabs(4)) for offset in (start, end))
        line = line.expandtabs(4)
        if len(line) > _EXCERPT_WIDTH:
            left = max(0, start - _EXCERPT_WIDTH // 2)
            line = line[left : left + _EXCERPT_WIDTH]
            start, end = start - left, min(end - left, _EXCERPT_WIDTH)
        gutter = " " * len(str(self.line))
        return [
            f"{gutter}--> {self}",
            f"{gutter} |",
            f"{self.line} | {line}",
            f"{gutter} | {' ' * start}{'^' * max(1, end - start)}",
        ]


@dataclass(frozen=True)
class Diagnostic:
    """What is wrong, where, and what to do about it."""

    message: str
    location: Location | None = None
    hint: str = ""
    severity: Literal["error", "warning", "note"] = "error"
    notes: tuple[Diagnostic, ...] = ()

    @property
    def line(self) -> int | None:
        return self.location.line if self.location else None

    @property
    def column(self) -> int | None:
        return max(1, self.location.column) if self.location else None

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.location:
            lines += self.location.excerpt()
        if self.hint:
            gutter = " " * len(str(self.line or ""))
            lines.append(f"{gutter} = hint: {self.hint}")
        lines += map(str, self.notes)
        return "\n".join(lines)


def warning(message: str, location: Location | None = None, hint: str = "") -> Diagnostic:
    return Diagnostic(message, location, hint, "warning")


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A hint that names the nearest known name, if one is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1, cutoff=0.7)
    return f"did you mean '{nearest[0]}'?" if nearest else otherwise


class Error(Exception):
    """The base of every error that gpukern reports."""

    def __init__(self, message: str, location: Location | None = None, hint: str = "") -> None:
        super().__init__(message)
        self.diagnostics = [Diagnostic(message, location, hint)]

    @property
    def _first_error(self) -> Diagnostic:
        errors = (each for each in self.diagnostics if each.severity == "error")
        return next(errors, self.diagnostics[0])

    @property
    def line(self) -> int | None:
        return self._first_error.line

    @property
    def column(self) -> int | None:
        return self._first_error.column

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, self.__dict__

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return str(self).split("\n")


class CompileError(Error):
    """The source, the options or the target cannot be compiled."""

    @classmethod
    def of(cls, diagnostics: Sequence[Diagnostic]) -> CompileError:
        """One error for all that a build found."""
        error = cls(diagnostics[0].message)
        error.diagnostics = list(diagnostics)
        return error


class LaunchError(Error):
    """A launch was refused before any array was touched."""


class KernelFault(Error):
    """A kernel did what the hardware would get wrong. The arrays hold what it wrote until then."""

    def __init__(
        self,
        message: str,
        location: Location | None = None,
        hint: str = "",
        work_item: tuple[int, ...] | None = None,
    ) -> None:
        super().__init__(message, location, hint)
        self.work_item = work_item
        """The global id of the work-item at fault, one number per dimension of the launch."""
        self._address: int | None = None
        """The address of the bad access, if that was to global memory."""
        self._findings: list[Any] = []
        """What the sanitizer had found until then."""
