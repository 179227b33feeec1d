"""Which Python functions a kernel can call, and what compiles a call to each."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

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
    is_elementwise: bool
    """Whether the function takes arrays too, and works on each of their elements."""


_ENTRIES: dict[int, Entry] = {}
_NUMBAS_ENTRIES: dict[int, Entry] = {}


_COMPLEX_ENTRIES: dict[int, Entry] = {}


def compiles(
    *functions: object,
    folds: bool = False,
    boxes: bool = False,
    is_elementwise: bool = False,
    only_for_numba: bool = False,
) -> Callable[[_Handler], _Handler]:
    def register(handler: _Handler) -> _Handler:
        entries = _NUMBAS_ENTRIES if only_for_numba else _ENTRIES
        for each in functions:
            is_ufunc = isinstance(each, np.ufunc) and each.signature is None
            entries[id(each)] = Entry(each, handler, folds, boxes, is_elementwise or is_ufunc)
        return handler

    return register


def compiles_for_complex(*functions: object) -> Callable[[_Handler], _Handler]:
    """For functions that have another handler for real numbers."""

    def register(handler: _Handler) -> _Handler:
        for each in functions:
            _COMPLEX_ENTRIES[id(each)] = Entry(each, handler, True, False, False)
        return handler

    return register


def for_complex(entry: Entry) -> Entry:
    return _COMPLEX_ENTRIES.get(id(entry.function), entry)


def find(function: object, is_numba: bool = False) -> Entry | None:
    return (_NUMBAS_ENTRIES if is_numba else _ENTRIES).get(id(function), _ENTRIES.get(id(function)))
