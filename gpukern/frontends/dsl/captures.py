"""What a build has read from the Python around it. These values are compiled in, so they are
kept for later builds, and a launch checks that Python has not moved on."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from gpukern.core.diagnostics import CompileError, Location, SourceFile
from gpukern.frontends.dsl.source import is_jitted


class _Identity:
    """Stands for an object that cannot be hashed."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


def fingerprint(value: object) -> Hashable:
    """Equal for values that compile alike. So 1, 1.0 and True differ, and a NaN is itself."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return type(value), *map(fingerprint, value)
    if isinstance(value, float | np.floating):
        return type(value).__name__, float(value).hex()
    try:
        hash(value)
    except TypeError:
        return _Identity(value)
    return type(value), value


def frozen(value: object) -> object:
    if type(value) is tuple:
        return tuple(map(frozen, value))
    return value.copy() if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Capture:
    name: str
    location: Location
    fetch: Callable[[], object]
    value: object
    may_change: bool
    """A function can be defined again, and a `gk.Const` argument changed between launches."""

    @property
    def has_changed(self) -> bool:
        try:
            now = self.fetch()
        except Exception:  # The variable was deleted, which contradicts nothing.
            return False
        return now is not self.value and fingerprint(now) != fingerprint(self.value)


class Captures:
    """The outer values that one build has read.

    Values come from `earlier` builds, so that all agree.
    """

    def __init__(self, arguments: tuple[object, ...], earlier: Iterable[Captures]) -> None:
        self._seen: dict[Hashable, Capture] = {}
        self._earlier: dict[Hashable, Capture] = {
            key: each for old in earlier for key, each in old._seen.items() if not each.may_change
        }
        self._passed: set[_Identity] = set()
        self._add_passed(arguments)
        self.lines: dict[SourceFile, set[int]] = {}
        """Those of the functions that were compiled."""

    def _add_passed(self, value: object) -> None:
        # A function reads from its surroundings, not from its attributes.
        if not (inspect.isfunction(value) or is_jitted(value)):
            self._passed.add(_Identity(value))
        for part in value if isinstance(value, tuple) else ():
            self._add_passed(part)

    def read(self, owner: object, name: str, fetch: Callable[[], object], at: Location) -> object:
        """What `fetch` gave when `owner` was first asked for `name`."""
        key, is_passed = (_Identity(owner), name), _Identity(owner) in self._passed
        if key in self._earlier and not is_passed:
            self._seen[key] = self._earlier[key]
        elif key not in self._seen:
            value = frozen(fetch())
            may_change = is_passed or inspect.isfunction(value) or is_jitted(value)
            self._seen[key] = Capture(name, at, fetch, value, may_change)
            if is_passed:
                self._add_passed(value)
        return self._seen[key].value

    @property
    def are_outdated(self) -> bool:
        """Whether to compile again."""
        return any(each.may_change and each.has_changed for each in self._seen.values())

    def check(self, kernel: str) -> None:
        """Data must not change unseen."""
        for each in self._seen.values():
            if not each.may_change and each.has_changed:
                message = f"'{each.name}' has changed since it was compiled into '{kernel}'"
                hint = "pass it as an argument or a gk.Const parameter, or define the kernel again"
                raise CompileError(message, each.location, hint)
