"""Aligns two versions of a program, and finds the lines that only one of them has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from gpukern.families import family_of
from gpukern.views.view import Build

Pair = tuple[int | None, int | None]
"""The numbers of two lines that stand side by side. None is a gap."""

_MOST_BITS = 1 << 29
"""What the table of one alignment may take. Longer programs are aligned half by half."""
_NAMES = re.compile(r"%\d+")
_OPCODE = re.compile(r"[A-Za-z]\w+")
_ENCODING = re.compile(r"_e(32|64)$")
_PLACES = re.compile(
    r"\b([sva](\d+|\[\d+:\d+\])|vcc(_lo|_hi)?|([RT]|P[VS])\d+(\.\w+)?|____|(label|function)_\w+"
    r"|(ADDR|CNT)\(\d+\))(?!\w)"
)
"""Registers, and places in the code. Both shift with every change."""
_IGNORED = re.compile(r" (VEC|SCL)_\d+| ;.*")


def matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """A longest common subsequence, by the bit-vector algorithm of Crochemore et al. (2001).

    `difflib` takes minutes on a long listing, whose few opcodes repeat thousands of times.
    """
    if len(old) * len(new) > _MOST_BITS:
        a, b = len(old) // 2, len(new) // 2
        later = ((i + a, j + b) for i, j in matches(old[a:], new[b:]))
        return [*matches(old[:a], new[:b]), *later]
    # Both are taken backwards, so that of equal choices the earliest lines are matched.
    places: dict[Hashable, int] = defaultdict(int)
    for n, line in enumerate(reversed(old)):
        places[line] |= 1 << n
    ones = (1 << len(old)) - 1
    table = [ones]  # A bit is clear where one more line of `old` lengthens the subsequence.
    for line in reversed(new):
        hits = table[-1] & places[line]
        table.append(((table[-1] + hits) | (table[-1] - hits)) & ones)
    found, i, j = [], 0, 0
    while i < len(old) and j < len(new):
        if old[i] == new[j]:
            found.append((i, j))
            i, j = i + 1, j + 1
        elif table[len(new) - j] >> (len(old) - 1 - i) & 1:
            i += 1
        else:
            j += 1
    return found


def aligned(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[Pair]:
    """Every line of both. Between two matches, those that differ stand side by side."""
    after = (0, 0)
    for i, j in [*matches(old, new), (len(old), len(new))]:
        yield from zip_longest(range(after[0], i), range(after[1], j))
        if i < len(old):
            yield i, j
        after = (i + 1, j + 1)


def new_lines(old: Sequence[Hashable], new: Sequence[Hashable]) -> set[int]:
    return set(range(len(new))).difference(j for _, j in matches(old, new))


def new_statements(old: str, new: str) -> set[int]:
    """The lines of printed SSA that are new.

    Values are numbered afresh each time, so numbers are ignored.
    """
    return new_lines(*(_NAMES.sub("%", text).splitlines() for text in (old, new)))


def new_instructions(old: Build, new: Build) -> set[int]:
    """The rows that are new, by opcode, since registers shift with every change."""
    return new_lines(opcodes(old), opcodes(new)) if are_comparable(old, new) else set()


def are_comparable(old: Build, new: Build) -> bool:
    """Across families no opcode is the same."""
    return family_of(old.binary.chip) is family_of(new.binary.chip)


def opcodes(build: Build) -> list[str]:
    """For each row. A label has none."""
    rows = build.disassembly.rows
    names = (row.address is not None and _OPCODE.search(row.brief) for row in rows)
    return [_ENCODING.sub("", name[0]) if name else "" for name in names]


class Shape(NamedTuple):
    """A row without its registers and addresses."""

    opcode: str
    operands: str
    spill: str


def shapes(build: Build) -> list[Shape]:
    rows = build.disassembly.rows
    texts = (_IGNORED.sub("", _OPCODE.split(row.brief, maxsplit=1)[-1]) for row in rows)
    operands = (_PLACES.sub("_", text) for text in texts)
    return list(map(Shape, opcodes(build), operands, (row.spill for row in rows)))
