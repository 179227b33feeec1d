"""Makes a `@gk.function` give the same value in plain Python as in a kernel.

A kernel converts a number to its annotation's type, where Python would ignore the annotation.
"""

from __future__ import annotations

from functools import wraps
from typing import Any

import numpy as np

from gpukern.frontends.dsl.source import Definition

_KINDS = "bifc"
"""A bool converts to an integer, and so on up to a complex. A kernel refuses the other way."""


def with_conversions(definition: Definition) -> Any:
    """The function itself, unless a parameter or the result is annotated as a scalar."""
    types = {name: each for name, each in definition.annotations.items() if _kind(each)}
    if not types:
        return definition.function

    @wraps(definition.function)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = definition.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for name in types.keys() & bound.arguments.keys():
            bound.arguments[name] = _converted(bound.arguments[name], types[name])
        return _converted(definition.function(*bound.args, **bound.kwargs), types.get("return"))

    definition.wrapper = call
    return call


def _kind(type_: object) -> str:
    """One of `_KINDS` for a scalar type, and otherwise empty."""
    if not isinstance(type_, type) or type_ is np.timedelta64:
        return ""
    if type_.__name__ in ("bf16", "bfloat16"):
        return "f"
    families: tuple[tuple[type, type], ...] = (
        (bool, np.bool_),
        (int, np.integer),
        (float, np.floating),
    )
    families += ((complex, np.complexfloating),)
    pairs = zip(_KINDS, families, strict=True)
    return next((kind for kind, family in pairs if issubclass(type_, family)), "")


def _converted(value: object, type_: Any) -> object:
    """Whole arrays pass as they are, so that NumPy can still apply the function to one."""
    given, wanted = _kind(type(value)), _kind(type_)
    return (
        type_(value) if given and wanted and given in _KINDS[: _KINDS.index(wanted) + 1] else value
    )
