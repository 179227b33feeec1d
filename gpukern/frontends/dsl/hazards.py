"""Finds the lazy arrays that must be stored, because an operand changes before they are read.

NumPy computes `row * 2` at once. A kernel computes each element where it is used, and so needs no
memory for it. That gives the same unless `row` is written in between. Then the compiler starts
again, and stores that array where it is made.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gpukern.core.diagnostics import CompileError, Location
from gpukern.frontends.dsl.values import Lazy, Memory, Value, is_private, memory_of
from gpukern.frontends.typed import tree

_NOTHING: Memory = frozenset()


class MustStore(Exception):
    """The lazy array that is made at `site`, or the view that is bound there, needs memory."""

    def __init__(self, site: Location) -> None:
        self.site = site


@dataclass
class _Use:
    site: Location
    operands: Memory
    start: int
    end: int


class History:
    """The writes, barriers and uses of lazy arrays, in the order of the code."""

    def __init__(self) -> None:
        self.writes: list[Memory | None] = []
        """The arrays that each write may change. `None` is a barrier."""
        self.uses: list[_Use] = []
        self.copies: list[tuple[Location, set[tree.Variable]]] = []
        self.questions = 0
        """How often the code has depended on which arrays its views lie in."""

    @property
    def now(self) -> int:
        return len(self.writes)

    def write(self, arrays: Memory) -> None:
        self.writes.append(arrays)

    def barrier(self) -> None:
        """What other work-items have written shows from here on."""
        self.writes.append(None)

    def may_overlap(self, one: Value, other: Value) -> bool:
        self.questions += 1
        return bool(memory_of(one) & memory_of(other))

    def use(self, array: Lazy) -> None:
        self.questions += 1
        self.uses.append(_Use(array.site, memory_of(array), array.made, self.now))

    def copy(self, site: Location, view: Value, copy: Value) -> None:
        """Call this right after a view is copied. That holds only if nothing else writes either."""
        self.questions += 1
        self.writes.pop()
        self.copies.append((site, {*memory_of(view), *memory_of(copy)}))

    def move(self, old: Memory, new: Memory) -> None:
        """An array goes on in another place."""
        for _, arrays in self.copies:
            arrays.update(new if arrays & old else ())

    @contextmanager
    def loop(self) -> Iterator[None]:
        """A use in a loop also comes after the writes of the round before."""
        start, first = self.now, len(self.uses)
        self.write(_NOTHING)
        yield
        for each in self.uses[first:]:
            each.end = self.now if each.start <= start else each.end

    def check(self) -> None:
        """An outer array is used before its operands are, so the outermost is stored first."""
        written = _NOTHING.union(*filter(None, self.writes))
        shared = {each for each in written if not is_private(each)}
        for use in self.uses:
            between = set(self.writes[use.start : use.end]) if use.operands & written else ()
            if any(use.operands & (shared if each is None else each) for each in between):
                raise MustStore(use.site)
        for site, arrays in self.copies:
            if arrays & written:
                message = "this is a view of an array that is written, and later a computed array"
                hint = "take a .copy() of the view, or use two names"
                raise CompileError(message, site, hint)
