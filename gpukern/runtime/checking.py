"""The launch keywords of the sanitizer: `check=` and `ignore=`."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from gpukern.binary import Binary, Unset
from gpukern.diagnostics import LaunchError, did_you_mean
from gpukern.emulator import Checks
from gpukern.settings import whole_number

_USAGE = 'it takes names of buffers and numbers of lines, as in ignore=["flag", 27]'


def is_checked(check: object, engine: object) -> bool:
    if not isinstance(check, bool | np.bool_ | int | None):
        raise LaunchError(f"check cannot be {check!r}", hint="it is True or False")
    if check and isinstance(engine, str) and engine == "native":
        raise LaunchError("the sanitizer runs on the NumPy engine", hint="leave engine= out")
    return bool(check)


def checks_for(binary: Binary, ignore: object, unset: Mapping[int, Unset]) -> Checks:
    known = [each.name for each in binary.signature.explicit]
    known += [each.name for each in binary.variables] + [each.name for each in unset.values()]
    lines, names = set(), set()
    for entry in _entries(ignore):
        if isinstance(entry, str):
            names.add(_known(entry, known, binary))
        elif (line := whole_number(entry)) is not None and line > 0:
            lines.add(line)
        else:
            raise LaunchError(f"cannot ignore {entry!r}", hint=_USAGE)
    return Checks(frozenset(lines), frozenset(names), unset)


def _entries(ignore: object) -> Collection[object]:
    if isinstance(ignore, list | tuple | set | frozenset | range):
        return ignore
    return () if ignore is None else [ignore]


def _known(name: str, known: list[str], binary: Binary) -> str:
    if name not in known:
        message = f"cannot ignore '{name}': '{binary.signature.name}' has no such buffer"
        raise LaunchError(message, hint=did_you_mean(name, known, _USAGE))
    return name
