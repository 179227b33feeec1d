"""Reads the text of an opcode table: sections in brackets, and rows that braces multiply."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

_BRACES = re.compile(r"\{([^}]*)\}")


def rows(lines: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """Each row's section and columns."""
    section = ""
    for line in lines:
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            for row in _alternatives(line):
                yield section, re.split(r" {2,}", row)


def _alternatives(line: str) -> Iterator[str]:
    choices = [group.split("/") for group in _BRACES.findall(line)]
    template = _BRACES.sub("{}", line)
    for chosen in zip(*choices, strict=True) if choices else [()]:
        yield template.format(*chosen)
