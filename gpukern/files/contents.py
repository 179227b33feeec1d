"""What a file holds, whoever wrote it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from gpukern.core.binary import Binary
from gpukern.core.diagnostics import Error, Location, SourceFile
from gpukern.core.signature import DataType
from gpukern.families import family_of
from gpukern.files.mangling import plain_name


@dataclass(frozen=True)
class Recipe:
    """How a saved program was compiled."""

    source: SourceFile
    language: str
    options: list[str]
    name: str
    headers: dict[str, SourceFile]


@dataclass
class Contents:
    binaries: list[Binary] = field(default_factory=list)
    il: dict[str, str] = field(default_factory=dict)
    """By the kernel's name, where it is known."""
    structs: dict[str, DataType] = field(default_factory=dict)
    recipe: Recipe | None = None
    refused: dict[str, Error] = field(default_factory=dict)
    """The kernels that cannot be loaded. They do not keep the others from it."""
    il_places: dict[str, list[Location | None]] = field(default_factory=dict)
    """For a Python kernel, which a file cannot compile again: each IL instruction's source."""

    def add_foreign(self, name: str, read: Callable[[], Binary]) -> None:
        try:
            self.binaries.append(_analysed(read()))
        except Error as error:
            first = error.diagnostics[0]
            message = f"kernel '{name}': {first.message}"
            message = re.sub(r"\b_Z\w+", lambda symbol: plain_name(symbol[0]), message)
            self.refused[name] = Error(message, hint=first.hint)

    def include(self, other: Contents) -> None:
        self.binaries += other.binaries
        self.refused |= other.refused

    def checked(self) -> Contents:
        if not self.binaries and not self.recipe:
            raise next(iter(self.refused.values()), Error("it has no kernel"))
        return self


def _analysed(binary: Binary) -> Binary:
    """With what the views need, which only our compiler records."""
    binary = family_of(binary.chip).analysed(binary)
    # As in a listing, the count that is declared is only the least.
    used = max((each.register + 1 for each in binary.live_ranges), default=1)
    return replace(binary, gprs=max(binary.gprs, used))
