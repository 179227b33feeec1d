"""The launch keywords of the sanitizer: `check=` and `ignore=`."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from gpukern.core.binary import Binary, Space
from gpukern.core.diagnostics import LaunchError, did_you_mean
from gpukern.emulator import Checks
from gpukern.il.model import Module
from gpukern.runtime.settings import whole_number

_USAGE = 'it takes names of buffers and numbers of lines, as in ignore=["flag", 27]'


def is_checked(check: object) -> bool:
    if not isinstance(check, bool | np.bool_ | int | None):
        raise LaunchError(f"check cannot be {check!r}", hint="it is True or False")
    return bool(check)


def checks_for(binary: Binary, ignore: object, checks: Checks) -> Checks:
    """`checks`, with the buffers and lines that `ignore` names."""
    known = [each.name for each in binary.signature.explicit]
    known += [each.name for each in (*binary.variables, *checks.tagged)]
    known += [each.name for each in checks.unset.values()]
    lines, names = set(), set()
    for entry in _entries(ignore):
        if isinstance(entry, str):
            names.add(_known(entry, known, binary))
        elif (line := whole_number(entry)) is not None and line > 0:
            lines.add(line)
        else:
            raise LaunchError(f"cannot ignore {entry!r}", hint=_USAGE)
    return replace(checks, ignored_lines=frozenset(lines), ignored_buffers=frozenset(names))


def unfenced_barriers(module: Module, binary: Binary) -> dict[Space, frozenset[int]]:
    """The barriers that leave each space unordered.

    A fence that stands alone may serve any barrier.
    """
    instructions = enumerate(module.instructions())
    fences = {n: each.controls for n, each in instructions if each.opcode.name == "fence"}
    found = {}
    for space, prefix in ((Space.LOCAL, "lds"), (Space.GLOBAL, ("mem", "gds"))):
        named = {n for n, words in fences.items() if any(w.startswith(prefix) for w in words)}
        if all("threads" in fences[n] for n in named):
            others, origins = fences.keys() - named, binary.origins.items()
            found[space] = frozenset(at for at, origin in origins if origin.il_index in others)
    return found


def _entries(ignore: object) -> Collection[object]:
    if isinstance(ignore, list | tuple | set | frozenset | range):
        return ignore
    return () if ignore is None else [ignore]


def _known(name: str, known: list[str], binary: Binary) -> str:
    if name not in known:
        message = f"cannot ignore '{name}': '{binary.signature.name}' has no such buffer"
        raise LaunchError(message, hint=did_you_mean(name, known, _USAGE))
    return name
