"""Which Python functions a kernel can call, and what compiles a call to each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gpukern.frontends.dsl.values import Value

Handler = Callable[..., Value]
"""Takes the context, then the call's arguments."""
_Handler = TypeVar("_Handler", bound=Handler)


class Entry(NamedTuple):
    function: object
    handler: Handler
    folds: bool
    """Whether Python makes the call itself, if all the arguments are known."""
    boxes: bool
    """Whether the function is NumPy's, and gives an integer for integers."""


_ENTRIES: dict[int, Entry] = {}
_NUMBAS_ENTRIES: dict[int, Entry] = {}


def compiles(
    *functions: object, folds: bool = False, boxes: bool = False, only_for_numba: bool = False
) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        entries = _NUMBAS_ENTRIES if only_for_numba else _ENTRIES
        entries.update({id(each): Entry(each, handler, folds, boxes) for each in functions})
        return handler

    return register


def find(function: object, is_numba: bool = False) -> Entry | None:
    return (_NUMBAS_ENTRIES if is_numba else _ENTRIES).get(id(function), _ENTRIES.get(id(function)))
