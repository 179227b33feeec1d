"""Errors that are also Python's own, where one of its protocols expects those."""

import traceback
from collections.abc import Callable
from typing import Any, TypeGuard

from gpukern.core.diagnostics import Error


class NotFound(Error, KeyError, AttributeError):
    """Is both of Python's own errors for a missing name, so that `hasattr` and `except` work."""


class WrongUse(Error, TypeError):
    """Something was called or indexed that cannot be, which is a `TypeError` in Python."""


class Uncallable:
    """Has a `__call__` only to raise `WrongUse` with a hint, so `callable` is wrong about it."""


def is_callable(value: object) -> TypeGuard[Callable[..., Any]]:
    return callable(value) and not isinstance(value, Uncallable)


class Stopped(KeyboardInterrupt):
    """Ctrl-C. Where the emulator was is no help, so a notebook shows only the user's own lines."""

    def _render_traceback_(self) -> list[str]:
        frames = (
            (frame, line)
            for frame, line in traceback.walk_tb(self.__traceback__)
            if not frame.f_globals.get("__name__", "").startswith(("gpukern.", "IPython."))
        )
        lines = (
            f"line {each.lineno}: {each.line}" for each in traceback.StackSummary.extract(frames)
        )
        return [*lines, f"KeyboardInterrupt: {self}".removesuffix(": ")]
